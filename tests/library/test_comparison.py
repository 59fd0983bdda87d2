import pytest

from unrender.comparison import Difference, Kind, compare
from unrender.message import Message

MARKERS = ("<tool_call>", "</tool_call>", "<think>", "</think>")


def message(*calls, content=None, reasoning=None):
    tool_calls = [{"id": f"id{id(calls)}", "function": {"name": name, "arguments": text}} for name, text in calls]
    return Message.read({"content": content, "reasoning_content": reasoning, "tool_calls": tool_calls})


def kinds(left, right, **options):
    return [difference.kind for difference in compare(left, right, markers=MARKERS, **options)]


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ('{"a": 1, "b": "é"}', '{"b":"\\u00e9","a":1.0}', []),
        ('{"a": 1}', {"a": 1}, []),
        ("{}", "", []),
        ('{"a": 1}', '{"a": true}', [Kind.TYPE_CHANGED]),
        ('{"a": [7]}', '{"a": ["7"]}', [Kind.TYPE_CHANGED]),
        ('{"a": " x"}', '{"a": "x"}', [Kind.VALUE_CHANGED]),
        ('{"a": null}', "{}", [Kind.VALUE_CHANGED]),
        ('{"a": 12345678901234567890123}', '{"a": 1.2345678901234568e22}', [Kind.VALUE_CHANGED]),
        ('{"a": 1}', '{"a": 1', [Kind.INVALID_JSON]),
        ('{"a": 1}', '{"a": NaN}', [Kind.INVALID_JSON]),
        ('{"a": 1}', "[" * 100_000, [Kind.INVALID_JSON]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_arguments_are_compared_as_json(left, right, expected):
    assert kinds(message(("f", left)), message(("f", right))) == expected


def test_a_difference_names_its_place():
    left, right = message(("f", '{"a": {"b": [1, 2]}}')), message(("f", '{"a": {"b": [1, 3]}}'))
    assert compare(left, right) == [Difference(Kind.VALUE_CHANGED, "tool_calls[0].arguments.a.b[1]", "2", "3")]


def test_a_lost_call_does_not_shift_the_others():
    calls = [("f", '{"n": 1}'), ("f", '{"n": 2}'), ("f", '{"n": 3}')]
    assert compare(message(*calls), message(*calls[1:])) == [
        Difference(Kind.CALL_LOST, "tool_calls[0]", 'f({"n": 1})', None)
    ]
    assert kinds(message(*calls[1:]), message(*calls)) == [Kind.CALL_INVENTED]


def test_equal_calls_in_other_spellings_keep_their_order():
    assert kinds(message(("f", '{"n": 1}'), ("f", '{"n": 1.0}')), message(("f", '{"n": 1.0}'), ("f", '{"n": 1}'))) == []


def test_names_and_order():
    assert kinds(message(("f", '{"n": 1}')), message(("f[ID]", '{"n":1}'))) == [Kind.NAME_CHANGED]
    assert kinds(message(("f", "{}"), ("g", "{}")), message(("g", "{}"), ("f", "{}"))) == [Kind.ORDER_CHANGED]


def test_a_leaked_call_in_either_direction():
    parsed, leaked = message(("ping", "{}")), message(content='<tool_call>{"name": "ping"}</tool_call>')
    assert kinds(parsed, leaked) == [Kind.CALL_LOST, Kind.MARKUP_LEAKED]
    assert kinds(leaked, parsed) == [Kind.CALL_RECOVERED, Kind.MARKUP_LEAKED]
    assert compare(leaked, parsed, markers=MARKERS)[1].side == "left"


def test_a_call_with_broken_arguments_is_not_recovered():
    leaked, cut = Message("<call>ping</call>"), message(("ping", '{"host": "a'))
    assert kinds(leaked, cut)[0] is Kind.INVALID_JSON


def test_texts():
    assert kinds(message(content=""), Message()) == []
    assert kinds(message(content="Hi."), message(content="\nHi.\n")) == [Kind.WHITESPACE]
    assert kinds(message(content="Hi."), message(content="Ho.")) == [Kind.TEXT_CHANGED]
    moved = kinds(message(reasoning="Hm.", content="Hi."), message(content="Hm.</think>\nHi."))
    assert moved == [Kind.REASONING_MOVED] * 2


def test_only_the_given_fields_count():
    left, right = message(("f", '{"n": 1}'), reasoning="Hm."), message(("f", "0xc000123"))
    assert kinds(left, right, fields=("content", "tool_calls")) == []
    assert kinds(left, message(), fields=("content",)) == []


@pytest.mark.parametrize(
    ("left", "right", "is_same"), [("0.12345678901234567890", "0.12345678901234568", False), ("1.50", "15e-1", True)]
)
def test_numbers_are_compared_by_their_digits(left, right, is_same):
    old, new = (message(("pay", f'{{"sum": {n}}}')) for n in (left, right))
    assert [found.kind for found in compare(old, new)] == ([] if is_same else [Kind.VALUE_CHANGED])
