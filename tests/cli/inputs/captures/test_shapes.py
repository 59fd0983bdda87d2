import json

import pytest

from cli.generations import server_message, server_notes
from unrender_cli.core.generation import Generation, InputProblem, Usage
from unrender_cli.core.message_builder import client_message
from unrender_cli.core.servers import Server
from unrender_cli.inputs.captures.exchange import events_in


def whole(message, **more):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
    return {"id": "r1", "object": "chat.completion", "choices": [choice], **more}


def chunk(delta, finish=None, **more):
    return {"id": "r1", "created": 86400, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **more}


def stream(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def call_delta(name, arguments, **more):
    return {"tool_calls": [{"index": 0, "function": {"name": name, "arguments": arguments}, **more}]}


def calls(generation):
    return [tuple(call["function"].values()) for call in server_message(generation)["tool_calls"]]


@pytest.mark.parametrize(
    "message",
    [
        {"reasoning_content": "Think first."},
        {"reasoning": "Think first."},
        {"thinking": "Think first."},
        {"reasoning": "Think first.", "reasoning_content": "Think first."},
        {"reasoning": "Think ", "thinking": "first."},
        {"reasoning_details": [{"type": "reasoning.text", "text": "Think "}, {"summary": "first."}]},
        {"reasoning": "Think first.", "reasoning_details": [{"type": "reasoning.text", "text": "Think first."}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Think first."}]}, "At six."]},
    ],
)
@pytest.mark.parametrize("wrap", [whole, lambda message: {"role": "assistant", **message}])
def test_reasoning_is_read_once_under_any_key(message, wrap, run):
    shown = run("parse", stdin=wrap({"content": "At six."} | message)).only
    assert (shown["content"], shown["reasoning_content"]) == ("At six.", "Think first.")


def test_encrypted_reasoning_stays_as_it_came(run):
    details = [{"type": "reasoning.encrypted", "data": "gAAAA"}]
    assert run("parse", stdin=whole({"content": "", "reasoning_details": details})).only["reasoning_details"] == details


@pytest.mark.parametrize(
    "body",
    [
        whole({"tool_calls": [{"id": "c", "type": "custom", "custom": {"name": "sql", "input": "select 1"}}]}),
        {"object": "response", "output": [{"type": "custom_tool_call", "name": "sql", "input": "select 1"}]},
    ],
)
def test_a_custom_call_has_its_text_as_the_one_argument(body, read_input):
    [generation] = read_input(json.dumps(body))
    assert calls(generation) == [("sql", '{"input": "select 1"}')]


def test_a_usage_chunk_with_a_role_starts_no_reply(read_input):
    usage = chunk({"role": "assistant", "content": ""}, usage={})
    [generation] = read_input(stream(chunk({"role": "assistant", "content": "Hi"}), chunk({}, "stop"), usage))
    assert (server_message(generation)["content"], generation.time) == ("Hi", "1970-01-02T00:00:00Z")


GREETING = [chunk({"role": "assistant", "content": "Hi"}), chunk({}, "stop")]
COUNTS = {"id": "r1", "choices": [], "usage": {"prompt_tokens": 12, "completion_tokens": 3}}


def usages(items):
    return [item.usage for item in items if isinstance(item, Generation)]


@pytest.mark.parametrize("kind", [None, "paste"])
@pytest.mark.parametrize("choices", [[], [{"index": 0, "delta": {"content": ""}}]])
def test_a_usage_chunk_after_the_finish_reason_counts(choices, kind, read_input):
    events = [*GREETING, COUNTS | {"choices": choices}, *(event | {"id": "r2"} for event in GREETING)]
    assert usages(read_input(stream(*events), kind=kind)) == [Usage(12, 3), Usage()]


def test_a_usage_chunk_of_another_request_does_not_count(read_input):
    assert usages(read_input(stream(*GREETING, COUNTS | {"id": "r2"}))) == [Usage()]


def test_the_tokens_of_two_choices_are_not_counted_for_one(read_input):
    second = [event | {"choices": [event["choices"][0] | {"index": 1}]} for event in GREETING]
    assert usages(read_input(stream(GREETING[0], *second, GREETING[1], COUNTS))) == [Usage(), Usage(12)]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("indent", [None, 1])
def test_an_event_may_take_several_lines_with_any_ending(line_end, indent, read_input):
    events = [chunk({"role": "assistant", "content": "Hi"}), chunk({}, "stop")]
    lines = [line for event in events for line in (*json.dumps(event, indent=indent).split("\n"), None)]
    text = "".join((f"data: {line}" if line else "") + line_end for line in lines)
    assert list(events_in(text)) == events
    assert [server_message(each)["content"] for each in read_input(text, kind="http")] == ["Hi"]


def test_two_calls_under_one_index_are_two_calls_and_a_flaw(read_input):
    deltas = [{"role": "assistant"}, call_delta("a", '{"x": 1}', id="1"), call_delta("b", "{}", id="2")]
    [generation] = read_input(stream(*map(chunk, deltas), chunk({}, "tool_calls")))
    assert calls(generation) == [("a", '{"x": 1}'), ("b", "{}")]
    assert "both have the index 0" in server_notes(generation)["stream"]
    assert client_message(deltas).to_openai()["tool_calls"][0]["function"] == {"name": "ab", "arguments": '{"x": 1}{}'}


def test_a_stream_that_starts_inside_a_call_is_marked(read_input):
    [generation] = read_input(stream(chunk(call_delta(None, 'rgen"}')), chunk({}, "tool_calls")))
    assert [each.code for each in generation.input_warnings] == ["cut-log"]


@pytest.mark.parametrize(
    ("more", "server"),
    [
        ({"system_fingerprint": "b8224-1a2b3c4d"}, Server("llamacpp", "b8224", "m")),
        ({"system_fingerprint": "b1-1a2b3c4d"}, Server("llamacpp", None, "m")),
        ({"system_fingerprint": "fp_ollama"}, Server("ollama", None, "m")),
        ({"prompt_logprobs": None}, Server("vllm", None, "m")),
        ({"system_fingerprint": "fp_44709d6fcb"}, Server(None, None, "m")),
    ],
)
def test_a_reply_shows_its_server(more, server, read_input):
    [generation] = read_input(json.dumps(whole({"content": "Hi"}, model="m", **more)))
    assert generation.server == server


def test_an_error_reply_has_its_topic_and_no_key(read_input):
    overflow = "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it"
    errors = [{"error": {"message": text}} for text in (overflow, "Incorrect API key provided: q7Zw4key9")]
    first, second = read_input("\n".join(map(json.dumps, errors)))
    assert (server_notes(first)["context_overflow"], first.server.context_size) == (overflow, 8192)
    assert "q7Zw4key9" not in repr(second)


def test_anthropics_batch_results(read_input):
    message = {"type": "message", "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"}
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    results = [{"type": "succeeded", "message": message}, {"type": "errored", "error": error}, {"type": "expired"}]
    lines = [json.dumps({"custom_id": f"q{number}", "result": result}) for number, result in enumerate(results)]
    answered, failed, expired = read_input("\n".join(lines))
    assert (answered.id, server_message(answered)["content"]) == ("q0", "Hi")
    assert (failed.id, server_notes(failed)["error"]) == ("q1", "Overloaded")
    assert isinstance(expired, InputProblem) and "q2 got no reply: it was expired" in expired.message


def test_an_archive_gives_the_request_and_no_credential(read_input, run):
    tools = [{"type": "mcp", "authorization": "q7Zw4key9"}]
    request = {"model": "m", "input": [{"type": "tool_search_output", "tools": tools}], "tools": tools}
    asked = {"headers": [{"name": "x-api-key", "value": "q7Zw4key9"}], "postData": {"text": json.dumps(request)}}
    refused = {"status": 502, "content": {"text": "<h1>Bad Gateway</h1>"}}
    archive = {"log": {"entries": [{"request": asked, "response": refused}]}}
    [generation] = read_input(json.dumps(archive))
    assert isinstance(generation, Generation)
    assert (generation.request.body, server_notes(generation)["error"]) == (request, "HTTP status 502: Bad Gateway")
    for given in (archive, {"raw": "Hi", "request": request}):
        done = run("parse", "-o", "record", stdin=given)
        assert "[hidden]" in done.out and "q7Zw4key9" not in done.out + done.err


def test_streamed_text_stays_when_the_last_event_leaves_it_out(read_input):
    output = [{"type": "function_call", "name": "train", "arguments": "{}"}]
    first = [{"type": "response.created"}, {"type": "response.output_text.delta", "delta": "One moment."}]
    [generation] = read_input(stream(*first, {"type": "response.completed", "response": {"output": output}}))
    assert (server_message(generation)["content"], calls(generation)) == ("One moment.", [("train", "{}")])


def test_other_keys_of_a_reply_stay_and_media_is_no_empty_reply(run):
    def reply(**message):
        return {"object": "chat.completion", "choices": [{"message": message, "finish_reason": "stop"}]}

    notes = [{"type": "url_citation", "url_citation": {"title": "Timetable"}}]
    parsed = run("parse", stdin=reply(content="Late.", annotations=notes, audio=None)).only
    assert parsed == {"role": "assistant", "content": "Late.", "annotations": notes}
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    assert run("check", stdin=[reply(content=None, images=[picture]), reply(content=[picture])]).status == 0
    assert run("check", stdin=reply(content=None, images=[], annotations=notes)).status == 1


def test_the_last_chunks_of_two_choices_may_share_one_id(read_input):
    def of_choice(index, id, delta, finish=None):
        return {"id": id, "choices": [{"index": index, "delta": delta, "finish_reason": finish}]}

    starts = [of_choice(index, id, {"role": "assistant", "content": id}) for index, id in enumerate("ab")]
    found = read_input(stream(*starts, of_choice(0, "b", {}, "stop"), of_choice(1, "b", {}, "stop")))
    assert [(server_message(each)["content"], each.finish) for each in found] == [("a", "stop"), ("b", "stop")]


BOOK = {"type": "function", "name": "book_room", "parameters": {"type": "object"}}


@pytest.mark.parametrize(
    ("tool", "item"),
    [
        ({"type": "namespace", "name": "hotel", "tools": [BOOK]}, {"type": "function_call", "name": "book_room"}),
        ({"type": "apply_patch"}, {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "a"}}),
        ({"type": "mcp", "server_label": "hotel"}, {"type": "mcp_approval_request", "name": "book_room"}),
    ],
)
def test_the_other_tools_of_the_responses_api_are_no_fault(tool, item, run):
    body = {"object": "response", "status": "completed", "tools": [tool], "output": [item]}
    assert run("check", stdin=body).only["outcome"] == "clean"
