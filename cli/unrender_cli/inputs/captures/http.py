"""Reads server-sent events and curl's output. It removes everything but the JSON, and keeps the line numbers."""

import re
from collections.abc import Iterator

from unrender_cli.core.generation import InputProblem, Item, Source
from unrender_cli.inputs.blocks import Block
from unrender_cli.inputs.json_values import JsonValues
from unrender_cli.inputs.kinds import load

_CHUNK_SIZE = re.compile(r"[0-9a-fA-F]{1,8}\r\n")
_PROGRESS_METER = r"(?:\r[ \d:.kMG-]*+)*+ *+"
_PAYLOAD = re.compile(rf'{_PROGRESS_METER}(?:data: ?(?=\{{)|(error: )(?=\{{)|(?=\{{ ?"))')
# What curl or the shell prints on the same line as the end of a body.
_AFTER_BODY = re.compile(
    r"(?<=\})(?:\* (?:Connection #|Closing conn|[Ll]eftovers)[^\"]*|HTTP/[\d.]+ \d{3}[^\"]*|[^\"}]*[$%#])$"
)
_LONE_CR = re.compile(r"\r(?=\r|(?:data|event|id|retry)?:)")


class _Events(JsonValues):
    """The JSON values of a response. A finished reply waits for its usage chunk, unless the input pauses first."""

    def __init__(self, file: str) -> None:
        super().__init__(file, "capture", None)
        self._bodies = self._readers["capture"] = load("capture").Reader(waits_for_usage=True)

    def feed(self, block: Block) -> Iterator[Item]:
        for item in super().feed(block):
            if isinstance(item, InputProblem):  # Keep the order of the input.
                yield from self._bodies.release()
            yield item
        if not block.text:
            yield from self._bodies.release()


class Reader:
    REPLY_LINE = re.compile(
        r'^ *data: ?\{(?:.*+\ndata:(?= *"))'
        r'{0,8}?.*"(?:choices":|type": ?"(?:response\.|message_|content_b)|stop": ?[tf])',
        re.M,
    )
    ANY_LINE = re.compile(
        r"^(?:\* +Trying \S+\.\.\.|(?:< )?HTTP/[\d.]+ \d{3}|> POST \S+ HTTP/"
        r"|[{}] \[\d+ bytes data\]|(?i:(?:< )?content-type): (?:application/\S*json|text/event-stream)"
        rf'|data: ?\{{"error"|data: \[DONE\]|event: \w\S*\s+data:)|{REPLY_LINE.pattern}',
        re.M,
    )

    def __init__(self, file: str) -> None:
        self._file = file
        self._values = _Events(file)
        self._chunked = self._indented = self._found = self._after_data = False
        self._partial: list[str] = []  # With --raw: the start of a line that may go on in the next chunk.
        self._after_size, self._after_crlf = False, True
        self._line = 1

    def feed(self, block: Block) -> Iterator[Item]:
        *whole_lines, last = block.text.split("\n")
        lines = [f"{line}\n" for line in whole_lines] + [last] * bool(last)
        text = "".join(self._json_of(self._unchunked(line)) + "\n" for line in lines)
        self._line = block.line + len(lines) - 1
        self._found = self._found or bool(text.strip())
        yield from self._values.feed(Block(text, block.line))

    def finish(self) -> Iterator[Item]:
        if self._partial:
            yield from self._values.feed(Block(self._json_of(self._take_partial()), self._line))
        yield from self._values.finish()
        if not self._found:
            yield InputProblem(Source(self._file, 1), "this HTTP exchange holds no JSON body", fatal=False)

    def _unchunked(self, line: str) -> str:
        """With --raw, every chunk comes after a line that gives its size, and has a CRLF added."""
        after_size, self._after_size = self._after_size, False
        if self._after_crlf and not after_size and _CHUNK_SIZE.fullmatch(line):
            self._chunked = self._after_size = int(line, 16) > 0
            return "" if self._chunked else self._take_partial()
        self._after_crlf = line.endswith("\r\n")
        if not self._chunked:
            return line
        ended = "" if after_size else self._take_partial()  # No chunk ended there, so its CRLF was the line's own.
        self._partial.append(line.removesuffix("\r\n"))
        return ended if self._after_crlf else ended + self._take_partial()

    def _take_partial(self) -> str:
        """A chunk may end inside a character, so the bytes are decoded again."""
        parts, self._partial = self._partial, []
        return "".join(parts).encode(errors="surrogateescape").decode(errors="surrogateescape")

    def _json_of(self, line: str) -> str:
        line = line.rstrip()
        if "\r" in line and len(lines := _LONE_CR.split(line)) > 1:
            return " ".join(map(self._json_of, lines))
        goes_on, self._after_data = self._after_data, line.startswith("data:")
        if goes_on and self._after_data and line[5:].strip() != "[DONE]":
            return line[5:]  # One event may take several lines.
        if not line.endswith("}"):
            line = _AFTER_BODY.sub("", line)
        if self._indented or line == "{":
            self._indented = not line.startswith("}")
            return line
        if not (start := _PAYLOAD.match(line)):
            return ""
        return f'{{"error": {line[start.end() :]}}}' if start[1] else line[start.end() :]
