"""Diagnostics drawn as a compiler draws them, under the text that they point at."""

from collections.abc import Iterator, Sequence
from typing import get_args

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from unrender.diagnostics import Diagnostic, Severity
from unrender_cli.core.generation import Generation
from unrender_cli.core.stdio import printable, shortened
from unrender_cli.parsing.pipeline import text_of
from unrender_cli.views.terminal import counted, head, plain, tail, visible

_MOST = 20


def draw(console: Console, generation: Generation, diagnostics: Sequence[Diagnostic]) -> None:
    for diagnostic in sorted(diagnostics, key=lambda found: get_args(Severity).index(found.severity))[:_MOST]:
        console.print(*_lines(generation, diagnostic, console.width), sep="\n", end="\n\n")
    if len(diagnostics) > _MOST:
        console.print(f"… and {counted(len(diagnostics) - _MOST, 'more diagnostic')}; -o record has all", style="quiet")


def _lines(generation: Generation, found: Diagnostic, width: int) -> Iterator[Text]:
    text, start, end = text_of(generation), found.start, found.end
    yield Text.assemble((f"{found.severity}[{found.code}]", found.severity), plain(f": {found.message}", "bold"))
    place = f"{generation.source} [{generation.id}]"
    if not end:  # The diagnostic is about the complete generation, or about text that the input lacks.
        yield Text.assemble((" --> ", "quiet"), plain(place))
        if found.text:
            yield Text.assemble(("  = ", "quiet"), visible(shortened(found.text)))
        return

    first = text.count("\n", 0, start) + 1
    pieces = text[start:end].removesuffix("\n").split("\n")
    gutter = len(str(first + len(pieces) - 1)) + 1
    before = text[text.rfind("\n", 0, start) + 1 : start]
    after = "" if text.endswith("\n", start, end) else text[end : end + width].partition("\n")[0]
    yield Text.assemble((f"{'':{gutter}}--> ", "quiet"), plain(place))
    for offset, piece in enumerate(pieces):
        is_first, is_last = offset == 0, offset == len(pieces) - 1
        if offset < 2 or offset >= len(pieces) - 2:
            left, marked, right = _fit(before * is_first, piece, after * is_last, width - gutter - 4)
            yield Text.assemble((f"{first + offset:{gutter}} │ ", "quiet"), left, (marked, found.severity), right)
            if is_first or is_last:
                carets = " " * cell_len(left) + "^" * max(cell_len(marked), 1)
                yield Text.assemble((f"{'':{gutter}} │ ", "quiet"), (carets, found.severity))
        elif offset == 2:
            yield Text(f"{'':{gutter}} ⋮", "quiet")


def _fit(before: str, marked: str, after: str, width: int) -> tuple[str, str, str]:
    """Shorten a line's three parts to `width` cells. The marked part comes first, then what leads up to it."""
    if len(marked) > 2 * width:
        marked = marked[:width] + marked[-width:]
    before, marked, after = (printable(part).replace("\t", "⇥") for part in (before[-width:], marked, after))
    room = width - min(cell_len(before), width // 5) - min(cell_len(after), width // 8)
    if cell_len(marked) > room:
        marked = head(marked, room // 2) + tail(marked, room - room // 2).removeprefix("…")
    before = tail(before, width - cell_len(marked) - min(cell_len(after), width // 8))
    return before, marked, head(after, width - cell_len(before + marked))
