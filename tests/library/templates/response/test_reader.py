"""What the reading of a response template does beyond transformers, and where it differs on purpose."""

import json
import pickle
from pathlib import Path
from random import Random

import pytest

import unrender
from unrender import Content, Extra, LimitError, Parser, Reasoning, Result
from unrender.templates.response import load_response_template

SAMPLES = Path(__file__).parents[4] / "samples" / "response_templates"
STATION = load_response_template(json.loads((SAMPLES / "station.json").read_text()), "station")
CALL = {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}}


def template(**fields):
    return load_response_template({"start_anchor": "<|pilot|>\n", "fields": fields})


TAGGED = template(
    content={},
    tool_calls={
        "open_pattern": r"<use (?P<name>\w+)>",
        "close": "</use>",
        "repeats": True,
        "content": "xml-inline",
        "content_args": {"tag_pattern": r"<(?P<key>\w+)>(?P<value>.*?)</(?P=key)>"},
        "transform": CALL,
    },
)
PYTHON = template(content={}, tool_calls={"open": "<run>", "close": "</run>", "content": "python-call-list"})


def parse(text, format=STATION, finish=None, **options):
    """The result for the whole text, which must also be that for its characters one by one."""
    whole = unrender.parse(text, format, finish=finish, seed=1, **options)
    parser = Parser(format, seed=1, **options)
    events = [event for character in text for event in parser.feed(character)]
    assert Result.from_events([*events, *parser.finish(finish)], format) == whole
    return whole


def calls(result):
    return [tuple(call["function"].values()) for call in result.message.get("tool_calls", ())]


def codes(result):
    return [found.code for found in result.diagnostics]


def test_the_sample():
    result = parse((SAMPLES / "station.txt").read_text())
    assert calls(result) == [("find_train", '{"to": "Bergen", "days": 2}')]
    del result.message["tool_calls"]
    assert result.message == {
        "role": "assistant",
        "content": "Checking the train first.",
        "reasoning_content": "The route depends on the train.",
        "confidence": 0.75,
    }
    assert (result.finish_reason, result.diagnostics) == ("tool_calls", [])


def test_text_streams_and_other_fields_arrive_when_they_close():
    parser = Parser(STATION)
    assert parser.feed("<plan> High") == [Reasoning("High")]
    assert (parser.feed(" line </pl"), parser.held) == ([Reasoning(" line")], len(" </pl"))
    assert (parser.feed("an><sure>0.5"), parser.held) == ([], len("0.5"))
    assert parser.feed("</sure>Go <b") == [Extra("confidence", 0.5), Content("Go <b")]


def test_a_text_field_of_the_template_s_own_streams_too():
    [event] = Parser(template(aside={"open": "((", "close": "))"})).feed("((psst")
    assert unrender.to_delta(event) == {"aside": "psst"}


@pytest.mark.parametrize(
    ("text", "content"),
    [
        ("Before.\n<signal to=a>{}</signal>\nAfter.", "Before.\nAfter."),
        ("One <sure>1</sure> two<sure>1</sure> <plan></plan>\n", "One two"),
        ("Done.<|over|>\n", "Done."),
    ],
)
def test_later_text_adds_to_earlier_text(text, content):
    assert parse(text).message["content"] == content


def test_a_repeated_value_is_in_a_diagnostic():
    result = parse("<sure>0.1</sure><sure>0.2</sure>")
    assert result.message["confidence"] == 0.2
    assert [(found.code, found.text) for found in result.diagnostics] == [("duplicate-key", "0.1")]


@pytest.mark.parametrize(
    ("body", "arguments", "expected_codes"),
    [
        ('{"a": "x\ny\x01\x02"}', r'{"a": "x\ny\u0001\u0002"}', ["repaired-value"]),
        ("{'a': True}", '{"a": true}', ["nonstandard-form"]),
        ('{"a": "</signal>", "b": "\\"</signal>"}', '{"a": "</signal>", "b": "\\"</signal>"}', []),
        ('{"a": "5" tall"}', r'{"a": "5\" tall"}', ["repaired-value"]),
        ('{"a": 1.10, "b": 1e999, "c": ' + "9" * 5000 + "}", '{"a": 1.10, "b": 1e999, "c": ' + "9" * 5000 + "}", []),
        (r'"{\"a\": 1}"', '{"a": 1}', []),
    ],
    ids=["controls", "python", "closer", "quote", "digits", "string"],
)
def test_json_that_has_one_reading(body, arguments, expected_codes):
    result = parse(f"<signal to=a>{body}</signal><signal to=b>{{}}</signal>")
    assert (calls(result), codes(result)) == ([("a", arguments), ("b", "{}")], expected_codes)


def test_control_characters_in_a_delimited_string_are_data():
    args = {"unquoted_keys": True, "string_delims": [["«", "»"]]}
    format = template(data={"open": "<d>", "close": "</d>", "content": "json", "content_args": args})
    result = parse('<d>{a: «\x010\x02 </d>\n», b: "«c»"}</d>', format)
    assert (result.message["data"], result.diagnostics) == ({"a": "\x010\x02 </d>\n", "b": "«c»"}, [])


