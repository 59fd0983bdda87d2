"""The conversations that `lint` renders, and the type of what it finds in them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from unrender.message import Call, Message
from unrender.templates import markup
from unrender.templates.sandbox import TemplateFailure
from unrender.templates.turns import FILLER, Turns

ChatMessage = dict[str, Any]
Conversation = Sequence[ChatMessage]

# The parts of a request that some servers change before they render the template.
Shape = Literal[
    "null content",
    "empty list as content",
    "arguments as text",
    "arguments as an object",
    "first system message",
    "developer message",
    "text parts",
    "text parts in a result",
    "tool without a description",
    "null description",
    "result in a tool message",
]

# Texts that read naturally in a report, and that no template holds.
RULES, LATER_RULES = "You help train passengers.", "Keep your answers brief."
THOUGHT, PREAMBLE = "The timetable knows.", "Let me see."
ANSWER, LATER_ANSWER = "It goes at noon.", "It is often late."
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
ASSISTANT_ROLE = re.compile("assistant|model|bot", re.IGNORECASE)


def tool(name: str, description: str, properties: dict[str, Any]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": [*properties][:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [tool(CALLS[0].name, "Lists the trains.", {KEY: STRING}), tool(CALLS[1].name, "Gives fares.", {KEY: STRING})]


class Probe(NamedTuple):
    """A request to render."""

    subject: str  # What is special about the request, such as "two calls in one message".
    messages: Conversation
    variables: Mapping[str, Any] = {}  # Only those that differ from the defaults.
    shape: Shape | None = None


class Flaw(NamedTuple):
    kind: str  # Or `kind.case`, for a special case.
    detail: str
    messages: Conversation
    line: int | None = None  # Of the template.
    variables: Mapping[str, Any] = {}
    shapes: tuple[Shape, ...] = ()  # The flaw shows only if the template receives one of these. Empty means always.
    error: str = ""  # What Jinja raised, unless the template called `raise_exception`.


class Prompt(NamedTuple):
    text: str
    probe: Probe


Judge = Callable[[Prompt], Flaw | None]


class Conversations:
    """Renders probes. Each has `TOOLS` by default, unless the template fails on tools."""

    def __init__(self, turns: Turns) -> None:
        self.turns = turns
        self._texts: dict[str, str] = {}  # Several checks need the same conversations.
        self._tools: list[Any] | None = TOOLS
        if not self.text(ASKED[:1]):
            self._tools = None

    def render(self, probe: Probe) -> Prompt:
        """Render, with a generation prompt unless the assistant is last. Raises TemplateFailure."""
        variables = self._variables(probe)
        key = json.dumps(variables)
        if key not in self._texts:
            self._texts[key] = self.turns.template.render(**variables)
        return Prompt(self._texts[key], probe)

    def text(self, messages: Conversation, **variables: Any) -> str:
        """Render, and return "" if the template fails."""
        try:
            return self.render(Probe("", messages, variables)).text
        except TemplateFailure:
            return ""

    def check(self, probe: Probe, judge: Judge, crash: str, refusal: str = "") -> Flaw | None:
        """Render and call `judge`. A failure is a flaw of the kind `crash`, or `refusal` if it is deliberate."""
        try:
            return judge(self.render(probe))
        except TemplateFailure as failure:
            return failure_flaw(refusal if failure.is_deliberate and refusal else crash, probe, failure)

    def check_call(self, probe: Probe, judge: Judge, crash: str, refusal: str = "") -> Flaw | None:
        """Check a probe that ends in calls, with their results. Leave the results out if they do not matter."""
        with_results = probe._replace(messages=[*probe.messages, *results_of(probe.messages[-1])])
        flaw = self.check(with_results, judge, crash, refusal)
        smaller = flaw and self.check(probe, judge, crash, refusal)
        return smaller if flaw and smaller and smaller.kind == flaw.kind else flaw

    def flaw(self, kind: str, detail: str, prompt: Prompt, near: str | int = "") -> Flaw:
        """Make a flaw, with the template's line that wrote `near`: an offset, or the last occurrence of a text."""
        offset = near if isinstance(near, int) else prompt.text.rfind(near) if near else -1
        line = self.turns.template.line_that_writes(offset, **self._variables(prompt.probe)) if offset >= 0 else None
        return _flaw(kind, detail, prompt.probe, line)

    def turn(self, *calls: Call, content: str = "", reasoning: str = "") -> ChatMessage:
        """Make the assistant's message, in the style that suits the template best."""
        shaped, source = self.turns.shape(Message(content, reasoning, calls)), self.turns.template.source
        if shaped["content"] == FILLER:
            shaped["content"] = PREAMBLE
        return {key: value for key, value in shaped.items() if value != THOUGHT or re.search(rf"\b{key}\b", source)}

    def call_and_result(self) -> list[ChatMessage]:
        """Make a question, a call and its result."""
        turn = self.turn(CALLS[0])
        return [ASKED[0], turn, *results_of(turn)]

    def _variables(self, probe: Probe) -> dict[str, Any]:
        usual = {"tools": self._tools, "add_generation_prompt": probe.messages[-1]["role"] != "assistant"}
        return {"messages": probe.messages, **usual, **self.turns.own_variables, **probe.variables}


def _flaw(kind: str, detail: str, probe: Probe, line: int | None) -> Flaw:
    shown = {name: value for name, value in probe.variables.items() if value is not None and value is not TOOLS}
    return Flaw(kind, detail, probe.messages, line, shown, (probe.shape,) if probe.shape else ())


def failure_flaw(kind: str, probe: Probe, failure: TemplateFailure) -> Flaw:
    verb = "refuses" if failure.is_deliberate else "fails on"
    flaw = _flaw(kind, f"the template {verb} {probe.subject}: {failure.reason}", probe, failure.line)
    return flaw if failure.is_deliberate else flaw._replace(error=failure.reason)


def merged(flaws: Iterable[Flaw | None]) -> Flaw | None:
    """Return the first flaw, with the shapes of all. For probes that show one mistake in several ways."""
    found = [flaw for flaw in flaws if flaw]
    shapes = dict.fromkeys(shape for flaw in found for shape in flaw.shapes)
    return found[0]._replace(shapes=tuple(shapes)) if found else None


def results_of(turn: ChatMessage, first: int = 0) -> Iterator[ChatMessage]:
    for call, result in zip(turn["tool_calls"], RESULTS[first:], strict=False):
        yield {"role": "tool", "tool_call_id": call["id"], "name": call["function"]["name"], "content": result}


def excerpt(text: str, at: int, before: int = 20, after: int = 24) -> str:
    """Quote the text around an offset, on one line, without cutting a marker or a word."""
    start = max(at - 2 * before, 0)
    shown = ""
    for piece in markup.pieces(text[start : at + 2 * after]):
        shown += piece if start + len(piece) > at - before and start < at + after else ""
        start += len(piece)
    return "`" + shown.replace("\n", "↵") + "`"
