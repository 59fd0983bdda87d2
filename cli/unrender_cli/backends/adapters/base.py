"""What every adapter is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

CHAT, RESPONSES, ANTHROPIC = "/v1/chat/completions", "/v1/responses", "/v1/messages"

# As a client gets them, each after the number of characters that the parser had by then. A whole message counts as one.
Deltas = list[tuple[int, dict[str, Any]]]


class Unsupported(Exception):
    """The engine has no parser for the format."""


class EngineError(Exception):
    """The engine's server would answer with this error, after these deltas."""

    def __init__(self, message: str, deltas: Deltas | None = None) -> None:
        super().__init__(message)
        self.deltas = deltas or []


@dataclass
class Setup:
    """How the server was started and what the request said: everything but the generated text."""

    tool_parser: str | None = None
    reasoning_parser: str | None = None
    tools: list[Any] = field(default_factory=list)  # In the shape of OpenAI's chat API.
    markers: Sequence[str] = ()  # The format's, for the stub tokenizer.
    special_tokens: Sequence[str] = ()  # The markers that are left out of the text, unless the request keeps them.
    marker_suffix: str = ""
    prompt: str = ""  # Its tail.
    thinking: bool = False  # The request's switch for reasoning.
    template_switches: dict[str, Any] = field(default_factory=dict)  # That switch, as chat templates take it.
    in_reasoning: bool = False
    finish: str = "stop"
    chat_template: str | None = None  # If given, the engine finds out by itself whether the prompt opens reasoning.
    api: str = CHAT
    body: dict[str, Any] | None = None  # The request. Without it, `tools` and `template_switches` make a plain one.
    finishes_with_text: bool = False  # The last step of a stream has both text and the finish.

    def request(self) -> dict[str, Any]:
        """Return the body of the request."""
        if self.body:
            return ({"tool_choice": "auto"} if "tools" in self.body and self.api == CHAT else {}) | self.body
        body = {"model": "model", "messages": [{"role": "user", "content": "Hello."}]}
        offer = {"tools": self.tools, "tool_choice": "auto"} if self.tools else {}
        return {**body, **offer, "chat_template_kwargs": self.template_switches}


class Adapter(ABC):
    """An engine's parsers behind its own server code. Each call is one request, and starts afresh."""

    plain_answer = "Hello."  # A generation that no parser can fail on, to tell a fault of the harness.

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @staticmethod
    @abstractmethod
    def parser_names() -> tuple[Iterable[str], Iterable[str]]:
        """List the tool parsers and the reasoning parsers that this version has."""

    @abstractmethod
    def whole(self, text: str) -> Deltas:
        """Return the response without streaming."""

    @abstractmethod
    def stream(self, chunks: Sequence[str]) -> Deltas:
        """Return the streamed response."""

    def check_request(self) -> None:  # noqa: B027
        """Raise an exception if the engine refuses the chat request, or cannot follow its options."""

    def events(self, chunks: Sequence[str], *, stream: bool) -> list[dict[str, Any]]:
        """Answer a request to another API than chat. Return the response body, or the events of the stream."""
        raise NotImplementedError("unrender runs only its chat API")
