"""Builds the message as events. The readers tell the emitter what they found."""

from hashlib import blake2b
from os import urandom
from typing import Final, NamedTuple

from unrender.diagnostics import SEVERITIES, Diagnostic, Severity
from unrender.engine.scan.passthrough import Passthrough
from unrender.engine.scan.scanner import Scanner
from unrender.events import Arguments, CallDropped, CallEnd, CallStart, Content, Event, FinishReason, Reasoning
from unrender.text.quotations import Prose
from unrender.tools import Tools

# A failed search runs to the end of the text, so a limit keeps the cost linear.
MAX_FAILED_SEARCHES: Final = 8
_CODES_OF_A_DRAFT: Final = ("cut-off-call", "broken-call", "missing-closer", "repaired-value")


class Suspension(NamedTuple):
    """The state that is needed to undo everything after `start`."""

    start: int
    deferred: int
    field: type[Content] | type[Reasoning]
    blank: list[str] | None
    newlines: int
    gap: int


def make_id(form: str, seed: str | int | None, index: int, name: str = "") -> str:
    """Make a call id in the given form. Without a seed the hash is random, as on a server."""
    if seed is None:
        digest = urandom(16).hex()
    else:
        digest = blake2b(f"{seed}/{index}".encode(errors="surrogatepass"), digest_size=16).hexdigest()
    return form.format(hash=digest, index=index, name=name)


