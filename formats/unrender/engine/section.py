"""Reads a run of calls, from a head to the closers, and settles what becomes of each call."""

from collections.abc import Callable

from unrender.engine.bodies.elements import read_elements
from unrender.engine.bodies.literals import read_json, read_keywords
from unrender.engine.bodies.objects import read_object
from unrender.engine.bodies.tags import read_tags
from unrender.engine.call import Call
from unrender.engine.draft import Draft
from unrender.engine.faults import Broken, CutOff, unexpected
from unrender.engine.patterns import MORE, NOTHING, Rule
from unrender.engine.scanner import Reader, Scanner
from unrender.engine.syntax import Head, Syntax

_BODIES: dict[str, Callable[[Call], Reader[None]]] = {
    "json": read_json,
    "gemma": read_json,
    "python": read_keywords,
    "tags": read_tags,
    "elements": read_elements,
}
_SPACE_BEFORE_ECHO = 8


class Section:
    __slots__ = ("_body_start", "_bracket_due", "_call", "_closer_due", "_draft", "_fault", "_scanner", "_start")

    def __init__(self, draft: Draft, start: int) -> None:
        self._draft = draft
        self._scanner = draft.scanner
        self._start = start
        self._body_start = -1
        self._bracket_due = False
        self._closer_due = False
        self._fault: Broken | None = None  # Of the last call, until it is known where its text ends.
        self._call: Call

    def read(self, rule: Rule, name: str | None = None) -> Reader[bool]:
        """Read from a head that has just matched, or from a header that gave a `name`. False if it was prose."""
        head: Head = rule.value
        self._closer_due = head.in_section and bool(head.syntax.calls.section_close)
        self._bracket_due = bool(self._scanner.captured(rule, "bracket"))
        return self._read_doubtful(rule) if head.doubtful else self._read_marked(rule, name)

    def _read_marked(self, rule: Rule, name: str | None) -> Reader[bool]:
        draft, scanner = self._draft, self._scanner
        start, first = self._start, rule.value.syntax
        list_start = scanner.base + scanner.found.start(rule.groups.get("bracket", 0))
        while rule is not NOTHING:
            syntax: Syntax = rule.value.syntax
            try:
                yield from self._read_call(rule, start, name)
            except CutOff:
                if not syntax.is_closed_by(scanner.ending):
                    draft.report_cut_off(start)
                    return True
                self._fault = Broken("its closer comes before the end of its arguments")
                scanner.take_rest()
            except Broken as fault:
                draft.drop()
                if start == self._start and scanner.offset == self._body_start and not syntax.spec.messages.open:
                    draft.text(scanner.since(start))
                    return False
                if not (yield from _pass_wreck(scanner, syntax, fault.depth)) and scanner.finish == "length":
                    draft.report_cut_off(start)
                    return True
                self._fault = fault
            draft.drop()
            rule = yield from self._read_gap(syntax, start)
            start, name = scanner.offset, None
        if first.calls.echoes and not self._closer_due:
            yield from _drop_echoes(draft, scanner.since(list_start))
        return True

    def _read_doubtful(self, rule: Rule) -> Reader[bool]:
        """Calls with no marker, or with an ordinary word for one, count only once their list is whole."""
        draft, scanner = self._draft, self._scanner
        head: Head = rule.value
        syntax = head.syntax
        while True:
            suspension = draft.suspend()
            meant = False
            try:
                while rule.kind == "call":
                    yield from self._read_call(rule, scanner.offset, doubtful=True)
                    meant = True
                    if not self._bracket_due:
                        break
                    while (rule := scanner.match(syntax.gap)) is MORE:
                        yield
                    if rule.kind not in ("call", "bracket"):
                        raise CutOff if rule.kind == "end" else unexpected(scanner, syntax.gap, "`]`")
            except (Broken, CutOff) as fault:
                cut = isinstance(fault, CutOff)
                expected = not syntax.marked or draft.tools is not None or (cut and scanner.finish == "length")
                meant = (meant or self._call.certain) and expected and self._call.offered
                if meant and cut:
                    draft.withdraw(suspension)
                    draft.report_cut_off(suspension.start)
                    return True
                draft.retract(suspension)
                if meant and isinstance(fault, Broken):
                    draft.report(fault.code, f"the call is kept as text: {fault.reason}", suspension.start)
                return False
            listed, self._bracket_due = self._bracket_due, False
            if listed:
                scanner.accept(rule)
            if syntax.marked and not head.in_section:
                opener = syntax.calls.section_open[0].text.strip()
                message = f"the markers are missing (no `{opener}`); a server may have stripped them"
                draft.report("missing-markers", message, suspension.start)
            draft.confirm()
            while (rule := scanner.match(syntax.gap)) is MORE:
                yield
            if rule.kind in ("section", "close"):
                scanner.accept(rule)
            if listed or rule.kind != "call" or syntax.spec.messages.open:
                return True

    def _read_call(self, rule: Rule, start: int, name: str | None = None, doubtful: bool = False) -> Reader[None]:
        draft, scanner = self._draft, self._scanner
        syntax: Syntax = rule.value.syntax
        call = self._call = Call(draft, syntax, start, doubtful)
        written_id = None
        if name is None:
            name, written_id = scanner.captured(rule, "name"), scanner.captured(rule, "id")
            self._take_head(rule, start)
        body = syntax.calls.body
        if body == "object":
            if not (yield from read_object(call)):
                builtin = draft.name
                draft.drop()
                draft.marker()
                draft.report("builtin-recipient", f"`{builtin}` is not a tool", start, scanner.since(start))
                return
        else:
            call.begin(name, written_id)
            call.certain = True
            self._body_start = scanner.offset
            if body == "none":
                draft.write("{}")
            else:
                yield from _BODIES[body](call)
        draft.commit(start, call.late_id)

    def _take_head(self, rule: Rule, start: int) -> None:
        draft, scanner = self._draft, self._scanner
        head: Head = rule.value
        calls, groups, found = head.syntax.calls, rule.groups, scanner.found
        if "stray" in groups:
            scanner.pos = found.end(groups["stray"])
            _report_stray(draft, scanner.base + found.start(groups["stray"]))
        scanner.accept(rule)
        if head.bare:
            draft.report("missing-opener", f"the call has no `{calls.section_open[0].text.strip()}` before it", start)
        elif rule.tolerated or (head.syntax.listed and self._bracket_due != calls.brackets):
            draft.report("nonstandard-form", "the call is not opened as the template opens it", start)
        elif calls.one_per_section and start != self._start:
            draft.report("nonstandard-form", "the template gives each call its own markers", start)
        elif self._bracket_due and scanner.captured(rule, "separator") == "":
            draft.report("repaired-value", "a comma is missing between two calls", start)

    def _read_gap(self, syntax: Syntax, call_start: int) -> Reader[Rule]:
        """Read on to the next call's head, which is the result, or to the end of the section."""
        draft, scanner, calls = self._draft, self._scanner, syntax.calls
        call_closer_due = bool(calls.close) and not self._call.closed
        goes_on = bool(calls.section_open) and (bool(calls.section_close) or not calls.one_per_section)
        leftover = -1  # Where text begins that is outside the section, or that is a call's cut-off head.
        cut_off = False
        rule = NOTHING
        while call_closer_due or self._closer_due or self._bracket_due or goes_on:
            while (rule := scanner.match(syntax.gap)) is MORE:
                yield
            start = scanner.offset
            if rule.kind == "call" or rule.kind == "end":
                break
            if rule is NOTHING:
                if scanner.ran_out(syntax.gap_closers) and (call_closer_due or self._closer_due):
                    scanner.take_rest()
                    break
                if scanner.ran_out(syntax.gap) and is_cut_head(scanner, scanner.pos):
                    leftover, cut_off = start, True
                    break
                if not (call_closer_due or self._closer_due):
                    break
                while (landmark := scanner.search(syntax.landmarks)) is MORE:
                    yield
                if landmark is NOTHING or landmark.kind == "outside":
                    leftover = start
                    break
                if not self._fault:
                    _report_stray(draft, start)
                continue
            scanner.accept(rule)
            if rule.tolerated:
                draft.report("nonstandard-form", "the closer is not as the template writes it", start)
            if rule.kind == "close":
                call_closer_due = False
            elif rule.kind == "bracket":
                self._bracket_due = goes_on = False
            else:
                self._closer_due = False
                break

        if self._fault:
            fault, self._fault = self._fault, None
            draft.text(scanner.since(call_start))
            draft.report(fault.code, f"the call is kept as text: {fault.reason}", call_start)
        elif leftover >= 0 and not cut_off and (text := scanner.since(leftover)):
            self._report_unclosed(syntax, call_start, call_closer_due, rule)
            draft.text(text)
        elif not cut_off:
            self._report_unclosed(syntax, call_start, call_closer_due, rule)
        if cut_off:
            draft.report_cut_off(leftover)
        return rule if rule.kind == "call" else NOTHING

    def _report_unclosed(self, syntax: Syntax, start: int, call_closer_due: bool, last: Rule) -> None:
        scanner, calls = self._scanner, syntax.calls
        due = [calls.close[0].text.strip()] if call_closer_due else []
        if last.kind != "call":
            due += ["]"] * self._bracket_due
            due += [calls.section_close[0].text.strip()] if self._closer_due else []
        if due and not syntax.is_closed_by(scanner.ending if last.kind == "end" else ""):
            # Servers swallow a closer that is also a stop token, so at the very end this says little.
            severity = "note" if last.kind == "end" and not self._bracket_due else None
            self._draft.report("missing-closer", f"`{'` and `'.join(due)}` is missing", start, severity=severity)


