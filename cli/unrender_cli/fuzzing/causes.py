"""Runs a parser on a corpus, and finds the fewest and simplest mutations that cause each failure."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, tee
from typing import NamedTuple

from unrender_cli.backends.contract import Backend
from unrender_cli.diffing.discrepancies import DiffCounts, Discrepancy, run_all
from unrender_cli.fuzzing.corpus import Corpus, Recipe
from unrender_cli.parsing.chunking import Chunker
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import Pipeline


class Failed(NamedTuple):
    recipe: Recipe
    discrepancy: Discrepancy

    def fails_like(self, other: "Failed") -> bool:
        """Compare the mode of failure. A failure with no mutation must also match in kind, or it would hide others."""
        own, others = self.discrepancy, other.discrepancy
        is_same_way = (own.chunks is None) == (others.chunks is None)
        return is_same_way and (bool(self.recipe.mutations) or own.kinds[0] == others.kinds[0])

    def explains(self, other: "Failed") -> bool:
        return self.recipe.names <= other.recipe.names and self.fails_like(other)


@dataclass
class CauseFinder:
    """Finds the causes of a parser's failures. `counts` covers the corpus, but not the smaller cases."""

    corpus: Corpus
    pipeline: Pipeline
    backends: Sequence[Backend]
    cut: Chunker
    counts: DiffCounts
    first_failure: str = ""  # Why the parser could not be run on one of the generations.

    def causes(self, count: int) -> Iterator[Failed]:
        """Yield each cause's smallest case. Failures are rerun without a known cause, since it can hide another."""
        plain = self.corpus.plain_recipes()
        plain_failures = {failed.recipe: failed for failed in self._failures(plain)}
        base_mutations = next((recipe.base_mutations for recipe in plain if recipe not in plain_failures), ())
        if base_mutations:  # The simplest reply fails and a variant passes, so use the variant as the base.
            yield plain_failures[plain[0]]
        recipes = (recipe._replace(base_mutations=base_mutations) for recipe, _ in islice(self.corpus, count))
        known: list[Failed] = []
        pending = list(self._failures(recipes, is_counted=True))
        while pending:
            remainders = []
            for failed in sorted(pending, key=lambda failed: len(failed.recipe.mutations)):
                cause = next((cause for cause in known if cause.explains(failed)), None) or self._shrunk(failed)
                if not any(other.explains(cause) for other in known):
                    known.append(cause)
                    yield cause
                if cause.recipe.mutations and cause.recipe.names < failed.recipe.names:
                    remainders.append(failed.recipe.without(cause.recipe.names))
            pending = list(self._failures(remainders))

    def _failures(self, recipes: Iterable[Recipe], is_counted: bool = False) -> Iterator[Failed]:
        """Yield the recipes that fail. Ambiguous recipes are skipped."""
        made, again = tee((recipe, done) for recipe in recipes if (done := self.corpus.generation(recipe)))
        comparisons = run_all((Parsed(self.pipeline, generation) for _, generation in made), self.backends, self.cut)
        for comparison, (recipe, _) in zip(comparisons, again, strict=True):
            found = self.counts.add(comparison) if is_counted else comparison.discrepancies()
            if fault := next((each for each in found if each.counts(self.counts.strict)), None):
                yield Failed(recipe, fault)
            elif is_counted and not self.first_failure:
                self.first_failure = next((each.error for each in comparison.outcomes if each.failure), "")

    def _shrunk(self, failed: Failed) -> Failed:
        """Shrink the recipe and not the text, so that the right answer stays known."""
        while simpler := next((f for f in self._failures(self._simpler(failed.recipe)) if f.fails_like(failed)), None):
            failed = simpler
        return failed

    def _simpler(self, recipe: Recipe) -> Iterator[Recipe]:
        yield from (recipe.without({mutation.name}) for mutation in recipe.mutations)
        if recipe.wording:
            yield recipe._replace(wording=0)
        for mutation in recipe.mutations:
            choices = self.corpus.mutations[mutation.name]
            for simpler in choices[: [each is mutation for each in choices].index(True)]:
                yield recipe._replace(
                    mutations=tuple(simpler if each is mutation else each for each in recipe.mutations)
                )
