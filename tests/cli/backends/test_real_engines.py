"""Real releases, whose faults stay as they are. The first run installs them into the user's cache folder."""

import glob
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from unrender_cli import backends
from unrender_cli.backends import environments

pytestmark = pytest.mark.engines

OLD, BETWEEN, VLLM = "vllm==0.11.0", "vllm==0.19.1", "vllm==0.36.0"
SGLANG, TRANSFORMERS = "sglang==1.0.1", "transformers==5.27.1"
TOOLS = [{"name": "save", "parameters": {"type": "object", "properties": {"text": {"type": "string"}}}}]


def hermes(text):
    return f'<tool_call>\n{{"name": "save", "arguments": {{"text": "{text}"}}}}\n</tool_call>'


def qwen(text):
    return f"<tool_call>\n<function=save>\n<parameter=text>\n{text}\n</parameter>\n</function>\n</tool_call>"


def glm(text):
    return f"<tool_call>save\n<arg_key>text</arg_key>\n<arg_value>{text}</arg_value>\n</tool_call>"


def deepseek(text):
    return f'<｜tool▁call▁begin｜>save<｜tool▁sep｜>{{"text": "{text}"}}<｜tool▁call▁end｜>'


@pytest.fixture
def faults(run):
    """Each generation's differences from unrender: whether streamed, and of which kind."""

    def faults(engine, *options, **records):
        stdin = [{"id": id, "tools": TOOLS, **record} for id, record in records.items()]
        lines = run("diff", "--with", engine, *options, stdin=stdin).lines
        return {(line["id"], line["results"][-1]["streamed"], line["kinds"][0]) for line in lines if line["different"]}

    return faults


@pytest.mark.parametrize("engine", [OLD, BETWEEN, VLLM, SGLANG, TRANSFORMERS])
def test_every_engine_agrees_on_plain_cases_and_cuts_a_value_at_a_closer(run, faults, engine):
    plain = [{"raw": raw, "tools": TOOLS} for raw in (f"<think>\nHm.\n</think>\n\n{hermes('a')}", qwen("a"))]
    assert run("diff", "--with", engine, stdin=plain).err.endswith("0 different, 2 the same\n")
    assert ("tag", False, "value-changed") in faults(engine, tag={"raw": qwen("a </parameter> b")})


def test_faults_of_vllm(faults):
    assert faults(
        VLLM,
        qwen={"raw": "Hm.</think>" + qwen("a </think> b"), "prompt": "<think>"},
        glm={"raw": "Hm.</think>" + glm("a </think> b"), "prompt": "<think>"},
        chunks={"chunks": ["<｜tool▁calls▁begin｜>" + deepseek("a"), deepseek("b") + "<｜tool▁calls▁end｜>"]},
        closer={"raw": glm("a </arg_value> b")},
        harmony={"raw": '<|channel|>commentary to=functions.save<|message|>{"text": "a"}<|call|>'},
    ) == {
        *((id, streamed, "value-changed") for id in ("qwen", "glm") for streamed in (False, True)),
        ("chunks", True, "call-lost"),
        ("closer", False, "value-changed"),
    }


def test_faults_of_sglang(faults):
    code = "def f(a, b):\n    return g(a=[1, 2], b=h(c=3), d=x[0])\n" * 19
    assert faults(
        SGLANG,
        *("--timeout", "2"),
        qwen={"chunks": ["Sure.\n" + hermes("a")]},
        glm={"chunks": ["Sure.\n" + glm("a")], "format": "glm"},
        slow={"raw": f"[save(text={code!r})]"},
        closer={"raw": glm("a </arg_value> b")},
    ) == {
        ("qwen", True, "text-changed"),
        ("glm", True, "text-changed"),
        *(("slow", streamed, "timeout") for streamed in (False, True)),
        ("closer", False, "value-changed"),
    }


def test_a_change_between_releases_is_found_and_cut_down(run):
    both = ("--with", OLD, "--with", VLLM)
    case = run("shrink", "samples/diff/agent.jsonl", *both).only
    assert case["id"] == "turn-2"
    assert len(case["raw"]) < 100
    [difference] = [d for d in run("diff", *both, stdin=case).lines[0]["differences"] if d["kind"] != "whitespace"]
    assert (difference["left"], difference["right"]) == ('"</think>"', '""')


def test_an_earlier_commit_of_unrender(run, tmp_path, monkeypatch):
    def git(*args):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", "-C", tmp_path / "clone", *identity, *args], check=True, capture_output=True)

    ignore = shutil.ignore_patterns("__pycache__")
    for name in ("formats", "cli"):
        shutil.copytree(name, tmp_path / "clone" / name, ignore=ignore)
    for name in ("pyproject.toml", "README.md", *glob.glob("LICENSE*")):
        shutil.copy(name, tmp_path / "clone")
    (tmp_path / "clone/formats/unrender/catalog/specs/longcat.toml").unlink()
    for step in (["init"], ["add", "."], ["commit", "-m", "Before a format was added"], ["tag", "before"]):
        git(*step)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    records = [{"raw": hermes("a")}, {"raw": hermes("a").replace("tool_call", "longcat_tool_call")}]
    result = run("diff", "--with", f"unrender@{(tmp_path / 'clone').as_uri()}@before", stdin=records)
    assert (result.only["id"], result.only["kinds"][0]) == ("2", "call-lost")


