"""What the prompt and its count of tokens show."""

import pytest

from cli.checks.staging import CALL, asks, faults, findings, request

LONG = "Please find a quiet room on a high floor for the two of us. " * 100  # 1,300 words.
MANY_TOOLS = [
    {"type": "function", "function": {"name": f"tool_{number}", "description": "Does one small thing for a guest."}}
    for number in range(10)
]


def counted(prompt_tokens, *messages, **fields):
    return {**request(*messages, **fields), "usage": {"prompt_tokens": prompt_tokens}, "finish": "stop"}


@pytest.mark.parametrize("count", [256, 700, 1024])
def test_a_count_below_the_number_of_words_is_a_cut_prompt(count):
    assert faults("Hello.", **counted(count, asks(LONG))) == ["prompt-truncated server"]


@pytest.mark.parametrize("count", [0, 1, 1350, 2048])
def test_a_plausible_or_missing_count_is_no_fault(count):
    assert faults("Hello.", **counted(count, asks(LONG))) == []


@pytest.mark.parametrize(
    "text",
    ["=" * 9000, " " * 9000 + "a", "internationalization " * 60, "请为我们找一个安静的房间。" * 20, "1234567890" * 20],
)
def test_text_that_needs_few_tokens_is_not_taken_for_cut(text):
    assert faults("Hello.", **counted(150, asks(text))) == []


def test_earlier_turns_of_the_assistant_may_be_shortened():
    earlier = {"role": "assistant", "content": f"<think>{LONG}</think>Yes."}
    assert faults("Hello.", **counted(90, asks(), earlier, asks())) == []


def test_a_count_that_cannot_hold_the_tools():
    assert faults("I cannot.", **counted(35, tools=MANY_TOOLS)) == ["tools-not-in-prompt template"]
    assert faults("I cannot.", **counted(400, tools=MANY_TOOLS)) == []
    assert faults("I cannot.", **counted(35, tools=MANY_TOOLS, tool_choice="none")) == []


@pytest.mark.parametrize("key", ["max_tokens", "max_completion_tokens", "max_output_tokens"])
def test_a_reply_that_reached_the_limit_was_ended_by_it(key, run):
    def check(count):
        record = {"raw": CALL[:50], "finish": "stop", "usage": {"completion_tokens": count}, **request(**{key: 20})}
        return run("check", stdin=record).only["findings"][0]["side"]

    assert (check(20), check(19)) == ("token limit", "model")


def test_the_fix_for_a_cut_prompt_has_room_for_the_request():
    from unrender_cli.core.servers import Server

    [found] = findings("Hello.", server=Server("llamacpp"), **counted(256, asks(LONG * 4)))
    assert int(found.fix.split()[-1]) > 4 * 1300
