"""Calls and markers in code spans and fences."""

import pytest

import unrender
from library.judge import CALL_FORMATS, SPECS, TOOLS, calls, codes, parse, parts, severities, write

TRAIN = ("find_train", {"to": "Bergen", "seats": 2})
NOTE = ("send_note", {"text": "Run `make`:\n```sh\nmake\n```\nand wait."})
# Their calls can stand after text, and have no fence of their own.
TAGGED = [name for name in CALL_FORMATS if write(name, TRAIN).lstrip()[0] in "<]" and not SPECS[name].messages.open]
TAGGED = [name for name in [*TAGGED, "mistral"] if "```" not in write(name, TRAIN)]

every_tagged_format = pytest.mark.parametrize("format", TAGGED)


def named_and_detected(raw, format):
    return parse(raw, format, tools=TOOLS), unrender.parse(raw, tools=TOOLS)


@every_tagged_format
@pytest.mark.parametrize(
    "frame",
    [
        "It writes `{}` for that.",
        "As in ``{}``",
        "So:\n\n```xml\n{}\n```\n\nThat is all.",
        "```\nFirst\n{}\n```\nDone.",
        "```markdown\n```sh\nls\n```\n{}\n```\nDone.",
    ],
)
def test_a_quoted_call_is_text(format, frame):
    raw = frame.format(write(format, TRAIN).strip())
    for result in named_and_detected(raw, format):
        assert (parts(result), codes(result)) == ((None, raw, []), ["quoted-call"])


@every_tagged_format
def test_a_real_call_may_follow_a_quoted_one_of_any_format(format):
    for other in format, "mistral", "hermes", "openai":
        for frame in "Unlike `{}`, this is safe.", "Not this:\n```\n{}\n```\nBut this.":
            text = frame.format(write(other, TRAIN).strip())
            for result in named_and_detected(text + write(format, NOTE).strip(), format):
                assert parts(result) == (None, text, [NOTE])


@every_tagged_format
def test_a_fence_that_ends_the_reply_is_markup(format):
    first, second = (f"```xml\n{write(format, call).strip()}\n```" for call in (TRAIN, NOTE))
    for raw, due in (f"Checking.\n{first}", [TRAIN]), (f"Checking.\n{first}\n\n{second}\n", [TRAIN, NOTE]):
        for result in named_and_detected(raw, format):
            assert (result.message["content"].strip(), calls(result)) == ("Checking.", due)
            assert ("fenced-call", "warning") in [(found.code, found.severity) for found in result.diagnostics]


@every_tagged_format
@pytest.mark.parametrize(
    "frame",
    [
        "Run:\n```bash\nmake\n{}\nDone.",
        "Run:\n```bash\nmake\n{}\nThen:\n```sh\nls\n```\nDone.",
        "The ` key opens it.\n{}\nSee `notes` too.",
        "The ` key opens it. {} See `notes` too.",
        "Use `ls` or ```ls -l``` first.{}Then `cd`.",
        "```py\nx = 1\n```\n{}\n```py\ny = 2\n```\nDone.",
        "~~~\n{}\n~~~\nDone.",
        "It goes in a ``` block.\n{}\n```\nx\n```\nDone.",
        "```markdown\n```sh\nls\n```\n```\n{}\n```\nx\n```\nDone.",
        "Type ``` to open a fence.\n{}\n```\nx\n```\nDone.",
    ],
)
def test_code_that_is_closed_or_never_closes_hides_nothing(format, frame):
    for result in named_and_detected(frame.format(write(format, NOTE)), format):
        assert calls(result) == [NOTE]


@pytest.mark.parametrize(
    "raw",
    [
        'Start with `<tool_call>{"name": "f", "arguments": {"a": "` and go on.',
        'It is `<tool_call>{"name": "f", "arguments": {...}}</tool_call>` in short.',
        'It is `<tool_call>{"name": "f", "arguments": {}}` and a closer.',
        "So:\n```\n<tool_call> opens a call\n```",
    ],
)
def test_half_a_call_in_code_is_no_fault(raw):
    result = parse(raw, "hermes")
    assert (parts(result), result.finish_reason) == ((None, raw, []), "stop")
    assert severities(result) <= {"note"}


def test_a_broken_call_in_the_last_fence_is_reported():
    raw = '```\n<tool_call>{"name": "f", "arguments": {"a": }}</tool_call>\n```'
    result = parse(raw, "hermes")
    assert (parts(result), codes(result)) == ((None, raw, []), ["broken-call"])


@pytest.mark.parametrize("span", ["`</think>`", "``</think>``", "```</think>```"])
def test_a_closer_that_is_a_whole_span_does_not_end_reasoning(span):
    text = f"It ends at {span}, I see."
    for format in "hermes", None:
        assert parts(parse(text, format)) == (None, text, [])
        assert parts(parse(f"<think>{text}</think>Yes.", format)) == (text, "Yes.", [])
        assert parts(parse(f"{text}</think>Yes.", format)) == (text, "Yes.", [])


@pytest.mark.parametrize(("before", "after"), [("Use `a", "b` here."), ("So:\n```\nHm.", "Yes.\n```\n\nSplit there.")])
def test_other_code_quotes_a_closer_only_if_no_reasoning_is_known_to_be_open(before, after):
    text = f"{before}</think>{after}"
    for format in "hermes", None:
        assert parts(parse(text, format)) == (None, text, [])
        assert parts(parse(f"<think>{text}", format)) == (before, after, [])
        assert parts(parse(text, format, prompt="<think>")) == (before, after, [])


