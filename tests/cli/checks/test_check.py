"""The outputs, the options and the statuses of `check`."""

import json
import signal
from pathlib import Path

import pytest

from cli.checks.staging import CALL, CUT, TOOLS, XML_CALL, asks, call, calls, result

SAMPLES = Path(__file__).parents[3] / "samples"
SOUND, WARNED = {"id": "sound", "raw": CALL}, {"id": "warned", "raw": call("{}"), "tools": TOOLS}
FAILED = {"id": "failed", "raw": CUT, "finish": "length"}
BATCH = [SOUND, {"id": "answer", "raw": "Hi."}, WARNED, FAILED]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("", 1),
        ("--fail-on never", 0),
        ("--fail-on error", 1),
        ("--fail-on error --ignore cut-off", 0),
        ("--ignore cut-off --ignore schema-violation", 0),
        ("--max-rate 0.5", 0),
        ("--max-rate 0.49", 1),
        ("--max-rate 0.25 --fail-on error", 0),
        ("--ignore cutoff", 2),
        ("--finding any -o json", 2),
    ],
)
def test_gating(run, options, status):
    assert run("check", *options.split(), stdin=BATCH).status == status


def test_nothing_to_check_is_status_2(run):
    done = run("check", "--fail-on", "never", SAMPLES / "logs/llamacpp-quiet.log")
    assert (done.status, done.only["verdict"].startswith("Nothing was checked")) == (2, True)
    assert "--verbose" in done.only["not_checked"][0]


def test_no_faults_is_said_only_of_what_was_looked_at(run):
    report = run("check", stdin=CALL).only
    assert report["verdict"] == "No faults in the text of 1 generation."
    assert "--tools" in report["not_checked"][0]
    assert "--tools" not in str(run("check", stdin=SOUND | {"tools": TOOLS}).only["not_checked"])


def test_records_keep_their_columns_and_can_be_checked_again(run):
    done = run("check", "-o", "record", stdin=[{"text": CALL, "split": "train"}, {"text": CUT, "split": "test"}])
    shown = [(each["split"], [finding["kind"] for finding in each["findings"]]) for each in done.lines]
    assert (done.status, shown) == (1, [("train", []), ("test", ["cut-off"])])
    again = run("check", "-o", "record", stdin=done.out).lines
    assert [(each["split"], [finding["kind"] for finding in each["findings"]]) for each in again] == shown


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ("-o lines", ["sound", "answer", "warned", "failed"]),
        ("--finding none", ["sound", "answer"]),
        ("--finding cut-off", ["failed"]),
        ("--called book_room --finding any", ["warned"]),
    ],
)
def test_a_line_for_each_generation(run, options, ids):
    assert [line.split()[0].strip("[]") for line in run("check", *options.split(), stdin=BATCH).out.splitlines()] == ids


def test_the_conversation_before_a_turn(run):
    record = SOUND | {"request": {"messages": [asks(), calls("a"), result("a", "Full.\x1b[2J")]}}
    assert run("check", "-o", "conversation", stdin=record).out.splitlines()[:3] == [
        "user       A room, please.",
        'assistant  book_room({"floor": 3})',
        "tool       Full.\\x1b[2J",
    ]


def test_a_template_hides_no_finding(run):
    record = {"raw": XML_CALL, "server_message": {"content": XML_CALL}}
    report = run("check", "--template", SAMPLES / "templates/acme.jinja", stdin=record).only
    assert "leaked-call" in [each["kind"] for each in report["findings"]]


def test_one_incident_fits_one_screen_and_ends_in_the_fix(screen):
    lines = screen("check", stdin=(SAMPLES / "check/vllm.log").read_text()).splitlines()
    assert len(lines) < 24
    assert "    --enable-auto-tool-choice --tool-call-parser qwen3_coder" in lines[-3:]
    assert any(line.startswith("✗ ") for line in lines[-7:])


def test_on_a_live_log_a_finding_appears_as_it_happens(start):
    process = start("check")
    process.stdin.write(json.dumps(FAILED).encode() + b"\n")
    assert process.stderr.readline().startswith(b"<stdin>:1: error[cut-off]: [failed]")
    process.send_signal(signal.SIGINT)
    assert (json.loads(process.stdout.read())["faulty"], process.wait()) == (1, 130)


def test_names_that_differ_only_in_invalid_bytes_are_counted_as_one(run):
    calls = (b'<tool_call>{"name": "f%c", "arguments": {}}</tool_call>' % byte for byte in (0xFE, 0xFF))
    assert run("check", stdin=b"".join(calls)).only["tools"] == {"f\ufffd": 2}


def chat(*messages, **columns):
    return {"messages": [asks(), *messages], **columns}


def test_cleaning_keeps_each_sound_conversation_as_it_was(run):
    answer = {"role": "assistant", "content": "No room is free."}
    turns = [{"from": "human", "value": "A room, please."}, {"from": "gpt", "value": CALL}]
    rendered = "<|im_start|>user\nA room.<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>\n"
    sound = [
        chat(calls("a"), result("a"), answer, split="train", id=7),
        chat(),
        {"conversations": turns, "source": "desk"},
        {"text": rendered.format(CALL), "weight": 0.5},
    ]
    faulty = [
        chat(answer, asks(), calls("a", arguments='{"floor": '), result("a"), answer),
        chat(answer, result("b")),
        {"conversations": [*turns, turns[0], {"from": "gpt", "value": CUT}]},
        {"text": rendered.format(CUT)},
    ]
    rows = [row for pair in zip(faulty, sound, strict=True) for row in pair]
    kept = run("check", "-o", "record", "--finding", "none", "--fail-on", "never", stdin=rows)
    assert kept.lines == [row | {"findings": []} for row in sound]
    assert run("check", "-o", "record", stdin=kept.out).lines == kept.lines
    dropped = run("check", "-o", "record", "--finding", "any", stdin=rows).lines
    assert [row | {"findings": None} for row in dropped] == [row | {"findings": None} for row in faulty]
    assert all(row["findings"] for row in dropped)


def test_a_rows_own_findings_are_kept(run):
    [row] = run("check", "-o", "record", stdin=chat(findings="none so far")).lines
    assert (row["findings"], row["columns"]) == ([], {"findings": "none so far"})


def test_a_conversation_lists_each_message_once(run):
    rounds = [message for id in "abcde" for message in (calls(id, floor=ord(id)), result(id, f"Result {id}."))]
    shown = run("check", "-o", "conversation", stdin=chat(*rounds)).out
    assert [shown.count(text) for text in ("A room, please.", "Result a.", "Result d.")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("text", "options", "outcome", "status"),
    [
        ("Error: no such service: llm", [], "inconclusive", 2),
        ("The room is free.", ["--input", "text"], "clean", 0),
        ("The room is free.", ["-f", "hermes"], "clean", 0),
        ("<think>Easy.</think>The room is free.", [], "clean", 0),
        ('{"raw": "The room is free."}', [], "clean", 0),
        ('{"raw": "The room is free."}\n{"raw": 3}', [], "inconclusive", 2),
        (CUT, [], "faulty", 1),
    ],
)
def test_only_what_was_understood_is_clean(text, options, outcome, status, run):
    done = run("check", *options, stdin=text)
    assert (done.only["outcome"], done.status) == (outcome, status)
    assert ("No faults" in done.only["verdict"]) == (outcome == "clean")
