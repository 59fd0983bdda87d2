"""The rules of docs/rules.md, on a call that each format's own layouts write."""

import json
import re

import pytest

import unrender
from library.judge import (
    CALL_FORMATS,
    FORMATS,
    SPECS,
    TOOLS,
    calls,
    codes,
    parse,
    parts,
    same,
    severities,
    stream,
    write,
)
from unrender import Arguments, CallEnd, CallStart, Content, Reasoning

TRAIN = ("find_train", {"to": "Bergen", "seats": 2})
NOTE = ("send_note", {"text": "Hold the doors"})
HEADED = [name for name in FORMATS if SPECS[name].messages.open]
UNMARKED = ["llama3_json", "pythonic", "xlam"]
MARKED = [name for name in CALL_FORMATS if name not in HEADED + UNMARKED]
THINKING = [name for name in FORMATS if SPECS[name].reasoning and SPECS[name].reasoning[0].close]

every_format = pytest.mark.parametrize("format", FORMATS)
every_call_format = pytest.mark.parametrize("format", CALL_FORMATS)
every_marked_format = pytest.mark.parametrize("format", MARKED)
every_thinking_format = pytest.mark.parametrize("format", THINKING)


def think_tags(format):
    pair = SPECS[format].reasoning[0]
    return [layouts[0].text.replace("{suffix}", "") for layouts in (pair.open, pair.close)]


def call_opener(format):
    syntax = SPECS[format].calls[0]
    return (syntax.section_open or syntax.open)[0].text.replace("{suffix}", "").partition("{")[0].strip()


def feed_by_character(parser, text):
    return [event for character in text for event in parser.feed(character)]


def joined(events, kind):
    return "".join(event.text for event in events if type(event) is kind)


# 2. Deltas come as early as is safe.


@every_call_format
@pytest.mark.parametrize("tools", [TOOLS, None], ids=["tools", "no-tools"])
def test_a_long_string_arrives_in_many_deltas_before_its_call_ends(format, tools):
    text = "Hold the doors at every stop. " * 40 + "Over"
    raw = write(format, ("send_note", {"text": text}))
    head = raw[: raw.index("Over")]
    parser = unrender.Parser(format, tools=tools)
    events = [event for start in range(0, len(head), 4) for event in parser.feed(head[start : start + 4])]
    assert [event.name for event in events if type(event) is CallStart] == ["send_note"]
    assert CallEnd not in map(type, events)
    assert sum(type(event) is Arguments for event in events) > 250
    assert text[:-10] in joined(events, Arguments)


@every_call_format
def test_a_call_begins_before_its_first_value(format):
    raw = write(format, TRAIN)
    events = feed_by_character(unrender.Parser(format, tools=TOOLS), raw[: raw.index("Bergen")])
    assert [event.name for event in events if type(event) is CallStart] == ["find_train"]


@every_format
def test_text_that_cannot_be_markup_is_not_held(format):
    raw = write(format, reasoning="Which day?", content="Trains run daily.")
    parser = unrender.Parser(format)
    events = feed_by_character(parser, raw[: raw.index("daily.") + len("daily.")])
    assert joined(events, Content) == "Trains run daily."
    assert joined(events, Reasoning) == ("Which day?" if "Which day?" in raw else "")
    assert parser.held == 0


# 3. Nothing is lost silently.


@every_marked_format
def test_text_before_between_and_after_calls_is_joined(format):
    raw = f"One.{write(format, TRAIN).strip()}Two.{write(format, NOTE).strip()}Three."
    assert parts(parse(raw, format, tools=TOOLS)) == (None, "One.Two.Three.", [TRAIN, NOTE])


@pytest.mark.parametrize("format", [name for name in MARKED if SPECS[name].calls[0].section_close])
def test_stray_text_in_a_section_goes_to_a_diagnostic(format):
    closer = SPECS[format].calls[0].section_close[0].text.replace("{suffix}", "")
    raw = write(format, TRAIN).removesuffix(closer) + " an aside" + closer
    result = parse(raw, format, tools=TOOLS)
    assert parts(result) == (None, None, [TRAIN])
    assert [found.text.strip() for found in result.diagnostics if found.code == "stray-text"] == ["an aside"]


# 4. Strings are exact.

