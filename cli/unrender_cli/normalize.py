"""Captures that hold only a server's parse, brought to the message that the raw text would have given."""

import json
from dataclasses import replace
from typing import Any

import unrender
from unrender import Diagnostic, Format, Result, Tools
from unrender.events import FinishReason
from unrender_cli.generation import Generation


def sent_content(generation: Generation) -> str:
    return _text(_sent(generation).get("content"))


def normalize(generation: Generation, format: Format | None, tools: Tools | None, seed: str) -> Result:
    """Recover what leaked into the text fields, and keep of the server's calls those that are whole."""
    sent = _sent(generation)
    content, reasoning = sent_content(generation), _text(sent.get("reasoning_content"))
    sent_calls = sent.get("tool_calls") or []
    cut_short = generation.finish == "length"

    def read(text: str) -> Result:
        finish = "stop" if sent_calls else generation.finish
        prompt = "" if reasoning else None  # Where the server has taken the reasoning out, no text starts inside it.
        return unrender.parse(
            text, format, tools=tools, prompt=prompt, finish=finish, seed=seed, hint=generation.format_hint
        )

    inner = read(content)
    diagnostics = list(inner.diagnostics)
    if (inner.message["content"] or "").strip() != content.strip():
        diagnostics.insert(0, _leak(inner, "content", len(content)))
        content, reasoning = inner.message["content"], reasoning + inner.message.get("reasoning_content", "")
    elif reasoning and not (content.strip() or sent_calls or cut_short):
        # Nothing follows the reasoning, so its block never closed, and a call that ends it is a call.
        thought = read(reasoning)
        before = thought.message["content"] or ""
        if "tool_calls" in thought.message and reasoning.lstrip().startswith(before.strip()):
            inner, reasoning, diagnostics = thought, before, [_leak(thought, "reasoning", 0)]

    calls = []
    for index, call in enumerate(sent_calls, len(inner.message.get("tool_calls", ()))):
        name = _text(call["function"].get("name"))
        at_the_limit = cut_short and call is sent_calls[-1]
        arguments, diagnostic = _whole_arguments(name, call["function"].get("arguments"), at_the_limit)
        if diagnostic:
            diagnostics.append(diagnostic)
        if arguments is not None:
            id = _text(call.get("id")) or unrender.call_id(inner.format, seed, index, name)
            calls.append({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
    # Some servers parse a call and leave its text in the content as well.
    parsed = {_identity(call) for call in calls} if "tool_calls" in inner.message else set()
    calls[:0] = [call for call in inner.message.get("tool_calls", ()) if _identity(call) not in parsed]

    optional = {"reasoning_content": reasoning, "tool_calls": calls}
    message = {"role": "assistant", "content": content or None} | {key: v for key, v in optional.items() if v}
    cut_short = cut_short or any(diagnostic.code == "cut-off-call" for diagnostic in diagnostics)
    reason: FinishReason = "length" if cut_short else "tool_calls" if calls else "stop"
    return replace(inner, message=message, finish_reason=reason, diagnostics=diagnostics)


def _sent(generation: Generation) -> dict[str, Any]:
    return generation.server_message or generation.recorded_message or {}


def _text(value: object) -> str:
    """A text field, which may also be null or a list of parts."""
    if isinstance(value, list):
        return "".join(_text(part.get("text")) for part in value if isinstance(part, dict))
    return value if isinstance(value, str) else ""


def _leak(found: Result, field: str, end: int) -> Diagnostic:
    names = [call["function"]["name"] for call in found.message.get("tool_calls", ())]
    what = f"a call to {', '.join(dict.fromkeys(names))}" if names else "markup"
    outcome = "recovered" if names else "taken out"
    message = f"the server left {what} in the {field}, in the {found.format.name} format; it was {outcome}"
    return Diagnostic("leaked-markup", "warning", message, 0, end)


def _identity(call: dict[str, Any]) -> tuple[str, str]:
    return call["function"]["name"], json.dumps(
        json.loads(call["function"]["arguments"], parse_int=str), sort_keys=True
    )


def _whole_arguments(name: str, sent: object, at_the_limit: bool) -> tuple[str | None, Diagnostic | None]:
    """A call's arguments as one JSON object, or None if the call cannot stand."""
    text = sent if isinstance(sent, str) else "" if sent is None else json.dumps(sent, ensure_ascii=False)
    if not name and not at_the_limit:
        return None, Diagnostic("broken-call", "error", "a call has no name", 0, 0, text)
    if not text.strip() and not at_the_limit:
        return "{}", None
    # In Mistral's format a call is its bare JSON arguments, so its parser holds them to the rules for raw text.
    found = unrender.parse(f"[TOOL_CALLS]f[ARGS]{text}", "mistral", finish="length" if at_the_limit else "stop")
    calls = found.message.get("tool_calls", ())
    if len(calls) == 1 and not found.message["content"]:
        if not found.diagnostics:
            return text, None
        message = f"the arguments of {name} were repaired: {found.diagnostics[0].message}"
        return calls[0]["function"]["arguments"], Diagnostic("repaired-value", "warning", message, 0, 0, text)
    if found.finish_reason == "length":
        return None, Diagnostic("cut-off-call", "error", f"the call to {name} ends inside its arguments", 0, 0, text)
    return None, Diagnostic("broken-call", "error", f"the arguments of {name} are not a JSON object", 0, 0, text)
