"""Tool definitions look like calls with no markers, and are answers."""

import json

import pytest

import unrender
from library.judge import calls, codes, parse, parts, tool

SCHEMAS = [
    {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]},
    {"type": "object", "properties": {}},
    {"properties": {"to": {"$ref": "#/$defs/Town"}}, "$defs": {"Town": {"enum": ["Bergen"]}}, "title": "Trip"},
    {"type": "OBJECT", "properties": {"seats": {"type": "INTEGER"}}, "additionalProperties": False},
]


def spellings(schema):
    named = {"name": "find_train", "parameters": schema}
    described = {"description": "Finds a train."}
    for function in named, described | named, named | described, {"parameters": schema, "name": "find_train"}:
        for definition in function, {"type": "function", "function": function}, {"type": "function"} | function:
            yield json.dumps(definition)
            yield json.dumps([definition, definition], indent=2)
    yield json.dumps([{"name": "get_time", "parameters": {}}, named])
    yield f"```json\n{json.dumps([named])}\n```"


@pytest.mark.parametrize("schema", SCHEMAS)
@pytest.mark.parametrize("format", [None, "llama3_json", "xlam", "hermes", "mistral_v3"])
def test_definitions_are_content(format, schema):
    for text in spellings(schema):
        for tools in None, [tool("find_train", to="string"), tool("get_time")]:
            result = parse(text, format, tools=tools)
            assert (parts(result), codes(result)) == ((None, text, []), [])


@pytest.mark.parametrize(
    "arguments",
    [
        {"type": "object"},
        {"type": "object", "properties": ["size"]},
        {"type": "object", "properties": {"colour": "red"}},
        {"type": "object", "properties": {"place": {"x": 1}}},
        {"type": "cube", "properties": {}},
        {"properties": {}},
        {"table": "trains", **SCHEMAS[0]},
        {"schema": SCHEMAS[0]},
    ],
)
def test_arguments_with_the_names_of_a_schema_are_a_call(arguments):
    for format in "llama3_json", None:
        assert calls(parse(json.dumps({"name": "add", "parameters": arguments}), format)) == [("add", arguments)]


def test_a_schema_is_a_call_if_a_marker_a_key_or_the_tool_says_so():
    text, due = json.dumps({"name": "add", "parameters": SCHEMAS[0]}), [("add", SCHEMAS[0])]
    assert calls(unrender.parse(f"<|python_tag|>{text}")) == due
    assert calls(unrender.parse(text.replace("parameters", "arguments"))) == due
    assert calls(unrender.parse(text, tools=[tool("add", type="string", properties="object")])) == due
