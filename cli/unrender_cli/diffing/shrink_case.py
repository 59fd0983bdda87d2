"""Shrinks a case while it shows the same fault, and masks what must not be posted."""

import re
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from unrender import Tools, UnrenderError
from unrender.comparison import Difference, Kind, compare
from unrender.message import Message
from unrender.templates.markup import shared_length
from unrender_cli import checks
from unrender_cli.backends.contract import Backend, Outcome
from unrender_cli.backends.exchange import without_prose
from unrender_cli.backends.requests import ClientRequest
from unrender_cli.core.generation import Generation, Request, Saved, Text
from unrender_cli.core.records import VERSION, evidence_fields
from unrender_cli.core.secrets import Known, mask_private
from unrender_cli.core.secrets.posting import credentials_in, masked
from unrender_cli.core.servers import Server
from unrender_cli.diffing.cases import with_leaked_text
from unrender_cli.diffing.discrepancies import EXPECTED, Comparison, Discrepancy
from unrender_cli.diffing.shrinker import Candidate, Oracle, Shrinker
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import text_of

_QUOTED = re.compile(r"""(?<!\w)(?:'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+")""")
_WORD = re.compile(r"[^\W\d_]+")

# Why a case is not shrunk.
_RECORDED = "the comparison uses the server's saved reply, and unrender cannot get that reply for a shorter text"
_NOT_AS_EXPECTED = "unrender does not give the expected message, so it cannot judge a shorter text"
_NOT_REPRODUCED = "the fault does not appear when the output is parsed again with its secrets masked"
_NOT_IN_THE_TEXT = "the fault depends on what the server or the client did, and not only on the text"


@dataclass(frozen=True)
class Shrunk:
    case: Parsed
    chunks: list[str] | None  # Only where the fault is in a stream.
    remark: str
    shows_fault: bool = True

    def record(self) -> dict[str, Any]:
        """Build an input record that shows the fault. It includes any parse that cannot be run again."""
        generation = self.case.generation
        record = self.case.record(self.chunks) | ({"format": self.case.alias} if self.case.alias else {})
        if generation.request.body:
            record["request"] = generation.request.body
        recorded = evidence_fields(generation)
        if expected := generation.saved.expected:
            record["expected"] = expected.to_openai()
        if message := generation.saved.message:
            recorded |= {"saved_from": generation.origin.kind, "message": message.to_openai()}
        return {"version": VERSION, **record, **recorded} if recorded else record


class _OutOfTime(Exception):
    pass


class _CaseOracle(Oracle):
    def __init__(self, original: Parsed, seconds: float) -> None:
        self.original, self.seconds = original, seconds
        self._deadline, self._codes = time.monotonic() + seconds, original.codes
        self._recent: deque[tuple[Candidate, Parsed]] = deque(maxlen=4)  # A candidate is needed several times.

    def case_of(self, candidate: Candidate) -> Parsed:
        if time.monotonic() > self._deadline:
            raise _OutOfTime
        bare = replace(candidate, trigger=None, cuts=())  # Many candidates differ only in these.
        case = next((case for seen, case in self._recent if seen == bare), None) or _case_of(self.original, bare)
        self._recent.append((bare, case))
        return case

    def is_valid(self, candidate: Candidate) -> bool:
        """Reject a text that is malformed in a new way, since that would show another fault."""
        case, control = self.case_of(candidate), self.case_of(candidate.control)
        with suppress(UnrenderError):
            if self._has_no_new_problem(case):
                return not candidate.trigger or (self._has_no_new_problem(control) and _is_valid_control(control, case))
        return False

    def _has_no_new_problem(self, case: Parsed) -> bool:
        return case.codes <= self._codes and case.detection.in_reasoning == self.original.detection.in_reasoning


class _FindingOracle(_CaseOracle):
    def __init__(self, original: Parsed, seconds: float, code: str, find: Callable[[Parsed], set[str]]) -> None:
        super().__init__(original, seconds)
        self._code, self._find, self._allowed = code, find, find(original)

    def shows_fault(self, candidate: Candidate) -> bool:
        found = self._find(self.case_of(candidate))
        return self._code in found and found <= self._allowed


