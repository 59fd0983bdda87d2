"""What a model does wrong, beside the healthy replies that look like it."""

import json

import pytest

from cli.checks.staging import BARE, CALL, CUT, TOOLS, XML_CALL, asks, call, faults, findings, request, sent
from unrender import Diagnostic
from unrender_cli.core.servers import Server

QWEN = {"server": Server("llamacpp", model="Qwen3-8B.gguf"), "kind": "llamacpp", "finish": "stop", "tools": TOOLS}
PROMPT = {"prompt": 'Call tools as <tool_call>{…, "arguments": …}</tool_call>.<|im_start|>assistant\n'}

ATTEMPTS = {
    "fenced": f"```json\n{BARE}\n```",
    "fenced, after prose": f"I will book it.\n\n```json\n{BARE}\n```",
    "fenced, before a closing line": f"Booking it now.\n\n```json\n{BARE}\n```\n\nOne moment, please.",
    "bare": BARE,
    "bare, after reasoning": f"<think>\nFloor 3.\n</think>\n\n{BARE}",
    "arguments first": '{"arguments": {"floor": 3}, "name": "book_room"}',
    "other keys": '```\n{"tool": "book_room", "args": {"floor": 3}}\n```',
    "flat": '```json\n{"tool": "book_room", "floor": 3}\n```',
    "the API's shape": '{"tool_calls": [{"function": {"name": "book_room", "arguments": {"floor": 3}}}]}',
    "invented tags": f"<function_call>\n{BARE}\n</function_call>",
    "invented brackets": f"[TOOL_REQUEST]\n{BARE}\n[END_TOOL_REQUEST]",
    "another model's format": XML_CALL,
    "a tag of its own": "Booking.\n<book_room>\n<floor>3</floor>\n</book_room>",
    "an empty tag": '<book_room floor="3"/>',
    "a name in a tag": "<use_tool>\n<name>book_room</name>\n<floor>3</floor>\n</use_tool>",
    "a name in an attribute": '<call name="book_room">{"floor": 3}</call>',
    "code": "```python\nbook_room(floor=3)\n```",
    "code, after prose": "I will book it.\n```tool_code\nprint(book_room(floor=3))\n```",
    "lines": 'Thought: I need a room.\nAction: book_room\nAction Input: {"floor": 3}',
}
NO_ATTEMPTS = {
    "an example amid prose": f"A client would send this:\n```json\n{BARE}\n```\nThe server then checks the floor, and "
    "answers with the number of a free room. If there is none, it says so.",
    "an example at the end": f"For example, such a call looks like this:\n```json\n{BARE}\n```",
    "the tool's definition": f"It is defined so:\n```json\n{json.dumps(TOOLS[0]['function'])}\n```",
    "a person": '```json\n{"name": "Ada", "parameters": {"height": 170}}\n```',
    "the tool's name in a list": '{"name": "book_room", "uses": 12}',
    "a mention": "I could use book_room(floor=3) for that. Shall I?",
    "a program": "```python\nfor floor in range(3):\n    book_room(floor=floor)\n```",
    "a definition in code": "```python\ndef book_room(floor):\n    return rooms.pop(floor)\n```",
    "a heading in HTML": "<h1>book_room</h1>\n<p>Books a room.</p>",
}


@pytest.mark.parametrize("text", ATTEMPTS.values(), ids=ATTEMPTS)
def test_a_call_in_the_wrong_form_is_the_models(text):
    reasoning, _, content = text.rpartition("</think>")
    reply = sent(content=content, reasoning_content=reasoning.removeprefix("<think>"))
    [finding] = findings(text, **QWEN, **PROMPT, **reply)
    assert (finding.fault.kind, finding.fault.side) == ("misformed-call", "model")
    assert "book_room" in finding.detail


@pytest.mark.parametrize("text", NO_ATTEMPTS.values(), ids=NO_ATTEMPTS)
def test_text_about_a_call_is_no_attempt(text):
    assert faults(text, **QWEN, **PROMPT, **sent(content=text)) == []


@pytest.mark.parametrize(
    ("model", "side", "others"),
    [("Llama-3.1-8B-Instruct", "server", ()), ("Qwen3-8B", "server", ("model",)), (None, "server", ("model",))],
)
def test_bare_json_that_a_client_got(model, side, others):
    text = BARE.replace("arguments", "parameters") if model and "Llama" in model else BARE
    [finding, *_] = findings(None, server=Server("vllm", model=model), tools=TOOLS, **sent(content=text))
    assert (finding.fault.kind, finding.fault.side, finding.fault.other_sides) == ("leaked-call", side, others)


@pytest.mark.parametrize("shape", [{"response_format": {"type": "json_object"}}, {"tool_choice": "required"}])
def test_json_that_the_request_asked_for_is_no_attempt(shape):
    reply = sent('{"floor": 3}') if "tool_choice" in shape else sent(content=BARE)
    assert faults(BARE, **QWEN | request(**shape), **reply) == []


LOOPS = {
    "a sentence": "Let me see. " + "I will look at the list again. " * 9 + "I will lo",
    "in reasoning": "<think>\n" + "Wait, the floor may be wrong.\n" * 12,
    "in a value": CUT[:50] + '"note": "' + "very " * 200,
    "one character": "!" * 500,
    "blank lines in a call": CUT + "\n" * 600,
    "a paragraph": "".join(f"Step {word} is done, so on we go. " for word in ("one", "two", "three")) * 5,
    "a whole call": f"{CALL}\n" * 12,
    "a numbered list": "".join(f"{number}. Look at the list of rooms again.\n" for number in range(1, 60)),
}
NO_LOOPS = {
    "a table": "".join(f"| {floor} | {floor * 7 % 5} rooms | free |\n" for floor in range(60)),
    "a rule": "The plan follows, in some detail, below.\n" + "-" * 120,
    "a short refrain": "Row, row, row your boat. " * 3,
    "a count": ", ".join(map(str, range(300))),
    "a list of rooms": "".join(f"{number}. Room {100 + number}\n" for number in range(1, 60)),
}


