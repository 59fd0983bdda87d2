"""Runs parsers on one generation, and compares their results."""

import select
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from unrender import UnrenderError
from unrender.comparison import Difference, Kind, compare
from unrender.message import Message
from unrender_cli.backends.builtin import Ours
from unrender_cli.backends.contract import PLAIN, Backend, Failure, Outcome, PrefetchJob
from unrender_cli.parsing.allowed_differences import excuse, request_excuse
from unrender_cli.parsing.chunking import Chunker
from unrender_cli.parsing.parsed import Parsed

UNPAIRED, EXCUSED = "unpaired", "excused"
EXPECTED = "expected"  # Used as the parser's name for a record's expected message.
_BATCH = 128  # The number of generations that a backend prefetches at once.


@dataclass(frozen=True)
class Discrepancy:
    """Two results that differ. A failure, or a generation that only one of two inputs has, is a single result."""

    case: Parsed
    outcomes: tuple[Outcome, ...]
    differences: Sequence[Difference] = ()
    chunks: list[str] | None = None  # Set if a result is streamed.
    excuse: str | None = None  # Why the difference is no fault.

    @property
    def kinds(self) -> list[str]:
        """The kinds of difference, most serious first."""
        if len(self.outcomes) == 1:
            return [self.outcomes[0].failure or UNPAIRED]
        if self.excuse:
            return [EXCUSED]
        return [kind for kind in Kind if any(difference.kind is kind for difference in self.differences)]

    @property
    def subject(self) -> str:
        return " → ".join(outcome.label for outcome in self.outcomes)

    def counts(self, strict: bool) -> bool:
        """Return whether the results count as different."""
        failure = self.outcomes[0].failure
        return failure.blames_parser if failure else strict or self.kinds[0] not in (Kind.WHITESPACE, EXCUSED)


@dataclass
class Comparison:
    """Every result on one generation."""

    case: Parsed
    outcomes: list[Outcome]  # A parser's streamed results come directly after its result without streaming.
    markers: Collection[str]
    chunks: list[str] | None = None
    is_unpaired: bool = False

    @property
    def is_comparable(self) -> bool:
        """Whether two parsers gave a message, or the only parser did."""
        wholes = [outcome for outcome in self.outcomes if not outcome.streamed]
        return sum(outcome.message is not None for outcome in wholes) >= min(2, len(wholes))

    def discrepancies(self) -> Iterator[Discrepancy]:
        """Compare each complete result with the first, and each stream with the same parser's complete result."""
        if self.is_unpaired:
            yield Discrepancy(self.case, (self.outcomes[0],))
        reference: Outcome | None = None
        whole: Outcome | None = None
        previous: Outcome | None = None
        for outcome in self.outcomes:
            partner, chunks = (whole, self.chunks) if outcome.streamed else (reference, None)
            repeats_stream = outcome.finishes_with_text and previous and _is_same_result(previous, outcome)
            previous = outcome
            if outcome.failure is Failure.NO_FORMAT or repeats_stream:
                continue
            if outcome.omitted and not outcome.streamed:
                error = f"unrender could not pass this part of the request to the parser: {', '.join(outcome.omitted)}"
                yield Discrepancy(self.case, (Outcome.failed(outcome.parser, False, Failure.NOT_RUN, error),))
            if outcome.failure:
                yield Discrepancy(self.case, (outcome,), chunks=chunks)
            elif partner and (differences := differences_between(self.case, partner, outcome, self.markers)):
                reason = self._excuse(partner, outcome, differences)
                yield Discrepancy(self.case, (partner, outcome), differences, chunks, reason)
            if not outcome.streamed:
                whole = None if outcome.failure else outcome
                reference = reference or whole

    def _excuse(self, left: Outcome, right: Outcome, differences: Sequence[Difference]) -> str | None:
        """Return why the differences are no fault, if each of them has a reason."""
        case, generation = self.case, self.case.generation
        # A server may have a reason to differ from a parse of its text.
        if left.from_server != right.from_server and not left.origin and generation.raw is not None:
            to_server = differences_between(case, right, left, self.markers) if left.from_server else differences
            if reason := _reason_for_all(to_server, lambda found: excuse(found, generation, case.result)):
                return reason
        # Only an engine has deltas. Its type for a value may differ from a type that we only guessed.
        is_type = {each.kind for each in differences} - {Kind.WHITESPACE} == {Kind.TYPE_CHANGED}
        is_against_ours = left.parser == Ours.name and right.deltas
        if is_type and is_against_ours and generation.request.tools is None and "guessed-type" in case.codes:
            return "the input has no tools, so the type is a guess; pass --tools to check it"
        # An engine may follow an option of the request that the other side does not know.
        if bool(left.deltas) != bool(right.deltas):
            sent = (left if left.deltas else right).message or Message()
            return _reason_for_all(differences, lambda found: request_excuse(found, case, sent))
        return None