class _DiscrepancyOracle(_CaseOracle):
    def __init__(self, discrepancy: Discrepancy, backends: Sequence[Backend], seconds: float) -> None:
        super().__init__(discrepancy.case, seconds)
        self._fault, self._backends = discrepancy, {backend.name: backend for backend in backends}
        self.prefetches = any(backend.prefetches for backend in backends)

    def prefetch(self, candidates: Sequence[Candidate]) -> None:
        for name, backend in self._backends.items():
            if backend.prefetches:
                modes = [outcome.streamed for outcome in self._fault.outcomes if outcome.parser == name]
                runs = product(candidates, modes)
                backend.prefetch([(self.case_of(each), each.chunks if streamed else None) for each, streamed in runs])

    def shows_fault(self, candidate: Candidate) -> bool:
        case = self.case_of(candidate)
        outcomes = [
            Outcome(EXPECTED, message=case.message)
            if old.parser == EXPECTED
            else self._backends[old.parser].parse_like(old, case, candidate.chunks)
            for old in self._fault.outcomes
        ]
        found = Comparison(case, outcomes, case.detection.format.markers).discrepancies()
        return any(_is_same_fault(self._fault, new) for new in found)


def shrink_discrepancy(discrepancy: Discrepancy, backends: Sequence[Backend], seconds: float) -> Shrunk:
    """Shrink while the same two results show the same fault. Our parse replaces an equal expected message."""
    case, parsers = discrepancy.case, {outcome.parser for outcome in discrepancy.outcomes}
    if any(backend.name in parsers and not backend.runs for backend in backends):
        return _not_shrunk(case, None, _RECORDED)
    if EXPECTED in parsers:
        differences = compare(case.generation.saved.expected or Message(), case.message)
        if any(difference.kind is not Kind.WHITESPACE for difference in differences):
            return _not_shrunk(case, None, _NOT_AS_EXPECTED)
    shrunk = _shrink(_DiscrepancyOracle(discrepancy, backends, seconds), discrepancy.chunks)
    if not shrunk:
        return _not_shrunk(case, discrepancy.chunks, _NOT_REPRODUCED)
    if EXPECTED in parsers:
        generation = shrunk.case.generation._replace(saved=Saved(expected=shrunk.case.message))
        return replace(shrunk, case=Parsed(case.pipeline, generation))
    return shrunk


def shrink_finding(case: Parsed, code: str, seconds: float) -> Shrunk | None:
    """Shrink while a diagnostic, or else a finding of `check`, remains. Return None if the case has neither."""
    finders: list[Callable[[Parsed], set[str]]] = [lambda parsed: parsed.codes]
    if code in checks.KINDS:
        finders.append(lambda parsed: checks.kinds_found(parsed.pipeline, parsed.generation))
    for find in finders:
        if code in find(case):
            with_text = Parsed(case.pipeline, with_leaked_text(case.generation, case.pipeline))
            shrunk = _shrink(_FindingOracle(with_text, seconds, code, find), None)
            shrunk = shrunk or _not_shrunk(case, None, _NOT_IN_THE_TEXT)
            return replace(shrunk, shows_fault=code in find(shrunk.case))
    return None


def _is_valid_control(control: Parsed, case: Parsed) -> bool:
    """Test that the control only loses text. It must keep a call, and must not turn markup into text."""
    less, more = control.message, case.message
    return bool(less.calls) == bool(more.calls) and _letters(less) <= _letters(more)


def _letters(message: Message) -> Counter[str]:
    return Counter("".join([message.content or "", message.reasoning, *map(str, message.calls)]))


def _shrink(oracle: _CaseOracle, chunks: list[str] | None) -> Shrunk | None:
    """Shrink the oracle's case. Return None if the text alone does not show the fault."""
    case = oracle.original
    start = _candidate_of(case, chunks)
    shrinker = Shrinker(start, case.detection.format.markers, oracle)
    try:
        if case.generation.raw is None or not (oracle.is_valid(start) and oracle.shows_fault(start)):
            return None
        shrinker.run()
        remark = f"Shrunk from {len(start.raw):,} characters to {len(shrinker.best.raw):,}."
    except _OutOfTime:
        remark = f"Stopped after {oracle.seconds:g} s, so the case may still hold the original words and tools."
    return Shrunk(_case_of(case, shrinker.best), None if chunks is None else shrinker.best.chunks, remark)


