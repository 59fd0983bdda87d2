"""Checks that a text is parsed as the message that it was written from. For render, derive, export and lint."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from unrender.comparison import Difference, compare
from unrender.diagnostics import Diagnostic
from unrender.format import Format
from unrender.message import Message
from unrender.parser import parse
from unrender.tools import Tools

_SHOWN_CHARS = 60  # Of a value in an error.


class ReadBack(NamedTuple):
    message: Message  # As it was parsed.
    differences: list[Difference]  # Left is what was written, and right is what was parsed.
    diagnostics: list[Diagnostic]

    @property
    def call_differences(self) -> list[Difference]:
        return [difference for difference in self.differences if difference.path.startswith("tool_calls")]


def read_back(
    message: Message,
    text: str,
    format: Format,
    *,
    tools: Tools | Sequence[Any] | None = None,
    prompt: str | None = None,
    finish: str | None = None,
    same_digits: bool = False,
) -> ReadBack:
    """Parse `text` and compare the result with `message`. Whitespace around content and reasoning does not count."""
    result = parse(text, format, tools=tools, prompt=prompt, finish=finish, seed="")
    parsed = Message.read(result.message)
    return ReadBack(parsed, compare(_stripped(message), _stripped(parsed), same_digits=same_digits), result.diagnostics)


def _stripped(message: Message) -> Message:
    return Message((message.content or "").strip(), message.reasoning.strip(), message.calls)


def describe_change(written: str | None, parsed: str | None) -> str:
    """Say in words what happens to a value. A long value is shown from near the first difference."""
    if parsed is None:
        return "it would be lost"
    if written is None:
        return f"it would be read as {shorten(parsed)}"
    shared = next((at for at, (old, new) in enumerate(zip(written, parsed, strict=False)) if old != new), len(parsed))
    start = shared - _SHOWN_CHARS // 3 if shared > _SHOWN_CHARS // 2 else 0
    return f"{shorten(written, start)} would be read as {shorten(parsed, start)}"


def shorten(text: str, start: int = 0) -> str:
    return "…" * bool(start) + text[start : start + _SHOWN_CHARS] + "…" * (len(text) > start + _SHOWN_CHARS)
