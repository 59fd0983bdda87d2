"""Match the generations of two runs."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from unrender import UnrenderError
from unrender_cli import streams
from unrender_cli.compare import match_up
from unrender_cli.diffing.findings import Trial
from unrender_cli.engines.builtin import recorded_outcome
from unrender_cli.engines.contract import Case, Outcome
from unrender_cli.generation import Generation
from unrender_cli.pipeline import Pipeline

# From the surest to the least sure. A task or running number says nothing about a generation, so it is never one.
_KEYS: list[Callable[[Generation], Hashable | None]] = [
    lambda generation: (generation.raw, generation.id) if generation.id_given else None,
    lambda generation: generation.raw,
    lambda generation: generation.id if generation.id_given else None,
]


def trials(pipeline: Pipeline, files: Sequence[str]) -> Iterator[Trial]:
    """The recorded parses of each pair, in the order of the first input. Then the generations with no partner."""
    if len(files) != 2:
        raise UnrenderError("diff takes one input or two; more go only with --with")
    old, new = (list(pipeline.read([file])) for file in files)
    for pair in _pairs(old, new):
        sides = [(file, Case(pipeline, generation)) for file, generation in zip(files, pair, strict=True) if generation]
        first = sides[0][1]
        if len(sides) == 1:
            yield Trial(first, [Outcome(sides[0][0], origin=first.generation)], (), is_unpaired=True)
        else:
            outcomes = [
                replace(recorded_outcome(file, case.generation), origin=case.generation) for file, case in sides
            ]
            is_same = outcomes[0].message == outcomes[1].message
            yield Trial(first, outcomes, () if is_same else {marker for _, case in sides for marker in _markers(case)})


def _pairs(old: list[Generation], new: list[Generation]) -> Iterable[tuple[Generation | None, Generation | None]]:
    if any({generation.kind for generation in side} == {"messages"} for side in (old, new)):
        streams.say("unrender: note: bare messages are paired by line; `parse -o record` keeps their text and ids")
        return zip_longest(old, new)
    pairs, only_old, only_new = match_up(old, new, _KEYS)
    return [*pairs, *((generation, None) for generation in only_old), *((None, generation) for generation in only_new)]


def _markers(case: Case) -> Sequence[str]:
    try:
        return case.found.format.markers
    except UnrenderError:  # Another version saved it, in a format that this one lacks. Its parse still counts.
        return ()