AWKWARD_STRINGS = [
    "",
    " ",
    "\n",
    "\n\n  indented\n\n",
    "  padded\t",
    "a\r\nb\r",
    "C:\\new\\table\\u0041\\",
    "&amp; &lt;b&gt; &#65;",
    'it\'s "quoted", it is',
    "'",
    '"',
    '", "x": "',
    "')]",
    '{"a": [1, 2}',
    "null",
    "007",
    "true",
    "<",
    "a < b </",
    "\x00\x1b[0m\u2028\x85",
    "潮 🚆 e\u0301",
]


@every_call_format
def test_strings_are_exact(format):
    for text in AWKWARD_STRINGS:
        if format == "seed_oss" and text.startswith("\n"):
            continue  # Its models frame values with newlines although its template does not.
        call = ("send_note", {"text": text, "cc": [text], "urgent": False})
        result = parse(write(format, call), format, tools=TOOLS)
        assert parts(result) == (None, None, [call]), text
        assert severities(result) <= {"note"}, text


@every_call_format
@pytest.mark.parametrize("number", ["1.50", "-0.0", "1E+400", "0.1000000000000000055", "9" * 5000])
def test_numbers_keep_their_digits(format, number):
    raw = write(format, ("measure", {"size": 987654})).replace("987654", number)
    [call] = unrender.parse(raw, format).message["tool_calls"]
    assert json.loads(call["function"]["arguments"], parse_int=list, parse_float=list) == {"size": list(number)}


@every_format
def test_only_the_newlines_of_the_template_are_removed(format):
    extra = "\n" * (SPECS[format].newlines + 1)
    text = f"  Two spaces.{extra}Then a tab.\t"
    assert parse(write(format, content=text), format).message["content"] == text
    if format not in HEADED and not SPECS[format].content.open:
        assert parse(f"{extra}Text.{extra}", format).message["content"] == "\nText.\n"


@every_marked_format
def test_whitespace_alone_between_markers_is_removed(format):
    raw = f" \n\t{write(format, TRAIN)} \n\n\n\n {write(format, NOTE)}\n\n\n\n "
    assert parts(parse(raw, format, tools=TOOLS)) == (None, None, [TRAIN, NOTE])


# 5. No invented calls.


@every_call_format
@pytest.mark.parametrize("finish", [None, "length"])
def test_a_call_that_is_cut_off_is_never_returned(format, finish):
    raw = write(format, TRAIN, NOTE)
    kept = [] if format in ("pythonic", "xlam") else [TRAIN]  # An unmarked list counts only when it is whole.
    for end in range(raw.rindex("text"), raw.index("doors") + len("doors") + 1):
        result = unrender.parse(raw[:end], format, tools=TOOLS, finish=finish)
        assert calls(result) in ([TRAIN], kept), raw[:end]
        assert result.message["content"] is None, raw[:end]
        assert result.finish_reason == "length"
        [fault] = [found for found in result.diagnostics if found.severity == "error"]
        assert (fault.code, fault.text, fault.end) == ("cut-off-call", raw[fault.start : end], end)
        assert "send_note" in fault.text


@every_call_format
def test_no_prefix_of_a_text_holds_a_call_that_the_whole_lacks(format):
    whole = [("find_train", {"to": "Bergen", "seats": 250}), NOTE]
    raw = write(format, *whole)
    for end in range(len(raw)):
        found = calls(unrender.parse(raw[:end], format, tools=TOOLS, finish="length"))
        assert found == whole[: len(found)], raw[:end]


@every_marked_format
def test_markup_that_is_cut_off_does_not_leak(format):
    raw = write(format, TRAIN, NOTE, content="Let me look.")
    opener_end = raw.index(call_opener(format)) + len(call_opener(format))
    for end in range(opener_end, raw.index("doors")):
        result = unrender.parse(raw[:end], format, tools=TOOLS, finish="length")
        leak = result.message["content"].removeprefix("Let me look.").strip()
        # The start of an opener is text: nothing says that it would have become one.
        assert leak != call_opener(format) and call_opener(format).startswith(leak), raw[:end]


@pytest.mark.parametrize("format", [name for name in MARKED if name != "phi4_mini_json"])
def test_an_opener_at_the_very_end_is_cut_off_only_by_length(format):
    raw = "Let me look." + call_opener(format)
    cut = parse(raw, format, finish="length")
    assert (cut.message["content"], codes(cut), cut.finish_reason) == ("Let me look.", ["cut-off-call"], "length")
    if not call_opener(format).endswith(('"', "<name>")):
        stopped = parse(raw, format, finish="stop")
        assert (stopped.message["content"], stopped.finish_reason) == (raw, "stop")


