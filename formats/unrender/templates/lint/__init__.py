"""Finds what is wrong with a chat template, by rendering small conversations that differ in one thing."""

from typing import NamedTuple

from unrender.errors import TemplateError
from unrender.format import Format
from unrender.templates.derive import derive
from unrender.templates.lint.boundaries import boundary_flaws
from unrender.templates.lint.calls import call_flaws, first_call_flaw, value_flaws
from unrender.templates.lint.conversations import Conversations, Flaw, Shape
from unrender.templates.lint.history import history_flaws
from unrender.templates.lint.messages import message_flaws, text_part_flaws
from unrender.templates.lint.thinking import thinking_flaw
from unrender.templates.lint.tools import tool_flaws
from unrender.templates.turns import Turns

__all__ = ["Flaw", "Linted", "Shape", "lint"]


class Linted(NamedTuple):
    flaws: list[Flaw]
    not_checked: list[str]


def lint(turns: Turns) -> Linted:
    conversations, not_checked = Conversations(turns), []
    no_call = first_call_flaw(conversations)
    flaws = [*message_flaws(conversations), *tool_flaws(conversations, no_call)]
    if no_call:
        not_checked.append("arguments, results and parallel calls: the template does not write tool calls")
    else:
        flaws += call_flaws(conversations)
        if format := _format(turns):
            flaws += value_flaws(conversations, format)
        else:
            not_checked.append("argument values: unrender cannot parse these calls, and `unrender derive` says why")
    for check in (text_part_flaws, boundary_flaws, history_flaws):
        flaws += check(conversations, has_calls=not no_call)
    flaws.append(thinking_flaw(conversations, has_calls=not no_call))
    return Linted(_one_for_each_error([flaw for flaw in flaws if flaw]), not_checked)


def _format(turns: Turns) -> Format | None:
    try:
        return derive(turns).format if turns.max_calls else None
    except TemplateError:
        return None


def _one_for_each_error(flaws: list[Flaw]) -> list[Flaw]:
    """Drop a flaw if a request that every server passes on already raised the same error at the same line."""
    kept, errors = [], set()
    for flaw in flaws:
        if (flaw.error, flaw.line) not in errors:
            kept.append(flaw)
        if flaw.error and not flaw.shapes:
            errors.add((flaw.error, flaw.line))
    return kept