class Emitter:
    def __init__(
        self, scanner: Scanner, tools: Tools | None = None, newlines: int = 0, seed: str | int | None = ""
    ) -> None:
        self.scanner = scanner
        self.tools = tools
        self.events: list[Event] = []
        self.field: type[Content] | type[Reasoning] = Content
        self.answered = False  # Content has begun.
        self.index = -1  # The index of the current call, or -1.
        self.name = ""
        self.fragments: list[str] = []
        self.write = self.fragments.append  # Adds to the JSON text of the current call's arguments.
        self.waiting_from = -1  # Input from this offset on waits for a name, a type or a decision.
        self.last_noted_call = -2  # The last call that got a note for a literal of another dialect.
        self.call_spans: list[tuple[int, int]] = []  # Where each complete call starts and ends.
        self.prose = Prose()  # All the text of the current field.
        self.cut_off = False
        self.failed_searches = 0  # Searches for a closer that never came.
        self.passthrough: Passthrough | None = None  # Set by a reader that yields in the middle of a text or a string.
        self._framing = newlines
        self._seed = seed
        self._started = 0
        self._id_due = ""  # The form of the id, while the current call has none.
        self._blank: list[str] | None = []  # The whitespace since the last marker, while there is nothing else.
        self._blank_size = 0
        self._newlines = 0  # Held back at the end of the text, in case a marker follows.
        self._gap = -1  # After text and then a call: the newlines to put before any further text.
        self._is_after_block = False
        self._settled = self.events  # A separate list while events are suspended.
        self._suspensions = 0

    def take_events(self) -> list[Event]:
        if self.fragments:
            self._flush()
        events = self.events
        if not events:
            return []
        self.events = []
        if not self._suspensions:
            self._settled = self.events
        return events

    @property
    def held(self) -> int:
        if self.waiting_from >= 0:
            return self.scanner.offset - self.waiting_from
        return 0 if self.index >= 0 else self._newlines + self._blank_size

    @property
    def complete_calls(self) -> int:
        return len(self.call_spans)

    def finish_reason(self) -> FinishReason:
        if self.cut_off or self.scanner.finish == "length":
            return "length"
        return "tool_calls" if self.complete_calls else "stop"

    def report(
        self, code: str, message: str, start: int, text: str | None = None, severity: Severity | None = None
    ) -> None:
        """Add a diagnostic on the input from `start` to the cursor."""
        if self.fragments:
            self._flush()
        end = self.scanner.base + self.scanner.pos
        self._settled.append(Diagnostic(code, severity or SEVERITIES[code], message, start, end, text))

    def report_on(self, code: str, message: str, start: int, end: int, severity: Severity | None = None) -> None:
        self._settled.append(Diagnostic(code, severity or SEVERITIES[code], message, start, end))

    # Content and reasoning

    def text(self, text: str) -> None:
        """Add text to the current field, without the newlines that frame a marker."""
        self.prose.add(text)
        blank = self._blank
        if blank is not None:
            if text.isspace():
                blank.append(text)
                self._blank_size += len(text)
                return
            if blank:
                text, self._blank_size = "".join(blank) + text, 0
            if self._gap >= 0 and self.field is Content:
                gap = int(not text[0].isspace()) if self._is_after_block else self._gap
                text, self._gap = "\n" * gap + text, -1
            elif text[0] == "\n":
                text = text[: self._framing].lstrip("\n") + text[self._framing :]
            self._blank = None
            if self.field is Content and not self._suspensions:
                self.answered, self._is_after_block = True, False
        elif self._newlines:
            text, self._newlines = "\n" * self._newlines + text, 0
        if text[-1] == "\n":
            kept = max(len(text.rstrip("\n")), len(text) - self._framing)
            text, self._newlines = text[:kept], len(text) - kept
        if text:
            self._settled.append(Content(text) if self.field is Content else Reasoning(text))

    def text_of_calls(self, text: str) -> None:
        """Add calls that are kept as text. The backticks in their values open and close nothing."""
        prose, self.prose = self.prose, Prose()
        self.text(text)
        self.prose = prose

    def begin_field(self, field: type[Content] | type[Reasoning]) -> None:
        """Begin a new text, in which no code is open."""
        self.field = field
        if self.prose.may_hold_code:
            self.prose = Prose()

    def end_block(self) -> None:
        """End a block of text. If a call follows, the next block is kept apart from this block."""
        if self.answered and self.field is Content and self._blank is None:
            self._is_after_block = not self.prose.ends_with(" ")

    def think(self, text: str) -> None:
        """Add reasoning that stood inside the markup of a call."""
        self._settled.append(Reasoning(text))

    def marker(self) -> None:
        """Note that a marker is here, and drop the whitespace that was held before it."""
        self._blank = []
        self._newlines = self._blank_size = 0

    @property
    def after_marker(self) -> bool:
        return self._blank is not None

    def pass_text(self, passthrough: Passthrough) -> None:
        if self._blank is None and not self._newlines and not self._suspensions:
            self.passthrough = passthrough

    # Calls

    def begin(self, name: str, id_form: str, written_id: str | None = None, id_may_follow: bool = False) -> None:
        self.index = self._started
        self._started += 1
        self.name = name
        self.waiting_from = -1
        self._id_due = id_form if id_may_follow and not written_id else ""
        call_id = written_id or (None if id_may_follow else make_id(id_form, self._seed, self.index, name))
        self.events.append(CallStart(self.index, name, call_id))

    def commit(self, start: int, written_id: str | None = None) -> None:
        self._flush()
        if self.tools is not None and self.name not in self.tools:
            self.report("unknown-tool", f"the tool `{self.name}` was not offered", start)
        late_id = (written_id or make_id(self._id_due, self._seed, self.index, self.name)) if self._id_due else None
        self._settled.append(CallEnd(self.index, late_id))
        self.call_spans.append((start, self.scanner.offset))
        self.index = -1
        if self._blank is None and self.field is Content:
            self._gap = self._newlines
        elif self._is_after_block:
            self._gap = 0
        elif self._gap == 0 and self._blank:
            self._gap = int("\n" in "".join(self._blank))
        self.marker()
        if self._suspensions:
            self.waiting_from = self.scanner.offset

    def drop(self) -> None:
        if self.index >= 0:
            self._flush()
            self.events.append(CallDropped(self.index))
        self.index = -1
        self.waiting_from = -1

    def report_cut_off(self, start: int) -> None:
        """Report everything from `start` on as a call that the end of the text cut off."""
        self.drop()
        self.marker()
        self.scanner.take_rest()
        self.cut_off = True
        self.report("cut-off-call", "the text ends inside a tool call", start, self.scanner.since(start))

    def report_stray(self, start: int) -> None:
        text = self.scanner.since(start)
        severity: Severity = "error" if any(map(str.isalnum, text)) else "warning"
        self.report("stray-text", "there is extra text between the tool call markers", start, text, severity)

    def _flush(self) -> None:
        if text := "".join(self.fragments):
            self.events.append(Arguments(self.index, text))
        self.fragments.clear()

    # Calls that may turn out to be text

    def suspend(self) -> Suspension:
        """Hold back text, diagnostics and the ends of calls until `confirm` or `withdraw`. Calls still begin."""
        if not self._suspensions:
            self._settled = []
        self._suspensions += 1
        blank = None if self._blank is None else ["".join(self._blank)]
        return Suspension(self.scanner.offset, len(self._settled), self.field, blank, self._newlines, self._gap)

    def has_faults_since(self, suspension: Suspension) -> bool:
        return any(diagnostic.code in _CODES_OF_A_DRAFT for diagnostic in self.diagnostics_since(suspension))

    def diagnostics_since(self, suspension: Suspension) -> list[Diagnostic]:
        return [event for event in self._settled[suspension.deferred :] if isinstance(event, Diagnostic)]

    def remove_fence_closer(self, suspension: Suspension) -> None:
        """Remove the fence's closer, and the whitespace around it, from the end of the suspended text."""
        settled, start = self._settled, len(self._settled)
        while start > suspension.deferred and not isinstance(settled[start - 1], CallEnd):
            start -= 1
        last = settled[start:]
        text = "".join(event.text for event in last if isinstance(event, Content)).rstrip().rstrip("`").rstrip()
        settled[start:] = [event for event in last if not isinstance(event, Content)]
        if text:
            settled.append(Content(text))
        self.marker()

    def confirm(self) -> None:
        self._suspensions -= 1
        if not self._suspensions:
            self.waiting_from = -1
            self.events += self._settled
            self._settled = self.events

    def withdraw(self, suspension: Suspension) -> None:
        """Drop the calls since `suspension`, and their diagnostics."""
        ends = [event for event in self._settled[suspension.deferred :] if isinstance(event, CallEnd)]
        del self._settled[suspension.deferred :]
        self.drop()
        self.events += [CallDropped(end.index) for end in ends]
        del self.call_spans[len(self.call_spans) - len(ends) :]
        self.cut_off = False
        self.confirm()

    def retract(self, suspension: Suspension, were_calls: bool = False) -> None:
        """Withdraw the calls since `suspension`, and add that input as text."""
        self.withdraw(suspension)
        start, _, self.field, self._blank, self._newlines, self._gap = suspension
        self._blank_size = sum(map(len, self._blank or ()))
        if text := self.scanner.since(start):
            (self.text_of_calls if were_calls else self.text)(text)