def _not_shrunk(case: Parsed, chunks: list[str] | None, reason: str) -> Shrunk:
    """Keep the complete text and its recorded parse, with only the tools that the text names."""
    old, whole, known = case.generation, _candidate_of(case, chunks), _credentials_of(case)
    if whole.tools:
        text = text_of(old) + str(old.reply)
        named = [tool for tool in whole.tools if any(name in text for name in Tools([tool]))]
        whole = replace(whole, tools=named or None)
    bare, saved, expected = _case_of(case, whole).generation, old.saved.message, old.saved.expected
    generation = bare._replace(
        text=old.text and Text(whole.raw, hidden_tokens=old.text.hidden_tokens),
        may_be_cut=old.may_be_cut,
        reply=old.reply and old.reply._replace(message=_masked_message(old.reply.message, known)),
        saved=Saved(saved and _masked_message(saved, known), expected and _masked_message(expected, known)),
        server=bare.server._replace(name=old.server.name, version=old.server.version),
        events=tuple(event._replace(words=mask_private(event.words, known)) for event in old.events),
        stop_string=old.stop_string and mask_private(old.stop_string, known),
    )
    return Shrunk(Parsed(case.pipeline, generation), chunks and whole.chunks, f"Not shrunk: {reason}.")


def _masked_message(message: Message, known: Known) -> Message:
    return Message.read(masked(message.to_openai(), known))


def _candidate_of(case: Parsed, chunks: list[str] | None) -> Candidate:
    """Make the first candidate. Secrets are masked now, since a cut could remove the words that identify them."""
    known = _credentials_of(case)
    whole = Candidate.of(
        chunks or [case.generation.raw or ""], masked(without_prose(case.generation.request.tools), known)
    )
    body = masked(without_prose(ClientRequest.read(case.generation.request.body).to_body()), known)
    return replace(whole, raw=mask_private(whole.raw, known), body=body)


def _credentials_of(case: Parsed) -> Known:
    old = case.generation
    messages = filter(None, (case.message, old.received, old.saved.message, old.saved.expected))
    return credentials_in(*(each.to_openai() for each in messages), old.raw, old.request.tools, old.request.body)


def _case_of(original: Parsed, candidate: Candidate) -> Parsed:
    """Make a case of the candidate. From the original, keep only the format, start state and choice of parser."""
    old, format = original.generation, original.detection.format
    server = Server(
        model=original.model and mask_private(original.model),
        tool_parser=old.server.tool_parser,
        reasoning_parser=old.server.reasoning_parser,
        chat_template=old.server.chat_template,
    )
    generation = Generation(
        mask_private(old.id),
        old.source,
        old.origin,
        old.text and Text(candidate.raw),
        request=Request(candidate.tools, old.request.prompt and format.prompt_tail(old.request.prompt), candidate.body),
        format=(original.alias or format.name) if format.builtin else None,
        finish=old.finish,
        server=server,
    )
    return Parsed(original.pipeline, generation)


def _is_same_fault(old: Discrepancy, new: Discrepancy) -> bool:
    """Return whether the same two results differ in no new way, or the same parser gives the same error."""
    if (old.subject, old.kinds[0]) != (new.subject, new.kinds[0]):
        return False
    if old.outcomes[0].error:
        echoed = {word for each in (old, new) for word in _WORD.findall(each.case.generation.raw or "")}
        return _error_wording(old.outcomes[0].error, echoed) == _error_wording(new.outcomes[0].error, echoed)
    return _signature(new) <= _signature(old)


def _error_wording(error: str, echoed: set[str]) -> list[str]:
    """Return an error's words, without the positions and the text that it quotes."""
    return [word for word in _WORD.findall(_QUOTED.sub("", error.partition("…")[0])) if word not in echoed]


def _signature(discrepancy: Discrepancy) -> set[tuple[object, ...]]:
    counted = [each for each in discrepancy.differences if each.kind is not Kind.WHITESPACE] or discrepancy.differences
    return {(each.kind, each.path.partition("[")[0], each.side, _change(each)) for each in counted}


def _change(difference: Difference) -> str:
    """Say whether the right side lacks a part of the left, adds a part, or replaces a part."""
    left, right = difference.left or "", difference.right or ""
    if difference.kind is Kind.TEXT_CHANGED:
        left, right = "".join(left.split()), "".join(right.split())
    elif difference.kind is not Kind.VALUE_CHANGED:
        return ""
    start = shared_length(left, right)
    shared = start + shared_length(left[start:][::-1], right[start:][::-1])
    return "lacks" if shared == len(right) else "adds" if shared == len(left) else "replaces"
