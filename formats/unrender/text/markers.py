"""What a marker looks like, and how to find one in a text."""

import re
from collections.abc import Iterable

_IN_ANGLES = r"[^\s<>{}\[\]]"
_IN_SQUARES = r"\[/?[A-Z_][A-Z_ ]*+\]"

# A marker that a tokenizer is likely to keep as one token.
MARKER = re.compile(rf"\]<\]\w+\[>\[|<{_IN_ANGLES}++>|{_IN_SQUARES}|◁/?\w+▷")
# In a layout, a tag that is no part of a longer marker, so that whitespace may stand around it.
LONE_TAG = rf"(?<![\[\]<])<{_IN_ANGLES}++(?:\{{suffix\}})?>(?!\[<|>)|(?<!\[)(?!\[\S* ){_IN_SQUARES}(?!\])"
# A tag up to its first attribute. The length is limited, since complete generations are scanned for it.
TAG_START = re.compile(r"""<[^\s<>="{}\[\]]{1,48}+>?|\[/?[A-Z_][A-Z_ ]{2,24}+\]""")


def any_of(texts: Iterable[str]) -> str:
    """Make a pattern that matches the longest of the texts."""
    return "|".join(re.escape(text) for text in sorted(texts, key=len, reverse=True) if text) or "(?!)"


def is_mention(text: str, start: int, end: int) -> bool:
    """Whether the marker at this place stands alone between quotes or backticks."""
    quote = text[start - 1 : start]
    return quote in ("`", '"', "'") and text.startswith(quote, end)
