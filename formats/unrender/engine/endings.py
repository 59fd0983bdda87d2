"""End-of-turn tokens at the very end of a text, which are markup whatever stands before them."""

import re
from collections.abc import Iterable

_MOST_IN_A_ROW = 4


class Endings:
    def __init__(self, tokens: Iterable[str]) -> None:
        self._tokens = tuple(sorted(set(tokens), key=len, reverse=True))
        self._longest = max(map(len, self._tokens), default=0)
        self._beginnings = {token[:size] for token in self._tokens for size in range(1, len(token))}
        self.first_characters = frozenset(token[0] for token in self._tokens)
        self._find_first = re.compile("|".join(map(re.escape, self.first_characters)) or "(?!)").search

    def start(self, text: str) -> int:
        """Where the end tokens that close `text` begin, or its length."""
        cut = len(text)
        if not (text.endswith(self._tokens) or text[-1:].isspace()):
            return cut
        for _ in range(_MOST_IN_A_ROW):
            text = text.rstrip()
            if not text.endswith(self._tokens):
                break
            text = text.removesuffix(next(token for token in self._tokens if text.endswith(token)))
            cut = len(text)
        return cut

    def possible_start(self, text: str) -> int:
        """As `start`, for a text that may go on."""
        found = self._find_first(text, max(len(text) - self._longest, 0))
        while found:
            if text[found.start() :] in self._beginnings:
                return min(self.start(text[: found.start()]), self.start(text))
            found = self._find_first(text, found.end())
        return self.start(text)