@pytest.mark.parametrize(
    ("body", "code"),
    [("{a b}", "broken-call"), ("[1]", "broken-call"), ('{"a": NaN}', "broken-call"), ('{"a": 1', "broken-call")]
    + [('{"a": ' + "[" * depth + "]" * depth + "}", "too-deep") for depth in (201, 3000)],
    ids=range(6),
)
def test_a_broken_call_becomes_content(body, code):
    text = f"Look: <signal to=a>{body}</signal>"
    result = parse(text + "<signal to=b>{}</signal>")
    assert (result.message["content"], calls(result), codes(result)) == (text, [("b", "{}")], [code])


@pytest.mark.parametrize(
    ("format", "text", "finish"),
    [
        (STATION, '<signal to=a>{"x": "ab', None),
        (STATION, "<signal to=a>", None),
        (TAGGED, "<use a><x>1</x><y>2", None),
        (TAGGED, "<use a><x>1</x>", "length"),
        (PYTHON, "<run>[a(x=1", None),
    ],
)
def test_a_cut_off_call_is_never_returned(format, text, finish):
    result = parse(text, format, finish)
    assert (calls(result), result.finish_reason) == ([], "length")
    assert [(found.code, found.text) for found in result.diagnostics] == [("cut-off-call", text)]


@pytest.mark.parametrize(
    ("format", "text"),
    [(STATION, '<signal to=a>{"x": "1"}</sig'), (TAGGED, "<use a><x>1</x>\n"), (PYTHON, "<run>[a(x='1')]")],
)
def test_a_whole_call_needs_no_closer_at_the_end(format, text):
    result = parse(text, format)
    assert (calls(result), codes(result)) == ([("a", '{"x": "1"}')], ["missing-closer"])


def test_nothing_is_dropped_silently():
    format = template(n={"open": "<n>", "close": "</n>", "content": "int", "optional": False})
    result = parse("Well.<n>many</n><|end|><|pilot|>\n", format)
    assert result.message == {"role": "assistant", "content": None}
    expected = [("stray-text", "Well."), ("broken-field", "<n>many</n>"), ("missing-field", None)]
    assert [(found.code, found.text) for found in result.diagnostics] == expected
    assert [found.text for found in parse("<use a>oops<x>1</x></use>", TAGGED).diagnostics] == ["oops"]


def test_content_is_always_text():
    assert parse("[1, 2.50]", template(content={"content": "json"})).message["content"] == "[1, 2.50]"


def test_schemas_type_bare_values():
    schema = {"properties": {"x": {"$ref": "#/$defs/n"}, "y": {"type": "integer"}}, "$defs": {"n": {"type": "number"}}}
    result = parse("<use a><x>1.50</x><y>no</y><z>3</z></use>", TAGGED, tools=[{"name": "a", "parameters": schema}])
    assert (calls(result), codes(result)) == ([("a", '{"x": 1.50, "y": "no", "z": "3"}')], ["type-mismatch"])


@pytest.mark.parametrize(
    ("text", "prompt", "reasoning", "content"),
    [
        ("Hm.</plan>Yes.", None, "Hm.", "Yes."),
        ("Hm.</plan>Yes.", "", None, "Hm.</plan>Yes."),
        ("Hm.</plan>Yes.", "<|pilot|>\nOld<|over|>Why?<|pilot|>\n<plan>\n", "Hm.", "Yes."),
        ("Yes.", "What is <plan>?<|pilot|>\n", None, "Yes."),
        ("End with `</plan>`.", None, None, "End with `</plan>`."),
        ('<signal to=a>{"x": "</plan>"}</signal>', None, None, None),
    ],
)
def test_where_the_text_starts(text, prompt, reasoning, content):
    message = unrender.parse(text, STATION, prompt=prompt).message
    assert (message.get("reasoning_content"), message["content"]) == (reasoning, content)
    assert unrender.detect(text, format=STATION, prompt=prompt).in_reasoning == bool(reasoning)


def test_a_closer_that_other_fields_share_says_nothing_about_the_start():
    format = template(reasoning_content={"open": "<r>", "close": "<end>"}, content={"close": "<end>"})
    assert parse("Yes.<end>", format).message == {"role": "assistant", "content": "Yes."}


def test_a_record_needs_only_the_tail_of_the_prompt():
    assert STATION.prompt_tail("A secret<|pilot|>\n<plan>So") == "<plan>So"


@pytest.mark.parametrize(
    ("opener", "closer", "text", "value"),
    [
        (r"(?<=\n)#", r"$", "a#b\n#c\nd\n", "c\nd"),
        (r"^>", r"\bend\b", "> bend endless end >no", "bend endless"),
        (r"a(?:bcd)?", r"x(?!yz)", "abcd1xyz2xy", "1xyz2"),
        (r"(?=\d)", r"(?=\D)", "ab12cd", "12"),
        (r"", r"", "abc", None),
        (r"\s*(?:<a>|«)", r"(?:x|y)?;", "so  « to y; <a", "to"),
        (r"<?b>", r"(?i)END", "say b> to end", "to"),
    ],
)
def test_patterns_that_look_around_or_start_in_many_ways(opener, closer, text, value):
    format = template(reasoning_content={"open_pattern": opener, "close_pattern": closer}, content={})
    assert parse(text, format, prompt="").message.get("reasoning_content") == value


