"""Write the tables of findings in check.md and templates.md: python docs/generate_findings.py"""

import re
from collections.abc import Iterable
from pathlib import Path

from unrender_cli.checks.chat_template import LINT_FAULTS
from unrender_cli.checks.findings import FAULTS

PAGES = [Path(__file__).with_name(name) for name in ("check.md", "templates.md")]
# A comment that names a section, and the table after it.
TABLE = re.compile(r"^(<!-- make docs: (\w+) findings.*-->\n\n)(?:\|.*\n)*", re.MULTILINE)


def updated(page: Path) -> str:
    return TABLE.sub(lambda found: found[1] + _table(found[2]), page.read_text(encoding="utf-8"))


def _table(section: str) -> str:
    if section == "lint":
        heads = ["Kind", "Severity", "The template"]
        rows = [
            [f"`{kind}`", fault.severity, fault.meaning] for kind, fault in LINT_FAULTS.items() if kind == fault.kind
        ]
    else:
        heads = ["Kind", "Severity", "Likely side", "Meaning"]
        rows = [_row(name) for name, fault in FAULTS.items() if name == fault.kind and fault.section == section]
    return "".join(f"| {' | '.join(row)} |\n" for row in [heads, ["---"] * len(heads), *rows])


def _row(kind: str) -> list[str]:
    cases = [fault for name, fault in FAULTS.items() if fault.kind == kind and not name.endswith(".in_dataset")]
    severities, sides = _distinct(case.severity for case in cases), _distinct(case.side for case in cases)
    return [f"`{kind}`", severities, sides, FAULTS[kind].meaning]


def _distinct(values: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(values))


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(updated(page), encoding="utf-8")
