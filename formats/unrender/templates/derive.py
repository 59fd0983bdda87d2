"""Derives a spec from a chat template: proposes specs that would explain what it writes, and keeps the best.

A built-in format is proposed first, since it also knows how models deviate from their template.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from unrender.catalog.registry import all_formats, get_format, load_format
from unrender.errors import SpecError
from unrender.format import Format
from unrender.spec import PLACEHOLDER, SPEC_VERSION, Calls, Layouts
from unrender.templates import calls, toml
from unrender.templates.frame import Frame, Pair, Tables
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
    if best is None or {CALLS, AWKWARD_VALUES} <= set(best.failed):
        shown = next((trial.text[:300] for trial in due if trial.subject == CALLS), "")
        raise TemplateError(f"{turns.template.name}: no spec can read what the template writes: {shown!r}")
    found, missing = list(_found(turns, frame, best, due)), list(_missing(turns, frame, best))
    is_verified = any(trial.subject == AWKWARD_VALUES for trial in due) and AWKWARD_VALUES not in best.failed
    return Derivation(best.format, best.base, found, missing, is_verified)


def _named(tables: Tables, name: str) -> Tables:
    """A spec that adds nothing keeps the built-in name, under which its records can be read again."""
    return {"version": SPEC_VERSION, "name": tables["extends"] if tables.keys() == {"extends"} else name, **tables}


def _demerit(failed: list[str]) -> tuple[bool, bool, int]:
    return AWKWARD_VALUES in failed, CALLS in failed, len(failed)


def _proposals(turns: Turns, frame: Frame, due: list[Trial]) -> Iterator[Tables]:
    if not turns.most_calls:
        if base := _named_in(turns.template.source):
            yield from _extensions(base, frame)
        else:
            yield frame.tables()
        return
    for base in _matches(turns, frame, due):
        yield from _extensions(base, frame)
    for table in calls.readings(turns, frame):
        yield frame.tables() | {"calls": table}


# Built-in formats


def _literals(*layouts: Layouts) -> list[str]:
    """The fixed parts of the layouts' first spellings."""
    lines = [line for each in layouts if each for line in PLACEHOLDER.sub("\n", each[0].text).splitlines()]
    return [line.strip() for line in lines if line.strip()]


def _call_literals(table: Calls) -> list[str]:
    return _literals(table.section_open, table.open, table.argument_open, table.close, table.section_close)


def _matches(turns: Turns, frame: Frame, due: list[Trial]) -> Iterator[Format]:
    """The built-in formats that read the template's calls without a remark, the nearest first."""
    trial = next((trial for trial in due if trial.subject == CALLS), None)
    if trial is None:
        return
    written = "".join([*turns.prompts.values(), *(each.text for each in due)])

    def nearness(format: Format) -> tuple[bool, int]:
        spec = format.spec
        others = _literals(*spec.content, *(layouts for pair in spec.reasoning[:1] for layouts in pair[:2]))
        known = sum(word in written for word in others) + any(end in frame.ends for end in spec.end)
        return all(word in written for word in _call_literals(spec.calls[0])), known

    def may_match(table: Calls) -> bool:
        openers = table.section_open or table.open
        return not openers or any(word in trial.text for each in openers for word in _literals((each,))[:1] or [""])

    likely = [format for format in all_formats() if any(map(may_match, format.spec.calls))]
    yield from (format for format in sorted(likely, key=nearness, reverse=True) if trial.passes(format, strict=True))


def _named_in(source: str) -> Format | None:
    """For a template that writes no calls: the format whose fingerprint it has, or whose markers it spells out."""
    for format in all_formats():
        if any(fingerprint in source for fingerprint in format.spec.fingerprints):
            return format
    spelled = {format: _call_literals(format.spec.calls[0]) for format in all_formats() if format.spec.calls}
    named = [
        f for f, words in spelled.items() if re.search(r"[<\[]", "".join(words)) and all(w in source for w in words)
    ]
    return max(named, key=lambda format: len(spelled[format]), default=None)


def _extensions(base: Format, frame: Frame) -> Iterator[Tables]:
    """The format with the template's end tokens, and then with its other markers too."""
    spec, own = base.spec, frame.tables()
    tables: Tables = {"extends": base.name}
    if new_ends := [end for end in frame.ends if end not in spec.end]:
        tables["end"] = [*new_ends, *spec.end]
    yield tables
    if spec.messages.open or frame.messages.open:
        return
    if own.get("newlines", 0) > spec.newlines:
        tables = tables | {"newlines": own["newlines"]}
    additions = {
        "reasoning": _joined(frame.reasoning, *spec.reasoning[0][:2]) if spec.reasoning else frame.reasoning.table(),
        "content": _joined(frame.content, *spec.content),
        "markup": _with_first(frame.last_closer, spec.markup),
    }
    yield tables | {key: value for key, value in additions.items() if value}


def _joined(pair: Pair, openers: Layouts, closers: Layouts) -> Tables:
    table = {"open": _with_first(pair.open, openers), "close": _with_first(pair.close, closers)}
    return {key: layouts for key, layouts in table.items() if layouts}


def _with_first(text: str, layouts: Layouts) -> list[object]:
    """The spellings with a new one before them; nothing if it is not new."""
    if text.strip() in ("", *(layout.text.strip() for layout in layouts)):
        return []
    return [text, *({"tolerated": layout.text} if layout.tolerated else layout.text for layout in layouts)]


# The report


def _found(turns: Turns, frame: Frame, best: _Proposal, due: list[Trial]) -> Iterator[str]:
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
    if passed := [trial.subject for trial in due if trial.subject not in best.failed]:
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
