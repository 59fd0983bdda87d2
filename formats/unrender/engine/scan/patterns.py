"""Patterns that can tell "no" from "not yet".

A pattern is a row of atoms. A `Choice` compiles its patterns into two regular expressions: one for text that is
complete, and one for text that may go on, in which a pattern also matches where the text ends in the middle of it.
"""

import re
from collections.abc import Iterable
from itertools import takewhile
from operator import attrgetter
from typing import Any, Final, NamedTuple


class Atom(NamedTuple):
    """One step of a pattern. Any beginning of the text that `regex` matches must match it too, or be empty."""

    regex: str
    literal: str = ""
    capture: str = ""
    one_character: bool = False


Pattern = tuple[Atom, ...]


def literal(text: str) -> Atom:
    return Atom(re.escape(text), literal=text)


def one_of(characters: str, capture: str = "") -> Atom:
    """One character of a regular expression's class, given without its brackets."""
    return Atom(f"[{characters}]", capture=capture, one_character=True)


def mark(name: str) -> Atom:
    return Atom("", capture=name)


SPACE: Final = Atom(r"\s*+")
END: Final = Atom(r"\Z")
NEVER: Final = re.compile("(?!)")
AHEAD: Final = mark("ahead")  # What follows must be there, but is not consumed.


class Rule:
    """What a match of one pattern means to its reader."""

    __slots__ = ("groups", "kind", "last_group", "pattern", "tolerated", "value")

    def __init__(self, kind: str, pattern: Pattern = (), value: Any = None, *, tolerated: bool = False) -> None:
        self.kind = kind
        self.pattern = pattern
        self.value = value
        self.tolerated = tolerated
        self.groups: dict[str, int] = {}
        self.last_group = 0  # Where this group ends, the consumed text ends.


MORE: Final = Rule("more")  # More text is needed to decide.
NOTHING: Final = Rule("nothing")


class Choice:
    """Rules that are tried at one place, in order. With `spaced`, whitespace may come first."""

    def __init__(self, rules: Iterable[Rule], *, spaced: bool = False) -> None:
        self._spaced = spaced
        self.compiled_complete: re.Pattern[str] | None = None  # For the scanner, since a property is too slow.
        self._growing: re.Pattern[str] | None = None
        self.alternatives: list[Rule] = []
        self.rules = [MORE]  # By the number of the empty group that ends each pattern. Other groups mean `MORE`.
        distinct: dict[Pattern, Rule] = {}
        for given in rules:
            distinct.setdefault(given.pattern, given)
        for pattern, given in distinct.items():
            rule = Rule(given.kind, pattern, given.value, tolerated=given.tolerated)
            for atom in pattern:
                if atom.capture:
                    rule.groups[atom.capture] = len(self.rules)
                    self.rules.append(MORE)
            rule.last_group = rule.groups.get("ahead", 0)
            self.rules.append(rule)
            self.alternatives.append(rule)

    @property
    def complete(self) -> re.Pattern[str]:
        if self.compiled_complete is None:
            self.compiled_complete = self._compile([source(rule.pattern) + "()" for rule in self.alternatives])
        return self.compiled_complete

    @property
    def growing(self) -> re.Pattern[str]:
        if self._growing is None:
            sources = [_growing_source(rule.pattern) for rule in self.alternatives]
            self._growing = self._compile([*sources, r"\Z"] if self._spaced else sources)
        return self._growing

    @property
    def beginnings(self) -> list[str]:
        """The text with which each pattern starts. Only for a choice that is searched for."""
        return ["".join(a.literal for a in takewhile(attrgetter("literal"), r.pattern)) for r in self.alternatives]

    def first(self, text: str, at: int = 0) -> Rule | None:
        """Return the rule that matches at a place in a complete text."""
        found = self.complete.match(text, at)
        return self.rules[found.lastindex or 0] if found else None

    def _compile(self, sources: list[str]) -> re.Pattern[str]:
        either = "|".join(sources) or "(?!)"
        return re.compile(rf"\s*+(?:{either})" if self._spaced else either)


def source(pattern: Pattern) -> str:
    """Return the regular expression for a complete match of a pattern."""
    return "".join(f"({atom.regex})" if atom.capture else atom.regex for atom in pattern)


def _growing_source(pattern: Pattern) -> str:
    """Return the regular expression for a complete match, or for a text that ends inside the pattern."""
    wholes = [source((atom,)) for atom in pattern]
    # If the last atom could take more text, a match that ends with the text has to wait.
    wholes[-1] += "()" if pattern[-1].literal or pattern[-1].one_character else r"(?:\Z|())"
    steps = [[whole, *_cut_literal(atom.literal)] for whole, atom in zip(wholes, pattern, strict=True)]
    rest = "".join(rf"(?:{'|'.join(step)}|\Z)" for step in steps[1:])
    # A plain first step lets `re` skip ahead to the characters that can start a match.
    return "|".join([wholes[0] + rest, *steps[0][1:]])


def _cut_literal(text: str) -> list[str]:
    """Return the regular expression for a text that ends inside a literal, if that is possible."""
    if len(text) < 2:
        return []
    first, *rest = map(re.escape, text[:-1])
    return [first + "".join(rf"(?:{character}|\Z)" for character in rest) + r"\Z"]
