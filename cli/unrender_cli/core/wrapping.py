"""Finds where to break a line on a terminal, so that what a user may copy stays in one piece."""

import re
from collections.abc import Iterator
from unicodedata import east_asian_width

# A code span, a command after "run:", or a flag with its value.
COPYABLE = re.compile(r"`[^`]{1,200}+`|(?<=\brun: ).+|(?<![\w-])--?[a-z][\w-]*+(?: [^\s`-]\S*+)?|https?://")
_WORD = re.compile(rf"(?:{COPYABLE.pattern}|\S)++")


def line_starts(line: str, first_width: int, later_width: int) -> Iterator[int]:
    """Yield the offset of each word that must start a new line. A word that is too wide gets a line of its own."""
    room, end = first_width, 0
    for word in _WORD.finditer(line):
        room -= _width(line[end : word.end()])
        if room < 0 and end:
            yield word.start()
            room = later_width - _width(word[0])
        end = word.end()


def wrapped(line: str, width: int) -> str:
    """Wrap a line with a hanging indent. A line with an indent of four spaces is code, and is not wrapped."""
    if line.startswith("    "):
        return line
    starts = [0, *line_starts(line, width, width - 2)]
    return "\n  ".join(line[start:end].rstrip() for start, end in zip(starts, [*starts[1:], None], strict=True))


def _width(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)
