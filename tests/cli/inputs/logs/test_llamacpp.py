"""The ways in which a llama.cpp task can end, and a log of it can mislead."""

import json

import pytest

from cli.generations import chunks_of, server_message, server_notes


def token(count, piece, task=5):
    return f"slot process_toke: id  0 | task {task} | n_gen = {count}, n_remaining = -1, next token:    70 '{piece}'\n"


def tokens(*pieces):
    return "".join(token(count, piece) for count, piece in enumerate(pieces, 1))


def parsed(content):
    return f"Parsed message: {json.dumps({'role': 'assistant', 'content': content})}\n"


EOS = "slot process_toke: id  0 | task 5 | stopped by EOS\n"
RELEASE = "slot      release: id  0 | task 5 | stop processing: n_tokens = 9, truncated = 0\n"
REMOVE = "res  remove_waiti: remove task 5 from waiting list. current waiting = 1 (before remove)\n"
CANCEL = "srv          stop: cancel task, id_task = 5\n"


def reply(*pieces, between=""):
    return tokens(*pieces) + EOS + token(len(pieces) + 1, "") + between + RELEASE + REMOVE


def codes(generation):
    return [(diagnostic.code, diagnostic.severity) for diagnostic in generation.input_warnings]


@pytest.mark.parametrize("piece", ["'", "''", "\n", "\n\n\n", "'\n", "';\n\n", "\r\n", "\n    ", "*/\n\n/*", "\x1b"])
def test_a_piece_is_exact(piece, read_input):
    [generation] = read_input(reply("a", piece, "b"))
    assert chunks_of(generation) == ["a", piece, "b"]


@pytest.mark.parametrize(
    ("ending", "finish", "notes"),
    [
        (RELEASE + parsed("a") + REMOVE, "stop", ["stop_string"]),
        (REMOVE + CANCEL + REMOVE + RELEASE, None, ["disconnect"]),
        (
            "slot process_toke: id  0 | task 5 | stopped due to running out of context capacity\n" + RELEASE,
            "length",
            ["context_full"],
        ),
        (EOS + RELEASE + "common_chat_peg_parse: unparsed peg output: ab\n" + REMOVE + CANCEL, "stop", ["parse_error"]),
        ("tool_mode: NONE\n" + EOS + RELEASE + REMOVE, "stop", ["tool_mode"]),
    ],
)
def test_endings(ending, finish, notes, read_input):
    [generation] = read_input(tokens("a", "b") + ending)
    assert (generation.raw, generation.finish, list(server_notes(generation))) == ("ab", finish, notes)
    assert not generation.input_warnings


def test_a_task_number_that_comes_again_is_another_generation(read_input):
    found = read_input(tokens("a") + reply("b") + reply("c"))
    assert [(generation.id, generation.raw) for generation in found] == [("5", "a"), ("5#2", "b"), ("5#3", "c")]


def test_a_record_may_start_in_mid_line(read_input):
    [generation] = read_input(token(1, "a") + "Grammar triggered on token 70 (`b`)" + token(2, "b"))
    assert generation.raw == "ab"


def test_a_control_token_is_restored_if_the_log_spells_it(read_input):
    spelled = "Grammar still awaiting trigger after token 70 (`[ARGS]`)\n"
    unknown, known = read_input(reply("f", "", "{}") + spelled + reply("f", "", "{}"))
    assert (unknown.raw, server_notes(unknown)) == ("f{}", {"hidden_tokens": "#70"})
    assert (known.raw, server_notes(known)) == ("f[ARGS]{}", {"hidden_tokens": "[ARGS]"})


def test_a_reply_that_quotes_the_log_adds_nothing_to_it(read_input):
    text = "See:\n" + token(1, "x", task=9) + RELEASE.replace("9", "1") + parsed("x") + "ok"
    log = "".join(
        token(count, character) + f"srv  update_chat_: Parsing chat message: {text[:count]}\n"
        for count, character in enumerate(text, 1)
    )
    [generation] = read_input(log + EOS + parsed(text) + RELEASE + REMOVE)
    assert generation.raw == server_message(generation)["content"] == text


def test_the_parse_of_another_task_is_not_taken(read_input):
    cancelled, other = read_input(
        tokens("late") + token(1, "early", task=6) + parsed("early") + CANCEL + REMOVE + RELEASE + EOS.replace("5", "6")
    )
    assert (server_message(cancelled), server_message(other)["content"]) == (None, "early")


def test_an_excerpt_without_its_start_says_so(read_input):
    [generation] = read_input(token(8, "end") + EOS)
    assert (generation.raw, codes(generation)) == ("end", [("cut-log", "warning")])


