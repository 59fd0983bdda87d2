"""End-of-turn tokens at the very end of a text, which are markup whatever stands before them."""

import re
from collections.abc import Iterable
from typing import Final

from unrender.text.markers import any_of

_MAX_IN_A_ROW: Final = 4
_MAX_CACHED: Final = 1024


class EndTokens:
    def __init__(self, tokens: Iterable[str]) -> None:
        self._tokens = tuple(sorted(set(tokens), key=len, reverse=True))
        self._longest = max(map(len, self._tokens), default=0)
        self._beginnings = {token[:size] for token in self._tokens for size in range(1, len(token))}
        self.first_characters = frozenset(token[0] for token in self._tokens)
        self._first = re.compile(any_of(self.first_characters))
        self._last_characters = frozenset(token[-1] for token in self._tokens)
        self._splits: dict[str, tuple[str, str]] = {}  # The same few markers come in every stream.

    def split(self, text: str) -> tuple[str, str]:
        """Split a complete text into the part before its end tokens, and the rest."""
        before = text
        if text.rstrip()[-1:] not in self._last_characters:
            return text, ""
        for _ in range(_MAX_IN_A_ROW):
            stripped = before.rstrip()
            if not stripped.endswith(self._tokens):
                break
            before = stripped.removesuffix(next(token for token in self._tokens if stripped.endswith(token)))
        return before, text[len(before) :]

    def split_growing(self, text: str) -> tuple[str, str]:
        """Split a text that may continue. The rest is everything that may still become end tokens."""
        known = self._splits.get(text)
        if known is None:
            known = self._split_growing(text)
            if len(text) <= self._longest:
                if len(self._splits) >= _MAX_CACHED:
                    self._splits.clear()
                self._splits[text] = known
        return known

    def _split_growing(self, text: str) -> tuple[str, str]:
        before, rest = self.split(text)
        for found in self._first.finditer(text, max(len(text) - self._longest, 0)):
            if text[found.start() :] in self._beginnings:
                shorter, _ = self.split(text[: found.start()])
                if len(shorter) < len(before):
                    return shorter, text[len(shorter) :]
        return before, rest
