"""What holds for any value and any reply, on seeded random ones."""

import json
import pprint
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

import unrender
from cli.generations import server_message
from unrender_cli.core.generation import Generation, Source
from unrender_cli.inputs.pasted.literals import is_partial, read_literal
from unrender_cli.inputs.readings import read_whole

PIECES = [*"{}[](),:='\"\\\n #`é🚆", "...", "//", "role='user'", "<think>", "</tool_call>", "data: ", "Error: ", "word"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "b c", "text"]), inner),
    max_leaves=8,
)
PRINTERS = st.sampled_from([repr, json.dumps, lambda value: json.dumps(value, indent=2), pprint.pformat])
seeded = settings(derandomize=True, max_examples=150, deadline=None)


def generations(text, file="a"):
    return [item for item in read_whole(text, Source(file, 1)) if isinstance(item, Generation)]


@seeded
@given(VALUES, PRINTERS)
def test_a_printed_value_is_read_back(value, printer):
    text = printer({"value": value})
    read, end = read_literal(f"{text}\nand so on")
    assert (read, end, is_partial(read)) == ({"value": value}, len(text), False)


@seeded
@given(VALUES, PRINTERS, st.floats(0, 1, exclude_max=True))
def test_a_value_that_is_cut_anywhere_says_so(value, printer, share):
    text = printer({"value": value})
    assert is_partial(read_literal(text[: max(1, int(len(text) * share))])[0])


@seeded
@given(TEXTS.filter(bool), st.sampled_from(["{}", "Output:\n{}", "## Seen\n\nIt says:\n\n```\n{}\n```\n\nWhy?"]))
def test_a_printed_reply_keeps_its_text(content, setting):
    printed = f"Choice(finish_reason='stop', message=Message(content={content!r}, role='assistant'))"
    [generation] = generations(setting.format(printed), "a.md")
    assert server_message(generation)["content"] == content


@seeded
@given(TEXTS, PRINTERS, st.sampled_from(["```json\n{}\n```", "{}", "`{}`", "> {}"]))
def test_an_answer_with_prose_round_a_reply_is_unchanged(content, printer, quoting):
    shown = quoting.format(printer({"choices": [{"message": {"role": "assistant", "content": content}}]}))
    answer = f"The server sends back an object of this kind:\n\n{shown}\n\nThe text is in its first choice."
    assert [generation.raw for generation in generations(answer)] == [answer]


def test_strings_that_run_on_are_not_parsed_over_and_over():
    text = """['{"name":'' "f",', ' "a" ' "g",', ' l>', '</tool_call>']\n""" * 30
    with patch.object(unrender, "parse", wraps=unrender.parse) as parse:
        generations(text, "a.md")
    assert 0 < sum(len(call.args[0]) for call in parse.call_args_list) < 100 * len(text)
