import json
import os
import re
import subprocess
import sys

import pytest

from unrender_cli.backends.exchange import without_prose
from unrender_cli.diffing.shrinker import Candidate, Oracle, Shrinker

SIMPLE = f"cmd:{sys.executable} samples/diff/simple_parser.py"
PRIVATE = re.compile("billing|invoice|summary|append_line|Add a line|secret")


def test_a_difference_is_cut_down_and_still_shows(run):
    case = run("shrink", "samples/diff/agent.jsonl", "--with", SIMPLE).only
    assert len(case["raw"]) < 80
    assert not PRIVATE.search(json.dumps(case))
    assert "call-lost" in run("diff", "--with", SIMPLE, stdin=case).only["kinds"]
    assert not {"error", "warning"} & {
        d["severity"] for d in run("parse", "-o", "record", stdin=case).only["diagnostics"]
    }


def test_chunks_are_cut_down_to_the_split_that_matters(run, command):
    parser = command(
        'pieces = record.get("chunks", [record["raw"]])\n'
        'reply = {"content": "".join(piece.replace("&&", "&") for piece in pieces).replace("&", "&&")}'
    )
    case = run("shrink", "--with", parser, "--chunk", "char", stdin={"raw": "Run make && make test now."}).only
    assert case["chunks"] == ["&", "&"]


def test_a_diagnostic_keeps_the_schema_that_causes_it(run):
    properties = {"depth": {"type": "integer", "description": "secret"}, "verbose": {"type": "string"}}
    record = {
        "raw": "Hm.\n</think>\n\n<tool_call>\n<function=walk>\n<parameter=verbose>\ntrue\n</parameter>\n"
        "<parameter=depth>\nvery deep\n</parameter>\n</function>\n</tool_call>",
        "tools": [{"name": "rest"}, {"name": "walk", "parameters": {"type": "object", "properties": properties}}],
        "prompt": "<|im_start|>user\nMy secret.<|im_end|>\n<|im_start|>assistant\n<think>\n",
    }
    case = run("shrink", "--code", "type-mismatch", stdin=record).only
    [tool] = case["tools"]
    assert list(tool["parameters"]["properties"].values()) == [{"type": "integer"}]
    assert not re.search("secret|walk|depth|verbose", json.dumps(case))
    assert [d["code"] for d in run("parse", "-o", "record", stdin=case).only["diagnostics"]] == ["type-mismatch"]


def test_a_tool_that_must_stay_is_renamed_too(run):
    record = {"raw": '<tool_call>{"name": "walk", "arguments": {}}</tool_call>', "tools": [{"name": "secret_plan"}]}
    case = run("shrink", "--code", "unknown-tool", stdin=record).only
    assert not re.search("secret|walk", json.dumps(case))


def test_the_command_in_a_report_reproduces_it(run):
    report = run("shrink", "samples/diff/agent.jsonl", "--with", SIMPLE, "-o", "markdown").out
    script = re.search(r"```sh\n(.*)\n```", report, re.DOTALL)[1]
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert done.returncode == 1
    assert "call-lost" in done.stdout


def test_a_recorded_parse_gives_an_uncut_report_that_text_cannot_break_out_of(run):
    raw = "Try:\n````\nEOF\n\x1b[2J"
    record = {
        "raw": raw,
        "prompt": "My secret.",
        "tools": [{"name": "secret"}],
        "server_message": {"content": "Other."},
    }
    report = run("shrink", "-o", "markdown", stdin=record).out
    assert "cannot get that reply" in report
    assert "`````text\nTry:\n````\nEOF\n\\x1b[2J\n`````\n" in report
    assert "secret" not in report
    assert run("diff", stdin=run("shrink", stdin=record).only).only["kinds"] == ["text-changed"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--code", "broken-call"), "no generation has broken-call"),
        (("--code", "broken-cal"), "no diagnostic or finding has the code 'broken-cal'; try broken-call"),
        (("--with", "unrender"), "no generation shows a difference"),
        ((), "nothing could be compared"),
    ],
)
def test_nothing_to_shrink_is_an_error(run, flags, cause):
    result = run("shrink", *flags, stdin={"raw": "Hi."})
    assert (result.status, result.out) == (2, "")
    assert cause in result.err


class Matches(Oracle):
    def __init__(self, fault, valid=".*"):
        self.fault, self.valid, self.chars_read = fault, valid, 0

    def shows_fault(self, candidate):
        return bool(re.fullmatch(self.fault, candidate.raw))

    def is_valid(self, candidate):
        self.chars_read += len(candidate.raw)
        return bool(re.fullmatch(self.valid, candidate.raw))


