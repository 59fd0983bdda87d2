"""Reads what stands after a call's body: closers, separators and stray text, up to the next call or the end."""

from unrender.diagnostics import Severity
from unrender.engine.call import Call
from unrender.engine.draft import Draft
from unrender.engine.faults import Broken
from unrender.engine.patterns import MORE, NOTHING, Rule
from unrender.engine.scanner import Reader, Scanner
from unrender.engine.syntax import Head


class Gap:
    """What is still due in one section."""

    def __init__(self, draft: Draft, first: Head) -> None:
        self._draft = draft
        self._bracket_due = first.bracket
        self.closer_due = first.in_section and bool(first.syntax.calls.section_close)

    def read(self, call: Call, fault: Broken | None) -> Reader[Rule]:
        """The result is the next call's head, or `NOTHING`. The text of a call with a `fault` ends where this does."""
        draft, syntax = self._draft, call.syntax
        scanner, calls = draft.scanner, syntax.calls
        call.closed = call.closed or not calls.close
        goes_on = bool(calls.section_open) and (bool(calls.section_close) or not calls.one_per_section)
        leftover = -1  # Where text begins that is outside the section, or that is the head of a cut-off call.
        cut_off = False
        rule = NOTHING
        while (closer_due := self.closer_due or not call.closed) or self._bracket_due or goes_on:
            while (rule := scanner.match(syntax.gap)) is MORE:
                yield
            start = scanner.offset
            if rule.kind == "call":
                self._bracket_due |= rule.value.bracket
                break
            if rule.kind == "end" or (
                closer_due and (rule.tolerated or rule is NOTHING) and scanner.ran_out(syntax.gap_closers)
            ):
                scanner.take_rest()
                break
            if rule is NOTHING:
                if scanner.ran_out(syntax.gap) and is_cut_head(scanner, scanner.pos):
                    leftover, cut_off = start, True
                elif closer_due:
                    while (landmark := scanner.search(syntax.landmarks)) is MORE:
                        yield
                    if landmark is not NOTHING and landmark.kind != "outside":
                        if fault is None:
                            draft.report_stray(start)
                        continue
                    leftover = start
                break
            scanner.accept(rule)
            if rule.tolerated:
                draft.report("nonstandard-form", "the closer is not as the template writes it", start)
            if rule.kind == "close" and not (call.closed and calls.close[:1] == calls.section_close[:1]):
                call.closed = True
            elif rule.kind == "bracket":
                self._bracket_due = goes_on = False
            else:
                self.closer_due = False
                break

        if fault:
            draft.text(scanner.since(call.start))
            draft.report(fault.code, f"the call is kept as text: {fault.reason}", call.start)
        elif not cut_off:
            self._report_unclosed(call, rule)
            if leftover >= 0 and (text := scanner.since(leftover)):
                draft.text(text)
        if cut_off:
            draft.report_cut_off(leftover)
        return rule if rule.kind == "call" else NOTHING

    def _report_unclosed(self, call: Call, last: Rule) -> None:
        calls = call.syntax.calls
        due = [] if call.closed else [calls.close[0].text.strip()]
        if last.kind != "call":
            due += ["]"] * self._bracket_due
            due += [calls.section_close[0].text.strip()] if self.closer_due else []
        at_end = last.kind == "end"
        if due and not (at_end and call.syntax.is_closed_by(self._draft.scanner.ending)):
            # Servers swallow a closer that is also a stop token, so at the very end this says little.
            severity: Severity | None = "note" if at_end and not self._bracket_due else None
            self._draft.report("missing-closer", f"`{'` and `'.join(due)}` is missing", call.start, severity=severity)


def is_cut_head(scanner: Scanner, after_opener: int) -> bool:
    """Whether the rest of the text, which could have grown into a head, is more likely that than prose."""
    rest = scanner.text[after_opener:]
    is_prose = not rest.strip(",; \n") or (rest[0] == " " and rest.replace(" ", "").isalpha())
    return scanner.finish == "length" or not is_prose
