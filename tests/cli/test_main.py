import json
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

import unrender
from unrender_cli.main import COMMANDS


def test_version(run):
    build = "pure Python" if unrender.parser.__file__.endswith(".py") else "compiled"
    assert run("--version").out == f"unrender {version('unrender')} ({build})\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(run, command):
    assert f"unrender {command}" in run(command, "--help", columns=200).out.partition("Example")[2]


@pytest.mark.parametrize("args", [["pars"], ["parse", "--nope"], ["parse", "-o", "sse"], ["parse", "-f", "nope"]])
def test_a_wrong_call_has_status_2(run, args):
    done = run(*args)
    assert (done.status, done.out) == (2, "")
    assert args[-1] in done.err


@pytest.mark.parametrize(
    ("words", "offered"), [("rep", "replay"), ("parse -o rec", "record"), ("parse --format herm", "hermes")]
)
def test_shell_completion(run, monkeypatch, words, offered):
    monkeypatch.setenv("_UNRENDER_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"unrender {words}")
    monkeypatch.setenv("COMP_CWORD", str(len(words.split())))
    assert offered in run().out.split()


def test_a_parse_into_a_pipe_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "unrender_cli", "parse", "-o", "record", "--id", "1", "-"]
    done = subprocess.run(command, input="<tool_call>{", capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert loaded & {"typer", "rich", "pydantic", "jinja2", "jsonschema"} == {"typer"}


def test_each_result_comes_before_the_next_record_and_ctrl_c_ends_quietly(start):
    process = start("parse")
    for word in ("one", "two"):
        process.stdin.write(b'{"raw": "%b"}\n' % word.encode())
        assert json.loads(process.stdout.readline())["content"] == word
    process.send_signal(signal.SIGINT)
    assert (process.wait(), process.stderr.read()) == (130, b"")


@pytest.mark.parametrize("args", [["parse"], ["replay", "-o", "pretty"]])
def test_a_closed_pipe_ends_quietly(start, tmp_path, args):
    (tmp_path / "many.jsonl").write_text('{"raw": "Hello."}\n' * 20_000)
    process = start(*args, tmp_path / "many.jsonl")
    process.stdout.readline()
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, b"")


def test_detect_gives_its_evidence(run):
    found = run("detect", stdin="Done.</think><|tool_call_start|>[book_room(floor=3)]<|tool_call_end|>").only
    assert (found["input"], found["format"], found["in_reasoning"]) == ("text", "lfm2", True)
    assert "<|tool_call_start|>" in " ".join(found["evidence"])


def test_formats_lists_the_catalog_and_finds_a_models_format(run):
    assert {line["name"] for line in run("formats").lines} == {format.name for format in unrender.all_formats()}
    shown = run("formats", "Qwen/Qwen3-Coder-30B-A3B-Instruct").only
    assert shown["name"] == "qwen3_coder"
    assert "<function=" in shown["example"]