@every_call_format
def test_finish_reason(format):
    answer, call = write(format, content="Yes."), write(format, TRAIN)
    assert unrender.parse(answer, format).finish_reason == "stop"
    assert unrender.parse(call, format, finish="stop").finish_reason == "tool_calls"
    assert unrender.parse(answer, format, finish="length").finish_reason == "length"
    assert unrender.parse(call, format, finish="length").finish_reason == "length"


@every_call_format
def test_a_call_without_arguments_has_an_empty_object(format):
    result = parse(write(format, ("get_time", {}), TRAIN, ("get_time", {})), format, tools=TOOLS, finish="stop")
    assert parts(result) == (None, None, [("get_time", {}), TRAIN, ("get_time", {})])
    assert severities(result) <= {"note"}


# 6. Markers in text are text.


@every_call_format
def test_a_marker_inside_a_string_is_data(format):
    found = unrender.get_format(format)
    for marker in sorted({*found.markers, "<think>", "</think>"} - {found.spec.calls[0].string_delimiter}):
        call = ("send_note", {"text": f"Write {marker} here", "urgent": True})
        raw = write(format, call)
        assert parts(parse(raw, format, tools=TOOLS)) == (None, None, [call]), marker
        assert parts(unrender.parse(raw, tools=TOOLS)) == (None, None, [call]), marker


@every_marked_format
def test_an_opener_with_no_call_after_it_is_prose(format):
    for prose in (f"Calls start with `{call_opener(format)}` here.", f"Write {call_opener(format)} and then a call."):
        result = parse(prose, format, tools=TOOLS)
        assert (parts(result), result.finish_reason) == ((None, prose, []), "stop")
        assert "error" not in severities(result)
        assert parts(parse(prose + write(format, TRAIN), format, tools=TOOLS)) == (None, prose, [TRAIN])


@pytest.mark.parametrize("format", [name for name in MARKED if SPECS[name].calls[0].section_close])
def test_an_empty_section_is_markup(format):
    syntax = SPECS[format].calls[0]
    opener, closer = (part[0].text.replace("{suffix}", "") for part in (syntax.section_open, syntax.section_close))
    for inside in ["", "[]"] if syntax.brackets else [""]:
        assert parts(parse(f"No need.{opener}{inside}{closer}", format)) == (None, "No need.", [])


@every_format
def test_an_end_token_is_markup_only_at_the_end(format):
    for token in [*SPECS[format].end, "<|im_end|>", "</s>", "<|eot_id|>"]:
        assert parse(write(format, content="Done.") + token, format).message["content"] == "Done.", token
        mention = f"It stops at {token} in that model."
        assert parse(write(format, content=mention), format).message["content"] == mention
    for token in SPECS[format].end:
        assert parse(write(format, content="Done.") + token + " \n", format).message["content"] == "Done.", token


# 8. Types.


@every_call_format
def test_values_keep_their_types(format):
    arguments = {"platform": "7", "seats": -7, "sleeper": False, "legs": [{"line": "40", "minutes": 95}, {}]}
    result = parse(write(format, ("find_train", arguments)), format, tools=TOOLS)
    assert same(calls(result), [("find_train", arguments)])


@every_call_format
def test_a_tool_that_was_not_offered_is_returned_with_a_warning(format):
    result = parse(write(format, ("sell_ticket", {"to": "Voss"})), format, tools=TOOLS)
    if format in [*UNMARKED, "functionary_v3_2", "glm4_9b"]:
        assert calls(result) == []
        assert "sell_ticket" in result.message["content"]
    else:
        assert calls(result) == [("sell_ticket", {"to": "Voss"})]
        assert ("unknown-tool", "warning") in [(found.code, found.severity) for found in result.diagnostics]


@every_call_format
def test_of_a_repeated_key_the_first_value_stands(format):
    raw = write(format, ("find_train", {"to": "Bergen", "again": "Voss", "seats": 2})).replace("again", "to")
    result = parse(raw, format, tools=TOOLS)
    assert calls(result) == [TRAIN]
    [repeat] = [found for found in result.diagnostics if found.code == "duplicate-key"]
    assert "Voss" in repeat.text


@every_call_format
@pytest.mark.parametrize("name", ["get-time", "rail.clock.get", "mcp__rail__time", "_time2", "取得時間"])
def test_names_of_tools(format, name):
    assert calls(parse(write(format, (name, {"time-zone": "CET"})), format)) == [(name, {"time-zone": "CET"})]


# 9. Reasoning.


