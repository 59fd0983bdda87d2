"""The ways to read a complete input, in the order in which they are tried.

When in doubt, the input is one generation. A reading that leaves out text adds a note that says so.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from unrender.errors import UnrenderError
from unrender_cli.core.generation import BugReport, Generation, InputProblem, Item, ServerEvent, Source
from unrender_cli.core.lookup import decode
from unrender_cli.core.servers import Server
from unrender_cli.inputs import text as plain
from unrender_cli.inputs.blocks import Block, BlockReader, as_shown, without_crlf
from unrender_cli.inputs.json_values import JsonValues, kind_of, starts_json_values
from unrender_cli.inputs.kinds import PASTE_LIMIT, TEXT_KEYS, is_log, is_transcript, load, may_be
from unrender_cli.inputs.log_signs import LogSigns, opens_with_marker
from unrender_cli.inputs.pasted.marked import has_call, is_marked_up, markers_in
from unrender_cli.inputs.refusals import reason_to_refuse

if TYPE_CHECKING:
    from unrender_cli.inputs.pasted.report import Paste

_OVERRIDE_HINT = "to read all of it as model output, use `--input text`"
_ISSUE_HEADER = r"title:\t.*+(?:\n[\w -]{1,20}:\t.*+)*+\n--\r?\n"  # What `gh issue view` prints in a pipe.
_COMMENT_HEADER = r"author:\t.*+\nassociation:\t"  # And with `--comments`.
_FORM_HEADING = (
    r"(?im)^(?:#{1,4} |\*\*)\W{0,4}(?:your )?(describe the bug|(?:steps )?to reproduce|reproduction|what happened"
    r"|what is the issue|expected behaviou?r|actual behaviou?r|current environment|system info|relevant log output)"
)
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
    cells = [value[key] for key in value.keys() & TEXT_KEYS]
    texts = (text for cell in cells for text in (cell if isinstance(cell, list) else [cell]) if isinstance(text, str))
    return not any(is_transcript(text) or is_marked_up(text) for text in texts)


def _is_named_json(file: str) -> bool:
    return bool(re.search(r"(?i)\.(?:nd)?jsonl?(?:\.(?:gz|zst|xz|bz2))?$", file)) if file != "<stdin>" else False


class Input:
    """A complete input. Several readings need it as a paste, which is scanned at most once."""

    def __init__(self, saved: str, source: Source, expects_report: bool) -> None:
        self.saved = saved  # With CRLF kept, because a log's reader tells the log's line ends from the model's.
        self.text = without_crlf(saved)
        self.source = source
        self.expects_report = expects_report  # The command explains faults, so a doubtful text may be a report.
        self._is_scanned = False
        self._paste: Paste | None = None

    def paste(self, *, is_likely: bool = False) -> "Paste | None":
        """Scan the text for evidence. Unless `is_likely`, only a text with the signs of a paste is scanned."""
        if not self._is_scanned and len(self.text) <= PASTE_LIMIT and (is_likely or self._has_signs_of_paste):
            self._is_scanned = True
            with suppress(UnrenderError):
                self._paste = load("paste").Paste(as_shown(self.text), self.source, expects_report=self.expects_report)
        return self._paste

    @cached_property
    def _has_signs_of_paste(self) -> bool:
        text = as_shown(self.text)
        if re.match(r"""\s*+["']""", text):
            text = load("snippet").unquoted(text.strip()) or text
        is_printed = text.lstrip().startswith(("<OpenAI", "[INFO", "[DEBUG", "[ERROR"))
        return (is_printed or not opens_with_marker(text)) and may_be("paste", text)

    def has_evidence(self) -> bool:
        return bool((paste := self.paste()) and paste.has_evidence)

    def note(self, message: str) -> InputProblem:
        return InputProblem(self.source, message, fatal=False)

    def read_as(self, kind: str, left_out: str = "`unrender detect` shows what was left out") -> InputProblem:
        return self.note(f"read as {kind}: {left_out}; {_OVERRIDE_HINT}")


