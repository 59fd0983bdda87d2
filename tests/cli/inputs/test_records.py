"""Records, messages and data sets, and what is wrong with them."""

import json

import pytest

from unrender_cli.core.generation import origin_of
from unrender_cli.core.options import Options
from unrender_cli.core.records import column_fields, record
from unrender_cli.core.servers import Server
from unrender_cli.parsing.pipeline import Pipeline

GOOD = '{"raw": "good"}\n'


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"raw": 3}', "`raw` must be a string"),
        ('{"raw": "a", "tools": {}}', "`tools` must be a list"),
        ('{"raw": "a", "id": true}', "`id` must be a string or an integer"),
        ('{"raw": "a", "finish": "soon"}', "`finish` must be"),
        ('{"chunks": ["a", 1]}', "`chunks` must be a list of strings"),
        ('{"raw": "a", "chunks": ["b"]}', "`chunks`, when joined, must equal `raw`"),
        ('{"raw": null}', "needs `raw` or `chunks`"),
        ('{"raw": 3, "version": 2}', "has version 2"),
        ('{"raw": null, "message": {"tool_calls": [1]}}', "`tool_calls` of `message`"),
        ('{"raw": "cut', "not valid JSON"),
        ('{"raw": "a", "tools": [', "not valid JSON"),
        ('{"raw": "a", "tools": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_bad_record_is_named_and_the_others_are_kept(line, cause, place, read_input):
    items = read_input(GOOD * place + line + "\n" + GOOD * (2 - place))
    problem = items.pop(place)
    assert cause in problem.message
    assert (problem.source.line, problem.fatal) == (place + 1, True)
    assert [generation.raw for generation in items] == ["good", "good"]


def test_a_bad_item_of_an_indented_array_loses_no_other(read_input):
    text = json.dumps([{"raw": "a"}, {"raw": "b", "tools": [{"name": "f"}]}, {"raw": "c"}], indent=2)
    first, problem, last = read_input(text.replace('"b"', "oops"))
    assert (first.raw, problem.source.line, last.raw) == ("a", 5, "c")


@pytest.mark.parametrize("text", ['// exported\n[\n {"raw": "good"}\n]', "# exported\n" + GOOD + "// the end"])
def test_comment_lines_are_passed_over(text, read_input):
    assert [generation.raw for generation in read_input(text)] == ["good"]


def test_huge_integers_and_lone_surrogates_are_kept(read_input):
    [generation] = read_input('{"id": 123456789012345678901234567890, "raw": "\\ud83d"}')
    assert (generation.id, generation.raw) == ("123456789012345678901234567890", "\ud83d")


def test_a_message_is_a_recorded_parse(read_input):
    message = {"role": "assistant", "content": "<tool_call>"}
    [generation] = read_input(json.dumps(message))
    assert (generation.raw, generation.saved.message.to_openai()) == (None, message)


def test_a_saved_task_number_is_still_no_request_id(read_input):
    [generation] = read_input('{"version": 1, "id": "54", "id_given": false, "raw": "a"}')
    assert (generation.id, generation.id_given) == ("54", False)


def test_a_saved_record_may_show_no_field_of_the_servers_parse(read_input):
    [generation] = read_input('{"version": 1, "raw": "a", "server_message": {}, "server_fields": []}')
    assert generation.fields_shown == ()


@pytest.mark.parametrize("field", ["runs.1.reply", "runs[1].reply", "runs.-1.reply"])
def test_a_field_is_a_path(field, read_input):
    found, missing = read_input('{"text": "no", "runs": [{}, {"reply": "yes"}]}\n{"runs": []}\n', field=field)
    assert found.raw == "yes"
    assert missing.message == f"this row has no text at `{field}`"


def test_a_bad_record_keeps_its_number(read_input):
    first, _, last = read_input(GOOD + '{"raw": 3}\n' + GOOD)
    assert (first.id, last.id) == ("1", "3")


def test_a_key_of_saved_records_may_be_the_users_own(read_input):
    own, saved = read_input(
        '{"raw": "a", "message": "hi", "version": "b"}\n{"raw": "a", "message": "hi", "version": 1}'
    )
    assert (own.raw, own.saved.message, saved.message) == ("a", None, "`message` must be an object")


@pytest.mark.parametrize(
    ("given", "usual"),
    [
        ({"content": "No.", "reasoning": "Hm."}, {"content": "No.", "reasoning_content": "Hm."}),
        ({"content": "No.", "thinking": "Hm."}, {"content": "No.", "reasoning_content": "Hm."}),
        ({"content": [{"type": "text", "text": "N"}, {"type": "text", "text": "o."}]}, {"content": "No."}),
        (
            {"function_call": {"name": "now", "arguments": "{}"}},
            {"content": None, "tool_calls": [{"type": "function", "function": {"name": "now", "arguments": "{}"}}]},
        ),
    ],
)
def test_a_message_gets_the_usual_shape(given, usual, read_input):
    [generation] = read_input(json.dumps({"role": "assistant", **given}))
    assert generation.saved.message.to_openai() == {"role": "assistant", **usual}


def saved(generation):
    result = Pipeline(Options()).parse(generation)
    return json.loads(json.dumps(record(generation, result) | column_fields(generation)))


def test_records_of_version_0_1_0_open_whole(read_input, sample):
    for line in sample("captures/records-0.1.0.jsonl").splitlines():
        [generation] = read_input(line)
        old, new = json.loads(line), saved(generation)
        for key in old.keys() - {"source", "message", "diagnostics"}:
            assert new[key] == old[key], key
        assert (generation.saved.message.to_openai(), generation.saved.columns) == (old["message"], None)


def test_the_server_the_time_and_the_expected_message_are_kept(read_input):
    fields = {
        "server": {"name": "vllm", "tool_parser": "", "context_size": 4096},
        "time": "05-11 08:30:41",
        "expected": {"role": "assistant", "content": "Yes."},
    }
    [generation] = read_input(json.dumps({"raw": "No.", **fields}))
    assert generation.server == Server("vllm", tool_parser="", context_size=4096)
    assert fields.items() <= saved(generation).items()


def test_an_expected_call_may_be_a_bare_name_and_arguments(read_input):
    [generation] = read_input('{"raw": "", "expected": {"tool_calls": [{"name": "f", "arguments": {"a": 1}}]}}')
    assert generation.saved.expected.to_openai()["tool_calls"] == [
        {"type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
    ]


def test_a_request_gives_the_tools_and_is_saved_only_from_a_record(read_input):
    request = {"messages": [{"role": "user", "content": "A private question"}], "tools": [{"name": "f"}]}
    [generation] = read_input(json.dumps({"raw": "No.", "request": request}))
    assert (generation.request.body, generation.request.tools) == (request, [{"name": "f"}])
    assert saved(generation)["request"] == request
    generation = generation._replace(origin=origin_of("har"))
    assert "private" not in json.dumps(saved(generation))


def test_the_users_own_columns_outlast_any_number_of_saves(read_input):
    columns = {"task": 7, "source": "tickets", "expected": "Paris", "server": "b2", "time": 1.5, "message": "hi"}
    [generation] = read_input(json.dumps({"raw": "No.", **columns}))
    assert (generation.saved.columns, generation.saved.expected, generation.server) == (columns, None, Server())
    assert saved(generation)["task"] == 7
    [again] = read_input(json.dumps(saved(generation)))
    assert again.saved.columns == columns
