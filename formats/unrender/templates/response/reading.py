"""Cuts a text into the regions of a template's fields."""

from unrender.diagnostics import Diagnostic
from unrender.engine.emitter import MOST_FUTILE_SEARCHES, Emitter
from unrender.engine.scan.scanner import Reader, Scanner
from unrender.templates.response.anchors import END, MORE, Finder, Match
from unrender.templates.response.calls import CALLS
from unrender.templates.response.output import Output
from unrender.templates.response.regions import Region, open_region
from unrender.templates.response.template import Field, Template
from unrender.text.quotations import CLOSED, LAPSED, QUOTED, Quotations


class Reading:
    def __init__(self, template: Template, emitter: Emitter) -> None:
        self._template = template
        self._emitter = emitter
        self._output = Output(template, emitter)
        self.inside: Field | None = None  # The explicit field that is being read.

    def read(self, prefill: str = "", inside: Field | None = None) -> Reader[None]:
        """`prefill` is the beginning of the reply, which the prompt holds. Its offsets are negative."""
        template, output, scanner = self._template, self._output, self._emitter.scanner
        scanner.text = prefill + scanner.text
        output.may_quote = not scanner.done or "`" in scanner.text
        scanner.base -= len(prefill)
        finder = Finder(scanner)
        self.inside = inside
        # Outside the explicit fields, a region is made only once it has text.
        region = open_region(output, inside, None) if inside else None
        start: int | None = None  # Of the latest stretch outside the explicit fields.
        while True:
            if inside is None and region is None:
                if scanner.base + scanner.pos == start:  # Anchors that match no characters would match here for ever.
                    if not scanner.held:
                        break
                    region = open_region(output, template.implicit, None)
                    region.take_character()
                start = scanner.base + scanner.pos
            while True:
                index = finder.advance(inside.closers if inside else template.boundaries)
                if finder.passed:
                    region = region or open_region(output, template.implicit, None, finder.passed)
                    region.add(finder.passed)
                if index != MORE:
                    break
                yield
                finder.refill()
            found = finder.found
            is_opener = inside is None and 0 <= index < len(template.explicit)
            closer = None if is_opener else found
            if region:
                if output.may_quote and found and found[0].strip() and region.is_in_code():
                    is_call = is_opener and template.explicit[index].name == CALLS
                    yield from self._pass_if_quoted(finder, region, found[0], is_call)
                    continue
                if closer and inside and inside.contents.quotes and closer[0] and region.is_in_string():
                    region.take_character()
                    continue
                self._close(region, closer)
            elif closer:
                scanner.pos += len(closer[0])
            if index == END and inside is None:
                break
            self.inside = inside = template.explicit[index] if is_opener else None
            region = None
            if inside and found:
                scanner.pos += len(found[0])
                region = open_region(output, inside, found, found[0])
        output.finish()

    def _pass_if_quoted(self, finder: Finder, region: Region, anchor: str, is_call: bool) -> Reader[None]:
        """Wait for the end of the open code. It makes text of the anchor at the cursor, or else it is forgotten."""
        emitter, scanner, prose = self._emitter, self._emitter.scanner, self._emitter.prose
        emitter.passthrough = None
        verdict, closer = LAPSED, 0
        ends_reasoning = self.inside is not None and self.inside is self._template.reasoning
        starts_a_line = "\n" in anchor[: len(anchor) - len(anchor.lstrip())]  # A span ends with its line.
        may_be_quoted = prose.has_just_opened_a_span if ends_reasoning else (prose.is_fence or not starts_a_line)
        if may_be_quoted:
            while True:
                verdict, closer = prose.look_ahead(scanner.text, scanner.pos, scanner.done)
                if scanner.done or verdict >= QUOTED:
                    break
                finder.pause()
                yield
                finder.refill()
        text = scanner.text[scanner.pos : closer]
        if (ends_reasoning and text != anchor) or (text and (yield from self._ends_in_a_call(finder, text))):
            verdict = LAPSED
        start, end = scanner.offset, scanner.offset + len(text)
        if verdict == QUOTED or (verdict == CLOSED and not is_call):
            scanner.pos += len(text)
            region.add(text)
            if is_call:
                emitter.report_on("quoted-call", "the call stands in a code span or a fence, so it is text", start, end)
            return
        prose.opener = ""
        if verdict == CLOSED:
            emitter.report_on(
                "fenced-call", "the call stands in a fence that no prose follows, so it counts", start, end
            )

    def _ends_in_a_call(self, finder: Finder, quotation: str) -> Reader[bool]:
        """Whether the backticks after `quotation`, which starts at the cursor, are in a call that closes later."""
        emitter, scanner = self._emitter, self._emitter.scanner
        field = None if emitter.prose.has_just_opened_a_span else open_field(self._template, quotation)
        if field is None or field.name != CALLS or field.close is None:
            return False
        while emitter.futile_searches < MOST_FUTILE_SEARCHES:
            closer = field.close.search(scanner.text, scanner.pos + len(quotation))
            if closer and closer[0]:
                return True
            if scanner.done:
                emitter.futile_searches += 1
                break
            finder.pause()
            yield
            finder.refill()
        return False

    def _close(self, region: Region, closer: Match | None) -> None:
        scanner = self._emitter.scanner
        if closer:
            scanner.pos += len(closer[0])
        region.close(closer)
        if scanner.base + scanner.pos < 0:
            events = self._emitter.events
            events[:] = [_at_the_start(event) if isinstance(event, Diagnostic) else event for event in events]


def _at_the_start(found: Diagnostic) -> Diagnostic:
    return Diagnostic(found.code, found.severity, found.message, found.start, 0, found.text)


def open_field(template: Template, prefill: str) -> Field | None:
    """The explicit field that the beginning of a reply leaves open."""
    scanner = Scanner()
    scanner.push("\0")  # Something follows, so an opener at the very end is complete.
    reading = Reading(template, Emitter(scanner))
    next(reading.read(prefill))
    return reading.inside


def starts_in_reasoning(template: Template, text: str) -> bool:
    """Whether a closer that only reasoning has stands before every opener, and is no mention."""
    reasoning = template.reasoning
    if not (reasoning and reasoning.open and reasoning.close and (closer := reasoning.close.search(text))):
        return False
    start, end = closer.span()
    if start == end or _starts_by(reasoning.open.search(text), start) or Quotations(text).is_mention(start, end):
        return False
    others = [field.close for field in template.fields if field.close and field is not reasoning]
    is_shared = any(_starts_by(other.search(text, start), end - 1) for other in others)
    return not is_shared and not any(
        _starts_by(each.open.search(text), start) for each in template.explicit if each.open
    )


def _starts_by(found: Match | None, latest: int) -> bool:
    return found is not None and found.start() <= latest
