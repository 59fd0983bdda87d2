"""Builds the report of `lint`: each flaw with its line and, where possible, a corrected line."""

import re
from collections.abc import Collection

from unrender.templates.lint import Flaw, lint
from unrender.templates.turns import Turns
from unrender_cli.checks.findings import Finding, load_faults
from unrender_cli.checks.report import Report
from unrender_cli.core.generation import Source

LINT_FAULTS = load_faults("lint_findings.toml")

_LONGEST_QUOTE = 400  # Many templates are one long line.
_ARGUMENTS = r"""(?<![\w.'"])((?:\w+(?:\.|\[['"]\w+['"]\]\.?|(?=\[)))+?(?:arguments\b|\[['"]arguments['"]\]))"""
_ENCODED = re.compile(rf"{_ARGUMENTS}\s*\|\s*(tojson(?:\([^()]*\))?+)(?!\s*\|\s*tojson)")
_NOT_ENCODED = re.compile(rf"{_ARGUMENTS}()(?=\s*(?:[+~]|-?\}}\}}))")
_MISTAKES = {
    "arguments-encoded-twice": _ENCODED,
    "object-arguments-crash": _NOT_ENCODED,
    "arguments-as-python": _NOT_ENCODED,
}


def report_on(turns: Turns, ignored: Collection[str]) -> Report:
    linted, report = lint(turns), Report("the template", ignored)
    lines = turns.template.source.split("\n")
    for flaw in linted.flaws:
        line = "".join(lines[flaw.line - 1 : flaw.line]).strip() if flaw.line else ""
        quote = line if 0 < len(line) <= _LONGEST_QUOTE else None
        finding = Finding(
            LINT_FAULTS[flaw.kind], flaw.detail, quote, _corrected_line(flaw, quote), conversation=(*flaw.messages,)
        )
        report.add_findings("", Source(turns.template.name, flaw.line or 1), [finding])
    report.not_checked = linted.not_checked
    return report


def _corrected_line(flaw: Flaw, line: str | None) -> str | None:
    """Rewrite the line so that it accepts arguments both as text and as an object."""
    if not line or flaw.kind not in _MISTAKES:
        return None
    corrected = _MISTAKES[flaw.kind].sub(_in_either_shape, line)
    return corrected if corrected != line else None


def _in_either_shape(found: re.Match[str]) -> str:
    arguments, encoder = found.groups()
    return f"({arguments} if {arguments} is string else {arguments} | {encoder or 'tojson'})"
