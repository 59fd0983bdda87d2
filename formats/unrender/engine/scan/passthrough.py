"""A fast path for chunks that only continue the current text or string. The readers do not run for them."""

import re
from collections.abc import Callable, Iterable
from typing import Final

from unrender.text.json_text import escaped
from unrender.text.markers import any_of

_NEED_ESCAPES: Final = frozenset(['"', "\\", *map(chr, range(32))])
_MARKER_PREFIX_CHARS: Final = 3  # Text that matches this much of a marker goes to the readers.
_MAX_CACHED_CHARS: Final = 16
_MAX_CACHED: Final = 1024


class Split:
    """The part of a text that passes, that part as it is emitted, and a short rest that waits for more."""

    __slots__ = ("has_escape", "passed", "rest", "text")

    def __init__(self, passed: str, text: str, rest: str, has_escape: bool = False) -> None:
        self.passed = passed
        self.text = text
        self.rest = rest
        self.has_escape = has_escape


class Passthrough:
    """`markers` are the literals that could end the run, and up to so many `newlines` before one are its framing.

    In a `raw` string all text can go out once it is escaped. In a quoted one, `verbatim` matches the text that can go
    out through `to_json`, and halts only at an escape or one of `stops`.
    """

    __slots__ = ("_may_end", "_splits", "_to_json", "_verbatim", "is_plain")

    def __init__(
        self,
        markers: Iterable[str],
        *,
        newlines: int = 0,
        raw: bool = False,
        verbatim: re.Pattern[str] | None = None,
        to_json: Callable[[str], str] = str,
        stops: Iterable[str] = (),
    ) -> None:
        beginnings = {marker[:_MARKER_PREFIX_CHARS] for marker in markers}
        unfinished = {beginning[:size] for beginning in beginnings for size in range(1, len(beginning))}
        first = {beginning[0] for beginning in beginnings} | {"\n"}
        either = f"({any_of(beginnings)})|(?:{any_of(unfinished)})\\Z"
        self._may_end = re.compile(rf"(?={any_of(first)})\n{{0,{newlines}}}(?:{either}|\Z)")
        self._to_json = escaped if raw else to_json
        self._verbatim = verbatim
        self._splits: dict[str, Split | None] = {}  # Few tokens hold a stop, and those repeat often.
        # Whether a chunk holds no stop, and so passes as it is.
        self.is_plain: Callable[[str], bool] = first.union(stops, _NEED_ESCAPES if raw or verbatim else ()).isdisjoint

    def split(self, text: str) -> Split | None:
        """Split off the part of the text that passes. Return None if the readers must see the text."""
        split = self._splits.get(text)
        if split is None and text not in self._splits:
            split = self._split(text)
            if len(text) <= _MAX_CACHED_CHARS:
                if len(self._splits) >= _MAX_CACHED:
                    self._splits.clear()
                self._splits[text] = split
        return split

    def _split(self, text: str) -> Split | None:
        size = len(text)
        if found := self._may_end.search(text):
            if found.lastindex:
                return None
            size = found.start()
        if self._verbatim and not self._verbatim.fullmatch(text, 0, size):
            size -= 1  # An escape may have just begun.
            if text[size:] != "\\" or not self._verbatim.fullmatch(text, 0, size):
                return None
        passed = text[:size]
        return Split(passed, self._to_json(passed), text[size:], self._verbatim is not None and "\\" in passed)
