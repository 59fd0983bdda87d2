"""Findings on the request: whether it offered tools, and whether its `tool_choice` was honoured."""

import re
from collections.abc import Iterator

import unrender
from unrender.message import Message
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.core.request import tools_of
from unrender_cli.core.stdio import as_text
from unrender_cli.parsing.parsed import Parsed

_INSTRUCTING_ROLES = ("system", "developer")


def none_offered(parsed: Parsed) -> Iterator[Finding]:
    if parsed.generation.request.tools == [] and not parsed.is_constrained:
        calls, content = parsed.calls, parsed.message.content or ""
        if not calls and ("(" in content or "{" in content):
            # A call without markers counts only if it was offered, so look again as if the tools were unknown.
            calls = Message.read(unrender.parse(content, parsed.pipeline.format_of(parsed.generation)).message).calls
            # Ordinary code or JSON looks the same, unless the client has told the model of such a tool in words.
            if parsed.history or not re.match(r"[\s\[]*+\{", content):
                instructions = _instructions_and_calls(parsed)
                calls = tuple(call for call in calls if call.name in instructions)
        yield from (Finding(FAULTS["tool-not-offered.no_tools"], str(call)) for call in calls)


def _instructions_and_calls(parsed: Parsed) -> str:
    """Return the parts of the history in which a client may have named its tools."""
    return as_text([each for each in parsed.history if each.get("role") in _INSTRUCTING_ROLES or "tool_calls" in each])


def no_tool_parser(parsed: Parsed) -> Iterator[Finding]:
    generation, server = parsed.generation, parsed.generation.server
    if server.tool_parser != "" or not server.known.needs_tool_parser or not parsed.calls or parsed.server_found_calls:
        return
    if tools_of(generation.request.body) and parsed.tool_choice[0] == "auto":  # Else the client parses the text itself.
        yield Finding(FAULTS["no-tool-parser"], f"so the client got {parsed.calls[0]} as text")


def tool_choice(parsed: Parsed) -> Iterator[Finding]:
    mode, wanted = parsed.tool_choice
    if mode == "none" and parsed.calls and parsed.generation.request.tools:
        yield Finding(
            FAULTS["tool-choice.call_sent"] if parsed.server_found_calls else FAULTS["tool-choice.call_written"],
            str(parsed.calls[0]),
        )
    if mode != "required" or "tool_choice_ignored" in parsed.events or parsed.codes & {"cut-off-call", "broken-call"}:
        return
    asked = f"tool_choice names {wanted}" if wanted else "tool_choice is required"
    names = [call.name for call in parsed.calls]
    content = (parsed.message.content or "").strip()
    if wanted and names and wanted not in names:
        yield Finding(FAULTS["tool-choice"], f"{asked}, and the call is to {names[0]}")
    elif content and not (names or parsed.server_found_calls or content[0] in "{["):
        is_cut = parsed.generation.finish == "length"
        yield Finding(
            FAULTS["tool-choice.limit_reached"] if is_cut else FAULTS["tool-choice"], f"{asked}, and the reply is text"
        )
