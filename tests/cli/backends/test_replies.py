import pytest

from unrender_cli.backends.replies import deltas_of, flaws_in
from unrender_cli.backends.requests import Api, ClientRequest
from unrender_cli.core.message_builder import client_message


def part(index, id=None, name=None):
    return {"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": "{}"}}]}


@pytest.mark.parametrize(
    ("deltas", "kinds"),
    [
        ([part(0, "a", "f"), part(0), part(1, "b", "f"), {"finish_reason": "tool_calls"}], []),
        ([part(0, "a", "f"), part(0, "a", "f"), {"finish_reason": "length"}], []),
        ([part(1, "a", "f")], ["bad-index"]),
        ([part(None, "a", "f")], ["bad-index"]),
        ([part(0, "a", "f"), part(0, "b", "f")], ["bad-index", "bad-id"]),
        ([{"tool_calls": [{"function": {"index": 0, "name": "f"}}] * 2}], ["bad-index"]),
        ([part(0, None, "f")], ["bad-id"]),
        ([part(0, "a", "f"), part(0, "b")], ["bad-id"]),
        ([part(0, "a", "f"), part(1, "a", "g")], ["bad-id"]),
        ([part(0, "a", "f"), {"finish_reason": "stop"}], ["bad-finish"]),
        ([{"content": "Hi.", "finish_reason": "tool_calls"}], ["bad-finish"]),
    ],
)
def test_flaws_that_the_message_does_not_show(deltas, kinds):
    assert [flaw.kind for flaw in flaws_in(deltas)] == kinds


def test_a_responses_stream_is_judged_by_its_deltas():
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hello."}]}
    events = [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_text.delta", "delta": "Hel"},
        {"type": "response.completed", "response": {"id": "r", "status": "completed", "output": [item]}},
    ]
    deltas, error = deltas_of(Api.RESPONSES, events)
    assert (client_message(deltas).content, error) == ("Hel", None)


@pytest.mark.parametrize(
    ("body", "api", "thinking"),
    [
        ({"messages": []}, None, None),
        ({"messages": [], "max_tokens": 9, "reasoning_effort": "none"}, Api.CHAT, False),
        ({"input": "Hi.", "reasoning": {"effort": "low"}}, Api.RESPONSES, True),
        (
            {"tools": [{"name": "f", "input_schema": {"type": "object"}}], "thinking": {"type": "disabled"}},
            Api.ANTHROPIC,
            False,
        ),
        ({"messages": [], "think": True}, Api.OLLAMA, True),
    ],
)
def test_a_request_shows_its_api_and_its_thinking_switch(body, api, thinking):
    request = ClientRequest.read(body)
    assert (request.api, request.thinking) == (api, thinking)


@pytest.mark.parametrize("api", [None, *Api])
def test_a_history_keeps_its_roles_and_calls_in_every_api_and_loses_its_words(api):
    call = {"id": "c1", "function": {"name": "save", "arguments": '{"text": "private"}'}}
    messages = [
        {"role": "user", "content": "private"},
        {"role": "assistant", "content": "private", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "private"},
    ]
    request = ClientRequest.read({"messages": messages})._replace(api=api)
    assert [message["role"] for message in request.history] == ["assistant", "tool"]
    assert "private" not in str(request.to_body())
    assert ClientRequest.read(request.to_body()) == request
