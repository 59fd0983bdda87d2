"""Calls and results that do not pair up, and an agent in a loop."""

import json

import pytest

from cli.checks.staging import CALL, asks, calls, faults, request, result

ANSWER = {"role": "assistant", "content": "There is none."}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "book_room", "input": {"floor": 3}}]}
BROKEN = {
    "no result": [asks(), calls("a"), asks("Well?")],
    "no result, at the end": [asks(), calls("a", "b"), result("a")],
    "one result of two": [asks(), calls("a", "b"), result("b"), ANSWER, asks()],
    "no call": [asks(), result("a")],
    "no call, after an answer": [asks(), ANSWER, result("a")],
    "another id": [asks(), calls("a"), result("b")],
    "encoded twice": [asks(), calls("a", arguments=json.dumps('{"floor": 3}')), result("a")],
    "no result, in blocks": [asks(), USE, asks("Well?")],
}
SOUND = {
    "paired": [asks(), calls("a"), result("a"), ANSWER, asks()],
    "out of order": [asks(), calls("a", "b"), result("b"), result("a")],
    "no ids": [asks(), calls(None, None), result(None), result(None)],
    "ids on one side": [asks(), calls(None), result("a"), calls("b"), result(None)],
    "one id throughout": [asks(), calls("0", "0"), result("0"), result("0"), calls("0"), result("0")],
    "arguments as an object": [asks(), calls("a", arguments={"floor": 3}), result("a")],
    "blocks": [asks(), USE, asks([{"type": "tool_result", "tool_use_id": "a", "content": "None."}])],
    "the old API": [
        asks(),
        {"role": "assistant", "function_call": {"name": "book_room", "arguments": "{}"}},
        {"role": "function", "name": "book_room", "content": "None."},
    ],
    "a call as text, with its result": [asks(), {"role": "assistant", "content": CALL}, result(None)],
}


@pytest.mark.parametrize("history", BROKEN.values(), ids=BROKEN)
def test_a_broken_history(history):
    assert faults("Sorry.", **request(*history)) == ["broken-history request"]


@pytest.mark.parametrize("history", SOUND.values(), ids=SOUND)
def test_a_sound_history(history):
    assert faults("Sorry.", **request(*history)) == []


def test_a_request_alone_is_checked_too(run):
    for name in ("no result", "no call", "another id", "encoded twice"):
        report = run("check", stdin={"model": "m", "messages": BROKEN[name]}).only
        assert [each["kind"] for each in report["findings"]] == ["broken-history"], name
    rows = [{"messages": [asks(), calls("a")]}] * 5 + [{"messages": SOUND["paired"]}]
    assert run("check", stdin=rows).only["findings"] == []


def rounds(*steps):
    """A history with a call for each floor, and its result."""
    pairs = [(calls(f"c{at}", floor=floor), result(f"c{at}", text)) for at, (floor, text) in enumerate(steps)]
    return [asks(), *(message for pair in pairs for message in pair)]


FULL, WAIT = (3, "No room is free."), (3, '{"state": "pending"}')


@pytest.mark.parametrize(
    ("history", "is_loop"),
    [
        (rounds(*[FULL] * 3), True),
        (rounds((1, "Closed."), *[FULL] * 3), True),
        (rounds(*[FULL, (4, "Closed.")] * 3), True),
        (rounds(*[WAIT] * 10), True),
        (rounds(*[FULL] * 2), False),
        (rounds(*[WAIT] * 5), False),
        (rounds(*[(3, f"{done}% done") for done in range(9)]), False),
        (rounds(*[(floor, "No room is free.") for floor in range(4, 12)]), False),
        (rounds(FULL, (4, "a"), FULL, (5, "b"), FULL, (6, "c")), False),
        ([*rounds(FULL), ANSWER] * 4 + [asks()], False),
    ],
)
def test_an_agent_in_a_loop(history, is_loop):
    assert faults(CALL, **request(*history)) == ["repeated-call model"] * is_loop


@pytest.mark.parametrize(("results", "expected"), [(["Full."] * 4, ["repeated-call"]), ("abcd", [])])
def test_a_loop_in_a_prompt(run, results, expected):
    turn = "<|im_start|>assistant\n{}<|im_end|>\n<|im_start|>user\n<tool_response>\n{}\n</tool_response><|im_end|>\n"
    text = "<|im_start|>user\nA room.<|im_end|>\n" + "".join(turn.format(CALL, each) for each in results)
    for stdin in (text, {"raw": CALL, "prompt": f"{text}<|im_start|>assistant\n"}):
        assert [each["kind"] for each in run("check", stdin=stdin).only["findings"]] == expected


def test_a_cause_stands_before_its_graver_effect():
    history = request(*BROKEN["no result"])
    assert faults(CALL.replace("3", ""), **history) == ["broken-history request", "malformed model"]


def test_a_cut_call_in_the_history_is_the_token_limits_fault():
    history = request(asks(), calls("a", arguments='{"floor'), result("a"))
    refused = {"error": "Failed to parse tool call arguments as JSON: missing closing quote"}
    assert faults("", **history, server_notes=refused) == ["broken-history token limit"]


@pytest.mark.parametrize(("sent_back", "is_noted"), [({}, True), ({"reasoning": "Book it."}, False)])
def test_reasoning_that_the_client_did_not_send_back(sent_back, is_noted, run, saved):
    first = {"server_message": calls("a") | {"reasoning_content": "Book it."}, "raw": None, **request()}
    second = {"raw": "Done.", **request(asks(), calls("a") | sent_back, result("a"))}
    later = {"raw": "Done.", **request(asks(), calls("a"), result("a"), asks())}
    report = run("check", saved("turns.jsonl", first, second, later)).only
    assert [(each["kind"], each["count"]) for each in report["findings"]] == [("reasoning-not-sent-back", 1)] * is_noted
