"""What `check` and `formats` say about releases. These tests run no engine."""

import re
import tomllib
from pathlib import Path

import pytest

import unrender
from cli.checks.staging import CALL, XML_CALL, findings, request, sent
from unrender.message import Call, Message
from unrender.writing.turn import write
from unrender_cli.checks import KINDS
from unrender_cli.checks.releases import rows_of, version_of
from unrender_cli.core.servers import Server

LFM = "<|tool_call_start|>[book_room(floor=3)]<|tool_call_end|>"
PLAIN_CALL = Message("", "Hm.", (Call("find_train", '{"to": "Bergen"}'),))
ROWS = [row for format in unrender.all_formats() for row in rows_of(format)]
SAMPLES = tomllib.loads((Path(__file__).parents[3] / "benchmarks/release_samples.toml").read_text())["sample"]


def leaked(raw, name, *facts, **known):
    return findings(raw, kind=name, server=Server(name, *facts), **sent(content=raw), **known)[0]


@pytest.mark.parametrize("version", ["b8262", "b8606"])
def test_an_old_build_is_told_which_build_to_get(version):
    found = leaked(LFM, "llamacpp", version, "LFM2.5-1.2B-Instruct")
    assert found.fault.next_step == f"llama.cpp {version} cannot read LFM2.5's calls. Upgrade to b8646 or newer."
    assert found.fix is None


@pytest.mark.parametrize("version", ["b8646", "b9222", "b10001"])
def test_a_build_that_is_new_enough_is_not_told_to_get_an_older_build(version):
    assert "b8646" not in leaked(LFM, "llamacpp", version, "LFM2.5-1.2B-Instruct").fault.next_step


@pytest.mark.parametrize(
    ("version", "model"), [(None, "LFM2.5"), ("b1", "LFM2.5"), ("b8630", "LFM2.5"), ("b8606", None)]
)
def test_without_proof_it_only_says_from_which_build_the_format_works(version, model):
    step = leaked(LFM, "llamacpp", version, model).fault.next_step
    assert "llama.cpp reads LFM2.5's calls from b8646 on." in step
    assert "cannot read" not in step


def test_the_row_of_another_model_or_format_is_not_used():
    assert "b8646" not in leaked(LFM, "llamacpp", "b8606", "LFM2-8B-A1B").fault.next_step
    assert "b8646" not in leaked(CALL, "llamacpp", "b8606").fault.next_step


def test_a_release_without_the_parser_needs_the_upgrade_and_then_the_flags():
    found = leaked(XML_CALL, "vllm", "0.9.2", "Qwen/Qwen3-Coder-30B-A3B-Instruct", "hermes")
    assert found.fault.next_step.startswith("vLLM 0.9.2 cannot read calls in the qwen3_coder format. Upgrade to 0.10.0")
    assert "--tool-call-parser qwen3_coder" in found.fix


def test_a_server_that_runs_the_parser_is_not_told_that_it_lacks_the_parser():
    assert "0.10.0" not in leaked(XML_CALL, "vllm", None, None, "qwen3_coder").fault.next_step


@pytest.mark.parametrize(
    ("version", "gap", "is_named"), [("0.20.2", " ", True), ("0.20.2", "", False), ("0.24.0", " ", False)]
)
def test_a_known_bug_is_named_only_for_its_releases_and_its_kind_of_call(version, gap, is_named):
    raw = f"<|tool_call>call:book_room{{floor:3,{gap}guests:2}}<tool_call|>"
    [found] = findings(raw, kind="ollama", server=Server("ollama", version), **sent())
    assert ("a space before a key. Upgrade to 0.20.7 or newer." in found.fault.next_step) == is_named


@pytest.mark.parametrize("stream", [True, False])
def test_a_bug_of_streams_is_not_named_for_a_complete_reply(stream):
    raw = '[TOOL_CALLS]book_room[ARGS]{"floor": 3, "guest": {"age": 9}}'
    [found] = findings(raw, kind="ollama", server=Server("ollama", "0.15.1"), **sent(), **request(stream=stream))
    assert ("Upgrade to 0.15.6" in found.fault.next_step) == stream


def test_a_bug_with_no_fix_names_the_last_release_without_the_bug():
    raw = '<tool_call>\n{"name": "book_room", "arguments": {"floor": "a</think>b"}}\n</tool_call>'
    [found] = findings(raw, kind="vllm", server=Server("vllm", "0.36.0"), **sent('{"floor": "ab"}'))
    assert "deletes </think> from a value. No newer release is known to work. Go back to 0.2" in found.fault.next_step


def test_an_excerpt_of_a_log_gives_the_build_in_its_replies(run):
    chunk = '{"choices":[{"finish_reason":null,"delta":{}}],"model":"LFM2.5","system_fingerprint":"b8300-0a1b2c3d4"}'
    log = (
        "slot process_toke: id  0 | task 4 | n_decoded = 1, n_remaining = -1, next token:  51 '[book_room(floor=3)]'\n"
        f"srv    operator(): http: streamed chunk: data: {chunk}\n"
    )
    first = run("check", stdin=log).only["findings"][0]
    assert (first["next_step"].partition(" cannot")[0], first["fix"]) == ("llama.cpp b8300", None)


@pytest.mark.parametrize("version", ["b0", "b1", "0.0.0", "0.1.dev412", "latest", "", None])
def test_a_version_that_cannot_be_true_is_unknown(version):
    assert version_of(version) is None


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row.server} {row.problem}")
def test_each_row_is_in_order_and_names_its_evidence(row):
    last_good, broken, last_broken, fixed = map(version_of, (row.last_good, row.broken, row.last_broken, row.fixed))
    known = [each for each in (last_good, broken, last_broken, fixed) if each]
    assert known == sorted(known)
    assert fixed or last_good
    assert row.evidence == "run" or row.source
    assert set(row.kinds) <= KINDS
    assert bool(row.kinds) == bool(row.text or row.error) != bool(row.calls)


@pytest.mark.parametrize(
    "bug", [each for each in SAMPLES if {"text", "sample"} <= each.keys()], ids=lambda b: b["fault"]
)
def test_the_condition_of_a_bug_fits_its_sample(bug):
    assert re.search(bug["text"], bug["sample"], re.DOTALL)
    assert not re.search(bug["text"], write(unrender.get_format(bug["format"]).spec, PLAIN_CALL), re.DOTALL)


def test_formats_shows_the_releases(run, screen):
    row = next(row for row in run("formats", "lfm2").only["releases"] if "LFM2.5" in row["summary"])
    assert (row["server"], row["last_broken"], row["fixed"], row["evidence"]) == ("llamacpp", "b8606", "b8646", "run")
    assert "reads LFM2.5's calls from b8646 on (run)" in screen("formats", "lfm2", stdin="")
