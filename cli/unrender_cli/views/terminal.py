"""What the views for a terminal share. Text from the input is only ever drawn as a `Text`, never as markup."""

import errno
from collections.abc import Mapping
from functools import cache

from rich.cells import cell_len, set_cell_size
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from unrender import Format
from unrender.text.markers import any_of
from unrender_cli.core.generation import LIVE, Generation, Source
from unrender_cli.core.stdio import printable
from unrender_cli.core.wrapping import COPYABLE, line_starts
from unrender_cli.live import STEP_NAMES

THEME = Theme(
    {
        "content": "green",
        "reasoning": "magenta",
        "call": "bold blue",
        "arguments": "cyan",
        "marker": "bold",
        "held": "yellow",
        "error": "bold red",
        "warning": "bold yellow",
        "note": "bold cyan",
        "quiet": "dim",
    }
)
_WHITESPACE = str.maketrans({" ": "·", "\n": "↵", "\t": "⇥"})


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError(errno.EPIPE, "Broken pipe")  # rich would exit with 1, which means a finding.


@cache
def console(stderr: bool = False) -> Console:
    return _Console(stderr=stderr, theme=THEME, markup=False, emoji=False, highlight=False)


def plain(text: str, style: str = "") -> Text:
    """Make text from the input safe to draw."""
    return Text(printable(text), style)


def visible(text: str) -> str:
    """Make text from the input safe to draw on one line, with symbols for its whitespace."""
    return printable(text).translate(_WHITESPACE)


def head(text: str, width: int) -> str:
    """Return as much of a line's start as fits in `width` cells."""
    return text if cell_len(text) <= width else set_cell_size(text, max(width - 1, 0)).rstrip(" ") + "…"


def tail(text: str, width: int) -> str:
    """Return as much of a line's end as fits in `width` cells."""
    return head(text[::-1], width)[::-1]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def place(source: Source, id: str) -> str:
    """Name where a generation is: its file and line, or else its request or its step of `check URL`."""
    if source.file == f"<{LIVE}>":
        return f'step "{STEP_NAMES[id]}"' if id in STEP_NAMES else f"request {id}"
    names = {"<proxy>": f"request {source.line}", "<template>": f"line {source.line} of the chat template"}
    return printable(names.get(source.file, str(source)))


def heading(generation: Generation, *facts: str) -> Text:
    """Build the line that names a generation."""
    return Text("  ").join(
        [plain(f"[{generation.id}]", "bold"), plain(" · ".join([*facts, str(generation.source)]), "quiet")]
    )


def fields(rows: Mapping[str, RenderableType], label_style: str = "quiet") -> Table:
    """Build a table of labels and values."""
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows.items():
        table.add_row(plain(label, label_style), value)
    return table


def print_wrapped(console: Console, text: Text, start: str | Text = "  ") -> None:
    """Print the text after `start`, with a hanging indent. A command, a flag or a URL is never broken."""
    indent = " " * (len(start) or 2)
    width = max(console.width - len(indent), 20)
    for paragraph in text.split(allow_blank=True):
        for line in paragraph.divide(line_starts(paragraph.plain, width + len(indent) - len(start), width)):
            line.rstrip()
            is_long_word = line.cell_len > console.width - len(start) and not COPYABLE.search(line.plain)
            for part in line.wrap(console, width, overflow="fold") if is_long_word else [line]:
                console.print(Text.assemble(start, part), soft_wrap=True)
                start = indent


def print_block(console: Console, block: RenderableType, indent: int = 2) -> None:
    """Print a table or a text without the spaces that rich adds at the end of its lines."""
    for segments in console.render_lines(block, console.options.update_width(console.width - indent)):
        line = Text.assemble(" " * indent, *((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def marked_up(raw: str, format: Format) -> Text:
    """Return the text with the format's markers highlighted."""
    text = plain(raw)
    text.highlight_regex(any_of(format.markers), "marker")
    return text


def draw_raw_text(title: Text, generation: Generation, format: Format) -> None:
    console().print(title)
    console().print(marked_up(generation.raw or "", format), soft_wrap=True, end="\n\n")