def test_an_excerpt_without_token_lines(read_input):
    log = "".join(f"srv  update_chat_: Parsing chat message: {text}\n" for text in ("[f(", "[f(a=1", "[f(a=1)]"))
    assert [generation.raw for generation in read_input(log)] == ["[f(a=1)]"]


@pytest.mark.parametrize("log", [token(1, "a") + token(3, "c") + EOS, reply("a", "\ufffd", "\ufffd", "c")])
def test_damage_is_reported(log, read_input):
    [generation] = read_input(log)
    assert codes(generation) == [("damaged-log", "warning")]


def test_damage_is_mended_from_the_response(read_input):
    bodies = (
        'srv  log_server_r: request:  {"messages": [{}]}\nsrv  log_server_r: response: {"__verbose": {"content": "aé"}}'
    )
    [generation] = read_input("srv  params_from_: Chat format: x\n" + reply("a", "\ufffd", "\ufffd") + bodies)
    assert (generation.raw, codes(generation)) == ("aé", [("damaged-log", "note")])


@pytest.mark.parametrize(("newlines", "severity"), [("\n", "note"), ("\n\n", "warning")])
def test_journald_may_have_dropped_an_empty_line(newlines, severity, read_input):
    lines = reply("a", newlines, "b", between=parsed(f"a{newlines}b")).split("\n")
    [generation] = read_input("".join(f"May 11 08:30:41 box llama[90]: {line}\n" for line in lines if line))
    assert (generation.raw, codes(generation)) == ("a\nb", [("damaged-log", severity)])


def test_two_containers_do_not_mix(read_input):
    first, second = (reply(*text).splitlines() for text in ("ab", "cd"))
    log = "".join(f"one-1  | {one}\ntwo-1  | {two}\n" for one, two in zip(first, second, strict=True))
    assert [generation.raw for generation in read_input(log)] == ["ab", "cd"]


def test_tools_are_found_in_the_prompt(read_input):
    tool = {"type": "function", "function": {"name": "now"}}
    details = {"tokens_predicted": 2, "prompt": f"Use <tools></tools>:\n<tools>\n{json.dumps(tool)}\n</tools>"}
    last = json.dumps({"choices": [{"finish_reason": "stop"}], "__verbose": details}, separators=(",", ":"))
    [generation] = read_input(reply("a", between=f"srv    operator(): http: streamed chunk: data: {last}\n"))
    assert generation.request.tools == [tool]


def loaded(end_token, turn_end):
    return (
        "srv    load_model: loading model 'tiny.gguf'\nprint_info: n_ctx_train = 2048\n"
        f"print_info: EOG token             = 2 '{end_token}'\n"
        f"init: chat template, example_format: 'user\nHello{turn_end}assistant\nHi there{turn_end}user\n'\n"
        "srv  update_slots: all slots are idle\n"
    )


@pytest.mark.parametrize(
    ("end_token", "turn_end", "kinds"),
    [("<|im_end|>", "<|eot_id|>", ["wrong-template"]), ("<|im_end|>", "<|im_end|>", []), ("<|return|>", "<|end|>", [])],
)
def test_a_template_whose_end_token_the_model_lacks(end_token, turn_end, kinds, run):
    report = run("check", stdin=loaded(end_token, turn_end) + reply("Hi")).only
    assert [finding["kind"] for finding in report["findings"]] == kinds


def test_no_context_is_advised_beyond_the_models_own(run):
    words = "request (3000 tokens) exceeds the available context size (2048 tokens)"
    refusal = f"srv    send_error: task id = 5, error: {words}\n"
    [finding] = run("check", stdin=loaded("<|im_end|>", "<|im_end|>") + refusal).only["findings"]
    assert finding["fix"] is None and "2048" in finding["next_step"]


LAUNCH = "slot launch_slot_: id  0 | task 5 | processing task\n"


def test_json_that_the_generic_format_forces_is_no_fault(run):
    text = '{"tool_call": {"name": "book_room", "arguments": {}}}'
    message = {"role": "assistant", "tool_calls": [{"function": {"name": "book_room", "arguments": "{}"}}]}
    log = f"srv  params_from_: Chat format: Generic\n{LAUNCH}" + reply(
        text, between=f"Parsed message: {json.dumps(message)}\n"
    )
    assert run("check", stdin=log).only["findings"] == []


def test_skip_chat_parsing_is_named_as_the_cause_of_a_leak(run):
    text = '<tool_call>{"name": "book_room", "arguments": {}}</tool_call>'
    warning = "W Forcing pure content template, will not render reasoning or tools separately.\n"
    findings = run("check", stdin=warning + LAUNCH + reply(text, between=parsed(text))).only["findings"]
    assert all("without --skip-chat-parsing" in finding["next_step"] for finding in findings) and len(findings) == 2
