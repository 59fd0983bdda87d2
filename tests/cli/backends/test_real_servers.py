"""Real builds of llama.cpp and Ollama. The first run installs them into the user's cache folder."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from scripted_server import LLAMACPP, OLLAMA, TEMPLATE
from unrender_cli.backends.environments import cache_folder

pytestmark = pytest.mark.engines

BOTH = pytest.mark.parametrize("server", [(LLAMACPP, "--template", str(TEMPLATE)), (OLLAMA,)], ids=lambda s: s[0])
LFM = ("samples/diff/lfm2.5.txt", "--template", "samples/diff/lfm2.5.jinja")
TOOLS = [{"name": "save", "parameters": {"type": "object", "properties": {"text": {"type": "string"}}}}]
QWEN = "<tool_call>\n<function=save>\n<parameter=text>\ngreen tea\n</parameter>\n</function>\n</tool_call>"


def hermes(text, name="save"):
    call = json.dumps({"name": name, "arguments": {"text": text}}, ensure_ascii=False)
    return {"raw": f"<tool_call>\n{call}\n</tool_call>", "tools": TOOLS}


@BOTH
def test_a_server_agrees_on_sound_texts_across_several_scripts(run, server):
    records = [hermes(f"潮 {number} 🌊 " + "up and down, " * 40) for number in range(40)] + [{"raw": "Hello."}]
    result = run("diff", "--with", *server, stdin=records)
    assert (result.status, result.err.splitlines()[-1]) == (0, "0 different, 41 the same")


def test_ollama_fails_on_an_unclosed_value_and_goes_on(run):
    records = [{"raw": raw, "tools": TOOLS} for raw in (QWEN, QWEN.replace("</parameter>\n", ""), QWEN)]
    result = run("diff", "--with", OLLAMA, stdin=records)
    assert [(line["id"], line["kinds"]) for line in result.lines] == [("2", ["exception"])] * 2
    assert result.lines[0]["results"][0]["error"].startswith("HTTP 500: XML syntax error")
    assert result.err.endswith("1 different, 2 the same\n")


def test_a_text_that_the_grammar_forbids_is_no_fault_of_the_parser(run):
    result = run("diff", "--with", LLAMACPP, "--template", str(TEMPLATE), stdin=[hermes("a", "erase"), hermes("a")])
    assert (result.status, result.only["kinds"], result.only["different"]) == (0, ["constrained"], False)


def test_the_models_files_decide_the_type_of_a_marker(run, tmp_path):
    def result(template):
        line = run("diff", LFM[0], "--template", template, "--with", "llama.cpp==b8606").lines[0]
        return line["results"][1]["ran"], line["results"][1]["message"]["content"]

    markers = {str(id): {"content": f"<|tool_call_{end}|>", "special": True} for id, end in enumerate(["start", "end"])}
    config = {"chat_template": Path(LFM[2]).read_text(), "added_tokens_decoder": markers}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert result(LFM[2]) == (["markers as user-defined tokens"], Path(LFM[0]).read_text())
    without_markers = Path(LFM[0]).read_text().replace("<|tool_call_start|>", "").replace("<|tool_call_end|>", "")
    assert result(str(tmp_path)) == (["markers as control tokens"], without_markers)


def test_bisect_finds_the_build_that_fixed_a_leak(run):
    found = run("bisect", *LFM, "--with", "llama.cpp==b7880", "--with", LLAMACPP).only
    assert (found["last_old"], found["first_new"]) == ("llama.cpp==b8606", "llama.cpp==b8646")
    assert found["differences"][0]["kind"] == "call-recovered"


def test_replay_marks_where_a_leak_begins(run):
    lines = run("replay", *LFM, "--with", "llama.cpp==b8606").lines
    assert [line["chunk"] for line in lines if line["with"].get("parts")] == ["<|tool_call_start|>"]
    assert all(line["with"]["deltas"] == [{"content": line["chunk"]}] for line in lines[:-1])


def test_shrink_keeps_ollamas_error(run):
    case = run("shrink", "--with", OLLAMA, stdin={"raw": "Let me note it.\n" + QWEN.replace("</parameter>\n", "")}).only
    assert "tea" not in case["raw"]
    assert "<parameter> closed by </function>" in run("diff", "--with", OLLAMA, stdin=case).out


@BOTH
def test_a_build_of_ones_own(run, server):
    run("diff", "--with", *server, stdin=hermes("a"))
    own = f"{server[0].partition('=')[0]}@{cache_folder() / server[0]}"
    assert run("diff", "--with", own, *server[1:], stdin=hermes("a")).err.endswith("0 different, 1 the same\n")


def test_what_is_missing_is_named(run):
    assert "llama.cpp==b8606, llama.cpp==b8646" in run("diff", "--with", "llama.cpp==b8610", stdin=hermes("a")).err
    assert "pass --template" in run("diff", "--with", LLAMACPP, stdin=hermes("a")).err


@BOTH
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_and_no_file_outlives_the_run(start, tmp_path, monkeypatch, server, ending):
    def descendants(pid):
        children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
        return [each for child in map(int, children) for each in (child, *descendants(child))]

    def is_alive(pid):
        return subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout[:1] not in (b"", b"Z")

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    process = start("diff", "--with", *server)
    process.stdin.write(json.dumps(hermes("a") | {"expected": {"content": "Other."}}).encode() + b"\n")
    assert b"call-invented" in process.stdout.readline()
    started = descendants(process.pid)
    assert len(started) >= 2
    process.send_signal(ending)
    process.wait(10)
    deadline = time.monotonic() + 10
    while (any(map(is_alive, started)) or os.listdir(tmp_path)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (list(filter(is_alive, started)), os.listdir(tmp_path)) == ([], [])


@BOTH
def test_a_request_goes_to_its_own_api_with_its_history(run, server):
    history = [{"role": role, "content": "Hi."} for role in ("user", "assistant", "user")]
    requests = [
        {"messages": history, "temperature": 1},
        {"input": history},
        {"messages": history, "system": "Be brief."},
    ]
    result = run("diff", "--with", *server, stdin=[hermes("a") | {"request": request} for request in requests])
    assert result.err.endswith("0 different, 3 the same\n")


def test_ollama_gave_parallel_calls_one_index(run):
    raw = "<|tool_call>call:save{}<tool_call|>" * 2
    assert run("diff", "--with", "ollama==0.20.2", stdin=raw).only["kinds"] == ["bad-index"]
    assert run("diff", "--with", OLLAMA, stdin=raw).status == 0
