"""Reads a series of calls, with or without markers, and decides for each whether it is a call or text."""

import json
from typing import Final

from unrender.diagnostics import Severity
from unrender.engine.emitter import Emitter, Suspension
from unrender.engine.faults import Broken, CutOff, NoCall, unexpected
from unrender.engine.grammar.calls import Head, Syntax
from unrender.engine.readers.bodies import BODIES
from unrender.engine.readers.call import OpenCall
from unrender.engine.scan.patterns import MORE, NOTHING, Choice, Rule, literal
from unrender.engine.scan.scanner import Reader, Scanner
from unrender.engine.values.nested import read_complete

_SPACE_BEFORE_ECHO: Final = 8
_LINK: Final = Choice([Rule("link", (literal("("),))])  # `[print()](https://…)` is Markdown.


def read_section(emitter: Emitter, rule: Rule, start: int, name: str | None = None) -> Reader[bool]:
    """Read from a head that has just matched, or from a header that gave a `name`. False if it was prose."""
    scanner = emitter.scanner
    first: Head = rule.value
    list_start = scanner.base + scanner.found.start(rule.groups.get("list", 0)) if first.syntax.echoes else -1
    between = None
    while True:
        call, fault = OpenCall(emitter, rule.value, start), None
        syntax = call.syntax
        try:
            call.open(rule, name)
            yield from BODIES[syntax.body](call)
            call.commit()
        except CutOff:
            scanner.take_rest()
            closed = scanner.stopped and syntax.ends_with_closer(scanner.since(start))
            if not (closed or syntax.is_closed_by(scanner.ending)):
                emitter.report_cut_off(start)
                return True
            emitter.drop()
            fault = Broken("its closing marker comes before the end of its arguments")
        except Broken as broken:
            emitter.drop()
            if between is None and scanner.offset == call.body_start and not syntax.spec.messages.open:
                emitter.text(scanner.since(start))
                return False
            if not (yield from _skip_broken_call(scanner, syntax, broken.depth)) and scanner.finish == "length":
                emitter.report_cut_off(start)
                return True
            fault = broken
        if between is None:
            usual = first.usual and fault is None and call.closed is syntax.closes_itself
            if usual and (end := syntax.usual_end(scanner.text, scanner.pos)):
                scanner.pos = end.end()
                break
            between = BetweenCalls(emitter, first)
        rule = yield from between.read(call, fault)
        if rule is NOTHING:
            if between.closer_due:
                return True
            break
        start, name = scanner.offset, None
        if after_separator := rule.groups.get("call"):
            start = scanner.base + scanner.found.start(after_separator)
    if list_start >= 0:
        yield from _drop_echoes(emitter, scanner.since(list_start))
    return True


def _skip_broken_call(scanner: Scanner, syntax: Syntax, depth: int) -> Reader[bool]:
    """Move past the rest of a broken call: to its last bracket or to a closer. False if the text ends first."""
    quote = ""
    while True:
        while (rule := scanner.search(syntax.in_broken_call)) is MORE:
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


def _drop_echoes(emitter: Emitter, echo: str) -> Reader[None]:
    """Drop a repeat of the calls and their closer, which some models write with no opener."""
    scanner = emitter.scanner
    size = len(echo) + _SPACE_BEFORE_ECHO
    while True:
        window = scanner.text[scanner.pos : scanner.pos + size]
        rest = window.lstrip()
        if rest.startswith(echo):
            start = scanner.offset
            scanner.pos += len(window) - len(rest) + len(echo)
            emitter.report(
                "repeated-call", "the calls are repeated after their closing marker", start, scanner.since(start)
            )
        elif scanner.done or len(window) == size or not echo.startswith(rest):
            return
        else:
            yield


