"""The log of mlx-lm's server."""

import json

import pytest

from cli.generations import server_message, server_notes
from unrender_cli.core.generation import ServerEvent

CLOSED = "-" * 40 + "\nException occurred during processing of request from ('127.0.0.1', 4000)\n%s\n" + "-" * 40 + "\n"


def logged(*messages, level="DEBUG"):
    return "".join(f"2026-05-11 08:30:41,507 - {level} - {message}\n" for message in messages)


def incoming(**keys):
    return logged("Incoming Request Body: " + json.dumps({"messages": [{"role": "user"}], **keys}, indent="\t"))


def access(status):
    return f'127.0.0.1 - - [11/May/2026 08:30:41] "POST /v1/chat/completions HTTP/1.1" {status} -\n'


def start(kind="stream", **keys):
    return incoming(**keys) + access(200) + logged(f"Starting {kind}:")


def response(content, tokens):
    body = {"id": "chatcmpl-a", "choices": [{"message": {"content": content}}], "usage": {"completion_tokens": tokens}}
    return logged("Outgoing Response: " + json.dumps(body, indent="\t"))


def codes(generation):
    return [warning.code for warning in generation.input_warnings]


@pytest.mark.parametrize(
    ("keys", "tokens", "finish", "warnings"),
    [
        ({}, ["On", ".\n\n", ""], "stop", []),
        ({"max_tokens": 2}, ["On", " time"], "length", []),
        ({}, [" on"] * 512, "length", []),
        ({}, ["On", " time"], None, ["unfinished"]),
    ],
    ids=["end token", "the request's limit", "the default limit", "no end"],
)
def test_the_tokens_show_how_a_stream_ended(keys, tokens, finish, warnings, read_input):
    [generation] = read_input(start(**keys) + logged(*tokens))
    assert (generation.raw, generation.finish, codes(generation)) == ("".join(tokens), finish, warnings)


def test_the_output_of_a_library_is_no_part_of_a_token(read_input):
    [generation] = read_input(start() + logged("No.", "") + "Fetching 9 files: 100%\n")
    assert (generation.raw, generation.finish) == ("No.", "stop")


def test_streams_that_overlap_are_marked_and_the_next_one_is_not(read_input):
    log = start() + logged("On") + incoming() + logged(" time", "Starting stream:", "No", ".", "", "")
    found = read_input(log + start() + logged("Yes", ""))
    assert [codes(generation) for generation in found] == [["interleaved-log"], ["interleaved-log"], []]


def test_whole_replies_that_overlap_have_only_their_parse(read_input):
    log = start("completion") + logged("A") + start("completion") + logged("", "B", "")
    found = read_input(log + response("A", 2) + response("B", 2))
    assert [(each.raw, server_message(each)["content"]) for each in found] == [(None, "A"), (None, "B")]


def test_a_text_that_lacks_tokens_is_left_out(read_input):
    [generation] = read_input(start("completion") + logged("On", "") + response("On time", 3))
    assert (generation.raw, server_message(generation)["content"]) == (None, "On time")


@pytest.mark.parametrize(
    ("traceback", "topic"),
    [
        ("    tool_calls=tool_formatter(tool_calls),\nKeyError: 'arguments'", "parse_error"),
        ("    self._sock.sendall(b)\nBrokenPipeError: [Errno 32] Broken pipe", "disconnect"),
        ("RuntimeError: no luck", "error"),
    ],
)
def test_an_exception_ends_its_request(traceback, topic, read_input):
    [generation] = read_input(start() + logged("On") + CLOSED % traceback)
    assert (generation.raw, server_notes(generation)) == ("On", {topic: traceback.rpartition("\n")[2]})


def test_a_refused_request_does_not_hide_the_next_requests_tools(read_input):
    refused, generation = read_input(incoming() + access(404) + start(tools=[{"name": "now"}]) + logged("No", ""))
    assert (isinstance(refused, ServerEvent), refused.status) == (True, 404)
    assert generation.request.tools == [{"name": "now"}]


def test_a_quiet_log_names_the_flag(read_input):
    [note] = read_input(logged("Starting httpd at 127.0.0.1 on port 8080...", level="INFO") + access(200))
    assert "--log-level DEBUG" in note.message
