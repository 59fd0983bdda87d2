"""Splits a text into the regions of a template's fields, and turns each region into events."""

from typing import Any, Final

from unrender.diagnostics import Diagnostic
from unrender.engine.emitter import MAX_FAILED_SEARCHES, Emitter
from unrender.engine.faults import Broken, CutOff, too_deep
from unrender.engine.scan.scanner import Reader, Scanner
from unrender.events import Extra
from unrender.spec import Calls
from unrender.templates.response.anchors import END, MORE, Expression, Finder, Match
from unrender.templates.response.contents import Text, is_prose
from unrender.templates.response.template import TEXT_FIELDS, Field, Template
from unrender.templates.response.values import CALLS, apply_schemas, calls_in, to_json, to_python
from unrender.text.json_text import loads
from unrender.text.quotations import CLOSED, QUOTED, UNCLOSED, Prose, Quotations

_ID_FORM: Final = Calls().id
_EMPTY: tuple[Any, ...] = (None, "", [], {})


class FieldEvents:
    """Turns the values of fields into events, and applies the template's defaults."""

    def __init__(self, template: Template, emitter: Emitter) -> None:
        self.template = template
        self.emitter = emitter
        self.may_quote = False  # The text may hold Markdown code, in which an anchor is only quoted.
        self._begun: set[str] = set()
        self._latest: dict[str, Any] = {}
        self._spaces: dict[str, str] = {}  # Each field's trailing whitespace. It is kept only if text follows.

    def begin(self, field: Field) -> None:
        """Emit what precedes a region's value: the default of a field that repeats, and the joining text."""
        name = field.name
        has_value = name in self._begun
        self._begun.add(name)
        if not field.repeats:
            return
        default = self.template.defaults.get(name)
        if not has_value and isinstance(default, list if field.join is None else str):
            self.put(name, default)
            has_value = True
        if field.join is not None:
            self._spaces.pop(name, None)
            if has_value:
                self.put(name, field.join, extends=True)

    def add_words(self, name: str, words: str, begins_region: bool) -> None:
        """Add text. Between two regions, keep the whitespace after the first, or else that before the second."""
        if begins_region and (spaces := self._spaces.get(name)) != "":
            words = (spaces or "") + words.lstrip()
        self.add_text(name, words)

    def end_words(self, name: str, spaces: str) -> None:
        self._spaces[name] = spaces

    def add_text(self, name: str, text: str) -> None:
        event = TEXT_FIELDS.get(name)
        self.emitter.events.append(event(text) if event else Extra(name, text, extends=True))

    def put(self, name: str, value: Any, start: int = 0, *, extends: bool = False) -> None:
        """Give a field a value that was read from `start`. If `Broken` is raised, nothing was added."""
        emitter = self.emitter
        if value in _EMPTY and (name in TEXT_FIELDS or name == CALLS or name not in self.template.defaults):
            return
        if name in TEXT_FIELDS:
            self.add_text(name, value if isinstance(value, str) else to_json(value))
        elif name == CALLS:
            for call, unknown_keys in calls_in(value):
                emitter.begin(call.name, _ID_FORM, call.id)
                emitter.write(call.arguments)
                emitter.commit(start)
                if unknown_keys:
                    emitter.report("stray-text", "the call has unexpected keys", start, unknown_keys, "note")
        else:
            emitter.events.append(Extra(name, to_python(loads(to_json(value))), extends))
            if not extends and name in self._latest:
                message = f"the field `{name}` is repeated; the last value is used"
                emitter.report("duplicate-key", message, start, to_json(self._latest[name]))
            self._latest[name] = value

    def finish(self) -> None:
        for name, default in self.template.other_defaults:
            if name not in self._begun:
                self.put(name, default)
        for name in self.template.required:
            if name not in self._begun:
                self.emitter.report("missing-field", f"the template requires `{name}`", self.emitter.scanner.offset)


