"""Arguments against their schema, including schemas that are invalid or very slow."""

import json
import select
import socket

import pytest

from cli.checks.staging import call, findings, tools

LONG_TEXT = "a" * 80 + "!"
FLOOR = "#/properties/floor/$defs"


def found(schema, value):
    arguments = json.dumps({"floor": value})
    return [(each.fault.kind, each.detail) for each in findings(call(arguments), tools=tools(schema))]


@pytest.mark.parametrize(
    ("schema", "value", "detail"),
    [
        ({"items": {"type": "integer"}}, [1, "top"], '[1]: "top" is not of type "integer"'),
        ({"enum": [1, 2, 3, 4, 5]}, 6, ": 6 is not one of [1, 2, 3, 4, 5]"),
        ({"maximum": 10**30}, 10**30 + 1, f": {10**30 + 1} is greater than the maximum of {10**30}"),
        ({"pattern": "^(a|aa)+$"}, LONG_TEXT, f': "{LONG_TEXT}" does not match "^(a|aa)+$"'),
        ({"type": "string", "required": True, "description": None}, 3, ': 3 is not of type "string"'),
    ],
)
def test_a_violation_names_the_place_and_the_value(schema, value, detail):
    assert found(schema, value) == [("schema-violation", f"book_room.floor{detail}")]


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"$ref": f"{FLOOR}/a", "$defs": {"a": {"type": "string", "nullable": True}}}, None),
        ({"type": "string", "format": "date"}, "soon"),
        ({"type": "string", "minLength": 1}, "\ud800"),
        ({"patternProperties": {"^(a|aa)+$": False}}, {LONG_TEXT: 1}),
    ],
)
def test_valid_arguments(schema, value):
    assert not {"schema-violation", "unusable-schema"} & {kind for kind, _ in found(schema, value)}


def test_a_slow_schema_is_a_note_and_the_next_call_is_still_checked():
    doubling = {f"d{level}": {"anyOf": [{"$ref": f"{FLOOR}/d{level + 1}"}] * 2} for level in range(40)}
    references = {"$ref": f"{FLOOR}/d0", "$defs": doubling | {"d40": {"type": "string"}}}
    too_slow = [("unusable-schema", "book_room: applying the schema takes too long")]
    assert found(references, 3) == too_slow
    assert found({"pattern": r"^(a|aa)+\1(?=b)$"}, LONG_TEXT) == too_slow
    assert found({"pattern": "^b"}, "a")[0][0] == "schema-violation"


def test_a_remote_reference_is_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        [(kind, detail)] = found({"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/floor.json"}, 3)
        assert select.select([server], [], [], 0)[0] == []
    assert (kind, "does not download" in detail) == ("unusable-schema", True)


def test_a_file_reference_is_not_read(tmp_path):
    (tmp_path / "floor.json").write_text('{"type": "string"}')
    assert found({"$ref": (tmp_path / "floor.json").as_uri()}, 3)[0][0] == "unusable-schema"
