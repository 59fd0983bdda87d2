"""Builds a generation from its pieces, and limits the memory that open generations take."""

import codecs
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from unrender.comparison import ALL_FIELDS
from unrender.diagnostics import Diagnostic, Severity
from unrender.events import FINISHES
from unrender_cli.core.generation import (
    Generation,
    Request,
    ServerEvent,
    ServerReply,
    Source,
    Text,
    Topic,
    Usage,
    input_warning,
    origin_of,
)
from unrender_cli.core.lookup import Object, decode_at, dig, text_at
from unrender_cli.core.message_builder import PIECE_WEIGHT, MessageBuilder
from unrender_cli.core.request import tools_of
from unrender_cli.core.servers import Server

_QUOTES_A_PART = {
    "arguments": "the error quotes only the arguments of a call, and not the name of its tool",
    "call": "the error quotes only one call of this reply",
    "rest": "the start of this reply is missing: the error quotes only what the server could not parse",
}
_PROMPT_TAIL = 4096
_MAX_CONTEXT = 32 << 20  # Characters of whole prompts and requests, in all that are open.
_MAX_OPEN = 1024
_MAX_WEIGHT = 16 << 20


class Pending:
    """A generation while its lines or events arrive. `close` gives the finished generation."""

    def __init__(self, source: Source, kind: str, request_id: str | None = None) -> None:
        self.source, self.kind = source, kind
        self.id, self.id_given = request_id or "", bool(request_id)
        self.server = Server()
        self.time: str | None = None
        self.format_hint: str | None = None
        self.finish: str | None = None
        self.stop_string: str | None = None
        self.usage = Usage()
        self.events: list[ServerEvent] = []  # What the log says of this request.
        self.client_error: ServerEvent | None = None
        self.input_warnings: list[Diagnostic] = []
        # The text.
        self.pieces: list[str] = []
        self.quoted_part: str | None = None
        self.may_be_cut = False
        self.hidden_tokens: dict[str, None] = {}
        # The request.
        self.tools: list[Any] | None = None
        self.prompt: str | None = None
        self.body: Object | None = None
        self.api: str | None = None
        self.is_streamed: bool | None = None
        # The server's reply.
        self.message: MessageBuilder | None = None
        self.fields_shown: tuple[str, ...] = ALL_FIELDS
        self.has_unlogged_calls = False

        self.weight = 0  # Roughly the bytes held.
        self.context_weight = 0  # The same for the prompt and the body, which can be dropped.

    def has_text(self) -> bool:
        return bool(self.pieces)

    def add(self, piece: str) -> None:
        self.pieces.append(piece)
        self.weight += len(piece) + PIECE_WEIGHT

    def parse(self) -> MessageBuilder:
        """Give the builder of the server's parse. From now on the input is known to show that parse."""
        self.message = self.message or MessageBuilder()
        return self.message

    def set_finish(self, reason: object) -> None:
        self.finish = finish_of(reason) or self.finish

    def set_usage(self, usage: Usage) -> None:
        """A later count replaces an earlier count."""
        self.usage = usage.completed_by(self.usage)

    def set_model(self, name: str | None) -> None:
        self.format_hint = self.format_hint or name

    def set_stop_string(self, text: str | None) -> None:
        self.stop_string = self.stop_string or text

    def set_prompt(self, prompt: object) -> None:
        if isinstance(prompt, str) and prompt:
            self.prompt = prompt
            self.context_weight += len(prompt)
            if self.tools is None:
                self.set_tools(tools_in(prompt))

    def set_tools(self, tools: list[Any] | None) -> None:
        if tools is not None:
            self.tools = tools
            self.weight += 4096 * len(tools)

    def set_request(self, body: Any, size: int = 0) -> None:
        """`size` is the length of the body's text."""
        self.body = body if body and isinstance(body, dict) else None
        self.context_weight += size
        self.set_tools(tools_of(body))
        self.set_prompt(dig(body, "prompt"))
        self.set_model(text_at(body, "model"))

    def drop_context(self) -> None:
        self.body, self.prompt = None, self.prompt and self.prompt[-_PROMPT_TAIL:]
        self.context_weight = 0

    def add_event(self, event: ServerEvent) -> None:
        """Only the first event on each topic counts, and the first error that the client got."""
        if event.reached_client:
            self.client_error = self.client_error or event
        elif not self.event(event.topic):
            self.events.append(event)

    def event(self, topic: Topic) -> ServerEvent | None:
        """Give the event on this topic. Any error that the client got counts as the topic `error`."""
        error = self.client_error
        logged = next((event for event in self.events if event.topic == topic), None)
        return logged or (error if error and topic in ("error", error.topic) else None)

    def take_quoted_text(self, event: ServerEvent) -> None:
        """Make the model output that the event quotes this generation's text."""
        quoted = event.quoted
        if quoted and quoted.part == "received":
            self.message = MessageBuilder()
            if event.tool:
                self.message.add_call(0, None, event.tool, quoted.text.strip())
            else:
                self.message.add_text(quoted.text.strip())
        elif quoted:
            self.pieces, self.message = [quoted.text], None
            self.quoted_part = quoted.part if quoted.part in ("call", "arguments") else None
            self.format_hint = quoted.format or self.format_hint
            if quoted.part in _QUOTES_A_PART:
                self.add_input_warning("cut-log", _QUOTES_A_PART[quoted.part], severity="note")

    def add_input_warning(self, code: str, message: str, at: int = 0, severity: Severity = "warning") -> None:
        self.input_warnings.append(input_warning(code, message, at, severity))

    def mark_unfinished(self) -> None:
        error = self.event("crash") or self.event("error")
        cause = f"the server stopped with an error: {error.words}" if error else "the input does not show its end"
        self.add_input_warning("unfinished", f"this generation may be incomplete: {cause}")

    def close(self) -> Generation:
        text = reply = None
        if self.pieces:
            chunks = [piece for piece in self.pieces if piece]
            hidden = " ".join(self.hidden_tokens)
            text = Text("".join(chunks), chunks if len(chunks) > 1 else None, self.quoted_part, hidden)
        if self.message:
            reply = ServerReply(self.message.build(), self.fields_shown, self.has_unlogged_calls)
        return Generation(
            self.id,
            self.source,
            origin_of(self.kind),
            text,
            reply,
            Request(self.tools, self.prompt, self.body, self.api, self.is_streamed),
            server=self.server,
            events=(*self.events, self.client_error) if self.client_error else tuple(self.events),
            input_warnings=tuple(self.input_warnings),
            finish=self.finish,
            stop_string=self.stop_string,
            format_hint=self.format_hint,
            id_given=self.id_given,
            time=self.time,
            may_be_cut=self.may_be_cut,
            usage=self.usage,
        )


