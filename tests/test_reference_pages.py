"""The pages that list formats, findings and diagnostics agree with the code."""

import re
import runpy

import pytest

import unrender
from library.judge import ROOT, tool
from unrender.diagnostics import SEVERITIES
from unrender_cli.checks import KINDS
from unrender_cli.core.generation import INPUT_WARNING_CODES

CODE = r"[a-z]+(?:-[a-z]+)*"
ROWS = {
    code: (severity, example.replace(r"\|", "|"))
    for code, severity, example in re.findall(
        rf"^\| `({CODE})` \| (error|warning|note) \|.*?(?:\| `++ ?(.*?) ?`+ )?\|$",
        (ROOT / "docs/diagnostics.md").read_text(encoding="utf-8"),
        re.MULTILINE,
    )
}


def test_the_page_of_formats_is_not_stale():
    script = runpy.run_path(str(ROOT / "docs/generate_formats.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run: python docs/generate_formats.py"


def test_the_tables_of_findings_are_not_stale():
    script = runpy.run_path(str(ROOT / "docs/generate_findings.py"))
    for page in script["PAGES"]:
        assert page.read_text(encoding="utf-8") == script["updated"](page), "run: make docs"


def test_every_kind_of_finding_is_documented_and_no_other():
    page = (ROOT / "docs/check.md").read_text(encoding="utf-8")
    assert set(re.findall(rf"^\| `({CODE})` \| (?:error|warning|note)", page, re.MULTILINE)) == KINDS


def test_every_code_is_documented_and_no_other():
    source = "".join(
        path.read_text(encoding="utf-8") for top in ("formats", "cli") for path in (ROOT / top).rglob("*.py")
    )
    raised = re.findall(rf'\b(?:Diagnostic|emitter\.report|doubt)\(\s*"({CODE})"', source)
    assert set(ROWS) == {*SEVERITIES, *INPUT_WARNING_CODES, *raised}
    assert {code: ROWS[code][0] for code in SEVERITIES} == SEVERITIES


@pytest.mark.parametrize("code", [code for code, (_, example) in ROWS.items() if example])
def test_an_example_gives_its_diagnostic(code):
    severity, example = ROWS[code]
    result = unrender.parse(example, tools=[tool("f", n="integer")])
    assert (code, severity) in [(found.code, found.severity) for found in result.diagnostics]
