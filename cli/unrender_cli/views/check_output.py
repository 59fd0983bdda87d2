"""Writes what `check` finds in the shape that `-o` asks for. Only the shapes that draw load the code for terminals."""

import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from unrender import Result
from unrender.message import Message
from unrender_cli.checks import Examiner
from unrender_cli.checks.findings import Fault, Finding, is_faulty, readable_fix
from unrender_cli.checks.report import Report
from unrender_cli.core import stdio
from unrender_cli.core.generation import LIVE, Generation, RowEnd, RowStart, Source
from unrender_cli.core.records import column_fields, record, row_with_findings
from unrender_cli.parsing.call_ids import with_server_ids

REPORTS = ("pretty", "json", "markdown")  # The other shapes list the generations.
_LIVE_AFTER_SECONDS = 0.4  # A pipe that ends sooner is not a live log, and gets only the report.
_MAX_HELD_LINES = 100

OnGeneration = Callable[[Generation, Sequence[Finding]], None]


def show_report(report: Report, output: str | None, *, full: bool = False) -> None:
    if (output or stdio.default_output("json")) == "json":
        stdio.write_json(report.to_dict())
    else:
        from unrender_cli.views import check, terminal

        check.draw(terminal.console(), report, full=full)


class CheckView:
    """Takes what `check` finds as it goes, and writes the report at the end."""

    def __init__(
        self, shape: str, examiner: Examiner, listing: "Listing", on_generation: OnGeneration | None, *, full: bool
    ) -> None:
        self._shape, self._examiner, self._on_generation, self._full = shape, examiner, on_generation, full
        self.listing, self.live = listing, LiveFindings(at_once=shape not in REPORTS)
        self._has_shown_steps = False
        self._markdown = None
        if shape == "markdown":
            from unrender_cli.views.check_markdown import MarkdownReport

            self._markdown = MarkdownReport()

    def step(self, text: str) -> None:
        """Tell a terminal what `check URL` is waiting for."""
        if sys.stderr.isatty():
            from unrender_cli.views import terminal

            stdio.flush()
            terminal.console(stderr=True).print(f"{text}…", style="quiet")
            self._has_shown_steps = True

    def generation(self, generation: Generation, result: Result, found: Sequence[Finding]) -> None:
        if self._on_generation:
            self._on_generation(generation, found)
        if self._markdown:
            self._markdown.add(found, generation, result)
        if self._shape in REPORTS:
            self.live.add(generation.id, generation.source, found)
        else:
            self.listing.add_generation(generation, result, found)

    def findings(self, source: Source, found: Sequence[Finding], id: str = "") -> None:
        """Take findings that belong to no generation."""
        if self._markdown:
            self._markdown.add(found, None)
        self.live.add(id, source, found)

    def conclude(self) -> None:
        report = self._examiner.report()
        if report.live and report.live.stopped and report.is_empty and self._shape != "json":
            return  # The error message has already said why.
        if self._has_shown_steps:
            stdio.say("")
        if self._markdown:
            stdio.write(stdio.to_utf8(self._markdown.text(report)))
        elif self._shape in REPORTS:
            show_report(report, self._shape, full=self._full)
        else:
            stdio.flush()
            stdio.say(report.verdict)


class Listing:
    """Lists the generations that `--finding` and `--called` choose.

    With `-o record`, a row that holds a conversation is written once, with the findings of all its turns.
    """

    def __init__(
        self, shape: str, examiner: Examiner, kinds: Sequence[str], tools: Sequence[str], *, full: bool
    ) -> None:
        self._shape, self._examiner, self._full = shape, examiner, full
        self._kinds, self._tools = set(kinds), set(tools)
        self._row: _OpenRow | None = None

    def add_generation(self, generation: Generation, result: Result, findings: Sequence[Finding]) -> None:
        called = {call.name for call in Message.read(result.message).calls}
        if self._row:
            self._row.findings += findings
            self._row.called |= called
            self._row.has_generation = True
        elif self._is_chosen(findings, called):
            self._show(generation, result, findings)

    def add_findings(self, findings: Sequence[Finding]) -> None:
        """Add findings on a message that is not the assistant's."""
        if self._row:
            self._row.findings += findings

    def take_row(self, edge: RowStart | RowEnd, *, needs_generation: bool) -> None:
        row, self._row = self._row, None
        if isinstance(edge, RowStart):
            self._row = _OpenRow() if self._shape == "record" else None
        elif row and (row.has_generation or not needs_generation) and self._is_chosen(row.findings, row.called):
            stdio.write_json(row_with_findings(edge.row, [finding.to_dict() for finding in row.findings]))

    def _is_chosen(self, findings: Sequence[Finding], called: set[str]) -> bool:
        found = {"any" if is_faulty(findings) else "none", *(each.fault.kind for each in findings)}
        return bool((not self._kinds or self._kinds & found) and (not self._tools or self._tools & called))

    def _show(self, generation: Generation, parsed: Result, findings: Sequence[Finding]) -> None:
        result = with_server_ids(generation, parsed)
        if self._shape == "record":
            own = {"findings": [finding.to_dict() for finding in findings]}
            stdio.write_json(record(generation, result) | own | column_fields(generation))
            return
        from unrender_cli.views import check_lines, terminal

        if self._shape == "lines":
            check_lines.draw_generation(terminal.console(), generation, result, findings)
        else:
            history = self._examiner.conversation(generation, parsed)
            check_lines.draw_conversation(terminal.console(), generation, result, findings, history, full=self._full)


@dataclass
class _OpenRow:
    findings: list[Finding] = field(default_factory=list)
    called: set[str] = field(default_factory=set)
    has_generation: bool = False


class LiveFindings:
    """Prints each finding on standard error. Unless `at_once`, lines are held until the input proves to be live."""

    def __init__(self, at_once: bool) -> None:
        self._at_once = at_once
        self._held: deque[str] = deque(maxlen=_MAX_HELD_LINES)
        self._advised: set[Fault] = set()
        self._first_wait: float | None = None

    def add(self, id: str, source: Source, findings: Sequence[Finding]) -> None:
        if not (self._at_once or self._first_wait):  # So far the input behaves like a file.
            return
        for finding in map(Finding.as_shown, findings):
            fault = finding.fault
            what = f"{fault.summary}: {stdio.shortened(finding.detail or finding.quote or '', 120)}".replace("\n", "↵")
            place = "" if source.file in ("<proxy>", f"<{LIVE}>") else f"{source}: "  # These two are not files.
            line = f"{place}{fault.severity}[{fault.kind}]: {f'[{id}] ' if id else ''}{what}"
            if fault not in self._advised and not fault.is_note:
                self._advised.add(fault)
                indent = "    " if sys.stderr.isatty() else "  "  # `stdio.say` does not wrap a line of code.
                line += f"\n  {fault.next_step}"
                line += "".join(f"\n{indent}{text}" for text in readable_fix(finding.fix or "").splitlines())
            self.say(line, self._at_once)

    def say(self, line: str, at_once: bool) -> None:
        if at_once or self._is_live():
            stdio.flush()
            stdio.say(line)
        else:
            self._held.append(line)

    def flush(self) -> None:
        stdio.flush()
        self._first_wait = self._first_wait or time.monotonic()
        while self._held and self._is_live():
            stdio.say(self._held.popleft())

    def _is_live(self) -> bool:
        return self._first_wait is not None and time.monotonic() - self._first_wait > _LIVE_AFTER_SECONDS
