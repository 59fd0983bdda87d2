"""The replay table: for each chunk, what the parser held back and what it released, or what two parsers released.

Rows are drawn as they come, so the columns have fixed widths. They are built of segments, because a
`rich.table.Table` measures every cell before it draws the first.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.segment import Segment, Segments

from unrender import Diagnostic, Result
from unrender.events import Arguments, CallDropped, CallEnd, CallStart, Content, Event, Extra, Finish, Reasoning
from unrender_cli.core.stdio import as_text
from unrender_cli.parsing.replay import Replay
from unrender_cli.views import message
from unrender_cli.views.terminal import counted, head, heading, plain, tail, visible

if TYPE_CHECKING:
    from unrender_cli.diffing.streams import StreamComparison

# A long run of chunks that all feed one field is folded to its first and last rows.
_RUN_START, _RUN_END = 32, 6
_MOST_CELL_LINES = 6
_SEGMENTS_AT_ONCE = 2000
_LABEL_WIDTH = len("reasoning  ")
_TEXT_FIELDS = {Content: "content", Reasoning: "reasoning", Arguments: "arguments"}

_Cell = tuple[str, str]  # A text that fits its column, and its style.
_BLANK = ("", "")


class _Row(NamedTuple):
    number: int
    chunk: str | None
    end: int  # Where the chunk ends in the raw text.
    held: int
    events: list[Event]
    others: Sequence[Event]  # What the other parser released.
    diverges: bool


def draw(console: Console, replay: Replay, other: "StreamComparison | None", *, received: bool, full: bool) -> None:
    generation = replay.generation
    events: list[Event] = []

    def rows() -> Iterator[_Row]:
        end = 0
        for step, (chunk, held, released) in enumerate(replay.steps()):
            end += len(chunk or "")
            events.extend(released)
            others, diverges = (other.released[1][step], step == other.diverges_at) if other else ((), False)
            yield _Row(step + 1, chunk, end, held, released, others, diverges)

    console.print(heading(generation, replay.format.name))
    table = _Table(
        console, generation.raw or "", replay.format.markers, other.outcomes[1].parser if other else None, full
    )
    table.add_header()
    for row in rows() if full or replay.delay else _folded(rows()):
        if isinstance(row, int):
            table.add_fold(row)
        else:
            table.add_row(row)
        if replay.delay or table.needs_flush:
            table.flush()
    table.flush()
    message.draw(console, generation, Result.from_events(events, replay.format), full=full, received=received)
    if other:
        _draw_verdict(console, other, full)


def _draw_verdict(console: Console, other: "StreamComparison", full: bool) -> None:
    from unrender_cli.views.diff import sides

    outcome = other.outcomes[1]
    if other.differences:
        console.print(sides(other, full))
    elif outcome.failure:
        console.print(plain(f"{outcome.title}: {outcome.failure}: {outcome.error}"))
    if other.diverges_at is not None:
        place = "the end" if other.diverges_at == len(other.released[1]) - 1 else f"chunk {other.diverges_at + 1}"
        console.print(plain(f"{outcome.parser} first differs from unrender at {place}.", "error"))
    elif not outcome.failure:
        console.print(plain(f"{outcome.title} gives the same message.", "bold"))


def _folded(rows: Iterator[_Row]) -> Iterator[_Row | int]:
    """Yield the rows, and replace the middle of each long run with its number of rows."""
    fields: dict[int, type] = {}  # What each parser released last.
    length = 0
    latest: deque[_Row] = deque(maxlen=_RUN_END)
    for row in rows:
        released = [(side, type(event)) for side, events in enumerate((row.events, row.others)) for event in events]
        if row.diverges or any(kind not in _TEXT_FIELDS or kind is not fields.get(side) for side, kind in released):
            if (hidden := length - _RUN_START - _RUN_END) > 0:
                yield hidden
            yield from latest
            latest.clear()
            fields.update(released)
            length = 0
        length += 1
        if length <= _RUN_START:
            yield row
        else:
            latest.append(row)


class _Table:
    """Its columns are the number, the chunk, and then `held` and our events, or our events and the `other` parser's."""

    def __init__(self, console: Console, raw: str, markers: tuple[str, ...], other: str | None, full: bool) -> None:
        self._console, self._raw, self._markers, self._other, self._full = console, raw, markers, other, full
        self._segments: list[Segment] = []
        self._style = cache(console.get_style)
        number = max(len(str(len(raw))), 3)
        room = max(console.width - number - len(" │ ") * 3, (_LABEL_WIDTH + 10) * (2 if other else 1))
        if other:
            chunk = min(room * 5 // 20, 40)
            middle = (room - chunk) // 2
        else:
            chunk, middle = (min((room - _LABEL_WIDTH) * share // 20, 40) for share in (7, 6))
        self._widths = (number, chunk, middle, room - chunk - middle)

    @property
    def needs_flush(self) -> bool:
        return len(self._segments) > _SEGMENTS_AT_ONCE

    def flush(self) -> None:
        self._console.print(Segments(self._segments), crop=False)
        self._segments.clear()

    def add_header(self) -> None:
        titles = ("unrender", tail(visible(self._other), self._widths[-1])) if self._other else ("held", "released")
        self._add([("#", "quiet"), *((title, "bold") for title in ("chunk", *titles))])
        self._add_line("─┼─".join("─" * width for width in self._widths), "quiet")

    def add_fold(self, hidden: int) -> None:
        note = f"{'⋮':>{self._widths[0]}}   {counted(hidden, 'more chunk')} like these (--full shows them)"
        self._add_line(note, "held")

    def add_row(self, row: _Row) -> None:
        _, chunk_width, middle_width, last_width = self._widths
        if row.chunk is None:
            number, chunk = "", [("(end)", "quiet")]
        else:
            style = "marker" if row.chunk.strip() in self._markers else ""
            number, chunk = str(row.number), self._wrap(visible(row.chunk), style, chunk_width)
        if self._other:
            middle, last = self._released(row.events, middle_width), self._released(row.others, last_width)
        else:
            held = self._raw[row.end - min(row.held, middle_width + 1) : row.end]
            middle = [(tail(visible(held), middle_width), "held")]
            last = self._released(row.events, last_width) if row.events or row.held else [("markup", "quiet")]
        if row.diverges:
            self._add_line(f"{'▼':>{self._widths[0]}} first difference ".ljust(self._console.width, "━"), "error")
        self._add(*zip_longest([(number, "quiet")], chunk, middle, last, fillvalue=_BLANK))

    def _released(self, events: Sequence[Event], width: int) -> list[_Cell]:
        return [
            (("" if number else label).ljust(_LABEL_WIDTH) + words, line_style)
            for label, text, style in map(_label_text_style, events)
            for number, (words, line_style) in enumerate(self._wrap(text, style, width - _LABEL_WIDTH))
        ]

    def _wrap(self, text: str, style: str, width: int) -> list[_Cell]:
        """Wrap a text into the lines of a cell. A long text shows only its start and end."""
        if self._full or len(text) <= width * _MOST_CELL_LINES:
            return [(line, style) for line in ([text] if cell_len(text) <= width else chop_cells(text, width))]
        start, end = text[: width * 3], text[-width * 2 :]
        gap = head(f"⋮ {len(text) - len(start) - len(end):,} more", width)
        return [*self._wrap(start, style, width), (gap, "held"), *self._wrap(end, style, width)]

    def _add(self, *lines: Sequence[_Cell]) -> None:
        bar = Segment(" │ ", self._style("quiet"))
        segments = self._segments
        for number, chunk, middle, last in lines:
            segments += [Segment(number[0].rjust(self._widths[0]), self._style(number[1]))]
            for (words, style), width in zip((chunk, middle), self._widths[1:], strict=False):
                segments += [bar, Segment(words + " " * (width - cell_len(words)), self._style(style))]
            segments += [bar, Segment(last[0], self._style(last[1])), Segment.line()]

    def _add_line(self, text: str, style: str) -> None:
        self._segments += [Segment(head(text, self._console.width), self._style(style)), Segment.line()]


def _label_text_style(event: Event) -> tuple[str, str, str]:
    match event:
        case Content(text) | Reasoning(text) | Arguments(_, text):
            field = _TEXT_FIELDS[type(event)]
            return field, visible(text), field
        case CallStart(index, name):
            return f"call {index}", visible(name), "call"
        case CallEnd(index):
            return f"call {index}", "✓ committed", "call"
        case CallDropped(index):
            return f"call {index}", "✗ dropped", "error"
        case Extra(name, value):
            return "field", visible(f"{name}: {as_text(value)}"), "content"
        case Diagnostic(code, severity):
            return severity, f"▲ {code}", severity
        case Finish(reason):
            return "finish", reason, "bold"
