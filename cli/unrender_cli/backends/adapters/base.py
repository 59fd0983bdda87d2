"""What every adapter is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

CHAT, RESPONSES, ANTHROPIC = "/v1/chat/completions", "/v1/responses", "/v1/messages"

# JSON objects, each with the number of characters that the parser had been given by then.
Timed = list[tuple[int, dict[str, Any]]]


@dataclass
class Setup:
    """How the server was started and what the request said: everything but the generated text."""

    tool_parser: str | None = None
    reasoning_parser: str | None = None
    tools: list[Any] = field(default_factory=list)  # In the shape of OpenAI's chat API.
    markers: Sequence[str] = ()  # The format's, for the stub tokenizer.
    special_tokens: Sequence[str] = ()  # The markers that are left out of the text, unless the request keeps them.
    marker_suffix: str = ""
    prompt: str = ""  # Only the end of the prompt.
    thinking: bool = False  # The request's switch for reasoning.
    template_switches: dict[str, Any] = field(default_factory=dict)  # That switch, as chat templates take it.
    in_reasoning: bool = False
    finish: str = "stop"
    chat_template: str | None = None  # If given, the engine finds out by itself whether the prompt opens reasoning.
    api: str = CHAT
    body: dict[str, Any] | None = None  # The request. By default it is made of `tools` and `template_switches`.
    finishes_with_text: bool = False  # The last step of a stream has both text and the finish.

    def request(self) -> dict[str, Any]:
        """Return the body of the request."""
        if self.body:
            return ({"tool_choice": "auto"} if "tools" in self.body and self.api == CHAT else {}) | self.body
        body = {"model": "model", "messages": [{"role": "user", "content": "Hello."}]}
        offer = {"tools": self.tools, "tool_choice": "auto"} if self.tools else {}
        return {**body, **offer, "chat_template_kwargs": self.template_switches}


class Adapter(ABC):
    """An engine's parsers behind its own server code. Each reply is a new request."""

    apis: tuple[str, ...] = (CHAT,)
    plain_answer = "Hello."  # No parser fails on this text, so a failure on it is a fault of the harness.

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @staticmethod
    @abstractmethod
    def parser_names() -> tuple[Iterable[str], Iterable[str]]:
        """List the tool parsers and the reasoning parsers that this version has."""

    @abstractmethod
    def reply(self, chunks: Sequence[str], *, stream: bool) -> Timed:
        """Return the events of the stream, or else the response body. Without `stream`, the text is one chunk."""

    def check_request(self) -> None:  # noqa: B027
        """Raise an exception if the engine refuses the request, or cannot follow its options."""


def delta_of(choice: dict[str, Any]) -> dict[str, Any]:
    """Return a choice's delta with its finish reason. A complete message counts as one delta."""
    delta = choice.get("delta") or {}
    if message := choice.get("message"):  # Its calls are separate, whatever index the server gives them.
        calls = [call | {"index": index} for index, call in enumerate(message.get("tool_calls") or ())]
        delta = message | {"tool_calls": calls}
    return delta | ({"finish_reason": choice["finish_reason"]} if choice.get("finish_reason") else {})
