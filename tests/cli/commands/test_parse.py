import json
import re

import pytest
from openai.types.chat import ChatCompletion

CALL = '<tool_call>\n{"name": "book_room", "arguments": {"floor": 3}}\n</tool_call>'
TAGGED = "<tool_call>\n<function=book_room>\n<parameter=floor>\n3\n</parameter>\n</function>\n</tool_call>"
FLOOR_AS_TEXT = [{"name": "book_room", "input_schema": {"properties": {"floor": {"type": "string"}}}}]


def arguments(message):
    return [json.loads(call["function"]["arguments"]) for call in message["tool_calls"]]


def test_a_pipe_gets_one_message_a_line(run):
    done = run("parse", stdin=[{"raw": "Hello."}, {"raw": f"<think>\nEasy.\n</think>\n\n{CALL}"}])
    answer, called = done.lines
    assert answer == {"role": "assistant", "content": "Hello."}
    assert (called["reasoning_content"], called["content"], arguments(called)) == ("Easy.", None, [{"floor": 3}])
    assert (done.status, done.err) == (0, "")


def test_call_ids_repeat_between_runs_and_differ_between_generations(run):
    first, second = (run("parse", stdin=[{"raw": CALL}, {"raw": CALL}]) for _ in range(2))
    assert first.out == second.out
    assert len({message["tool_calls"][0]["id"] for message in first.lines}) == 2


def test_a_record_parses_again_to_itself(run):
    records = [
        {"id": "typed", "raw": TAGGED, "tools": FLOOR_AS_TEXT},
        {
            "raw": "Still thinking",
            "prompt": "<|im_start|>user\nMy PIN is 4471<|im_end|>\n<think>\n",
            "finish": "length",
        },
        {"chunks": [CALL[:30], CALL[30:40]], "version": 1, "may_be_cut": True},
        {"raw": None, "server_message": {"role": "assistant", "content": CALL}},
        {"raw": CALL.replace("3", '"\udce9"')},
    ]
    saved = run("parse", "-o", "record", stdin=records)
    assert len(saved.lines) == len(records)
    assert saved.lines[1]["message"]["reasoning_content"] == "Still thinking"
    assert "4471" not in saved.out
    assert run("parse", "-o", "record", stdin=saved.out).out == saved.out


def test_a_record_names_only_a_format_of_the_catalog(run, tmp_path):
    spec = tmp_path / "mine.toml"
    spec.write_text(run("formats", "hermes", "-o", "spec").out)
    assert run("parse", "-o", "record", stdin=CALL).only["format"] == "hermes"
    record = run("parse", "-o", "record", "-f", spec, stdin=CALL).only
    assert (record["format"], arguments(record["message"])) == (None, [{"floor": 3}])


def test_a_records_format_is_never_a_path(run, tmp_path):
    spec = tmp_path / "mine.toml"
    spec.write_text(run("formats", "hermes", "-o", "spec").out)
    done = run("parse", stdin={"raw": CALL, "format": str(spec)})
    assert (done.status, done.out) == (2, "")


def test_openai_accepts_completions(run):
    done = run("parse", "-o", "completion", stdin=[{"raw": "Hi"}, {"raw": CALL}, {"raw": CALL[:40]}])
    completions = [ChatCompletion.model_validate(line, strict=True) for line in done.lines]
    assert [each.choices[0].finish_reason for each in completions] == ["stop", "tool_calls", "length"]


