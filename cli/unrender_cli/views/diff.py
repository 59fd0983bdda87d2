"""`diff` and `bisect` on a terminal: a summary, and the results side by side with the differing characters marked."""

from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from difflib import SequenceMatcher

from rich import box
from rich.live import Live
from rich.table import Table
from rich.text import Text

from unrender.comparison import Kind
from unrender.templates.markup import shared_length
from unrender_cli.backends.contract import Failure, Outcome
from unrender_cli.backends.engines import Engine
from unrender_cli.core.stdio import printable, shortened
from unrender_cli.diffing.bisection import Change
from unrender_cli.diffing.discrepancies import EXCUSED, UNPAIRED, DiffCounts, Discrepancy
from unrender_cli.parsing.pipeline import text_of
from unrender_cli.views import terminal
from unrender_cli.views.terminal import counted, heading, plain, visible

_ORDER: list[str] = [Failure.HARNESS_FAULT, Failure.EXCEPTION, Failure.TIMEOUT, *Kind, UNPAIRED, EXCUSED, *Failure]
_SHOWN_OF_A_KIND = 3  # For each pair of parsers.
_CONTEXT = 40  # Characters kept on each side of what differs.
_LONGEST = 400  # A longer difference is shortened, and is not searched for shared parts.
_MARKS = ("bold red reverse", "bold green reverse")


def progress(counts: DiffCounts) -> AbstractContextManager[object]:
    """Show the counts while they grow."""
    live = Live(console=terminal.console(stderr=True), transient=True, get_renderable=lambda: Text(str(counts)))
    return live if live.console.is_interactive else nullcontext()


def draw(discrepancies: Iterable[Discrepancy], counts: DiffCounts, full: bool) -> None:
    """Show the progress, and draw the results at the end, also when Ctrl-C ends a live input."""
    examples: list[Discrepancy] = []
    seen: Counter[tuple[str, str]] = Counter()
    try:
        with progress(counts):
            for discrepancy in discrepancies:
                group = discrepancy.subject, discrepancy.kinds[0]
                seen[group] += 1
                if full or seen[group] <= _SHOWN_OF_A_KIND:
                    examples.append(discrepancy)
    finally:
        if counts.generations:
            _draw_results(counts, examples, seen.total() - len(examples), full)


def _draw_results(counts: DiffCounts, examples: list[Discrepancy], left_out: int, full: bool) -> None:
    console = terminal.console()
    console.print(f"{counted(counts.generations, 'generation')}: {counts}", style="bold")
    if counts.kinds:
        console.print(_summary(counts))
    elif counts.compared == counts.generations:
        console.print("The parsers give the same calls, content and reasoning.")
    for discrepancy in sorted(examples, key=lambda discrepancy: _ORDER.index(discrepancy.kinds[0])):
        console.print(heading(discrepancy.case.generation, ", ".join(discrepancy.kinds)))
        if discrepancy.excuse:
            console.print(plain(f"  no fault: {discrepancy.excuse}"))
        console.print(sides(discrepancy, full))
    if left_out:
        console.print(f"… and {left_out:,} more; --full shows them", style="quiet")


def draw_change(change: Change, engine: Engine, full: bool) -> None:
    console, (old, new) = terminal.console(), change.outcomes
    console.print(heading(change.case.generation, *change.kinds))
    if change.differences:
        console.print(sides(change, full))
    else:
        console.print(terminal.fields({each.label: plain(_summary_of(each)) for each in (old, new)}, "bold"), "")
    console.print(plain(f"The new result begins with {new.parser}.", "bold"))
    untested = ", ".join(change.untested)
    gap = f"{untested} could not be run" if untested else "No release between the two is available"
    console.print(plain(f"{old.parser} has the old result. {gap}."))
    console.print(plain(f"The change is in {engine.changes_url(old.parser, new.parser)}"), soft_wrap=True)


def _summary_of(outcome: Outcome) -> str:
    if outcome.message is None:
        return f"{outcome.failure}: {outcome.error}"
    parts = [outcome.message.content, *map(str, outcome.message.calls)]
    return shortened("\n".join(filter(None, parts)), _LONGEST) or "no content and no call"


def _summary(counts: DiffCounts) -> Table:
    table = Table("Parsers", "Kind", "Generations", box=box.SIMPLE_HEAD)
    table.columns[0].overflow, table.columns[2].justify = "fold", "right"
    for subject in dict.fromkeys(subject for subject, _ in counts.kinds):
        kinds = sorted((kind for other, kind in counts.kinds if other == subject), key=_ORDER.index)
        numbers = (f"{counts.kinds[subject, kind]:,}" for kind in kinds)
        table.add_row(plain(subject), "\n".join(kinds), "\n".join(numbers))
    return table


def _alone(discrepancy: Discrepancy) -> Text:
    (outcome,) = discrepancy.outcomes
    if outcome.failure:
        return Text.assemble("  ", plain(outcome.title, "bold"), ": ", plain(outcome.error), "\n")
    text = visible(shortened(text_of(discrepancy.case.generation), 80))
    return Text.assemble("  only in ", plain(outcome.title, "bold"), ": ", text, "\n")


def sides(discrepancy: Discrepancy, full: bool) -> Table | Text:
    if not discrepancy.differences:
        return _alone(discrepancy)
    differences = discrepancy.differences
    table = Table(box=box.ROUNDED, border_style="quiet", header_style="", expand=True, show_lines=True)
    table.add_column(style="quiet", overflow="fold", max_width=28)
    for outcome in discrepancy.outcomes:
        table.add_column(plain(outcome.title, "bold"), ratio=1, overflow="fold")
    shown = differences if full else differences[:10]
    for difference in shown:
        place = plain(f"{shortened(difference.path, 80)}\n{difference.kind}")
        table.add_row(place, *marked(difference.left or "", difference.right or "", full))
    if rest := len(differences) - len(shown):
        table.caption = f"… and {rest:,} more; --full shows them"
    return table


def marked(left: str, right: str, full: bool = False) -> tuple[Text, Text]:
    """Highlight the parts that only one of the texts has, and make their whitespace visible."""
    start = shared_length(left, right)
    end = shared_length(left[start:][::-1], right[start:][::-1])
    before, after = left[:start], left[len(left) - end :]
    if not full:
        before = before if start <= _CONTEXT else "…" + before[-_CONTEXT:]
        after = after if end <= _CONTEXT else after[:_CONTEXT] + "…"
    middles = left[start : len(left) - end], right[start : len(right) - end]
    shared = [(len(middles[0]), len(middles[1]), 0)]
    if max(map(len, middles)) <= _LONGEST:
        shared[:0] = [block for block in SequenceMatcher(None, *middles, False).get_matching_blocks() if block.size > 3]

    def side(index: int) -> Text:
        text, middle, done = plain(before), middles[index], 0
        for *starts, size in shared:
            own = middle[done : starts[index]]
            text.append(visible(own if full else shortened(own, _LONGEST)), _MARKS[index])
            done = starts[index] + size
            text.append(printable(middle[starts[index] : done]))
        return text.append(printable(after)) or Text("nothing", "quiet")

    return side(0), side(1)
