"""Merges the smallest failing cases that probably show one fault."""

from collections.abc import Iterable
from typing import NamedTuple

from unrender_cli.backends.contract import FINISH_WITH_TEXT
from unrender_cli.diffing.discrepancies import Discrepancy
from unrender_cli.fuzzing.mutations import Target
from unrender_cli.fuzzing.recipes import Recipe

Mode = tuple[bool, bool]  # Whether the text was streamed, and whether the finish came with the last chunk.


def mode_of(discrepancy: Discrepancy) -> Mode:
    last = discrepancy.outcomes[-1]
    return last.streamed, last.finishes_with_text


class Failed(NamedTuple):
    recipe: Recipe
    discrepancy: Discrepancy
    shared_name: str = ""  # Names a cause that several mutations have in common.

    @property
    def mode(self) -> Mode:
        return mode_of(self.discrepancy)

    @property
    def symptom(self) -> tuple[Mode, str]:
        return self.mode, self.discrepancy.kinds[0]

    @property
    def name(self) -> str:
        return (self.shared_name or str(self.recipe)) + (f" + {FINISH_WITH_TEXT}" if self.mode[1] else "")

    @property
    def values(self) -> set[str]:
        """The names of the mutations that change a value."""
        return {each.name for each in self.recipe.mutations if each.target in (Target.VALUE, Target.NESTED)}

    @property
    def context(self) -> set[str]:
        return self.recipe.names - self.values


class Cause(NamedTuple):
    case: Failed
    others: list[Failed]  # Other cases that seem to have the same cause.


def merged(cases: Iterable[Failed]) -> list[Cause]:
    """Put each case under the first earlier case that has the same cause."""
    causes: list[Cause] = []
    for case in cases:
        for first, others in causes:
            if any(_have_one_cause(each, case) for each in (first, *others)):
                if all(each.recipe.mutations != case.recipe.mutations for each in (first, *others)):
                    others.append(case)
                break
        else:
            causes.append(Cause(case, []))
    return causes


def _have_one_cause(first: Failed, second: Failed) -> bool:
    if first.shared_name or second.shared_name or not first.recipe.mutations:
        return first.shared_name == second.shared_name != ""
    if first.recipe.names <= second.recipe.names and (
        first.mode == second.mode or first.symptom[1] == second.symptom[1]
    ):
        return True
    one, other = first.discrepancy, second.discrepancy
    if (
        one.case.generation.raw == other.case.generation.raw
        and one.differences
        and one.differences == other.differences
    ):
        return True  # Only the schema or the request differs, and the result is the same.
    if not (first.context and second.context and first.values and second.values):
        return False
    # One value fails in several contexts, or several values fail alike in one context.
    is_same_value = first.values == second.values and first.recipe.is_strict
    return is_same_value or (first.context == second.context and first.symptom == second.symptom)