@pytest.mark.parametrize("document", [FLOOR_AS_TEXT, {"model": "m", "tools": FLOOR_AS_TEXT}])
def test_the_tools_option_overrides_the_input(run, tmp_path, document):
    tools = tmp_path / "tools.json"
    tools.write_text(json.dumps(document, indent=2), encoding="utf-16")
    assert arguments(run("parse", "--tools", tools, stdin={"raw": TAGGED, "tools": []}).only) == [{"floor": "3"}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[\n{", "tools.json:2:2: the tools are not JSON"),
        ('{"model": "m"}', "a list of tools"),
        ("[7]", "tools.json: "),
    ],
)
def test_a_bad_tools_file_is_named(run, tmp_path, text, cause):
    (tmp_path / "tools.json").write_text(text)
    done = run("parse", "--tools", tmp_path / "tools.json", stdin="Hello.")
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


def test_the_format_and_prompt_options_override_the_input(run):
    assert run("parse", "-f", "LFM2", stdin={"raw": CALL, "format": "hermes"}).only["content"] == CALL
    assert run("parse", "--prompt", "<think>\n", stdin={"raw": "Hm", "prompt": ""}).only["reasoning_content"] == "Hm"


def test_ids_select_generations(run):
    done = run(
        "parse", "--id", "3", "--id", "b", "--id", "z", stdin=[{"raw": "A"}, {"id": "b", "raw": "B"}, {"raw": "C"}]
    )
    assert [message["content"] for message in done.lines] == ["B", "C"]
    assert (done.status, done.err) == (2, "unrender: error: no generation has the id z\n")


def test_a_bad_record_or_file_is_reported_and_the_rest_goes_on(run):
    done = run("parse", "missing.txt", "-", stdin=[{"raw": "A"}, {"raw": "B", "format": "hermez"}, {"raw": "C"}])
    assert [message["content"] for message in done.lines] == ["A", "C"]
    assert done.status == 2
    assert "missing.txt" in done.err
    assert re.search(r"<stdin>:2: error: .*hermez.*hermes", done.err)


def test_a_diagnostic_names_the_generation_and_its_line(run):
    done = run("parse", stdin=[{"raw": "Fine."}, {"id": "r7", "raw": CALL[:40]}])
    assert re.fullmatch(r"<stdin>:2: error: \[r7\] .* \[cut-off-call\] .*book_room.*\n", done.err)
    assert done.status == 0


@pytest.mark.parametrize(("finish", "names_both"), [(None, True), ("length", False)])
@pytest.mark.parametrize("command", ["parse", "replay"])
def test_a_cut_off_call_names_both_causes_where_the_log_cannot_tell(run, command, finish, names_both):
    done = run(command, stdin={"version": 1, "raw": CALL[:40], "may_be_cut": True, "finish": finish})
    assert ("token limit was reached or the logger" in done.err) == names_both


def test_output_is_utf8_in_any_locale(run_process, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    assert "潮" in run_process("parse", "-o", "pretty", stdin="潮").out


def test_odd_values_give_valid_json(run):
    tools = '[{"name": "f", "input_schema": {"maximum": 123456789012345678901234567890, "minimum": NaN}}]'
    done = run("parse", "-o", "record", stdin=b'{"raw": "a\\ud800b\xff\\u009b", "tools": %b}\n' % tools.encode())
    assert done.only["message"]["content"] == "a\ufffdb\ufffd\x9b"
    assert "\x9b" not in done.out
    assert done.only["tools"][0]["input_schema"]["maximum"] == 123456789012345678901234567890


def test_a_task_number_without_its_port_gets_a_hint(run):
    done = run("parse", "--id", "7", stdin={"id": "8081/7", "raw": "Hi"})
    assert (done.status, done.err) == (2, "unrender: error: no generation has the id 7; did you mean 8081/7?\n")


def test_captures_with_different_calls_get_different_ids(run):
    def id_of(name):
        message = {"role": "assistant", "tool_calls": [{"function": {"name": name, "arguments": "{}"}}]}
        return run("parse", stdin=message).only["tool_calls"][0]["id"]

    assert id_of("ring") == id_of("ring") != id_of("knock")


def test_a_spec_key_that_does_nothing_gets_a_warning(run, tmp_path):
    (tmp_path / "mine.toml").write_text('version = 1\nname = "x"\n[calls]\nopen = "<c>"\nstring_delimiter = "|"')
    done = run("parse", "-f", tmp_path / "mine.toml", stdin="Hello.")
    assert (done.status, done.only["content"]) == (0, "Hello.")
    assert "calls.string_delimiter: the object body ignores this key" in done.err