def _reason_for_all(differences: Sequence[Difference], reason_for: Callable[[Difference], str | None]) -> str | None:
    reasons = [reason_for(found) for found in differences if found.kind is not Kind.WHITESPACE]
    return reasons[0] if reasons and all(reasons) else None


def _is_same_result(one: Outcome, other: Outcome) -> bool:
    return (one.message, one.failure, one.flaws) == (other.message, other.failure, other.flaws)


def differences_between(case: Parsed, left: Outcome, right: Outcome, markers: Collection[str]) -> list[Difference]:
    """Compare what a client gets from two results: the message, the calls' indexes and ids, and the finish reason."""
    fields = [name for name in left.fields if name in right.fields]
    old, new = left.message or Message(), right.message or Message()
    differences = compare(old, new, fields=fields, markers=markers)
    is_judged = left.parser in (EXPECTED, Ours.name) or right.parser == Ours.name or left.origin
    if not is_judged and len(old.calls) < len(new.calls) <= len(case.calls):  # The text does hold these calls.
        differences = [replace(d, kind=Kind.CALL_RECOVERED) if d.kind is Kind.CALL_INVENTED else d for d in differences]
    flaws = [replace(flaw, side="right") for flaw in right.flaws if flaw not in left.flaws]
    if left.streamed == right.streamed:
        fixed = (flaw for flaw in left.flaws if flaw not in right.flaws)
        flaws += (Difference(flaw.kind, flaw.path, flaw.right, flaw.left, "left") for flaw in fixed)
    is_forced = case.tool_choice[0] == "required"  # OpenAI's own finish reason has been both `stop` and `tool_calls`.
    return differences + [flaw for flaw in flaws if not (is_forced and flaw.kind is Kind.BAD_FINISH)]


def run(case: Parsed, backends: Sequence[Backend], cut: Chunker | None, *, both_endings: bool = False) -> Comparison:
    """Give a generation to each parser: whole, and then streamed if there is a way to `cut` it.

    With `both_endings`, also stream it with the finish in the last chunk.
    """
    has_text, format = case.generation.raw is not None, case.result.format
    comparison = Comparison(case, [], format.markers, list(cut(case.generation, format)) if cut and has_text else None)
    if case.generation.saved.expected is not None and any(backend.is_default_reference for backend in backends):
        comparison.outcomes.append(Outcome(EXPECTED, message=case.generation.saved.expected))
        backends = backends[-1:]
    for backend in backends:
        whole = outcome_of(backend, case)
        comparison.outcomes.append(whole)
        if comparison.chunks is not None and backend.runs and (not whole.failure or whole.failure.blames_parser):
            comparison.outcomes.append(stream := backend.parse(case, comparison.chunks))
            if both_endings and stream.message is not None:
                comparison.outcomes += filter(None, [backend.stream_finishing_with_text(case, comparison.chunks)])
    return comparison


