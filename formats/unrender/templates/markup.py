"""Splits and compares text whose markers are unknown. A marker is recognized by its shape."""

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import accumulate, compress, count
from operator import ne
from typing import NamedTuple

_MAX_MARKER_CHARS = 80
_LEFT, _RIGHT = "<[({«‹⟦⟨⟪〈《【〔「『◁＜", ">])}»›⟧⟩⟫〉》】〕」』▷＞"
_OPENERS, _CLOSERS = re.escape(_LEFT), re.escape(_RIGHT)
_BRACKETED = "|".join(
    rf"{left}{{{depth}}}[^\n<>{left}{right}]{{1,{_MAX_MARKER_CHARS}}}{right}{{{depth}}}"
    for left, right in zip(map(re.escape, _LEFT), map(re.escape, _RIGHT), strict=True)
    for depth in (3, 2, 1)
)
_SIGN = rf"""[^\w\s{_OPENERS}{_CLOSERS}"'`/:=,;.\-\ue000-\uf8ff]"""
_FENCED = rf"(?P<fence>(?P<sign>{_SIGN})(?P=sign){{0,2}})(?:(?!(?P=sign))[^\n]){{1,{_MAX_MARKER_CHARS}}}(?P=fence)"
_MARKER = re.compile(f"{_BRACKETED}|{_FENCED}")
_PLAIN = rf"[^\s{_OPENERS}{_CLOSERS}]"
# A word goes with the marker before it, as in `<|open|>think`.
_PIECE = re.compile(
    rf"\s+|(?:{_MARKER.pattern})(?:[a-z]\w*)?|(?P<closer>[{_CLOSERS}])(?P=closer)*"
    rf"|(?P<first>\S)(?P=first)*(?:(?!{_SIGN}{{2}}){_PLAIN})*(?:[{_CLOSERS}]|[{_OPENERS}](?!\S))?"
)


def pieces(text: str) -> list[str]:
    """Split the text into markers, words and runs of whitespace."""
    return [found[0] for found in _PIECE.finditer(text)]


def words(text: str) -> list[str]:
    return [piece for piece in pieces(text) if not piece.isspace()]


def first_word(text: str) -> str:
    return "".join(words(text)[:1])


def last_word(text: str) -> str:
    return "".join(words(text)[-1:])


def markers(text: str) -> list[str]:
    return [found[0] for found in _MARKER.finditer(text)]


def distinct_markers(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(marker for text in texts for marker in markers(text)))


def are_paired(opener: str, closer: str) -> bool:
    """Whether two markers are spelled alike, as `<a>` and `</a>` are, or `[START_PLAN]` and `[END_PLAN]`."""
    if opener == closer or not (_MARKER.match(opener) and _MARKER.match(closer)):
        return False
    left, right = ("".join(filter(str.isalpha, marker)) for marker in (opener, closer))
    return SequenceMatcher(None, left, right).ratio() > 0.6


def _without_spaces(text: str) -> str:
    return "".join(text.split())


def after(text: str, start: str) -> str | None:
    """Return what follows `start` at the beginning of the text, ignoring whitespace. None if it is not there."""
    at = 0
    for character in _without_spaces(start):
        while text[at : at + 1].isspace():
            at += 1
        if text[at : at + 1] != character:
            return None
        at += 1
    return text[at:].removeprefix(start[len(start.rstrip()) :])


def without_start(text: str, *starts: str) -> str:
    """Remove each of `starts` in turn from the beginning of the text, if it is there."""
    for start in starts:
        rest = after(text, start)
        text = text if rest is None else rest
    return text


def without_end(text: str, end: str) -> str:
    return without_start(text[::-1], end.strip()[::-1])[::-1]


def shared_length(*texts: str | list[str]) -> int:
    """Count the characters, or tokens, that all the texts begin with."""
    first, last = min(texts), max(texts)  # In sorted order, these two differ earliest.
    return next(compress(count(), map(ne, first, last)), len(first))


def shared_start(text: str, *others: str) -> str:
    """Return the pieces at the start of the text that the others also start with, ignoring whitespace."""
    shared = shared_length(*map(_without_spaces, (text, *others)))
    return "".join(_pieces_within(pieces(text), shared))


def shared_end(text: str, other: str) -> str:
    """Return the pieces at the end of the text that the other text also ends with, ignoring whitespace."""
    shared = shared_length(_without_spaces(text)[::-1], _without_spaces(other)[::-1])
    return "".join(reversed(_pieces_within(pieces(text)[::-1], shared)))


def _pieces_within(parts: list[str], length: int) -> list[str]:
    """Take the first pieces that together have at most `length` characters, not counting whitespace."""
    sizes = accumulate(len(_without_spaces(part)) for part in parts)
    return [part for part, size in zip(parts, sizes, strict=True) if size <= length]


class Repetition(NamedTuple):
    """The markup around a series of similar items."""

    head: str
    open: str
    close: str
    separator: str
    tail: str


def repetitions(before: str, between: str, behind: str) -> Iterator[Repetition]:
    """Split the text around two items as `head open … close separator open … close tail`, the likeliest way first.

    There are several ways because markers begin and end alike: `</a><b>` and `</a></c>` share more than `</a>`.
    """
    latest = shared_length(between, behind)
    earliest = len(between) - shared_length(between[::-1], before[::-1])
    if earliest > latest:
        close = shared_start(between, behind).rstrip()
        opener = shared_end(between[len(close) :], before).lstrip()
        separator = between[len(close) : len(between) - len(opener)]
        yield Repetition(without_end(before, opener), opener, close, separator, without_start(behind, close))
        return
    borders = {0, *accumulate(map(len, pieces(between)))}

    def likelihood(cut: int) -> tuple[int, ...]:
        close, opener = between[:cut], between[cut:]
        likeness = shared_length(close.lstrip()[:_MAX_MARKER_CHARS], opener[:_MAX_MARKER_CHARS])
        return cut in borders, bool(close.strip() and opener.strip()), close.endswith("\n"), likeness, cut

    for cut in sorted(range(earliest, latest + 1), key=likelihood, reverse=True):
        yield Repetition(before.removesuffix(between[cut:]), between[cut:], between[:cut], "", behind[cut:])
