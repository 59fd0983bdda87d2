"""Masks the credentials in a text: those that a name or a shape shows, and those that are known from elsewhere."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from unrender_cli.core.secrets.bindings import bound_values
from unrender_cli.core.secrets.headers import in_printed_requests
from unrender_cli.core.secrets.names import has_stem, is_placeholder, looks_like_a_key
from unrender_cli.core.secrets.shapes import IN_ADDRESSES_AND_COMMANDS, KEYS, PRIVATE_DETAILS, Span, shaped_values

HIDDEN = "[hidden]"
_SHORTEST_KEY = 7  # Clients send a word such as "ollama" or "EMPTY" to a server that takes no key.
_LONG_KEY = 12  # Examples are mostly shorter.
_LONGEST_KEY = 4096
_MOST_KEYS = 200_000
_MOST_LENGTHS = 64  # Of keys that start alike.
_CUT = r"…|\.\.\."


class Known:
    """Credentials that were seen in one place, to be found again where nothing gives them away."""

    def __init__(self, values: Iterable[str] = (), *, shortest: int = _SHORTEST_KEY) -> None:
        self._shortest = shortest
        self._values: set[str] = set()
        self._lengths: dict[str, set[int]] = {}  # By a value's start, so a search does not try every value.
        self._ends: set[str] = set()
        self.add(values)

    def __bool__(self) -> bool:
        return bool(self._values)

    def add(self, values: Iterable[str]) -> None:
        if len(self._values) > _MOST_KEYS:
            self._values, self._lengths, self._ends = set(), {}, set()
        for value in values:
            if len(value) < self._shortest or value in self._values:
                continue
            for spelling in _spellings(value[:_LONGEST_KEY]):
                if len(spelling) >= self._shortest and not is_placeholder(spelling):
                    self._index(spelling)

    def _index(self, value: str) -> None:
        lengths = self._lengths.setdefault(value[: self._shortest], set())
        if len(lengths) < _MOST_LENGTHS:
            lengths.add(len(value))
        self._values.add(value)
        self._ends.add(value[-self._shortest :])

    def learn(self, text: str) -> None:
        """Add the credentials that a text shows."""
        spans = [bound.span for bound in bound_values(text) if not bound.may_be_prose]
        spans += shaped_values(text, KEYS + IN_ADDRESSES_AND_COMMANDS)
        self.add([*(text[start:end] for start, end in spans), *in_printed_requests(text)])

    def places(self, text: str) -> Iterator[Span]:
        size, start = self._shortest, 0
        while self._values and start <= len(text) - size:
            lengths = self._lengths.get(text[start : start + size], ())
            end = start + max((n for n in lengths if text[start : start + n] in self._values), default=0)
            if end > start and (end - start >= _SHORTEST_KEY or _stands_alone(text, start, end)):
                yield start, min(end, len(text))
            start = max(end, start + 1)

    def cut_places(self, text: str) -> Iterator[Span]:
        """The two ends of a key, where a long quote was shortened in the middle of the key."""
        for cut in re.finditer(_CUT, text) if self._values else ():
            before = re.split(r"""[\s"'=:]""", text[max(cut.start() - 200, 0) : cut.start()])[-1]
            after = re.split(r"""[\s"'\\,;&)}\]]""", text[cut.end() : cut.end() + 200])[0]
            if before[: self._shortest] in self._lengths:
                yield cut.start() - len(before), cut.start()
            if after[-self._shortest :] in self._ends:
                yield cut.end(), cut.end() + len(after)


def _spellings(value: str) -> set[str]:
    """A value and its parts, as JSON, Python and a URL write them. A cookie has parts, and so has `Basic …`."""
    from base64 import b64decode
    from urllib.parse import quote, unquote

    bare = re.sub(r"(?i)\A(?:bearer|basic|token) ++", "", value.strip())
    values = {bare, unquote(bare), *filter(looks_like_a_key, re.split(r"""[\s;,"]+|=(?=[^=])""", bare))}
    with suppress(ValueError):
        values.add(json.loads(f'"{bare}"'))
    with suppress(ValueError):
        values.add(b64decode(bare, validate=True).decode().partition(":")[2])
    for each in list(values):
        values |= {json.dumps(each)[1:-1], json.dumps(each, ensure_ascii=False)[1:-1], repr(each)[1:-1]}
        values.add(quote(each, safe="", errors="replace"))
    return values


def _stands_alone(text: str, start: int, end: int) -> bool:
    """Whether a short value is a whole word, and no part of a name or a marker."""
    return not re.search(r"(?<!\\)\w\Z|</?\Z", text[max(start - 2, 0) : start]) and not re.match(
        r"\w", text[end : end + 1]
    )


def hide_credentials(text: str, known: Known | None = None) -> str:
    """A text that is quoted from evidence, such as a log's line or an error, with `[hidden]` for each credential."""
    return _replaced(text, _credentials(text, known), lambda _: HIDDEN)


def hide_keys(text: str, known: Known) -> str:
    """The same for a text that may be a data set's own, where `password=x` may be an example. Only keys are hidden."""
    spans = _credentials(text, None)
    keys = [(start, end) for start, end in spans if end - start >= _LONG_KEY and looks_like_a_key(text[start:end])]
    return _replaced(text, [*keys, *known.places(text)], lambda _: HIDDEN)


def mask_private(text: str, known: Known | None = None) -> str:
    """Any text without credentials, e-mail addresses and the names of home folders.

    Each of their letters and digits becomes an `x` or a `0`, so lengths, quotes and escapes stay as they were.
    """
    return _replaced(text, [*_credentials(text, known), *shaped_values(text, PRIVATE_DETAILS)], _crossed_out)


def _credentials(text: str, known: Known | None) -> list[Span]:
    bound = list(bound_values(text)) if has_stem(text.lower()) else []
    spans = list(shaped_values(text, KEYS + IN_ADDRESSES_AND_COMMANDS))
    if repeatable := [*spans, *(each.span for each in bound if not each.may_be_prose)]:
        spans += Known(text[start:end] for start, end in repeatable).places(text)
    if known:
        spans += [*known.places(text), *known.cut_places(text)]
    return spans + [each.span for each in bound]


def _replaced(text: str, spans: list[Span], mask: Callable[[str], str]) -> str:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    parts, done = [], 0
    for start, end in merged:
        parts += [text[done:start], mask(text[start:end])]
        done = end
    return "".join([*parts, text[done:]])


def _crossed_out(secret: str) -> str:
    if secret.isdigit():  # A number in JSON cannot start with a zero.
        return "1".ljust(len(secret), "0")
    escape_digit_or_letter = r"\\[\\nrtbf]|(\\u[\da-fA-F]{4})|(\d)|([^\W\d_])"
    masks = {1: "\\u0078", 2: "0", 3: "x"}
    return re.sub(escape_digit_or_letter, lambda found: masks.get(found.lastindex or 0, found[0]), secret)
