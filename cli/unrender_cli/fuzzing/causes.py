"""Runs a parser on a corpus, and finds the fewest and simplest mutations that cause each failure."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, tee
from string import punctuation

from unrender_cli.backends.contract import Backend, Failure
from unrender_cli.diffing.discrepancies import Comparison, DiffCounts, Discrepancy, prefetched, run
from unrender_cli.fuzzing import mutations
from unrender_cli.fuzzing.corpus import Corpus
from unrender_cli.fuzzing.merging import Cause, Failed, Mode, merged, mode_of
from unrender_cli.fuzzing.mutations import Mutation, Target
from unrender_cli.fuzzing.recipes import Recipe
from unrender_cli.parsing.chunking import Chunker
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import Pipeline

_PYTHON_LITERALS = "Python's literals, which the template writes"
# A grammar may forbid slips and text, but it must allow every valid call.
_MUST_BE_ALLOWED = {Target.VALUE, Target.NAME, Target.KEY, Target.NO_ARGUMENTS, Target.CALLS}
_ENOUGH_VALUES = 2  # If this many values fail alike in one context, the context is taken to fail with others too.


@dataclass
class CauseFinder:
    """Finds the causes of a parser's failures. `counts` covers the corpus, but not the smaller cases."""

    corpus: Corpus
    pipeline: Pipeline
    backends: Sequence[Backend]
    cut: Chunker
    counts: DiffCounts
    notes: list[str] = field(default_factory=list)
    _base: tuple[Mutation, ...] = ()
    _causes: list[Failed] = field(default_factory=list)
    _general: set[tuple[Mode, str]] = field(default_factory=set)  # How the plainest reply fails.
    _results: dict[str, Discrepancy | None] = field(default_factory=dict)

    def causes(self, count: int | None) -> list[Cause]:
        """Return the smallest case of each cause, the strict ones first. Only mutations that pass alone are paired."""
        self._choose_base()
        self._leave_out_unknown_reasoning()
        self._add_forced_json()
        singles, passed, failures = list(islice(self.corpus.singles(), count)), [], []
        forbidden: list[Failed] = []
        for recipe, comparison in self._run(singles):
            if fault := self._fault(found := self.counts.add(comparison)):
                failures.append(Failed(recipe, fault))
            elif comparison.is_comparable:
                passed.append(recipe.mutations[-1])
            elif recipe.mutations[-1].target in _MUST_BE_ALLOWED:
                forbidden += (Failed(recipe, each) for each in found if each.kinds == [Failure.CONSTRAINED])
        self._causes += map(self._shrunk, failures)
        if any(mutation.target is Target.VALUE for mutation in passed):  # Otherwise the grammar forbids every call.
            self._causes += forbidden
        pairs = self.corpus.recipes(passed, is_endless=count is not None)
        comparisons = self._run(pairs, count and count - len(singles))
        faults = ((recipe, self._fault(self.counts.add(comparison))) for recipe, comparison in comparisons)
        self._find_causes_of_pairs([Failed(recipe, fault) for recipe, fault in faults if fault])
        return merged(sorted(self._causes, key=self._complexity))

    def _choose_base(self) -> None:
        """Report a failure of the plainest reply, and keep that failure from hiding the others."""
        plain = self.corpus.plain_recipes()
        if not (failed := next(self._failures(plain[:1]), None)):
            return
        self._causes.append(failed)
        if variant := next(self._passing(plain), None):
            self._base = variant.base_mutations
        else:
            for _, comparison in self._run(plain[:1]):
                self._general = {(mode_of(each), kind) for each in comparison.discrepancies() for kind in each.kinds}
        self._results.clear()

    def _leave_out_unknown_reasoning(self) -> None:
        """Do not test reasoning if the parser finds none at all."""
        reasoning = [*self.corpus.of_target(Target.REASONING)[:1], *self.corpus.of_target(Target.OPENED)]
        runs = self._run(Recipe((*each.contexts[0], each)) for each in reasoning)
        messages = [outcome.message for _, tried in runs for outcome in tried.outcomes[1:] if outcome.message]
        if messages and not any(message.reasoning for message in messages):
            self.notes.append("this parser does not separate reasoning for this format, so reasoning was not tested")
            self.corpus.remove(Target.REASONING)

    def _add_forced_json(self) -> None:
        """Add the plain JSON that a forced call may have to be, if the parser reads it without streaming."""
        corpus = self.corpus
        for name, forced in mutations.FORCED_JSON:
            for _, tried in self._run([Recipe((forced,))]):
                fails = any(each.counts(strict=False) and not each.chunks for each in tried.discrepancies())
                if tried.is_comparable and not fails:
                    corpus.add([forced])
                    # This server expects JSON, so its grammar normally prevents the markup.
                    corpus.mutations[name] = [each._replace(is_strict=False) for each in corpus.mutations[name]]

    def _find_causes_of_pairs(self, pending: list[Failed]) -> None:
        """Find the causes of failed combinations. Each runs again without its cause, which could hide another."""
        known: list[Failed] = []
        while pending:
            remainders = []
            for failed in sorted(pending, key=self._complexity):
                if not (names := _known_cause(failed, known)):
                    known.append(cause := self._shrunk(failed))
                    names = cause.recipe.names
                shared = [each for each in failed.recipe.mutations if each.name in names]
                if shared and not failed.mode.finishes_with_text:  # That run is the last, so it hides no other fault.
                    remainders.append(failed.recipe.without(min(shared, key=lambda each: each.target.value).name))
            pending = list(self._failures(remainders))
        self._causes += (cause for cause in known if cause.recipe.mutations)

    def _complexity(self, failed: Failed) -> tuple[bool, bool, int, list[int]]:
        """Order cases: strict ones first, then those with a plain request, and then as the mutations are listed."""
        used = failed.recipe.mutations
        has_request = any(each.target.value >= Target.TOOLS.value for each in used)
        return not failed.recipe.is_strict, has_request, len(used), sorted(each.place for each in used)

    def _run(self, recipes: Iterable[Recipe], limit: int | None = None) -> Iterator[tuple[Recipe, Comparison]]:
        """Run the recipes that have a generation, up to `limit` of them."""
        based = (recipe._replace(base_mutations=recipe.base_mutations or self._base) for recipe in recipes)
        made, again = tee(islice(((each, done) for each in based if (done := self.corpus.generation(each))), limit))
        cases = (Parsed(self.pipeline, generation) for _, generation in made)
        for case, (recipe, _) in zip(prefetched(cases, self.backends, self.cut), again, strict=True):
            # Combinations with a slip are half of all runs, so they are streamed with only one ending.
            is_large_slip = len(recipe.mutations) > 2 and any(each.target is Target.SLIP for each in recipe.mutations)
            comparison = run(case, self.backends, self.cut, both_endings=not is_large_slip)
            self._results[_key(recipe)] = self._fault(comparison.discrepancies())
            yield recipe, comparison

    def _fault(self, discrepancies: Iterable[Discrepancy]) -> Discrepancy | None:
        counted = (each for each in discrepancies if each.counts(self.counts.strict))
        return next((each for each in counted if (mode_of(each), each.kinds[0]) not in self._general), None)

    def _passing(self, recipes: Iterable[Recipe]) -> Iterator[Recipe]:
        runs = self._run(recipes)
        return (recipe for recipe, tried in runs if tried.is_comparable and not self._fault(tried.discrepancies()))

    def _failures(self, recipes: Iterable[Recipe]) -> Iterator[Failed]:
        """Yield the recipes that fail. No recipe is run twice."""
        new = []
        for recipe in recipes:
            if (key := _key(recipe)) not in self._results:
                new.append(recipe)
            elif fault := self._results[key]:
                yield Failed(recipe, fault)
        yield from (Failed(recipe, fault) for recipe, _ in self._run(new) if (fault := self._results[_key(recipe)]))

    def _shrunk(self, failed: Failed) -> Failed:
        """Shrink the recipe and not the text, so that the right answer stays known."""
        for mutation in failed.recipe.mutations[::-1]:  # The first ones are the pair that the recipe was made for.
            failed = self._first_like(failed, [failed.recipe.without(mutation.name)]) or failed
        while simpler := self._first_like(failed, self._simpler(failed.recipe)):
            failed = simpler
        shorter = self._failures(_with_one_character(failed.recipe))
        failed = next((other for other in shorter if other.symptom == failed.symptom), failed)
        as_json = failed.recipe._replace(mutations=(*failed.recipe.mutations, mutations.JSON_LITERALS))
        if failed.recipe.is_strict and any(self._passing([as_json])):
            return failed._replace(shared_name=_PYTHON_LITERALS)
        return failed

    def _first_like(self, failed: Failed, recipes: Iterable[Recipe]) -> Failed | None:
        """Return the first recipe that fails in the same mode or a simpler one."""
        return next((other for other in self._failures(recipes) if other.mode <= failed.mode), None)

    def _simpler(self, recipe: Recipe) -> Iterator[Recipe]:
        yield from (recipe.without(mutation.name) for mutation in recipe.mutations)
        if recipe.wording:
            yield recipe._replace(wording=0)
        targets = [mutation.target for mutation in recipe.mutations]
        if len(targets) == 1 and not recipe.wording:  # Each choice runs alone anyway.
            return
        may_need_neighbour = Target.NEIGHBOURS not in targets
        for mutation in recipe.mutations:
            choices = self.corpus.mutations.get(mutation.name, [])
            if mutation.target is Target.REASONING:  # An empty block may fail only because it is reasoning.
                choices = self.corpus.of_target(Target.REASONING)
            yield from (recipe.replacing(mutation, each) for each in choices if each.place < mutation.place)
            if mutation.target is Target.VALUE and may_need_neighbour:  # Any further argument may fail in the same way.
                yield from (recipe.replacing(mutation, each) for each in self.corpus.of_target(Target.NEIGHBOURS))


def _known_cause(failed: Failed, known: list[Failed]) -> set[str]:
    """Return the names of the mutations that are known to cause this failure, if there are any."""
    for cause in known:
        if cause.mode <= failed.mode and cause.recipe.names <= failed.recipe.names:
            return cause.recipe.names
    contexts = [cause.context for cause in known if cause.symptom == failed.symptom]
    for context in contexts:
        if context and context <= failed.context and contexts.count(context) >= _ENOUGH_VALUES:
            return context
    return set()


def _key(recipe: Recipe) -> str:
    return repr([recipe.wording, *((each.name, each.choice) for each in recipe.mutations)])


def _with_one_character(recipe: Recipe) -> Iterator[Recipe]:
    """Reduce an unusual string to one of its punctuation marks, since many strings can fail on the same mark."""
    for mutation in recipe.mutations:
        if mutation.target is Target.VALUE and isinstance(text := mutation.choice.value, str):
            for mark in dict.fromkeys(character for character in text if character in punctuation):
                yield recipe.replacing(mutation, mutations.string_with(mark))
