"""Merges the smallest failing cases that probably show one fault."""

from collections.abc import Iterable
from typing import NamedTuple

from unrender_cli.backends.contract import FINISH_WITH_TEXT
from unrender_cli.diffing.discrepancies import Discrepancy
from unrender_cli.fuzzing.mutations import Target
from unrender_cli.fuzzing.recipes import Recipe


class Mode(NamedTuple):
    """How the text was parsed. A simpler mode sorts first."""

    streamed: bool
    finishes_with_text: bool


def mode_of(discrepancy: Discrepancy) -> Mode:
    last = discrepancy.outcomes[-1]
    return Mode(last.streamed, last.finishes_with_text)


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
        name = self.shared_name or str(self.recipe)
        return f"{name} + {FINISH_WITH_TEXT}" if self.mode.finishes_with_text else name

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
    one, other = first.discrepancy, second.discrepancy
    if first.recipe.names <= second.recipe.names and (first.mode == second.mode or one.kinds[0] == other.kinds[0]):
        return True
    is_same_text = one.case.generation.raw == other.case.generation.raw
    if is_same_text and one.differences and one.differences == other.differences:
        return True  # Only the schema or the request differs, and the result is the same.
    if not (first.context and second.context and first.values and second.values):
        return False
    # One value fails in several contexts, or several values fail alike in one context.
    is_same_value = first.values == second.values and first.recipe.is_strict
    return is_same_value or (first.context == second.context and first.symptom == second.symptom)