def _as_report(whole: Input) -> list[Item]:
    text = whole.text
    if text.startswith(("title:\t", "author:\t")) and re.match(f"{_ISSUE_HEADER}|{_COMMENT_HEADER}", text):
        items: list[Item] = load("paste").read(text, whole.source, expects_report=whole.expects_report)
    elif whole.expects_report and _is_issue_form(text):
        items = load("paste").read(text, whole.source, expects_report=whole.expects_report)
    elif is_called_a_report(whole.source.file, "") and not opens_with_marker(text):
        paste = whole.paste(is_likely=True)
        items = paste.items() if paste and paste.is_report else []
    else:
        return []
    return [whole.read_as("a report"), *items] if _has_generation(items) and not whole.expects_report else items


def _is_issue_form(text: str) -> bool:
    if opens_with_marker(text) or text.lstrip().startswith(("{", "[")) or not ("# " in text or "**" in text):
        return False
    return len({heading.lower() for heading in re.findall(_FORM_HEADING, text)}) > 1


def _as_json(whole: Input) -> list[Item]:
    """Read JSON values. If some are broken, the input may be a log or a paste that only starts with JSON."""
    text, file = whole.text, whole.source.file
    inner = load("snippet").unfenced(text) if text.lstrip().startswith(("```", "~~~")) else text
    is_list_of_texts = _is_named_json(file) and re.match(r'\s*+\[\s*+"', inner)
    if not (is_list_of_texts or starts_json_values(inner)):
        return []
    if is_lone_answer(inner, file):
        note = "this JSON object was read as the model's answer; if it is a data set's row, use --field KEY"
        return _as_evidence(whole) or [whole.note(note), *plain.read(text, whole.source)]
    reader = JsonValues(file, "dataset" if is_list_of_texts else None, None)
    items = _read(reader, Block(inner, whole.source.line + text.count("\n", 0, text.index(inner))))
    if is_list_of_texts:
        return items
    if _are_plain_rows(items) and inner.lstrip().startswith("[") and not _is_named_json(file):
        return [whole.read_as("a data set", "only the text of each row was used"), *items] if items else []
    if inner != text and _are_unknown_errors(items) and not whole.has_evidence():
        return []  # The input is an answer that consists of one block of JSON.
    if not _has_error(items) or reader.needs_field:
        return items
    is_saved = re.match(r'[\s\[]*+\{\s*+"(?:log|raw|chunks)"', inner) or any(
        isinstance(item, Generation) and item.origin.input_kind in ("records", "dataset", "batch") for item in items
    )
    return _as_log(whole) or (items if is_saved else _as_evidence(whole) or items)


def _as_log(whole: Input) -> list[Item]:
    """Read a server's log or an HTTP exchange, unless the paste reader finds more in the text."""
    signs = LogSigns(whole.source.file, None)
    if not (reader := signs.reader(whole.saved, lambda: whole.saved, is_whole=True)):
        return []
    items = _read(reader, Block(whole.saved, whole.source.line))
    is_retyped = signs.name == "http" and re.search(_LEFT_OUT_EVENTS, whole.text)
    paste = whole.paste(is_likely=True) if is_retyped or _has_error(items) or not _has_generation(items) else None
    if paste and (paste.has_generation or (signs.name == "http" and not _has_outcome(items))):
        items = _as_evidence(whole) or items
    if not signs.follows_prose:
        return items
    if not _has_outcome(items) and not is_log(whole.text):
        return [] if whole.has_evidence() else [whole.read_as("a log"), *items]
    return [whole.read_as("a log", "the text around the log was left out (use `--input paste` to include it)"), *items]


def _as_evidence(whole: Input) -> list[Item]:
    if not (paste := whole.paste()) or not paste.is_evidence_alone:
        return []
    items = paste.items()
    return [whole.read_as("pasted evidence"), *items] if paste.leaves_out_text and _has_generation(items) else items


