import re

import pytest

from library.judge import ROOT
from library.templates.test_lint import ARGUMENTS, FAULTS, PROMPT, SOUND
from unrender_cli.checks import chat_template


@pytest.fixture
def linted(run, tmp_path):
    def linted(source, *options):
        (tmp_path / "chat.jinja").write_text(source)
        return run("lint", str(tmp_path / "chat.jinja"), *options)

    return linted


def test_a_sound_template(linted):
    done = linted(SOUND)
    assert (done.status, done.only["verdict"], done.only["findings"]) == (0, "No faults in the template.", [])


def test_a_note_is_no_fault(linted):
    done = linted(SOUND.replace(PROMPT, PROMPT.replace("|>", "|><think>")))
    assert (done.status, [finding["severity"] for finding in done.only["findings"]]) == (0, ["note"])


@pytest.mark.parametrize(
    "written",
    ["call.function.arguments | tojson", "'' + call['function']['arguments']", "call['function'].arguments"],
)
def test_the_fix_mends_the_line(linted, written):
    source = SOUND.replace(ARGUMENTS, f"{{{{ {written} }}}}")
    done = linted(source)
    [finding] = done.only["findings"]
    [example] = finding["examples"]
    assert (done.status, finding["side"], example["source"]["line"]) == (1, "template", 5)
    assert [message["role"] for message in example["conversation"]] == ["user", "assistant"]
    assert linted(source.replace(example["quote"], finding["fix"])).only["findings"] == []


def test_gating(linted):
    source = SOUND.replace(ARGUMENTS, "{{ arguments | tojson }}")
    assert linted(source, "--fail-on", "error").status == 0
    assert linted(source, "--ignore", "arguments-encoded-twice").only["findings"] == []
    assert "the kinds are" in linted(source, "--ignore", "nothing").err


@pytest.mark.parametrize(("source", "said"), [("{% for m in %}", "line 1: "), ("Hello.", "no chat template")])
def test_what_cannot_be_rendered_is_refused(linted, source, said):
    done = linted(source)
    assert (done.status, said in done.err) == (2, True)


def test_each_kind_has_its_advice_and_its_row_in_the_docs():
    assert {fault[2] for fault in FAULTS} <= set(chat_template.LINT_FAULTS)
    rows = re.findall(r"^\| (`[a-z-]+`.*?) \| (error|warning|note) \|", (ROOT / "docs/templates.md").read_text(), re.M)
    documented = {kind: severity for kinds, severity in rows for kind in re.findall("`(.+?)`", kinds)}
    assert documented == {kind: fault.severity for kind, fault in chat_template.LINT_FAULTS.items()}


def test_in_a_folder_the_place_is_the_templates_file(run, tmp_path):
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": "<|done|>"}')
    (tmp_path / "chat_template.jinja").write_text(SOUND.replace(ARGUMENTS, "{{ arguments }}"))
    [finding] = run("lint", str(tmp_path)).only["findings"]
    assert finding["examples"][0]["source"] == {"file": str(tmp_path / "chat_template.jinja"), "line": 5}
