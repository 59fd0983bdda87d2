"""A substitute for the model's tokenizer, whose files are not available."""

import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

from .base import Setup

_FIRST_NAMED = sys.maxunicode + 1


class Vocabulary(dict[str, int]):
    """Lists the format's markers, and has any other token that a parser asks for by name."""

    def __init__(self, tokenizer: "Tokenizer", markers: Iterable[str]) -> None:
        super().__init__((marker, tokenizer.id_of(marker)) for marker in markers)
        self.tokenizer = tokenizer

    def __getitem__(self, token: str) -> int:
        self.tokenizer.special.add(token)
        return self.tokenizer.id_of(token)

    def get(self, token: str, default: Any = None) -> Any:
        return self[token] if token else default


class Tokenizer:
    """A marker that a parser has looked up is one token, and so is every other character."""

    chat_template = None
    all_special_tokens = all_special_ids = ()
    eos_token_id = _FIRST_NAMED
    end_ids = (eos_token_id,)

    def __init__(self, setup: Setup) -> None:
        self.special: set[str] = set()
        self.init_kwargs = {"token_suffix": setup.marker_suffix}
        self._named = [""]
        self.vocab = Vocabulary(self, setup.markers)

    def id_of(self, token: str) -> int:
        if len(token) == 1:
            return ord(token)
        if token not in self._named:
            self._named.append(token)
        return _FIRST_NAMED + self._named.index(token)

    def get_vocab(self) -> Vocabulary:
        return self.vocab

    def convert_tokens_to_ids(self, token: str) -> int:
        return self.vocab[token]

    def tokenize(self, text: str) -> list[str]:
        return re.findall(f"(?s){_any_of(frozenset(self.special))}|.", text)

    def encode(self, text: str, **options: Any) -> list[int]:
        return [self.id_of(token) for token in self.tokenize(text)]

    def decode(self, ids: int | Iterable[int], **options: Any) -> str:
        ids = [ids] if isinstance(ids, int) else ids
        return "".join(chr(id) if id < _FIRST_NAMED else self._named[id - _FIRST_NAMED] for id in ids)


def keep_whole(chunks: Sequence[str], tokens: Iterable[str]) -> list[str]:
    """Join the chunks that split one of `tokens`, as no server sends part of a token."""
    text = "".join(chunks)
    spans = (found.span() for found in re.finditer(_any_of(frozenset(tokens)), text))
    inside = {cut for start, end in spans for cut in range(start + 1, end)}
    cuts = [cut for cut in accumulate(map(len, chunks), initial=0) if cut not in inside]
    return [text[start:end] for start, end in pairwise(cuts)]


def without_tokens(text: str, tokens: Iterable[str]) -> str:
    """Remove the tokens, as `skip_special_tokens` does."""
    return re.sub(_any_of(frozenset(tokens)), "", text)


@cache
def _any_of(tokens: frozenset[str]) -> str:
    return "|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)"
