"""Turn raw model generations into OpenAI messages and deltas."""

from typing import TYPE_CHECKING

from unrender.catalog.registry import all_formats, get_format, load_format
from unrender.deltas import DeltaStream, to_delta
from unrender.detection import Detection, detect
from unrender.diagnostics import Diagnostic
from unrender.engine.scan.scanner import MAX_GENERATION
from unrender.errors import (
    LimitError,
    RenderError,
    SpecError,
    SpecWarning,
    TemplateError,
    ToolsError,
    UnknownFormatError,
    UnrenderError,
)
from unrender.events import Arguments, CallDropped, CallEnd, CallStart, Content, Event, Extra, Finish, Reasoning
from unrender.format import Format
from unrender.parser import Parser, call_id, parse
from unrender.result import Result
from unrender.tools import Tools

if TYPE_CHECKING:
    from unrender.rendering import render
else:

    def __getattr__(name: str) -> object:
        """Import `render` on first use, since most programs only parse."""
        if name != "render":
            raise AttributeError(f"module 'unrender' has no attribute {name!r}")
        from unrender.rendering import render

        return render


__all__ = [
    "MAX_GENERATION",
    "Arguments",
    "CallDropped",
    "CallEnd",
    "CallStart",
    "Content",
    "DeltaStream",
    "Detection",
    "Diagnostic",
    "Event",
    "Extra",
    "Finish",
    "Format",
    "LimitError",
    "Parser",
    "Reasoning",
    "RenderError",
    "Result",
    "SpecError",
    "SpecWarning",
    "TemplateError",
    "Tools",
    "ToolsError",
    "UnknownFormatError",
    "UnrenderError",
    "all_formats",
    "call_id",
    "detect",
    "get_format",
    "load_format",
    "parse",
    "render",
    "to_delta",
]
