import pytest

import unrender
from unrender.message import Call, Message
from unrender.read_back import describe_change, read_back

HERMES = unrender.get_format("hermes")
TEXT = '<think>\nHm.\n</think>\n\nYes.\n<tool_call>\n{"name": "f", "arguments": {"a": 1.5}}\n</tool_call>'


def differences(message, **options):
    return [(found.path, found.left, found.right) for found in read_back(message, TEXT, HERMES, **options).differences]


def test_ids_spacing_and_whitespace_around_texts_do_not_count():
    assert differences(Message(" Yes.\n", "\nHm.", (Call("f", '{"a":1.5}', "id-1"),))) == []


def test_what_was_written_is_on_the_left():
    assert differences(Message("No.", "Hm.", (Call.of("f", {"a": "1.5"}),))) == [
        ("tool_calls[0].arguments.a", '"1.5"', "1.5"),
        ("content", "No.", "Yes."),
    ]


def test_digits_count_only_on_request():
    message = Message("Yes.", "Hm.", (Call("f", '{"a": 1.50}'),))
    assert differences(message) == []
    assert differences(message, same_digits=True) == [("tool_calls[0].arguments.a", "1.50", "1.5")]


@pytest.mark.parametrize(
    ("written", "parsed", "words"),
    [
        ("a", None, "it would be lost"),
        (None, "b", "it would be read as b"),
        ("x" * 99 + "a", "x" * 99 + "b", f"…{'x' * 20}a would be read as …{'x' * 20}b"),
    ],
)
def test_a_change_is_shown_where_it_begins(written, parsed, words):
    assert describe_change(written, parsed) == words
