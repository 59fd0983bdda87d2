"""Drops the lines that a server's decoding loop repeats, before any wrapper is peeled off them.

They are nine in ten of a verbose llama.cpp log. Whatever wraps the log, their messages start in the same column, so
one pattern finds them all, and only the rest is unwrapped and read.
"""

import re
from bisect import bisect
from collections import deque
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from unrender_cli.inputs.blocks import Block

_WORTHWHILE = 16 << 10  # The size of a block.
_MAX_COLUMN = 200
_EMPTY_LINE = r'\n(?:\[ ?\d++\] |\{"log":"\\n".*+)?+(?=\n)'  # Bare, from a router's child, or in Docker's file.


class Noise(NamedTuple):
    landmark: str  # The start of one such message, which shows the column.
    line: str  # A pattern for the start of any such message.
    event: str  # The same for the echo of a stream's event, which two empty lines follow.
    stamp: str  # What comes before the echo where a router repeats it.
    record: str  # A pattern for the start of any message, since a landmark after one is only quoted.


class _Thinned:
    """One block, in parts that are kept and dropped in turn. The lines that are kept are numbered on from `first`."""

    def __init__(self, parts: list[str], line: int, first: int) -> None:
        self.parts, self.first, self.shift = parts, first, line - first

    @cached_property
    def _totals(self) -> tuple[list[int], list[int]]:
        """How many lines were kept up to the end of each part that is kept, and how many were dropped before it."""
        lines = [part.count("\n") for part in self.parts[:-1]]
        return list(accumulate(lines[::2])), [0, *accumulate(lines[1::2])]

    def true_line(self, line: int) -> int:
        kept, dropped = self._totals
        return line + self.shift + dropped[bisect(kept, line - self.first)]


class Thinner:
    def __init__(self) -> None:
        self._recent: deque[_Thinned] = deque(maxlen=4)
        self._next = 0

    def thin(self, block: Block, noise: Noise | None) -> Block:
        """The block's lines that matter, numbered as if there had been no others."""
        parts = _split(noise, f"\n{block.text}") if noise and len(block.text) > _WORTHWHILE else []
        text = "".join(parts[::2])[1:] if parts else block.text
        first = self._next or block.line
        last = self._recent[-1] if self._recent else None
        if parts or last is None or last.parts or last.shift != block.line - first:
            self._recent.append(_Thinned(parts, block.line, first))
        self._next = first + text.count("\n")
        return Block(text, first)

    def true_line(self, line: int) -> int:
        for each in reversed(self._recent):
            if each.first <= line:
                return each.true_line(line)
        return line + self._recent[0].shift


def _split(noise: Noise, text: str) -> list[str]:
    """Split the text into lines to keep and lines to drop, in turn. Give no parts if the column does not show."""
    found = text.find(noise.landmark)
    before = text[text.rfind("\n", 0, found) + 1 : found]
    if found < 0 or len(before) > _MAX_COLUMN or re.search(noise.record, before):
        return []
    head = f".{{{len(before)}}}+"
    event = rf"(?:{head}|{noise.stamp}){noise.event}.*+(?:{_EMPTY_LINE}){{0,2}}+"
    line = rf"\n(?:{head}(?:{noise.line}).*+|{event})"
    return re.split(f"({line}(?:{line})*+)", text)
