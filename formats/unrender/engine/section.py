"""Reads a run of marked calls, from a head to the closers, and settles what becomes of each call."""

from unrender.engine.bodies import BODIES
from unrender.engine.call import Call
from unrender.engine.draft import Draft
from unrender.engine.faults import Broken, CutOff
from unrender.engine.gap import Gap
from unrender.engine.patterns import MORE, NOTHING, Rule
from unrender.engine.scanner import Reader, Scanner
from unrender.engine.syntax import Head, Syntax

_SPACE_BEFORE_ECHO = 8


def read_section(draft: Draft, rule: Rule, start: int, name: str | None = None) -> Reader[bool]:
    """Read from a head that has just matched, or from a header that gave a `name`. False if it was prose."""
    scanner = draft.scanner
    first: Head = rule.value
    list_start = scanner.base + scanner.found.start(rule.groups.get("list", 0)) if first.syntax.echoes else -1
    gap = None
    while True:
        call, fault = Call(draft, rule.value, start), None
        syntax = call.syntax
        try:
            call.open(rule, name)
            yield from BODIES[syntax.body](call)
            call.commit()
        except CutOff:
            scanner.take_rest()
            closed = scanner.stopped and syntax.ends_with_closer(scanner.since(start))
            if not (closed or syntax.is_closed_by(scanner.ending)):
                draft.report_cut_off(start)
                return True
            draft.drop()
            fault = Broken("its closer comes before the end of its arguments")
        except Broken as broken:
            draft.drop()
            if gap is None and scanner.offset == call.body_start and not syntax.spec.messages.open:
                draft.text(scanner.since(start))
                return False
            if not (yield from _pass_wreck(scanner, syntax, broken.depth)) and scanner.finish == "length":
                draft.report_cut_off(start)
                return True
            fault = broken
        if gap is None:
            usual = first.usual and fault is None and call.closed is syntax.closes_itself
            if usual and (end := syntax.usual_end(scanner.text, scanner.pos)):
                scanner.pos = end.end()
                break
            gap = Gap(draft, first)
        rule = yield from gap.read(call, fault)
        if rule is NOTHING:
            if gap.closer_due:
                return True
            break
        start, name = scanner.offset, None
        if after_separator := rule.groups.get("call"):
            start = scanner.base + scanner.found.start(after_separator)
    if list_start >= 0:
        yield from _drop_echoes(draft, scanner.since(list_start))
    return True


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
