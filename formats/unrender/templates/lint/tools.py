"""Checks that the tools and the plain messages reach the prompt."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from unrender.templates.lint.conversations import (
    ANSWER,
    ANSWERED,
    ASKED,
    CALLS,
    KEY,
    QUESTIONS,
    RULES,
    STRING,
    SYSTEM,
    TOOLS,
    Conversation,
    Conversations,
    Flaw,
    Prompt,
    given,
    results_of,
    tool,
)

_NAME, _DESCRIPTION = CALLS[0].name, TOOLS[0]["function"]["description"]
_NESTED = {"type": "object", "description": "Who travels.", "properties": {"surname": STRING}, "required": []}
# For each part of a definition, parameters that have it and the word that must reach the prompt.
_PARTS: dict[str, tuple[dict[str, Any], str]] = {
    "a tool's description": ({KEY: STRING}, _DESCRIPTION),
    "a parameter's name": ({KEY: STRING}, KEY),
    "a parameter's description": ({KEY: STRING}, STRING["description"]),
    "the `enum` of a parameter": ({KEY: STRING | {"enum": ["Salzburg", "Basel"]}}, "Basel"),
    "a property of an object parameter": ({KEY: _NESTED}, "surname"),
}
# Definitions that OpenAI's API takes, and that pydantic and MCP servers write.
_VALID = {
    "a tool without a description": tool(_NAME, None, {KEY: STRING}),
    "a tool with no parameters": tool(_NAME, _DESCRIPTION, {}),
    "a parameter without a description": tool(_NAME, _DESCRIPTION, {KEY: {"type": "string"}}),
    'a parameter with `"type": ["string", "null"]`': tool(
        _NAME, _DESCRIPTION, {KEY: STRING | {"type": ["string", "null"]}}
    ),
    "a parameter with `anyOf` and no `type`": tool(
        _NAME, _DESCRIPTION, {KEY: {"anyOf": [{"type": "string"}, {"type": "null"}], "description": "A town."}}
    ),
}


def message_flaws(conversations: Conversations) -> Iterator[Flaw | None]:
    def judge(what: str, text: str, prompt: Prompt) -> Flaw | None:
        detail = f"{what} is not in the prompt{' when the request has tools' * bool(prompt.variables['tools'])}"
        return None if text in prompt.text else Flaw("message-dropped", detail, prompt.messages)

    for what, text, messages in (
        ("a question", QUESTIONS[0], ASKED[:1]),
        ("a system message", RULES, [SYSTEM, ASKED[0]]),
        ("an earlier answer", ANSWER, [ASKED[0], ANSWERED, ASKED[1]]),
    ):
        attempt = partial(conversations.judged, messages, partial(judge, what, text), "crash", "unsupported")
        flaw, with_tools = given(f"{what} and no tools", attempt(tools=None)), given(f"{what} and tools", attempt())
        if flaw and flaw.kind == "crash" and not with_tools:  # A separate template for tools may need them.
            flaw = flaw._replace(kind="unsupported")
        flaw = flaw or with_tools
        if flaw:
            yield flaw
            if len(messages) == 1:
                return


def tool_flaws(conversations: Conversations) -> Iterator[Flaw | None]:
    if flaw := _offer(conversations, ASKED[:1]):
        if flaw.kind == "tools-dropped" and not _offer(conversations, [SYSTEM, ASKED[0]]):
            flaw = flaw._replace(detail=f"{flaw.detail}, unless there is a system message")
        yield flaw
        return
    turn = conversations.turn(CALLS[0])
    longer: list[Conversation] = [
        [SYSTEM, ASKED[0]],
        [ASKED[0], ANSWERED, ASKED[1]],
        [ASKED[0], turn, *results_of(turn)],
    ]
    flaws = (_offer(conversations, messages) for messages in longer)
    yield next((flaw for flaw in flaws if flaw and flaw.kind == "tools-dropped"), None)
    for part, (properties, word) in _PARTS.items():
        yield _definition(conversations, part, tool(_NAME, _DESCRIPTION, properties), word)
    for part, definition in _VALID.items():
        yield _definition(conversations, part, definition, "")


def _offer(conversations: Conversations, messages: Conversation) -> Flaw | None:
    """Check that both tools reach the prompt. The second is never called, so only its definition names it."""

    def judge(prompt: Prompt) -> Flaw | None:
        missing = [call.name for call in CALLS if call.name not in prompt.text]
        if not missing:
            return None
        which = f"of two tools, {missing[0]} is" if _DESCRIPTION in prompt.text else "the tools are"
        return Flaw("tools-dropped", f"{which} not in the prompt", messages)

    return given("tools", conversations.judged(messages, judge, "crash", "unsupported", tools=TOOLS))


def _definition(conversations: Conversations, part: str, definition: dict[str, Any], word: str) -> Flaw | None:
    def judge(prompt: Prompt) -> Flaw | None:
        if word in prompt.text:
            return None
        return conversations.flaw("tool-details-dropped", f"{part} is not in the prompt", prompt, _NAME)

    return given(part, conversations.judged(ASKED[:1], judge, "tools-crash", tools=[definition]))
