"""Shrinks a generation, its chunks and its tools for as long as a fault still shows.

A cut can trigger another bug that looks the same. So the shrinker finds the fault's trigger: a span of the text
without which the fault is gone. A cut is accepted only if removing the trigger still removes the fault.

The search for the trigger parses the text hundreds of times, so large parts of a long text are cut out before it.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, combinations, count, islice, pairwise
from string import ascii_lowercase
from typing import Any, TypeVar

from unrender.text.markers import any_of

_EXHAUSTIVE_SEARCH_PIECES = 120  # With this many pieces or fewer, every span is tried.
_MOST_EDGES = 40  # A trigger is searched for between any two of this many marker edges.
_TRIGGER_SEARCH_CHARS = 2_000  # A longer text is cut before its trigger is searched for.
_SHORT_TEXT_CHARS = 300  # A shorter text is only cut piece by piece.
_PARTS = (2, 4, 8, 16)  # A large cut removes half of the text, or else a quarter, and so on.
_CONTEXT_CHARS = 24  # The most text that is compared at the two ends of such a cut.
_LONGEST_MARKER_CHARS = 50
_PREFETCH_CANDIDATES = 48
_SCHEMA_WORDS = frozenset({
    "type", "function", "name", "parameters", "input_schema", "properties",
    "object", "array", "string", "integer", "number", "boolean", "null",
})  # fmt: skip

T = TypeVar("T")
Span = tuple[int, int]


@dataclass(frozen=True)
class Candidate:
    raw: str
    cuts: tuple[int, ...]  # Where one chunk ends and the next starts.
    tools: list[Any] | None
    trigger: Span | None = None
    body: dict[str, Any] | None = None  # The request, without its tools.

    @classmethod
    def of(cls, chunks: Sequence[str], tools: list[Any] | None) -> "Candidate":
        return cls("".join(chunks), tuple(accumulate(map(len, chunks)))[:-1], tools)

    @property
    def chunks(self) -> list[str]:
        return [self.raw[start:end] for start, end in pairwise((0, *self.cuts, len(self.raw))) if start < end]

    @property
    def control(self) -> "Candidate":
        """This candidate without its trigger."""
        return self.edited(*self.trigger or (0, 0))

    def edited(self, start: int, end: int, text: str = "") -> "Candidate":
        """Replace `raw[start:end]` with `text`. A position inside that span stays inside `text`."""
        stop = start + len(text)

        def moved(position: int) -> int:
            return min(position, stop) if position < end else position - end + stop

        trigger = self.trigger and (moved(self.trigger[0]), moved(self.trigger[1]))
        cuts = tuple(dict.fromkeys(map(moved, self.cuts)))
        return replace(self, raw=self.raw[:start] + text + self.raw[end:], cuts=cuts, trigger=trigger)


class Oracle(ABC):
    """Decides whether a candidate shows the fault. Any method may raise to end the search."""

    prefetches = False  # Is much faster on candidates that were passed to `prefetch`.

    @abstractmethod
    def shows_fault(self, candidate: Candidate) -> bool: ...

    def is_valid(self, candidate: Candidate) -> bool:
        """Test whether the candidate could be used in a bug report. This cheap test runs before `shows_fault`."""
        return True

    def prefetch(self, candidates: Sequence[Candidate]) -> None:  # noqa: B027
        """Prepare the candidates that `shows_fault` will probably get next."""


class Shrinker:
    """`best` is at every moment the smallest candidate that shows the fault."""

    def __init__(self, start: Candidate, markers: Sequence[str], oracle: Oracle) -> None:
        self.best, self._oracle = start, oracle
        # A marker keeps the line ends beside it. Parsers rely on them, as every template writes them.
        marker = rf"(?P<marker>\n?(?:{any_of(markers)})\n?)"
        self._piece = re.compile(rf"(?s){marker}|>\n|\\.|(?P<word>[^\W_]+(?:_[^\W_]+)*)|.")

    def run(self) -> None:
        self._cut_large_parts(_TRIGGER_SEARCH_CHARS)
        before = None
        while before != self.best:
            before = self.best
            self._cut_request()
            self._join_chunks()
            self._find_trigger()
            self._cut_large_parts(_SHORT_TEXT_CHARS)
            self._cut_text()
            self._cut_tools()
        self._anonymize()

    def _accept_first(self, candidates: Iterable[tuple[T, Candidate]], *, is_new_text: bool = True) -> T | None:
        """Set `best` to the first candidate that shows the same fault, and return that candidate's label."""
        valid = (pair for pair in candidates if self._is_valid(pair[1]))
        while batch := list(islice(valid, _PREFETCH_CANDIDATES if self._oracle.prefetches else 1)):
            self._oracle.prefetch([run for _, one in batch for run in ([one, one.control] if one.trigger else [one])])
            for label, candidate in batch:
                shows_fault = not is_new_text or self._oracle.shows_fault(candidate)
                if shows_fault and not (candidate.trigger and self._oracle.shows_fault(candidate.control)):
                    self.best = candidate
                    return label
        return None

    def _is_valid(self, candidate: Candidate) -> bool:
        new, old = candidate.raw, self.best.raw
        empties_a_key = new != old and new.count('"":') > old.count('"":')  # That would look like the cause.
        return candidate != self.best and not empties_a_key and self._oracle.is_valid(candidate)

    def _sweep(self, size: Callable[[], int], without: Callable[[int, int], Candidate]) -> None:
        """Try to remove spans of items from the best candidate: long spans first, and single items last."""
        taken: Span | None = 0, size()
        while taken:
            taken = self._accept_first((span, without(*span)) for span in _spans(size(), *taken))

    def _accept_any(self, candidates: Iterable[Candidate], *, is_new_text: bool = True) -> bool:
        return self._accept_first(enumerate(candidates), is_new_text=is_new_text) is not None

    def _cut_large_parts(self, down_to_chars: int) -> None:
        """Each cut removes a fixed share of the text, so the total time is in proportion to the text's length."""
        while len(self.best.raw) > down_to_chars and self._accept_any(self._large_cuts()):
            pass

    def _large_cuts(self) -> Iterator[Candidate]:
        raw = self.best.raw
        for parts in _PARTS:
            width = len(raw) // parts
            for position in range(0, len(raw) - width + 1, width // 2):
                yield self.best.edited(*self._aligned(position, width))

    def _aligned(self, position: int, width: int) -> Span:
        """Move a span so that the same text follows both its ends. In a list, it then holds complete items."""
        raw, start = self.best.raw, self._piece_start(position)
        for length in range(_CONTEXT_CHARS, 0, -1):
            if (end := raw.find(raw[start : start + length], start + width, start + 2 * width)) > 0:
                return start, end
        return start, self._piece_start(position + width)

    def _piece_start(self, position: int) -> int:
        """Move a position back to the start of its marker or word. Only the text near the position is read."""
        nearby = self._piece.finditer(self.best.raw, position - _LONGEST_MARKER_CHARS, position + _LONGEST_MARKER_CHARS)
        return next((piece.start() for piece in nearby if piece.end() > position), position)

    def _find_trigger(self) -> None:
        """Narrow the trigger for as long as a part of it is enough."""
        while self._accept_any(self._narrower_triggers(), is_new_text=False):
            pass

    def _narrower_triggers(self) -> Iterator[Candidate]:
        start, end = self.best.trigger or (0, len(self.best.raw))
        pieces = list(self._piece.finditer(self.best.raw, start, end))
        edges = sorted({start, end, *(edge for piece in pieces if piece["marker"] for edge in piece.span())})
        # If two spans leave the same text, prefer the later span, which ends with its own closer.
        spans = sorted(combinations(edges[:_MOST_EDGES], 2), key=lambda pair: (pair[1] - pair[0], -pair[0]))
        starts, width = [piece.start() for piece in pieces], len(pieces)
        while (width := width // 2) > len(pieces) // _EXHAUSTIVE_SEARCH_PIECES:
            spans += pairwise([*starts[::width], end])
        return (replace(self.best, trigger=span) for span in spans)

    def _cut_request(self) -> None:
        """Remove the request, or else each of its keys, unless the fault needs it."""
        while body := self.best.body:
            smaller = [None, *({name: value for name, value in body.items() if name != key} for key in body)]
            if not self._accept_any(replace(self.best, body=each) for each in smaller):
                return

    def _join_chunks(self) -> None:
        def without(start: int, end: int) -> Candidate:
            return replace(self.best, cuts=self.best.cuts[:start] + self.best.cuts[end:])

        self._sweep(lambda: len(self.best.cuts), without)

    def _cut_text(self) -> None:
        bounds: list[int] = []

        def size() -> int:
            bounds[:] = [0, *map(re.Match.end, self._piece.finditer(self.best.raw))]
            return len(bounds) - 1

        self._sweep(size, lambda start, end: self.best.edited(bounds[start], bounds[min(end, len(bounds) - 1)]))

    def _cut_tools(self) -> None:
        def without(start: int, end: int) -> Candidate:
            tools = self.best.tools or []
            return replace(self.best, tools=tools[:start] + tools[end:])

        def accept_any(choices: Iterable[Any]) -> bool:
            return self._accept_any(replace(self.best, tools=tools) for tools in choices)

        if self.best.tools and not accept_any([None]):
            self._sweep(lambda: len(self.best.tools or []), without)
            while accept_any(_prunings(self.best.tools)):
                pass

    def _anonymize(self) -> None:
        """Replace each word with a letter or a digit. A word gets the same letter in the text and in the tools."""
        in_tools = self._words(json.dumps(self.best.tools, ensure_ascii=False))
        words = dict.fromkeys([*self._words(self.best.raw), *(word for word in in_tools if word not in _SCHEMA_WORDS)])
        spare = (name for name in _neutral_names() if name not in words)
        neutral = next(spare)
        for word in words:
            is_number = word.isdecimal()
            if self._replace_word(word, "1" if is_number else neutral) and not is_number:
                neutral = next(spare)

    def _words(self, text: str) -> list[str]:
        return [piece["word"] for piece in self._piece.finditer(text) if piece["word"]]

    def _replace_word(self, word: str, neutral: str) -> bool:
        candidate = self.best
        for piece in reversed([piece for piece in self._piece.finditer(candidate.raw) if piece["word"] == word]):
            candidate = candidate.edited(*piece.span(), neutral)
        pattern, body = re.compile(rf"\b{word}\b"), candidate.body
        if body and isinstance(body.get("tool_choice"), dict):  # It names a tool.
            body = body | {"tool_choice": _renamed(body["tool_choice"], pattern, neutral)}
        with_tools = replace(candidate, tools=_renamed(candidate.tools, pattern, neutral), body=body)
        choices = [candidate] if word in _SCHEMA_WORDS or with_tools == candidate else [with_tools, candidate]
        return self._accept_any(choices)


def _spans(total: int, start: int, end: int) -> Iterator[Span]:
    """Yield spans of `total` items: the remaining spans of this width, and then narrower spans."""
    is_thorough, width = total <= _EXHAUSTIVE_SEARCH_PIECES, end - start
    while width:
        starts = range(start, total - width + 1) if is_thorough else range(start, total, width)
        yield from ((first, first + width) for first in starts)
        start, width = 0, min(total, width - 1 if is_thorough else width // 2)


def _renamed(value: Any, word: re.Pattern[str], neutral: str) -> Any:
    if isinstance(value, dict):
        return {word.sub(neutral, key): _renamed(item, word, neutral) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, word, neutral) for item in value]
    return word.sub(neutral, value) if isinstance(value, str) else value


def _neutral_names() -> Iterator[str]:
    return (letter * length for length in count(1) for letter in ascii_lowercase)


def _prunings(value: Any) -> Iterator[Any]:
    """Yield each copy of a JSON value with one item or member removed, outermost first. `type` is kept."""
    if isinstance(value, dict):
        yield from ({name: item for name, item in value.items() if name != key} for key in value if key != "type")
        yield from ({**value, key: pruned} for key in value for pruned in _prunings(value[key]))
    elif isinstance(value, list):
        yield from (value[:index] + value[index + 1 :] for index in range(len(value)))
        for index, item in enumerate(value):
            yield from ([*value[:index], pruned, *value[index + 1 :]] for pruned in _prunings(item))
