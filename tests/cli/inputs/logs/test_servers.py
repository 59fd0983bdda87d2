"""Logs that show less than the whole of a generation."""

import json

import pytest

from cli.generations import server_message, server_notes


def test_tools_are_left_out_when_overlapping_requests_differ(read_input):
    reply = json.dumps({"choices": [{"message": {"content": "a"}}]})
    messages = [f"Request body: {json.dumps({'messages': [{}], 'tools': tools})}" for tools in ([], [{"name": "now"}])]
    messages += [f"Complete unary response: {reply}"] * 2
    log = "".join(f"[2026-05-11 08:30:41.507][8][llm][debug][servable.cpp:9] {message}\n" for message in messages)
    assert [generation.request.tools for generation in read_input(log)] == [None, None]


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
