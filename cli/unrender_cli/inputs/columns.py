"""Chooses the column of a data set that holds the model's text, once for the whole file."""

import re
from collections.abc import Iterator
from typing import Any

from unrender_cli.core.lookup import Object, text_at
from unrender_cli.inputs.kinds import GENERAL_KEYS, OUTPUT_KEYS, RAW_KEYS, TEXT_KEYS, is_transcript
from unrender_cli.inputs.pasted.marked import is_reply

# Columns with what the model was given, or should have written. They may show calls too.
_NOT_GENERATED = re.compile(
    r"(?i)prompt|input|instruction|system|question|query|user|human|context|history|tool|function|template"
    r"|expect|reference|gold|label|target|truth|error|title|note|comment|description"
)
_MAY_BE_GENERATED = re.compile(
    r"(?i)repl[yi]|answer|assistant|output|respon|complet|generat|predict|result|\b(?:bot|gpt|llm|ai)\b"
)
_WORDS_OF_A_SENTENCE = 4


class TextColumn:
    """A column that loses to a better column in one row is never read, not even where the better column is empty.

    Usual keys that never share a row are all read, since a file may be joined from several runs.
    """

    def __init__(self) -> None:
        self.chosen: dict[str, None] = {}
        self._rejected: set[str] = set()
        self._holds_markup = False  # A chosen cell had a model's markers, so the choice is right.
        self._rival: tuple[str, str] | None = None  # The chosen column, and another that may be the model's.
        self._tie: tuple[str, str] | None = None  # Two equally good columns with different texts in one row.

    def add_row(self, row: Object) -> None:
        usual = [key for key in TEXT_KEYS if key in row and _is_text_or_empty(row[key])]
        if not usual or usual[0] in self._rejected:
            return
        best, *others = usual
        for other in others:
            is_equal_rank = any(best in keys and other in keys for keys in (RAW_KEYS, OUTPUT_KEYS, GENERAL_KEYS))
            if is_equal_rank and row[other] and row[other] != row[best]:
                self._tie = self._tie or (best, other)
            self.chosen.pop(other, None)
            self._rejected.add(other)
        self.chosen[best] = None
        if not self._holds_markup:
            self._look_for_rival(row, best)

    def candidates(self) -> tuple[str, str] | None:
        """Give two columns that may both hold the model's text, if the rows so far leave the choice open."""
        is_open = self._rival and not self._holds_markup and self._rival[0] in self.chosen
        return self._tie or (self._rival if is_open else None)

    def _look_for_rival(self, row: Object, best: str) -> None:
        self._holds_markup = _has_markup(row[best])
        for key, cell in row.items():
            if key == best or not _first_text(cell) or _NOT_GENERATED.search(key):
                continue
            may_be_answer = best in GENERAL_KEYS and (_is_sentence(cell) or _MAY_BE_GENERATED.search(key))
            if may_be_answer or _has_markup(cell):
                self._rival = self._rival or (best, key)
        if best in GENERAL_KEYS and not (self._rival or self._holds_markup):
            for path, text in _nested_texts(row):
                if (_MAY_BE_GENERATED.search(path) and _is_sentence(text)) or _has_markup(text):
                    self._rival = self._rival or (best, path)


def _nested_texts(row: Object) -> Iterator[tuple[str, str]]:
    """Yield the texts inside a row's objects, each with its path. Prompts and lists of turns are skipped."""
    waiting: list[tuple[str, Any]] = [("", row)]
    while waiting:
        path, value = waiting.pop()
        if isinstance(value, dict):
            waiting += [(f"{path}.{key}", cell) for key, cell in value.items() if not _NOT_GENERATED.search(key)]
        elif isinstance(value, list) and not (text_at(value, 0, "role") or text_at(value, 0, "from")):
            waiting += [(f"{path}.0", item) for item in value[:1] if isinstance(item, dict)]
        elif isinstance(value, str) and "." in path[1:]:
            yield path[1:], value


def _is_sentence(cell: Any) -> bool:
    return len(_first_text(cell).split(None, _WORDS_OF_A_SENTENCE)) >= _WORDS_OF_A_SENTENCE


def _is_text_or_empty(cell: Any) -> bool:
    return cell is None or cell == [] or isinstance(cell, str) or bool(text_at(cell, 0))


def _first_text(cell: Any) -> str:
    return text_at(cell) or text_at(cell, 0) or ""


def _has_markup(cell: Any) -> bool:
    text = _first_text(cell)
    return is_transcript(text) or is_reply(text)