class Region:
    """The text between two anchors. This base class is for text outside every field."""

    def __init__(self, output: FieldEvents, start: int) -> None:
        self.output = output
        self.emitter = output.emitter
        self.start = start
        self.pieces: list[str] = []

    def add(self, text: str) -> None:
        self.pieces.append(text)
        emitter = self.emitter
        if emitter.waiting_from < 0 and not emitter.scanner.done:
            emitter.waiting_from = max(emitter.scanner.offset - len(text), 0)

    def take_character(self) -> None:
        scanner = self.emitter.scanner
        self.add(scanner.text[scanner.pos])
        scanner.pos += 1

    def is_in_string(self) -> bool:
        return False

    def is_in_code(self) -> bool:
        """Whether Markdown's code is open at the cursor."""
        return False

    def close(self, closer: Match | None) -> None:
        text = self.take()
        start_anchor = self.output.template.start
        if (found := start_anchor.search(text)) and found[0] == text:
            return  # The header of another message.
        if is_prose(text) and is_prose(start_anchor.removed_from(text)):
            message = "no field of the response template matches this text"
            self.emitter.report("stray-text", message, self.start, text, "note")

    def take(self) -> str:
        text = "".join(self.pieces)
        self.pieces.clear()
        self.emitter.waiting_from = -1
        return text


class TextRegion(Region):
    """Text that is emitted as it arrives. Only whitespace waits, and only if the field is stripped."""

    def __init__(self, output: FieldEvents, start: int, field: Field) -> None:
        Region.__init__(self, output, start)
        self._field = field
        self._has_words = False
        self._follows_code = output.may_quote and field.is_prose
        if self._follows_code:
            self.emitter.prose = Prose()
        output.begin(field)
        if field.name in output.template.defaults:
            output.put(field.name, "", extends=True)

    def add(self, text: str) -> None:
        output, name = self.output, self._field.name
        if self._follows_code:
            self.emitter.prose.add(text)
        if not self._field.contents.strip:
            output.add_text(name, text)
        elif words := text.rstrip():
            spaces = text[len(words) :]
            if self.pieces:
                words = self.take() + words
            output.add_words(name, words, not self._has_words)
            self._has_words = True
            if spaces:
                super().add(spaces)
        else:
            super().add(text)
        if not self.emitter.scanner.done and name in TEXT_FIELDS and not self.pieces:
            self.emitter.field, self.emitter.passthrough = TEXT_FIELDS[name], output.template.passthrough()

    def is_in_code(self) -> bool:
        if not self._follows_code:
            return False
        self.emitter.prose.read("<")
        return bool(self.emitter.prose.opener)

    def close(self, closer: Match | None) -> None:
        field, spaces = self._field, self.take() if self.pieces else ""
        self.emitter.passthrough = None
        if self._has_words:
            self.output.end_words(field.name, spaces)
        if closer is None and field.close and field is self.output.template.reasoning:
            self.emitter.report("unclosed-reasoning", "the text ends inside reasoning", self.start)


