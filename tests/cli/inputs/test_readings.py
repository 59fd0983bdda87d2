"""Answers that look like evidence, and evidence that was changed when it was saved."""

import json

import pytest

from cli.generations import server_message
from unrender_cli.core.generation import Generation, InputProblem, ServerEvent
from unrender_cli.inputs import read

CALL = '<tool_call>\n{"name": "book_room", "arguments": {"floor": 3}}\n</tool_call>'
BODY = {"id": "c1", "object": "chat.completion", "choices": [{"message": {"content": CALL}, "finish_reason": "stop"}]}
EVENT = 'data: {"choices": [{"delta": {"role": "assistant", "content": %s}, "finish_reason": "stop"}]}\n\n'


def generations(items):
    return [item for item in items if isinstance(item, Generation)]


@pytest.mark.parametrize(
    "text",
    [
        "| Train | Leaves |\n| --- | --- |\n| 1 | 2026-05-11 08:30:00 |\n| 2 | 2026-05-11 09:30:00 |\n| 3 | 2026-05-11 10:30:00 |",  # noqa: E501
        "2026-05-11 08:30:00 Kobe\n2026-05-11 09:30:00 Kyoto",
        "time,speed\n2026-05-11T08:30:00,80\n2026-05-11T08:31:00,95\n2026-05-11T08:32:00,90",
        "ERRORS AND OMISSIONS\nWARNING: mind the gap.\nINFO: the train is late.",
        "<html><head><title>500 miles by train</title></head></html>",
        'app.get("/", (req, res) => {\n  res.status(401).json({"error": "invalid token"});\n});',
        'def load(model):\n    return {"error": "no such model"}',
        'Response:\n{"error": "no seat is free"}',
        '```json\n{"error": "no seat is free"}\n```',
        f"```\n{EVENT % json.dumps('Hi')}data: [DONE]\n```\n\nEach event holds one delta. Join them in order.",
        "Content-Type: text/plain\nSubject: Trains\n\nThe train is late.",
        "> Mind the gap.\n> Stand back.",
        '<tool_call>\n{"name": "say", "arguments": {"text": "\x1b[31mlate\x1b[0m"}}\n</tool_call>',
        "<tool_call>\n{“name”: “book_room”, “arguments”: {}}\n</tool_call>",
    ],
)
def test_an_answer_is_read_as_it_stands(text, read_input):
    assert [generation.raw for generation in generations(read_input(text))] == [text]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2026-05-11 08:30:41,120 Started\n2026-05-11 08:30:44,007 Stopped", "this is a log"),
        ("INFO:root:Started\nWARNING:root:Stopped", "this is a log"),
        ("May 11 08:30:41 box sshd[41]: Accepted\nMay 11 08:30:44 box sshd[41]: Closed", "this is a log"),
        ("<html><head><title>502 Bad Gateway</title></head></html>", "error page"),
        ("<html><head><title>example.com | 524: A timeout occurred</title></head></html>", "error page"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9", "git lfs pull"),
    ],
)
def test_what_is_surely_no_answer_is_refused(text, cause, read_input):
    [problem] = read_input(text)
    assert problem.fatal and cause in problem.message


@pytest.mark.parametrize("line", ["\x1b[1;36m{}\x1b[0m", "> {}", "> > {}", "    {}", "> \x1b[36m{}\x1b[m"])
def test_a_margin_and_colours_are_taken_off_a_call(line, read_input):
    *notes, generation = read_input("\n".join(map(line.format, CALL.split("\n"))))
    assert generation.raw == CALL
    assert notes and all(isinstance(note, InputProblem) and "--input text" in note.message for note in notes)


def test_a_reply_whose_quotes_were_curled_is_read(read_input):
    [generation] = generations(read_input(json.dumps(BODY).replace('"', "”")))
    assert server_message(generation)["content"] == CALL


def test_a_page_that_shows_an_error_is_a_report_only_if_it_is_about_a_model(tmp_path, run):
    page = '# Seats\n\n{} answers with:\n\n```json\n{{"error": "no seat is free"}}\n```\n\nTry again later.\n'
    for subject, status in (("The booking service", 2), ("Ollama", 1)):
        (tmp_path / "page.md").write_text(page.format(subject))
        assert run("check", str(tmp_path / "page.md")).status == status


def test_a_call_and_its_parsed_form_are_one_generation(read_input):
    report = "It wrote:\n```\n{}\n```\nand also:\n```\n{}\n```\n"
    parsed = CALL.split("\n")[1]
    assert len(generations(read_input(report.format(CALL, parsed), kind="paste"))) == 1
    assert len(generations(read_input(report.format(CALL, parsed.replace("3", "4")), kind="paste"))) == 2


@pytest.mark.parametrize("log", ["vllm.log", "llamacpp.log", "ollama.log", "sglang.log", "ovms.log", "mlx.log"])
@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize(
    "reply",
    [
        json.dumps(BODY),
        json.dumps(BODY, indent=2),
        f"Response: {BODY}",
        f"ChatCompletionMessage(content={CALL!r}, role='assistant')",
    ],
    ids=["line", "indented", "labelled", "printed"],
)
def test_a_reply_saved_beside_a_log_is_read_too(log, place, reply, sample, read_input):
    text = sample(f"logs/{log}")
    alone = generations(read_input(text))
    found = generations(read_input(f"{reply}\n{text}" if place == "before" else f"{text}{reply}\n"))
    [saved] = [each for each in found if server_message(each) and server_message(each)["content"] == CALL]
    assert [each.raw for each in found if each is not saved] == [each.raw for each in alone]


def test_a_stream_and_an_error_saved_beside_a_log_are_read_too(sample, read_input):
    error = json.dumps({"error": {"message": "This model's maximum context length is 4096 tokens."}})
    items = read_input(sample("logs/vllm.log") + EVENT % json.dumps(CALL) + error + "\n")
    assert any(server_message(each) and server_message(each)["content"] == CALL for each in generations(items))
    assert any(isinstance(item, ServerEvent) and item.topic == "context_overflow" for item in items)


@pytest.mark.parametrize(
    "error",
    [
        """error parsing tool call: raw='{"floor": 3]', err=invalid character ']' after object key:value pair""",
        """error parsing tool call: raw='{"floor": 3,}', err=invalid character '}' looking for beginning of object""",
        '[2026-05-11 08:30:41] Failed to parse JSON part: {"name": "book_room", 3}, JSON parse error: Expecting',
    ],
)
def test_parse_adds_no_marker_and_no_name_to_the_text_that_an_error_quotes(error, run):
    saved = run("parse", "-o", "record", stdin=error)
    assert saved.only["raw"] in error
    assert not any(invented in saved.out + saved.err for invented in ("<|", "<tool_call>", "unknown_tool"))
    assert run("parse", "-o", "record", stdin=saved.out).only["diagnostics"] == saved.only["diagnostics"]


@pytest.mark.parametrize(
    ("lead", "is_evidence"),
    [("A full basket makes the shop answer in this way.", False), ("Every request fails.", True), ("Got:", True)],
)
def test_a_typed_error_is_evidence_only_alone_or_in_a_report(tmp_path, lead, is_evidence):
    error = {"error": {"type": "limit_error", "code": 429, "message": "Too many items"}}
    (tmp_path / "a.md").write_text(text := f"{lead}\n\n```json\n{json.dumps(error)}\n```")
    items = list(read([str(tmp_path)]))
    assert any(isinstance(item, ServerEvent) for item in items) == is_evidence
    assert [item.raw for item in generations(items)] == ([] if is_evidence else [text])
