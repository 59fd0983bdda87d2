"""Calls and markers inside a code span or a fence, where they may be only quoted."""

from typing import Final

from unrender.engine.emitter import Emitter, Suspension
from unrender.engine.scan.scanner import Reader
from unrender.events import Content
from unrender.text.quotations import CLOSED, OPEN, QUOTED, UNCLOSED, UNWATCHED

_A_MARKER: Final = "<"


def is_in_code(emitter: Emitter) -> bool:
    """Whether code is open where the marker at the cursor stands."""
    emitter.prose.read(_A_MARKER)
    return bool(emitter.prose.opener)


def rest_of_quotation(emitter: Emitter) -> Reader[str]:
    """Wait for the end of the open code. Return the text up to its closer, or "" if it quotes nothing."""
    scanner = emitter.scanner
    while True:
        verdict, closer = emitter.prose.look_ahead(scanner.text, scanner.pos, scanner.done)
        if scanner.done or verdict >= QUOTED:
            return scanner.text[scanner.pos : closer] if verdict == QUOTED else ""
        yield


class CallsInCode:
    """Calls that began in open code. They are read as usual, and are kept or made text when the code ends."""

    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self.suspension: Suspension = emitter.suspend()
        self._calls_before = emitter.complete_calls
        self.has_fence = False  # The fence opens straight before a call, so it may be markup.
        emitter.scanner.keeping += 1
        emitter.prose.verdict = OPEN

    def take_fence(self, opener: str) -> None:
        """Take in the fence's first line, which the scanner has just passed."""
        emitter = self._emitter
        if self.has_fence:
            emitter.remove_fence_closer(self.suspension)
        emitter.prose.verdict = UNWATCHED
        emitter.prose.add(opener)
        emitter.prose.read(_A_MARKER)
        emitter.prose.verdict = OPEN
        emitter.answered = self.has_fence = True

    @property
    def has_complete_calls(self) -> bool:
        return self._emitter.complete_calls > self._calls_before

    def is_decided(self, following: str | None) -> bool:
        """Whether the text so far decides between calls and text. `following` is as for `Prose.read`."""
        prose = self._emitter.prose
        prose.read(following)
        return prose.verdict in (QUOTED, UNCLOSED)

    def end(self, may_be_text: bool) -> bool:
        """Turn the calls into text, or confirm them. Return True if they are text."""
        emitter, suspension, prose = self._emitter, self.suspension, self._emitter.prose
        verdict, prose.verdict = prose.verdict, UNWATCHED
        ends = [end for _, end in emitter.call_spans[self._calls_before :]]
        is_text = may_be_text and (verdict == QUOTED or not (ends or emitter.cut_off))
        if is_text:
            diagnostics = [] if verdict == QUOTED else emitter.diagnostics_since(suspension)
            emitter.retract(suspension, were_calls=True)
            emitter.events += diagnostics
            if ends and suspension.field is Content:
                message = "the call is quoted in Markdown code, so it is kept as text"
                emitter.report_on("quoted-call", message, suspension.start, ends[-1])
        else:
            if self.has_fence and verdict == CLOSED:
                emitter.remove_fence_closer(suspension)
            emitter.confirm()
            if ends and (self.has_fence or verdict == CLOSED):
                message = "the call is in a code block that ends the reply, so it is treated as a real call"
                emitter.report_on("fenced-call", message, suspension.start, ends[-1])
        emitter.scanner.keeping -= 1
        return is_text
