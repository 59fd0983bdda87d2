"""A request's tools and its `tool_choice`."""

import json

import pytest

from cli.checks.staging import CALL, TOOLS, faults, findings, request, sent
from unrender_cli.core.servers import Server

NAMED = {"type": "function", "function": {"name": "order_tea"}}


@pytest.mark.parametrize(
    ("choice", "raw", "reply", "expected"),
    [
        ("none", CALL, sent(content=CALL), ["tool-choice request"]),
        ("none", CALL, sent('{"floor": 3}'), ["tool-choice server"]),
        ("none", "No.", sent(content="No."), []),
        ("required", "No.", sent(content="No."), ["tool-choice server"]),
        ({"type": "any"}, None, sent(content="No."), ["tool-choice server"]),
        ("required", CALL, sent('{"floor": 3}'), []),
        (NAMED, CALL, sent('{"floor": 3}'), ["tool-choice server"]),
        ({"type": "tool", "name": "book_room"}, '{"floor": 3}', sent('{"floor": 3}'), []),
        ("auto", "No.", sent(content="No."), []),
    ],
)
def test_tool_choice(choice, raw, reply, expected):
    assert faults(raw, finish="stop", **request(tool_choice=choice), **reply) == expected


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("<|user|>A room, please.<|assistant|>", ["tools-not-in-prompt template"]),
        (f"<|system|>{json.dumps(TOOLS)}<|user|>A room, please.<|assistant|>", []),
        ("<|assistant|>", []),
    ],
)
def test_tools_that_never_reached_the_prompt(prompt, expected):
    assert faults("I have no way to book rooms.", prompt=prompt, finish="stop", **request()) == expected


def test_a_server_without_a_parser_is_faulted_only_if_tools_were_offered():
    server = Server("sglang", model="Qwen/Qwen2.5-7B", tool_parser="")
    assert [each.fix for each in findings(CALL, server=server, **request())] == ["--tool-call-parser qwen"]
    assert faults(CALL, server=server) == []