def test_the_shrinker_removes_stretches_that_must_go_together():
    oracle = Matches(r"(\(\w+ \w+\))*\(\w+ !\)(\(\w+ \w+\))*")
    shrinker = Shrinker(Candidate.of(["(one two)" * 9 + "(three !)" + "(four five)" * 9], None), (), oracle)
    shrinker.run()
    assert shrinker.best.raw == "(a !)"


@pytest.mark.parametrize("place", [0, 7_001, 20_000])
def test_a_long_list_is_read_only_a_few_times(place):
    items = [f"(item {number})" for number in range(20_000)]
    items.insert(place, "(fault !)")
    oracle = Matches(".*!.*", valid=r"(\(\w+ [\w!]+\))*")
    shrinker = Shrinker(Candidate.of(["".join(items)], None), (), oracle)
    shrinker.run()
    assert shrinker.best.raw == "(a !)"
    assert oracle.chars_read < 20 * len("".join(items))


def test_an_argument_named_description_is_no_prose():
    schema = {"description": "Private.", "properties": {"description": {"type": "string", "title": "Private"}}}
    assert without_prose(schema) == {"properties": {"description": {"type": "string"}}}


def test_it_does_not_drift_to_another_bug_of_the_same_kind(run, command):
    parser = command(
        'call = json.loads(record["raw"].partition("<tool_call>")[2].partition("</tool_call>")[0] or "{}")\n'
        'is_lost = "%" in record["raw"] or \'"name": \' not in record["raw"] or not call.get("arguments")\n'
        'reply = {"tool_calls": [] if is_lost else [{"function": call}]}'
    )
    raw = '<tool_call>{"name": "save", "arguments": {"text": "up by 5% today", "pin": true}}</tool_call>'
    assert (
        run("shrink", "--with", parser, stdin=raw).only["raw"]
        == '<tool_call>{"name": "a","arguments":{"b":"%"}}</tool_call>'
    )


def test_it_keeps_the_wording_of_an_error(run, command):
    parser = command(
        'text = record["raw"]\n'
        'reply = {"error": f"bad sign at {text.find(\'%\')}" if "%" in text else f"too short: {text!r}"}'
    )
    assert run("shrink", "--with", parser, stdin="It rose by 5% today.").only["raw"] == "%"


def test_an_expected_message_shrinks_with_the_text(run, command):
    parser = command('reply = {"content": record["raw"].replace("%", "")}')
    case = run("shrink", "--with", parser, stdin={"raw": "Up 5% now.", "expected": {"content": "Up 5% now."}}).only
    assert (case["raw"], case["expected"]["content"]) == ("%", "%")


def test_a_finding_of_check_is_cut_down(run):
    tools = [{"name": "walk", "parameters": {"required": ["depth"]}}, {"name": "rest"}]
    record = {"raw": 'A secret.<tool_call>{"name": "walk", "arguments": {"pace": 3}}</tool_call>', "tools": tools}
    case = run("shrink", "--code", "schema-violation", stdin=record).only
    assert not re.search("secret|pace|rest", json.dumps(case))
    assert [found["kind"] for found in run("check", stdin=case).only["findings"]] == ["schema-violation"]


@pytest.mark.parametrize("output", ["markdown", "record"])
@pytest.mark.parametrize("flags", [(), ("--with", SIMPLE, "--budget", "0"), ("--code", "leaked-call")])
def test_what_is_posted_has_its_secrets_masked(run, flags, output):
    text = "</think> password=hunter2 for kim@example.org in /home/kimberly/.env, sk-abcdefghijklmnop1234"
    raw = f'<think></think><tool_call>{{"name": "save", "arguments": {{"text": "{text}"}}}}</tool_call>'
    result = run("shrink", *flags, "-o", output, stdin={"raw": raw, "server_message": {"content": raw}})
    assert result.status == 0
    assert not re.search("hunter2|kim|abcdefgh", result.out)


def test_a_wrong_parser_is_not_a_bug_to_report(run):
    raw = "<tool_call>\n<function=now>\n</function>\n</tool_call>"
    record = {"raw": raw, "server_message": {"content": raw}, "server": {"name": "vllm", "tool_parser": "hermes"}}
    assert "the wrong tool parser" in run("shrink", stdin=record).err