class ValueRegion(Region):
    """Text that is parsed when it closes."""

    def __init__(self, output: FieldEvents, start: int, field: Field, opener: Match | None) -> None:
        Region.__init__(self, output, start)
        self._field = field
        self._opener = opener
        self._string_closer = ""  # The closer of the string that is open after the first `_scanned` pieces.
        self._scanned = 0

    def is_in_string(self) -> bool:
        if quotes := self._field.contents.quotes:
            self._string_closer = quotes.closer_after("".join(self.pieces[self._scanned :]), self._string_closer)
            self._scanned = len(self.pieces)
        return bool(self._string_closer)

    def close(self, closer: Match | None) -> None:
        field, emitter, body = self._field, self.emitter, self.take()
        if not field.open and not (body if type(field.contents) is Text else body.strip()):
            return
        ran_out = not (closer and closer[0]) and emitter.scanner.done and not emitter.scanner.held
        events, event_count = emitter.events, len(emitter.events)
        try:
            try:
                complete = self._complete_call(body, closer) if ran_out and field.name == CALLS else body
                value = self._value(complete, closer)
            finally:  # Diagnostics count only if the value is valid, and then cover the whole region.
                diagnostics = events[event_count:]
                del events[event_count:]
            self.output.begin(field)
            self.output.put(field.name, [value] if field.is_list else value, self.start, extends=field.repeats)
        except CutOff:
            self._fail(Broken("it is not complete"), body, closer, cut_off=ran_out)
        except RecursionError:
            self._fail(too_deep(), body, closer, cut_off=False)
        except Broken as fault:
            self._fail(fault, body, closer, cut_off=ran_out and emitter.scanner.finish == "length")
        else:
            for diagnostic in diagnostics:
                assert isinstance(diagnostic, Diagnostic)
                emitter.report(diagnostic.code, diagnostic.message, self.start, diagnostic.text, diagnostic.severity)

    def _complete_call(self, body: str, closer: Match | None) -> str:
        """Return the body of a call that the end of the text closes, without any partial closer."""
        field = self._field
        if field.open and field.close and not closer:
            body = body[: field.close.first_undecided(body)]
            message = "the call is complete, but its closing marker is missing"
            self.emitter.report("missing-closer", message, 0, severity="note")
        if not field.contents.has_types:
            needs_closer = bool(field.open and field.close)
            may_be_complete = field.contents.looks_complete(body) or not (needs_closer or body.strip())
            if self.emitter.scanner.finish == "length" or not may_be_complete:
                raise CutOff
        return body

    def _value(self, body: str, closer: Match | None) -> Any:
        field = self._field
        value = field.contents.parse(body, self.emitter)
        if transform := field.transform:
            captures: dict[str, Any] = {}
            _capture(field.open, self._opener, captures)
            _capture(field.close, closer, captures)
            if not field.transform_each:
                captures["content"] = value
                value = transform.filled(captures)
            elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
                value = [transform.filled(captures | item) for item in value]
            else:
                raise Broken("`transform_each` needs a list of objects")
        if not field.contents.names_types:
            apply_schemas(value, self.emitter, field.contents.has_types)
        if field.join is not None and not isinstance(value, str):
            raise Broken("`join` needs text")
        return value

    def _fail(self, fault: Broken, body: str, closer: Match | None, cut_off: bool) -> None:
        emitter, name = self.emitter, self._field.name
        written = (self._opener[0] if self._opener else "") + body + (closer[0] if closer else "")
        if name != CALLS:
            emitter.report("broken-field", f"the field `{name}` cannot be read: {fault.reason}", self.start, written)
        elif cut_off:
            emitter.cut_off = True
            emitter.report("cut-off-call", "the text ends inside a tool call", self.start, written)
        else:
            emitter.report(fault.code, f"the call cannot be parsed, so it is kept as text: {fault.reason}", self.start)
            if words := written.rstrip():
                self.output.add_words("content", words, begins_region=True)
                self.output.end_words("content", written[len(words) :])


def _capture(anchor: Expression | None, found: Match | None, captures: dict[str, Any]) -> None:
    if anchor and found:
        for name in anchor.groups:
            if (text := found[name]) is not None:
                captures[name] = text


def open_region(output: FieldEvents, field: Field | None, opener: Match | None, passed: str = "") -> Region:
    """Begin a region. `passed` is the part that the cursor has already passed, including the opener."""
    scanner = output.emitter.scanner
    start = scanner.base + scanner.pos - len(passed)
    start = start if start > 0 else 0
    if field is None:
        return Region(output, start)
    return TextRegion(output, start, field) if field.streams else ValueRegion(output, start, field, opener)


