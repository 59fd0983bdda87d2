"""What every input is turned into, and what every command works on."""

from dataclasses import dataclass, field
from typing import Any

from unrender.diagnostics import Diagnostic, Severity

ALL_FIELDS = ("content", "reasoning_content", "tool_calls", "arguments")

# Codes of the diagnostics that are about the evidence, not about what the model wrote.
EVIDENCE_CODES = ("cut-log", "damaged-log", "elided", "interleaved-log", "unfinished")


@dataclass(frozen=True, slots=True)
class Source:
    """Where something starts in the input. Lines count from 1."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, slots=True)
class Server:
    """What the input shows of the server. None is what it does not show."""

    name: str | None = None  # As an input kind has it: llamacpp, ollama, vllm, sglang, ovms or lmstudio.
    version: str | None = None  # As `--with` takes it, such as "b9222" or "0.24.0".
    model: str | None = None
    tool_parser: str | None = None  # Empty where it is known to have none.
    reasoning_parser: str | None = None  # Likewise.
    context_size: int | None = None
    chat_template: str | None = None


@dataclass(slots=True)
class Generation:
    """One reply of a model, with whatever the input shows about it.

    The keys of `server_notes`, each with the line or value that shows it:

    tool_mode       llama.cpp derived no tool parser from the chat template.
    parse_error     The server's own parser failed.
    error           The client got an error.
    stop_string     A stop string ended the generation, so the server's parser saw less than `raw`.
    disconnect      The client left before the end.
    unlogged_calls  The client got calls that the log leaves out.
    hidden_tokens   The server hid these control tokens from its own parser. Those that the log spells are
                    back in `raw`; the others are given by id, as `#11`.

    Each topic of an `Incident` can be a key too.
    """

    id: str
    source: Source
    raw: str | None  # None where the input holds only a parse.
    kind: str = "text"  # The input kind, as `--input` names it.
    saved_from: str | None = None  # For a saved record, the kind of the input that it was made of.
    id_given: bool = False  # The id is the request's or the record's own, not a task or running number.
    chunks: list[str] | None = None  # They join to `raw`.
    format: str | None = None  # Binding, and never a path.
    format_hint: str | None = None  # A parser or model that a log names; it only breaks ties.
    tools: list[Any] | None = None  # None when unknown; empty when the request is known to offer none.
    prompt: str | None = None
    finish: str | None = None  # "stop" or "length", when known.
    quoted_part: str | None = None  # "call" or "arguments": an error quotes only this part, without its markers.
    may_be_cut: bool = False  # The logger may have shortened `raw` without a trace.
    server_message: dict[str, Any] | None = None  # The server's parse in OpenAI's shape, values as sent.
    server_fields: tuple[str, ...] = ALL_FIELDS  # What it shows. "tool_calls" alone means the calls' names.
    recorded_message: dict[str, Any] | None = None  # The `message` of a saved record, or a bare message line.
    server_notes: dict[str, str] = field(default_factory=dict)  # Log lines that explain a fault, by topic.
    diagnostics: list[Diagnostic] = field(default_factory=list)  # On the evidence: cut, damaged, interleaved.
    server: Server = Server()
    time: str | None = None  # As the input writes it.
    request: dict[str, Any] | None = field(default=None, repr=False)  # The request's body.
    expected: dict[str, Any] | None = None  # The message that the input gives as the right one.
    columns: dict[str, Any] | None = None  # The other keys of a data set's row or a record.
    follows: "Generation | None" = field(default=None, repr=False)  # The assistant's turn just before, if no other.

    @property
    def first_kind(self) -> str:
        return self.saved_from or self.kind

    def doubt(self, code: str, message: str, at: int = 0, severity: Severity = "warning") -> None:
        """Say that the input does not show this generation as it was."""
        self.diagnostics.append(Diagnostic(code, severity, message, at, at))


@dataclass(frozen=True, slots=True)
class Incident:
    """Trouble that a server reports, and that belongs to no generation in the input. Its topic is one of:

    prompt_truncated   The server cut the prompt, or shifted the context.
    context_overflow   It refused a request that does not fit.
    context_full       The context ran out during generation.
    no_tool_parser     It was started without what it needs to parse calls.
    no_tool_support    The model or its template takes no tools.
    tool_choice_ignored  It did not understand `tool_choice`, and fell back to auto.
    template_error     The chat template raised an error.
    broken_history     It could not read the arguments of a call in the request's history.
    unknown_tool       It dropped a call to a tool that was not offered.
    parse_error        Its parser failed.
    load_failed        It could not start, or load the model.
    crash              It, or its runner, died or ran out of memory.
    disconnect         The client left before the end.
    error              The client got any other error.
    """

    source: Source
    topic: str
    quote: str  # The server's own words.
    server: Server = Server()
    id: str = ""  # The request's, where the input names it.
    time: str | None = None


@dataclass(frozen=True, slots=True)
class SpanUse:
    """What became of one part of a paste."""

    source: Source
    last_line: int
    use: str  # "generation", "request", "error", "hints" or "left out".
    what: str  # Such as "a printed object" or "expected output".


@dataclass(slots=True)
class OtherMessage:
    """A message of a conversation that is not the assistant's, in OpenAI's shape."""

    source: Source
    message: dict[str, Any]


@dataclass(frozen=True, slots=True)
class RowStart:
    """The items up to the next `RowEnd` are the turns of one row of a data set."""


@dataclass(frozen=True, slots=True)
class RowEnd:
    """Ends the turns of a row. A row that could not be read in full has no end."""

    row: dict[str, Any]  # As the input has it.


@dataclass(frozen=True, slots=True)
class InputProblem:
    """A record or file that could not be read. With `fatal` false it is advice, and the status stays 0."""

    source: Source
    message: str
    fatal: bool = True


Item = Generation | Incident | OtherMessage | SpanUse | RowStart | RowEnd | InputProblem
