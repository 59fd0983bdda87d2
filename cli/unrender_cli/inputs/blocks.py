"""Reads a file or a pipe, and hands its text on in blocks of whole lines."""

import os
import re
import select
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import NamedTuple, Protocol

from unrender_cli.core.generation import Item

LIMIT = 64 << 20  # For one line, one JSON value and one generation.
OVER_LIMIT = "is over the limit of 64 MiB"
ENDLESS = 2 << 30  # A line this long is taken never to end.
READ_SIZE = 256 << 10
TERMINAL_CODE = r"\x1b\[[0-9;?]*+[a-zA-Z]"
_SHORT = 64 << 10
_QUIET_SECONDS = 0.5
# The inside of a value as Rich prints it. A model draws a tree of files with the same bars, but after no bracket.
_GUIDED_LINES = r"(?<=[(\[{])(?:\n│   .*+)++"
_CURLY_API_KEY = r"[“”„‘](?:choices|error|role|message|finish_reason|tool_calls)[“”’]\s?:"
_STRAIGHT_QUOTES = str.maketrans("“”„‘’", '"""\'\'')


class UnreadableError(OSError):
    """The rest of this file cannot be read."""


class Block(NamedTuple):
    """Whole lines; only the input's last may lack its newline. No text means that a live input has gone quiet."""

    text: str
    line: int


class LongLine(NamedTuple):
    """A line over the limit, which was left out."""

    line: int


class BlockReader(Protocol):
    def feed(self, block: Block) -> Iterable[Item]: ...

    def finish(self) -> Iterable[Item]: ...


class Backlog:
    """Lines of something that has not ended yet.

    A long backlog is looked at again only when it has doubled, which keeps the work linear.
    """

    def __init__(self, text: str = "", line: int = 1) -> None:
        self._parts: list[str | bytes] = [text] if text else []
        self._seen = self.size = len(text)
        self.line = line

    def add(self, block: Block) -> bool:
        """Whether it is time to look again."""
        if not self._parts:
            self.line = block.line
        self._parts.append(block.text)
        self.size += len(block.text)
        if due := self.size < _SHORT or self.size >= min(2 * self._seen, LIMIT) or not block.text:
            self._seen = self.size
        return due

    def stow(self, text: str) -> None:
        """Add lines that need no look. As a string, one emoji would make them four times the size."""
        self._parts.append(data := text.encode(errors="surrogatepass"))
        self.size += len(data)

    def text(self) -> str:
        text = "".join([part if isinstance(part, str) else part.decode(errors="surrogatepass") for part in self._parts])
        self._parts = [text]
        return text


def read_bytes(
    path: str, on_bytes: Callable[[int], None] | None = None, on_wait: Callable[[], None] | None = None
) -> Iterator[bytes]:
    """The bytes as they arrive, and an empty chunk whenever a pipe goes quiet."""
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        live = not file.seekable()
        if live and file.isatty():  # A paste comes line by line, and is judged as a whole.
            yield file.read()
            return
        while True:
            if live and on_wait:
                on_wait()
            if live and os.name == "posix" and not select.select([file], [], [], _QUIET_SECONDS)[0]:
                yield b""
                if on_wait:
                    on_wait()
            if not (chunk := file.read1(READ_SIZE)):  # type: ignore[union-attr]
                return
            if on_bytes:
                on_bytes(len(chunk))
            yield chunk


def split_blocks(texts: Iterator[str]) -> Iterator[Block | LongLine]:
    line, size = 1, 0
    partial: list[str] = []
    for text in texts:
        end = text.rfind("\n") + 1
        before, size = size, size + (text.find("\n") if end else len(text))
        if before <= LIMIT < size:
            partial.clear()
            yield LongLine(line)
        if size > ENDLESS:
            raise UnreadableError("a line does not end within 2 GiB, so the rest was not read")
        if not text and not size:
            yield Block("", line)
        elif end:
            whole = "".join([*partial, text[text.find("\n") if size > LIMIT else 0 : end]])
            partial, size = [text[end:]], len(text) - end
            yield Block(_strip_bom_and_nul(whole), line)
            line += whole.count("\n")
        elif size <= LIMIT:
            partial.append(text)
    if last := "".join(partial):
        is_classic_mac = line == 1 and last.endswith("\r")
        yield Block(_strip_bom_and_nul(last.replace("\r", "\n") if is_classic_mac else last), line)


def _strip_bom_and_nul(lines: str) -> str:
    """Where files were joined or added to, a line may start with a byte-order mark or with NULs."""
    return re.sub("(?m)^(?:\ufeff|\0{4,})++", "", lines) if "\ufeff" in lines or "\0" in lines else lines


def without_crlf(text: str) -> str:
    """Undo Windows line ends if every line has one, but for the last. A CR here and there is the model's."""
    if "\r" not in text:
        return text
    lines = text.rstrip()
    return text.replace("\r\n", "\n") if lines.count("\r\n") == lines.count("\n") else text


def as_shown(pasted: str) -> str:
    """Undo what copying from a terminal, a web page or a form does to a text."""
    text = pasted.replace("\r\n", "\n") if "\r" in pasted else pasted
    if "\x1b" in text:
        text = re.sub(TERMINAL_CODE, "", text)
    if re.search(_CURLY_API_KEY, text):  # An editor has curled the quotes of a reply. A model may curl its own.
        text = text.translate(_STRAIGHT_QUOTES)
    if "\xa0" in text and " " not in text:
        text = text.replace("\xa0", " ")
    if "\n│   " in text:
        text = re.sub(_GUIDED_LINES, lambda lines: re.sub(r"(?m)^(?:│   )++", "    ", lines[0]), text)
    if re.match(r".*+(?<= )\n", text) and not re.search(r"\S\n(?!\Z)", text):  # Each line is padded.
        text = "\n".join(line.rstrip(" ") for line in text.split("\n"))
    return text
