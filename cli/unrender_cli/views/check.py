"""The report of `check` on a terminal, and its progress bar."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from textwrap import indent

from rich.console import Console
from rich.text import Text

from unrender_cli.checks.coverage import TEMPLATE_NOT_GIVEN
from unrender_cli.checks.findings import readable_fix
from unrender_cli.checks.report import Example, LiveRun, Report, Tally
from unrender_cli.core.generation import LIVE
from unrender_cli.core.stdio import as_text, printable, shortened
from unrender_cli.views import terminal
from unrender_cli.views.terminal import counted, head, place, plain, print_wrapped, tail

_MAX_NAMES = 12
_MARKS = {"clean": ("✓ ", "content"), "faulty": ("✗ ", "error"), "inconclusive": ("? ", "warning")}


def draw(console: Console, report: Report, *, full: bool = False) -> None:
    """Draw the report, ending in the verdict and the fix. Unless `full`, effects of the first fault are kept short."""
    tallies, leading = report.tallies(), report.leading
    if report.live:
        _draw_live_run(console, report.live)
    if report.generations and (report.is_recognized or tallies) and not (report.live and report.live.steps):
        _draw_counts(console, report)
    has_sides = len({tally.fault.side for tally in tallies}) > 1
    for tally in tallies:
        if leading:
            is_effect = tally is not leading and tally.fault.kind in leading.fault.causes
            is_minor = (is_effect or tally.fault.is_note) and not (tally.tried and not leading.tried)
        else:  # All findings are notes.
            is_minor = bool(report.live) and not tally.fix and tally is not tallies[0]
        is_brief = is_minor and not full
        _draw_tally(console, tally, lines=None if full else 1 if is_brief else 4 if tally is leading else 2)
        if how_often := report.how_often(tally):
            console.print(f"  {how_often}", style="bold")
        if tally is not leading and not is_brief:
            if has_sides and not (report.live and tally.fault.is_note):
                console.print(Text.assemble(("  likely side: ", "quiet"), (tally.fault.side, "bold")))
            _draw_advice(console, tally)
        console.line()
    if not_checked := [entry for entry in report.not_checked if full or entry != TEMPLATE_NOT_GIVEN]:
        missing = "; ".join(entry.partition(": ")[0] for entry in not_checked)
        if leading and not full:
            print_wrapped(console, plain(f"Not checked: {missing}.", "quiet"), "")
        else:
            console.print("Not checked:", style="quiet")
            for entry in not_checked:
                print_wrapped(console, plain(entry), "- ")
        console.line()
    mark, style = _MARKS[report.outcome]
    print_wrapped(console, plain(report.verdict, style), mark)
    if leading:
        _draw_advice(console, leading)


def _draw_live_run(console: Console, run: LiveRun) -> None:
    server = run.server
    name = f"{server.known.title} {server.version or ''}".strip() if server.name else "An OpenAI-compatible server"
    parsers = {"tool parser": server.tool_parser, "reasoning parser": server.reasoning_parser}
    facts = [server.model, *(f"{kind} {name or 'none'}" for kind, name in parsers.items() if name is not None)]
    print_wrapped(console, Text.assemble(plain(name, "bold"), *(plain(f" · {each}") for each in facts if each)), "")
    for step in run.steps:
        mark = {True: _MARKS["clean"], False: _MARKS["faulty"], None: ("- ", "warning")}[step.works]
        detail = f": {step.detail}".replace("\n", "↵") if step.detail else ""
        print_wrapped(console, Text.assemble(step.name, plain(detail, "quiet")), Text.assemble("  ", mark))
    console.line()


def _draw_counts(console: Console, report: Report) -> None:
    title = counted(report.generations, "generation") + (f", {report.faulty:,} faulty" if report.faulty else "")
    formats = report.formats if report.tools or report.faulty else Counter()  # Plain prose has no format to name.
    counts = {"formats": formats, "tools": report.tools, "finish": report.finish_reasons}
    if report.generations == 1:
        names = " · ".join(name for each in (formats, report.tools) for name in list(each)[:_MAX_NAMES])
        console.print(Text.assemble((title, "bold"), plain(names and f": {names}")))
    else:
        console.print(title, style="bold")
        for label, each in counts.items():
            if each:
                print_wrapped(console, _counts(each), f"  {label:<9}")
    console.line()


def _counts(counts: Counter[str]) -> Text:
    parts = [Text.assemble(plain(name), (f" {count:,}", "bold")) for name, count in counts.most_common(_MAX_NAMES)]
    if len(counts) > _MAX_NAMES:
        parts.append(Text(f"and {len(counts) - _MAX_NAMES:,} more", "quiet"))
    return Text(", ").join(parts)


def _draw_tally(console: Console, tally: Tally, lines: int | None) -> None:
    """Draw one fault. The detail and the quote each get about `lines` lines, or any number for None."""
    fault = tally.fault
    label = (f"{fault.severity}[{fault.kind}]", fault.severity)
    print_wrapped(console, Text.assemble(label, plain(f": {fault.summary}", "bold")), "")
    examples = tally.examples if lines is None else tally.examples[:1]
    for example in examples:
        _draw_example(console, example, tally.count - len(examples) if example is examples[-1] else 0, lines)
        request = filter(None, [example.variables, *(example.conversation or ())])
        for message in request if lines is None or not fault.is_note else ():
            console.print(plain(f"  {as_text(message)}", "quiet"), soft_wrap=True)


def _draw_example(console: Console, example: Example, more: int, lines: int | None) -> None:
    width = console.width - 2
    if example.source.line:  # A finding on a live server as a whole has no place.
        where = place(example.source, example.id)
        if example.conversation and example.source.line == 1 and not example.quote:
            where = printable(example.source.file)  # `lint` cannot point at a line for something that is missing.
        if example.id and example.source.file != f"<{LIVE}>":
            where += printable(f" [{example.id}]")
        if more:
            where += f", and {more:,} more"
        print_wrapped(console, Text(where if lines is None else tail(where, width), "quiet"))
    detail = printable((example.detail or example.quote or "").replace("\n", "↵"))
    if example.detail or lines == 1:
        print_wrapped(console, Text(detail if lines is None else head(detail, lines * width - 12 * (lines - 1))))
    if example.quote and lines != 1:
        quote = re.sub(" +", " ", example.quote.replace("\n", "↵"))
        print_wrapped(console, plain(quote if lines is None else shortened(quote, 2 * width - 16), "held"), "  > ")


def _draw_advice(console: Console, tally: Tally) -> None:
    """Draw the next step and the fix. A command stays on one line, so that it can be copied."""
    print_wrapped(console, plain(tally.fault.next_step))
    if tally.fix:
        console.print(plain(indent(readable_fix(tally.fix), "    "), "arguments"), soft_wrap=True)
    if tally.tried:
        console.print("  Tried:")
    for trial in tally.tried or ():
        mark = _MARKS["clean" if trial.works else "faulty"]
        console.print(Text.assemble("    ", mark, plain(trial.change)), soft_wrap=True)
    if tally.reproduce:
        console.print("  To try to reproduce it:")
        console.print(plain(f"    {tally.reproduce}", "arguments"), soft_wrap=True)


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int], None]]:
    """Show a progress bar, and yield a function to call with each number of bytes read."""
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with Progress(*columns, console=terminal.console(stderr=True), transient=True) as progress:
        task = progress.add_task("", total=total)
        yield lambda size: progress.advance(task, size)
