"""Names, keys and values come out as the model meant them, neither cut nor changed."""

import pytest

import unrender
from library.judge import CALL_FORMATS, SPECS, calls, codes, parse, parts, severities, tool, write

TAGS = [name for name in CALL_FORMATS if SPECS[name].calls[0].body == "tags" and not SPECS[name].calls[0].verbatim_open]

every_call_format = pytest.mark.parametrize("format", CALL_FORMATS)


@every_call_format
@pytest.mark.parametrize("name", ["Seat Map", "find a free seat", "seats[0]", "salt&pepper"])
def test_a_name_is_whole(format, name):
    call = (name, {"car": "B"})
    raw, tools = write(format, call, call), [tool(name, car="string")]
    for result in parse(raw, format, tools=tools), unrender.parse(raw, tools=tools):
        assert parts(result) == (None, None, [call, call])
        assert severities(result) <= {"note"}
    assert calls(parse(raw, format)) in ([call, call], [] if SPECS[format].messages.open else [call, call])


@every_call_format
@pytest.mark.parametrize("key", ["first name", "page[size]", "filter.by", "$top"])
def test_a_key_is_whole(format, key):
    call = ("list_stops", {key: "x", f"{key}2": "y"})
    for tools in None, [tool("list_stops", **dict.fromkeys(call[1], "string"))]:
        assert parts(parse(write(format, call), format, tools=tools)) == (None, None, [call])


def test_a_content_type_is_no_part_of_a_name():
    assert calls(parse("<|channel|>commentary to=functions.Seat Map code<|message|>{}", "openai")) == [("Seat Map", {})]


@pytest.mark.parametrize("format", TAGS)
def test_a_value_may_hold_the_tags_of_its_own_format(format):
    example = write(format, ("other", {"a": "1", "b": "2"})).strip()
    syntax = SPECS[format].calls[0]
    mention = syntax.argument_open[0].text.format(key="hue", type="string", suffix=SPECS[format].render.suffix).strip()
    for text in f"See:\n{example}\nthere.", f"Write {mention} on it.":
        call = ("save", {"text": text, "path": "a.md"})
        for tools in None, [tool("save", text="string", path="string")]:
            assert parts(parse(write(format, call), format, tools=tools)) == (None, None, [call])


def test_a_declared_key_after_an_unclosed_value_is_the_next_argument():
    raw = '<invoke name="f"><parameter name="a">x<parameter name="b">y</parameter></invoke>'
    assert calls(parse(raw, "minimax_m2", tools=[tool("f", a="string", b="string")])) == [("f", {"a": "x", "b": "y"})]
    assert calls(parse(raw, "minimax_m2", tools=[tool("f", a="string")])) == [("f", {"a": 'x<parameter name="b">y'})]


def lfm2(written):
    return parse(f'<|tool_call_start|>[f(a="{written}")]<|tool_call_end|>', "lfm2")


def hermes(written):
    return parse(f'<tool_call>{{"name": "f", "arguments": {{"a": "{written}"}}}}</tool_call>', "hermes")


PATHS_WITH_A_FALSE_ESCAPE = [
    r"C:\Users\tom\notes.txt",
    r"d:\new\Program Files\x",
    "C:\\data\\",
    r"cd C:\temp\src && dir",
]


@pytest.mark.parametrize(
    ("read", "path"),
    [
        *((read, path) for read in (lfm2, hermes) for path in PATHS_WITH_A_FALSE_ESCAPE),
        *((lfm2, path) for path in (r"C:\new\table", r"D:\temp", r"E:\bin\a", r"dir C:\new\table")),
    ],
)
def test_a_path_with_single_backslashes_stays_as_written(read, path):
    result = read(path)
    assert (calls(result), codes(result), severities(result)) == ([("f", {"a": path})], ["repaired-value"], {"warning"})


@pytest.mark.parametrize("read", [lfm2, hermes])
@pytest.mark.parametrize(
    "written",
    [r"C:\\new\\table", r"Plan C:\nwalk\nrun", r"Q:\nwhy", r"C:\nFirst", r"if x:\n\treturn", r"x:\t1", r"a:\"b\""],
)
def test_escapes_after_a_colon_are_still_escapes(read, written):
    result = read(written)
    assert (calls(result), codes(result)) == ([("f", {"a": written.encode().decode("unicode_escape")})], [])


def test_valid_json_is_never_taken_for_a_path():
    assert calls(hermes(r"C:\new\table")) == [("f", {"a": "C:\new\table"})]


@pytest.mark.parametrize("format", ["hermes", "qwen3_coder", "glm47", "lfm2", "gemma4", "mistral"])
@pytest.mark.parametrize(("before", "after"), [("\n", ""), ("", "\n"), ("\n", "\n"), ("\n\n\n", ""), ("", "")])
def test_the_newlines_round_a_call_stay_between_two_texts(format, before, after):
    call = write(format, ("f", {})).strip()
    assert parse(f"One{before}{call}{after}two", format).message["content"] == f"One{before}{after}two"


def test_a_newline_between_two_calls_still_parts_words():
    call = write("glm47", ("f", {}))
    assert parse(f"One{call}\n{call}two", "glm47").message["content"] == "One\ntwo"


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("qwen3_coder", "An empty call is <function=f></function> in this format."),
        ("functionary_v3_1", "A call begins with <function=f> here."),
    ],
)
def test_tags_in_a_sentence_are_no_call(format, text):
    assert parts(parse(text, format, finish="stop")) == (None, text, [])


def test_a_fence_with_no_arguments_in_it_invents_none():
    raw = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n<｜tool▁calls▁end｜>"
    result = parse(raw, "deepseek_v3")
    assert (parts(result), "broken-call" in codes(result)) == ((None, raw, []), True)


@pytest.mark.parametrize(
    ("after", "severity"), [("", "warning"), ("No need.", "note"), (write("hermes", ("g", {})), "note")]
)
def test_a_call_in_closed_reasoning_is_a_warning_if_the_reply_is_empty(after, severity):
    call = write("hermes", ("f", {})).strip()
    raw = f"<think>So {call}</think>{after}"
    [found] = parse(raw, "hermes").diagnostics
    assert (found.code, found.severity, raw[found.start : found.end]) == (
        "call-in-closed-reasoning",
        severity,
        call[:-13],
    )