@pytest.mark.parametrize("engine", [VLLM, SGLANG])
def test_an_engine_is_not_blamed_for_the_harness(run, engine):
    records = [
        {"raw": qwen("2")},
        {
            "raw": '<|python_start|>[save(text="a")]<|python_end|>',
            "format": "meta-llama/Llama-4-Scout-17B-16E-Instruct",
        },
    ]
    assert run("diff", "--with", engine, stdin=records).err.endswith("0 different, 2 the same\n")


def test_vllm_gets_no_special_token_that_its_server_would_hide(run, tmp_path):
    def lost(format, raw, marker):
        config = {"chat_template": "{{ messages }}", "additional_special_tokens": [marker]}
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
        return "call-lost" in run("diff", "--with", VLLM, "-f", format, "--template", str(tmp_path), stdin=raw).out

    old_style = '<｜tool▁call▁begin｜>function<｜tool▁sep｜>save\n```json\n{"text": "a"}\n```<｜tool▁call▁end｜>'
    assert lost("deepseek_v3", f"<｜tool▁calls▁begin｜>{old_style}<｜tool▁calls▁end｜>", "<｜tool▁calls▁begin｜>")
    assert not lost("hermes", hermes("a"), "<tool_call>")


@pytest.mark.parametrize(
    ("engine", "record"),
    [
        (VLLM, {"raw": "<think>\nHm.\n</think>\n\n" + hermes("a </think> b")}),
        (VLLM, {"chunks": ["<｜tool▁calls▁begin｜>" + deepseek("a"), deepseek("b") + "<｜tool▁calls▁end｜>"]}),
        (SGLANG, {"raw": "<think>Hm.</think>" + glm("a </arg_value> b")}),
        (SGLANG, {"chunks": ["Sure.\n" + hermes("a")]}),
    ],
)
def test_a_written_test_fails_on_the_fault(run, engine, record, tmp_path):
    name = engine.partition("=")[0]
    (tmp_path / "written.py").write_text(run("shrink", "--with", engine, "-o", "test", stdin=record).out)
    runner = (
        f"import sys, unittest; sys.path += {[str(tmp_path), str(Path(backends.__file__).parent)]}\n"
        f"from adapters import stubs; stubs.install({name!r}); import written\n"
        "[test() for name, test in vars(written).items() if name.startswith('test_')]; unittest.main(written)"
    )
    done = subprocess.run([environment(engine).python, "-I", "-c", runner], capture_output=True, text=True)
    assert "AssertionError" in done.stderr, done.stderr


def test_no_test_is_written_that_does_not_run_on_its_release(run):
    done = run("shrink", "--with", "vllm==0.19.0", "-o", "test", stdin={"raw": qwen("a </parameter> b")})
    assert (done.status, done.out) == (2, "")
    assert "does not run on vllm==0.19.0" in done.err


def test_tool_choice_is_sent_and_is_kept_by_shrink(run, faults):
    record = {"raw": glm("a"), "request": {"tool_choice": "required", "stop": "never"}}
    assert ("forced", False, "call-lost") in faults("vllm==0.19.0", forced=record)
    assert not faults(VLLM, forced=record)
    request = run("shrink", "--with", "vllm==0.19.0", stdin=record).only["request"]
    assert request == {"tool_choice": "required"}


def test_the_finish_also_comes_with_the_last_chunk(run):
    start, rest = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>", deepseek("a").removeprefix("<｜tool▁call▁begin｜>")
    record = {"chunks": [start, rest + "<｜tool▁calls▁end｜>"], "tools": TOOLS}
    assert run("diff", "--with", "sglang==0.5.7", stdin=record).only["results"][1]["finishes_with_text"]
    assert run("diff", "--with", SGLANG, stdin=record).status == 0


@pytest.mark.parametrize("engine", [VLLM, SGLANG])
def test_the_responses_api_and_anthropics_are_run(run, engine):
    requests = [{"input": "Hi."}, {"system": "Be brief.", "messages": []}]
    records = [
        {"raw": f"<think>\nHm.\n</think>\n\n{hermes('a')}", "tools": TOOLS, "request": each} for each in requests
    ]
    assert run("diff", "--with", engine, stdin=records).err.endswith("0 different, 2 the same\n")


def test_a_report_of_a_plain_answer_needs_no_format(run, tmp_path):
    report = "## Bug\n\nI use vLLM with `--tool-call-parser glm47`. The raw output is:\n\n```\nIf a <\n```\n"
    (tmp_path / "report.md").write_text(report)
    [difference] = run("diff", str(tmp_path / "report.md"), "--with", "vllm==0.19.0").only["differences"]
    assert (difference["left"], difference["right"]) == ("If a <", "If a ")


def test_a_patch_in_a_source_checkout_is_run(run, tmp_path):
    [package] = environment(SGLANG).path.glob("lib/*/site-packages/sglang")
    source = shutil.copytree(package, tmp_path / "python/sglang", ignore=shutil.ignore_patterns("*.so", "*.json"))
    with open(source / "srt/function_call/function_call_parser.py", "a") as file:
        file.write("FunctionCallParser.has_tool_call = lambda *_: False\n")
    assert run("diff", "--with", f"sglang@{tmp_path}", stdin=hermes("a")).lines[0]["kinds"][0] == "call-lost"


def environment(engine):
    return environments.release(*engine.split("=="))
