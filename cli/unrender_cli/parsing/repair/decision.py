"""Applies the five rules to one reply, whole or while it arrives."""

import html
import re
from secrets import token_hex
from typing import Any, NamedTuple

from unrender import Format, Tools, ToolsError
from unrender.events import FINISHES
from unrender.message import Call, Message
from unrender.tools import required_arguments
from unrender_cli.core.generation import Generation
from unrender_cli.core.lookup import Object, dig, list_at, strings_in, text_at
from unrender_cli.core.stdio import to_utf8
from unrender_cli.core.usage import limit_of
from unrender_cli.parsing.repair.search import CallSearch

# Where the APIs, and the servers that extend them, take a format for the reply.
_FORMATS = (
    *(("response_format",), ("text", "format"), ("output_config", "format"), ("output_format",), ("format",)),
    *(("grammar",), ("json_schema",), ("structured_outputs",), ("guided_json",), ("regex",), ("ebnf",)),
)
_JSON_CALL = re.compile(r"""[^{]*+\{\s*+["'](?:tool_)?name\b""")
_CHARACTER_CODE = re.compile(r"\\u([0-9a-fA-F]{4})")
_SPACE_OR_ESCAPE = re.compile(r"\\++[nrt]?|\s++")
_COMPARED_BYTES = 256  # A place in a tool result is looked up by this many bytes, at most.


class Decision(NamedTuple):
    """The calls to send, or else the reason for sending none."""

    calls: tuple[Call, ...] = ()
    start: int = 0  # The content from this offset on is replaced by the calls.
    reason: str = ""  # Empty if no call was seen.


class Judge:
    """Collects the parts of one reply, and decides on its repair. `tools` is None if the offered tools are unknown."""

    def __init__(self, request: Object, tools: list[Any] | None, format: Format | None, hint: str | None) -> None:
        self._request, self._hint = request, hint
        self._tools = None if tools is None else _function_tools(tools)
        self._content = CallSearch(format, self._tools, is_answer=True)
        self._reasoning = CallSearch(format, self._tools, is_answer=False)
        self._has_content = False
        self.finish: str | None = None  # As the API spells it.
        self.output_tokens, self.limit = 0, limit_of(request)
        self.obstacle = _obstacle_in(request, self._tools)  # Why nothing in this reply can be repaired.

    def add_content(self, text: str) -> None:
        self._has_content = self._has_content or bool(text.strip())
        self._content.feed(text)

    def add_reasoning(self, text: str) -> None:
        if not self._has_content:
            self._reasoning.feed(text)
        elif self._content.start is not None:
            self.obstacle = "reasoning follows the call"

    @property
    def size(self) -> int:
        """The length of the content so far."""
        return self._content.size

    @property
    def hold_from(self) -> int | None:
        """The offset in the content from which the reply may have to change, or None."""
        if self.obstacle:
            return None
        if self._has_content:
            return self._content.start
        return self.size if self.finish and self._reasoning.start is not None else None

    def decide(self) -> Decision:
        search = self._content if self._has_content else self._reasoning
        if reason := self.obstacle or self._fault_in_ending():
            return Decision(reason=reason)
        if not (read := search.finish(self._hint)):
            return Decision(reason=search.reason)
        if reason := self._fault_in_calls(read.calls) or self._copied(read.texts):
            return Decision(reason=reason)
        return Decision(self._with_new_ids(read.calls), (search.start or 0) if self._has_content else self.size)

    def _fault_in_ending(self) -> str:
        is_at_limit = 0 < (self.limit or 0) <= self.output_tokens
        if is_at_limit or FINISHES.get(self.finish or "") == "length":
            return "the token limit ended the reply"
        return "" if self.finish in FINISHES else "the reply did not end normally"

    def _fault_in_calls(self, calls: tuple[Call, ...]) -> str:
        request, tools, choice = self._request, self._tools, self._request.get("tool_choice")
        listed = [choice, *list_at(choice, "tools"), *list_at(choice, "allowed_tools", "tools")]
        chosen = {text_at(each, "function", "name") or text_at(each, "name") for each in listed} - {None}
        if len(calls) > 1 and (request.get("parallel_tool_calls") is False or dig(choice, "disable_parallel_tool_use")):
            return "the request allows only one call"
        for call in calls:
            if (tools is not None and call.name not in tools) or (chosen and call.name not in chosen):
                return f"the request does not offer the tool `{call.name}`"
            given = call.decode_arguments()
            for name in required_arguments(tools.parameters(call.name)) if tools else ():
                if name not in given:
                    return f"the required argument `{name}` of `{call.name}` is missing"
        return ""

    def _copied(self, texts: tuple[str, ...]) -> str:
        """Look for each call in the tool results. A JSON call also counts without its opener."""
        items = [*list_at(self._request, "messages"), *list_at(self._request, "input")]
        parts = [part for item in items for part in (item, *list_at(item, "content"))]
        results = _plain("".join(strings_in(list(filter(_is_result, parts)), ["type"])))  # A text's parts must join.
        calls = {_plain(text[text.find("{") :] if _JSON_CALL.match(text) else text) for text in texts}
        return "the call may be copied from a tool result" if _has_any(results, calls) else ""

    def _with_new_ids(self, calls: tuple[Call, ...]) -> tuple[Call, ...]:
        """Keep the format's ids, which some templates need, unless the conversation already has them."""
        used, result = set(strings_in([self._request.get("messages"), self._request.get("input")], ["type"])), []
        for call in calls:
            result.append(call._replace(id=f"call_{token_hex(12)}") if call.id in used else call)
            used.add(call.id)
        return tuple(result)


