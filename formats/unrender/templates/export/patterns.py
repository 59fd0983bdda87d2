"""Writes a spec's layouts as regular expressions that a person can still read."""

import re
from collections.abc import Iterable, Mapping

from unrender.spec import PLACEHOLDER, Layouts

SPACE = r"\s*"
UNQUOTED = r"(?<!\s`)"  # A marker at the start of a code span is only quoted.
BEFORE_A_MARKER = SPACE + UNQUOTED  # It takes the whitespace too, so that no part of the content is empty.
_PIECE = re.compile(rf"{PLACEHOLDER.pattern}|\s+|(?<=[^\[]>)(?=<)|.", re.DOTALL)
_GROUP_NAME = re.compile(r"\(\?P<[a-z]+>")
_FIXED = {"suffix": r"(?::\w+)?", "index": r"\d*", "any": r"[^\s<>]*"}


def escaped(text: str) -> str:
    """Escape only the characters that have a meaning in a pattern, unlike `re.escape`."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)


def pattern(layout: str, given: Mapping[str, str] = {}, stops: str = "") -> str:
    """Convert a layout. A placeholder becomes its pattern in `given`, or a named group that excludes `stops`.

    As in a parse, whitespace is free at a line break and between tags, and none is needed at the ends.
    """
    text, parts = layout.strip(), []
    for piece in _PIECE.finditer(text):
        name, following = piece[1], text[piece.end() : piece.end() + 1]
        if name is None:
            is_free = not piece[0] or "\n" in piece[0]
            parts.append(SPACE if is_free else escaped(piece[0]))
        elif name in given or name in _FIXED:
            parts.append(given.get(name) or _FIXED[name])
        else:
            stop = escaped(following.strip("<\n")).replace("-", r"\-")
            parts.append(rf"(?P<{name}>[^\n<{stop}{stops}]+)")
    return "".join(parts)


def written(layouts: Layouts) -> list[str]:
    """List the spellings that a template writes. Tolerated ones are too loose for transformers."""
    return [layout.text for layout in layouts if not layout.tolerated and layout.text.strip()]


def spellings(layouts: Layouts) -> list[str]:
    return list(map(pattern, written(layouts)))


def either(patterns: Iterable[str]) -> str:
    """Join the patterns as alternatives in a group. Return "" if they are all empty."""
    distinct = list(dict.fromkeys(filter(None, patterns)))
    return f"(?:{'|'.join(distinct)})" if len(distinct) > 1 else "".join(distinct)


def sequence(*patterns: str) -> str:
    return SPACE.join(filter(None, patterns))


def ahead(patterns: Iterable[str]) -> str:
    """Make a lookahead that skips whitespace."""
    return f"(?={SPACE}{_GROUP_NAME.sub('(?:', either(patterns))})"


def behind(patterns: Iterable[str]) -> str:
    """Make a lookbehind that skips whitespace."""
    return f"(?<={_GROUP_NAME.sub('(?:', either(patterns))}{SPACE})"


def optional(pattern: str, then: str = "") -> str:
    return pattern and f"(?:{pattern}{then})?"
