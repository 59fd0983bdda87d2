"""Whole conversations through the commands. In an expected file, `#1` is the first id that had to be made up."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from unrender_cli.core.generation import Generation
from unrender_cli.inputs import read

FOLDER = Path(__file__).parents[4] / "samples" / "transcripts"
SAMPLES = sorted(path for path in FOLDER.iterdir() if ".expected" not in path.suffixes)
CHATML = (FOLDER / "chatml.txt").read_text(encoding="utf-8")
CALL = '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>'


def run(*args, stdin=""):
    text = stdin if isinstance(stdin, str) else json.dumps(stdin)
    done = subprocess.run([sys.executable, "-m", "unrender_cli", *args], input=text.encode(), capture_output=True)
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def parse(given, *args):
    _, out, _ = run("parse", *args, stdin=given)
    made_up = [id for id in dict.fromkeys(re.findall(r'"id":"(\w+)"', out)) if id not in str(given)]
    for number, id in enumerate(made_up, 1):
        out = out.replace(id, f"#{number}")
    return lines(out)


def brief(given, *args):
    return [(each["role"], each.get("tool_call_id"), each["content"]) for each in parse(given, *args)]


def chatml(*turns):
    return "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in turns)


@pytest.fixture
def items(tmp_path):
    def items(given):
        (tmp_path / "input").write_text(given if isinstance(given, str) else json.dumps(given), encoding="utf-8")
        return list(read([str(tmp_path / "input")]))

    return items


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_a_sample_gives_its_expected_messages(path):
    expected = path.with_suffix(".expected.jsonl").read_text(encoding="utf-8")
    assert parse(path.read_text(encoding="utf-8")) == lines(expected)


def test_only_the_split_sample_has_a_finding():
    status, out, _ = run("check", *map(str, SAMPLES))
    [finding] = json.loads(out)["findings"]
    assert (status, finding["kind"], finding["count"]) == (1, "split-turn", 1)
    assert finding["examples"][0]["source"] == {"file": str(FOLDER / "split-turn.txt"), "line": 21}


@pytest.mark.parametrize(
    ("given", "count"),
    [
        (chatml(("user", "Go"), ("assistant", f"Now.\n{CALL}")), 0),
        (chatml(("user", "Go"), ("assistant", "Now."), ("user", "Well?"), ("assistant", CALL)), 0),
        (chatml(("user", "Go"), ("assistant", f"Now.{CALL}"), ("assistant", CALL)), 0),
        ("<s>[INST]Go[/INST]Now.</s>[TOOL_CALLS]f[ARGS]{}</s>", 1),
        ("<|turn>user\nGo<turn|>\n<|turn>model\nNow.<turn|>\n<|tool_call>call:f{}<tool_call|>", 1),
        (
            "<|start|>user<|message|>Go<|end|><|start|>assistant<|channel|>final<|message|>Now.<|end|>"
            "<|start|>assistant to=functions.f<|channel|>commentary json<|message|>{}<|call|>",
            1,
        ),
        (
            "<｜User｜>Go<｜Assistant｜>Now.<｜end▁of▁sentence｜><｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f"
            "<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜><｜end▁of▁sentence｜>",
            1,
        ),
        (
            {
                "messages": [
                    {"role": "assistant", "content": "Now."},
                    {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]},
                ]
            },
            1,
        ),
    ],
)
def test_split_turns(given, count):
    assert [found["kind"] for found in json.loads(run("check", stdin=given)[1])["findings"]] == ["split-turn"] * count


@pytest.mark.parametrize(
    "given",
    [
        "<|im_start|>assistant\nHello.<|im_end|>",
        f"<|im_start|>user\n{CALL}<|im_end|>",
        "<|im_start|>think\nAs the <|user|> says.<|im_end|>\n<|im_start|>answer\nYes.<|im_end|>",
        "ChatML looks like this:\n" + CHATML,
        "<think>They ask about ChatML.</think>\n" + CHATML,
        "<|im_start|>assistant\nWrite `<|im_start|>user\n` first.<|im_end|>",
        "[INST] and [/INST] stand around what the user says.",
        "<｜User｜> and <｜Assistant｜> are DeepSeek's role tokens.",
        "<|start|>assistant<|channel|>analysis<|message|>A <|user|>.<|end|><|start|>final<|message|>Hi.<|return|>",
        {"messages": ["Hello", "Goodbye"]},
        {"messages": [{"from": "Ada", "role": "admin", "content": "Hi"}]},
        {"input": [1, 2], "sum": 3},
        {"name": "send", "arguments": {"messages": [{"role": "user", "content": "Hi"}]}},
        [{"role": "user", "name": "Ada"}],
        [{"type": "function_call", "name": "f", "arguments": {}}],
        {"messages": [{"role": "user", "content": "Hi"}], "completion": "Hello."},
        {"raw": CHATML},
    ],
    ids=lambda given: str(given)[:40],
)
def test_what_is_no_conversation_is_one_generation(given, items):
    [item] = items(given)
    assert isinstance(item, Generation)
    assert item.origin.input_kind in ("text", "dataset", "records")


@pytest.mark.parametrize(
    "change", [repr, json.dumps, "\ufeff\n{}".format, "```\n{}```".format, lambda text: text.replace("\n", "\r\n")]
)
def test_a_pasted_conversation_is_the_same(change):
    assert parse(change(CHATML)) == lines((FOLDER / "chatml.expected.jsonl").read_text(encoding="utf-8"))


def test_the_kind_can_be_named():
    text = "[INST] Hi [/INST] Hello"
    assert brief(text, "--input", "transcript") == [("user", None, "Hi"), ("assistant", None, "Hello")]
    assert len(parse(CHATML, "--input", "text")) == 1
    status, _, err = run("parse", "--input", "transcript", stdin="Hello")
    assert (status, "role markers" in err) == (2, True)


def test_a_result_is_never_tied_to_the_wrong_call():
    broken = '<tool_call>\n{"name": "g", "arguments": {a b}}\n</tool_call>'
    text = chatml(("user", "Go"), ("assistant", broken + CALL), ("tool", "for g"), ("tool", "for f"))
    assert brief(text)[2:] == [("tool", None, "for g"), ("tool", None, "for f")]
    text = chatml(("user", "Go"), ("assistant", CALL), ("user", "Stop"), ("tool", "late"))
    assert brief(text)[-1] == ("tool", None, "late")
    assert "<stdin>:9: note: this tool result could not be matched" in run("parse", stdin=text)[2]


def test_a_user_s_words_beside_or_about_results_stay_the_user_s():
    result = "<tool_response>\n a\n\n</tool_response>"
    text = chatml(("user", f"What is {result}?"), ("assistant", CALL), ("user", f"{result}\nGo on."))
    assert brief(text) == [
        ("user", None, f"What is {result}?"),
        ("assistant", None, None),
        ("tool", "#1", " a\n"),
        ("user", None, "Go on."),
    ]


def test_a_result_may_quote_a_stream():
    stream = 'data: {"choices": [{"delta": {"content": "x"}}]}\n\n' * 12
    assert brief(chatml(("user", "Go"), ("assistant", CALL), ("tool", stream)))[2] == ("tool", "#1", stream)


def test_the_older_forms_of_mistral_and_deepseek():
    mistral = (
        '<s>[INST] Go[/INST][TOOL_CALLS] [{"name": "f", "arguments": {}, "id": "abcdefghi"}]</s>'
        '[TOOL_RESULTS] {"content": [1], "call_id": "abcdefghi"}[/TOOL_RESULTS] Done.</s>'
    )
    assert brief(mistral)[2:] == [("tool", "abcdefghi", "[1]"), ("assistant", None, "Done.")]
    deepseek = (
        "<｜User｜>Go<｜Assistant｜><｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n{}\n```"
        "<｜tool▁call▁end｜><｜tool▁calls▁end｜><｜end▁of▁sentence｜>"
        "<｜tool▁outputs▁begin｜><｜tool▁output▁begin｜>[1]<｜tool▁output▁end｜><｜tool▁outputs▁end｜>"
    )
    assert brief(deepseek)[1:] == [("assistant", None, None), ("tool", "#1", "[1]")]


def test_each_turn_of_a_responses_list_is_one_message():
    def thought(text):
        return {"type": "reasoning", "summary": [{"text": text}]}

    def call(id):
        return {"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"}

    said = [{"role": "assistant", "content": text} for text in "ab"]
    given = [thought("x"), said[0], thought("y"), said[1], {"type": "web_search_call"}, call("c1"), call("c2")]
    summary = [
        (each["reasoning_content"], each["content"], [call["id"] for call in each.get("tool_calls", ())])
        for each in parse(given)
    ]
    assert summary == [("x", "a", []), ("y", "b", ["c1", "c2"])]


def test_anthropic_s_blocks():
    use = {"type": "tool_use", "id": "toolu_1", "name": "f", "input": {"n": 1}}
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": [{"type": "text", "text": "ok"}]}
    messages = [
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, use]},
        {"role": "user", "content": [result, {"type": "text", "text": "Next."}]},
    ]
    call = {"id": "toolu_1", "type": "function", "function": {"name": "f", "arguments": '{"n": 1}'}}
    assert parse({"system": "Be brief.", "messages": messages}) == [
        {"role": "system", "content": "Be brief."},
        {"role": "assistant", "content": None, "reasoning_content": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "toolu_1", "content": "ok"},
        {"role": "user", "content": "Next."},
    ]


def test_a_bad_item_is_reported_and_the_rest_is_read():
    status, out, err = run(
        "parse", stdin={"messages": [{"role": "user", "content": "Hi"}, 7, {"role": "user", "content": "Ho"}]}
    )
    assert (status, len(lines(out))) == (2, 2)
    assert "<stdin>:1: error: this is not a message, a tool call or a tool result: 7" in err


def test_a_broken_request_is_no_generation():
    status, out, err = run("parse", stdin='{"messages": [{"role": "user", "content": "Hi"},]}')
    assert (status, out, "not valid JSON" in err) == (2, "", True)


def test_what_parse_prints_reads_back_as_it_is():
    out = run("parse", stdin=CHATML)[1]
    assert run("parse", stdin=out)[1] == out
    records = run("parse", "-o", "record", stdin=CHATML)[1]
    assert lines(run("parse", stdin=records)[1]) == [lines(out)[1]]


def test_the_other_commands_take_the_assistant_s_turns():
    path = str(FOLDER / "harmony.txt")
    found = [(each["id"], each["input"], each["format"]) for each in lines(run("detect", path)[1])]
    assert found == [("1", "transcript", "openai"), ("2", "transcript", "openai")]
    assert [each["finish_reason"] for each in lines(run("replay", path)[1]) if each["chunk"] is None] == [
        "tool_calls",
        "stop",
    ]
    assert len(lines(run("parse", "-o", "completion", path)[1])) == 2
    assert [each["content"] for each in lines(run("parse", "--id", "2", path)[1])] == ["At 06:10."]
    assert "no assistant message" in run("detect", stdin=chatml(("system", "Hi"), ("user", "Ho")))[2]


def test_the_pretty_view_shows_every_message_as_text():
    out = run("parse", "-o", "pretty", stdin=chatml(("user", "[bold]\x1b[31mHi"), ("assistant", CALL), ("tool", "ok")))[
        1
    ]
    assert r"[bold]\x1b[31mHi" in out
    assert re.search(r"(call_\w+).*tool_call_id +\1", out, re.DOTALL)


def test_a_plain_file_does_not_load_the_readers(tmp_path):
    (tmp_path / "reply").write_text(f"<|im_start|>assistant\n{CALL}")
    code = "import sys; from unrender_cli.inputs import read; list(read(sys.argv[1:])); print(*sys.modules)"
    assert b"transcripts" not in subprocess.check_output([sys.executable, "-c", code, tmp_path / "reply"])


def test_a_row_of_a_data_set_may_hold_a_conversation(items):
    turns = "<|im_start|>user\nLate?<|im_end|>\n<|im_start|>assistant\nNo.<|im_end|>\n"
    _, question, answer, _ = items({"text": turns, "tools": [{"name": "now"}]})
    assert question.message == {"role": "user", "content": "Late?"}
    assert (answer.raw, answer.request.tools, answer.source.line) == ("No.", [{"name": "now"}], 1)


def test_a_string_input_is_the_users(items):
    _, question, _ = items({"model": "m", "input": "Late?"})
    assert question.message == {"role": "user", "content": "Late?"}
