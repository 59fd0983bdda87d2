"""Patterns that can tell "no" from "not yet".

A pattern is a row of atoms. A `Choice` compiles its patterns into two regular expressions: one for text that is
complete, and one for text that may go on, in which a pattern also matches where the text ends in the middle of it.
"""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple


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


SPACE = Atom(r"\s*+")
END = Atom(r"\Z")
AHEAD = mark("ahead")  # What follows must be there, but is not consumed.


class Rule:
    """What a match of one pattern means to its reader.

    A `short_cut` is tried only against text that is already there. It must mean the same as the steps that it saves.
    """

    __slots__ = ("groups", "kind", "last_group", "pattern", "short_cut", "tolerated", "value")

    def __init__(
        self, kind: str, pattern: Pattern = (), value: Any = None, *, tolerated: bool = False, short_cut: bool = False
    ) -> None:
        self.kind = kind
        self.pattern = pattern
        self.value = value
        self.tolerated = tolerated
        self.short_cut = short_cut
        self.groups: dict[str, int] = {}
        self.last_group = 0  # Where this group ends, the consumed text ends.


MORE = Rule("more")  # The text so far does not decide it.
NOTHING = Rule("nothing")


class Choice:
    """Rules that are tried at one place, in order. With `spaced`, whitespace may come first."""

    def __init__(self, rules: Iterable[Rule], *, spaced: bool = False) -> None:
        self._spaced = spaced
        self._alternatives: list[Rule] = []
        self.rules = [MORE]  # By the number of the empty group that ends each pattern; a partial match has none.
        distinct: dict[Pattern, Rule] = {}
        for given in rules:
            distinct.setdefault(given.pattern, given)
        for pattern, given in distinct.items():
            rule = Rule(given.kind, pattern, given.value, tolerated=given.tolerated, short_cut=given.short_cut)
            for atom in pattern:
                if atom.capture:
                    rule.groups[atom.capture] = len(self.rules)
                    self.rules.append(MORE)
            rule.last_group = rule.groups.get("ahead", 0)
            self.rules.append(rule)
            self._alternatives.append(rule)

    @cached_property
    def complete(self) -> re.Pattern[str]:
        return self._compile([_whole(rule.pattern) for rule in self._alternatives])

    @cached_property
    def growing(self) -> re.Pattern[str]:
        sources = []
        for rule in self._alternatives:
            if rule.short_cut:
                sources.append(_whole(rule.pattern))
            elif rule.pattern[-1].literal or rule.pattern[-1].one_character:
                sources += [_whole(rule.pattern), *_partial(rule.pattern)]
            else:  # Its last atom could take more text, so a match that ends with the text has to wait.
                sources += [*_partial(rule.pattern), _whole(rule.pattern)]
        return self._compile([*sources, r"\Z"] if self._spaced else sources)

    @cached_property
    def first_characters(self) -> frozenset[str]:
        """For a choice that is searched for, whose patterns all start with a literal."""
        return frozenset(rule.pattern[0].literal[0] for rule in self._alternatives)

    def _compile(self, sources: list[str]) -> re.Pattern[str]:
        source = "|".join(sources) or "(?!)"
        return re.compile(rf"\s*+(?:{source})" if self._spaced else source)


def _whole(pattern: Pattern) -> str:
    return "".join(f"({atom.regex})" if atom.capture else atom.regex for atom in pattern) + "()"


def _partial(pattern: Pattern) -> list[str]:
    """A regular expression for the text ending within the pattern, if that can be."""
    steps = [step for atom in pattern for step in (map(re.escape, atom.literal) if atom.literal else [atom.regex])]
    if pattern[-1].literal or pattern[-1].one_character:
        steps.pop()
    if not any(steps):
        return []
    # A plain first step lets `re` skip ahead to the characters that can start a match.
    first, *rest = filter(None, steps)
    return [first + "".join(rf"(?:{step}|\Z)" for step in rest) + r"\Z"]
