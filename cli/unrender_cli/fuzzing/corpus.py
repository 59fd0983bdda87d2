"""Chooses the recipes: each mutation alone, and then combinations that hold every pair of mutations."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, combinations, count, cycle, zip_longest
from random import Random

from unrender import Format
from unrender_cli.core.generation import Generation
from unrender_cli.fuzzing.mutations import Mutation, Target, all_mutations
from unrender_cli.fuzzing.recipes import Recipe, RecipeWriter

_OF_ARGUMENTS = {Target.VALUE, Target.KEY, Target.JOINED, Target.NESTED, Target.NEIGHBOURS, Target.ESCAPES}
_OF_CALLS = {Target.NAME, Target.NO_ARGUMENTS, Target.CALLS, Target.BEFORE, Target.AFTER, Target.SPELLING}
# These change how the rest of the reply is written or read, so they could hide the fault of two other mutations.
_DOMINANT = {Target.SLIP, Target.API, Target.OPTIONS, Target.NESTED, Target.JOINED, Target.ESCAPES}
_PAIRED_BY_CHOICE = {Target.CHUNKS, Target.CALLS, Target.SPELLING}  # The others are paired by name.
_MOST_VALUES = 5
_TRIES = 3  # Choices that are tried for a pair, before the pair counts as impossible.

Group = list[Mutation]  # In a pair, any one of these choices is enough.


class Corpus:
    def __init__(self, format: Format, seed: int) -> None:
        self.format, self._seed, self._random, self._numbers = format, seed, Random(seed), count(1)
        self.generation = RecipeWriter(format).generation
        self.mutations: dict[str, Group] = {}
        self._places = count(1)
        self._texts: set[tuple[str | None, str | None]] = set()
        self.add(all_mutations(format.spec, self._random))

    def add(self, mutations: Iterable[Mutation]) -> None:
        """Add the mutations that apply to the format. Each gets the first of its contexts in which it applies."""
        for mutation in mutations:
            for context in mutation.contexts:
                if generation := self.generation(Recipe((*context, mutation))):
                    text = generation.raw, generation.request.prompt
                    if mutation.target is not Target.SLIP or text not in self._texts:  # Two slips can give one text.
                        kept = mutation._replace(contexts=(context,), place=next(self._places))
                        self.mutations.setdefault(mutation.name, []).append(kept)
                    self._texts.add(text)
                    break

    def remove(self, target: Target) -> None:
        """Remove the mutations that have this target, or that need a mutation with this target."""
        for name, group in list(self.mutations.items()):
            group[:] = [one for one in group if all(each.target is not target for each in (one, *one.contexts[0]))]
            if not group:
                del self.mutations[name]

    def of_target(self, target: Target) -> list[Mutation]:
        return [mutation for group in self.mutations.values() for mutation in group if mutation.target is target]

    def plain_recipes(self) -> list[Recipe]:
        """List the simplest reply in each spelling, without reasoning and then with reasoning."""
        reasonings = [(), *((mutation,) for mutation in self.of_target(Target.REASONING)[:1])]
        spellings = [(), *((mutation,) for mutation in self.of_target(Target.SPELLING))]
        return [Recipe((), id="plain", base_mutations=one + other) for one in reasonings for other in spellings]

    def singles(self) -> Iterator[Recipe]:
        """Yield each choice of each mutation, as the last of its recipe. Every first choice comes before the others."""
        groups = self._random.sample(list(self.mutations.values()), len(self.mutations))
        for mutation in filter(None, chain.from_iterable(zip_longest(*groups))):
            yield Recipe((*mutation.contexts[0], mutation), id=self._next_id())

    def _pairs(self, mutations: Sequence[Mutation]) -> Iterator[Recipe]:
        """Yield recipes that hold every possible pair of the mutations. A slip is paired only with ordinary ones."""
        ordinary = [mutation for mutation in mutations if mutation.target not in _DOMINANT]
        yield from self._covering(_groups(ordinary, _PAIRED_BY_CHOICE))
        groups, dominant = _groups(ordinary), _groups(each for each in mutations if each.target in _DOMINANT)
        for lead in dominant:
            yield from self._covering(groups, lead)
        for one, other in combinations((group for group in dominant if group[0].target is not Target.SLIP), 2):
            yield from self._covering([other], one)

    def recipes(self, mutations: Sequence[Mutation], *, is_endless: bool) -> Iterator[Recipe]:
        """Yield the pairs. If endless, then repeat them with random choices and words, where those go together."""
        batch = []
        for recipe in self._pairs(mutations):
            batch.append(recipe)
            yield recipe
        groups = {group[0].name: group for group in _groups(mutations)}
        for recipe in cycle(batch if is_endless else ()):
            choices = tuple(self._random.choice(groups.get(each.name, [each])) for each in recipe.mutations)
            yield Recipe(choices, self._random.randrange(1, 2**32), self._next_id())

    def generations(self, *, is_endless: bool = True) -> Iterator[tuple[Recipe, Generation]]:
        mutations = list(chain.from_iterable(self.mutations.values()))
        for recipe in chain(self.singles(), self.recipes(mutations, is_endless=is_endless)):
            if generation := self.generation(recipe):
                yield recipe, generation

    __iter__ = generations

    def _next_id(self) -> str:
        return f"{self._seed}-{next(self._numbers)}"

    def _covering(self, groups: list[Group], lead: Group | None = None) -> Iterator[Recipe]:
        """Cover each pair of groups, or with a `lead` each pair of the lead and a group. The search is greedy."""
        groups = self._random.sample(groups, len(groups)) + ([lead] if lead else [])
        turns = [cycle(self._random.sample(group, len(group))) for group in groups]
        places = range(len(groups))
        missing = {one: set() if lead else set(places) - {one} for one in places}
        if lead:
            missing = {one: {places[-1]} for one in places} | {places[-1]: set(places[:-1])}
        for first in reversed(places):
            while missing[first]:
                second = min(missing[first])
                members = {first, second}
                wording = 0 if lead else self._random.randrange(1, 2**32)  # Short words make the many leads faster.
                starts = (Recipe((), wording) for _ in range(_TRIES))
                tries = (self._extended(start, next(turns[first]), next(turns[second])) for start in starts)
                if recipe := next(filter(None, tries), None):
                    for place in sorted(places, key=lambda place: -len(missing[place] & members)):
                        is_useful = place not in members and missing[place] & members
                        if is_useful and (larger := self._extended(recipe, next(turns[place]))):
                            recipe = larger
                            members.add(place)
                    yield recipe._replace(id=self._next_id())
                for member in members:
                    missing[member] -= members

    def _extended(self, recipe: Recipe, *new: Mutation) -> Recipe | None:
        """Add mutations, and those of their contexts that the recipe lacks. Return None if they do not go together."""
        mutations = list(recipe.mutations)
        for mutation in new:
            if not _fits(mutation, mutations):
                return None
            mutations.append(mutation)
        for needed in (each for mutation in new for each in mutation.contexts[0]):
            if _fits(needed, mutations):
                mutations.append(needed)
        recipe = recipe._replace(mutations=tuple(mutations))
        return recipe if self.generation(recipe) else None


def _groups(mutations: Iterable[Mutation], by_choice: Iterable[Target] = ()) -> list[Group]:
    groups: dict[object, Group] = defaultdict(list)
    for mutation in mutations:
        groups[(mutation.name, mutation.choice) if mutation.target in by_choice else mutation.name].append(mutation)
    return list(groups.values())


def _fits(mutation: Mutation, others: Sequence[Mutation]) -> bool:
    same = [other.name for other in others if other.target is mutation.target]
    targets = {mutation.target, *(other.target for other in others)}
    return not (
        (same and (mutation.target is not Target.VALUE or mutation.name in same or len(same) == _MOST_VALUES))
        or (Target.ANSWER in targets and targets & (_OF_CALLS | _OF_ARGUMENTS))
        or (Target.NO_ARGUMENTS in targets and targets & _OF_ARGUMENTS)
    )
