"""The credentials among a request's headers and query. A gateway may take its key under any name."""

import re
from collections.abc import Iterable

from unrender_cli.core.secrets.names import looks_like_a_key, marks, words_of

_ORDINARY_WORDS = frozenset(
    (
        *("id", "trace", "traceparent", "agent", "host", "origin", "referer", "accept", "content", "version", "beta"),
        *("model", "title", "stainless", "forwarded", "ch"),
    )
)
# As `curl -v` prints a header that it sends, and as a command gives one.
_SENT_HEADER = r"""(?:\n> |-H ++["']|--header[ =]["'])([\w-]++): *+([^\n"']++)"""
_QUERY = r"""(?:POST|curl) [^\n?]{0,300}+\?([^\s"']++)"""


def in_headers(headers: Iterable[tuple[str, str]]) -> list[str]:
    found = []
    for name, value in headers:
        if marks(name) or re.match(r"(?i)(?:bearer|basic) ", value):
            found.append(value)
        elif _ORDINARY_WORDS.isdisjoint(words_of(name)):
            found += filter(looks_like_a_key, re.split(r"""[\s"',;{}]+""", value))
    return found


def in_printed_requests(text: str) -> list[str]:
    if not any(clue in text for clue in ("> POST ", "curl ", "--header")):
        return []
    parameters = (
        pair for query in re.findall(_QUERY, text) for pair in re.findall(r"(?:\A|&)([^&=]++)=([^&]++)", query)
    )
    return in_headers([*re.findall(_SENT_HEADER, text), *parameters])
