"""Findings on the request: whether its tools reached the model, and whether its `tool_choice` was honoured."""

import re
from collections.abc import Iterator

import unrender
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.checks.subject import Subject
from unrender_cli.comparison.messages import calls_of
from unrender_cli.core.lookup import text_at
from unrender_cli.core.request import tools_of
from unrender_cli.core.stdio import as_text

_INSTRUCTING_ROLES = ("system", "developer")
_NEED_A_FLAG = ("vllm", "sglang", "ovms")  # The others take their parser from the model's files.
# The same three log a request apart from its prompt, so there the model's own words must confirm that it saw no tools.
_HAS_NO_TOOLS = r"(?i)\b(?:can['’]t|cannot|unable|not able|no (?:way|access|tools?)|(?:not|n['’]t) have)\b"


def none_offered(subject: Subject) -> Iterator[Finding]:
    if subject.generation.tools == [] and not subject.is_constrained:
        calls, content = subject.calls, subject.result.message["content"] or ""
        if not calls and ("(" in content or "{" in content):
            # A call without markers counts only if it was offered, so look again as if the tools were unknown.
            calls = calls_of(unrender.parse(content, subject.pipeline.format_of(subject.generation)).message)
            # Ordinary code or JSON looks the same, unless the client has told the model of such a tool in words.
            if subject.history or not re.match(r"[\s\[]*+\{", content):
                instructions = _instructions_and_calls(subject)
                calls = [call for call in calls if call.name in instructions]
        yield from (Finding(FAULTS["tool-not-offered.no_tools"], str(call)) for call in calls)


def _instructions_and_calls(subject: Subject) -> str:
    """Return the parts of the history in which a client may have named its tools."""
    return as_text([each for each in subject.history if each.get("role") in _INSTRUCTING_ROLES or "tool_calls" in each])


def tools_not_in_prompt(subject: Subject) -> Iterator[Finding]:
    generation = subject.generation
    if not (generation.prompt and subject.history and generation.finish) or generation.may_be_cut or subject.calls:
        return
    names = list(unrender.Tools(tools_of(generation.request) or []))
    if (
        not names
        or subject.tool_choice[0] == "none"
        or any(name in generation.prompt or name in subject.text for name in names)
    ):
        return
    texts = [text.strip() for message in subject.history if (text := text_at(message, "content"))]
    is_complete = texts and texts[0] in generation.prompt and texts[-1] in generation.prompt
    if is_complete and "no_tool_support" not in subject.notes:
        is_sure = generation.first_kind not in _NEED_A_FLAG or re.search(_HAS_NO_TOOLS, subject.text)
        fault = FAULTS["tools-not-in-prompt"] if is_sure else FAULTS["tools-not-in-prompt.unconfirmed"]
        yield Finding(fault, f"the prompt does not name {', '.join(names)}")


def no_tool_parser(subject: Subject) -> Iterator[Finding]:
    generation, server = subject.generation, subject.generation.server
    if server.tool_parser != "" or server.name not in _NEED_A_FLAG or not subject.calls or subject.server_found_calls:
        return
    if tools_of(generation.request) and subject.tool_choice[0] == "auto":  # Else the client parses the text itself.
        yield Finding(FAULTS["no-tool-parser"], f"so the client got {subject.calls[0]} as text")


def tool_choice(subject: Subject) -> Iterator[Finding]:
    mode, wanted = subject.tool_choice
    if mode == "none" and subject.calls and subject.generation.tools:
        yield Finding(
            FAULTS["tool-choice.call_sent"] if subject.server_found_calls else FAULTS["tool-choice.call_written"],
            str(subject.calls[0]),
        )
    if mode != "required" or "tool_choice_ignored" in subject.notes or subject.codes & {"cut-off-call", "broken-call"}:
        return
    asked = f"tool_choice names {wanted}" if wanted else "tool_choice is required"
    names = [call.name for call in subject.calls]
    content = (subject.result.message["content"] or "").strip()
    if wanted and names and wanted not in names:
        yield Finding(FAULTS["tool-choice"], f"{asked}, and the call is to {names[0]}")
    elif content and not (names or subject.server_found_calls or content[0] in "{["):
        is_cut = subject.generation.finish == "length"
        yield Finding(
            FAULTS["tool-choice.limit_reached"] if is_cut else FAULTS["tool-choice"], f"{asked}, and the reply is text"
        )
