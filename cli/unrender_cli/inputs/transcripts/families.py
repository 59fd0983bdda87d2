"""The role markers in families.toml, and the turns that they cut a text into."""

import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from unrender.text.end_tokens import EndTokens
from unrender.text.markers import any_of, is_mention

with open(os.path.join(os.path.dirname(__file__), "families.toml"), "rb") as file:
    DATA = tomllib.load(file)

_START = re.compile(rf"\s*+(?:({any_of(DATA['start'])})\s*+)*+")
_NAMED_GROUP = re.compile(r"\(\?P<\w+>")


class Opener(NamedTuple):
    open: str
    role: str = ""  # Else the group `role` gives it.
    after: tuple[str, ...] = ()  # The roles of the turns that it can end, if not all. "" is the start of the text.


class Family(NamedTuple):
    turns: tuple[Opener, ...]
    end: tuple[str, ...]
    format_hint: str | None = None
    first: str = ""
    last_message: str = ""
    result: str = ""
    quoted_results: bool = False
    string_delimiter: str = ""


class RenderedTurn(NamedTuple):
    role: str
    start: int  # Of its opener.
    opener: str
    captures: dict[str, Any]
    text: str  # Without `ending`.
    ending: str  # The end tokens after the text.
    is_implied: bool  # The opener only closes the turn before, so there may be no turn here.


_end_tokens = cache(EndTokens)


def _family(table: dict[str, Any]) -> Family:
    turns = tuple(Opener(**turn | {"after": tuple(turn.get("after", ()))}) for turn in table["turns"])
    return Family(**table)._replace(turns=turns, end=tuple(table["end"]))


_FAMILIES = [_family(table) for table in DATA["families"].values()]


def family_of(text: str) -> tuple[Family, bool] | None:
    """The family whose markers open the text, and whether a start token stands before them."""
    start = _start(text)
    for family in _FAMILIES:
        opener = _openers(family, "").search if family.first and start[1] else _openers(family, "").match
        if opener(text, start.end()):
            return family, bool(start[1])
    return None


def turns(family: Family, text: str) -> Iterator[RenderedTurn]:
    """Each turn runs to the next opener, so an end token in the middle of one is text."""
    pos = _start(text).end()
    turn = RenderedTurn(family.first, pos, "", {}, "", "", True)
    while found := _next_opener(family, turn.role, text, pos):
        body = text[pos : found.start()]
        if turn.role:
            yield _ended(turn, body, family, next((end for end in family.end if found[0].startswith(end)), ""))
        opener = _allowed(family, turn.role)[(found.lastindex or 1) - 1]
        captures = (re.compile(opener.open).match(text, found.start()) or found).groupdict()
        role = opener.role or DATA["roles"].get(captures["role"], captures["role"])
        turn = RenderedTurn(role, found.start(), found[0], captures, "", "", role == "assistant" and bool(opener.after))
        pos = found.end()
    yield _ended(turn, text[pos:], family, "")


def _next_opener(family: Family, role: str, text: str, pos: int) -> re.Match[str] | None:
    found = _openers(family, role).finditer(text, pos)
    return next((each for each in found if not is_mention(text, *each.span())), None)


def _ended(turn: RenderedTurn, body: str, family: Family, ending: str) -> RenderedTurn:
    """`ending` is the end token that the next opener starts with."""
    text, own = (body, "") if ending else _end_tokens(family.end).split(body)
    return turn._replace(text=text, ending=own + ending)


def _start(text: str) -> re.Match[str]:
    return _START.match(text) or NotImplemented


@cache
def _allowed(family: Family, role: str) -> Sequence[Opener]:
    return [opener for opener in family.turns if not opener.after or role in opener.after]


@cache
def _openers(family: Family, role: str) -> re.Pattern[str]:
    """What can end a turn of this role. The empty group after each says which it was."""
    return re.compile("|".join(f"{_NAMED_GROUP.sub('(?:', opener.open)}()" for opener in _allowed(family, role)))
