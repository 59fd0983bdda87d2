"""Renders a request with the chat template, and finds what never reaches the prompt."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from unrender import Tools
from unrender.errors import LimitError, TemplateError
from unrender.message import Call, Message
from unrender.templates.turns import Turns
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.core.lookup import Object, dig, json_object, text_at
from unrender_cli.core.message_builder import read_message
from unrender_cli.core.request import tools_of
from unrender_cli.parsing.parsed import Parsed

_MARK = "Zq{}qZ"


def examine(turns: Turns, parsed: Parsed) -> Iterator[Finding]:
    body = parsed.generation.request.body
    if not (body and parsed.history):
        return
    tools, given = chat_tools(body), body.get("chat_template_kwargs")
    variables = turns.own_variables | (given if isinstance(given, dict) else {})
    variables |= {"add_generation_prompt": True, "tools": tools or None}

    def render(messages: list[Object]) -> str:
        return turns.template.render(**variables | {"messages": _as_a_server_would(turns, messages)})

    try:
        render(parsed.history)
        yield from missing_from(render, parsed.history, tools) or ()
    except LimitError:
        raise
    except TemplateError as error:
        yield Finding(FAULTS["template-error.given_template"], str(error))


def missing_from(
    render: Callable[[list[Object]], str | None], history: list[Object], tools: list[Any]
) -> list[Finding] | None:
    """Find the parts of a conversation that `render` leaves out. Return None if it gives no prompt."""
    marked, parts = _with_marks(history)
    if (prompt := render(marked)) is None:
        return None
    found = []
    # The marked prompt has none of the messages' own words, which may name a tool.
    if (names := list(Tools(tools))) and not any(name in prompt for name in names):
        detail = f"the template writes none of the tools: {', '.join(names)}"
        found.append(Finding(FAULTS["tools-not-in-prompt"], detail))
    written = set(re.findall(_MARK.format(r"\d++"), prompt))
    dropped = [part for number, part in enumerate(parts) if _MARK.format(number) not in written]
    if others := [part for part in dropped if not part.startswith("the reasoning")]:
        found.append(Finding(FAULTS["message-dropped"], f"the template leaves out {others[0]}"))
    elif dropped:
        found.append(Finding(FAULTS["message-dropped.reasoning"], f"the template leaves out {dropped[0]}"))
    return found


def chat_tools(body: Object) -> list[Any]:
    """Give the function tools of any API's request in the shape of the chat API."""
    return [_as_chat_tool(tool) for tool in tools_of(body) or () if text_at(dig(tool, "function") or tool, "name")]


def with_both_reasoning_keys(messages: list[Object]) -> list[Object]:
    """Some servers read earlier reasoning from `reasoning_content`, and others from `reasoning`."""
    return [each | {"reasoning": text} if (text := each.get("reasoning_content")) else each for each in messages]


def _with_marks(history: list[Object]) -> tuple[list[Object], list[str]]:
    """Replace each part that the model needs with a numbered mark. Give the messages, and the name of each part."""
    parts: list[str] = []

    def mark(part: str) -> str:
        parts.append(part)
        return _MARK.format(len(parts) - 1)

    last_user = max((at for at, message in enumerate(history) if message.get("role") == "user"), default=0)
    marked = []
    for at, message in enumerate(history):
        where = f"message {at + 1} ({message.get('role')})"
        if message.get("role") != "assistant":
            marked.append(message | {"content": mark(where)} if message.get("content") else message)
            continue
        turn = read_message(message)
        calls = tuple(Call.of("f", {"a": mark(f"a call in {where}")}, call.id) for call in turn.calls)
        content = mark(where) if turn.content and not calls else None  # Text beside a call is optional.
        reasoning = mark(f"the reasoning of {where}") if turn.reasoning and at > last_user else ""
        marked.append(Message(content, reasoning, calls).to_openai())
    return marked, parts


def _as_a_server_would(turns: Turns, history: list[Object]) -> list[Object]:
    """Bring the messages into the shape that the template expects, as servers do before they render."""
    messages = []
    for message in history:
        role, content = message.get("role"), message.get("content")
        if role == "assistant":
            turn = read_message(message)
            calls = tuple(Call.of(call.name, json_object(call.arguments), call.id) for call in turn.calls)
            messages.append(turns.shape(turn._replace(calls=calls, extra={})))
            continue
        if isinstance(content, list):
            content = "\n".join(text_at(part, "text") or "" for part in content)
        is_unknown = role == "developer" and "developer" not in turns.template.source
        messages.append(message | {"role": "system" if is_unknown else role, "content": content or ""})
    return messages


def _as_chat_tool(tool: Any) -> Any:
    if "function" in tool:
        return tool
    function = {"name": tool["name"], "description": tool.get("description", "")}
    return {
        "type": "function",
        "function": function | {"parameters": tool.get("parameters") or tool.get("input_schema", {})},
    }
