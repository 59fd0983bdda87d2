"""Findings on the request: whether its tools reached the model, and whether its `tool_choice` was honoured."""

import re
from collections.abc import Iterator

import unrender
from unrender.message import Message
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.core.lookup import text_at
from unrender_cli.core.request import tools_of
from unrender_cli.core.stdio import as_text
from unrender_cli.parsing.parsed import Parsed

_INSTRUCTING_ROLES = ("system", "developer")
# If a log's prompt may be another request's, the model's own words must confirm that it saw no tools.
_HAS_NO_TOOLS = r"(?i)\b(?:can['’]t|cannot|unable|not able|no (?:way|access|tools?)|(?:not|n['’]t) have)\b"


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


def tools_not_in_prompt(parsed: Parsed) -> Iterator[Finding]:
    generation, prompt = parsed.generation, parsed.generation.request.prompt
    if not (prompt and parsed.history and generation.finish) or generation.may_be_cut or parsed.calls:
        return
    names = list(unrender.Tools(tools_of(generation.request.body) or []))
    if not names or parsed.tool_choice[0] == "none" or any(name in prompt or name in parsed.text for name in names):
        return
    texts = [text.strip() for message in parsed.history if (text := text_at(message, "content"))]
    is_complete = texts and texts[0] in prompt and texts[-1] in prompt
    if is_complete and "no_tool_support" not in parsed.events:
        is_sure = not generation.origin.logged_by.logs_prompt_apart or re.search(_HAS_NO_TOOLS, parsed.text)
        fault = FAULTS["tools-not-in-prompt"] if is_sure else FAULTS["tools-not-in-prompt.unconfirmed"]
        yield Finding(fault, f"the prompt does not name {', '.join(names)}")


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
