"""A text of JSON values: one a line, indented, or in an array. Each goes to the kind that claims it."""

import re
from collections.abc import Iterator
from json import JSONDecodeError
from typing import Any

from unrender_cli.core.generation import InputProblem, Item, Source
from unrender_cli.core.lookup import decode_at, json_object
from unrender_cli.inputs.blocks import LIMIT, OVER_LIMIT, Backlog, Block
from unrender_cli.inputs.kinds import KINDS, FieldNeededError, JsonKind, ValueReader, load

_VALUE_START = re.compile(r"[^\s,\]\ufeff]")
_COMMENT = re.compile(r"(?://|#).*")
_OPENING = re.compile(r"(?:\s*+//.*+)*+\s*+(?:\[\s*+)?\{")
_BROKEN = re.compile(r'[^{}\[]{0,500}"(?:(?:raw|chunks|choices)"\s*:|(?:messages|input)":\s*\[\s*\{\s*"role")')
_ARCHIVE = re.compile(r'\s*+"log"\s*+:\s*+\{(?s:.{0,2000}?)"(?:creator|entries|pages)"')
_LINES_TRIED = 8
_CLAIMS = [(name, kind.claims) for name, kind in KINDS.items() if isinstance(kind, JsonKind)]


def kind_of(value: Any) -> str | None:
    for name, claims in _CLAIMS:
        if claims(value):
            return name
    return None


def starts_json_values(text: str) -> bool:
    """Whether a text is JSON of a known kind, even if its first line is broken or something else."""
    if not (opening := _OPENING.match(text)):
        return not text.lstrip().startswith("```") and _has_known_line(text, first_is_json=False)
    try:
        value = decode_at(text, opening.end() - 1)[0]
    except (ValueError, RecursionError):
        is_broken = _BROKEN.match(text, opening.end()) or _ARCHIVE.match(text, opening.end())
        return bool(is_broken) or _has_known_line(text, first_is_json=True)
    is_known = kind_of(value) or ("[" in opening[0] and kind_of([value]))
    return bool(is_known) or _has_known_line(text, first_is_json=True)


def _has_known_line(text: str, *, first_is_json: bool) -> bool:
    lines = text.lstrip().split("\n", _LINES_TRIED)[1:_LINES_TRIED]
    kinds = {kind_of(json_object(line)) for line in lines if line.startswith("{")}
    if first_is_json:
        return bool(kinds - {None})
    return "records" in kinds and all(line.startswith(("{", "#", "//")) for line in lines if line.strip())


class JsonValues:
    """With a `kind`, every value goes to it. Otherwise one that no kind claims goes where the last one went."""

    def __init__(self, file: str, kind: str | None, field: str | None) -> None:
        self._file, self._kind, self._field = file, kind, field
        self._readers: dict[str, ValueReader] = {}
        self._last_kind = "records"
        self.needs_field = False
        self._backlog = Backlog()
        self._resume: re.Pattern[str] | None = None  # After a bad value: what starts the next.

    def feed(self, block: Block) -> Iterator[Item]:
        if self._backlog.add(block):
            yield from self._read(final=False)

    def finish(self) -> Iterator[Item]:
        yield from self._read(final=True)
        for reader in self._readers.values():
            yield from reader.finish()

    def _read(self, *, final: bool) -> Iterator[Item]:
        text, line = self._backlog.text(), self._backlog.line
        self._backlog = Backlog()
        start = end = 0
        while found := (self._resume or _VALUE_START).search(text, end):
            self._resume = None
            line += text.count("\n", start, found.end() - 1)
            start = found.end() - 1
            if text[start] != "{" and (comment := _COMMENT.match(text, start)):
                end = comment.end()
                continue
            source = Source(self._file, line)
            try:
                if text[start] == "[" and not self._is_one_value(text, start):
                    end = start + 1
                    continue
                value, end = decode_at(text, start)
            except (ValueError, RecursionError) as error:
                indent = start - text.rfind("\n", 0, start) - 1
                unended = isinstance(error, JSONDecodeError) and error.pos == len(text)
                if unended and not final and len(text) - start < LIMIT:
                    self._backlog = Backlog(" " * indent + text[start:], line)
                    return
                cause = f"this JSON value {OVER_LIMIT}" if unended and not final else _cause(error, text, start)
                yield InputProblem(source, cause)
                # Inside an indented value, only a line that is indented no deeper can start the next.
                depth = f"{{0,{indent}}}" if text[start : start + 2].strip() in "{[" else "*"
                self._resume, end = re.compile(rf"^[ \t]{depth}(?:\{{|(?<![ \t])[^\s\]}}])", re.MULTILINE), start + 1
            else:
                try:
                    yield from self._reader(value, text, start).take(value, source)
                except (ValueError, RecursionError) as error:
                    self.needs_field |= isinstance(error, FieldNeededError)
                    yield InputProblem(source, str(error))

    def _is_one_value(self, text: str, start: int) -> bool:
        """Whether the array at `start` is read whole. Most are read item by item, so they may be of any length."""
        first = _VALUE_START.search(text, start + 1)
        try:
            return kind_of([decode_at(text, first.start() if first else len(text))[0]]) is not None and not self._field
        except JSONDecodeError as error:
            return error.pos == len(text)

    def _reader(self, value: Any, text: str, start: int) -> ValueReader:
        kind = self._last_kind = self._kind or kind_of(value) or self._last_kind
        if kind not in self._readers:
            self._readers[kind] = load(kind).Reader(self._field)
            self._readers[kind].preview(_values_from(text, start))
        return self._readers[kind]


def _values_from(text: str, start: int) -> Iterator[Any]:
    """Decode the values from `start` on, up to the first that is broken or not yet complete."""
    while found := _VALUE_START.search(text, start):
        try:
            value, start = decode_at(text, found.start())
        except (ValueError, RecursionError):
            return
        yield value


def _cause(error: Exception, text: str, start: int) -> str:
    if isinstance(error, RecursionError):
        return "this JSON value is nested too deeply"
    if not isinstance(error, JSONDecodeError):
        return "this JSON value holds an integer of over 4,300 digits"
    if error.pos == len(text) or text[error.pos] in "\r\n":
        return "this is not valid JSON: it ends early"
    below = text.count("\n", start, error.pos)
    place = f"column {error.colno}" + (f", {below} line{'s' * (below > 1)} below" if below else "")
    return f"this is not valid JSON: {error.msg.removesuffix(' at').lower()} at {place}"