class TemplateReader:
    def __init__(self, template: Template, emitter: Emitter) -> None:
        self._template = template
        self._emitter = emitter
        self._output = FieldEvents(template, emitter)
        self.inside: Field | None = None  # The explicit field that is being read.

    def read(self, prefill: str = "", inside: Field | None = None) -> Reader[None]:
        """Read a generation. `prefill` is the part of the reply that is in the prompt; its offsets are negative."""
        template, output, scanner = self._template, self._output, self._emitter.scanner
        scanner.text = prefill + scanner.text
        output.may_quote = not scanner.done or "`" in scanner.text
        scanner.base -= len(prefill)
        finder = Finder(scanner)
        self.inside = inside
        # Outside the explicit fields, a region is made only once it has text.
        region = open_region(output, inside, None) if inside else None
        start: int | None = None  # Where the latest text outside the explicit fields starts.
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
        """Wait for the end of the open code. If it quotes the anchor, add it as text; otherwise ignore the code."""
        emitter, scanner, prose = self._emitter, self._emitter.scanner, self._emitter.prose
        emitter.passthrough = None
        verdict, closer = UNCLOSED, 0
        ends_reasoning = self.inside is not None and self.inside is self._template.reasoning
        starts_a_line = "\n" in anchor[: len(anchor) - len(anchor.lstrip())]  # A span ends with its line.
        may_be_quoted = prose.has_just_opened_a_span if ends_reasoning else (prose.is_fence or not starts_a_line)
        if may_be_quoted:
            while True:
                verdict, closer = prose.look_ahead(scanner.text, scanner.pos, scanner.done)
                if scanner.done or verdict >= QUOTED:
                    break
                yield from finder.wait()
        text = scanner.text[scanner.pos : closer]
        if (ends_reasoning and text != anchor) or (text and (yield from self._ends_in_a_call(finder, text))):
            verdict = UNCLOSED
        start, end = scanner.offset, scanner.offset + len(text)
        if verdict == QUOTED or (verdict == CLOSED and not is_call):
            scanner.pos += len(text)
            region.add(text)
            if is_call:
                message = "the call is quoted in Markdown code, so it is kept as text"
                emitter.report_on("quoted-call", message, start, end)
            return
        prose.opener = ""
        if verdict == CLOSED:
            message = "the call is in a code block that ends the reply, so it is treated as a real call"
            emitter.report_on("fenced-call", message, start, end)

    def _ends_in_a_call(self, finder: Finder, quotation: str) -> Reader[bool]:
        """Whether the backticks after `quotation`, which starts at the cursor, are in a call that closes later."""
        emitter, scanner = self._emitter, self._emitter.scanner
        field = None if emitter.prose.has_just_opened_a_span else open_field(self._template, quotation)
        if field is None or field.name != CALLS or field.close is None:
            return False
        while emitter.failed_searches < MAX_FAILED_SEARCHES:
            closer = field.close.search(scanner.text, scanner.pos + len(quotation))
            if closer and closer[0]:
                return True
            if scanner.done:
                emitter.failed_searches += 1
                break
            yield from finder.wait()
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
    """Find the explicit field that the beginning of a reply leaves open."""
    scanner = Scanner()
    scanner.push("\0")  # Something follows, so an opener at the very end is complete.
    reader = TemplateReader(template, Emitter(scanner))
    next(reader.read(prefill))
    return reader.inside


def starts_in_reasoning(template: Template, text: str) -> bool:
    """Whether the closer of reasoning comes before every opener, is not quoted, and closes no other field."""
    reasoning = template.reasoning
    if not (reasoning and reasoning.open and reasoning.close and (closer := reasoning.close.search(text))):
        return False
    start, end = closer.span()
    if start == end or _starts_by(reasoning.open.search(text), start) or Quotations(text).is_mention(start, end):
        return False
    others = [field.close for field in template.fields if field.close and field is not reasoning]
    if any(_starts_by(other.search(text, start), end - 1) for other in others):
        return False
    return not any(_starts_by(each.open.search(text), start) for each in template.explicit if each.open)


def _starts_by(found: Match | None, latest: int) -> bool:
    return found is not None and found.start() <= latest
