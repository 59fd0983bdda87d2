import pickle
from pathlib import Path

import pytest

import unrender
from library.judge import FORMATS, TOOLS, codes, parse, parts

SAVED = (Path(__file__).parent / "data/spec_v1.toml").read_text(encoding="utf-8")
HEAD = 'version = 1\nname = "acme"\n'


def test_a_saved_version_1_spec_loads_and_parses():
    raw = (
        "<|acme_start|><ponder>\nHm.\n</ponder>\n<say>So.</say>\n<uses>"
        '<using tool="find_train"><with key="seats">2</with>\n</use>'
        '<json tool="get_time">{}</json></uses><|acme_end|>'
    )
    result = parse(raw, unrender.load_format(SAVED), tools=TOOLS)
    assert parts(result) == ("Hm.", "So.", [("find_train", {"seats": 2}), ("get_time", {})])
    assert [call["id"] for call in result.message["tool_calls"]] == ["use-0", "use-1"]
    assert codes(result) == ["nonstandard-form"]


def test_a_bracket_that_opened_no_list_closes_none():
    format = unrender.load_format(HEAD + '[calls]\nopen = "<act>"\nbrackets = true')
    assert parts(parse('<act>{"name": "f", "arguments": {}}]', format)) == (None, "]", [("f", {})])


def test_a_call_and_its_section_may_end_alike():
    spec = HEAD + '[calls]\nsection_open = "<acts>"\nopen = "<act>"\nclose = "<end>"\nsection_close = '
    raw = '<acts><act>{"name": "f", "arguments": {}}<end><end>Done.'
    result = parse(raw, unrender.load_format(spec + '"<end>"'))
    assert (parts(result), codes(result)) == ((None, "Done.", [("f", {})]), [])
    assert parts(parse(raw, unrender.load_format(spec + '"<end>Done"')))[2] == [("f", {})]


def test_an_opener_that_is_a_bracket_does_not_break_the_body():
    format = unrender.load_format(HEAD + '[calls]\nopen = "["')
    assert parts(parse('[{"name": "f", "arguments": {"a": [1]}}', format)) == (None, None, [("f", {"a": [1]})])


def test_a_variant_renames_what_it_inherits():
    variant = unrender.load_format(HEAD + 'extends = "hermes"\nrename = { tool_call = "act" }')
    result = parse('<think>Hm.</think><act>{"name": "f", "arguments": {}}</act>', variant)
    assert parts(result) == ("Hm.", None, [("f", {})])
    assert (variant.name, variant.aliases, variant.builtin) == ("acme", [], False)


@pytest.mark.parametrize("name", FORMATS)
def test_the_source_of_a_built_in_format_works_as_a_spec_file(name):
    format = unrender.get_format(name)
    result = unrender.parse(format.example(), unrender.load_format(format.source), seed=1)
    assert result.message == unrender.parse(format.example(), format, seed=1).message
    assert result.message["content"] or result.message["tool_calls"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("name = ", "Invalid value"),
        ('name = "acme"', "version: "),
        ('version = 2\nname = "acme"', "version: 2 is newer"),
        ("version = 1", "name: is missing"),
        (HEAD + "colour = 1", "colour: unknown key"),
        (HEAD + 'newlines = "two"', "newlines: expected a whole number"),
        (HEAD + 'end = ""', "end: "),
        (HEAD + 'extends = "hermez"', "extends: .*hermes"),
        (HEAD + "calls = 1", "calls: expected a table"),
        (HEAD + '[calls]\nopne = "<a>"', "calls.opne: unknown key"),
        (HEAD + '[calls]\nbody = "yaml"', "calls.body: expected one of"),
        (HEAD + '[calls]\nbody = "json"\nopen = "<a>"', "calls.open: needs {name}"),
        (HEAD + '[calls]\nbody = "json"\nopen = "<a {nmae}>"', "calls.open: {nmae}"),
        (HEAD + '[calls]\nbody = "tags"\nopen = "<a {name}>"', "calls.argument_open: "),
        (HEAD + '[calls]\nid = "{name.__class__}"', "calls.id: "),
        (HEAD + '[reasoning]\nopen = "<a>"', "reasoning.close: is missing"),
        (HEAD + '[reasoning]\nopen = " "\nclose = "</a>"', "reasoning.open: is blank"),
        pytest.param(HEAD + "aliases = " + "[" * 10_000, "", id="deep"),
    ],
)
def test_a_bad_spec_gets_the_file_the_key_and_the_reason(source, message):
    with pytest.raises(unrender.SpecError, match=f"^my.toml: {message}"):
        unrender.load_format(source, "my.toml")


