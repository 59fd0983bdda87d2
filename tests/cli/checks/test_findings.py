"""The tables of findings are valid, and agree with the checks that use them."""

import re
from pathlib import Path
from typing import get_args

import pytest

from unrender.diagnostics import Severity
from unrender_cli import checks
from unrender_cli.checks.chat_template import LINT_FAULTS
from unrender_cli.checks.findings import FAULTS, KINDS, Side
from unrender_cli.core.lookup import load_table
from unrender_cli.inputs import events


def test_the_checks_use_every_fault_and_no_unknown_name():
    source = "".join(path.read_text(encoding="utf-8") for path in Path(checks.__file__).parent.parent.rglob("*.py"))
    used = set(re.findall(r'\bFAULTS\["(.*?)"\]', source))
    tables = [load_table(events.__file__, path.name) for path in Path(events.__file__).parent.glob("*.toml")]
    rows = [
        *events.topic_table().values(),
        *(row for table in tables for key in ("rows", "refinements") for row in table.get(key, ())),
    ]
    used |= {row["finding"] for row in rows if "finding" in row}
    assert used == {name for name in FAULTS if not name.endswith(".in_dataset")}


@pytest.mark.parametrize("table", [FAULTS, LINT_FAULTS], ids=["check", "lint"])
def test_every_value_is_a_known_one(table):
    for name, fault in table.items():
        assert fault.severity in get_args(Severity), name
        assert {fault.side, *fault.other_sides} <= set(get_args(Side)), name
        assert {*fault.causes, *fault.replaces} <= KINDS, name
        assert fault.meaning, name


def test_a_case_inherits_what_it_does_not_set():
    kind, case = FAULTS["malformed"], FAULTS["malformed.repaired"]
    assert (case.kind, case.severity, case.next_step) == ("malformed", "warning", kind.next_step)
