"""Finds the format of a text, and whether it starts inside reasoning."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from unrender.catalog.registry import get_format
from unrender.detection.detector import Detection, find_format
from unrender.errors import UnknownFormatError
from unrender.format import Format
from unrender.tools import Tools, as_tools

__all__ = ["Detection", "detect"]


def detect(
    text: str,
    *,
    tools: Tools | Sequence[Any] | None = None,
    prompt: str | None = None,
    format: Format | str | None = None,
    hint: str | None = None,
) -> Detection:
    """Detect the format and the start. With `format`, only the start. `hint`, a parser or a model, breaks ties."""
    if format is None:
        found = find_format(text, as_tools(tools), prompt, _hinted(hint) if hint else None)
    else:
        found = Detection(get_format(format), "the format was given")
    if found.format.guess_start(text) if prompt is None else found.format.opens_reasoning(prompt):
        found.in_reasoning = True
        found.evidence.append(
            "the text has a closing marker for reasoning, but no opening marker"
            if prompt is None
            else "the prompt opens reasoning"
        )
    return found


@lru_cache(maxsize=256)
def _hinted(name: str) -> Format | None:
    try:
        return get_format(name)
    except UnknownFormatError:
        return None
