"""The items that every input is turned into, and that every command works on. No item is changed once it is made."""

from functools import cache
from typing import Any, Literal, NamedTuple

from unrender.comparison import ALL_FIELDS
from unrender.diagnostics import Diagnostic, Severity
from unrender.message import Message
from unrender_cli.core.servers import SERVERS, KnownServer, Server, known_server

# Codes of the diagnostics that are about the input, not about what the model wrote.
INPUT_WARNING_CODES = ("cut-log", "damaged-log", "elided", "interleaved-log", "unfinished")

# What a server can report. The table `topics` in inputs/events/topics.toml explains each topic.
Topic = Literal[
    "prompt_truncated",
    "context_overflow",
    "context_full",
    "no_tool_parser",
    "no_tool_support",
    "tool_mode",
    "forced_json",
    "wrong_template",
    "tool_choice_ignored",
    "template_error",
    "broken_history",
    "unknown_tool",
    "parse_error",
    "stream",
    "load_failed",
    "crash",
    "disconnect",
    "bad_schema",
    "rejected_call",
    "warning",
    "error",
]

LIVE = "live"  # The kind of origin of a generation that `check URL` asked for.

# Distances of an error from its cause. A known text of a server or a client has a smaller distance.
GENERAL_FORM, COMMON_WORDS, WRAPPER, UNKNOWN = 10, 11, 12, 13


class Source(NamedTuple):
    """Where something starts in the input. Lines count from 1."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Quoted(NamedTuple):
    """Model output that an error quotes."""

    text: str
    part: str = "whole"  # One of the values of `part` in inputs/events/topics.toml.
    format: str | None = None  # The format or the parser, if the error shows it.


class Explanation(NamedTuple):
    """What a known error means. The fields replace those of the topic's finding."""

    cause: str
    side: str
    other_sides: tuple[str, ...] = ()
    next_step: str = ""


class ServerEvent(NamedTuple):
    """An error or a warning of a server. It is one of a generation's `events`, or else an item of its own."""

    topic: Topic
    words: str  # The server's own words.
    source: Source
    server: Server = Server()
    id: str = ""  # The request's id, if the input names it.
    time: str | None = None
    reached_client: bool = False  # The client got these words as an error.
    distance: int = UNKNOWN  # How far these words are from the cause. See `Row.distance`.
    explanation: Explanation | None = None
    finding: str = ""  # The name of the finding, if the words show a more exact finding than the topic has.
    # What the words say.
    status: int | None = None
    prompt_tokens: int | None = None
    context_size: int | None = None
    tool: str | None = None
    quoted: Quoted | None = None

    @property
    def is_vague(self) -> bool:
        """Whether only the error's general form is known, or nothing."""
        return self.distance >= GENERAL_FORM

    @property
    def is_client_error(self) -> bool:
        return self.reached_client or self.topic == "error"


class Origin(NamedTuple):
    """What kind of input a generation came from, and what such an input shows."""

    kind: str  # As `--input` names it. For a saved record, the kind of the input that the record was made from.
    is_record: bool = False
    is_plain_text: bool = False  # Nothing but the text itself shows that a model wrote it.
    has_server: bool = True  # A data set or a conversation has no server and no request.
    is_turn: bool = False  # It is an assistant's turn among the other messages of a conversation.
    has_call_ids: bool = False  # The conversation's calls and results are as the client sent them.
    may_be_handwritten: bool = False
    is_server_log: bool = False
    hint_is_guess: bool = False  # The format hint comes from the markers of the turns, not from a name in the input.

    @property
    def input_kind(self) -> str:
        return "records" if self.is_record else self.kind

    @property
    def logged_by(self) -> KnownServer:
        """The server whose log this is. For any other input, the unknown server."""
        return known_server(self.kind)


_ORIGINS = (
    Origin("text", is_plain_text=True),
    Origin("snippet", is_plain_text=True),
    Origin("dataset", has_server=False, may_be_handwritten=True),
    Origin("request", has_server=False, may_be_handwritten=True, is_turn=True, has_call_ids=True),
    Origin("transcript", has_server=False, is_turn=True, hint_is_guess=True),
)


@cache
def origin_of(kind: str, is_record: bool = False) -> Origin:
    origin = next((each for each in _ORIGINS if each.kind == kind), Origin(kind, is_server_log=kind in SERVERS))
    # A record declares its text to be a generation, and does not hold the conversation's other messages.
    return origin._replace(is_record=True, is_plain_text=False, has_call_ids=False) if is_record else origin


class Text(NamedTuple):
    """What the model wrote."""

    raw: str
    chunks: list[str] | None = None  # They join to `raw`.
    quoted_part: str | None = None  # "call" or "arguments": an error quotes only this part, without its markers.
    # Control tokens that the server hid from its own parser. They are in `raw`, except those given by id, as `#11`.
    hidden_tokens: str = ""