def outcome_of(backend: Backend, case: Parsed, chunks: list[str] | None = None) -> Outcome:
    """Run the backend, or return a failure if the case lacks what the backend needs."""
    if backend.needs_text and case.generation.raw is None:
        return Outcome(backend.name, failure=Failure.UNSUPPORTED, error="the input holds no raw output")
    if backend.needs_format and case.result.format == PLAIN:
        return Outcome(
            backend.name,
            failure=Failure.NO_FORMAT,
            error="the format cannot be detected from this text; pass -f FORMAT",
        )
    return backend.parse(case, chunks)


def run_all(cases: Iterable[Parsed], backends: Sequence[Backend], cut: Chunker | None) -> Iterator[Comparison]:
    """Run each case in order, with prefetching, which makes a server many times faster."""
    return (run(case, backends, cut) for case in prefetched(cases, backends, cut))


def prefetched(
    cases: Iterable[Parsed], backends: Sequence[Backend], cut: Chunker | None, *, is_live: bool = False
) -> Iterator[Parsed]:
    """Yield the cases, and let the backends prefetch them in batches. A batch does not wait for live input."""
    if not any(backend.prefetches for backend in backends):
        yield from cases
        return
    remaining = iter(cases)
    for first in remaining:
        batch = [first]
        while len(batch) < _BATCH and (not is_live or _input_is_ready()) and (case := next(remaining, None)):
            batch.append(case)
        upcoming: list[PrefetchJob] = []
        for case in batch:
            with suppress(UnrenderError):  # The error is reported later, when the case is run.
                upcoming.append((case, None))
                upcoming += [(case, list(cut(case.generation, case.result.format)))] if cut else []
        for backend in backends:
            backend.prefetch(upcoming)
        yield from batch


def _input_is_ready() -> bool:
    try:
        return bool(select.select([sys.stdin], [], [], 0)[0])
    except OSError:  # On Windows, `select` works only on sockets.
        return True


@dataclass
class DiffCounts:
    """The counts of a run."""

    strict: bool
    generations: int = 0
    compared: int = 0
    different: int = 0
    partly: int = 0  # Generations with no difference, on which a parser, a stream or an option was not run.
    kinds: Counter[tuple[str, str]] = field(default_factory=Counter)  # Generations, by subject and kind.
    first_failure: str = ""  # The first reason why something was not run.

    def add(self, comparison: Comparison) -> list[Discrepancy]:
        """Count a comparison, and return its discrepancies."""
        discrepancies = list(comparison.discrepancies())
        different = any(discrepancy.counts(self.strict) for discrepancy in discrepancies)
        self.generations += 1
        failed = [each.outcomes[0] for each in discrepancies if each.outcomes[0].failure]
        not_run = (outcome for outcome in failed if outcome.failure and not outcome.failure.blames_parser)
        self.first_failure = self.first_failure or next((f"{each.parser}: {each.error}" for each in not_run), "")
        self.compared += comparison.is_comparable or different
        self.different += different
        self.partly += bool(failed) and comparison.is_comparable and not different
        self.kinds.update((discrepancy.subject, kind) for discrepancy in discrepancies for kind in discrepancy.kinds)
        return discrepancies

    def why_nothing_compared(self, ran_parsers: bool) -> str:
        if self.generations and not ran_parsers:
            return (
                "nothing could be compared; the input does not show what a server parsed, so name a parser with --with"
            )
        return f"nothing could be compared; {self.first_failure}".removesuffix("; ")

    @property
    def status(self) -> int:
        if not self.compared or any(kind == Failure.HARNESS_FAULT for _, kind in self.kinds):
            return 2
        return int(self.different > 0)

    def __str__(self) -> str:
        numbers = [f"{self.different:,} different", f"{self.compared - self.different - self.partly:,} the same"]
        rest = {"compared only in part": self.partly, "not compared": self.generations - self.compared}
        return ", ".join([*numbers, *(f"{number:,} {words}" for words, number in rest.items() if number)])