def would_repair(generation: Generation, format: Format | None = None) -> bool:
    """Whether `proxy --repair` would have repaired this reply. `format` is the one that the user gave, if any.

    If the input does not show the tools or the finish reason, the text alone decides.
    """
    request, sent = generation.request.body or {}, generation.received or Message(generation.raw)
    has_calls = sent.calls or (generation.reply and generation.reply.has_unlogged_calls)
    is_damaged = any(warning.severity != "note" for warning in generation.input_warnings)
    is_error = generation.client_error or (generation.text and generation.text.quoted_part)
    if has_calls or is_damaged or is_error or "prompt" in request:
        return False
    judge = Judge(request, generation.request.tools, format, generation.server.model or generation.format_hint)
    judge.add_reasoning(sent.reasoning)
    judge.add_content(sent.content or "")
    judge.finish, judge.output_tokens = generation.finish or "stop", generation.usage.completion_tokens or 0
    return bool(judge.decide().calls)


def _function_tools(definitions: list[Any]) -> Tools:
    """Leave out the tools that the server runs, and those that take free text: their calls have other shapes."""
    functions = [each for each in definitions if dig(each, "type") in (None, "function") or dig(each, "input_schema")]
    try:
        return Tools(functions)
    except ToolsError:
        return Tools([])


def _obstacle_in(request: Object, tools: Tools | None) -> str:
    choice, last = request.get("tool_choice"), dig(request, "messages", -1)
    if tools is not None and not any(tools):
        return "the request offers no function tools"
    if "none" in (choice, dig(choice, "type"), request.get("function_call")):
        return "the request has `tool_choice: none`"
    if any((shape := dig(request, *path)) and dig(shape, "type") != "text" for path in _FORMATS):
        return "the request asks for a response format"
    if request.get("n") not in (None, 1):
        return "the request asks for more than one completion (`n` is above 1)"
    if dig(last, "role") == "assistant" and dig(last, "content"):
        return "the reply continues the request's last message, so the call may be inside a quotation"
    return ""


def _is_result(item: Any) -> bool:
    return dig(item, "role") in ("tool", "function") or (text_at(item, "type") or "").endswith(("_output", "_result"))


def _plain(text: str) -> bytes:
    """Remove spacing and escapes, since a tool result often holds a page as JSON or as HTML."""
    text = _CHARACTER_CODE.sub(lambda code: chr(int(code[1], 16)), html.unescape(text))
    return to_utf8(_SPACE_OR_ESCAPE.sub("", text))


def _has_any(text: bytes, calls: set[bytes]) -> bool:
    """Whether the text contains any of the calls. The text is read once, since a reply may have thousands of calls."""
    size = min(_COMPARED_BYTES, *map(len, calls))
    by_start: dict[bytes, list[bytes]] = {}
    for call in calls:
        by_start.setdefault(call[:size], []).append(call)
    first_bytes = re.escape(bytes({call[0] for call in calls}))
    places = (found.start() for found in re.finditer(b"[%s]" % first_bytes, text))
    return any(text.startswith(call, at) for at in places for call in by_start.get(text[at : at + size], ()))