@every_thinking_format
def test_the_end_of_the_prompt_decides_where_the_text_starts(format):
    opener, closer = think_tags(format)
    assert parts(parse(f"Hm.{closer}Yes.", format, prompt=f"Hi{opener}")) == ("Hm.", "Yes.", [])
    assert parts(parse("Hm.", format, prompt=f"Hi{opener}")) == ("Hm.", None, [])
    assert parts(parse("Yes.", format, prompt=f"Hi{opener}{closer}")) == (None, "Yes.", [])
    assert parts(parse("Yes.", format, prompt=f"What is {opener}?<|im_end|>\nassistant\n")) == (None, "Yes.", [])


@every_thinking_format
def test_a_repeated_opener_or_a_lone_closer_at_the_start_is_markup(format):
    opener, closer = think_tags(format)
    assert parts(parse(f"{opener}Hm.{closer}Yes.", format, prompt=opener)) == ("Hm.", "Yes.", [])
    assert parts(parse(f"{closer}Yes.", format, prompt="Hi")) == (None, "Yes.", [])
    assert parts(parse(f"{opener}{closer}Yes.", format)) == (None, "Yes.", [])


# Granite's closer is an everyday sentence, which says nothing without its opener.
@pytest.mark.parametrize("format", [name for name in THINKING if name != "granite_reasoning"])
def test_only_parse_guesses_that_a_text_starts_in_reasoning(format):
    raw = f"Hm.{think_tags(format)[1]}Yes."
    assert parts(parse(raw, format)) == ("Hm.", "Yes.", [])
    assert "reasoning_content" not in stream([raw], format).message
    assert "reasoning_content" not in parse(raw, format, prompt="Hi").message


@pytest.mark.parametrize("format", [name for name in THINKING if name in MARKED and name != "apertus"])
def test_a_call_in_reasoning_counts_only_if_the_block_never_closes(format):
    opener, closer = think_tags(format)
    thought = "Perhaps:" + write(format, TRAIN).rstrip()
    assert parts(parse(f"{opener}{thought} No.{closer}Yes.", format)) == (thought + " No.", "Yes.", [])
    assert parts(parse(f"{opener}{thought}{closer}{write(format, NOTE)}", format)) == (thought, None, [NOTE])
    assert parts(parse(opener + thought, format, finish="length")) == (thought, None, [])
    unclosed = parse(opener + thought, format)
    assert parts(unclosed) == ("Perhaps:", None, [TRAIN])
    assert "call-in-reasoning" in codes(unclosed)


@every_thinking_format
def test_think_tags_after_content_are_text_unless_the_format_interleaves(format):
    opener, closer = think_tags(format)
    raw = f"One.{opener}Hm.{closer}Two."
    expected = ("Hm.", "One.Two.", []) if format in ("gemma4", "mistral", "mistral_v3", "ergo") else (None, raw, [])
    assert parts(parse(raw, format)) == expected


@pytest.mark.parametrize("format", [name for name in HEADED if SPECS[name].reasoning])
def test_messages_of_one_kind_are_joined(format):
    messages = SPECS[format].messages
    turn = [write(format, reasoning="A.", content="One."), write(format, reasoning="B.", content="Two.")]
    assert parts(parse((messages.close[0].text + messages.open[0].text).join(turn), format)) == ("A.B.", "One.Two.", [])


# Ids.


@every_call_format
def test_ids_are_distinct_repeatable_and_sent_once(format):
    raw = write(format, TRAIN, TRAIN)
    result = unrender.parse(raw, format, seed="a")
    ids = [call["id"] for call in result.message["tool_calls"]]
    assert len(set(ids)) == 2
    assert unrender.parse(raw, format, seed="a") == result
    parser = unrender.Parser(format, seed="a")
    deltas = filter(None, map(unrender.to_delta, feed_by_character(parser, raw) + parser.finish()))
    assert [call["id"] for delta in deltas for call in delta.get("tool_calls", []) if "id" in call] == ids


@pytest.mark.parametrize(
    ("format", "raw", "form"),
    [
        ("mistral", "[TOOL_CALLS]get_time[ARGS]{}", "[A-Za-z0-9]{9}"),
        ("mistral_v3", '[TOOL_CALLS][{"name": "get_time", "arguments": {}}]', "[A-Za-z0-9]{9}"),
        ("lfm2", "<|tool_call_start|>[get_time()]<|tool_call_end|>", r"call_\w+"),
    ],
)
def test_a_made_up_id_follows_the_seed_and_has_the_form_that_the_template_demands(format, raw, form):
    first, second = (unrender.parse(raw, format, seed=seed).message["tool_calls"][0]["id"] for seed in "ab")
    assert first != second
    assert first == unrender.call_id(format, "a", 0)
    assert re.fullmatch(form, first)