def generation_of(event: ServerEvent, kind: str) -> Generation:
    """Make a generation of the model output that an error quotes."""
    pending = Pending(event.source, kind)
    pending.id, pending.server, pending.time = event.id, event.server, event.time
    if event.topic != "error":  # A client's own error says no more than what the client received.
        pending.add_event(event)
    pending.take_quoted_text(event)
    return pending.close()


def finish_of(reason: object) -> str | None:
    """Give any API's finish reason as "stop" or "length"."""
    return FINISHES.get(reason) if isinstance(reason, str) else None


AnyPending = TypeVar("AnyPending", bound=Pending)
Key = TypeVar("Key")


def overflow(table: dict[Key, AnyPending]) -> Iterator[Key]:
    """The oldest keys, which must be closed so that requests that never end do not fill the memory."""
    context = 0
    for pending in reversed(table.values()):
        if (context := context + pending.context_weight) > _MAX_CONTEXT:
            pending.drop_context()
    weights = {
        key: pending.weight + (pending.message.weight if pending.message else 0) for key, pending in table.items()
    }
    count, weight = len(table), sum(weights.values())
    for key, pending in list(table.items()):
        if count <= _MAX_OPEN and weight <= _MAX_WEIGHT:
            return
        count, weight = count - 1, weight - weights[key]
        if pending.weight > _MAX_WEIGHT // 4 and pending.pieces:  # Its chunks would be in memory beside the next ones.
            pending.pieces = ["".join(pending.pieces)]
        yield key


def whole_characters(pieces: list[str]) -> list[str]:
    """Tokens can split a UTF-8 character. Each character goes to the piece that ends it."""
    if not re.search("[\udc80-\udcff]", text := "".join(pieces)) or re.search("[\ud800-\udc7f\udd00-\udfff]", text):
        return pieces
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return [*(decoder.decode(piece.encode(errors="surrogateescape")) for piece in pieces), decoder.decode(b"", True)]


def tools_in(prompt: str) -> list[Any] | None:
    """Many templates list the tools in the prompt, one JSON object a line."""
    start = prompt.find("<tools>\n{")
    end = prompt.find("\n</tools>", start)
    if start < 0 or end < 0:
        return None
    try:
        tools = [decode_at(line)[0] for line in prompt[start:end].split("\n")[1:] if line]
    except (ValueError, RecursionError):
        return None
    return tools if all(text_at(tool, "function", "name") or text_at(tool, "name") for tool in tools) else None