def _as_error_in_prose(whole: Input) -> list[Item]:
    """Read a text that has a known error, and none of a model's markup."""
    if not whole.expects_report or opens_with_marker(whole.text) or is_marked_up(whole.text):
        return []
    paste = whole.paste(is_likely=True)
    return paste.items() if paste and (paste.has_known_error or paste.is_evidence_alone) else []


def _as_refusal(whole: Input) -> list[Item]:
    text = whole.text
    if opens_with_marker(text) and not text.lstrip()[:9].lower().startswith(("<html", "<head")):
        return []
    reason = reason_to_refuse(text)
    return [InputProblem(whole.source, f"{reason}; {_OVERRIDE_HINT}")] if reason else []


def _as_table(whole: Input) -> list[Item]:
    """Read CSV or TSV with markers in its cells. A table without markers may be a model's answer."""
    if re.match(r'"?\w++"?(?:[,;\t]"?[\w ]++"?)++\n', whole.text) and markers_in(whole.text[: 1 << 16]):
        return list(load("dataset").read_table(whole.text, whole.source, None))
    return []


def _as_generation(whole: Input) -> list[Item]:
    text, source = whole.text, whole.source
    *notes, generation = load("snippet" if may_be("snippet", text) else "text").read(text, source)
    if is_transcript(generation.raw):
        at = text.find(generation.raw)
        place = Source(source.file, 1 + text.count("\n", 0, max(at, 0)))
        return [*notes, *load("transcript").read(generation.raw, place, is_one_line=at < 0)]
    if generation.origin.kind == "text" and whole.has_evidence():
        notes += [whole.note("the whole input was read as model output; if it is a bug report, use `--input paste`")]
        notes += [BugReport(source)] if whole.expects_report else []
    elif (
        whole.expects_report and is_called_a_report(source.file, "") and not (opens_with_marker(text) or has_call(text))
    ):
        paste = whole.paste(is_likely=True)
        notes += [BugReport(source, paste.server if paste else Server())]
    elif re.match(r'\s*+\[\s*+"(?:[^"\\]|\\.){60}', text):
        notes += [
            whole.note(
                "this JSON list was read as one answer; to read each string as a separate output, use `--input dataset`"
            )
        ]
    if "\r\n" in text and ">\r\n" in text:
        notes += [whole.note("some lines end in CRLF and others in LF, so the CRs were kept as model output")]
    return [*notes, generation]


# The first reading that gives any items wins. docs/inputs.md describes them in this order.
READINGS: tuple[Callable[[Input], list[Item]], ...] = (
    _as_report,
    _as_json,
    _as_log,
    _as_evidence,
    _as_error_in_prose,
    _as_refusal,
    _as_table,
    _as_generation,
)


def read_whole(saved: str, source: Source, *, expects_report: bool = False) -> list[Item]:
    whole = Input(saved, source, expects_report)
    return next((items for reading in READINGS if (items := reading(whole))), [])


def _read(reader: BlockReader, block: Block) -> list[Item]:
    return [*reader.feed(block), *reader.finish()]


def _has_generation(items: list[Item]) -> bool:
    return any(isinstance(item, Generation) for item in items)


def _has_outcome(items: list[Item]) -> bool:
    return any(isinstance(item, Generation | ServerEvent) for item in items)


def _are_plain_rows(items: list[Item]) -> bool:
    return all(
        isinstance(item, Generation) and item.origin.input_kind == "dataset" and "<" not in (item.raw or "")
        for item in items
    )


def _are_unknown_errors(items: list[Item]) -> bool:
    return all(isinstance(item, Generation) and [event.topic for event in item.events] == ["error"] for item in items)


def _has_error(items: list[Item]) -> bool:
    return any(isinstance(item, InputProblem) and item.fatal for item in items)
