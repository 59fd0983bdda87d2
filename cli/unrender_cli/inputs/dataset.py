"""Rows of a data set in JSON or CSV, with the text under a usual key or under the path given as `--field`."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from unrender_cli.core.generation import (
    Generation,
    InputProblem,
    Item,
    OtherMessage,
    Request,
    Saved,
    Source,
    Text,
    origin_of,
)
from unrender_cli.core.lookup import Object, dig, json_object, text_at
from unrender_cli.core.message_builder import read_message
from unrender_cli.core.stdio import shortened
from unrender_cli.inputs.blocks import LIMIT
from unrender_cli.inputs.columns import TextColumn
from unrender_cli.inputs.kinds import TEXT_KEYS, FieldNeededError, ValueReader, as_row, is_transcript, load
from unrender_cli.inputs.pending import finish_of

_ORIGIN = origin_of("dataset")
_READ_KEYS = ("id", "tools", "finish")
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "observation": "tool"}
_PREVIEWED_ROWS = 200
_PATH_STEP = r"[^.\[\]]+"
_TWO_COLUMNS = (
    "both `{0}` and `{1}` may hold the model's text, so the rest of this file was not read; "
    "choose with --field {0} or --field {1}"
)


def read_table(text: str, source: Source, field: str | None) -> Iterator[Item]:
    """Read a CSV or TSV file whose first line names the columns."""
    import csv

    csv.field_size_limit(LIMIT)
    delimiter = max(",;\t", key=text.partition("\n")[0].count)

    def open_table() -> "csv.DictReader[str]":
        return csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)

    rows, reader, line = open_table(), Reader(field), 0
    try:
        columns = list(rows.fieldnames or ())
        if not set(columns) & set([field] if field else TEXT_KEYS):
            listed = shortened(", ".join(columns))
            raise ValueError(
                f"this CSV file has the columns {listed}: use --field to name the column with the model's output"
            )
        with suppress(csv.Error):  # The loop below reports the error, with its line.
            reader.preview(row for row in open_table() if None not in row)
        line = rows.line_num
        for row in rows:
            yield from _read_table_row(reader, row, len(columns), Source(source.file, line + 1))
            line = rows.line_num
    except (csv.Error, ValueError) as error:
        yield InputProblem(Source(source.file, line + 1), str(error))


def _read_table_row(reader: "Reader", row: dict[Any, Any], width: int, source: Source) -> Iterator[Item]:
    surplus = row.pop(None, [])
    try:
        if any(surplus):
            advice = "put quotes around each cell that holds the delimiter"
            raise ValueError(f"this row has {width + len(surplus)} cells, but there are {width} columns: {advice}")
        yield from reader.take(row, source)
    except ValueError as error:
        yield InputProblem(source, str(error))


class Reader(ValueReader):
    def __init__(self, field: str | None = None) -> None:
        super().__init__(field)
        self._column = TextColumn()
        self._has_refused = False

    def preview(self, values: Iterable[Any]) -> None:
        for row in () if self.field else islice(values, _PREVIEWED_ROWS):
            if isinstance(row, dict):
                self._column.add_row(row)

    def take(self, value: Any, source: Source) -> Iterator[Item]:
        if self._has_refused:
            return
        if not self.field and text_at(value, "conversations", 0, "from"):
            yield from as_row(value, _sharegpt(value, source))
            return
        place, found = self._find(value)
        texts = found if isinstance(found, list) else [found]
        if not texts or not all(isinstance(text, str) for text in texts):
            key = self.field or place or next(iter(self._column.chosen), None)
            where = f"at `{key}`" if key else "under a known key; use --field to name the key with the model's output"
            raise ValueError(f"this row has no text {where}")
        items = _generations(value, place, texts, source)
        if any(map(is_transcript, texts)):
            items = as_row(value if isinstance(value, dict) else {"text": value}, items)
        yield from items

    def _find(self, row: Any) -> tuple[str | None, Any]:
        """Give the text's column, and the text."""
        if self.field:
            whole_key = dig(row, self.field)
            key = self.field if isinstance(row, dict) else None
            return key, _at_path(row, self.field) if whole_key is None else whole_key
        if not isinstance(row, dict):
            return None, row if isinstance(row, str) else None
        self._column.add_row(row)
        if candidates := self._column.candidates():
            self._has_refused = True
            raise FieldNeededError(_TWO_COLUMNS.format(*candidates))
        key = next((key for key in self._column.chosen if key in row), None)
        return key, row[key] if key else None


def _at_path(row: Any, path: str) -> Any:
    """Give the value at a path such as `runs.0.reply`. A `*` stands for every item, and gives a list."""
    found = [row]
    steps = re.findall(_PATH_STEP, path)
    for step in steps:
        if step == "*":
            found = [item for value in found for item in _items_in(value)]
        else:
            is_index = re.fullmatch(r"-?[0-9]+", step)
            found = [dig(value, int(step) if is_index and isinstance(value, list) else step) for value in found]
    return found if "*" in steps else found[0]


def _items_in(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else [None]


def _generations(row: Any, place: str | None, texts: list[str], source: Source) -> Iterator[Item]:
    # The other columns are the data set's own, so they count only where they look like a record's.
    name, tools, prompt = dig(row, "id"), _tools_of(row), dig(row, "prompt")
    named = isinstance(name, str | int) and len(texts) == 1
    columns = _other_columns(row, place) if place else None
    for text in texts:
        if is_transcript(text):
            yield from load("transcript").read(text, source, tools, is_one_line=True)
            continue
        yield Generation(
            str(name) if named else "",
            source,
            _ORIGIN,
            Text(text),
            request=Request(tools, prompt if isinstance(prompt, str) else None),
            saved=Saved(columns=columns or None),
            id_given=named,
            finish=finish_of(dig(row, "finish") or dig(row, "finish_reason")),
        )


def _other_columns(row: Object, place: str) -> Object:
    """A path with `*` leads into a list of all the texts, which would be repeated in the record of each text."""
    first_step = re.findall(_PATH_STEP, place)[0] if "*" in place else place
    return {} if first_step == "*" else {key: cell for key, cell in row.items() if key not in (first_step, *_READ_KEYS)}


def _tools_of(row: Any) -> list[Any] | None:
    tools = dig(row, "tools")
    if isinstance(tools, str):
        tools = json_object(f'{{"tools": {tools}}}').get("tools")
    return tools if isinstance(tools, list) else None


def _sharegpt(row: Any, source: Source) -> Iterator[Item]:
    """Read a ShareGPT conversation. An assistant's turn is raw text, and a `function_call` turn is JSON."""
    for turn in row["conversations"]:
        speaker, text = text_at(turn, "from"), text_at(turn, "value")
        if speaker is None or text is None:
            raise ValueError("each turn of a ShareGPT conversation needs `from` and `value`")
        role = _SHAREGPT_ROLES.get(speaker, speaker)
        if role == "assistant":
            yield Generation("", source, _ORIGIN, Text(text), request=Request(_tools_of(row)))
        elif role == "function_call":
            calls = json_object(f'{{"calls": {text}}}').get("calls")
            if not calls:
                raise ValueError("a `function_call` turn of this conversation is not JSON")
            message = read_message({"tool_calls": calls if isinstance(calls, list) else [calls]})
            yield Generation("", source, _ORIGIN, request=Request(_tools_of(row)), saved=Saved(message))
        else:
            yield OtherMessage(source, {"role": role, "content": text})
