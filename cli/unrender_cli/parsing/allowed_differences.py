"""When a server is right to send something other than what the generated text means."""

import re

from unrender import Result
from unrender.comparison import Difference, Kind
from unrender.message import Message
from unrender_cli.core.generation import Generation
from unrender_cli.core.lookup import Object, dig
from unrender_cli.core.stdio import to_utf8
from unrender_cli.parsing.parsed import Parsed


def excuse(found: Difference, generation: Generation, result: Result) -> str | None:
    """Return why the server (the right side of the difference) is not at fault. `result` is our parse."""
    if generation.event("disconnect"):
        return "the client disconnected before the reply ended"
    if generation.request.tools == [] and "tool_calls" in result.message:
        return "no tools were offered, so the server left the call in the text"
    is_in_text = not found.path.startswith("tool_calls")
    if is_in_text and result.message.get("reasoning_content") and _sets_reasoning_aside(generation.request.body):
        return "the request asks the server to leave the reasoning in the content, or to leave it out"
    error = next((each for each in result.diagnostics if each.severity == "error"), None)
    if error and (is_in_text or found.kind in (Kind.CALL_INVENTED, Kind.CALL_RECOVERED)):
        return f"{error.message}, and parsers may differ in how much of such output they keep"
    if is_in_text and "tool_calls" in result.message and _lacks_only_a_closing_tag(found):
        return "a closing tag follows the call, and the server treated the tag as part of the call"
    return _early_stop(found, generation, result.format.markers) if is_in_text else None


def request_excuse(found: Difference, case: Parsed, sent: Message) -> str | None:
    """Return the option of the request that makes it right for an engine to send `sent`."""
    body, (mode, name), is_in_text = case.generation.request.body, case.tool_choice, "tool_calls" not in found.path
    if case.generation.request.tools == [] and case.calls and not sent.calls:
        return "no tools were offered, so the server left the call in the text"
    if mode == "none" and case.calls and not sent.calls:
        return "tool_choice is `none`, so the server reads no call"
    if dig(body, "parallel_tool_calls") is False and len(sent.calls) == 1 and found.kind is Kind.CALL_LOST:
        return "parallel_tool_calls is false, so the server keeps only the first call"
    if is_in_text and case.message.reasoning and _sets_reasoning_aside(body):
        return "the request asks the server to leave the reasoning in the content, or to leave it out"
    is_bare_json = not case.calls and (case.message.content or "").lstrip().startswith("{" if name else "[")
    if mode == "required" and is_bare_json and sent.calls and not case.generation.saved.expected:
        return "tool_choice forces a call, so the server reads plain JSON as that call"
    return None


def _sets_reasoning_aside(body: Object | None) -> bool:
    """These fields are SGLang's, vLLM's and llama.cpp's."""
    is_off = dig(body, "separate_reasoning") is False or dig(body, "include_reasoning") is False
    return is_off or dig(body, "reasoning_format") == "none"


def _lacks_only_a_closing_tag(found: Difference) -> bool:
    ours, theirs = (found.left or "").strip(), (found.right or "").strip()
    return ours.startswith(theirs) and bool(re.fullmatch(r"\s*+</\w{1,40}>", ours.removeprefix(theirs)))


def _early_stop(found: Difference, generation: Generation, markers: tuple[str, ...]) -> str | None:
    """Return why the server left out the end of a text, if that is the only difference."""
    ours, theirs = (to_utf8(text or "").decode().strip().rstrip("\ufffd") for text in (found.left, found.right))
    if not ours.startswith(theirs):
        return None
    if generation.stop_string:
        return "a stop string ended the generation"
    left_out = ours.removeprefix(theirs).strip()
    is_held_back = generation.finish != "stop" and any(marker.startswith(left_out) for marker in markers)
    return "the text ends inside a character or a marker" if is_held_back or not left_out else None
