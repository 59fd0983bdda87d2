"""Token counts are read from every API, and kept in records."""

import pytest

CHAT = {"object": "chat.completion", "choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}
TEXT = [{"type": "text", "text": "Hi"}]


@pytest.mark.parametrize(
    "body",
    [
        CHAT | {"usage": {"prompt_tokens": 30, "completion_tokens": 2}},
        {"object": "response", "status": "completed", "usage": {"input_tokens": 30, "output_tokens": 2}},
        {
            "type": "message",
            "content": TEXT,
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 1, "cache_read_input_tokens": 29, "output_tokens": 2},
        },
        {"model": "m", "done": True, "message": {"content": "Hi"}, "prompt_eval_count": 30, "eval_count": 2},
    ],
)
def test_counts_are_saved_and_read_back(body, run):
    record = run("parse", "-o", "record", stdin=body).only
    assert record["usage"] == {"prompt_tokens": 30, "completion_tokens": 2}
    assert run("parse", "-o", "record", stdin=record).only["usage"] == record["usage"]


def test_a_users_own_usage_column_is_passed_on_whole(run):
    own = {"prompt_tokens": 30, "cost": 0.5}
    assert run("parse", "-o", "record", stdin={"raw": "Hi", "usage": own}).only["usage"] == own


def test_a_response_that_says_completed_at_its_limit_was_cut(run):
    body = {"object": "response", "status": "completed", "max_output_tokens": 16, "usage": {"output_tokens": 16}}
    assert run("parse", "-o", "record", stdin=body).only["finish_reason"] == "length"


def test_the_count_of_several_choices_is_no_single_choices_count(run):
    choices = [CHAT["choices"][0] | {"index": index} for index in (0, 1)]
    body = CHAT | {"choices": choices, "usage": {"prompt_tokens": 30, "completion_tokens": 4}}
    assert run("parse", "-o", "record", stdin=body).out.count('"usage":{"prompt_tokens":30}') == 2
