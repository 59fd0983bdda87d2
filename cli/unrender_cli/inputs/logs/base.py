"""What the readers of all server logs share: the open requests, what is known of the server, and its errors.

A server writes several lines about one event: the cause, its consequences, and an HTTP status. The event is reported
once, with the cause. It is one of the `events` of the generation that it affected, or else an item of its own.
"""

import re
from collections.abc import Callable
from typing import Any, ClassVar, Generic, NamedTuple

from unrender_cli.core.generation import InputProblem, Item, ServerEvent, Source, Topic
from unrender_cli.core.servers import Server
from unrender_cli.inputs.blocks import Block
from unrender_cli.inputs.events import MAX_WORDS_CHARS, find_event, read_event, reworded, with_short_words
from unrender_cli.inputs.logs.scanner import RuleScanner
from unrender_cli.inputs.logs.thinning import Noise
from unrender_cli.inputs.pending import AnyPending, generation_of, overflow

START_MISSING = "the log starts in the middle of this generation, so its start is missing"
CUT_LINE = "is cut short, or a terminal wrapped it"
ENDPOINT = r"/(?:api/chat|(?:api/)?generate|(?:v1/)?(?:chat/completions|completions?|responses|messages))(?:\?\S*)?"
# An access line of uvicorn, which serves vLLM and SGLang. The groups are its gist and its status.
UVICORN_ANSWER = rf'INFO: +\S+ - ("POST {ENDPOINT} HTTP/[\d.]+" (\d{{3}}).*)'
# How a line may start in which a runtime, a shell or a supervisor says that a process died.
SUDDEN_END = (
    r"(?:Killed|Segmentation|Aborted|Illegal|Bus error|terminate called|Fatal Python|panic: |SIG[A-Z]{3,4}: |zsh: "
    r"|\[\d++\][+-]? |[^\s:]++(?:: line \d|: Main process|: A process of| exited with code))"
)
# The same for the errors of llama.cpp's library, which other servers run too.
ENGINE_ERROR = (
    r"(?:llama_(?:model_load|load_model|init_from)\w*+: (?:error|fail)|gguf_init\w*+: |(?:CUDA|ROCm) error"
    r"|ggml_backend\w*+: allocating|GGML_ASSERT|(?:[A-Z]:)?[^\s:]++:\d++: (?:GGML_ASSERT|fatal error))"
)
_FATAL = ("crash", "load_failed")
_SURVIVED = {
    "prompt_truncated",
    "context_full",
    "tool_choice_ignored",
    "unknown_tool",
    "warning",
}  # The client gets a reply.
_MAX_REPORTED = 1024
_NOWHERE = Source("", 0)


class LogContext(NamedTuple):
    locate: Callable[[int], Source]
    kind: str
    port: str  # Of a router's child; empty for any other writer.
    in_journal: bool  # journald drops empty lines and the white space at the end of a line.


