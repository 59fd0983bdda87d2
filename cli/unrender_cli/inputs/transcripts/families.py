"""Cuts a text into turns at the role markers of families.toml."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from unrender.text.end_tokens import EndTokens
from unrender.text.markers import any_of, is_mention
from unrender_cli.core.lookup import load_table

DATA = load_table(__file__, "families.toml")
_START = re.compile(rf"\s*+(?:(?:{any_of(DATA['start'])})\s*+)*+")
_NAMED_GROUP = re.compile(r"\(\?P<\w+>")


class Opener(NamedTuple):
    open: str
    role: str = ""  # If empty, the pattern's group `role` gives the role.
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
    start: int  # Where the opener starts.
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
    """Find the family whose markers open the text. Also say whether a start token stands before the markers."""
    start = _after_start_tokens(text)
    has_start_token = bool(text[:start].strip())
    for family in _FAMILIES:
        openers = _openers(family, "")
        if openers.search(text, start) if family.first and has_start_token else openers.match(text, start):
            return family, has_start_token
    return None


def turns(family: Family, text: str) -> Iterator[RenderedTurn]:
    """Each turn runs to the next opener, so an end token in the middle of a turn is text."""
    pos = _after_start_tokens(text)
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


def _after_start_tokens(text: str) -> int:
    return start.end() if (start := _START.match(text)) else 0


@cache
def _allowed(family: Family, role: str) -> Sequence[Opener]:
    return [opener for opener in family.turns if not opener.after or role in opener.after]


@cache
def _openers(family: Family, role: str) -> re.Pattern[str]:
    """Match any opener that can end a turn of this role. An empty group after each shows which opener matched."""
    return re.compile("|".join(f"{_NAMED_GROUP.sub('(?:', opener.open)}()" for opener in _allowed(family, role)))
