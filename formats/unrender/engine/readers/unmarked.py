"""Reads calls with no marker, or with an ordinary word for one. They count only once their list is whole."""

import json
from typing import Final

from unrender.engine.emitter import Emitter, Suspension
from unrender.engine.faults import Broken, CutOff, NoCall, unexpected
from unrender.engine.grammar.calls import Head
from unrender.engine.readers.bodies import BODIES
from unrender.engine.readers.call import OpenCall
from unrender.engine.scan.patterns import MORE, NOTHING, Choice, Rule, literal
from unrender.engine.scan.scanner import Reader
from unrender.engine.values.whole import read_whole

_LINK: Final = Choice([Rule("link", (literal("("),))])  # `[print()](https://…)` is Markdown.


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
                    emitter.think(json.loads(read_whole(f'"{thought}"')[0]))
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
    """It is an error only if the text was plainly meant as calls, and unmarked calls were to be expected."""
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
