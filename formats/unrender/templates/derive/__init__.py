"""Derives a spec from a chat template: proposes specs that would explain what it writes, and keeps the best.

A built-in format is proposed first, since it also knows how models deviate from their template.
"""

from collections.abc import Iterator
from typing import NamedTuple

from unrender.catalog.loading import to_toml
from unrender.catalog.registry import get_format, load_format
from unrender.errors import SpecError, TemplateError
from unrender.format import Format
from unrender.spec import SPEC_VERSION
from unrender.templates.derive import calls, nearest_format
from unrender.templates.derive.verification import passes, write_samples
from unrender.templates.probes import AWKWARD_VALUES, PLAIN_CALLS, Sample
from unrender.templates.turn_markers import Tables, TurnMarkers
from unrender.templates.turns import Turns


class Derivation(NamedTuple):
    format: Format  # Its `source` is the spec.
    base: Format | None  # The built-in format that it extends.
    found: list[str]
    missing: list[str]
    is_verified: bool  # Calls with awkward values came back exactly.

    @property
    def is_base(self) -> bool:
        """Whether the spec adds nothing to the built-in format."""
        return self.base is not None and self.format.source == to_toml(_named({"extends": self.base.name}, ""))


class _Proposal(NamedTuple):
    format: Format
    base: Format | None
    failed: list[str]  # The subjects of the samples that the format does not read back.

    def penalty(self) -> tuple[bool, bool, int]:
        return AWKWARD_VALUES in self.failed, PLAIN_CALLS in self.failed, len(self.failed)


def derive(turns: Turns, name: str = "derived") -> Derivation:
    turn_markers = TurnMarkers(turns)
    samples = list(write_samples(turns, turn_markers))
    best = min(_tested(_proposals(turns, turn_markers, samples), samples, name), key=_Proposal.penalty, default=None)
    passed = [sample.subject for sample in samples if best and sample.subject not in best.failed]
    if best is None or (PLAIN_CALLS in best.failed and AWKWARD_VALUES not in passed):
        shown = next((sample.text[:300] for sample in samples if sample.subject == PLAIN_CALLS), "")
        reason = f"unrender cannot build a parser for what the template writes: {shown!r}"
        raise TemplateError(f"{turns.template.name}: {reason}")
    found, missing = list(_found(turns, turn_markers, best, passed)), list(_missing(turns, turn_markers, best))
    return Derivation(best.format, best.base, found, missing, AWKWARD_VALUES in passed)


def _named(tables: Tables, name: str) -> Tables:
    """Add the version and a name. A spec that adds nothing keeps the built-in name, so its records still load."""
    return {"version": SPEC_VERSION, "name": tables["extends"] if tables.keys() == {"extends"} else name, **tables}


def _tested(specs: Iterator[Tables], samples: list[Sample], name: str) -> Iterator[_Proposal]:
    """Test each valid spec on the samples, until a spec reads them all."""
    for tables in specs:
        try:
            format = load_format(to_toml(_named(tables, name)))
        except SpecError:
            continue
        failed = [sample.subject for sample in samples if not passes(sample, format)]
        yield _Proposal(format, get_format(tables["extends"]) if "extends" in tables else None, failed)
        if not failed:
            return


def _proposals(turns: Turns, turn_markers: TurnMarkers, samples: list[Sample]) -> Iterator[Tables]:
    if not turns.max_calls:
        if turns.takes_tools and (base := nearest_format.named_in(turns.template.source)):
            yield from nearest_format.extensions(base, turn_markers)
        else:
            yield turn_markers.tables()
        return
    for base in nearest_format.matches(turns, turn_markers, samples):
        yield from nearest_format.extensions(base, turn_markers)
    for table in calls.candidate_tables(turns, turn_markers):
        yield turn_markers.tables() | {"calls": table}


# The report


def _found(turns: Turns, turn_markers: TurnMarkers, best: _Proposal, passed: list[str]) -> Iterator[str]:
    if best.base and turns.max_calls:
        yield f"the calls match the built-in format {best.base}, so the spec extends it"
    elif best.base:
        yield f"the template's text points to the built-in format {best.base}, so the spec extends it"
    elif turns.max_calls:
        yield f"no built-in format fits; the spec parses calls as `{best.format.spec.calls[0].body}`"
    if turn_markers.messages.open:
        yield f"a turn is a series of messages, each after {turn_markers.messages.open}"
    if turn_markers.reasoning.open:
        opener, closer = map(str.strip, turn_markers.reasoning)
        opening = [setting for setting, prefill in turns.prefills.items() if prefill.strip() == opener]
        prefilled = f"; the prompt opens it (thinking: {', '.join(opening)})" if opening else ""
        yield f"reasoning in {opener} … {closer or turn_markers.messages.close}{prefilled}"
    if turn_markers.ends:
        yield f"the turn ends with {' or '.join(turn_markers.ends)}"
    if passed:
        yield f"test messages that were rendered and parsed back correctly: {', '.join(passed)}"


def _missing(turns: Turns, turn_markers: TurnMarkers, best: _Proposal) -> Iterator[str]:
    if not turns.max_calls:
        cause = f"fails on a call ({turns.call_error})" if turns.call_error else "writes no calls"
        yield f"the template {cause}, so {'calls were not tested' if best.base else 'the spec parses only reasoning'}"
    elif turns.max_calls == 1:
        yield "the template writes only one call per turn, so parallel calls were not tested"
    if not turn_markers.reasoning.open and not turn_markers.messages.open:
        inherited = best.base and best.base.spec.reasoning
        yield f"found no reasoning markers; the spec uses {f'those of {best.base}' if inherited else '<think> tags'}"
    if not turn_markers.ends:
        yield "no end-of-turn token"
    if best.failed:
        yield f"these test messages change when they are rendered and parsed back: {', '.join(best.failed)}"