# Limits.


def nested(format, depth):
    """Too deep for the writer, which recurses."""
    if SPECS[format].calls[0].body == "elements":
        opener, closer = "]<]minimax[>[<item>", "]<]minimax[>[</item>"
    else:
        opener, closer = "[", "]"
    raw = write(format, ("measure", {"size": 987654}), TRAIN)
    return raw.replace("987654", opener * depth + "1" + closer * depth)


@every_call_format
def test_a_value_may_be_200_levels_deep(format):
    value = json.loads("[" * 200 + "1" + "]" * 200)
    assert calls(unrender.parse(nested(format, 200), format)) == [("measure", {"size": value}), TRAIN]


@every_call_format
@pytest.mark.parametrize("depth", [201, 10_000])
def test_a_deeper_value_drops_its_call(format, depth):
    result = unrender.parse(nested(format, depth), format)
    assert "too-deep" in codes(result)
    assert calls(result) in ([TRAIN], [] if format in UNMARKED else [TRAIN])


@pytest.mark.parametrize("items", ['1, -2.5e3, "a\\n"', '1,2 , "a"', ", ".join(["7"] * 150), "", "[1], [2, 3]"])
def test_a_list_keeps_its_items_whatever_its_spacing_and_length(items):
    result = parse(write("hermes", ("measure", {"size": 987654})).replace("987654", f"[{items}]"), "hermes")
    assert calls(result) == [("measure", {"size": json.loads(f"[{items}]")})]


def test_a_generation_past_64_mib_is_refused():
    half = "x" * (32 * 1024 * 1024)
    with pytest.raises(unrender.LimitError, match="64 MiB"):
        unrender.parse(half + half + "x")
    parser = unrender.Parser("plain")
    parser.feed(half)
    with pytest.raises(unrender.LimitError, match="64 MiB"):
        parser.feed(half + "x")


@every_call_format
def test_what_json_cannot_hold_never_gives_invalid_json(format):
    for value in ["NaN", "Infinity", "-Infinity", "nan", "[NaN]", "+1", ".5", "5.", "0x1F", "1_000", "-", "1e", "٣"]:
        result = parse(write(format, ("measure", {"size": 987654})).replace("987654", value), format)
        assert calls(result) or value in result.message["content"]


@every_call_format
def test_a_lone_surrogate_is_kept(format):
    call = ("send_note", {"text": "half \ud83d of a pair"})
    assert calls(parse(write(format, call), format)) == [call]


ACTION = '<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "f", "parameters": {}}]<|END_ACTION|>'
HARMONY_CALL = "<|start|>assistant<|channel|>commentary to=functions.f<|message|>{}<|call|>"


@pytest.mark.parametrize(
    ("format", "raw"),
    [
        ("cohere_command3", f"<|START_RESPONSE|>One.<|END_RESPONSE|>{ACTION}<|START_RESPONSE|>Two.<|END_RESPONSE|>"),
        ("cohere_command4", f"<|START_TEXT|>One.<|END_TEXT|>{ACTION}Two."),
        (
            "openai",
            f"<|channel|>commentary<|message|>One.<|end|>{HARMONY_CALL}<|start|>assistant<|channel|>final<|message|>Two.",
        ),
    ],
)
def test_a_newline_separates_blocks_of_content_around_a_call(format, raw):
    assert parse(raw, format).message["content"] == "One.\nTwo."


@pytest.mark.parametrize(("first", "second"), [("One. ", "Two."), ("One.", " Two.")])
def test_blocks_that_a_space_separates_get_no_newline(first, second):
    raw = f"<|START_RESPONSE|>{first}<|END_RESPONSE|>{ACTION}<|START_RESPONSE|>{second}<|END_RESPONSE|>"
    assert parse(raw, "cohere_command3").message["content"] == "One. Two."


def test_one_block_of_content_gets_no_newline():
    block = "<|START_RESPONSE|>One.<|END_RESPONSE|>"
    for raw in block + ACTION, ACTION + block, f"<|START_RESPONSE|><|END_RESPONSE|>{ACTION}{block}":
        assert parse(raw, "cohere_command3").message["content"] == "One."
