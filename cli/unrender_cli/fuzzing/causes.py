"""Runs a parser on a corpus, and finds the fewest and simplest mutations that cause each failure."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, tee
from string import punctuation
from typing import NamedTuple

from unrender_cli.backends.contract import FINISH_WITH_TEXT, Backend
from unrender_cli.diffing.discrepancies import Comparison, DiffCounts, Discrepancy, run_all
from unrender_cli.fuzzing import mutations
from unrender_cli.fuzzing.corpus import Corpus
from unrender_cli.fuzzing.mutations import Mutation, Target
from unrender_cli.fuzzing.recipes import Recipe
from unrender_cli.parsing.chunking import Chunker
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import Pipeline

_PYTHON_LITERALS = "Python's literals, which the template writes"


class Failed(NamedTuple):
    recipe: Recipe
    discrepancy: Discrepancy
    shared_name: str = ""  # Names a cause that several mutations have in common.

    @property
    def mode(self) -> tuple[bool, bool]:
        return _mode(self.discrepancy)

    @property
    def name(self) -> str:
        return (self.shared_name or str(self.recipe)) + (f" + {FINISH_WITH_TEXT}" if self.mode[1] else "")

    def explains(self, other: "Failed") -> bool:
        """Test whether the other failure has this cause. A parser that fails whole usually fails in a stream too."""
        if self.shared_name or other.shared_name:
            return self.shared_name == other.shared_name and self.mode <= other.mode
        return self.recipe.names <= other.recipe.names and self.mode == other.mode


def _mode(discrepancy: Discrepancy) -> tuple[bool, bool]:
    last = discrepancy.outcomes[-1]
    return last.streamed, last.finishes_with_text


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
    _general: set[tuple[tuple[bool, bool], str]] = field(default_factory=set)  # How the plainest reply fails.
    _results: dict[str, Discrepancy | None] = field(default_factory=dict)

    def causes(self, count: int | None) -> list[Failed]:
        """Return the smallest case of each cause, the strict ones first. Only mutations that pass alone are paired."""
        self._choose_base()
        self._fit_corpus_to_parser()
        singles, passed, failures = list(islice(self.corpus.singles(), count)), [], []
        for recipe, comparison in self._run(singles):
            if fault := self._fault(self.counts.add(comparison)):
                failures.append(Failed(recipe, fault))
            elif comparison.is_comparable:
                passed.append(recipe.mutations[-1])
        for failed in sorted(failures, key=self._complexity):
            self._add(self._shrunk(failed))
        pairs = self.corpus.recipes(passed, is_endless=count is not None)
        comparisons = self._run(islice(pairs, count and count - len(singles)))
        faults = ((recipe, self._fault(self.counts.add(comparison))) for recipe, comparison in comparisons)
        self._explain([Failed(recipe, fault) for recipe, fault in faults if fault])
        return sorted(self._causes, key=lambda cause: (not cause.recipe.is_strict, *self._complexity(cause)))

    def _choose_base(self) -> None:
        """Report a failure of the plainest reply, and keep that failure from hiding the others."""
        plain = self.corpus.plain_recipes()
        if not (failed := self._failure(plain[0])):
            return
        self._causes.append(failed)
        passing = (
            recipe for recipe, run in self._run(plain) if run.is_comparable and not self._fault(run.discrepancies())
        )
        if variant := next(passing, None):
            self._base = variant.base_mutations
        else:
            for _, comparison in self._run(plain[:1]):
                self._general = {(_mode(each), kind) for each in comparison.discrepancies() for kind in each.kinds}
        self._results.clear()

    def _fit_corpus_to_parser(self) -> None:
        """Leave reasoning out for a parser that has none, and add the plain JSON that a forced call may have to be."""
        corpus = self.corpus
        reasoning = [*corpus.of_target(Target.REASONING)[:1], *corpus.of_target(Target.OPENED)]
        runs = self._run(Recipe((*each.contexts[0], each)) for each in reasoning)
        messages = [outcome.message for _, run in runs for outcome in run.outcomes[1:] if outcome.message]
        if messages and not any(message.reasoning for message in messages):
            self.notes.append("this parser finds no reasoning in the format at all, so reasoning was not tested")
            corpus.mutations = {
                name: kept
                for name, group in corpus.mutations.items()
                if (
                    kept := [
                        one for one in group if all(m.target is not Target.REASONING for m in (one, *one.contexts[0]))
                    ]
                )
            }
        for name, forced in mutations.FORCED_JSON.items():
            for _, run in self._run([Recipe((forced,))]):
                if run.is_comparable and not any(
                    each.counts(False) and not each.chunks for each in run.discrepancies()
                ):
                    corpus.add([forced])
                    # This server expects JSON, so its grammar normally prevents the markup.
                    corpus.mutations[name] = [each._replace(is_strict=False) for each in corpus.mutations[name]]

    def _explain(self, pending: list[Failed]) -> None:
        """Find the causes of failed combinations. Each runs again without its cause, which could hide another."""
        known: list[Failed] = []
        while pending:
            remainders = []
            for failed in sorted(pending, key=self._complexity):
                if not (cause := next((cause for cause in known if cause.explains(failed)), None)):
                    self._add(cause := self._shrunk(failed))
                    known.append(cause := cause._replace(shared_name=""))
                shared = [each for each in failed.recipe.mutations if each.name in cause.recipe.names]
                remainders += (
                    [failed.recipe.without(min(shared, key=lambda each: each.target.value).name)] if shared else []
                )
            pending = list(self._failures(remainders))

    def _add(self, cause: Failed) -> None:
        if cause.recipe.mutations and not any(
            other.recipe.mutations and other.explains(cause) for other in self._causes
        ):
            self._causes.append(cause)

    def _complexity(self, failed: Failed) -> tuple[int, list[int], int, str]:
        used = failed.recipe.mutations
        choices = ([each.choice for each in self.corpus.mutations.get(one.name, ())] for one in used)
        places = (each.index(one.choice) for one, each in zip(used, choices, strict=True) if one.choice in each)
        return len(used), sorted(each.target.value for each in used), sum(places), failed.name

    def _run(self, recipes: Iterable[Recipe]) -> Iterator[tuple[Recipe, Comparison]]:
        """Run the recipes that have a generation."""
        based = (recipe._replace(base_mutations=recipe.base_mutations or self._base) for recipe in recipes)
        made, again = tee((recipe, done) for recipe in based if (done := self.corpus.generation(recipe)))
        cases = (Parsed(self.pipeline, generation) for _, generation in made)
        for comparison, (recipe, _) in zip(
            run_all(cases, self.backends, self.cut, both_endings=True), again, strict=True
        ):
            self._results[_key(recipe)] = self._fault(comparison.discrepancies())
            yield recipe, comparison

    def _fault(self, discrepancies: Iterable[Discrepancy]) -> Discrepancy | None:
        counted = (each for each in discrepancies if each.counts(self.counts.strict))
        return next((each for each in counted if (_mode(each), each.kinds[0]) not in self._general), None)

    def _failures(self, recipes: Iterable[Recipe]) -> Iterator[Failed]:
        """Yield the recipes that fail. No recipe is run twice."""
        new = []
        for recipe in recipes:
            if (key := _key(recipe)) not in self._results:
                new.append(recipe)
            elif fault := self._results[key]:
                yield Failed(recipe, fault)
        yield from (Failed(recipe, fault) for recipe, _ in self._run(new) if (fault := self._results[_key(recipe)]))

    def _failure(self, recipe: Recipe) -> Failed | None:
        return next(self._failures([recipe]), None)

    def _shrunk(self, failed: Failed) -> Failed:
        """Shrink the recipe and not the text, so that the right answer stays known."""
        while simpler := next((f for f in self._failures(self._simpler(failed.recipe)) if f.mode <= failed.mode), None):
            failed = simpler
        alike = (f for f in self._failures(_with_one_character(failed.recipe)) if f.mode == failed.mode)
        failed = next((f for f in alike if f.discrepancy.kinds[0] == failed.discrepancy.kinds[0]), failed)
        as_json = failed.recipe._replace(mutations=(*failed.recipe.mutations, mutations.JSON_LITERALS))
        if failed.recipe.is_strict and any(
            run.is_comparable and not self._fault(run.discrepancies()) for _, run in self._run([as_json])
        ):
            return failed._replace(shared_name=_PYTHON_LITERALS)
        return failed

    def _simpler(self, recipe: Recipe) -> Iterator[Recipe]:
        yield from (recipe.without(mutation.name) for mutation in recipe.mutations)
        if recipe.wording:
            yield recipe._replace(wording=0)
        for mutation in recipe.mutations:
            choices = self.corpus.mutations.get(mutation.name, [])
            place = next((place for place, each in enumerate(choices) if each is mutation), 0)
            yield from (recipe.replacing(mutation, simpler) for simpler in choices[:place])
            if mutation.target is Target.VALUE and len(recipe.mutations) > 1:  # It may only be needed as a neighbour.
                if all(each.target is not Target.NEIGHBOURS for each in recipe.mutations):
                    yield from (recipe.replacing(mutation, each) for each in self.corpus.of_target(Target.NEIGHBOURS))


def _key(recipe: Recipe) -> str:
    return repr([recipe.wording, *((each.name, each.choice) for each in recipe.mutations)])


def _with_one_character(recipe: Recipe) -> Iterator[Recipe]:
    """Reduce an unusual string to one of its punctuation marks, since many strings can fail on the same mark."""
    for mutation in recipe.mutations:
        if mutation.target is Target.VALUE and isinstance(text := mutation.choice.value, str):
            for mark in dict.fromkeys(character for character in text if character in punctuation):
                yield recipe.replacing(mutation, mutations.string_with(mark))
