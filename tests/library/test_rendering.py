import json

import pytest

import unrender
from unrender.errors import RenderError
from unrender.rendering import render


def message(*calls, content=None, reasoning=None):
    """Each call is a name and its arguments, as an object or as JSON text."""
    tool_calls = [{"function": {"name": name, "arguments": arguments}} for name, arguments in calls]
    return {"role": "assistant", "content": content, "reasoning_content": reasoning, "tool_calls": tool_calls}


BOOK = ("book", {"to": "Voss", "Legs": [1, None], "night": True})
WAIT = ("wait", {})


@pytest.mark.parametrize(
    ("format", "given", "text"),
    [
        (
            "hermes",
            message(WAIT, WAIT, reasoning="Hm."),
            '<think>\nHm.\n</think>\n\n<tool_call>\n{"name": "wait", "arguments": {}}\n</tool_call>\n'
            '<tool_call>\n{"name": "wait", "arguments": {}}\n</tool_call>',
        ),
        (
            "qwen3_coder",
            message(BOOK, content="Yes."),
            "Yes.\n\n<tool_call>\n<function=book>\n<parameter=to>\nVoss\n</parameter>\n<parameter=Legs>\n[1, null]\n"
            "</parameter>\n<parameter=night>\nTrue\n</parameter>\n</function>\n</tool_call>",
        ),
        (
            "gemma4",
            message(BOOK, content="Yes."),
            '<|tool_call>call:book{Legs:[1,None],night:true,to:<|"|>Voss<|"|>}<tool_call|>Yes.',
        ),
        (
            "lfm2",
            message(("f", {"a": "x\ny", "b": [True], "c": {"d": True}})),
            "<|tool_call_start|>[f(a='x\ny', b=[True], c={\"d\": true})]<|tool_call_end|>",
        ),
        (
            "granite",
            message(("f", {"a": [1]})),
            '<|tool_call|>[\n    {\n        "name": "f",\n        "arguments": {\n            "a": [\n'
            "                1\n            ]\n        }\n    }\n]",
        ),
        (
            "openai",
            message(WAIT, WAIT, content="Yes."),
            "<|channel|>commentary<|message|>Yes.<|end|>"
            "<|start|>assistant to=functions.wait<|channel|>commentary json<|message|>{}<|call|>"
            "<|start|>assistant to=functions.wait<|channel|>commentary json<|message|>{}",
        ),
        (
            "minicpm5",
            message(("f", {"a": "1 < 2"})),
            '<function name="f"><param name="a"><![CDATA[1 < 2]]></param></function>',
        ),
    ],
)
def test_a_message_is_written_as_the_template_writes_it(format, given, text):
    assert render(given, format) == text


@pytest.mark.parametrize("format", [f for f in unrender.all_formats() if f.spec.calls], ids=str)
def test_numbers_keep_their_digits(format):
    arguments = '{"a": 1.50, "b": 1E3, "c": 123456789012345678901234567890}'
    [call] = unrender.parse(render(message(("f", arguments)), format), format).message["tool_calls"]
    assert json.loads(call["function"]["arguments"], parse_float=str) == json.loads(arguments, parse_float=str)


def test_reasoning_that_the_prompt_opened_has_no_opener():
    assert render(message(reasoning="Hm.", content="Yes."), "glm47", prompt="<|assistant|><think>") == "Hm.</think>Yes."


def test_an_id_that_holds_the_name_is_kept_only_if_it_fits():
    def written(id):
        return render({"tool_calls": [{"id": id, "function": {"name": "f", "arguments": "{}"}}]}, "kimi_k2")

    assert "functions.f:7" in written("functions.f:7")
    assert "functions.f:0" in written("call_abc")


def test_a_string_is_escaped_where_the_templates_way_would_change_it():
    text = render(message(("f", {"a": "x', b='y"})), "lfm2")
    assert text == """<|tool_call_start|>[f(a="x', b='y")]<|tool_call_end|>"""


@pytest.mark.parametrize(
    ("format", "given", "reason"),
    [
        ("glm47", message(WAIT, ("f", {"a": "x</arg_value><arg_key>b</arg_key><arg_value>y"})), "argument `a` of f"),
        ("gemma4", message(("f", {"a": 'x<|"|>,b:<|"|>y'})), "argument `a` of f"),
        ("hermes", message(reasoning="a\n</think>\n\nb", content="c"), "this reasoning"),
        ("hermes", message(content='<tool_call>{"name": "f", "arguments": {}}</tool_call>'), "this content"),
        ("deepseek_r1", message(WAIT), "cannot express tool calls"),
        ("hermes", message(("f", '{"a": 1')), "are not JSON"),
        ("hermes", message(("f", '{"a": 1, "a": 2}')), "same key twice"),
        ("hermes", message(("f", "[" * 5000 + "]" * 5000)), "levels deep|not a JSON object"),
        ("hermes", message(("f", {"a": float("nan")})), "not a JSON value"),
        ("hermes", message(("", {})), "has no name"),
        ("hermes", message(content="\ud83c"), "lone surrogate"),
        ("hermes", {"role": "user", "content": "Hello."}, "not an assistant's"),
    ],
)
def test_what_cannot_be_carried_is_reported(format, given, reason):
    with pytest.raises(RenderError, match=reason):
        render(given, format)


def test_a_type_that_the_tools_would_change_is_reported():
    tools = [{"name": "f", "parameters": {"type": "object", "properties": {"a": {"type": "integer"}}}}]
    with pytest.raises(RenderError, match='"7" would be read as 7'):
        render(message(("f", {"a": "7"})), "qwen3_coder", tools=tools)