@pytest.mark.parametrize(
    "format",
    [unrender.get_format("lfm2"), unrender.get_format("lfm2+kimi_vl"), unrender.load_format(SAVED)],
    ids=str,
)
def test_formats_and_results_can_be_pickled(format):
    result = unrender.parse(format.example(), format, tools=[], seed=1)
    copy = pickle.loads(pickle.dumps(result))
    assert copy == result
    assert unrender.parse(format.example(), copy.format, tools=[], seed=1) == result


@pytest.mark.parametrize(
    ("calls", "raw"),
    [
        ('body = "python"\nopen = "<run>print(api.{name}"\nclose = ")"', "<run>print(api.f(a=[(1, 2)], b={}))"),
        (
            'section_open = \'{"tool_calls": \'\nsection_close = "}"\nbrackets = true',
            '{"tool_calls": [{"name": "f", "arguments": {"a": [[1, 2]], "b": {}}}]}',
        ),
        (
            'body = "tags"\nopen = "%%call {name}\\n"\nclose = "%%done"\n'
            'argument_open = "%%arg {key} <<END\\n"\nargument_close = "\\nEND\\n"',
            "%%call f\n%%arg a <<END\n[[1, 2]]\nEND\n%%arg b <<END\n{}\nEND\n%%done",
        ),
    ],
)
def test_markers_may_look_like_a_part_of_the_body(calls, raw):
    format = unrender.load_format(f'version = 1\nname = "odd"\n[calls]\n{calls}')
    message = unrender.parse(raw, format).message
    assert message["content"] is None
    assert [call["function"] for call in message["tool_calls"]] == [
        {"name": "f", "arguments": '{"a": [[1, 2]], "b": {}}'}
    ]


def test_the_spec_of_a_pair_has_both_halves():
    saved = unrender.load_format(unrender.get_format("lfm2+kimi_vl").source)
    text = "◁think▷Hm.◁/think▷<|tool_call_start|>[ring()]<|tool_call_end|>"
    assert parts(parse(text, saved)) == ("Hm.", None, [("ring", {})])


def test_a_key_that_the_body_ignores_is_named_and_does_nothing():
    source = 'version = 1\nname = "x"\n[calls]\nbody = "json"\nopen = "<c {name}>"\nbrackets = true'
    with pytest.warns(unrender.SpecWarning, match="mine.toml: calls.brackets: the json body ignores"):
        format = unrender.load_format(source, "mine.toml")
    assert parts(parse(format.example(), format))[2] == [("find_train", {"to": "Bergen", "seats": 2})]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FORMATS)
def test_no_built_in_spec_has_a_key_that_does_nothing(name):
    assert unrender.load_format(unrender.get_format(name).source).spec == unrender.get_format(name).spec


def test_a_placeholder_may_stand_twice_in_the_tag_of_a_key():
    calls = '[calls]\nbody = "tags"\nopen = "<go {name}>"\nclose = "</go>"\nargument_close = "</a>"\n'
    format = unrender.load_format(f'{HEAD}{calls}argument_open = "<a {{key}}|{{key}}>"')
    assert parts(parse("<go f><a to|to>Oslo</a></go>", format))[2] == [("f", {"to": "Oslo"})]