@pytest.mark.parametrize("text", LOOPS.values(), ids=LOOPS)
def test_a_loop_is_not_blamed_on_the_limit(text):
    [finding] = findings(text, finish="length")
    assert (finding.fault.kind, finding.fault.side) == ("repetition", "model")
    assert "max_tokens" not in finding.fix


@pytest.mark.parametrize("text", NO_LOOPS.values(), ids=NO_LOOPS)
def test_regular_text_is_no_loop(text):
    assert faults(text, finish="length") == []


def test_a_model_may_be_asked_to_repeat_itself():
    assert faults("I will not waste chalk.\n" * 50, finish="stop") == []


ELIDED = {"diagnostics": [Diagnostic("elided", "warning", "a part is left out", 0, 0)]}


@pytest.mark.parametrize("text", [CUT + "...", call('{"floor": ...}'), call("{...}"), XML_CALL.replace("3", "...")])
def test_a_reporters_cut_is_never_the_models_fault(text):
    assert faults(text, tools=TOOLS, finish="stop", **ELIDED) == []
    assert faults(None, tools=TOOLS, finish="stop", **ELIDED, **sent(content=text)) == ["leaked-call server"]
    assert faults(text, server_notes={"parse_error": "bad"}, **ELIDED) == ["server-error server"]


@pytest.mark.parametrize(("note", "expected"), [("disconnect", []), ("crash", ["crash server"])])
def test_a_call_that_something_else_cut_short(note, expected):
    assert faults(CUT, server_notes={note: "so the log says"}) == expected


def test_a_row_of_a_data_set_blames_no_model_and_no_server(run):
    rows = [{"text": call('{"floor": }')}, {"text": CUT}]
    assert {each["side"] for each in run("check", stdin=rows).only["findings"]} == {"log"}
    chat = {"messages": [{"role": "user", "content": "A room."}, {"role": "assistant", "content": CALL}]}
    assert run("check", stdin=[chat, chat]).status == 0
    assert run("check", stdin=chat | {"model": "qwen3"}).only["findings"][0]["kind"] == "leaked-call"


def test_without_the_prompt_a_call_in_another_format_may_be_either_sides():
    [finding] = findings(XML_CALL, server=Server("vllm", model="Qwen/Qwen3-8B", tool_parser="hermes"))
    assert (finding.fault.kind, finding.fault.side, finding.fault.other_sides) == ("wrong-parser", "server", ("model",))


@pytest.mark.parametrize("text", [f"```json\n{BARE}\n```", f"<function_call>\n{BARE}\n</function_call>"])
def test_a_server_that_accepts_a_wrong_form_is_not_at_fault(text):
    assert faults(text, **QWEN, **sent('{"floor": 3}')) == []


def test_a_server_that_makes_a_call_of_an_example_is():
    text = f"```\n{CALL}\n```\nThat is the form."
    assert "extra-call server" in faults(text, **QWEN, **sent('{"floor": 3}', content="That is the form."))


def test_another_models_format_may_be_the_models_fault():
    [finding] = findings(None, server=Server("ollama", model="qwen2.5:7b"), **sent(content=f"<function_call>{BARE}"))
    assert (finding.fault.kind, finding.fault.other_sides) == ("leaked-call", ("model",))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('<|DSML|function_calls>\n<|DSML|invoke name="f">\n</|DSML|invoke>\n</|DSML|function_calls>', "model"),
        ("< | tool_calls_begin | >< | tool_call_begin | >f< | tool_sep | >{}< | tool_call_end | >", "model"),
        ('On it. functions.f:0 {"floor": 3}', "server"),
        ("A tag such as < | user | > opens a turn.", None),
        ('Its id is `functions.f:0{"floor": 3}`, or {so}', None),
    ],
)
def test_a_call_whose_markers_are_misspelt_or_gone(text, expected):
    assert [each.fault.side for each in findings(text)] == ([expected] if expected else [])


def test_a_function_tag_is_an_attempt_even_if_its_tool_was_not_offered():
    text = XML_CALL.removeprefix("<tool_call>").replace("book_room", "book_hall")
    assert faults(text, tools=TOOLS) == ["misformed-call model"]


@pytest.mark.parametrize(
    "code",
    [
        'CALL = re.compile(r"<tool_call>(.*?)</tool_call>")',
        "const call = /<tool_call>([^<]*)</tool_call>/;",
        "    return f'<tool_call>{body}</tool_call>'",
        "grep -o '<tool_call>.*</tool_call>' server.log",
    ],
)
def test_markers_in_source_code_are_no_attempt_at_a_call(code):
    assert faults(f"Use this:\n{code}\n") == []


def test_a_broken_call_after_quoted_words_is_still_an_attempt():
    assert faults('I will book ("now"), so: <tool_call>book_room 3</tool_call>') == ["malformed model"]


def test_code_is_a_call_without_tools_only_if_the_client_named_the_tool():
    def asked(*messages):
        return {"request": {"messages": [*messages, asks("Write [book_room(floor=3)] in Python.")]}, "tools": []}

    code = "[book_room(floor=3)]"
    assert faults(code, **asked()) == []
    assert faults(code, **asked({"role": "system", "content": "You have book_room."})) == ["tool-not-offered request"]