class Request(NamedTuple):
    """What the model was asked. A field is None if the input does not show it."""

    tools: list[Any] | None = None  # Empty if the request is known to offer none.
    prompt: str | None = None
    body: dict[str, Any] | None = None
    api: str | None = None  # A key of `API_PATHS`.
    is_streamed: bool | None = None
    is_prompt_partial: bool = False  # `prompt` is only the prompt's end.


class ServerReply(NamedTuple):
    """What the server made of the text, with the values as they were sent."""

    message: Message
    fields_shown: tuple[str, ...] = ALL_FIELDS  # "tool_calls" without "arguments" means only the calls' names.
    has_unlogged_calls: bool = False  # The client also got calls that the log leaves out.


class Usage(NamedTuple):
    """The server's counts of tokens. A count is None if the input does not show it."""

    prompt_tokens: int | None = None  # Including the tokens that came from a cache.
    completion_tokens: int | None = None
    limit: int | None = None  # The most tokens that the reply could have.

    def completed_by(self, other: "Usage") -> "Usage":
        return Usage(*(theirs if ours is None else ours for ours, theirs in zip(self, other, strict=True)))


class Saved(NamedTuple):
    """What a record, a data set or a conversation holds beside the text."""

    message: Message | None = None  # An earlier parse, or an assistant's turn.
    expected: Message | None = None  # The message that the input gives as the right one.
    columns: dict[str, Any] | None = None  # The user's own keys.
    server_fields: list[str] | None = None  # Records of 0.1.0 may have this key without a server's message.


class Generation(NamedTuple):
    """One reply of a model, with whatever the input shows about it."""

    id: str
    source: Source
    origin: Origin
    text: Text | None = None  # None if the input holds only a parse.
    reply: ServerReply | None = None
    request: Request = Request()
    saved: Saved = Saved()
    server: Server = Server()
    events: tuple[ServerEvent, ...] = ()
    input_warnings: tuple[Diagnostic, ...] = ()  # The input is cut, damaged or interleaved.
    finish: str | None = None  # "stop" or "length", if known.
    stop_string: str | None = None  # It ended the generation, so the server's parser saw less than the text.
    format: str | None = None  # Binding, and never a path.
    format_hint: str | None = None  # A parser or a model that the input names. It only breaks ties.
    id_given: bool = False  # The id is the request's or the record's own, not a task number or a running number.
    time: str | None = None  # As the input writes it.
    follows: "Generation | None" = None  # The assistant's turn just before, if no other message is between them.
    may_be_cut: bool = False  # The logger may have shortened the text or the reply without a trace.
    usage: Usage = Usage()
    repaired: bool = False  # The proxy sent the client real calls in place of the text that `reply` has.

    @property
    def raw(self) -> str | None:
        return self.text.raw if self.text else None

    @property
    def received(self) -> Message | None:
        """The message that the client received, if the input shows it."""
        return self.reply.message if self.reply else None if self.text else self.saved.message

    @property
    def fields_shown(self) -> tuple[str, ...]:
        return self.reply.fields_shown if self.reply else ALL_FIELDS

    @property
    def client_error(self) -> ServerEvent | None:
        return next((event for event in self.events if event.is_client_error), None)

    @property
    def was_refused(self) -> bool:
        """Whether the client got an error in place of any reply."""
        if self.text or self.finish or not self.events:
            return False
        return not (self.received and any(self.received)) and self.client_error is not None

    def event(self, topic: Topic) -> ServerEvent | None:
        return next((event for event in self.events if event.topic == topic), None)

    def with_request(self, **facts: Any) -> "Generation":
        return self._replace(request=self.request._replace(**facts))

    def with_input_warning(self, code: str, message: str) -> "Generation":
        return self._replace(input_warnings=(*self.input_warnings, input_warning(code, message)))


def input_warning(code: str, message: str, at: int = 0, severity: Severity = "warning") -> Diagnostic:
    """Make a diagnostic that says that the input does not show a generation as it was."""
    return Diagnostic(code, severity, message, at, at)


class SpanUse(NamedTuple):
    """How one part of a paste was used."""

    source: Source
    last_line: int
    use: str  # "generation", "request", "error", "hints" or "left out".
    what: str  # Such as "a printed object" or "expected output".
    request: dict[str, Any] | None = None  # The body, if the part shows a complete request.


class BugReport(NamedTuple):
    """Says that the input is a bug report. It follows the report's evidence."""

    source: Source
    server: Server = Server()  # As the prose and the commands describe it.


class OtherMessage(NamedTuple):
    """A message of a conversation that is not the assistant's, in OpenAI's shape."""

    source: Source
    message: dict[str, Any]


class RowStart:
    """The items up to the next `RowEnd` are the turns of one row of a data set."""


class RowEnd(NamedTuple):
    """Ends the turns of a row. A row that could not be read in full has no end."""

    row: dict[str, Any]  # As the input has it.


class InputProblem(NamedTuple):
    """A record or file that could not be read. With `fatal` false it is advice, and the status stays 0."""

    source: Source
    message: str
    fatal: bool = True


Item = Generation | ServerEvent | OtherMessage | SpanUse | BugReport | RowStart | RowEnd | InputProblem
