"""Server logs: peels the wrappers, tells the writers apart, and gives each to the reader for its server."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from unrender_cli.core.generation import Generation, InputProblem, Item, ServerEvent, Source
from unrender_cli.core.servers import Server, known_server, servers_with_logs
from unrender_cli.inputs.blocks import LIMIT, Block
from unrender_cli.inputs.kinds import candidate_kinds, load
from unrender_cli.inputs.logs.base import LogContext, LogReader
from unrender_cli.inputs.logs.line_counts import survey
from unrender_cli.inputs.logs.scanner import RuleScanner
from unrender_cli.inputs.logs.terminal import WrappedLines, wrap_width
from unrender_cli.inputs.logs.thinning import Thinner
from unrender_cli.inputs.logs.wrappers import ROUTER, Run, Wrapper

__all__ = ["Log", "survey"]

Readers = dict[str, LogReader[Any]]  # Those of one writer, by server.

_MAX_WRITERS = 64
_REQUESTS_BEFORE_ADVICE = 10  # Requests without text, after which a log that never goes quiet gets its advice.
_EXIT_LINE = r"(?m)^([\w-]++)(?:(?:@\S*)?\.service: | exited with code ).*\n"  # By systemd or Compose.
_IN_A_REPLY = r"""choices|assistant|tool_calls|AIMessage|["'](?:error|done|stop|output|content_block\w*+)["']"""
_WRAPPED = (
    "a terminal wrapped this log at {} columns; its lines were joined, but white space at a break may be lost; "
    "to avoid this, have the server write to a file"
)


class Log:
    def __init__(self, file: str, wrappers: list[Wrapper], kind: str | None) -> None:
        self._file, self._wrappers = file, [*wrappers, ROUTER]
        self._servers = [kind] if kind else servers_with_logs()
        self._readers: dict[tuple[str, ...], Readers] = {}  # By writer.
        self._partial: dict[tuple[str, ...], Run] = {}  # Lines that a wrapper split, by writer and stream.
        self._thinner = Thinner()
        self._wrapped: WrappedLines | None = None
        self._first: LogReader[Any] | None = None  # Its advice is the log's.
        self._has_begun = self._found = self._has_advised = self._has_failed_load = False

    def feed(self, block: Block) -> Iterator[Item]:
        is_pause = not block.text
        if block.text and not block.text.endswith("\n"):
            block = Block(f"{block.text}\n", block.line)
        if not (self._has_begun or is_pause):
            self._has_begun = True
            yield from self._notice_wrapping(block)
        yield from self._read_block(block)
        for readers in self._readers.values() if is_pause else ():
            yield from self._watched(_of_all(readers, lambda reader: reader.pause()))
        served = max((reader.served for reader in self._all_readers()), default=0)
        if is_pause and (served or (self._first and self._first.is_quiet)):
            yield from self._advise()
        elif served >= _REQUESTS_BEFORE_ADVICE:
            yield from self._advise(" so far")

    def finish(self) -> Iterator[Item]:
        yield from self._read_block(Block("", 0))
        for writer in list(self._readers):
            yield from self._watched(self._retire(writer))
        yield from self._advise()

    def _notice_wrapping(self, block: Block) -> Iterator[Item]:
        def starts_record(line: str) -> bool:
            if len(self._wrappers) > 1:
                return self._wrappers[0].occurs_in(line)
            return ROUTER.occurs_in(line) or any(load(name).Reader.starts_record(line) for name in servers)

        servers = candidate_kinds(block.text, self._servers)
        if width := wrap_width(block.text, starts_record):
            self._wrapped = WrappedLines(width, starts_record)
            yield InputProblem(Source(self._file, block.line), _WRAPPED.format(width), fatal=False)

    def _advise(self, when: str = "") -> Iterator[Item]:
        if self._found or self._has_advised:
            return
        self._has_advised = True
        if self._first is None:
            advice = "it does not come from a server that unrender knows"
        elif self._has_failed_load and self._first.served <= 1:
            advice = "the model did not load, and `unrender check` shows the cause"
        else:
            advice = self._first.advice()
        yield InputProblem(Source(self._file, 1), f"this log holds no generated text{when}: {advice}", fatal=False)

    def _read_block(self, block: Block) -> Iterator[Item]:
        for part in self._wrapped.join(block) if self._wrapped else [block] if block.text else []:
            noises = {reader.NOISE for reader in self._all_readers()}
            text, line = self._thinner.thin(part, noises.pop() if len(noises) == 1 else None)
            for run in self._peeled(Run(text, line)) if text else ():
                yield from self._watched(self._read(run))

    def _watched(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            self._found = self._found or isinstance(item, Generation)
            self._has_failed_load |= isinstance(item, ServerEvent) and item.topic == "load_failed"
            yield item

    def _peeled(self, run: Run) -> Iterator[Run]:
        """Whole lines with no wrapper left."""
        if start := self._partial.pop(run.writer, None):
            run = start._replace(text=start.text + run.text)
        if not run.text.endswith("\n") and len(run.text) < LIMIT:
            self._partial[run.writer] = run
        elif len(run.writer) == len(self._wrappers):
            yield run
        else:
            for inner in self._wrappers[len(run.writer)].peel(run):
                yield from self._peeled(inner)

    def _read(self, run: Run) -> Iterator[Item]:
        writer = tuple(name for name, wrapper in zip(run.writer, self._wrappers, strict=True) if wrapper.names_writer)
        readers = self._readers.get(writer, {})
        if not any(reader.wrote(run.text) for reader in readers.values()):
            self._add_readers(writer, run.text)
            readers = self._readers.get(writer, {})
            if len(self._readers) > _MAX_WRITERS:
                yield from self._retire(next(iter(self._readers)))
        yield from _feed(readers, Block(run.text, run.line)) if readers else self._read_supervisor(run)
        if not (readers or any(writer)):  # These lines lack the wrapper that the log has.
            scanner = _NoServer(self._locate, run.text)
            scanner.scan(Block(run.text, run.line))
            scanner.scan_rest()
            yield from _read_saved_replies(scanner.saved_replies, Server())

    def _add_readers(self, writer: tuple[str, ...], text: str) -> None:
        for name in candidate_kinds(text, self._servers):
            if name not in self._readers.get(writer, ()) and (server := load(name).Reader).wrote(text):
                in_journal = any(wrapper.name == "journal" for wrapper in self._wrappers)
                reader = server(LogContext(self._locate, name, writer[-1], in_journal), text)
                self._readers.setdefault(writer, {})[name] = reader
                if self._first is None or self._first.context.kind == known_server(name).runs:
                    self._first = reader

    def _read_supervisor(self, run: Run) -> Iterator[Item]:
        """What a supervisor says of a server's end goes to the reader of that server's latest process."""
        for found in re.finditer(_EXIT_LINE, run.text) if self._readers else ():
            if named := [key for key in self._readers if any(name.startswith(found[1]) for name in key)]:
                yield from _feed(self._readers[named[-1]], Block(found[0], run.line))

    def _locate(self, line: int) -> Source:
        return Source(self._file, self._thinner.true_line(line))

    def _all_readers(self) -> Iterator[LogReader[Any]]:
        return (reader for readers in self._readers.values() for reader in readers.values())

    def _retire(self, writer: tuple[str, ...]) -> Iterator[Item]:
        return _of_all(self._readers.pop(writer), lambda reader: reader.finish())


def _feed(readers: Readers, block: Block) -> Iterator[Item]:
    return _of_all(readers, lambda reader: reader.feed(block))


def _of_all(readers: Readers, step: Callable[[LogReader[Any]], list[Item]]) -> Iterator[Item]:
    """Where one server runs another, it is the outer one that reports their errors."""
    inner = [known_server(name).runs for name in readers]
    for name, reader in readers.items():
        items = step(reader)
        yield from (item for item in items if not isinstance(item, ServerEvent)) if name in inner else items
    scanners = list(readers.values())
    if scanners and any(scanner.saved_replies for scanner in scanners):
        unclaimed = [set(scanner.saved_replies) for scanner in scanners]
        saved = [each for each in scanners[0].saved_replies if all(each in others for others in unclaimed)]
        for scanner in scanners:
            scanner.saved_replies = []
        yield from _read_saved_replies(saved, scanners[0].server)


class _NoServer(RuleScanner):
    ANY_LINE = re.compile("(?!)")


def _read_saved_replies(saved: list[tuple[Source, str]], server: Server) -> Iterator[Item]:
    """People add what the client received to the server's log, to keep the evidence in one file."""
    for source, text in saved:
        if re.search(_IN_A_REPLY, text):
            yield from load("paste").read_printed(text, source, server)
