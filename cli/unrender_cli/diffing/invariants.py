"""What must stay true of a case while it is cut down, and what of it may be posted."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from unrender import Tools, UnrenderError
from unrender_cli import checks
from unrender_cli.backends.contract import Backend, Case, Outcome
from unrender_cli.backends.offered_tools import without_prose
from unrender_cli.comparison.messages import Kind, Message, calls_of, compare
from unrender_cli.core.generation import Generation, Server
from unrender_cli.core.records import VERSION, evidence_fields
from unrender_cli.core.secrets import Known, mask_private
from unrender_cli.core.secrets.posting import credentials_in, masked
from unrender_cli.diffing.cases import with_leaked_text
from unrender_cli.diffing.discrepancies import EXPECTED, Comparison, Discrepancy
from unrender_cli.diffing.faults import is_same_fault
from unrender_cli.diffing.shrinker import Judge, Shrinker, Specimen
from unrender_cli.parsing.pipeline import text_of


@dataclass(frozen=True)
class Shrunk:
    case: Case
    chunks: list[str] | None  # Only where the fault is in a stream.
    remark: str
    shows_fault: bool = True

    def record(self) -> dict[str, Any]:
        """An input record that shows the fault. A parse that cannot be run again goes with it."""
        generation = self.case.generation
        record = self.case.record(self.chunks) | ({"format": self.case.alias} if self.case.alias else {})
        recorded = evidence_fields(generation)
        if generation.expected is not None:
            record["expected"] = generation.expected
        if generation.recorded_message is not None:
            recorded |= {"saved_from": generation.first_kind, "message": generation.recorded_message}
        return {"version": VERSION, **record, **recorded} if recorded else record


class _OutOfTime(Exception):
    pass


class _CaseJudge(Judge):
    def __init__(self, original: Case, seconds: float) -> None:
        self.original, self.seconds = original, seconds
        self._deadline, self._codes = time.monotonic() + seconds, codes_of(original)

    def case_of(self, specimen: Specimen) -> Case:
        if time.monotonic() > self._deadline:
            raise _OutOfTime
        return _case_of(self.original, specimen)

    def is_fair(self, specimen: Specimen) -> bool:
        """A text that has become malformed in a new way would be the report of another fault."""
        case, control = self.case_of(specimen), self.case_of(specimen.control)
        with suppress(UnrenderError):
            if self._is_as_sound(case):
                return not specimen.trigger or (self._is_as_sound(control) and _is_fair_control(control, case))
        return False

    def _is_as_sound(self, case: Case) -> bool:
        return codes_of(case) <= self._codes and case.found.in_reasoning == self.original.found.in_reasoning


class _FindingJudge(_CaseJudge):
    def __init__(self, original: Case, seconds: float, code: str, find: Callable[[Case], set[str]]) -> None:
        super().__init__(original, seconds)
        self._code, self._find, self._allowed = code, find, find(original)

    def shows_fault(self, specimen: Specimen) -> bool:
        found = self._find(self.case_of(specimen))
        return self._code in found and found <= self._allowed


class _DiscrepancyJudge(_CaseJudge):
    def __init__(self, discrepancy: Discrepancy, backends: Sequence[Backend], seconds: float) -> None:
        super().__init__(discrepancy.case, seconds)
        self._fault, self._backends = discrepancy, {backend.name: backend for backend in backends}
        self.foresees = any(backend.rehearses for backend in backends)

    def foresee(self, specimens: Sequence[Specimen]) -> None:
        for name, backend in self._backends.items():
            if backend.rehearses:
                modes = [outcome.streamed for outcome in self._fault.outcomes if outcome.parser == name]
                backend.rehearse(
                    [(self.case_of(s), s.chunks if streamed else None) for s in specimens for streamed in modes]
                )

    def shows_fault(self, specimen: Specimen) -> bool:
        case = self.case_of(specimen)
        outcomes = [
            Outcome(EXPECTED, message=case.result.message)
            if old.parser == EXPECTED
            else self._backends[old.parser].parse(case, specimen.chunks if old.streamed else None)
            for old in self._fault.outcomes
        ]
        found = Comparison(case, outcomes, case.found.format.markers).discrepancies()
        return any(is_same_fault(self._fault, new) for new in found)


def shrink_discrepancy(discrepancy: Discrepancy, backends: Sequence[Backend], seconds: float) -> Shrunk:
    """Keep the same fault between the same two results. Our parse stands for an expected message that it equals."""
    case, parsers = discrepancy.case, {outcome.parser for outcome in discrepancy.outcomes}
    if any(backend.name in parsers and not backend.runs for backend in backends):
        return _uncut(case, None, "one side is the parse that the input recorded, which cannot be run again")
    if EXPECTED in parsers:
        differences = compare(case.generation.expected or {}, case.result.message)
        if any(difference.kind is not Kind.WHITESPACE for difference in differences):
            return _uncut(case, None, "unrender does not give the expected message either, so it cannot judge a cut")
    shrunk = _shrink(_DiscrepancyJudge(discrepancy, backends, seconds), discrepancy.chunks)
    if not shrunk:
        return _uncut(case, discrepancy.chunks, "the fault does not show again on the text alone, with secrets masked")
    if EXPECTED in parsers:
        shrunk.case.generation.expected = shrunk.case.result.message
    return shrunk


def shrink_finding(case: Case, code: str, seconds: float) -> Shrunk | None:
    """Keep a diagnostic of the parse, or else a kind of finding of `check`. None if the case has neither."""
    for find in (codes_of, kinds_of)[: 1 + (code in checks.KINDS)]:
        if code in find(case):
            with_text = Case(case.pipeline, with_leaked_text(case.generation, case.pipeline))
            shrunk = _shrink(_FindingJudge(with_text, seconds, code, find), None)
            shrunk = shrunk or _uncut(
                case, None, "it rests on what the server or the client did, and not on the text alone"
            )
            return replace(shrunk, shows_fault=code in find(shrunk.case))
    return None


def codes_of(case: Case) -> set[str]:
    return {diagnostic.code for diagnostic in case.result.diagnostics}


def kinds_of(case: Case) -> set[str]:
    return checks.kinds_found(case.pipeline, case.generation)


def _is_fair_control(control: Case, case: Case) -> bool:
    """It only says less, with no markup turned into text. That a fault goes with the last call proves nothing."""
    less, more = control.result.message, case.result.message
    return ("tool_calls" in less) == ("tool_calls" in more) and _letters(less) <= _letters(more)


def _letters(message: Message) -> Counter[str]:
    texts = (message.get("content"), message.get("reasoning_content"), *map(str, calls_of(message)))
    return Counter("".join(filter(None, texts)))


def _shrink(judge: _CaseJudge, chunks: list[str] | None) -> Shrunk | None:
    """None if the fault needs more than the text."""
    case = judge.original
    start = _specimen_of(case, chunks)
    shrinker = Shrinker(start, case.found.format.markers, judge)
    try:
        if case.generation.raw is None or not (judge.is_fair(start) and judge.shows_fault(start)):
            return None
        shrinker.run()
        remark = f"Cut down from {len(start.raw):,} characters to {len(shrinker.best.raw):,}."
    except _OutOfTime:
        remark = f"Stopped after {judge.seconds:g} s, so it may still hold the original words and tools."
    return Shrunk(_case_of(case, shrinker.best), None if chunks is None else shrinker.best.chunks, remark)


def _uncut(case: Case, chunks: list[str] | None, reason: str) -> Shrunk:
    """The whole text and what was recorded of it, with only those tools that it names."""
    old, whole, known = case.generation, _specimen_of(case, chunks), _credentials_of(case)
    if whole.tools:
        text = text_of(old) + str(old.server_message)
        named = [tool for tool in whole.tools if any(name in text for name in Tools([tool]))]
        whole = replace(whole, tools=named or None)
    bare = _case_of(case, whole).generation
    recorded = ("server_message", "recorded_message", "server_notes", "expected")
    generation = replace(
        bare,
        server=replace(bare.server, name=old.server.name, version=old.server.version),
        server_fields=old.server_fields,
        may_be_cut=old.may_be_cut,
        **{name: masked(getattr(old, name), known) for name in recorded},
    )
    return Shrunk(Case(case.pipeline, generation), chunks and whole.chunks, f"Not cut down: {reason}.")


def _specimen_of(case: Case, chunks: list[str] | None) -> Specimen:
    """Secrets are masked before any cut, which could part one from the words that give it away."""
    known = _credentials_of(case)
    whole = Specimen.of(chunks or [case.generation.raw or ""], masked(without_prose(case.generation.tools), known))
    return replace(whole, raw=mask_private(whole.raw, known))


def _credentials_of(case: Case) -> Known:
    old = case.generation
    messages = (case.result.message, old.server_message, old.recorded_message, old.expected)
    return credentials_in(*messages, old.raw, old.tools, old.request)


def _case_of(original: Case, specimen: Specimen) -> Case:
    """The specimen in the original's format and start state, with only that of the input which picks a parser."""
    old, format = original.generation, original.found.format
    server = Server(
        model=original.model and mask_private(original.model),
        tool_parser=old.server.tool_parser,
        reasoning_parser=old.server.reasoning_parser,
        chat_template=old.server.chat_template,
    )
    generation = Generation(
        mask_private(old.id),
        old.source,
        None if old.raw is None else specimen.raw,
        kind=old.kind,
        saved_from=old.saved_from,
        format=(original.alias or format.name) if format.builtin else None,
        tools=specimen.tools,
        prompt=old.prompt and format.prompt_tail(old.prompt),
        finish=old.finish,
        server=server,
    )
    return Case(original.pipeline, generation)
