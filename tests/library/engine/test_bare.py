"""Where the wire does not tell 7 from "7", the schema decides."""

import pytest

import unrender
from library.judge import calls, codes, parse, same, tool, write

INTEGER, STRING, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
DEFINITIONS = {"$defs": {"count": INTEGER, "a/b": {"type": "boolean"}, "loop": {"$ref": "#/$defs/loop"}}}

untyped_wires = pytest.mark.parametrize("format", ["qwen3_coder", "glm47", "minimax_m2", "beam"])


def read(format, text, schema):
    definition = tool("f", **({} if schema is None else {"a": schema}))
    definition["function"]["parameters"] |= DEFINITIONS
    result = parse(write(format, ("f", {"a": text})), format, tools=[definition])
    [(_, arguments)] = calls(result)
    return arguments["a"], codes(result)


@untyped_wires
@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ("string", "7", "7"),
        ("string", "null", "null"),
        ("string", '"quoted"', '"quoted"'),
        ("string", '{"a": 1}', '{"a": 1}'),
        ("integer", " -7 ", -7),
        ("number", "7", 7),
        ("number", "2.5", 2.5),
        ("boolean", "TRUE", True),
        ("boolean", "False", False),
        ("null", "NULL", None),
        ("null", "None", None),
        ("array", "['x', True]", ["x", True]),
        ("object", '{"k": [{"n": "7"}]}', {"k": [{"n": "7"}]}),
        ({"type": ["string", "integer"]}, "7", 7),
        ({"type": ["string", "integer"]}, "7.5", "7.5"),
        ({"type": ["string", "null"]}, "null", None),
        ({"type": ["string", "null"]}, "7", "7"),
        ({"anyOf": [STRING, {"type": "array"}]}, "[1]", [1]),
        ({"anyOf": [STRING, {"type": "array"}]}, "[draft] one", "[draft] one"),
        ({"oneOf": [NULL, {"anyOf": [INTEGER]}]}, "7", 7),
        ({"allOf": [STRING, {"minLength": 1}]}, "7", "7"),
        ({"allOf": [{"type": ["integer", "string"]}, STRING]}, "7", "7"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"enum": [1, 2]}, "1", 1),
        ({"enum": ["1", 2]}, "1", "1"),
        ({"enum": ["none", "all", None]}, "none", "none"),
        ({"$ref": "#/$defs/count"}, "7", 7),
        ({"$ref": "#/$defs/a~1b"}, "true", True),
    ],
)
def test_the_schema_decides(format, schema, text, value):
    found, reported = read(format, text, schema)
    assert same(found, value)
    assert not {"type-mismatch", "guessed-type"} & set(reported)


@untyped_wires
@pytest.mark.parametrize(
    ("schema", "text"),
    [("integer", "two"), ("integer", "2.5"), ("integer", ""), ("number", "NaN"), ("boolean", "yes"), ("array", "{}")],
)
def test_a_value_that_fits_no_declared_type_stays_text(format, schema, text):
    assert read(format, text, schema) == (text, ["type-mismatch"])


@untyped_wires
@pytest.mark.parametrize("schema", [None, {}, True, {"$ref": "#/$defs/loop"}, {"$ref": "other.json"}], ids=str)
def test_with_no_schema_only_an_exact_literal_is_typed(format, schema):
    for text, value in [("-7", -7), ("2.5", 2.5), ("True", True), ("null", None), ("['x']", ["x"]), ("{}", {})]:
        assert same(read(format, text, schema), (value, ["guessed-type"]))
    for text in ["007", " 7", "7 days", "1.2.3", '"x"', "[x]", "[1] and [2]", "NaN", "Infinity", ""]:
        assert read(format, text, schema) == (text, [])


@pytest.mark.parametrize("format", ["hermes", "mistral", "deepseek_v32", "kimi_k3", "lfm2", "openai", "gemma4"])
def test_where_the_wire_has_types_the_wire_decides(format):
    call = ("f", {"text": 7, "number": "7"})
    assert same(calls(parse(write(format, call), format, tools=[tool("f", text="string", number="integer")])), [call])


@pytest.mark.parametrize("key", ["parameters", "input_schema"])
def test_the_flat_shapes_of_a_tool(key):
    tools = [{"type": "web_search"}, {"name": "f", key: {"properties": {"a": STRING}}}]
    assert calls(unrender.parse(write("glm47", ("f", {"a": "7"})), tools=tools)) == [("f", {"a": "7"})]


@pytest.mark.parametrize(
    ("tools", "message"),
    [({"name": "f"}, "must be a list"), ([tool("f"), "g"], "tool 2"), ([{"function": {}}], "tool 1 has no name")],
)
def test_bad_tools_are_refused(tools, message):
    with pytest.raises(unrender.ToolsError, match=message):
        unrender.parse("Yes.", tools=tools)


@pytest.mark.parametrize("format", ["qwen3_coder", "minimax_m3", "functiongemma"])
@pytest.mark.parametrize(
    "schema",
    [{"type": 7}, {"type": [{}]}, {"anyOf": 1}, {"enum": [[], {}]}, {"$ref": 1}, {"items": 1}, {"properties": []}, []],
    ids=str,
)
def test_a_malformed_schema_does_not_cost_the_call(format, schema):
    raw = write(format, ("f", {"a": [{"b": "x"}]}))
    assert [name for name, _ in calls(parse(raw, format, tools=[tool("f", a=schema)]))] == ["f"]