THINKERS = ["hermes", "qwen3_coder", "gemma4", "mistral", "cohere_command3", "kimi_k3", "openai", "solar_open"]
STRAY = ["Try:\n```py\nx", "Press `.", "The ` one.", "Press `", "Say `a`", "In a ``` block.", "Usage\n~~~~~\nx"]
ANSWERS = ["Yes.", "So:\n```py\ny\n```\nDone.", "```\ny\n```\nDone.", "Use `y`.", "Press ` now.", "Usage\n~~~~~\ny"]


@pytest.mark.parametrize("format", THINKERS)
@pytest.mark.parametrize("thought", STRAY)
def test_code_that_reasoning_leaves_open_swallows_nothing(format, thought):
    for answer, due in [*((answer, []) for answer in ANSWERS), (None, [NOTE])]:
        raw = write(format, *due, reasoning=thought, content=answer)
        start = raw.index(thought)
        for text, prompt in (raw, None), (raw[start:], raw[:start]), (raw[start:], None):
            for name in format, None:
                assert parts(parse(text, name, prompt=prompt)) == (thought, answer, due)


def test_spans_on_both_sides_of_a_closer_do_not_quote_it():
    for opener in "<think>", "":
        assert parts(parse(f"{opener}Say `a`</think>`a`", None)) == ("Say `a`", "`a`", [])


@pytest.mark.parametrize("format", [*THINKERS, "deepseek_v3"])
@pytest.mark.parametrize("prose", STRAY)
def test_a_value_does_not_close_code_that_the_prose_leaves_open(format, prose):
    note = ("send_note", {"text": "a ` b\n```\nc\n```\nd"})
    for result in named_and_detected(write(format, note, content=prose), format):
        assert parts(result) == (None, prose, [note])


@pytest.mark.parametrize("rest", ['"a\n```\nb', '"a\n```\nb", "c": }}</tool_call>'])
def test_the_value_of_a_faulty_call_does_not_quote_a_whole_call(rest):
    raw = "```\nmake\n" + write("hermes", TRAIN) + '<tool_call>{"name": "send_note", "arguments": {"text": ' + rest
    for result in named_and_detected(raw, "hermes"):
        assert calls(result) == [TRAIN]


@pytest.mark.parametrize("frame", ["Not `{}` yet.", "Not `this {}` yet.", "Not:\n```\n{}\n```\nyet."])
def test_a_quoted_call_in_reasoning_is_no_call(frame):
    thought = frame.format(write("glm47", TRAIN))
    assert parts(parse(f"<think>{thought}", "glm47")) == (thought, None, [])
    result = parse(f"<think>{thought}</think>", "glm47")
    assert (parts(result), codes(result)) == ((thought, None, []), [])


def test_a_value_does_not_close_code_in_reasoning_that_never_closes():
    assert calls(parse("<think>Try:\n```py\nx\n" + write("glm47", NOTE), "glm47")) == [NOTE]


@pytest.mark.parametrize("frame", ["Like `{}`.", "Like `this {}`.", "Like:\n```\n{}\n```\nGo."])
@pytest.mark.parametrize("format", ["hermes", "qwen3_coder", "glm47", "gemma4"])
def test_half_a_quoted_call_in_reasoning_does_not_swallow_the_real_call(format, frame):
    thought = frame.format(write(format, TRAIN).partition("Bergen")[0].strip())
    for result in named_and_detected(write(format, NOTE, reasoning=thought), format):
        assert parts(result) == (thought, None, [NOTE])


@pytest.mark.parametrize(
    ("format", "markup"),
    [
        ("mistral", "[THINK]Hm.[/THINK]"),
        ("hermes", "<|im_end|>\n<|im_start|>assistant\n"),
        ("openai", "Hi<|end|><|start|>assistant<|channel|>commentary to=functions.get_time<|message|>{}<|call|>"),
    ],
)
def test_quoted_markers_of_a_turn_are_text(format, markup):
    text = f"It goes:\n```\n{markup}\n```\nAnd so on."
    for result in named_and_detected(write(format, content=text), format):
        assert parts(result) == (None, text, [])
    assert parts(unrender.parse(text)) == (None, text, [])


def test_an_end_token_that_closes_a_strikethrough_is_text():
    assert parse("Was <s>20</s>", "mistral").message["content"] == "Was <s>20</s>"
    assert parse("Was <s>20</s> once.</s>", "mistral").message["content"] == "Was <s>20</s> once."
    assert parse("It starts with `<s>`.</s>", "mistral").message["content"] == "It starts with `<s>`."


def test_the_fence_of_a_call_does_not_close_code_that_the_prose_leaves_open():
    for result in named_and_detected(write("deepseek_v3", TRAIN, content="```python\nx = 1\nGood."), "deepseek_v3"):
        assert calls(result) == [TRAIN]


def test_half_a_quoted_call_of_another_format_does_not_decide_the_format():
    prose = "Like this:\n```console\n<function=pay>\n<parameter=fare>\n1.50\n```\nGood."
    for result in named_and_detected(write("gemma4", TRAIN, content=prose), "gemma4"):
        assert calls(result) == [TRAIN]
