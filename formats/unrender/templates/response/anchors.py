"""A template's regular expressions: rewritten for a stream, and searched for in a text that arrives in chunks."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Final

import regex

from unrender.engine.scan.scanner import Reader, Scanner
from unrender.errors import LimitError, SpecError
from unrender.text.markers import MARKER

Match = regex.Match[str]

MORE: Final = -1
END: Final = -2

_OPERATORS: Final = frozenset("()?*+\\")
_NOT_SEARCHED: Final[Any] = object()
_LOOKBEHIND: Final = 256  # Characters that a pattern can see before the cursor.
_SECONDS: Final = 1.0
_SECONDS_PER_CHARACTER: Final = 2e-6
_TOKEN: Final = re.compile(
    r"(?:\\[sn]|[ \n])[*+](?![?+])|\((?:\?:|\?P?<\w+>|[?*]<?)?|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.",
    re.DOTALL,
)
_SPACES: Final = re.compile(r"(\\[sn]|[ \n])[*+]")
_LITERAL: Final = re.compile(r"[^\\\[().^$*+?{|]|\\\W")
_QUANTIFIERS: Final = ("*", "?", "{")
_SPECIAL_GROUPS: Final = ("(?", "(?<", "(*")  # Lookarounds, flags and the like.
# These look at what follows without consuming it, so `regex` does not report a partial match for them.
_PEEKS: Final = {"$": r"(?=\n?+[\s\S])", **dict.fromkeys((r"\Z", r"\z", r"\b", r"\B", r"\m", r"\M"), r"(?=[\s\S])")}


class Expression:
    """A pattern with a timeout. `key` is its place in the template."""

    def __init__(self, source: str, key: str, is_literal: bool = False) -> None:
        self.key = key
        self.source = source
        self._compile(source)  # So that an error's position is in the text that the user wrote.
        self._complete = self._compile(without_rescans(source))
        self.groups = list(self._complete.groupindex)
        # Literals need no timeout, and `re` finds them many times faster.
        self._search_literal: Callable[[str, int], Any] | None = re.compile(source).search if is_literal else None
        self._for_streams: tuple[regex.Pattern[str], regex.Pattern[str]] | None = None

    def tags(self) -> list[str]:
        """List the markers that the pattern spells out."""
        found = MARKER.findall(re.sub(r"\(\?P?<\w+>|\\(?=\W)", "", self.source))
        return list(filter(_OPERATORS.isdisjoint, found))

    def all_in(self, text: str) -> list[Match]:
        try:
            return list(self._complete.finditer(text, 0, None, False, False, False, _timeout(text)))
        except TimeoutError:
            raise self._timeout_error() from None

    def removed_from(self, text: str) -> str:
        cuts = [0, *(at for found in self.all_in(text) for at in found.span()), len(text)]
        return "".join(text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True))

    def search(self, text: str, pos: int = 0, partial: bool = False) -> Match | None:
        """Find the first match. With `partial` the text may continue, and a partial match also counts."""
        if self._search_literal is None or partial:
            return self._run((self._stream_patterns()[0] if partial else self._complete).search, text, pos, partial)
        found: Match | None = self._search_literal(text, pos)
        return found

    def first_undecided(self, text: str, pos: int = 0) -> int:
        """Find the first place where more text could change whether, or how far, the pattern matches."""
        if self._search_literal is not None:
            pos = max(pos, len(text) - len(self.source))
        found = self._run(self._stream_patterns()[1].search, text, pos, True)
        return found.start() if found else len(text)

    def is_undecided_at(self, text: str, pos: int) -> bool:
        return bool(self._run(self._stream_patterns()[1].match, text, pos, True))

    def _stream_patterns(self) -> tuple[regex.Pattern[str], regex.Pattern[str]]:
        """Compile the two patterns for streams. The second matches partially where the first reaches the text's end."""
        if self._for_streams is None:
            growing = for_growing_text(self._complete.pattern)
            self._for_streams = self._compile(growing), self._compile(f"(?>{growing})(?!)")
        return self._for_streams

    def _compile(self, source: str) -> regex.Pattern[str]:
        try:
            return regex.compile(source, regex.DOTALL)
        except (regex.error, OverflowError) as error:
            raise SpecError(f"{self.key}: this is not a valid regular expression: {error}") from None

    def _run(self, find: Callable[..., Match | None], text: str, pos: int, partial: bool) -> Match | None:
        try:  # Keyword arguments, or releasing the GIL, would double the cost of a short search.
            return find(text, pos, None, False, partial, _timeout(text))
        except TimeoutError:
            raise self._timeout_error() from None

    def _timeout_error(self) -> LimitError:
        return LimitError(f"the response template's pattern {self.key} timed out: it backtracks too much on this text")


