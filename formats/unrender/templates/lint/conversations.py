"""The conversations that `lint` renders, and what it may find in them."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from unrender.message import Call, Message
from unrender.templates import markup
from unrender.templates.sandbox import TemplateFailure
from unrender.templates.turns import Turns

ChatMessage = dict[str, Any]
Conversation = Sequence[ChatMessage]

# Texts that read naturally in a report, and that no template holds.
RULES, THOUGHT, ANSWER, PREAMBLE = (
    "You help train passengers.",
    "The timetable knows.",
    "It goes at noon.",
    "Let me see.",
)
QUESTIONS = ("When is the train?", "And the next train?", "And the last train?")
KEY, VALUES, RESULTS = "station", ("Rotterdam", "Salzburg"), ("Departs 12:05.", "A seat costs 14.")
CALLS = (
    Call.of("next_trains", {KEY: VALUES[0]}, "call00001"),  # Mistral's templates take only ids of this length.
    Call.of("seat_price", {KEY: VALUES[1]}, "call00002"),
)
SYSTEM: ChatMessage = {"role": "system", "content": RULES}
ANSWERED: ChatMessage = {"role": "assistant", "content": ANSWER}
ASKED: list[ChatMessage] = [{"role": "user", "content": question} for question in QUESTIONS]
STRING = {"type": "string", "description": "A town on the line."}


def tool(name: str, description: str | None, properties: dict[str, Any]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": [*properties][:1]}
    described = {"description": description} if description else {}
    return {"type": "function", "function": {"name": name, **described, "parameters": parameters}}


TOOLS = [tool(CALLS[0].name, "Lists the trains.", {KEY: STRING}), tool(CALLS[1].name, "Gives fares.", {KEY: STRING})]


class Flaw(NamedTuple):
    kind: str
    detail: str
    messages: Conversation
    line: int | None = None  # Of the template.


class Prompt(NamedTuple):
    """A rendered conversation."""

    text: str
    messages: Conversation
    variables: dict[str, Any]


Judge = Callable[[Prompt], Flaw | None]


class Conversations:
    """Renders conversations as a server does. `tools` are the default, or None if the template fails on tools."""

    def __init__(self, turns: Turns) -> None:
        self.turns = turns
        self.tools: list[Any] | None = TOOLS
        try:
            self.render(ASKED[:1])
        except TemplateFailure:
            self.tools = None

    def render(self, messages: Conversation, **variables: Any) -> Prompt:
        """Render, with a generation prompt unless the assistant is last. Raises TemplateFailure."""
        usual = {"tools": self.tools, "add_generation_prompt": messages[-1]["role"] != "assistant"}
        variables = {"messages": messages, **usual, **self.turns.own_variables, **variables}
        return Prompt(self.turns.template.render(**variables), messages, variables)

    def judged(
        self, messages: Conversation, judge: Judge, crash: str, refusal: str = "", **variables: Any
    ) -> Flaw | None:
        """Render and call `judge`. A failure is a flaw of the kind `crash`, or `refusal` if it is deliberate."""
        try:
            return judge(self.render(messages, **variables))
        except TemplateFailure as failure:
            kind = refusal if failure.is_deliberate and refusal else crash
            verb = "refuses it" if failure.is_deliberate else "fails"
            return Flaw(kind, f"the template {verb}: {failure.reason}", messages, failure.line)

    def judged_turn(self, turn: ChatMessage, judge: Judge, crash: str, refusal: str = "") -> Flaw | None:
        """Run `judged` on a turn of calls with its results, and leave the results out if they do not matter."""
        flaw = self.judged([ASKED[0], turn, *results_of(turn)], judge, crash, refusal)
        smaller = flaw and self.judged([ASKED[0], turn], judge, crash, refusal)
        return smaller if flaw and smaller and smaller.kind == flaw.kind else flaw

    def flaw(self, kind: str, detail: str, prompt: Prompt, near: str | int = "") -> Flaw:
        """Make a flaw, with the template's line that wrote `near`: an offset, or the last occurrence of a text."""
        offset = near if isinstance(near, int) else prompt.text.rfind(near) if near else -1
        line = self.turns.template.line_that_writes(offset, **prompt.variables) if offset >= 0 else None
        return Flaw(kind, detail, prompt.messages, line)

    def turn(self, *calls: Call, content: str = "", reasoning: str = "") -> ChatMessage:
        """Make the assistant's message, in the style that suits the template best."""
        shaped, source = self.turns.shape(Message(content, reasoning, calls)), self.turns.template.source
        return {key: value for key, value in shaped.items() if value != THOUGHT or re.search(rf"\b{key}\b", source)}


def results_of(turn: ChatMessage, first: int = 0) -> Iterator[ChatMessage]:
    for call, result in zip(turn["tool_calls"], RESULTS[first:], strict=False):
        yield {"role": "tool", "tool_call_id": call["id"], "name": call["function"]["name"], "content": result}


def given(what: str, flaw: Flaw | None) -> Flaw | None:
    """Add the input `what` to the detail of a template failure. Other flaws name their input themselves."""
    is_failure = flaw and flaw.detail.startswith("the template ")
    return flaw._replace(detail=f"given {what}, {flaw.detail}") if flaw and is_failure else flaw


def excerpt(text: str, at: int, before: int = 20, after: int = 24) -> str:
    """Quote the text around an offset, on one line, without cutting a marker or a word."""
    start = max(at - 2 * before, 0)
    shown = ""
    for piece in markup.pieces(text[start : at + 2 * after]):
        shown += piece if start + len(piece) > at - before and start < at + after else ""
        start += len(piece)
    return "`" + shown.replace("\n", "↵") + "`"
