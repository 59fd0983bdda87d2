"""Works out what kind an input is, from as little of it as will do, and passes it to that kind's reader."""

import re
from collections.abc import Iterator

from unrender_cli.generation import InputProblem, Item, Source
from unrender_cli.inputs.documents import Documents, kind_of
from unrender_cli.inputs.kinds import KINDS, JsonKind, TextKind, load
from unrender_cli.inputs.stream import Block, without_crlf
from unrender_cli.inputs.values import json_object


class Detector:
    def __init__(self, file: str, kind: str | None, field: str | None) -> None:
        self._file, self._kind = file, kind
        self._head: list[str] = []
        self._reader = None
        if field or (kind and isinstance(KINDS[kind], JsonKind)):
            self._reader = Documents(file, "dataset" if field else kind, field)

    def feed(self, block: Block) -> Iterator[Item]:
        if not self._reader:
            self._head.append(block.text)
            if self._kind or not kind_of(json_object("".join(self._head).lstrip("[ \r\n"))):
                return
            self._reader, block = Documents(self._file, None, None), Block("".join(self._head), 1)
        yield from self._reader.feed(block)

    def finish(self, *, whole: bool) -> Iterator[Item]:
        text, source = without_crlf("".join(self._head)), Source(self._file, 1)
        if self._reader:
            yield from self._reader.finish()
        elif not whole:
            return
        elif not text.strip():
            yield InputProblem(source, "the input is empty", fatal=False)
        else:
            kind = self._kind or next(
                n for n, k in KINDS.items() if isinstance(k, TextKind) and re.search(k.sign, text)
            )
            yield from load(kind).read(text, source)
