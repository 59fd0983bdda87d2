"""Parses a call that an error quotes after the server has taken its markers off.

A parser needs those markers, but the input does not hold them, so they must not show in our result.
"""

from dataclasses import replace

from unrender import Diagnostic, Result
from unrender_cli.core.generation import Generation, Text

_UNNAMED = "unknown_tool"  # The error does not name the tool.
_HARMONY_HEADER = f"<|channel|>commentary to=functions.{_UNNAMED} <|constrain|>json<|message|>"
_MARKERS = {
    ("gemma4", "call"): ("<|tool_call>", "<tool_call|>"),
    ("hermes", "call"): ("<tool_call>\n", "\n</tool_call>"),
    ("openai", "arguments"): (_HARMONY_HEADER, "<|call|>"),
}


def with_markers(generation: Generation) -> Generation:
    """Give the generation as a parser would have seen it."""
    opener, closer = _markers_of(generation)
    tools = None if _part_of(generation) == "arguments" else generation.request.tools
    return generation.with_request(tools=tools)._replace(text=Text(f"{opener}{generation.raw}{closer}"))


def without_markers(result: Result, generation: Generation) -> Result:
    """Take what `with_markers` added out of the result. Arguments with no name are no call, so they become content."""
    message, raw = result.message, generation.raw or ""
    has_call = "tool_calls" in message
    if (has_call and _part_of(generation) == "arguments") or (message["content"] and not has_call):
        message = {"role": "assistant", "content": raw}
    reason = "stop" if result.finish_reason == "tool_calls" and "tool_calls" not in message else result.finish_reason
    diagnostics = [
        found if found in generation.input_warnings else _within_quote(found, generation)
        for found in result.diagnostics
    ]
    return Result(message, reason, diagnostics, result.format)


def _part_of(generation: Generation) -> str:
    return (generation.text and generation.text.quoted_part) or ""


def _markers_of(generation: Generation) -> tuple[str, str]:
    return _MARKERS.get((generation.format_hint or "", _part_of(generation)), ("", ""))


def _within_quote(found: Diagnostic, generation: Generation) -> Diagnostic:
    opener, raw = _markers_of(generation)[0], generation.raw or ""
    start, end = (min(max(offset - len(opener), 0), len(raw)) for offset in (found.start, found.end))
    message = found.message.replace(f"`{_UNNAMED}`", "a tool").replace(_UNNAMED, "a tool")
    return replace(found, message=message, start=start, end=end, text=found.text and raw[start:end])