def is_cut_head(scanner: Scanner, after_opener: int) -> bool:
    """Whether the rest of the text, which could have grown into a head, is more likely that than prose."""
    rest = scanner.text[after_opener:]
    return scanner.finish == "length" or (
        bool(rest.strip(",; \n")) and not (rest[0] == " " and rest[1:].strip().isalpha())
    )


def _report_stray(draft: Draft, start: int) -> None:
    text = draft.scanner.since(start)
    severity = None if any(map(str.isalnum, text)) else "warning"
    draft.report("stray-text", "text stands between the markers of a call section", start, text, severity)


def _pass_wreck(scanner: Scanner, syntax: Syntax, depth: int) -> Reader[bool]:
    """Move past the rest of a broken call: to its last bracket or to a closer. False if the text ends first."""
    quote = ""
    while True:
        while (rule := scanner.search(syntax.wreck)) is MORE:
            yield
        if rule is NOTHING or rule.kind == "marker":
            return rule is not NOTHING
        scanner.accept(rule)
        if rule.kind == "quote":
            quote = "" if quote == rule.value else quote or rule.value
        elif rule.kind == "bracket" and depth and not quote:
            depth += rule.value
            if not depth:
                return True


def _drop_echoes(draft: Draft, echo: str) -> Reader[None]:
    """Some models write their calls and the closer once more, with no opener."""
    scanner = draft.scanner
    size = len(echo) + _SPACE_BEFORE_ECHO
    while True:
        window = scanner.text[scanner.pos : scanner.pos + size]
        rest = window.lstrip()
        if rest.startswith(echo):
            start = scanner.offset
            scanner.pos += len(window) - len(rest) + len(echo)
            draft.report("repeated-call", "the calls are repeated after their closer", start, scanner.since(start))
        elif scanner.done or len(window) == size or not echo.startswith(rest):
            return
        else:
            yield