class BetweenCalls:
    """Reads what follows a call's body: closers, separators and stray text, up to the next call or the end."""

    def __init__(self, emitter: Emitter, first: Head) -> None:
        self._emitter = emitter
        self._bracket_due = first.bracket
        self.closer_due = first.in_section and bool(first.syntax.calls.section_close)

    def read(self, call: OpenCall, fault: Broken | None) -> Reader[Rule]:
        """Return the next call's head, or `NOTHING`. With a `fault`, the call's text is emitted as text."""
        emitter, syntax = self._emitter, call.syntax
        scanner, calls = emitter.scanner, syntax.calls
        call.closed = call.closed or not calls.close
        goes_on = bool(calls.section_open) and (bool(calls.section_close) or not calls.one_per_section)
        leftover = -1  # The start of text outside the section, or of a cut-off head.
        cut_off = False
        rule = NOTHING
        while (closer_due := self.closer_due or not call.closed) or self._bracket_due or goes_on:
            while (rule := scanner.match(syntax.between_calls)) is MORE:
                yield
            start = scanner.offset
            if rule.kind == "call":
                self._bracket_due |= rule.value.bracket
                break
            if rule.kind == "end" or (
                closer_due and (rule.tolerated or rule is NOTHING) and scanner.ran_out(syntax.closers_between_calls)
            ):
                scanner.take_rest()
                break
            if rule is NOTHING:
                is_word = scanner.text[scanner.pos : scanner.pos + 1].isalpha() and scanner.finish != "length"
                may_be_cut = closer_due or self._bracket_due or not is_word
                if may_be_cut and scanner.ran_out(syntax.between_calls) and is_cut_head(scanner, scanner.pos):
                    leftover, cut_off = start, True
                elif closer_due:
                    while (landmark := scanner.search(syntax.landmarks)) is MORE:
                        yield
                    if landmark is not NOTHING and landmark.kind != "outside":
                        if fault is None:
                            emitter.report_stray(start)
                        continue
                    leftover = start
                break
            scanner.accept(rule)
            if rule.tolerated:
                emitter.report("nonstandard-form", "the closing marker differs from the chat template's", start)
            if rule.kind == "close" and not (call.closed and calls.close[:1] == calls.section_close[:1]):
                call.closed = True
            elif rule.kind == "bracket":
                self._bracket_due = goes_on = False
            else:
                self.closer_due = False
                break

        if fault:
            # With no closer, the call may have run past the end of the code that quotes it.
            has_closer = bool(calls.close or calls.section_close) and call.closed and not self.closer_due
            (emitter.text_of_calls if has_closer else emitter.text)(scanner.since(call.start))
            emitter.report(fault.code, f"the call is kept as text: {fault.reason}", call.start)
        elif not cut_off:
            self._report_unclosed(call, rule)
            if leftover >= 0 and (text := scanner.since(leftover)):
                emitter.text(text)
        if cut_off:
            emitter.report_cut_off(leftover)
        return rule if rule.kind == "call" else NOTHING

    def _report_unclosed(self, call: OpenCall, last: Rule) -> None:
        calls = call.syntax.calls
        due = [] if call.closed else [calls.close[0].text.strip()]
        if last.kind != "call":
            due += ["]"] * self._bracket_due
            due += [calls.section_close[0].text.strip()] if self.closer_due else []
        at_end = last.kind == "end"
        if due and not (at_end and call.syntax.is_closed_by(self._emitter.scanner.ending)):
            # Servers remove a closer that is also a stop token, so at the very end this is only a note.
            severity: Severity | None = "note" if at_end and not self._bracket_due else None
            self._emitter.report("missing-closer", f"`{'` and `'.join(due)}` is missing", call.start, severity=severity)


def is_cut_head(scanner: Scanner, after_opener: int) -> bool:
    """Whether the rest of the text, which could have grown into a head, is more likely that than prose."""
    rest = scanner.text[after_opener:]
    is_prose = not rest.strip(",; \n") or (rest[0] == " " and rest.replace(" ", "").rstrip(".").isalpha())
    return scanner.finish == "length" or not is_prose


def read_unmarked(emitter: Emitter, rule: Rule) -> Reader[bool]:
    """Read from a doubtful head that has just matched. False if it was prose."""
    scanner = emitter.scanner
    first: Head = rule.value
    syntax = first.syntax
    while True:
        suspension = emitter.suspend()
        meant = False
        try:
            while rule.kind == "call":
                call = OpenCall(emitter, rule.value, scanner.offset)
                call.doubtful = True
                thought = scanner.captured(rule, "thought")
                call.open(rule)
                if thought:
                    emitter.think(json.loads(read_complete(f'"{thought}"')[0]))
                yield from BODIES[call.syntax.body](call)
                call.commit()
                meant = True
                if not first.bracket:
                    break
                while (rule := scanner.match(syntax.between_calls)) is MORE:
                    yield
                if rule.kind == "end" and scanner.stopped:
                    emitter.report("missing-closer", "`]` is missing", suspension.start)
                elif rule.kind not in ("call", "bracket"):
                    raise CutOff if rule.kind == "end" else unexpected(scanner, syntax.between_calls, "`]`")
            if first.bracket:
                scanner.accept(rule)
                while (link := scanner.match(_LINK)) is MORE:
                    yield
                if link is not NOTHING:
                    emitter.retract(suspension)
                    return False
        except (Broken, CutOff) as fault:
            return _give_up(emitter, suspension, call, fault, meant)
        if syntax.marked and not first.in_section:
            opener = (syntax.calls.section_open or syntax.calls.open)[0].text.partition("{")[0].strip()
            message = f"the markers are missing (no `{opener}`); a server may have stripped them"
            emitter.report("missing-markers", message, suspension.start)
        emitter.confirm()
        if syntax.closes_itself:
            return True
        while (rule := scanner.match(syntax.between_calls)) is MORE:
            yield
        if rule.kind in ("section", "close", "end"):
            scanner.accept(rule)
        if first.bracket or rule.kind != "call" or syntax.spec.messages.open:
            return True


def _give_up(emitter: Emitter, suspension: Suspension, call: OpenCall, fault: Broken | CutOff, meant: bool) -> bool:
    """Keep unmarked calls as text. Report an error only if calls were clearly meant, and were expected."""
    at_limit = isinstance(fault, CutOff) and emitter.scanner.finish == "length"
    expected = not call.syntax.marked or emitter.tools is not None or at_limit
    meant = (meant or call.certain) and expected and call.offered and not isinstance(fault, NoCall)
    if meant and isinstance(fault, CutOff):
        emitter.withdraw(suspension)
        emitter.report_cut_off(suspension.start)
        return True
    emitter.retract(suspension)
    if meant and isinstance(fault, Broken):
        emitter.report(fault.code, f"the call is kept as text: {fault.reason}", suspension.start)
    return False
