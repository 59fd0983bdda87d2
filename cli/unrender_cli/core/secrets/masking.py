"""Masks the credentials in a text, and in the items that a reader quotes from an input.

Most runs quote nothing, so `search` is imported only when a text is searched.
"""

import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from unrender_cli.core.generation import Generation, InputProblem, Item, ServerEvent, SpanUse
from unrender_cli.core.secrets.names import is_ordinary, is_placeholder, looks_like_a_key

HIDDEN = "[hidden]"
_CACHED_CHARS = 1000
_SHORTEST_KEY = 7  # Clients send a word such as "ollama" or "EMPTY" to a server that takes no key.
_LONG_KEY = 12  # Examples are mostly shorter.
_LONGEST_KEY = 4096
_MOST_KEYS = 200_000
_MOST_LENGTHS = 64  # Of keys that start alike.
_CUT = r"…|\.\.\."


class Known:
    """Credentials that were seen in one place, to be masked also where no name or shape marks them."""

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
        from unrender_cli.core.secrets import search

        spans, _ = search.find_credentials(text)
        self.add([*(text[start:end] for start, end in spans), *search.in_printed_requests(text)])

    def places(self, text: str) -> Iterator[tuple[int, int]]:
        size, start = self._shortest, 0
        while self._values and start <= len(text) - size:
            lengths = self._lengths.get(text[start : start + size], ())
            end = start + max((n for n in lengths if text[start : start + n] in self._values), default=0)
            if end > start and (end - start >= _SHORTEST_KEY or _stands_alone(text, start, end)):
                yield start, min(end, len(text))
            start = max(end, start + 1)

    def cut_places(self, text: str) -> Iterator[tuple[int, int]]:
        """The two ends of a key, where a long quote was shortened in the middle of the key."""
        for cut in re.finditer(_CUT, text) if self._values else ():
            before = re.split(r"""[\s"'=:]""", text[max(cut.start() - 200, 0) : cut.start()])[-1]
            after = re.split(r"""[\s"'\\,;&)}\]]""", text[cut.end() : cut.end() + 200])[0]
            if before[: self._shortest] in self._lengths:
                yield cut.start() - len(before), cut.start()
            if after[-self._shortest :] in self._ends:
                yield cut.end(), cut.end() + len(after)


def _spellings(value: str) -> set[str]:
    """List a value and its parts (of a cookie, or of `Basic …`) as JSON, Python and a URL write them."""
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
    """Replace each credential with `[hidden]`. This is for quoted evidence, such as a log's line or an error."""
    return _replaced(text, _credentials(text, known), lambda _: HIDDEN)


def hide_keys(text: str, known: Known) -> str:
    """Hide only long keys. In a data set's own text, `password=x` may be an example."""
    spans = _credentials(text, None)
    keys = [(start, end) for start, end in spans if end - start >= _LONG_KEY and looks_like_a_key(text[start:end])]
    return _replaced(text, [*keys, *known.places(text)], lambda _: HIDDEN)


def mask_private(text: str, known: Known | None = None) -> str:
    """Any text without credentials, e-mail addresses and the names of home folders.

    Each of their letters and digits becomes an `x` or a `0`, so lengths, quotes and escapes stay as they were.
    """
    from unrender_cli.core.secrets import search

    return _replaced(text, [*_credentials(text, known), *search.find_private_details(text)], _crossed_out)


def _credentials(text: str, known: Known | None) -> list[tuple[int, int]]:
    spans = _search_short_text(text) if len(text) <= _CACHED_CHARS else _search(text)
    return [*spans, *known.places(text), *known.cut_places(text)] if known else [*spans]


def _search(text: str) -> list[tuple[int, int]]:
    from unrender_cli.core.secrets import search

    spans, plain_words = search.find_credentials(text)
    if spans:
        spans += Known(text[start:end] for start, end in spans).places(text)
    return spans + plain_words


_search_short_text = lru_cache(maxsize=256)(_search)  # A log repeats its errors.


def _replaced(text: str, spans: list[tuple[int, int]], mask: Callable[[str], str]) -> str:
    merged: list[tuple[int, int]] = []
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


_NO_ERRORS = frozenset(("tool_mode", "stream", "disconnect"))
_WORD = r"""[^\s"'=:,|()\[\]]{7,}+"""
_MOST_WORDS = 10_000
_WINDOW = 1 << 20  # Characters before a quote in which its credentials are looked for.


class Quotes:
    """Masks what is quoted from one input. The input is searched only when something is quoted."""

    def __init__(self) -> None:
        self._known = Known()
        self._start: str | None = None  # A server logs its flags first.
        self._recent: deque[str] = deque()
        self._size = 0
        self._words: set[str] = set()  # Of the quotes so far.

    def add_text(self, text: str) -> None:
        if self._start is None:
            self._start = text
            return
        while self._size > _WINDOW:
            self._size -= len(self._recent.popleft())
        self._recent.append(text)
        self._size += len(text)

    def hidden(self, item: Item) -> Item:
        if isinstance(item, Generation):
            if item.events or item.input_warnings:
                errors = (event.words for event in item.events if event.topic not in _NO_ERRORS)
                return hide_in_events(item, self._known_for(" ".join(errors)))
        elif isinstance(item, ServerEvent):
            return _hide_in_event(item, self._known_for(item.words))
        elif isinstance(item, InputProblem):
            may_quote = item.fatal or any(map(looks_like_a_key, item.message.split()))  # Most advice quotes nothing.
            known = self._known_for(item.message) if may_quote else None
            return item._replace(message=hide_credentials(item.message, known))
        elif isinstance(item, SpanUse):
            return item._replace(what=hide_credentials(item.what))
        return item

    def _known_for(self, quote: str) -> Known:
        """Give the input's credentials so far. The input is searched again only for a quote with new words."""
        if not quote or not (self._start or self._recent):
            return self._known
        words = {word for word in re.findall(_WORD, quote) if word not in self._words and not is_ordinary(word)}
        if words or self._start:
            if len(self._words) > _MOST_WORDS:
                self._words.clear()
            self._words |= words
            self._known.learn("".join([self._start or "", *self._recent]))
            self._start, self._size = "", 0
            self._recent.clear()
        return self._known


def hide_in_events(generation: Generation, known: Known) -> Generation:
    """Hide the credentials in a server's words. A warning about the input may repeat those words."""
    warnings = (replace(each, message=hide_credentials(each.message, known)) for each in generation.input_warnings)
    events = (_hide_in_event(event, known) for event in generation.events)
    return generation._replace(events=tuple(events), input_warnings=tuple(warnings))


def _hide_in_event(event: ServerEvent, known: Known) -> ServerEvent:
    return event._replace(
        words=hide_credentials(event.words, known), tool=event.tool and hide_credentials(event.tool, known)
    )
