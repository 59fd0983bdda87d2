"""Findings on what reached the model, from the logged prompt or from the server's count of its tokens."""

import re
from collections.abc import Iterator
from typing import Any

import unrender
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.core.generation import ServerEvent
from unrender_cli.core.lookup import Object, dig, text_at
from unrender_cli.core.request import tools_of
from unrender_cli.core.stdio import as_text
from unrender_cli.parsing.parsed import Parsed

# If a log's prompt may be another request's, the model's own words must confirm that it saw no tools.
_HAS_NO_TOOLS = r"(?i)\b(?:can['’]t|cannot|unable|not able|no (?:way|access|tools?)|(?:not|n['’]t) have)\b"

# No tokenizer joins two of these into one token, apart from rare phrases.
_WORD = r"[A-Za-z]++|\d{1,3}+|[^\W\x00-\x7f]{1,8}+"
_TOKENS_PER_WORD = 0.85
_USUAL_CHARS_PER_TOKEN = 4.5  # English prose. Code and other languages have fewer.
_FEWEST_CHARS_PER_TOKEN = 2.5
_TOKENS_PER_TOOL, _TOKENS_PER_PARAMETER = 8, 3  # The least that any template writes around the names.
_TOKENS_OF_A_TEMPLATE = 60  # Its markers, and its default system prompt.
_SMALLEST_COUNT = 8  # A gateway that does not count sends a smaller number.
_SMALLEST_CONTEXT = 128


def tools_not_in_prompt(parsed: Parsed) -> Iterator[Finding]:
    generation, prompt = parsed.generation, parsed.generation.request.prompt
    if generation.server.template_has_tools is False and generation.finish and _lacks_sign_of_tools(parsed):
        yield Finding(FAULTS["tools-not-in-prompt"], "the server says that its chat template does not support tools")
        return
    if not (prompt and parsed.history and generation.finish) or generation.may_be_cut or parsed.calls:
        return
    if generation.request.is_prompt_partial:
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


def _lacks_sign_of_tools(parsed: Parsed) -> bool:
    """Some releases add the tools to the prompt themselves if the template does not."""
    has_call = parsed.calls or parsed.server_found_calls
    return bool(_offered_tools(parsed)) and not (has_call or shows_tools_in_prompt(parsed))


def too_few_tokens(parsed: Parsed) -> Iterator[Finding]:
    """Find a prompt that has fewer tokens than any tokenizer needs for the request."""
    generation, counted = parsed.generation, parsed.generation.usage.prompt_tokens or 0
    if counted < _SMALLEST_COUNT or not parsed.history or "prompt_truncated" in parsed.events:
        return
    text, context = _text_to_keep(parsed.history), generation.server.context_size
    usual = len(text) / _USUAL_CHARS_PER_TOKEN
    # A server that cuts one long message fills its context exactly.
    is_full = counted == context or (counted >= _SMALLEST_CONTEXT and counted.bit_count() == 1)
    if counted < usual and (counted < _fewest_tokens(text) or (is_full and 1.25 * counted < usual)):
        detail = f"the server counted {counted:,} tokens, and the request has about {usual:,.0f} or more"
        context = context or (counted if is_full else None)
        event = ServerEvent(
            "prompt_truncated", detail, generation.source, prompt_tokens=len(text) // 3, context_size=context
        )
        yield Finding(
            FAULTS["prompt-truncated"] if is_full else FAULTS["prompt-truncated.by_count"], detail, event=event
        )
        return
    tools = [] if parsed.calls or parsed.server_found_calls else _offered_tools(parsed)
    fewest = _fewest_tokens(text) + _fewest_tokens_of_tools(tools) if tools else 0
    if counted < fewest and not _names_a_tool(parsed) and generation.server.template_has_tools is not False:
        detail = f"the server counted {counted:,} tokens, and the request with its tools has at least {fewest:,}"
        yield Finding(FAULTS["tools-not-in-prompt.by_count"], detail)


def shows_tools_in_prompt(parsed: Parsed) -> bool:
    """Tell whether the prompt, the reply or the count of tokens shows that the model saw the tools."""
    if _names_a_tool(parsed):
        return True
    without_tools = len(as_text(parsed.history)) / _FEWEST_CHARS_PER_TOKEN + _TOKENS_OF_A_TEMPLATE
    fewest = without_tools + _fewest_tokens_of_tools(_offered_tools(parsed))
    return bool(parsed.history) and (parsed.generation.usage.prompt_tokens or 0) >= fewest


def _names_a_tool(parsed: Parsed) -> bool:
    """Tell whether the prompt or the reply has a tool's name that no message has."""
    shown = f"{parsed.generation.request.prompt} {parsed.text} {parsed.message.reasoning}"
    return any(name in shown and name not in as_text(parsed.history) for name in parsed.tools or ())


def _offered_tools(parsed: Parsed) -> list[Any]:
    """Some servers leave the tools out on purpose when `tool_choice` is not auto."""
    tools = tools_of(parsed.generation.request.body) if parsed.tool_choice[0] == "auto" else None
    return [tool for tool in tools or () if not dig(tool, "defer_loading")]


def _text_to_keep(history: list[Object]) -> str:
    """Join the texts that every template must write. Templates shorten the assistant's earlier turns."""
    contents = (message.get("content") for message in history if message.get("role") != "assistant")
    parts = (part for content in contents for part in (content if isinstance(content, list) else [content]))
    return "\n".join(part if isinstance(part, str) else text_at(part, "text") or "" for part in parts)


def _fewest_tokens(text: str) -> int:
    return int(len(re.findall(_WORD, text)) * _TOKENS_PER_WORD)


def _fewest_tokens_of_tools(tools: list[Any]) -> int:
    total = 0
    for function in (dig(tool, "function") or tool for tool in tools):
        properties = dig(function, "parameters", "properties") or dig(function, "input_schema", "properties")
        if name := text_at(function, "name"):
            total += _TOKENS_PER_TOOL + _fewest_tokens(f"{name} {text_at(function, 'description') or ''}")
            total += _TOKENS_PER_PARAMETER * len(properties) if isinstance(properties, dict) else 0
    return total
