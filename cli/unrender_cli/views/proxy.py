"""Writes the proxy's output. An output that fails is abandoned, so that calls are still forwarded."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from unrender import Result, UnrenderError
from unrender_cli.checks.findings import Fault, Finding
from unrender_cli.checks.report import Report
from unrender_cli.core import stdio
from unrender_cli.core.generation import Generation, Source
from unrender_cli.core.records import record
from unrender_cli.core.secrets import hide_credentials
from unrender_cli.inputs.blocks import LIMIT, OVER_LIMIT
from unrender_cli.views import check, check_lines, terminal
from unrender_cli.views.check_output import LiveFindings

_CLOCK = slice(11, 19)  # Of an ISO time.
_CALLS_LEFT_AS_TEXT = ("cut-off-call", "broken-call", "quoted-call", "call-in-closed-reasoning", "misformed-call")


class ProxyView:
    """While records go to a file or a pipe, a terminal on standard error still gets the lines and the report."""

    def __init__(self, shape: str) -> None:
        self._writes_records = shape == "record"
        is_watched = not self._writes_records or (sys.stderr.isatty() and not sys.stdout.isatty())
        self._console = terminal.console(stderr=self._writes_records) if is_watched else None
        self._details = LiveFindings(at_once=True)
        self._explained: set[Fault] = set()  # Each fault is explained only the first time.
        self._repaired = 0

    def first_place(self) -> Source:
        """Return the file and line of the first record, so that the report can refer to them."""
        path = os.path.realpath("/dev/stdout")
        if self._writes_records and os.path.isfile(path):
            with suppress(OSError), open(path, "rb") as earlier:
                name = path.removeprefix(os.getcwd() + os.sep)
                return Source(name, 1 + sum(1 for _ in earlier))
        return Source("<proxy>", 1)

    def show(self, generation: Generation, result: Result, findings: Sequence[Finding], not_repaired: str = "") -> None:
        """`not_repaired` is the reason why --repair left the reply unchanged."""
        self._repaired += generation.repaired
        if self._writes_records:
            self._write(stdio.to_json(record(generation, result) | {"findings": [each.to_dict() for each in findings]}))
        if self._console:
            brief = generation._replace(id=stdio.shortened(generation.id, 16), time=(generation.time or "")[_CLOCK])
            with suppress(OSError):
                check_lines.draw_generation(self._console, brief, result, findings)
                if generation.repaired:
                    self._console.print("  repaired: the client got a real call", style="content")
                elif not_repaired and _has_call_in_text(generation, result, findings):
                    reason = terminal.plain(f"not repaired: {stdio.shortened(not_repaired)}", "warning")
                    terminal.print_wrapped(self._console, reason)
                self._console.file.flush()
                unexplained = [
                    each for each in findings if not each.fault.is_note and each.fault not in self._explained
                ]
                self._explained.update(each.fault for each in unexplained)
                self._details.add("", generation.source, unexplained)

    def _write(self, line: bytes) -> None:
        if len(line) >= LIMIT:  # No command would read it.
            raise UnrenderError(f"its record {OVER_LIMIT}")
        try:
            stdio.write(line + b"\n")
            stdio.flush()
        except OSError as error:
            self._writes_records = False
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self.note(f"error: no more records can be written ({error.strerror}); requests are still forwarded")

    def note(self, text: str) -> None:
        with suppress(OSError):
            stdio.say(f"unrender: {text}")

    def failed(self, error: Exception) -> None:
        """Report a recording error. Only our own messages are shown, since others could quote a credential."""
        cause = hide_credentials(str(error)) if isinstance(error, UnrenderError) else type(error).__name__
        self.note(f"error: a request was forwarded, but not recorded: {cause}")

    def report(self, report: Report) -> None:
        if not report.generations:
            self.note("no request to a model went through the proxy")
        elif self._console:
            self._console.print()
            check.draw(self._console, report)
        else:
            count = terminal.counted(report.generations, "generation")
            self.note(f"{count}, {report.faulty:,} faulty. {report.verdict}")
        if self._repaired:
            count = f"{self._repaired:,} of {terminal.counted(report.generations, 'generation')}"
            self.note(f"--repair changed {count}. That is a workaround: the fault is still there without the proxy")


def _has_call_in_text(generation: Generation, result: Result, findings: Sequence[Finding]) -> bool:
    sent = generation.received.calls if generation.received else ()
    has_more_calls = len(result.message.get("tool_calls", ())) > len(sent)
    signs = {*(found.code for found in result.diagnostics), *(finding.fault.kind for finding in findings)}
    return has_more_calls or not (sent or signs.isdisjoint(_CALLS_LEFT_AS_TEXT))
