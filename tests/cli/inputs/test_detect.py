"""What is one generation, and what is not."""

import json

import pytest

from cli.generations import server_message
from unrender.errors import UnrenderError
from unrender_cli.core.generation import Generation
from unrender_cli.inputs import read, read_text

BODY = '{"choices": [{"message": {"content": "On time."}}]}'
TOKEN_LINE = "slot process_toke: id  0 | task 5 | n_decoded = 1, n_remaining = 9, next token:    70 'Hi'"


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "say", "parameters": {"text": "hi"}}',
        '{"name": "say", "arguments": "{}", "text": "hi"}',
        '{"name": "say", "parameters": {"raw": "cut o',
        '[{"name": "say", "arguments": {}}]',
        '{"answer": 4}',
        '{"name": "say", "parameters": {}}\n{"name": "wave", "parameters": {}}',
        '{"name": "say", "input": "hi"}',
        '"title": "Timetable",',
        r'<tool_call>{"name": "save", "arguments": {"html": "<p>\n<b>"}}</tool_call>',
        f"The server will answer with this:\n```json\n{BODY}\n```",
        f"Response:\n{BODY}\nThe text is under `choices`.",
        f"curl is a client. It prints\n{BODY}",
        '"Yes," she said, "no."',
        "```python\nx = 1\n```\nor\n```python\nx = 2\n```",
        "one | two\n--- | ---\na | b",
        "It failed at\nsrv  update_slots: all slots are idle\nso restart it.",
        f"<think>\nThe log has\n{TOKEN_LINE}\n</think>\nIt works.",
        f'Saving it: {{"text": "a\\n{TOKEN_LINE}"}}',
        "The server answers\nHTTP/1.1 200 OK\nand then the body.",
        "a stray\r\ncarriage return\nstays",
        "half a character \udcc3",
    ],
)
def test_a_generation_stays_as_it_is(text, read_input):
    [generation] = [item for item in read_input(text) if getattr(item, "fatal", True)]
    assert (generation.origin.input_kind, generation.raw) == ("text", text)


@pytest.mark.parametrize(
    ("snippet", "raw"),
    [
        (r'"a\/b\n\ud83d\ude86 \ud800"', "a/b\n🚆 \ud800"),
        (r"'it\'s\x21'", "it's!"),
        (r'"a\nb",', "a\nb"),
        (r'  "content": "say \"hi\"",', 'say "hi"'),
        ("'''two\nlines'''", "two\nlines"),
        ('```json\n"a\\n</think>b"\n```', "a\n</think>b"),
        ("````\n<think>Use\n```\nls\n```\n````", "<think>Use\n```\nls\n```"),
        ('```json\n{"raw": "a record"}\n```', "a record"),
    ],
)
def test_a_snippet_is_unwrapped(snippet, raw, read_input):
    assert [generation.raw for generation in read_input(snippet)] == [raw]


def test_blank_lines_around_a_text_are_dropped(read_input):
    assert [generation.raw for generation in read_input(" \n\n  a\n\nb \n\t\n")] == ["  a\n\nb "]


def test_log_lines_amid_prose_are_a_log(read_input):
    *_, generation = read_input(f"<details>\nThis is what I get:\n\n    {TOKEN_LINE}\n\nAny idea?\n")
    assert (generation.origin.input_kind, generation.raw, generation.source.line) == ("llamacpp", "Hi", 4)


def test_another_programs_log_is_no_generation(read_input):
    [problem] = read_input("2026-05-11 08:30:41 listening\n2026-05-11 08:30:44 GET /\n")
    assert problem.fatal and "not from a server that unrender knows" in problem.message


def test_the_kind_can_be_forced(read_input):
    assert [generation.raw for generation in read_input(TOKEN_LINE, kind="text")] == [TOKEN_LINE]
    assert [problem.message for problem in read_input("Hi", kind="vllm")] == [
        "no line of this input can be read with --input vllm"
    ]
    with pytest.raises(UnrenderError, match="no input kind 'csv'"):
        read_input("Hi", kind="csv")