def _timeout(text: str) -> float:
    return _SECONDS + len(text) * _SECONDS_PER_CHARACTER


class Finder:
    """Moves a scanner from anchor to anchor. Matches further ahead are cached until the next chunk."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._text = scanner.text  # The scanner's text, after `_behind` characters that it has discarded.
        self._behind = 0
        self._context = ""  # Those characters, for the next chunk.
        self._matches: dict[Expression, Match | None] = {}
        self._undecided: dict[Expression, int] = {}
        self.passed = ""  # The text that the last move went over.
        self.found: Match | None = None  # The anchor at which it ended.

    def advance(self, anchors: list[Expression]) -> int:
        """Move to the next anchor and return its index. Otherwise move as far as is safe, and return `MORE` or `END`.

        The earliest anchor wins, then the longest, then the first that is listed.
        """
        scanner, text, matches = self._scanner, self._text, self._matches
        pos, stop, is_growing = self._behind + scanner.pos, len(text), not scanner.done
        best: Match | None = None
        outcome, best_start = MORE if is_growing else END, stop + 1
        for index, anchor in enumerate(anchors):
            found = matches.get(anchor, _NOT_SEARCHED)
            if found is None:
                continue
            if found is _NOT_SEARCHED or (start := found.start()) < pos:
                found = matches[anchor] = anchor.search(text, pos, is_growing)
                if found is None:
                    continue
                start = found.start()
            if is_growing:
                stop = min(stop, start if found.partial else self._next_undecided(anchor, pos))
                if found.partial:
                    continue
            if start < best_start or (start == best_start and best and found.end() > best.end()):
                outcome, best, best_start = index, found, start
        if not is_growing or best_start < stop:
            stop = best_start if best else stop
        else:
            outcome, best, self._context = MORE, None, text[max(stop - _LOOKBEHIND, 0) : stop]
        scanner.pos = stop - self._behind
        self.passed, self.found = text[pos:stop], best
        return outcome

    def wait(self) -> Reader[None]:
        """Wait for another chunk while the cursor is at an anchor."""
        pos = self._behind + self._scanner.pos
        self._context = self._text[max(pos - _LOOKBEHIND, 0) : pos]
        yield
        self.refill()

    def refill(self) -> None:
        """Take in the chunk that arrived after `MORE`."""
        self._text, self._behind = self._context + self._scanner.text, len(self._context)
        self._matches.clear()
        self._undecided.clear()

    def _next_undecided(self, anchor: Expression, pos: int) -> int:
        # An earlier search may have passed over `pos` in the middle of a run of whitespace.
        if self._undecided.get(anchor, -1) < pos or anchor.is_undecided_at(self._text, pos):
            self._undecided[anchor] = anchor.first_undecided(self._text, pos)
        return self._undecided[anchor]


def without_rescans(source: str) -> str:
    """Rewrite a pattern so that it does not retry a long run of whitespace from each of its characters."""
    source = source.replace(r"(?P<value>.*?)\s*", r"(?P<value>|.*?\S)\s*")
    rewritten, depth = [], 0
    for previous, token in pairwise(["|", *_TOKEN.findall(source)]):
        if previous == "|" and not depth and (spaces := _SPACES.fullmatch(token)):
            rewritten.append(rf"(?:\G|(?<!{spaces[1]}))")
        rewritten.append(token)
        depth += token.startswith("(") - (token == ")")
    return "".join(rewritten)


def for_growing_text(source: str) -> str:
    """Rewrite a pattern so that its match is partial wherever it depends on the end of the text."""
    # With one alternative only, `regex` would seek the pattern's literal part anew from every position.
    return "".join(_PEEKS.get(token, "") + token for token in _TOKEN.findall(source)) + "|(?!)"


def first_characters(source: str) -> set[str] | None:
    """Find the characters that a match can start with, after whitespace. None if the source does not show them."""
    found: set[str] = set()
    leads, is_first = [True], True  # For each open group, and for the next token: whether a match may start there.
    for token, following in pairwise([*_TOKEN.findall(source), ""]):
        if token in _SPECIAL_GROUPS or (is_first and token in ("|", ")")):
            return None
        if token.startswith("("):
            leads.append(is_first)
        elif token == "|":
            is_first = leads[-1]
        elif token == ")":
            if len(leads) < 2 or (leads.pop() and following in _QUANTIFIERS):
                return None
        elif is_first and not _SPACES.fullmatch(token):
            if not _LITERAL.fullmatch(token) or following in _QUANTIFIERS:
                return None
            found.add(token[-1])
            is_first = False
    return None if is_first else found
