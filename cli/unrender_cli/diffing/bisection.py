"""Finds the release of an engine in which a result changed."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from unrender import UnrenderError
from unrender_cli.backends import engine_named, open_backend
from unrender_cli.backends.contract import CannotStart, Failure, Outcome
from unrender_cli.backends.engines import Engine
from unrender_cli.core import stdio
from unrender_cli.core.options import Settings
from unrender_cli.diffing.discrepancies import Comparison, Discrepancy, differences_between
from unrender_cli.parsing.parsed import Parsed

_NO_RESULT = (Failure.NOT_RUN, Failure.HARNESS_FAULT, Failure.NO_FORMAT)


@dataclass(frozen=True)
class Change(Discrepancy):
    """The results of two releases on one generation. Either result may be a failure."""

    untested: Sequence[str] = ()  # The releases between the two.

    @classmethod
    def between(cls, case: Parsed, old: Outcome, new: Outcome, chunks: list[str] | None) -> "Change":
        markers = case.detection.format.markers
        differences = differences_between(case, old, new, markers) if old.message and new.message else []
        return cls(case, (old, new), differences, chunks)

    def counts(self, strict: bool) -> bool:
        old, new = self.outcomes
        return old.failure != new.failure or (bool(self.differences) and super().counts(strict))


def engine_of(names: Sequence[str]) -> Engine:
    """Return the engine of two release names."""
    engines = [found.engine for found in map(engine_named, names) if found and not found.path]
    if len(names) == len(engines) == 2 and engines[0] == engines[1]:
        return engines[0]
    raise UnrenderError("bisect takes two releases of one engine, as in --with ollama==0.12.0 --with ollama==0.24.0")


def first_change(comparisons: Iterable[Comparison], strict: bool) -> Change:
    """Find the first generation on which the two releases differ, in their complete results or in their streams."""
    reason = "nothing could be compared"
    has_compared = False
    for comparison in comparisons:
        for streamed, ending in ((False, False), (True, False), (True, True)):
            outcomes = [o for o in comparison.outcomes if (o.streamed, o.finishes_with_text) == (streamed, ending)]
            if missing := next((outcome for outcome in outcomes if outcome.failure in _NO_RESULT), None):
                reason = f"{missing.parser} gives no result: {missing.error}"
            elif len(outcomes) == 2:
                old, new = outcomes
                change = Change.between(comparison.case, old, new, comparison.chunks if streamed else None)
                if change.counts(strict):
                    return change
                if old.failure in (Failure.UNSUPPORTED, Failure.CONSTRAINED):
                    reason = f"both releases agree: {new.error}"
                else:
                    has_compared = True
    raise UnrenderError(
        "both releases give the same result for every generation, so there is no change to find"
        if has_compared
        else reason
    )


def narrowed(change: Change, engine: Engine, settings: Settings, strict: bool) -> Change:
    """Bisect to the closest two releases that run, of which only the second gives the new result."""
    case, chunks = change.case, change.chunks
    old, new = first, last = change.outcomes
    names = releases = [old.parser, *_between(engine, old.parser, new.parser), new.parser]
    while len(names) > 2:
        name = names[middle := len(names) // 2]
        stdio.say(f"Trying {name} ({len(names) - 2} left to search)")
        outcome = _outcome_of(name, change, settings)
        if outcome.failure in _NO_RESULT:
            stdio.say(f"  skipped: {outcome.error}")
            names = names[:middle] + names[middle + 1 :]
        elif Change.between(case, outcome, last, chunks).counts(strict):
            is_third = Change.between(case, outcome, first, chunks).counts(strict)
            stdio.say("  a result that differs from both; it counts as the old result" if is_third else "  old result")
            old, names = outcome, names[middle:]
        else:
            stdio.say("  new result")
            new, names = outcome, names[: middle + 1]
    untested = releases[releases.index(old.parser) + 1 : releases.index(new.parser)]
    return replace(Change.between(case, old, new, chunks), untested=untested)


def _between(engine: Engine, first: str, last: str) -> list[str]:
    ends = [engine.version(name.partition("==")[2]) for name in (first, last)]
    versions = sorted(engine.releases_between(min(ends), max(ends)), reverse=ends[0] > ends[1])
    return [engine.release_name(version) for version in versions]


def _outcome_of(name: str, change: Change, settings: Settings) -> Outcome:
    try:
        with closing(open_backend(name, settings)) as backend:
            return backend.parse_like(change.outcomes[1], change.case, change.chunks)
    except (UnrenderError, CannotStart) as error:
        return Outcome.failed(name, False, Failure.NOT_RUN, str(error))
