"""Renders the conversations that `lint` tests, and describes what is wrong in a prompt."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

from unrender.message import Call, Message
from unrender.templates import markup
from unrender.templates.lint.examples import ASKED, CALLS, PREAMBLE, RESULTS, THOUGHT, TOOLS, ChatMessage, Conversation
from unrender.templates.sandbox import TemplateFailure
from unrender.templates.turn_markers import TurnMarkers
from unrender.templates.turns import FILLER, Turns

ASSISTANT_ROLE = re.compile("assistant|model|bot", re.IGNORECASE)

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
    """A rendered probe."""

    text: str
    probe: Probe
    line_that_writes: Callable[[int], int]

    def flaw(self, kind: str, detail: str, near: str | int = "") -> Flaw:
        """Make a flaw, with the template's line that wrote `near`: an offset, or the last occurrence of a text."""
        offset = near if isinstance(near, int) else self.text.rfind(near) if near else -1
        offset = min(offset, len(self.text) - 1)  # Something may be missing at the end.
        return _flaw(kind, detail, self.probe, self.line_that_writes(offset) if offset >= 0 else None)


Judge = Callable[[Prompt], Flaw | None]


class Conversations:
    """Renders probes. Each has `TOOLS` by default, unless the template fails on tools."""

    def __init__(self, turns: Turns) -> None:
        self.turns, self.source = turns, turns.template.source
        self._texts: dict[str, str] = {}  # Several checks need the same conversations.
        self._tools: list[Any] | None = TOOLS
        if not self.text(ASKED[:1]):
            self._tools = None

    @cached_property
    def reasoning_markers(self) -> list[str]:
        """The opener and the closer of reasoning. Each is empty if the template has none."""
        return [marker.strip() for marker in TurnMarkers(self.turns).reasoning]

    def render(self, probe: Probe) -> Prompt:
        """Render, with a generation prompt unless the assistant is last. Raises TemplateFailure."""
        usual = {"tools": self._tools, "add_generation_prompt": probe.messages[-1]["role"] != "assistant"}
        variables = {"messages": probe.messages, **usual, **self.turns.own_variables, **probe.variables}
        template, key = self.turns.template, json.dumps(variables)
        if key not in self._texts:
            self._texts[key] = template.render(**variables)
        return Prompt(self._texts[key], probe, partial(template.line_that_writes, **variables))

    def text(self, messages: Conversation, **variables: Any) -> str:
        """Render, and return "" if the template fails."""
        try:
            return self.render(Probe("", messages, variables)).text
        except TemplateFailure:
            return ""

    def check(self, probe: Probe, judge: Judge, crash: str, may_refuse: bool = False) -> Flaw | None:
        """Render the probe and call `judge`. If the template fails, return a flaw of the kind `crash`.

        With `may_refuse`, a call of `raise_exception` is only the note `unsupported`.
        """
        try:
            return judge(self.render(probe))
        except TemplateFailure as failure:
            return failure_flaw("unsupported" if failure.is_deliberate and may_refuse else crash, probe, failure)

    def check_call(self, probe: Probe, judge: Judge, crash: str, may_refuse: bool = False) -> Flaw | None:
        """Check a probe that ends in calls, with their results. Leave the results out if they do not matter."""
        with_results = probe._replace(messages=[*probe.messages, *results_of(probe.messages[-1])])
        flaw = self.check(with_results, judge, crash, may_refuse)
        smaller = flaw and self.check(probe, judge, crash, may_refuse)
        return smaller if flaw and smaller and smaller.kind == flaw.kind else flaw

    def turn(self, *calls: Call, content: str = "", reasoning: str = "") -> ChatMessage:
        """Make the assistant's message, in the style that suits the template best."""
        shaped, source = self.turns.shape(Message(content, reasoning, calls)), self.source
        if shaped["content"] == FILLER:
            shaped["content"] = PREAMBLE
        return {key: value for key, value in shaped.items() if value != THOUGHT or re.search(rf"\b{key}\b", source)}

    def call_and_result(self, *calls: Call) -> list[ChatMessage]:
        """Make a question, a message with the calls (by default, one call), and their results."""
        turn = self.turn(*calls or CALLS[:1])
        return [ASKED[0], turn, *results_of(turn)]


def _flaw(kind: str, detail: str, probe: Probe, line: int | None) -> Flaw:
    shown = {name: value for name, value in probe.variables.items() if value is not None and value is not TOOLS}
    return Flaw(kind, detail, probe.messages, line, shown, (probe.shape,) if probe.shape else ())


def failure_flaw(kind: str, probe: Probe, failure: TemplateFailure) -> Flaw:
    verb = "refuses" if failure.is_deliberate else "fails on"
    flaw = _flaw(kind, f"the template {verb} {probe.subject}: {failure.reason}", probe, failure.line)
    return flaw if failure.is_deliberate else flaw._replace(error=failure.reason)


def first(flaws: Iterable[Flaw | None]) -> Flaw | None:
    return next(filter(None, flaws), None)


def results_of(turn: ChatMessage, start: int = 0) -> list[ChatMessage]:
    """Make a result for each call of the message, with the texts of `RESULTS` from the index `start`."""
    return [
        {"role": "tool", "tool_call_id": call["id"], "name": call["function"]["name"], "content": result}
        for call, result in zip(turn["tool_calls"], RESULTS[start:], strict=False)
    ]


def excerpt(text: str, at: int, before: int = 20, after: int = 24) -> str:
    """Quote the text around an offset, on one line, without cutting a marker or a word."""
    start = max(at - 2 * before, 0)
    shown = ""
    for piece in markup.pieces(text[start : at + 2 * after]):
        shown += piece if start + len(piece) > at - before and start < at + after else ""
        start += len(piece)
    return "`" + shown.replace("\n", "↵") + "`"