def test_a_long_run_of_spaces_is_no_runaway():
    text = "a" + " " * 300_000 + "b"
    assert unrender.parse(text + "<signal to=a>{}</signal>", STATION).message["content"] == text


def test_a_long_run_of_spaces_in_a_value_is_no_runaway():
    args = {"tag_pattern": r"<(?P<key>\w)>\s*(?P<value>.*?)\s*</>"}
    value = "a" + " " * 300_000 + "b"
    result = unrender.parse(f"<k> {value} </><e> </>", template(x={"content": "xml-inline", "content_args": args}))
    assert result.message["x"] == {"k": value, "e": ""}


def test_splits_do_not_matter_with_any_anchors():
    random = Random(0)
    atoms = ["a", "b", "<", "ab", r"\s*", r"\s+", r"\n*", "a?", "a+?", ".*?", "(?:ab|a)", "[ab]", r"\w+", "|"]
    atoms += ["$", r"\Z", "^", r"\b", r"\B", "(?=a)", "(?!ab)", "(?<=b)", "(?m:$)"]

    def anchors(*keys):
        return {key: "".join(random.choices(atoms, k=random.randint(1, 3))) for key in keys}

    for _ in range(300):
        format = template(
            reasoning_content=anchors("open_pattern", "close_pattern") | {"repeats": True, "join": "|"},
            x=anchors("open_pattern", "close_pattern") | {"repeats": True},
            content={},
        )
        parse("".join(random.choices("aabb< \nxx", k=14)), format, prompt="")
    parse("a\n  b", template(x={"open_pattern": "", "close_pattern": r"(?m:$)|\s+", "repeats": True}))


def test_a_pattern_that_runs_away_times_out():
    with pytest.raises(LimitError, match=r"fields\.x\.open_pattern timed out"):
        unrender.parse("a" * 80 + "!b", template(x={"open_pattern": "(a|aa)+b"}))


def test_markers_and_pickling():
    assert set(STATION.markers) == {"<plan>", "</plan>", "<sure>", "</sure>", "</signal>", "<|over|>"}
    copy = pickle.loads(pickle.dumps(parse("<sure>1</sure>")))
    assert copy.format == STATION
    assert unrender.parse("<sure>1</sure>", copy.format) == copy


USE = "<use wipe><path>/</path></use>"


@pytest.mark.parametrize(
    "text",
    [f"Never send `{USE}` to it.", f"Like this:\n```xml\n{USE}\n```\nBut I will not.", f"```\n{USE}\n{USE}\n```\nSee?"],
)
def test_a_quoted_call_is_text(text):
    result = parse(text, TAGGED)
    assert (result.message, [found.code for found in result.diagnostics]) == (
        {"role": "assistant", "content": text},
        ["quoted-call"],
    )


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        (f"Run `ls` first. {USE}", []),
        (f"A stray ` here.\n{USE} And ` there.", []),
        (f"```\nnever closed\n{USE}", []),
        (f"~~~\n{USE}\n~~~\nSee?", []),
        ("```\nnever closed\n<use wipe><path>a\n```\nb</path></use>", []),
        (f"Now:\n```xml\n{USE}\n```\n", ["fenced-call"]),
    ],
)
def test_code_that_quotes_nothing_hides_no_call(text, codes):
    result = parse(text, TAGGED)
    assert [call["function"]["name"] for call in result.message["tool_calls"]] == ["wipe"]
    assert [found.code for found in result.diagnostics] == codes


def test_a_quoted_closer_does_not_end_the_reasoning():
    message = parse("<plan>It ends at `</plan>`, they say.</plan>Yes, `<|over|>` too.<|over|>").message
    assert (message["reasoning_content"], message["content"]) == (
        "It ends at `</plan>`, they say.",
        "Yes, `<|over|>` too.",
    )


@pytest.mark.parametrize("opener", ["<plan>", ""])
@pytest.mark.parametrize(
    ("thought", "answer"), [("```\nx", "```\ny\n```\nDone."), ("The ` key.", "Press ` now."), ("Say `a`", "`a`")]
)
def test_code_in_the_reasoning_never_pairs_with_code_in_the_answer(opener, thought, answer):
    text = f"{opener}{thought}</plan>{answer}"
    message = (parse(text) if opener else unrender.parse(text, STATION)).message
    assert (message["reasoning_content"], message["content"]) == (thought, answer)


def test_splits_do_not_matter_round_code():
    pieces = [
        "`",
        "```",
        "```xml\n",
        "\n",
        "\n\n",
        " ",
        "word",
        "<plan>",
        "</plan>",
        "<|over|>",
        "<signal to=f>{}</signal>",
    ]
    for draw in map(Random, range(300)):
        parse("".join(draw.choices(pieces, k=draw.randrange(12))), prompt="")
