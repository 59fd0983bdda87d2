"""What an input is, once all of it is known. When in doubt it is one generation, and no guess drops text in silence."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from unrender.errors import UnrenderError
from unrender_cli.core.generation import Generation, InputProblem, Item, ServerEvent, Source
from unrender_cli.core.lookup import decode
from unrender_cli.inputs import text as plain
from unrender_cli.inputs.blocks import Block, BlockReader, as_shown, without_crlf
from unrender_cli.inputs.json_values import JsonValues, kind_of, starts_json_values
from unrender_cli.inputs.kinds import KINDS, PASTE_LIMIT, TEXT_KEYS, TextKind, is_log, is_transcript, load
from unrender_cli.inputs.log_signs import LogSigns, opens_with_marker
from unrender_cli.inputs.refusals import what_else

if TYPE_CHECKING:
    from unrender_cli.inputs.pasted.report import Paste

_OTHERWISE = "`--input text` reads it as one generation"
_ISSUE_HEADER = r"title:\t.*+(?:\n[\w -]{1,20}:\t.*+)*+\n--\r?\n"  # What `gh issue view` prints in a pipe.
_COMMENT_HEADER = r"author:\t.*+\nassociation:\t"  # And with `--comments`.
_LEFT_OUT_EVENTS = r"(?m)^(?:data: ?)?\W{0,3}(?:\.\.\.|…)|^(?:\$ )?curl "


def is_called_a_report(file: str, opening: str) -> bool:
    return file.lower().endswith((".md", ".markdown")) or opening.startswith(("title:\t", "author:\t"))


def is_lone_answer(text: str, file: str) -> bool:
    """Whether this is one JSON object that has a key such as `text` by chance."""
    if _is_named_json(file) or text.lstrip()[:1] != "{":
        return False
    try:
        value = decode(text)
    except (ValueError, RecursionError):
        return False
    if kind_of(value) != "dataset" or not value.keys().isdisjoint(("conversations", "messages")):
        return False
    from unrender_cli.inputs.pasted.marked import is_marked_up

    cells = [value[key] for key in value.keys() & TEXT_KEYS]
    texts = (text for cell in cells for text in (cell if isinstance(cell, list) else [cell]) if isinstance(text, str))
    return not any(is_transcript(text) or is_marked_up(text) for text in texts)


def _is_named_json(file: str) -> bool:
    return bool(re.search(r"(?i)\.(?:nd)?jsonl?(?:\.(?:gz|zst|xz|bz2))?$", file)) if file != "<stdin>" else False


def read_whole(saved: str, source: Source) -> Iterable[Item]:
    return _Guess(saved, source).items()


class _Guess:
    def __init__(self, saved: str, source: Source) -> None:
        self._saved, self._source = saved, source  # A log's reader tells its own line ends from the model's.
        self._text = without_crlf(saved)
        self._pasted: list[Paste | None] = []

    def items(self) -> Iterable[Item]:
        text = self._text
        if text.startswith(("title:\t", "author:\t")) and re.match(f"{_ISSUE_HEADER}|{_COMMENT_HEADER}", text):
            return self._noted(load("paste").read(text, self._source), "a report")
        is_markdown = is_called_a_report(self._source.file, "") and not opens_with_marker(text)
        if is_markdown and (paste := self._paste(is_likely=True)) and paste.is_report:
            return self._noted(paste.items(), "a report")
        return self._as_json() or self._as_log() or self._as_evidence() or self._refusal() or self._as_generation()

    def _as_json(self) -> list[Item]:
        text = self._text
        inner = load("snippet").unfenced(text) if text.lstrip().startswith(("```", "~~~")) else text
        if _is_named_json(self._source.file) and re.match(r'\s*+\[\s*+"', inner):
            return self._read(JsonValues(self._source.file, "dataset", None), inner)
        if not starts_json_values(inner):
            return []
        if is_lone_answer(inner, self._source.file):
            note = (
                "this JSON object was read as the model's answer; if it is a data set's row, give --field and its key"
            )
            return self._as_evidence() or [self._note(note), *plain.read(text, self._source)]
        items = self._read(JsonValues(self._source.file, None, None), inner)
        is_saved = re.match(r'[\s\[]*+\{\s*+"(?:log|raw|chunks)"', inner) or any(
            isinstance(item, Generation) and item.origin.input_kind in ("records", "dataset", "batch") for item in items
        )
        if _are_plain_rows(items) and inner.lstrip().startswith("[") and not _is_named_json(self._source.file):
            return self._noted(items, "a data set", "only each row's text was taken")
        if inner != text and _are_unknown_errors(items) and not self._has_evidence():
            return []  # An answer that is one block of JSON.
        if not _has_error(items) or _asks_for_a_column(items):
            return items
        return self._as_log() or (items if is_saved else self._as_evidence() or items)

    def _as_log(self) -> list[Item]:
        signs = LogSigns(self._source.file, None)
        if not (reader := signs.reader(self._saved, lambda: self._saved, is_whole=True)):
            return []
        items = self._read(reader, self._saved, self._source.line)
        has_generation = any(isinstance(item, Generation) for item in items)
        is_retyped = signs.name == "http" and re.search(_LEFT_OUT_EVENTS, self._text)
        if (is_retyped or _has_error(items) or not has_generation) and (paste := self._paste(is_likely=True)):
            has_event = any(isinstance(item, ServerEvent) for item in items)
            if paste.has_generation or not (has_generation or has_event or signs.name != "http"):
                items = self._as_evidence() or items
        if not signs.follows_prose:
            return items
        if not any(isinstance(item, Generation | ServerEvent) for item in items) and not is_log(self._text):
            return [] if self._paste() and self._has_evidence() else self._noted(items, "a log")
        return self._noted(items, "a log", "the text round it was left out, and `--input paste` reads that too")

    def _as_evidence(self) -> list[Item]:
        if not (paste := self._paste()) or not paste.is_evidence_alone:
            return []
        return self._noted(paste.items(), "pasted evidence") if paste.leaves_out_text else paste.items()

    def _refusal(self) -> list[Item]:
        text = self._text
        if opens_with_marker(text) and not text.lstrip()[:9].lower().startswith(("<html", "<head")):
            return []
        if what := what_else(text):
            return [InputProblem(self._source, f"{what}; {_OTHERWISE}")]
        return list(load("dataset").read_table(text, self._source, None)) if _is_table(text) else []

    def _as_generation(self) -> Iterator[Item]:
        text, source = self._text, self._source
        *notes, whole = load("snippet" if _kind("snippet").may_fit(text) else "text").read(text, source)
        yield from notes
        if is_transcript(whole.raw):
            at = text.find(whole.raw)
            place = Source(source.file, 1 + text.count("\n", 0, max(at, 0)))
            yield from load("transcript").read(whole.raw, place, is_one_line=at < 0)
            return
        if whole.origin.kind == "text" and self._has_evidence():
            yield self._note("this was read as one generation; if it is a report, `--input paste` reads what it shows")
        elif re.match(r'\s*+\[\s*+"(?:[^"\\]|\\.){60}', text):
            yield self._note("this JSON list was read as one answer; `--input dataset` reads each text as a generation")
        if "\r\n" in text and ">\r\n" in text:
            yield self._note("some lines end in CRLF and others in LF, so the CRs were taken for the model's own")
        yield whole

    def _paste(self, *, is_likely: bool = False) -> "Paste | None":
        """The text as a paste, which is read once, and only if it may be one."""
        if not self._pasted and len(self._text) <= PASTE_LIMIT:
            text = as_shown(self._text)
            said = (load("snippet").unquoted(text.strip()) if re.match(r"""\s*+["']""", text) else None) or text
            is_generation = opens_with_marker(said) and not said.lstrip().startswith(
                ("<OpenAI", "[INFO", "[DEBUG", "[ERROR")
            )
            if is_likely or (not is_generation and _kind("paste").may_fit(said)):
                try:
                    self._pasted.append(load("paste").Paste(text, self._source))
                except UnrenderError:
                    self._pasted.append(None)
        return self._pasted[0] if self._pasted else None

    def _has_evidence(self) -> bool:
        return bool((paste := self._paste()) and paste.has_evidence)

    def _read(self, reader: BlockReader, part: str, line: int = 0) -> list[Item]:
        line = line or self._source.line + self._text.count("\n", 0, self._text.index(part))
        return [*reader.feed(Block(part, line)), *reader.finish()]

    def _note(self, message: str) -> InputProblem:
        return InputProblem(self._source, message, fatal=False)

    def _noted(
        self, items: list[Item], kind: str, left: str = "`unrender detect` shows what was left out"
    ) -> list[Item]:
        if not any(isinstance(item, Generation) for item in items) and kind != "a log":
            return items  # They say so themselves.
        return [self._note(f"read as {kind}: {left}; {_OTHERWISE}"), *items]


def _kind(name: str) -> TextKind:
    kind = KINDS[name]
    assert isinstance(kind, TextKind)
    return kind


def _are_plain_rows(items: list[Item]) -> bool:
    return all(
        isinstance(item, Generation) and item.origin.input_kind == "dataset" and "<" not in (item.raw or "")
        for item in items
    )


def _are_unknown_errors(items: list[Item]) -> bool:
    return all(isinstance(item, Generation) and [event.topic for event in item.events] == ["error"] for item in items)


def _asks_for_a_column(items: list[Item]) -> bool:
    return any(isinstance(item, InputProblem) and "choose with --field" in item.message for item in items)


def _has_error(items: list[Item]) -> bool:
    return any(isinstance(item, InputProblem) and item.fatal for item in items)


def _is_table(text: str) -> bool:
    """A model may answer in CSV too, but not with markers in the cells."""
    header = re.match(r'"?\w++"?(?:[,;\t]"?[\w ]++"?)++\n', text)
    if not header:
        return False
    from unrender_cli.inputs.pasted.marked import markers_in

    return bool(markers_in(text[: 1 << 16]))
