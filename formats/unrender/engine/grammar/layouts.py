"""Compiles a spec's layouts to patterns.

Whitespace is optional wherever a layout has a line break and on both sides of a tag, since decoders add it there.
Whitespace at a layout's two ends is framing, and is left to the reader.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from unrender.engine.scan.patterns import SPACE, Atom, Pattern, Rule, literal
from unrender.spec import Layout, Layouts
from unrender.text.markers import LONE_TAG

_PIECES = re.compile(rf"(?P<tag>{LONE_TAG})|\{{(?P<placeholder>[a-z]+)\}}|(?P<space>\s+)|(?P<text>.)", re.DOTALL)
_ATTRIBUTE = re.compile(r'="\{(?:name|key)\}"|=\{(?:name|key)\}>')
_NOT_IN_A_NAME = r"""\s<>\[\]{}()"'`=,;|\\"""
_SUFFIX = Atom(r"(?::\w{0,64}+)?")
_SUBSCRIPT = r"\[[a-z0-9_]{0,64}+(?:\](?::\d{0,9}+)?|\Z)"  # An id may have a counter after it.
_GAP = Atom(r"\s++")
_INLINE_SPACE = Atom(r"[ \t]*+")
_QUOTE = Atom(r"""["']?+""")


@lru_cache(maxsize=4096)
def compile_layout(text: str, loose: bool = False) -> Pattern:
    """Compile a layout. With `loose`, the quotes and spaces around an attribute's value are optional."""
    pieces = [(found.lastgroup, found[found.lastgroup or 0]) for found in _PIECES.finditer(text.strip())]
    atoms: list[Atom] = []
    for number, (kind, piece) in enumerate(pieces):
        before, _ = pieces[number - 1] if number else (None, "")
        after, following = pieces[number + 1] if number + 1 < len(pieces) else (None, "")
        if before and "tag" in (before, kind) and "space" not in (before, kind):
            atoms.append(SPACE)
        if kind == "space":
            atoms.append(SPACE if loose or "\n" in piece or "tag" in (before, after) else _GAP)
        elif kind == "placeholder":
            stop = "\"'>" if loose else following[:1] if after in ("text", "tag", "space") else ""
            atoms.append(_placeholder(piece, stop, quoted=following == '"' and not loose))
        elif piece.endswith("{suffix}>"):
            atoms += [literal(piece.removesuffix("{suffix}>")), _SUFFIX, literal(">")]
        elif loose and piece == "=":
            atoms += [_INLINE_SPACE, literal(piece), _INLINE_SPACE, _QUOTE]
        elif loose and (piece == '"' or before == "placeholder"):
            atoms += [_QUOTE, _INLINE_SPACE] if piece == '"' else [_QUOTE, _INLINE_SPACE, literal(piece)]
        elif atoms and atoms[-1].literal:
            atoms[-1] = literal(atoms[-1].literal + piece)
        else:
            atoms.append(literal(piece))
    return tuple(atoms)


def _placeholder(name: str, stop: str, quoted: bool) -> Atom:
    """Make a placeholder's atom. It has a maximum length and stops at `stop`, so matching never backtracks."""
    stop = re.escape(stop)
    if name == "suffix":
        return _SUFFIX
    if name == "index":
        return Atom(r"\d{0,9}+")
    if name == "thought":
        return Atom(r'(?:[^"\\]++|\\[\s\S]?)*+', capture=name)
    if name == "any":
        return Atom(rf"[^\s<>{stop}]{{0,256}}+", capture=name)
    if name == "key" and stop == "<":
        return Atom(r"(?:[^\n<]|<(?![/|｜a-zA-Z])){1,256}", capture=name)
    if name == "name" and (quoted or stop == ">"):
        return Atom(r"[\w$@][^\n<>\"'`]{0,255}+", capture=name)
    if name == "type":
        return Atom(r"[\w\[\]|, ]{1,256}+", capture=name)
    if name == "key":
        return Atom(rf"""[^\n<"'{stop}][^\n<{stop}]{{0,255}}+""", capture=name)
    return Atom(rf"[\w$@][^{_NOT_IN_A_NAME}{stop}]{{0,255}}+", capture=name)


def with_multiword_names(pattern: Pattern, doubtful: bool = False) -> Pattern:
    """Allow the names in a pattern to have several words, or a part in brackets.

    A sentence looks like that too. So no such name follows a tag and a space, and a `doubtful` one is short.
    """
    atoms = list(pattern)
    for place, atom in enumerate(pattern):
        if atom.capture in ("name", "id", "any") and pattern[place + 1 : place + 2] != (_GAP,):
            word = r"[\w&-]{1,64}+" if doubtful or atom.capture == "any" else atom.regex
            more = rf"(?:(?<!:) (?:{word}|\Z)|{_SUBSCRIPT}){{0,{3 if doubtful else 7}}}+"
            atoms[place] = atom._replace(regex=rf'(?>(?<=[>\]="] ){atom.regex}|{atom.regex}{more})')
    return tuple(atoms)


def spellings(layouts: Layouts) -> list[tuple[Pattern, bool]]:
    """Compile the layouts, each with a flag that says whether it is only tolerated."""
    exact = [(compile_layout(text), tolerated) for text, tolerated in layouts]
    return exact + [(compile_layout(text, True), True) for text, _ in layouts if _ATTRIBUTE.search(text)]


def rules(kind: str, layouts: Layouts, value: Any = None, *, before: Pattern = (), after: Pattern = ()) -> list[Rule]:
    return [
        Rule(kind, (*before, *pattern, *after), value, tolerated=tolerated) for pattern, tolerated in spellings(layouts)
    ]


def text_rules(kind: str, layouts: Layouts, value: Any = None) -> list[Rule]:
    """Make rules for markers that free text follows."""
    return [Rule(kind, _before_text(layout), value, tolerated=layout.tolerated) for layout in layouts]


def _before_text(layout: Layout) -> Pattern:
    pattern = compile_layout(layout.text)
    if layout.text.endswith(" "):
        return (*pattern, Atom(" ?+"))
    if layout.text.endswith("\n") and (pattern[-1].literal or "a")[-1].isalnum():
        return (*pattern, Atom(r"(?:\n|(?=<)|\Z)"))  # A word is a marker only when it stands alone.
    return pattern


def triggers(patterns: Iterable[Pattern]) -> list[str]:
    """List the literals with which the patterns start, longest first."""
    return sorted({pattern[0].literal for pattern in patterns if pattern and pattern[0].literal}, key=_longest_first)


def _longest_first(text: str) -> tuple[int, str]:
    return -len(text), text


def is_marker(text: str) -> bool:
    """Whether a trigger is unlike prose, as `<tool_call>` is and `Action:` is not."""
    return bool(text) and not (text[0].isalnum() or text[0] in "`:")
