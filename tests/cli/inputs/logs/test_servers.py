"""Logs that show less than the whole of a generation."""

import json

import pytest

from cli.generations import server_message, server_notes


def codes(generation):
    return [diagnostic.code for diagnostic in generation.input_warnings]


def test_tools_are_left_out_when_overlapping_requests_differ(read_input):
    reply = json.dumps({"choices": [{"message": {"content": "a"}}]})
    messages = [f"Request body: {json.dumps({'messages': [{}], 'tools': tools})}" for tools in ([], [{"name": "now"}])]
    messages += [f"Complete unary response: {reply}"] * 2
    log = "".join(f"[2026-05-11 08:30:41.507][8][llm][debug][servable.cpp:9] {message}\n" for message in messages)
    assert [generation.request.tools for generation in read_input(log)] == [None, None]


def ollama(*messages):
    return "".join(f"time=2026-05-11T08:30:41Z level=TRACE source=routes.go:9 msg={each}\n" for each in messages)


START, PIECE = '"completion request" prompt=Late?', '"builtin parser input" parser=qwen3 content=time.'
END = '"builtin parser output" parser=qwen3 content=time. thinking="" toolCalls=[] done=true'
CALL_END = END.replace("[]", '"[{Function:{Index:0 Name:now Arguments:{}}}]"')


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([PIECE, END, START, PIECE, END], [["cut-log"], []]),
        ([PIECE, CALL_END], [["cut-log"]]),
        (["decoded string=time. from=[7]", PIECE, END], [["cut-log"]]),
        ([PIECE, END, PIECE, END], [["cut-log"], []]),
    ],
    ids=["the next has a start", "a call that the text lacks", "the new engine", "a log without its starts"],
)
def test_an_ollama_log_that_starts_in_mid_generation(messages, expected, read_input):
    assert [codes(generation) for generation in read_input(ollama(*messages))] == expected


def test_a_margin_beside_a_servers_own_lines_is_the_models(read_input):
    token = "slot process_toke: id  0 | task 5 | n_decoded = 1, n_remaining = 9, next token:    70 '\n    '\n"
    quoted = "    srv  update_slots: all slots are idle\n> srv  update_slots: all slots are idle\n"
    assert [generation.raw for generation in read_input(token + "que  start_loop: waiting\n" + quoted)] == ["\n    "]


@pytest.mark.parametrize("gap", ["\n ", "\n", " \n", " "])
def test_lm_studios_developer_logs(gap, read_input):
    reply = json.dumps({"choices": [{"message": {"content": "On time."}}]}, indent=2)
    refusal = (
        "Failed to generate a tool call (it is omitted):  Failed to parse tool call: No end.\nModel Output:  <a>\n{"
    )
    messages = [f"Generated prediction:  {reply}", refusal, "Model generated tool calls:  []"]
    sent, refused = read_input("".join(f"2026-05-11 08:30:41  [INFO]{gap}[rail-3b] {each}\n" for each in messages))
    assert (server_message(sent)["content"], sent.time) == ("On time.", "2026-05-11 08:30:41")
    assert (refused.raw, refused.server.model, list(server_notes(refused))) == ("<a>\n{", "rail-3b", ["parse_error"])


@pytest.mark.parametrize(("duration", "is_mixed"), [("1m2.5s", True), ("900ms", False)])
def test_ollamas_durations_show_an_overlap_where_no_line_shows_a_start(duration, is_mixed, read_input):
    answer = f'[GIN] 2026/05/11 - 08:30:41 | 200 | {duration} | 127.0.0.1 | POST "/api/chat"\n'
    first = ollama(PIECE, END) + answer
    found = read_input(first + first.replace(":41Z", ":43Z"))
    assert ["interleaved-log" in codes(generation) for generation in found] == [is_mixed] * 2


@pytest.mark.parametrize(("parallel", "prompts"), [(1, ["Late?", "Early?"]), (2, [None, None])])
def test_ollama_requests_that_wait_their_turn_do_not_mix(parallel, prompts, read_input):
    loaded = f'"finished setting up" runner.parallel={parallel}'
    found = read_input(ollama(loaded, START, START.replace("Late", "Early"), PIECE, END, PIECE, END))
    assert [generation.request.prompt for generation in found] == prompts


def test_an_ollama_log_that_starts_in_its_only_generation(read_input):
    [generation] = read_input(ollama(PIECE, END, '"context for request finished"'))
    assert [(found.code, found.severity) for found in generation.input_warnings] == [("cut-log", "warning")]
