import pytest

import unrender
from library.judge import CALL_FORMATS, FORMATS, TOOLS, parse, parts, severities, write

TRAIN = ("find_train", {"to": "Bergen", "seats": 2})
ANSWERS = [
    "Trains run daily.",
    "[1](https://example.com) is the source.",
    "[print()](https://example.com/print) writes a line.",
    "[get_time()](https://example.com/clock) reads the clock.",
    "[see(this)](https://example.com)",
    "[Verse (1)]\nThe night train rolls",
    "[f(x) for x in y]",
    "[x] done\n[ ] not yet",
    'print(end="")',
    "```python\n[get_time()]\n```",
    '```json\n{"name": "get_time", "arguments": {}}\n```',
    'Send {"name": "get_time", "arguments": {}} to the server.',
    '{"name": "Voss", "population": 16000}',
    '{"name": "f", "description": "A tool.", "parameters": {"type": "object"}}',
    '[{"stop": {"name": "Voss"}}]',
    '>>> fares\n{"Bergen": 499}',
    'fares\n{"Bergen": 499}',
    "all\naboard",
    "thought\nand memory",
    "import functools\nfunctools[1]",
    "Action: take the 08:25.",
    "Here is my response:\nTake the 08:25.",
    "<answer>4</answer>",
    "<response>ok</response>",
    '<function name="f">x</function>',
    "Qwen wraps calls in `<tool_call>` and `</tool_call>`.",
    "Qwen starts a call with <tool_call> and then writes JSON",
    "<tool_call>…</tool_call> is the form.",
    "Use `<think>` and `</think>` tags.",
    "The `</think>` tag ends it.",
    "[TOOL_CALLS] is a control token.",
    "<|channel|> is a control token.",
    "Harmony puts <|channel|>final<|message|> before an answer.",
    "LFM2 writes <|tool_call_start|> first and <|tool_call_end|> last.",
    "<s>Old</s> new",
    "a < b, and so <",
    "analysis is what the assistant gave as its final commentary.",
    "analysisResult = run()",
    "finalAnswer is a variable.",
    "Thought: trains are nice.",
    "Call: me(maybe)",
    "A ReAct step looks like this.\nAction: search(query='x')",
    '{"thought": "Hm.", "answer": 4}',
    '{"tool_calls": []}',
    "Now 15, down from <s>20</s>",
]


@pytest.mark.parametrize("text", ANSWERS)
@pytest.mark.parametrize("tools", [TOOLS, None], ids=["tools", "no-tools"])
def test_prose_links_code_and_json_stay_content(text, tools):
    result = parse(text, None, tools=tools)
    assert (parts(result), result.finish_reason) == ((None, text, []), "stop")
    assert "error" not in severities(result)


@pytest.mark.parametrize("format", CALL_FORMATS)
def test_a_call_is_detected_when_it_is_cut_off(format):
    raw = write(format, TRAIN)
    result = unrender.parse(raw[: raw.index("gen")], tools=TOOLS, finish="length")
    assert parts(result) == (None, None, [])
    assert "error" in severities(result)


@pytest.mark.parametrize("format", ["hermes", "qwen3_coder", "glm47", "lfm2", "mistral", "gemma4", "deepseek_v31"])
def test_the_earliest_opener_with_a_valid_head_decides(format):
    mention = "Not `<minimax:tool_call>` or `<|START_ACTION|>`."
    later = write("nemotron_v2", TRAIN)
    found = unrender.detect(mention + write(format, TRAIN) + later)
    assert found.format.name == format
    assert found.evidence


def test_text_with_no_calls():
    assert unrender.detect("Yes.").format.name == "plain"
    assert unrender.detect("<think>Hm.</think>Yes.").format.name == "deepseek_r1"
    assert parts(unrender.parse("")) == (None, None, [])


@pytest.mark.parametrize(
    ("text", "prompt", "in_reasoning"),
    [
        ("Hm.</think>Yes.", None, True),
        ("Hm.</think>Yes.", "<|im_start|>assistant\n", False),
        ("Hm.", "<|im_start|>assistant\n<think>\n", True),
        ("Yes.", "<|im_start|>assistant\n<think>\n\n</think>\n\n", False),
        ("Yes.", "[INST]What is [THINK] for?[/INST]", False),
        ("<think>Hm.</think>Yes.", None, False),
        ('<tool_call>{"name": "f", "arguments": {"a": "</think>"}}</tool_call>', None, False),
    ],
)
def test_where_the_text_starts(text, prompt, in_reasoning):
    assert unrender.detect(text, prompt=prompt).in_reasoning is in_reasoning


