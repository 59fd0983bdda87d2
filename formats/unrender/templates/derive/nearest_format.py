"""Finds the built-in format that a template belongs to, and what a spec has to add to it."""

import re
from collections.abc import Iterator

from unrender.catalog.registry import all_formats
from unrender.format import Format
from unrender.spec import PLACEHOLDER, Calls, Layouts
from unrender.templates.derive.verification import passes
from unrender.templates.probes import PLAIN_CALLS, Sample
from unrender.templates.turn_markers import Pair, Tables, TurnMarkers
from unrender.templates.turns import Turns


def _literals(*layouts: Layouts) -> list[str]:
    """List the fixed parts of the layouts' first spellings, split wherever whitespace is optional."""
    text = "\n".join(PLACEHOLDER.sub("\n", each[0].text) for each in layouts if each)
    return [line.strip() for line in text.replace("><", ">\n<").splitlines() if line.strip()]


def _call_literals(table: Calls) -> list[str]:
    return _literals(table.section_open, table.open, table.argument_open, table.close, table.section_close)


def matches(turns: Turns, turn_markers: TurnMarkers, samples: list[Sample]) -> Iterator[Format]:
    """Yield the built-in formats that read the template's calls with no diagnostic, the nearest first."""
    sample = next((sample for sample in samples if sample.subject == PLAIN_CALLS), None)
    if sample is None:
        return
    written = "".join([*turns.prompts.values(), *(each.text for each in samples)])

    def nearness(format: Format) -> tuple[bool, int]:
        spec = format.spec
        others = _literals(*spec.content, *(layouts for pair in spec.reasoning[:1] for layouts in pair[:2]))
        known = sum(word in written for word in others) + any(end in turn_markers.ends for end in spec.end)
        return all(word in written for word in _call_literals(spec.calls[0])), known

    def may_match(table: Calls) -> bool:
        openers = table.section_open or table.open
        return not openers or any(word in sample.text for each in openers for word in _literals((each,))[:1] or [""])

    likely = [format for format in all_formats() if any(map(may_match, format.spec.calls))]
    yield from (format for format in sorted(likely, key=nearness, reverse=True) if passes(sample, format, strict=True))


def named_in(source: str) -> Format | None:
    """Find the format of a template that writes no calls: by a fingerprint, or by the markers in its source."""
    for format in all_formats():
        if any(fingerprint in source for fingerprint in format.spec.fingerprints):
            return format
    spelled = {format: _call_literals(format.spec.calls[0]) for format in all_formats() if format.spec.calls}
    marked = [format for format, words in spelled.items() if re.search(r"[<\[]", "".join(words))]
    named = [format for format in marked if all(word in source for word in spelled[format])]
    return max(named, key=lambda format: len(spelled[format]), default=None)


def extensions(base: Format, turn_markers: TurnMarkers) -> Iterator[Tables]:
    """Yield the format with the template's end tokens and newlines, and then with its other markers too."""
    spec = base.spec
    tables: Tables = {"extends": base.name}
    if new_ends := [end for end in turn_markers.ends if end not in spec.end]:
        tables["end"] = [*new_ends, *spec.end]
    if turn_markers.newlines > spec.newlines and not spec.messages.open:
        tables["newlines"] = turn_markers.newlines
    yield tables
    if spec.messages.open or turn_markers.messages.open:
        return
    reasoning = turn_markers.reasoning
    additions = {
        "reasoning": _joined(reasoning, *spec.reasoning[0][:2]) if spec.reasoning else reasoning.table(),
        "content": _joined(turn_markers.content, *spec.content),
        "markup": _with_first(turn_markers.last_closer, spec.markup),
    }
    yield tables | {key: value for key, value in additions.items() if value}


def _joined(pair: Pair, openers: Layouts, closers: Layouts) -> Tables:
    table = {"open": _with_first(pair.open, openers), "close": _with_first(pair.close, closers)}
    return {key: layouts for key, layouts in table.items() if layouts}


def _with_first(text: str, layouts: Layouts) -> list[object]:
    """Put a new spelling before the layouts. Return nothing if the spelling is not new."""
    if text.strip() in ("", *(layout.text.strip() for layout in layouts)):
        return []
    return [text, *({"tolerated": layout.text} if layout.tolerated else layout.text for layout in layouts)]
