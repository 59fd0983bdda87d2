"""Ways to cut a generation into the chunks of a stream."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from unrender import Format, UnrenderError
from unrender.text.markers import any_of
from unrender_cli.core import extras, stdio
from unrender_cli.core.generation import Generation
from unrender_cli.models.sources import is_model_id

if TYPE_CHECKING:
    from tokenizers import Tokenizer

Chunker = Callable[[Generation, Format], Iterable[str]]

# About what a tokenizer gives: a short word with its space, a few digits or signs, or a run of whitespace.
_TOKEN = r" ?[A-Za-z]{{1,6}}|[0-9]{{1,3}}| ?(?:(?!{marker})[!-/:-@\[-`{{-~]){{1,2}}|\n{{1,2}}| {{1,8}}|."
_LONGEST_RANDOM = 12


def chunker(how: str = "auto", tokenizer: str | None = None) -> Chunker:
    """The way of cutting that `--chunk` and `--tokenizer` ask for. A generation's chunks join to its raw text."""
    if tokenizer:
        if how != "auto":
            raise UnrenderError("use either --tokenizer or --chunk, not both")
        loaded = load_tokenizer(tokenizer)
        return lambda generation, _: tokens(generation.raw or "", loaded)
    if how == "auto":
        return lambda generation, format: (
            (generation.text and generation.text.chunks) or _token_pattern(format.markers).findall(generation.raw or "")
        )
    if how == "char":
        return lambda generation, _: generation.raw or ""
    if how == "whole":
        return lambda generation, _: [generation.raw] if generation.raw else []
    if re.fullmatch("[1-9][0-9]{0,8}", how):
        return lambda generation, _: re.findall(f"(?s).{{1,{how}}}", generation.raw or "")
    if how.startswith("random:"):
        return lambda generation, _: _random_pieces(generation.raw or "", how)
    raise UnrenderError(f"--chunk takes auto, char, whole, a number of characters or random:SEED, not {how!r}")


def load_tokenizer(source: str) -> "Tokenizer":
    """Load a tokenizer.json, given as a file, a model folder or a Hugging Face id."""
    with extras.importing("models", "--tokenizer"):
        from tokenizers import Tokenizer
    path = os.path.join(source, "tokenizer.json") if os.path.isdir(source) else source
    try:
        tokenizer = Tokenizer.from_pretrained(source) if is_model_id(source) else Tokenizer.from_file(path)
    except Exception as error:  # The library raises nothing more specific.
        raise UnrenderError(f"{path}: cannot load the tokenizer: {error}") from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def tokens(text: str, tokenizer: "Tokenizer") -> list[str]:
    """The text cut where each token ends. Tokens that share a character come as one piece."""
    offsets = tokenizer.encode(stdio.to_utf8(text).decode(), add_special_tokens=False).offsets
    ends = sorted({0, len(text), *(end for _, end in offsets)})
    return [text[start:end] for start, end in pairwise(ends)]


@cache
def _token_pattern(markers: tuple[str, ...]) -> re.Pattern[str]:
    marker = any_of(markers)
    return re.compile(f"{marker}|{_TOKEN.format(marker=marker)}", re.DOTALL)


def _random_pieces(text: str, seed: str) -> Iterator[str]:
    from random import Random

    random, start = Random(seed).random, 0
    while start < len(text):
        end = start + 1 + int(random() * _LONGEST_RANDOM)
        yield text[start:end]
        start = end
