import re
from typing import get_args

import pytest

from library.judge import ROOT
from library.templates.test_lint import ARGUMENTS, CONTENT, FAULTS, PARTS, PROMPT, SOUND, TOOLS
from unrender.templates.lint import Shape
from unrender.templates.sandbox import ChatTemplate
from unrender_cli.checks import chat_template
from unrender_cli.checks.request_changes import CHANGES
from unrender_cli.core.servers import SERVERS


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
    [
        "call.function.arguments | tojson",
        "'' + call['function']['arguments']",
        "call['function'].arguments",
        "call.function.arguments | string",
    ],
)
def test_the_fix_mends_the_line(linted, written):
    source = SOUND.replace(ARGUMENTS, f"{{{{ {written} }}}}")
    done = linted(source)
    [finding] = done.only["findings"]
    [example] = finding["examples"]
    assert (finding["side"], example["source"]["line"]) == ("template", 5)
    assert [message["role"] for message in example["conversation"]] == ["user", "assistant"]
    assert linted(source.replace(example["quote"], finding["fix"])).only["findings"] == []


def test_advice_without_a_corrected_line_uses_the_templates_own_variable(linted):
    [finding] = linted(SOUND.replace(ARGUMENTS, "{{ call.function.arguments | trim }}")).only["findings"]
    advice = finding["next_step"].split("`")[1]
    assert linted(SOUND.replace(ARGUMENTS, advice)).only["findings"] == [] and "call.function.arguments" in advice


def test_gating(linted):
    source = SOUND.replace("m.content is string", "m.content is string or m.role == 'system'")
    assert linted(source).status == 1
    assert linted(source, "--fail-on", "error").status == 0
    assert linted(source, "--ignore", "text-parts").only["findings"] == []
    assert "the kinds are" in linted(source, "--ignore", "nothing").err


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("{% for m in %}", "line 1: "),
        ("Hello.", "not a chat template"),
        ("{{- range .Messages }}<|{{ .Role }}|>{{ .Content }}{{ end }}", "a Go template"),
        ("{{ .Prompt }}", "a Go template"),
        ('# A comment\nFROM acme:8b\nTEMPLATE """{{ .Prompt }}"""', "an Ollama Modelfile"),
        ("FROM ./acme.gguf", "an Ollama Modelfile"),
    ],
)
def test_what_cannot_be_rendered_is_refused(linted, source, said):
    done = linted(source)
    assert (done.status, said in done.err) == (2, True)


def test_each_kind_has_its_advice_and_its_row_in_the_docs():
    assert {fault[2] for fault in FAULTS} <= set(chat_template.LINT_FAULTS)
    rows = re.findall(r"^\| (`[a-z-]+`.*?) \| (error|warning|note) \|", (ROOT / "docs/templates.md").read_text(), re.M)
    documented = {kind: severity for kinds, severity in rows for kind in re.findall("`(.+?)`", kinds)}
    assert documented == {fault.kind: fault.severity for fault in chat_template.LINT_FAULTS.values()}


def test_in_a_folder_the_place_is_the_templates_file(run, tmp_path):
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": "<|done|>"}')
    (tmp_path / "chat_template.jinja").write_text(SOUND.replace(ARGUMENTS, "{{ arguments }}"))
    [finding] = run("lint", str(tmp_path)).only["findings"]
    assert finding["examples"][0]["source"] == {"file": str(tmp_path / "chat_template.jinja"), "line": 5}


ALL = ["vllm", "sglang", "llamacpp", "ollama"]
STRINGS_ONLY = SOUND.replace(CONTENT, "{{ m.content or '' }}")
ON_SERVERS = [
    (SOUND.replace(TOOLS, ""), "tools-dropped", "error", ALL),
    (SOUND.replace("m.content or []", "m.content"), "null-content", "note", []),
    (SOUND.replace(ARGUMENTS, "{{ arguments | tojson }}"), "arguments-encoded-twice", "note", []),
    (SOUND.replace(ARGUMENTS, "{{ '' + arguments }}"), "object-arguments-crash", "error", ALL[:2]),
    (SOUND.replace(ARGUMENTS, "{{ [].append(1) }}" + ARGUMENTS), "calls-crash", "error", ALL[:2]),
    (SOUND.replace("in messages", "in messages if m.role != 'developer'"), "message-dropped", "error", ALL[:2]),
    (SOUND.replace("in messages", "in messages if m.role[0] != 'd'"), "no-developer-role", "note", ["sglang"]),
    (
        SOUND.replace(PARTS, "{{ m.content[0].text if m.content == [] }}" + PARTS),
        "empty-list-content",
        "warning",
        ["vllm"],
    ),
    (STRINGS_ONLY + "{# No images. #}", "text-parts-unsupported", "warning", ["sglang"]),
]


@pytest.mark.parametrize(("source", "kind", "severity", "servers"), ON_SERVERS, ids=[row[1] for row in ON_SERVERS])
def test_a_finding_names_the_servers_on_which_it_shows(linted, source, kind, severity, servers):
    [finding] = linted(source).only["findings"]
    assert (finding["kind"], finding["severity"]) == (kind, severity)
    assert [name for name in ALL if SERVERS[name].title in finding["summary"]] == servers
    template = ChatTemplate(source)
    for server in (*ALL, None):
        kinds = [found.fault.kind for _, found in chat_template.findings_on_server(template, server)]
        assert kinds == ([kind] if server in servers or servers == ALL else []), server


def test_a_template_need_not_read_parts_that_no_server_passes(linted):
    assert linted(STRINGS_ONLY).only["findings"] == []


def test_a_finding_about_a_tool_shows_the_tool(linted):
    source = SOUND.replace("tool | tojson", "tool | tojson | replace('Basel\", ', '')")
    [finding] = linted(source).only["findings"]
    assert "`enum`" in finding["examples"][0]["detail"]
    assert "Basel" in str(finding["examples"][0]["variables"]["tools"])
    assert '"enum":["Basel"' in linted(source, "-o", "pretty").out


def test_the_table_of_changes_names_known_servers_and_shapes():
    assert set(CHANGES) <= set(SERVERS)
    named = {shape for rows in CHANGES.values() for row in rows for shape in (*row.removes, *row.creates)}
    assert named == set(get_args(Shape))
