"""Draws the output of `formats` and `detect` on a terminal."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from unrender import Detection, Format
from unrender_cli.checks.families import Family, Reasons
from unrender_cli.checks.launch import Launch
from unrender_cli.checks.releases import Row, rows_of
from unrender_cli.core.generation import Generation, SpanUse
from unrender_cli.core.servers import SERVERS
from unrender_cli.core.stdio import printable
from unrender_cli.views.terminal import counted, fields, heading, plain

_SPAN_STYLES = {"generation": "content", "request": "arguments", "error": "error", "hints": "note", "left out": "quiet"}


def draw_catalog(console: Console, formats: Sequence[Format]) -> None:
    rows = {format.name: plain(format.description) for format in formats}
    for format in formats:
        if format.models:
            rows[format.name].append(plain(f"\n{', '.join(format.models)}", "quiet"))
    console.print(fields(rows, "call"))
    hint = "`unrender formats MODEL` shows one, with each server's launch flags."
    console.print(f"\n{counted(len(formats), 'format')}. {hint}", style="quiet")


def draw_format(console: Console, format: Format) -> None:
    console.print(Text.assemble(plain(format.name, "call"), "  ", plain(format.description)), end="\n\n")
    example = plain(format.example())
    example.highlight_words(format.markers, "arguments")
    names = {"aliases": format.aliases, "reasoning": format.reasoning_aliases, "models": format.models}
    rows: dict[str, RenderableType] = {label: plain(", ".join(words)) for label, words in names.items() if words}
    spec = Syntax(printable(format.source.strip()), "toml", theme="ansi_dark", word_wrap=True)
    console.print(fields(rows))
    for title, shown in (("example", example), ("spec", spec)):
        console.print(f"\n{title}", style="quiet")
        console.print(Padding(shown, (0, 0, 0, 2)))
    _draw_releases(console, rows_of(format))


def draw_launch_flags(
    console: Console, launch: Mapping[str, Launch], family: Family | None, reasons: Reasons | None
) -> None:
    """Draw each server's flags. Draw them last, so that they stay on the screen."""
    reasons = family.reasons if family else reasons
    subject = family.name if family else "an unknown model"
    console.print(f"\nlaunch flags for {subject}" + (f", which {reasons} reasons" if reasons else ""), style="quiet")
    for server, flags in launch.items():
        known = SERVERS[server]
        evidence = f"run on {flags.run_on}" if flags.run_on else "not run"
        remark = "; ".join(filter(None, [known.flags_remark, evidence if family else ""]))
        lines = [plain(text, "arguments") for text in (flags.renderer, flags.tools, flags.reasoning) if text]
        if lines and remark:
            lines[-1].append(f"  # {remark}", "quiet")
        lines += [plain(f"# {flags.note}", "quiet")] if flags.note else []
        for number, line in enumerate(lines):
            console.print(Text.assemble(f"  {'' if number else known.title:<9}  ", line), soft_wrap=True)
    if family and family.repository:
        console.print(f"\nThe official chat template is in {family.repository} on Hugging Face.", style="quiet")
    if family and family.ollama_name:
        console.print(f"In Ollama's library, {family.ollama_name} is a model of this family.", style="quiet")
    if not reasons:
        hint = "Some models need a reasoning parser, and it breaks others. Give the model's name, or --template."
        console.print(f"\n{hint}", style="quiet")


def _draw_releases(console: Console, rows: Sequence[Row]) -> None:
    lines: dict[str, list[str]] = {}
    for row in rows:
        lines.setdefault(SERVERS[row.server].title, []).append(f"{row.summary} ({row.evidence})")
    if lines:
        console.print("\nreleases", style="quiet")
        console.print(Padding(fields({title: plain("\n".join(each)) for title, each in lines.items()}), (0, 0, 0, 2)))


def draw_detection(console: Console, generation: Generation, found: Detection) -> None:
    rows: dict[str, RenderableType] = {
        "input": plain(generation.origin.input_kind),
        "format": Text.assemble(plain(found.format.name, "call"), "  ", plain(found.format.description, "quiet")),
        "starts in": Text("reasoning", "reasoning") if found.in_reasoning else Text("content", "content"),
        "evidence": plain("\n".join(found.evidence)),
        "runners-up": plain(", ".join(format.name for format in found.runners_up) or "none"),
    }
    console.print(heading(generation))
    console.print(Padding(fields(rows), (0, 0, 1, 2)))


def draw_spans(console: Console, spans: Sequence[SpanUse]) -> None:
    for file, uses in groupby(spans, lambda span: span.source.file):
        table = Table.grid(padding=(0, 2))
        for span in uses:
            first, last = span.source.line, span.last_line
            lines = "prose" if span.use == "hints" else f"line {first}" if first == last else f"lines {first}-{last}"
            table.add_row(plain(lines, "quiet"), plain(span.use, _SPAN_STYLES[span.use]), plain(span.what))
        console.print(plain(file, "bold"))
        console.print(Padding(table, (0, 0, 1, 2), expand=False))
