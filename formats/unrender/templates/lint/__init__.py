"""Finds what is wrong with a chat template, by rendering small conversations that differ in one thing."""

from typing import NamedTuple

from unrender.errors import TemplateError
from unrender.format import Format
from unrender.templates.derive import derive
from unrender.templates.lint.calls import call_flaws, first_call_flaw, value_flaws
from unrender.templates.lint.conversations import Conversations, Flaw
from unrender.templates.lint.history import history_flaws
from unrender.templates.lint.tools import message_flaws, tool_flaws
from unrender.templates.turns import Turns
from unrender.writing.turn import has_unmarked_calls

__all__ = ["Flaw", "Linted", "lint"]


class Linted(NamedTuple):
    flaws: list[Flaw]
    not_checked: list[str]


def lint(turns: Turns) -> Linted:
    conversations, not_checked = Conversations(turns), []
    no_call = first_call_flaw(conversations)
    flaws = [*message_flaws(conversations), *tool_flaws(conversations), no_call]
    if no_call:
        not_checked.append("arguments, results and parallel calls: the template writes no call")
    elif format := _format(turns):
        has_markers = not has_unmarked_calls(format.spec)
        flaws += [*call_flaws(conversations, has_markers), *value_flaws(conversations, format)]
    else:
        flaws += call_flaws(conversations, has_markers=True)
        not_checked.append("whether values survive: no spec reads these calls, which `unrender derive` shows")
    flaws += history_flaws(conversations, has_calls=not no_call)
    return Linted([flaw for flaw in flaws if flaw], not_checked)


def _format(turns: Turns) -> Format | None:
    try:
        return derive(turns).format if turns.max_calls else None
    except TemplateError:
        return None