class LogReader(RuleScanner, Generic[AnyPending]):
    REPLY_LINE: ClassVar[re.Pattern[str]]  # A line that holds a reply.
    TIME: ClassVar[re.Pattern[str]]  # Found near the start of a line.
    NOISE: ClassVar[Noise | None] = None
    ADVICE: ClassVar[str]  # How to make the server log its text.

    def __init__(self, context: LogContext, first_lines: str) -> None:
        super().__init__(context.locate, first_lines)
        self.context = context
        self.server = Server(context.kind)
        self.open: dict[str, AnyPending] = {}
        self.failure: Topic | None = None  # The topic of what has put the server out of service.
        self.is_quiet = self.is_verbose = False  # Its lines show that it logs no text, or that it does.
        self.served = 0  # Requests whose text, if it were logged, would have been by now.
        self._reported: set[tuple[str, str]] = set()  # Topics and ids since the last request ended.
        self._cause: ServerEvent | None = None

    def feed(self, block: Block) -> list[Item]:
        self.scan(block)
        for key in overflow(self.open):
            self.close(key)
        return self._take_done()

    def pause(self) -> list[Item]:
        """A live input has gone quiet, so the last record is whole and nothing more will follow a finished request."""
        self.scan_rest()
        self.close_ended()
        return self._take_done()

    def finish(self) -> list[Item]:
        self.scan_rest()
        self.close_all()
        if self._cause and self._cause.topic in _FATAL:
            self.announce(self._cause)
        return self._take_done()

    def advice(self) -> str:
        """What to say of a log with no text."""
        return "no request in the log has a reply" if self.is_verbose else self.ADVICE

    # Requests

    def has_ended(self, pending: AnyPending) -> bool:
        return False

    def close(self, key: str) -> None:
        """Take a pending out of `open`, and `emit` it."""
        raise NotImplementedError

    def close_ended(self) -> None:
        for key in [key for key, pending in self.open.items() if self.has_ended(pending)]:
            self.close(key)

    def close_all(self) -> None:
        while self.open:
            self.close(next(iter(self.open)))

    def begin(self, pending: AnyPending) -> AnyPending:
        """Give a pending the running line's time, and the server as it is now."""
        pending.time, pending.server = self.time(), self.server
        return pending

    def emit(self, pending: AnyPending) -> None:
        """Put out a request's generation or, if the log has no text, its events."""
        if pending.pieces or pending.message:
            self.done.append(pending.close())
        else:
            for event in pending.events:
                self.announce(event)

    def report_cut_line(self) -> None:
        self.done.append(InputProblem(self.source(), f"this line of a reply {CUT_LINE}", fatal=False))

    def time(self) -> str | None:
        start = self.match.start()
        found = self.TIME.search(self.match.string[start + 1 : start + 80].partition("\n")[0])
        return found and found[0]

    def describe(self, **facts: Any) -> None:
        self.server = self.server._replace(**facts)

    # Errors and warnings

    def find_event(self, words: str) -> ServerEvent | None:
        """Read the running line's words, if they are a known error or warning."""
        event = find_event(words.strip(), _NOWHERE, self.server)
        return event and self._placed(event)

    def read_event(self, words: str, topic: Topic | None = None) -> ServerEvent:
        """Read the running line's words as an event on `topic`, or else as any error."""
        return self._placed(read_event(words.strip(), _NOWHERE, self.server, topic))

    def report(self, event: ServerEvent | None, pending: AnyPending | None = None, request_id: str = "") -> None:
        """Report an event, unless it only repeats what has been reported."""
        if event is None or (self.failure and event.topic in (*_FATAL, "error", "disconnect")):
            return
        event = event._replace(id=pending.id if pending else request_id)
        is_new = self.mark_reported(event.topic, event.id)
        if self._cause and event.topic in (*_FATAL, "error"):
            event, self._cause = reworded(event, f"{self._cause.words} … {event.words}"), None
        if pending:
            pending.add_event(with_short_words(event))
        elif event.topic in _FATAL:
            self._go_down(with_short_words(event))
        elif is_new:
            self.announce(event)

    def announce(self, event: ServerEvent) -> None:
        """Put out an event whose request left no text. If the event quotes the model, that is the request's text."""
        event = with_short_words(event)._replace(server=self.with_log_level(event.server))
        self.done.append(generation_of(event, self.context.kind) if event.quoted else event)

    def with_log_level(self, server: Server) -> Server:
        return server._replace(logging="verbose") if self.is_verbose and not server.logging else server

    def mark_reported(self, topic: Topic, request_id: str = "") -> bool:
        """Remember that the client's next error has been explained. Gives False if this event was already reported."""
        size = len(self._reported)
        if size >= _MAX_REPORTED:
            self._reported, size = set(), 0
        self._reported.add((topic, request_id))
        return len(self._reported) > size

    def remember_possible_cause(self, event: ServerEvent) -> None:
        """Keep an error that the server may recover from, as the cause of a failure that follows."""
        self._cause = self._cause or with_short_words(event, MAX_WORDS_CHARS // 2)

    def engine_error(self, line: str) -> None:
        """Report a line that `SUDDEN_END` or `ENGINE_ERROR` found."""
        event = self.find_event(line)
        if event and line.startswith("ggml_backend"):  # llama.cpp tries again with less memory.
            self.remember_possible_cause(event)
        else:
            self.report(event)

    def report_restart(self) -> None:
        self.report(self.read_event("the server started again in the middle of a request", "crash"))

    def is_explained(self) -> bool:
        return bool(self.failure) or any(topic not in _SURVIVED for topic, _ in self._reported)

    def answered(self, status: str, line: str, pending: AnyPending | None = None) -> None:
        """The access line of a request for text."""
        if status >= "400" and not self.is_explained():
            self.report(self.read_event(line, "disconnect" if status == "499" else "error"), pending)
        self.start_next_request()

    def start_next_request(self) -> None:
        """What follows is about another request."""
        self._reported.clear()

    def recover(self) -> None:
        """The server has started again, or shows that it works."""
        self.failure = self._cause = None

    def _placed(self, event: ServerEvent) -> ServerEvent:
        return event._replace(source=self.source(), server=self.server, time=self.time())

    def _go_down(self, event: ServerEvent) -> None:
        self.failure = event.topic
        running = [pending for pending in self.open.values() if not self.has_ended(pending)]
        affected = [pending for pending in running if pending.has_text()] if event.topic == "crash" else []
        for pending in affected:
            pending.add_event(event)
        if event.topic == "crash":
            self.close_all()
        if not affected:
            self.announce(event)

    def _take_done(self) -> list[Item]:
        done, self.done = self.done, []
        return done
