"""Draws the output of `formats` and `detect` on a terminal."""

from collections.abc import Sequence
from itertools import groupby

from rich.console import Console, RenderableType
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from unrender import Detection, Format
from unrender_cli.checks.families import Reasons
from unrender_cli.checks.launch import fitting_family, flags_by_server
from unrender_cli.checks.releases import rows_of
from unrender_cli.core.generation import Generation, SpanUse
from unrender_cli.core.servers import SERVERS
from unrender_cli.core.stdio import printable
from unrender_cli.views.terminal import counted, fields, heading, plain, print_block, print_wrapped

_SPAN_STYLES = {"generation": "content", "request": "arguments", "error": "error", "hints": "note", "left out": "quiet"}


def draw_catalog(console: Console, formats: Sequence[Format]) -> None:
    rows = {format.name: plain(format.description) for format in formats}
    for format in formats:
        if format.models:
            rows[format.name].append(plain(f"\n{', '.join(format.models)}", "quiet"))
    print_block(console, fields(rows, "call"), 0)
    console.line()
    hint = "`unrender formats MODEL` shows a model's format and launch flags."
    print_wrapped(console, Text(f"{counted(len(formats), 'format')}. {hint}", "quiet"), "")


def draw_format(console: Console, format: Format, model: str | None = None, reasons: Reasons | None = None) -> None:
    print_wrapped(console, Text.assemble(plain(format.name, "call"), "  ", plain(format.description)), "")
    _draw_launch_flags(console, format, model, reasons)
    names = {"aliases": format.aliases, "reasoning": format.reasoning_aliases, "models": format.models}
    name_rows = {label: plain(", ".join(words)) for label, words in names.items() if words}
    example = plain(format.example())
    example.highlight_words(format.markers, "arguments")
    releases: dict[str, list[str]] = {}
    for row in rows_of(format):
        releases.setdefault(SERVERS[row.server].title, []).append(f"{row.summary} ({row.evidence})")
    sections: dict[str, RenderableType | None] = {
        "names": fields(name_rows) if name_rows else None,
        "example": example,
        "spec": Syntax(printable(format.source.strip()), "toml", theme="ansi_dark", word_wrap=True),
        "releases": fields({title: plain("\n".join(each)) for title, each in releases.items()}) if releases else None,
    }
    for title, block in sections.items():
        if block is not None:
            console.print(f"\n{title}", style="quiet")
            print_block(console, block)
    console.print("\nThe launch flags are at the top.", style="quiet")  # They may have left the screen by now.


def _draw_launch_flags(console: Console, format: Format, model: str | None, reasons: Reasons | None) -> None:
    family = fitting_family(format, model, reasons)
    launch, reasons = flags_by_server(format, model, reasons), family.reasons if family else reasons
    subject = family.name if family else "an unknown model"
    console.print(f"\nlaunch flags for {subject}" + (f", which {reasons} reasons" if reasons else ""), style="quiet")
    for server, flags in launch.items():
        known = SERVERS[server]
        label = f"  {known.title:<9}  "
        lines = [plain(text, "arguments") for text in (flags.renderer, flags.tools, flags.reasoning) if text]
        evidence = f"run on {flags.run_on}" if flags.run_on else "not run"
        remark = "; ".join(filter(None, [known.flags_remark, evidence if family else ""])) if lines else ""
        comments = [f"# {text}" for text in (remark, flags.note) if text]
        if remark and len(f"{label}{lines[-1]}  {comments[0]}") <= console.width:
            lines[-1].append(f"  {comments.pop(0)}", "quiet")
        for line in lines:
            console.print(Text.assemble(label, line), soft_wrap=True)
            label = " " * len(label)
        for comment in comments:
            print_wrapped(console, plain(comment, "quiet"), label)
    hints = []
    if family and family.repository:
        hints.append(f"The official chat template is in {family.repository} on Hugging Face.")
    if family and family.ollama_name:
        hints.append(f"In Ollama's library, {family.ollama_name} is a model of this family.")
    if not reasons:
        hints.append("Some models need a reasoning parser, and it breaks others. Give the model's name, or --template.")
    if hints:
        console.line()
        print_wrapped(console, Text("\n".join(hints), "quiet"))


def draw_detection(console: Console, generation: Generation, found: Detection) -> None:
    rows: dict[str, RenderableType] = {
        "input": plain(generation.origin.input_kind),
        "format": Text.assemble(plain(found.format.name, "call"), "  ", plain(found.format.description, "quiet")),
        "starts in": Text("reasoning", "reasoning") if found.in_reasoning else Text("content", "content"),
        "evidence": plain("\n".join(found.evidence)),
        "runners-up": plain(", ".join(format.name for format in found.runners_up) or "none"),
    }
    console.print(heading(generation))
    print_block(console, fields(rows))
    console.line()


def draw_spans(console: Console, spans: Sequence[SpanUse]) -> None:
    for file, uses in groupby(spans, lambda span: span.source.file):
        table = Table.grid(padding=(0, 2))
        for span in uses:
            first, last = span.source.line, span.last_line
            lines = "prose" if span.use == "hints" else f"line {first}" if first == last else f"lines {first}-{last}"
            table.add_row(plain(lines, "quiet"), plain(span.use, _SPAN_STYLES[span.use]), plain(span.what))
        console.print(plain(file, "bold"))
        print_block(console, table)
        console.line()
