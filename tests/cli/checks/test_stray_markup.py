"""Markers in a reply where none belong."""

import json

import pytest

from cli.checks.staging import CALL, TOOLS, asks, call, calls, faults, findings, request, result, sent


def named(name):
    return {"server_message": {"content": None, "tool_calls": [{"function": {"name": name, "arguments": "{}"}}]}}


def with_value(value):
    return sent(json.dumps({"floor": value}))


RAN_ON = "Done.<|im_end|>\n<|im_start|>user\nThanks"
STRAY = {
    "a channel in a name": (
        None,
        {"tools": TOOLS, **named("book_room<|channel|>json")},
        ["leaked-markup server"],
    ),
    "delimiters round a value": (None, with_value('<|"|>top<|"|>'), ["leaked-markup server"]),
    "a closer after a value": (None, with_value("top</arg_value>"), ["leaked-markup server"]),
    "a value that is XML": (None, with_value('<parameter name="a">1</parameter>'), []),
    "a value that names a closer": (None, with_value("grep </arg_value>"), []),
    "arguments twice": (None, sent('{"floor": 3}{"floor": 3}'), ["broken-stream server"]),
    "an end token": (None, sent(content="Done.<|im_end|>"), ["leaked-markup server"]),
    "a next turn in a reply": (None, {"finish": "length", **sent(content=RAN_ON)}, ["missed-stop server"]),
    "a next turn after a call": (CALL + RAN_ON, {}, ["missed-stop server"]),
    "a quoted turn": (f"ChatML is:\n```\n{RAN_ON}\n```\nThat is all.", {}, []),
    "a turn in a value": (call(json.dumps({"floor": RAN_ON})), {}, []),
}


@pytest.mark.parametrize(("raw", "known", "expected"), STRAY.values(), ids=STRAY)
def test_markup_where_none_belongs(raw, known, expected):
    assert faults(raw, **known) == expected


def test_the_fix_for_a_missed_stop_names_the_token():
    assert [finding.fix for finding in findings(RAN_ON)] == ['"stop": ["<|im_end|>"]']


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<tool_response>\nRoom 12 is booked.", ["invented-result model"]),
        (f"{CALL}\n<tool_response>\nRoom 12 is booked.\n</tool_response>", ["invented-result model"]),
        ("A result comes in `<tool_response>` tags.", []),
        ("Like this:\n```\n<tool_response>\nok\n</tool_response>\n```\nThat is all.", []),
    ],
)
def test_a_result_that_the_model_wrote_itself(text, expected):
    assert faults(text, tools=TOOLS, finish="stop") == expected


@pytest.mark.parametrize(("written", "severity"), [("No room is free.", "warning"), ("Room 12 is free.", "error")])
def test_a_copy_of_a_real_result_is_less_severe_than_an_invented_result(written, severity):
    history = request(asks(), calls("c1"), result("c1", "No room is free."))
    [found] = findings(f"<tool_response>\n{written}\n</tool_response>", finish="stop", **history)
    assert (found.fault.kind, found.fault.severity) == ("invented-result", severity)
