"""Detects a text that does not fit a model's template, so that its calls or its answer would be missed."""

import re

import unrender
from unrender import Diagnostic, Result, Tools
from unrender.text.markers import any_of

_CODE = re.compile(r"(?<!`)(`++)(?s:.*?)(?:(?<!`)\1(?!`)|\Z)")
_CONTROL_TOKEN = r"<[|｜][^\s<>]{1,64}[|｜]>"


def misfit(text: str, result: Result, tools: Tools | None) -> Diagnostic | None:
    """Warn about text that the template left unparsed: in the content, in the reasoning or in no field."""
    if hidden := _call_in_reasoning(text, result):
        return hidden
    strays = [found.text for found in result.diagnostics if found.code == "stray-text" and found.text]
    left_over = "\n".join([result.message["content"] or "", *strays])
    if not left_over.strip() or any(found.code == "broken-call" for found in result.diagnostics):
        return None
    if reason := _other_format(left_over, result, tools) or _markup(left_over, result):
        return _warning(reason, text)
    is_empty = not any(value for key, value in result.message.items() if key != "role")
    return _warning("no field of the template matches any of the text", text) if is_empty else None


def _call_in_reasoning(text: str, result: Result) -> Diagnostic | None:
    """Warn about a call inside the reasoning. Only response templates need this: a spec reports it already."""
    message = result.message
    reasoning = message.get("reasoning_content")
    if result.format.end_tokens or not reasoning or message["content"] or "tool_calls" in message:
        return None
    if "tool_calls" not in unrender.parse(reasoning, result.format, prompt="").message:
        return None
    said = "a tool call is inside the reasoning, so it is kept as reasoning text"
    return Diagnostic("call-in-closed-reasoning", "warning", said, 0, len(text))


def _other_format(left_over: str, result: Result, tools: Tools | None) -> str | None:
    if "<" not in left_over and "[" not in left_over and "{" not in left_over:
        return None
    other = unrender.parse(left_over, tools=tools)
    for key, part in (("tool_calls", "a call"), ("reasoning_content", "reasoning")):
        if key in other.message and key not in result.message:
            return f"the template's parser misses {part} that `--format {other.format}` finds"
    return None


def _markup(left_over: str, result: Result) -> str | None:
    """Find markup left in the text. Only response templates need this: a spec knows its markers everywhere."""
    if result.format.end_tokens:
        return None
    found = re.search(f"{_CONTROL_TOKEN}|{any_of(result.format.markers)}", _CODE.sub("", left_over))
    return f"the template's parser leaves `{found[0]}` in the text" if found else None


def _warning(reason: str, text: str) -> Diagnostic:
    return Diagnostic("template-misfit", "warning", f"the template does not fit this text: {reason}", 0, len(text))
