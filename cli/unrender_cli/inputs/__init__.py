"""Bytes to generations.

`saved` makes text, `blocks` makes blocks of lines, `detect` picks a reader from the table in `kinds`, and the reader is
fed block by block.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from unrender.errors import UnrenderError
from unrender_cli.core.generation import Generation, InputProblem, Item, Source
from unrender_cli.core.secrets import Quotes
from unrender_cli.inputs import kinds
from unrender_cli.inputs.blocks import LIMIT, OVER_LIMIT, Block, LongLine, read_bytes, split_blocks, without_crlf
from unrender_cli.inputs.detect import Detector
from unrender_cli.inputs.saved import decode, members

__all__ = ["KINDS", "files", "read", "read_text"]

KINDS = tuple(kinds.KINDS)
_REMEMBERED_IDS = 100_000


def read(
    paths: Sequence[str],
    *,
    kind: str | None = None,
    field: str | None = None,
    expects_report: bool = False,
    on_bytes: Callable[[int], None] | None = None,
    on_wait: Callable[[], None] | None = None,
) -> Iterator[Item]:
    """Every generation in these files and folders, each as soon as the input has no more to say about it.

    No path, or `-`, is standard input. `on_bytes` is told the size of each read, and `on_wait` is called before a
    read that may block. With `expects_report`, a text that holds an error is a bug report and not a model's answer.
    """
    if kind is not None and kind not in KINDS:
        raise UnrenderError(f"there is no input kind {kind!r}; the kinds are {', '.join(KINDS)}")
    count, previous = 0, None
    repeats: dict[str, int] = {}
    detector_for = partial(Detector, kind=kind, field=field, expects_report=expects_report)
    for path in files(paths):
        for item in _read_path(path, read_bytes(path, on_bytes, on_wait), detector_for):
            if isinstance(item, Generation):
                count += 1
                if not item.id_given:
                    item = _numbered(item, _unique(item.id, repeats) if item.id else str(count), previous)
                previous = item
            elif isinstance(item, InputProblem) and item.fatal:
                count += 1  # So that repairing a record does not shift the later ids.
            yield item


def files(paths: Sequence[str]) -> Iterator[str]:
    """The paths, with each folder replaced by the files under it, in order of name and without hidden ones."""
    for path in paths or ["-"]:
        if path == "-" or not os.path.isdir(path):
            yield path
            continue
        for folder, folders, names in os.walk(path):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            inside = (os.path.join(folder, name) for name in sorted(names) if not name.startswith("."))
            yield from filter(os.path.isfile, inside)


def read_text(path: str) -> str:
    """The whole of a small file, however it was saved. Raises UnrenderError if it cannot be read."""
    texts, size = [], 0
    try:
        for text in decode(read_bytes(path)):
            texts.append(text)
            if (size := size + len(text)) > LIMIT:
                raise UnrenderError(f"{path}: this file {OVER_LIMIT}")
    except OSError as error:
        raise UnrenderError(f"{path}: {_cause(error)}") from None
    return without_crlf("".join(texts))


def _read_path(path: str, chunks: Iterator[bytes], detector_for: Callable[[str], Detector]) -> Iterator[Item]:
    file = "<stdin>" if path == "-" else path
    try:
        for member, content in members(path, chunks):
            name = f"{file}/{member}" if member else file
            quotes = Quotes()
            yield from map(quotes.hidden, _read_file(name, content, detector_for(name), quotes))
    except BrokenPipeError:
        raise
    except OSError as error:
        yield InputProblem(Source(file, 1), _cause(error))


def _read_file(name: str, chunks: Iterator[bytes], detector: Detector, quotes: Quotes) -> Iterator[Item]:
    last, failed = Block("", 1), False
    try:
        for block in split_blocks(decode(chunks)):
            if isinstance(block, LongLine):
                failed = True
                yield from detector.flush()
                yield InputProblem(Source(name, block.line), f"this line {OVER_LIMIT}")
            else:
                quotes.add_text(block.text)
                yield from detector.feed(last := block)
    except BrokenPipeError:  # From `on_wait`: it is the output that has gone, not the input.
        raise
    except OSError as error:
        failed = True
        yield from detector.flush()
        yield InputProblem(Source(name, last.line + last.text.count("\n")), _cause(error))
    yield from detector.finish(whole=not failed)


def _numbered(generation: Generation, id: str, previous: Generation | None) -> Generation:
    """Give a generation its id. The turn that it follows has just been given an id too."""
    return generation._replace(id=id, follows=generation.follows and previous)


def _cause(error: OSError) -> str:
    return error.strerror.lower() if error.strerror else str(error)


def _unique(task: str, repeats: dict[str, int]) -> str:
    """Task numbers start again when a server does."""
    if len(repeats) > _REMEMBERED_IDS:
        repeats.clear()
    count = repeats[task] = repeats.get(task, 0) + 1
    return task if count == 1 else f"{task}#{count}"
