"""Works out an input's kind and passes the input to that kind's reader.

A short input is judged as a whole, by `readings`. A live or long input is judged by its first lines.
"""

import re
from collections.abc import Iterable, Iterator

from unrender_cli.core.generation import Generation, InputProblem, Item, Source
from unrender_cli.inputs.blocks import LIMIT, OVER_LIMIT, Backlog, Block, BlockReader, UnreadableError, without_crlf
from unrender_cli.inputs.json_values import JsonValues, starts_json_values
from unrender_cli.inputs.kinds import KINDS, PASTE_LIMIT, JsonKind, LineKind, is_log, is_transcript, load
from unrender_cli.inputs.log_signs import LogSigns
from unrender_cli.inputs.readings import is_called_a_report, is_lone_answer, read_whole
from unrender_cli.inputs.refusals import LFS_POINTER, NOT_THE_FILE

_LONG_HEAD_CHARS = 1 << 20
# An input over either limit is taken to be long or live.
_WAIT_CHARS, _WAIT_BLOCKS = 200_000, 16
# Bytes that are not UTF-8. In a log, a token may end or start with a part of a character.
_NOT_UTF8 = "[\udc80-\udcff]"
_NOT_UTF8_IN_A_LOG = "[A-Za-z ][\udc80-\udcff]++[A-Za-z ,.]"

_SAVED_BY_PEOPLE = ("text", "snippet", "paste", "transcript", "records", "dataset")


class Detector:
    """Holds the head of an input until its kind shows."""

    def __init__(self, file: str, kind: str | None, field: str | None, *, expects_report: bool = False) -> None:
        self._expects_report = expects_report
        self._file, self._kind, self._field = file, kind, field
        self._head = Backlog()
        self._opening = ""  # The first characters that are not white space.
        self._blocks = 0
        self._signs: LogSigns | None = None
        self._reader: BlockReader | None = None
        self._odd_bytes: dict[str, int] = {}  # The first line with each pattern above.
        self._is_table = file.lower().removesuffix(".gz").endswith((".csv", ".tsv")) and kind in (None, "dataset")
        if not self._is_table and (field or (kind and isinstance(KINDS[kind], JsonKind))):
            self._reader = JsonValues(file, "dataset" if field else kind, field)

    def feed(self, block: Block) -> Iterable[Item]:
        if not self._reader or isinstance(self._reader, JsonValues):  # Of a long log, the head will do.
            self._notice_odd_bytes(block)
        if self._reader:
            return self._reader.feed(block)
        if not (self._opening or block.text):
            return ()
        if not self._opening:
            self._opening = block.text.lstrip()[:100]
            if not self._kind and is_transcript(without_crlf(block.text)):  # Whatever logs its turns may quote.
                self._kind = "transcript"
        is_due = self._head.add(block)
        self._blocks += 1
        if self._signs or not block.text or self._head.size > _WAIT_CHARS or self._blocks > _WAIT_BLOCKS:
            self._reader = self._early_reader(block, is_due)
        if self._reader:
            fed = self._hand_over(self._reader)
            return fed if block.text else [*fed, *self._reader.feed(block)]
        if self._head.size > _LONG_HEAD_CHARS and not self._kind and not self._may_be_paste() and is_log(block.text):
            self._head = Backlog(block.text, block.line)  # A server that is known may yet follow.
        if self._head.size > LIMIT:
            self._head = Backlog()
            raise UnreadableError(f"this is not a log or a list of records, and as a single generation it {OVER_LIMIT}")
        return ()

    def flush(self) -> Iterable[Item]:
        """Choose a reader now, because a part of the input is lost."""
        if self._reader:
            return ()
        self._reader = self._early_reader(Block("", 0), True)
        return self._hand_over(self._reader) if self._reader else ()

    def finish(self, *, whole: bool) -> Iterator[Item]:
        """`whole` is false if some of the input was lost: the rest must not pass for a generation."""
        is_text = False
        for item in self._reader.finish() if self._reader else self._read_whole() if whole else ():
            is_text = is_text or (isinstance(item, Generation) and item.origin.input_kind in _SAVED_BY_PEOPLE)
            yield item
        is_text = is_text or isinstance(self._reader, JsonValues)
        if line := self._odd_bytes.get(_NOT_UTF8 if is_text else _NOT_UTF8_IN_A_LOG):
            advice = "if Windows saved the file, convert it: iconv -f cp1252 -t utf-8"
            message = f"this line is not valid UTF-8, so the invalid bytes were read as U+FFFD; {advice}"
            yield InputProblem(Source(self._file, line), message, fatal=False)

    def _hand_over(self, reader: BlockReader) -> Iterable[Item]:
        head, self._head = self._head, Backlog()
        return reader.feed(Block(head.text(), head.line))

    def _notice_odd_bytes(self, block: Block) -> None:
        if block.text.isascii() or _NOT_UTF8_IN_A_LOG in self._odd_bytes:
            return
        try:
            block.text.encode()
        except UnicodeEncodeError:
            for pattern in (_NOT_UTF8, _NOT_UTF8_IN_A_LOG):
                if found := re.search(pattern, block.text):
                    self._odd_bytes.setdefault(pattern, block.line + block.text.count("\n", 0, found.start()))

    def _may_be_paste(self) -> bool:
        return not self._kind and self._head.size <= PASTE_LIMIT and is_called_a_report(self._file, self._opening)

    def _early_reader(self, block: Block, is_due: bool) -> BlockReader | None:
        if self._is_table or self._may_be_paste() or (self._kind and not isinstance(KINDS[self._kind], LineKind)):
            return None
        may_be_json = not self._kind and (self._head.size < _LONG_HEAD_CHARS or self._opening.startswith(("{", "[")))
        if (is_due or not self._signs) and may_be_json and starts_json_values(text := self._head.text()):
            return None if is_lone_answer(text, self._file) else JsonValues(self._file, None, None)
        lines = block.text if self._signs else self._head.text()
        self._signs = self._signs or LogSigns(self._file, self._kind)
        return self._signs.reader(lines, self._head.text, is_whole=False)

    def _read_whole(self) -> Iterable[Item]:
        saved, source = self._head.text(), Source(self._file, self._head.line)
        if not saved.strip():
            return [InputProblem(source, "the input is empty", fatal=False)]
        if self._is_table and re.match(LFS_POINTER, saved):
            return [InputProblem(source, f"this is {NOT_THE_FILE}")]
        if self._is_table:
            return load("dataset").read_table(without_crlf(saved), source, self._field)  # type: ignore[no-any-return]
        if not self._kind:
            return read_whole(saved, source, expects_report=self._expects_report)
        if self._kind == "paste":
            return load("paste").read(without_crlf(saved), source, expects_report=self._expects_report)  # type: ignore[no-any-return]
        if not isinstance(KINDS[self._kind], LineKind):
            return load(self._kind).read(without_crlf(saved), source)  # type: ignore[no-any-return]
        if reader := LogSigns(self._file, self._kind).reader(saved, lambda: saved, is_whole=True):
            return [*reader.feed(Block(saved, source.line)), *reader.finish()]
        return [InputProblem(source, f"no line of this input can be read with --input {self._kind}")]
