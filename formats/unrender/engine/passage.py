"""Tells the chunks that only go on with the current text or string, so that they need not wake the readers."""

import re
from collections.abc import Iterable

from unrender.engine.scalars import escaped

_NEED_ESCAPES = frozenset(['"', "\\", *map(chr, range(32))])


class Passage:
    """`markers` are the literals that could end the run.

    In a JSON string, `verbatim` matches the text that can go out as it is, and halts only at an escape or `stops`.
    In a `raw` string all text can go out once it is escaped.
    """

    __slots__ = ("_may_end", "_raw", "_verbatim", "stops")

    def __init__(
        self,
        markers: Iterable[str],
        *,
        raw: bool = False,
        verbatim: re.Pattern[str] | None = None,
        stops: Iterable[str] = (),
    ) -> None:
        beginnings = {marker[:2] for marker in markers}
        first = {beginning[0] for beginning in beginnings} | {"\n"}  # A newline may be a marker's framing.
        self._may_end = re.compile("|".join([*map(re.escape, beginnings), *(rf"{re.escape(c)}\Z" for c in first)]))
        self._verbatim = verbatim
        self._raw = raw
        self.stops = first.union(stops, _NEED_ESCAPES if raw or verbatim else ())  # Without these, a chunk just passes.

    def convert(self, chunk: str) -> str:
        """What a chunk with one of the `stops` adds, or nothing if the readers have to see it."""
        if self._may_end.search(chunk) or (self._verbatim and not self._verbatim.fullmatch(chunk)):
            return ""
        return escaped(chunk) if self._raw else chunk
