import pytest

from cli.generations import generation_of
from unrender_cli.core.options import Options
from unrender_cli.parsing.pipeline import Pipeline

CALL = '<tool_call>\n{"name": "book_room", "arguments": {"floor": 3}}\n</tool_call>'


def normalized(finish=None, calls=(), **texts):
    sent = [{"id": f"c{n}", "function": {"name": "book_room", "arguments": text}} for n, text in enumerate(calls)]
    message = {"role": "assistant", "content": "", "tool_calls": sent, **texts}
    return Pipeline(Options()).parse(generation_of(None, finish=finish, server_message=message))


def arguments(result):
    return [call["function"]["arguments"] for call in result.message.get("tool_calls", [])]


def codes(result):
    return [diagnostic.code for diagnostic in result.diagnostics]


def test_a_sound_parse_keeps_its_ids_digits_and_whitespace():
    result = normalized(calls=['{"floor":3.10}', ""], content="\nOne moment.\n", reasoning_content="")
    assert result.message == {
        "role": "assistant",
        "content": "\nOne moment.\n",
        "tool_calls": [
            {"id": "c0", "type": "function", "function": {"name": "book_room", "arguments": '{"floor":3.10}'}},
            {"id": "c1", "type": "function", "function": {"name": "book_room", "arguments": "{}"}},
        ],
    }
    assert (result.finish_reason, codes(result)) == ("tool_calls", [])


@pytest.mark.parametrize("field", ["content", "reasoning_content"])
def test_a_leaked_call_is_recovered(field):
    result = normalized("stop", **{field: f"On it.\n{CALL}"})
    assert (result.message[field], arguments(result)) == ("On it.", ['{"floor": 3}'])
    assert (result.finish_reason, codes(result)) == ("tool_calls", ["leaked-markup"])


def test_a_call_in_reasoning_that_an_answer_follows_stays_reasoning():
    result = normalized("stop", reasoning_content=CALL, content="No need.")
    assert (result.message["reasoning_content"], arguments(result)) == (CALL, [])


def test_leaked_reasoning_goes_to_its_field():
    result = normalized(content="Short.\n</think>\n\nYes.")
    assert result.message == {"role": "assistant", "content": "Yes.", "reasoning_content": "Short."}


def test_an_answer_may_mention_a_think_tag_once_the_reasoning_is_out():
    result = normalized(content="It ends with </think>.", reasoning_content="Short.")
    assert (result.message["content"], codes(result)) == ("It ends with </think>.", [])


def test_reasoning_that_the_server_left_too_early_is_joined_again():
    result = normalized(content=", I think.\n</think>\n\nYes.", reasoning_content="Short")
    assert result.message == {"role": "assistant", "content": "Yes.", "reasoning_content": "Short, I think."}
    assert codes(result) == ["leaked-markup"]


def test_a_call_that_was_both_parsed_and_leaked_comes_once():
    result = normalized(calls=['{"floor":3}'], content=CALL)
    assert (result.message["content"], arguments(result)) == (None, ['{"floor":3}'])


@pytest.mark.parametrize(("cut", "finish"), [('{"floor', "length"), ('{"floor": 3', None), ("", "length")])
def test_a_cut_off_call_is_never_returned(cut, finish):
    result = normalized(finish, calls=['{"floor": 1}', cut])
    assert (arguments(result), result.finish_reason, codes(result)) == (['{"floor": 1}'], "length", ["cut-off-call"])
    assert result.diagnostics[0].text == cut


def test_arguments_are_repaired_as_in_raw_text():
    result = normalized(calls=["{'quiet': True}"])
    assert (arguments(result), codes(result)) == (['{"quiet": true}'], ["repaired-value"])


@pytest.mark.parametrize("broken", ["[3]", "floor three", '{"floor": 3}{"floor": 4}'])
def test_arguments_that_are_no_object_are_kept_in_an_error(broken):
    result = normalized("stop", calls=[broken])
    assert (arguments(result), codes(result), result.diagnostics[0].text) == ([], ["broken-call"], broken)
