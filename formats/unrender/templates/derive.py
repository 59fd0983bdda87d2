"""Derives a spec from a chat template: proposes specs that would explain what it writes, and keeps the best.

A built-in format is proposed first, since it also knows how models deviate from their template.
"""

from collections.abc import Iterator
from typing import NamedTuple

from unrender.catalog.registry import get_format, load_format
from unrender.errors import SpecError
from unrender.format import Format
from unrender.spec import SPEC_VERSION
from unrender.templates import calls, kinship, toml
from unrender.templates.frame import Frame, Tables
from unrender.templates.sandbox import TemplateError
from unrender.templates.trials import AWKWARD_VALUES, CALLS, Trial, trials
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
        return self.base is not None and self.format.source == toml.dumps(_named({"extends": self.base.name}, ""))


class _Proposal(NamedTuple):
    format: Format
    base: Format | None
    failed: list[str]


def derive(turns: Turns, name: str = "derived") -> Derivation:
    frame = Frame(turns)
    due = list(trials(turns, frame))
    best: _Proposal | None = None
    for tables in _proposals(turns, frame, due):
        base = get_format(tables["extends"]) if "extends" in tables else None
        try:
            format = load_format(toml.dumps(_named(tables, name)))
        except SpecError:
            continue
        failed = [trial.subject for trial in due if not trial.passes(format)]
        if best is None or _demerit(failed) < _demerit(best.failed):
            best = _Proposal(format, base, failed)
        if not failed:
            break
    passed = [trial.subject for trial in due if best and trial.subject not in best.failed]
    if best is None or (CALLS in best.failed and AWKWARD_VALUES not in passed):
        shown = next((trial.text[:300] for trial in due if trial.subject == CALLS), "")
        raise TemplateError(f"{turns.template.name}: no spec can read what the template writes: {shown!r}")
    found, missing = list(_found(turns, frame, best, passed)), list(_missing(turns, frame, best))
    return Derivation(best.format, best.base, found, missing, AWKWARD_VALUES in passed)


def _named(tables: Tables, name: str) -> Tables:
    """A spec that adds nothing keeps the built-in name, under which its records can be read again."""
    return {"version": SPEC_VERSION, "name": tables["extends"] if tables.keys() == {"extends"} else name, **tables}


def _demerit(failed: list[str]) -> tuple[bool, bool, int]:
    return AWKWARD_VALUES in failed, CALLS in failed, len(failed)


def _proposals(turns: Turns, frame: Frame, due: list[Trial]) -> Iterator[Tables]:
    if not turns.most_calls:
        if turns.takes_tools and (base := kinship.named_in(turns.template.source)):
            yield from kinship.extensions(base, frame)
        else:
            yield frame.tables()
        return
    for base in kinship.matches(turns, frame, due):
        yield from kinship.extensions(base, frame)
    for table in calls.readings(turns, frame):
        yield frame.tables() | {"calls": table}


# The report


def _found(turns: Turns, frame: Frame, best: _Proposal, passed: list[str]) -> Iterator[str]:
    if best.base and turns.most_calls:
        yield f"the calls match the built-in format {best.base}, so the spec extends it"
    elif best.base:
        yield f"the template's text points to the built-in format {best.base}, so the spec extends it"
    elif turns.most_calls:
        yield f"calls in no built-in format, with the {best.format.spec.calls[0].body} body"
    if frame.messages.open:
        yield f"a turn is a series of messages, each after {frame.messages.open}"
    if frame.reasoning.open:
        opener, closer = map(str.strip, frame.reasoning)
        opening = [setting for setting, prefill in turns.prefills.items() if prefill.strip() == opener]
        prefilled = f"; the prompt opens it (thinking: {', '.join(opening)})" if opening else ""
        yield f"reasoning in {opener} … {closer or frame.messages.close}{prefilled}"
    if frame.ends:
        yield f"the turn ends with {' or '.join(frame.ends)}"
    if passed:
        yield f"fresh renderings parse back: {', '.join(passed)}"


def _missing(turns: Turns, frame: Frame, best: _Proposal) -> Iterator[str]:
    if not turns.most_calls:
        cause = f"fails on a call ({turns.call_error})" if turns.call_error else "writes no calls"
        yield f"the template {cause}, so {'calls are unchecked' if best.base else 'the spec reads reasoning only'}"
    elif turns.most_calls == 1:
        yield "the template writes one call in a turn, so what separates two is unchecked"
    if not frame.reasoning.open and not frame.messages.open:
        inherited = best.base and best.base.spec.reasoning
        yield f"no reasoning markers; the spec takes {f'those of {best.base}' if inherited else '<think> tags'}"
    if not frame.ends:
        yield "no end-of-turn token"
    if best.failed:
        yield f"these renderings do not parse back exactly: {', '.join(best.failed)}"
