"""Match the generations of two runs."""

from collections.abc import Callable, Hashable
from itertools import zip_longest

from unrender_cli.compare import match_up
from unrender_cli.generation import Generation

Pair = tuple[Generation | None, Generation | None]

# From the surest to the least sure. A task or running number says nothing about a generation, so it is never one.
_KEYS: list[Callable[[Generation], Hashable | None]] = [
    lambda generation: (generation.raw, generation.id) if generation.id_given else None,
    lambda generation: generation.raw,
    lambda generation: generation.id if generation.id_given else None,
]


def are_bare(generations: list[Generation]) -> bool:
    """Whether they are all bare messages, which only their order tells apart."""
    return bool(generations) and all(generation.kind == "messages" for generation in generations)


def pair(old: list[Generation], new: list[Generation]) -> list[Pair]:
    """The pairs in the order of `old`, then the generations that have no partner."""
    if are_bare(old) or are_bare(new):
        return list(zip_longest(old, new))
    pairs, only_old, only_new = match_up(old, new, _KEYS)
    return [*pairs, *((generation, None) for generation in only_old), *((None, generation) for generation in only_new)]
