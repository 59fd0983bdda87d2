"""Reads what stands after a call's body: closers, separators and stray text, up to the next call or the end."""

from unrender.diagnostics import Severity
from unrender.engine.emitter import Emitter
from unrender.engine.faults import Broken
from unrender.engine.grammar.calls import Head
from unrender.engine.readers.call import OpenCall
from unrender.engine.scan.patterns import MORE, NOTHING, Rule
from unrender.engine.scan.scanner import Reader, Scanner


class BetweenCalls:
    """What is still due in one section."""

    def __init__(self, emitter: Emitter, first: Head) -> None:
        self._emitter = emitter
        self._bracket_due = first.bracket
        self.closer_due = first.in_section and bool(first.syntax.calls.section_close)

    def read(self, call: OpenCall, fault: Broken | None) -> Reader[Rule]:
        """The result is the next call's head, or `NOTHING`. The text of a call with a `fault` ends where this does."""
        emitter, syntax = self._emitter, call.syntax
        scanner, calls = emitter.scanner, syntax.calls
        call.closed = call.closed or not calls.close
        goes_on = bool(calls.section_open) and (bool(calls.section_close) or not calls.one_per_section)
        leftover = -1  # Where text begins that is outside the section, or that is the head of a cut-off call.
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
                emitter.report("nonstandard-form", "the closer is not as the template writes it", start)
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
            # Servers swallow a closer that is also a stop token, so at the very end this says little.
            severity: Severity | None = "note" if at_end and not self._bracket_due else None
            self._emitter.report("missing-closer", f"`{'` and `'.join(due)}` is missing", call.start, severity=severity)


def is_cut_head(scanner: Scanner, after_opener: int) -> bool:
    """Whether the rest of the text, which could have grown into a head, is more likely that than prose."""
    rest = scanner.text[after_opener:]
    is_prose = not rest.strip(",; \n") or (rest[0] == " " and rest.replace(" ", "").rstrip(".").isalpha())
    return scanner.finish == "length" or not is_prose
