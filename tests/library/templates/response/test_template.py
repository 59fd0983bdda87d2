"""A bad template is refused when it is loaded, with the key at fault."""

import re

import pytest

from unrender import SpecError
from unrender.templates.response import load_response_template

SOUND = {"start_anchor": "<go>", "fields": {"content": {}}}


def refusal(template):
    with pytest.raises(SpecError) as error:
        load_response_template(template, "t.json")
    return str(error.value)


@pytest.mark.parametrize(
    ("template", "start"),
    [
        ([], "the template: expected an object"),
        (SOUND | {"version": 2, "new": 1}, "version: this release reads version 1"),
        (SOUND | {"field": {}}, "field: unknown key"),
        (SOUND | {"defaults": []}, "defaults: expected an object"),
        (SOUND | {"defaults": {"tool_calls": "none"}}, "defaults.tool_calls: "),
        (SOUND | {"fields": {}}, "fields: expected at least one"),
        (SOUND | {"fields": {"a": {}, "b": {}}}, "fields: at most one field may lack an opening marker, but a, b"),
        (SOUND | {"start_anchor_pattern": "x"}, "start_anchor_pattern: cannot stand beside"),
        ({"fields": {"content": {}}}, "start_anchor: is missing"),
    ],
)
def test_a_bad_template(template, start):
    assert refusal(template).startswith(f"t.json: {start}")


def xml(**args):
    return {"content": "xml-inline", "content_args": {"tag_pattern": r"(?P<key>\w)", **args}}


@pytest.mark.parametrize(
    ("field", "key"),
    [
        ("text", ""),
        ({"opens": "<a>"}, ".opens"),
        ({"open": ""}, ".open"),
        ({"open": []}, ".open"),
        ({"close": ["a", 1]}, ".close"),
        ({"open_pattern": "("}, ".open_pattern"),
        ({"open_pattern": 1}, ".open_pattern"),
        ({"open_pattern": "(?P<x>a)"}, ".transform"),
        ({"content": "yaml"}, ".content"),
        ({"join": " "}, ".join"),
        ({"repeats": "yes"}, ".repeats"),
        ({"transform_each": True}, ".transform"),
        ({"transform": {"id": ["call_{content.id}"]}}, ".transform"),
        ({"content": "json", "content_args": {"string_delims": ["a", "b"]}}, ".content_args.string_delims"),
        ({"content": "kv-lines", "content_args": {"kv_sep": ""}}, ".content_args.kv_sep"),
        ({"content": "xml-inline"}, ".content_args.tag_pattern"),
        (xml(value_parser={"name": "yaml"}), ".content_args.value_parser.name"),
        (xml(value_parser_by={"group": "kind", "parsers": {}}), ".content_args.value_parser_by.group"),
    ],
)
def test_a_bad_field(field, key):
    assert re.match(re.escape(f"t.json: fields.answer{key}: "), refusal(SOUND | {"fields": {"answer": field}}))