def test_a_hint_only_breaks_ties():
    raw = write("qwen3_coder", TRAIN)
    assert unrender.detect(raw, hint="mimo").format.name == "mimo"
    assert unrender.detect(raw, hint="no such model").format.name == "qwen3_coder"
    overruled = unrender.detect(raw, hint="lfm2")
    assert (overruled.format.name, overruled.hint_overruled) == ("qwen3_coder", True)


def test_no_marker_alone_makes_detection_raise():
    for marker in {marker for format in unrender.all_formats() for marker in format.markers}:
        for text in marker, f"So {marker}", f"{marker}\n":
            assert "tool_calls" not in unrender.parse(text).message


@pytest.mark.parametrize("format", ["qwen3_coder", "glm47", "lfm2", "deepseek_v31"])
def test_a_call_in_closed_reasoning_does_not_decide(format):
    sketch = 'Like <tool_call>{"name": "get_time", "arguments": {}}</tool_call>, I think.'
    assert parts(unrender.parse(write(format, TRAIN, reasoning=sketch))) == (sketch, None, [TRAIN])


@pytest.mark.parametrize("format", ["llama3_json", "pythonic", "xlam", "hermes", "qwen3_coder"])
def test_a_call_inside_a_string_does_not_decide(format):
    call = ("send_note", {"text": "Write [TOOL_CALLS]get_time[ARGS]{} there"})
    assert parts(unrender.parse(write(format, call), tools=TOOLS)) == (None, None, [call])


@pytest.mark.parametrize("outer", CALL_FORMATS)
def test_no_format_in_a_value_decides_for_any_pair_of_formats(outer):
    needs_tools = outer in ("functionary_v3_2", "glm4_9b")  # Nothing else tells their calls from a line and JSON.
    for inner in map(unrender.get_format, FORMATS):
        call = ("send_note", {"text": f"They write:\n{inner.example()}\nand stop."})
        for reasoning, tools in (None, TOOLS if needs_tools else None), ("Hm.", TOOLS):
            raw = write(outer, call, reasoning=reasoning)
            if (named := parts(unrender.parse(raw, outer, tools=tools)))[2] == [call]:
                assert parts(unrender.parse(raw, tools=tools)) == named, inner


def test_an_end_token_that_formats_share_does_not_change_an_answer():
    for token in "<｜end▁of▁sentence｜>", "<|im_end|>", "<|endoftext|>", "</s>", "<|eot_id|>":
        assert parts(unrender.parse(f"<think>\nHm.\n</think>\n\nSo.{token}")) == ("Hm.", "So.", []), token


@pytest.mark.parametrize(
    "raw",
    [
        '<tool_call>\n{{"name": "get_time", "arguments": {}}}\n</tool_call>',
        '<tool_call>\n```json\n{"name": "get_time", "arguments": {}}\n```\n</tool_call>',
        "<tool_call>\nget_time(zone=1)\n</tool_call>",
        "<|tool_call_start|>[get+time=(zone=1)]<|tool_call_end|>",
        "<tool_call>not a call</tool_call>",
        "<|tool_call>get_time{zone:1}<tool_call|>",
        '<｜tool▁calls▁begin｜>get_time{"zone": 1}<｜tool▁calls▁end｜>',
    ],
)
def test_markers_round_a_broken_call_decide_so_that_it_is_reported(raw):
    result = unrender.parse(raw)
    assert parts(result) == (None, raw, [])
    assert "broken-call" in [diagnostic.code for diagnostic in result.diagnostics]


@pytest.mark.parametrize(
    "raw",
    ['{"name": "resnet", "parameters": 25}', '{"name": "resnet", "parameters": {}, "year": 2015}', "[note(see=below)]"],
)
def test_an_answer_that_only_begins_like_a_call_gets_no_diagnostic(raw):
    result = unrender.parse(raw)
    assert (parts(result), result.diagnostics) == ((None, raw, []), [])
