"""Builds the report of `lint`: each flaw with its line, its servers and, where possible, a corrected line."""

import re
from collections.abc import Collection
from dataclasses import replace

from unrender.templates.lint import Flaw, lint
from unrender.templates.sandbox import ChatTemplate
from unrender.templates.turns import Turns
from unrender_cli.checks.findings import Fault, Finding, load_faults
from unrender_cli.checks.report import Report
from unrender_cli.checks.request_changes import CHANGES, changes_for, shows
from unrender_cli.core.generation import Source
from unrender_cli.core.servers import known_server

LINT_FAULTS = load_faults("lint_findings.toml")
LINT_KINDS = list(dict.fromkeys(fault.kind for fault in LINT_FAULTS.values()))

# A template need not support these requests, so they are reported only if a server passes them on.
_ONLY_IF_IT_SHOWS = {"text-parts-unsupported", "empty-list-content", "unsupported"}
_LONGEST_QUOTE = 400  # Many templates are one long line.
_ARGUMENTS = r"""(?<![\w.'"])((?:\w+(?:\.|\[['"]\w+['"]\]\.?|(?=\[)))+?(?:arguments\b|\[['"]arguments['"]\]))"""
_ENCODED = re.compile(rf"{_ARGUMENTS}\s*\|\s*(tojson(?:\([^()]*\))?+)(?!\s*\|\s*tojson)")
_NOT_ENCODED = re.compile(rf"{_ARGUMENTS}()(?:\s*\|\s*string\b)?(?=\s*(?:[+~]|-?\}}\}}))")
_MISTAKES = {
    "arguments-encoded-twice": _ENCODED,
    "object-arguments-crash": _NOT_ENCODED,
    "arguments-as-python": _NOT_ENCODED,
}


def report_on(turns: Turns, ignored: Collection[str]) -> Report:
    linted, report = lint(turns), Report("the template", ignored)
    changes, lines = changes_for(turns.template.source), turns.template.source.split("\n")
    for flaw in linted.flaws:
        servers = [server for server in changes if shows(flaw, changes[server])]
        if servers or flaw.kind not in _ONLY_IF_IT_SHOWS:
            finding = _finding(_ranked(LINT_FAULTS[flaw.kind], servers), flaw, lines)
            report.add_findings("", Source(turns.template.name, flaw.line or 1), [finding])
    report.not_checked = linted.not_checked
    return report


def findings_on_server(template: ChatTemplate, server: str | None) -> list[tuple[Source, Finding]]:
    """Lint a server's template, and return only the findings that a user of that server would meet.

    `server` is a name in servers.toml. If request_changes.toml does not list it, the result has the findings that show
    on all the listed servers. Raises TemplateError if the template cannot be rendered, as does `ChatTemplate`.
    """
    changes, lines = changes_for(template.source), template.source.split("\n")
    relevant = [changes[server]] if server in changes else changes.values()
    return [
        (Source(template.name, flaw.line or 1), _finding(LINT_FAULTS[flaw.kind], flaw, lines))
        for flaw in lint(Turns(template)).flaws
        if all(shows(flaw, each) for each in relevant)
    ]


def _ranked(fault: Fault, servers: list[str]) -> Fault:
    """Name the servers on which the fault shows. A fault that every server works around becomes a note."""
    if not servers:
        return replace(fault, severity="note", summary=f"{fault.summary} (servers work around this)")
    if fault.is_note and len(servers) == len(CHANGES):
        return fault
    titles = ", ".join(known_server(server).title for server in servers)
    return replace(fault, summary=f"{fault.summary} (on {titles})")


def _finding(fault: Fault, flaw: Flaw, lines: list[str]) -> Finding:
    line = "".join(lines[flaw.line - 1 : flaw.line]).strip() if flaw.line else ""
    quote = line if 0 < len(line) <= _LONGEST_QUOTE else None
    if fix := _corrected_line(flaw, quote):  # The general advice has other names of variables than this template.
        problem = fault.next_step.partition(" Write `")[0]
        fault = fault.with_next_step(f"{problem} Replace line {flaw.line} with this line:")
    elif variable := re.search(_ARGUMENTS, line):
        step = fault.next_step.replace(_either_shape("arguments"), _either_shape(variable[1]))
        fault = fault.with_next_step(step)
    return Finding(fault, flaw.detail, quote, fix, conversation=(*flaw.messages,), variables={**flaw.variables})


def _corrected_line(flaw: Flaw, line: str | None) -> str | None:
    """Rewrite the line so that it accepts arguments both as text and as an object."""
    if not line or flaw.kind not in _MISTAKES:
        return None
    corrected = _MISTAKES[flaw.kind].sub(_in_either_shape, line)
    return corrected if corrected != line else None


def _in_either_shape(found: re.Match[str]) -> str:
    arguments, encoder = found.groups()
    return f"({_either_shape(arguments, encoder or 'tojson')})"


def _either_shape(arguments: str, encoder: str = "tojson") -> str:
    return f"{arguments} if {arguments} is string else {arguments} | {encoder}"