def test_a_folder_is_read_in_order_and_numbered_throughout(tmp_path):
    for name in ("b.txt", "a.txt", ".hidden", "more/c.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    found = [(generation.id, generation.raw) for generation in read([str(tmp_path)])]
    assert found == [("1", "a.txt"), ("2", "b.txt"), ("3", "more/c.txt")]


def test_read_text(tmp_path):
    path = tmp_path / "tools.json"
    with pytest.raises(UnrenderError, match=r"tools\.json: no such file"):
        read_text(str(path))
    path.write_bytes('[\r\n"é"]\r\n'.encode("utf-16"))
    assert read_text(str(path)) == '[\n"é"]\n'


@pytest.mark.parametrize("body", [BODY, json.dumps(json.loads(BODY), indent=2)], ids=["compact", "indented"])
@pytest.mark.parametrize(
    "pasted",
    [
        "$ curl -s $URL -d @ask.json\nBODY\n$ ",
        'me@box:~$ curl $URL \\\n  -d \'{"messages": [\n  {"role": "user", "content": "Late?"}\n]}\'\nBODYme@box:~$ ',
        "  % Total    % Received\n   Dload  Upload\n\r  0   0 --:--:--  0\r100  52 --:--:--  9k\nBODY",
        "Response:\n```json\nBODY\n```\n",
        "```\n$ curl $URL\nBODY\n```",
    ],
)
def test_a_body_is_found_amid_what_was_pasted_with_it(pasted, body, read_input):
    *_, generation = read_input(pasted.replace("BODY", body))
    assert (generation.raw, server_message(generation)["content"]) == (None, "On time.")
    assert generation.source.line == pasted.partition("BODY")[0].count("\n") + 1


def test_rows_with_no_usual_key_ask_for_a_field(read_input):
    [problem] = read_input('{"id": 1, "gen": "Yes."}\n{"id": 2, "gen": "No."}\n')
    assert problem.fatal and "--field" in problem.message


def test_an_escaped_text_is_unescaped_with_a_note(read_input):
    text = r'<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>'
    note, generation = read_input(text)
    assert ("--input text" in note.message, note.fatal, generation.raw) == (True, False, text.replace("\\n", "\n"))


@pytest.mark.parametrize(
    ("name", "text", "options", "raws"),
    [
        ("a.json", '{"text": "Yes.", "score": 1}', {}, ["Yes."]),
        ("a.txt", '{"text": "Yes.", "score": 1}', {}, ['{"text": "Yes.", "score": 1}']),
        ("a.txt", '{"text": "<think>Hm.</think>Yes."}', {}, ["<think>Hm.</think>Yes."]),
        ("a.json", '["Yes.", "No."]', {}, ["Yes.", "No."]),
        ("a.txt", '["Yes.", "No."]', {}, ['["Yes.", "No."]']),
        ("a.txt", '["<think>Hm.</think>Yes.", "No, never."]', {}, ["<think>Hm.</think>Yes.", "No, never."]),
        ("a.csv", 'id,output\r\n1,"Yes,\r\n""sure""."\r\n2,No.\r\n', {}, ['Yes,\n"sure".', "No."]),
        ("a.tsv", "q\tsaid\nHi\tYes.\n", {"field": "said"}, ["Yes."]),
        ("a.txt", "id;text\n1;<think>Hm.</think>Yes.\n", {}, ["<think>Hm.</think>Yes."]),
        ("a", '{"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes."}]}', {}, ["Yes."]),
    ],
)
def test_a_data_set_is_told_from_an_answer(name, text, options, raws, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    assert [item.raw for item in read([str(tmp_path / name)], **options) if isinstance(item, Generation)] == raws


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("<html>\n<head><title>504 Gateway Time-out</title></head>\n</html>", "504 Gateway Time-out"),
        ("Internal Server Error", "web server's error"),
        ("POST /v1/messages HTTP/1.1\nx-api-key: abc\nContent-Type: application/json\n\n{}", "HTTP request"),
        ('{"custom_id": "1", "method": "POST", "url": "/v1/responses", "body": {}}', "batch job"),
        ('[{"type": "mcp", "authorization": "abc"}]', "list of tools"),
        ('{"model": "m", "tools": [{"type": "mcp", "headers": {"X-Key": "abc"}}], "inp', "a request"),
        ('{"log": {"version": "1.2", "entries": [{"request": {"headers": [{"name": "Authoriz', "not valid JSON"),
        ("curl http://localhost/v1/chat/completions -H 'Authorization: Bearer abc' -d @ask.json", "curl command"),
        ("id,said\n1,<think>Hm.</think>Yes.", "--field"),
    ],
)
def test_what_is_no_generation_is_refused_by_name(text, name, read_input):
    [problem] = read_input(text)
    assert problem.fatal and name in problem.message


@pytest.mark.parametrize(
    ("data", "cause"), [("Zürich".encode("cp1252"), "not valid UTF-8"), (b"<think>\r\nHm.\n</think>Yes.", "CRLF")]
)
def test_a_doubt_about_the_bytes_is_named(data, cause, read_input):
    assert [cause in item.message for item in read_input(data) if not isinstance(item, Generation)] == [True]
