"""vLLM's log, from its Python front end and from its Rust front end."""

import pytest

from cli.generations import chunks_of, server_message, server_notes
from unrender_cli.core.generation import ServerEvent, Usage


def codes(generation):
    return [diagnostic.code for diagnostic in generation.input_warnings]


def vllm(stage, text, reason="None"):
    response = f"Generated response chatcmpl-a{stage}: output: {text!r}, finish_reason: {reason}"
    return f"INFO 05-11 08:30:41 [logger.py:71] {response}\n"


def test_vllm_deltas_show_whether_the_text_is_whole(read_input):
    deltas = vllm(" (streaming delta)", "On ") + vllm(" (streaming delta)", "time.", "stop")
    whole, cut = read_input("".join(deltas + vllm(" (streaming complete)", text) for text in ("On time.", "On ti")))
    assert (chunks_of(whole), whole.may_be_cut, codes(whole)) == (["On ", "time."], False, [])
    assert (cut.raw, codes(cut)) == ("On ti", ["cut-log"])


def test_vllm_chat_deltas_are_never_raw_text(read_input):
    [generation] = read_input(vllm(" (streaming delta)", "[reasoning: Hm.]") + vllm(" (streaming delta)", "On "))
    assert (generation.raw, server_message(generation)["content"], codes(generation)) == (None, "On ", ["unfinished"])


def test_vllm_calls_that_the_logger_cut(read_input):
    [generation] = read_input(vllm("", '[tool_calls: now({"zone": "U', "tool_calls"))
    assert server_message(generation)["tool_calls"][0]["function"] == {"name": "now", "arguments": '{"zone": "U'}
    assert codes(generation) == ["cut-log"]


RECEIVED = "INFO 05-11 08:30:41 [logger.py:40] Received request chatcmpl-a: params: SamplingParams(n=%d)\n"


def stream(text, *deltas, choices=1, reason="None"):
    sent = "".join(vllm(" (streaming delta)", delta, reason) for delta in deltas)
    return RECEIVED % choices + sent + vllm(" (streaming complete)", text, "streaming_complete") * choices


def test_vllm_deltas_are_the_servers_parse(read_input):
    text = '<think>Hm.</think>On it [1].<tool_call>{"a": "}"}</tool_call><tool_call>{}</tool_call>'
    deltas = ["[reasoning: Hm]", "On [reasoning: .]", ' it [1]. [tool_calls: {"a": ]', '[tool_calls: "}"}{}]']
    [generation] = read_input(stream(text, *deltas))
    sent = server_message(generation)
    assert (sent["reasoning_content"], sent["content"]) == ("Hm.", "On it [1].")
    assert [call["function"]["arguments"] for call in sent["tool_calls"]] == ['{"a": "}"}', "{}"]
    assert generation.fields_shown == ("content", "reasoning_content", "arguments")


@pytest.mark.parametrize(
    "log",
    [
        stream("On time."),
        stream("On time.", "On", "On", choices=2),
        stream("On time.", " time.").partition("\n")[2],
        stream("On time.", "[tool_calls: {}]", "On")
        .replace(", finish", ", output_token_ids: [1], finish")
        .replace("[tool_calls: {}]", "{}"),
        stream('<tool_call>{"to": "Ba', '[tool_calls: {"to": "Basel"}]'),
    ],
    ids=["no deltas", "two choices", "no start", "bare arguments", "a text that may be cut"],
)
def test_vllm_deltas_that_say_nothing_of_the_parse(log, read_input):
    assert {server_message(generation) for generation in read_input(log)} == {None}


@pytest.mark.parametrize(("reason", "prompt"), [("length", "<think>"), ("stop", None)])
def test_vllm_reasoning_that_the_limit_ended_was_opened_by_the_prompt(reason, prompt, read_input):
    [generation] = read_input(stream("Hm.", "[reasoning: Hm.]", reason=reason))
    assert generation.request.prompt == prompt


def test_vllm_leaves_out_calls_beside_content_and_replies_with_only_reasoning(read_input):
    generation, note = read_input(vllm("", "On it.", "tool_calls") + RECEIVED % 1)
    assert ("unlogged_calls" in server_notes(generation), note.source.line) == (True, 2)
    assert "only reasoning" in note.message


def line(message, level="INFO", file="serving.py"):
    return f"{level} 05-11 08:30:41 [{file}:9] {message}\n"


def received(request_id="chatcmpl-a", limit=900):
    return line(f"Received request {request_id}: params: SamplingParams(n=1, stop=[], max_tokens={limit}), lora: None.")


def access(status):
    return f'INFO:     127.0.0.1:4000 - "POST /v1/chat/completions HTTP/1.1" {status}\n'


def started(**flags):
    return line(f"non-default args: { {'enable_log_outputs': True} | flags }")


@pytest.mark.parametrize(
    ("flags", "limit", "finish"), [({}, 900, "stop"), ({}, 5, None), ({"max_log_len": 8}, 900, None)]
)
def test_a_stream_too_short_for_its_limit_has_stopped_by_itself(flags, limit, finish, read_input):
    log = vllm(" (streaming delta)", "[reasoning: On time.]") + vllm(" (streaming complete)", "On time.")
    [generation] = read_input(started(**flags) + received(limit=limit) + log)
    assert (generation.finish, generation.usage.limit) == (finish, limit)


@pytest.mark.parametrize(("flags", "usage"), [({}, Usage(3, 2, 900)), ({"max_log_len": 3}, Usage(None, 2, 900))])
def test_token_ids_are_counted_unless_the_logger_cut_them(flags, usage, read_input):
    prompt = line("Request chatcmpl-a details: prompt: None, prompt_token_ids: [1, 2, 3], prompt_embeds shape: None.")
    output = line("Generated response chatcmpl-a details: output_token_ids: (7, 2)")
    [generation] = read_input(started(**flags) + prompt + received() + output + vllm("", "No", "stop"))
    assert generation.usage == usage


@pytest.mark.parametrize("params", ["None", "PoolingParams(task=embed)"])
def test_a_request_that_generates_nothing_needs_no_reply(params, read_input):
    other = line("Request other-1 details: prompt: 'Hi'") + line(f"Received request other-1: params: {params}, x.")
    [generation] = read_input(other + received() + vllm("", "No.", "stop"))
    assert generation.id == "chatcmpl-a"


def test_a_response_has_its_request_and_the_parser_error_that_follows_it(read_input):
    reply = vllm("", "<tool_call>{", "stop").replace("chatcmpl-a", "resp_12")
    error = line("Error in extracting tool call from response.", "ERROR", "hermes_tool_parser.py")
    log = received("resp_12_0") + reply + error + received() + vllm("", "No.", "stop")
    response, chat = read_input(log)
    assert (response.id, response.usage.limit, list(server_notes(response))) == ("resp_12", 900, ["parse_error"])
    assert server_notes(chat) == {}


GRAMMAR = line("Unexpected: grammar rejected tokens [4] for request chatcmpl-a-0123abcd. Terminating request.", "ERROR")
FAILED = line("Request chatcmpl-a failed with an internal error during generation", "ERROR", "base.py")


@pytest.mark.parametrize(
    "ending", [access(500), line("Aborted request(s) chatcmpl-a-0123abcd.") + line("Request chatcmpl-a aborted.")]
)
def test_a_request_that_the_engine_ended_is_one_error_and_no_disconnect(ending, read_input):
    [event] = [item for item in read_input(received() + GRAMMAR + FAILED + ending) if isinstance(item, ServerEvent)]
    assert (event.topic, event.id, "grammar rejected" in event.words) == ("error", "chatcmpl-a", True)


def test_the_template_explains_a_refusal(read_input):
    log = line("Chat template rejected the request: No system role.", "WARNING", "hf.py") + access(400)
    [event] = [item for item in read_input(log) if isinstance(item, ServerEvent)]
    assert (event.topic, event.words.endswith("No system role.")) == ("template_error", True)


@pytest.mark.parametrize(
    ("reply", "is_advised"),
    [(vllm("", "<tool_call>\n{}\n</tool_call>", "stop"), False), (stream("<think>a</think>b", "[reasoning: c]"), True)],
    ids=["whole", "streamed"],
)
def test_only_a_stream_gets_the_advice_not_to_stream(reply, is_advised, run):
    call = '{"name": "now", "arguments": {}}'
    log = started(enable_auto_tool_choice=True, tool_call_parser="hermes") + reply.replace("{}", call)
    checked = run("check", "-o", "pretty", stdin=log)
    assert (checked.status, '"stream": false' in checked.out) == (1, is_advised)


def rust(message, level="INFO", request_id="chatcmpl-0123abcd", choices=1):
    span = (
        f"chat_completions{{request_id={request_id}" + f' engine_request_id="{request_id}-4567cdef"' * choices + "}: "
    )
    return "(RustFrontend pid=9) " + line((span if request_id else "") + message, level, "routes/output_log.rs")


def rust_access(status):
    request = 'client=127.0.0.1:4000 method=POST uri="/v1/messages" version=HTTP/1.1'
    return rust(f"HTTP response {request} status={status} latency=1ms", request_id="")


def test_rust_quotes_text_in_its_own_way(read_input):
    [generation] = read_input(rust(r'generated response output="\"a\"\n\\n\0\u{1b}\u{e0001}" finish_reason="stop"'))
    assert (generation.raw, server_message(generation)["content"]) == (None, '"a"\n\\n\0\x1b\U000e0001')


@pytest.mark.parametrize(("choices", "reasoning"), [(1, "Hm."), (2, None)])
def test_a_rust_stream_ends_with_the_parse_and_has_its_reasoning_in_the_deltas(choices, reasoning, read_input):
    delta = rust('generated response stream="delta" output="[reasoning: Hm.]"', choices=choices)
    end = rust('generated response stream="complete" output="[tool_calls: now({})]" finish_reason="tool_calls"')
    [generation] = read_input(delta + end)
    sent = server_message(generation)
    assert (generation.raw, sent.get("reasoning_content")) == (None, reasoning)
    assert sent["tool_calls"][0]["function"] == {"name": "now", "arguments": "{}"}


def test_the_rust_front_end_needs_no_flag_for_its_parser(read_input):
    chosen = rust('using tool parser parser_name="hermes"', request_id="")
    [generation] = read_input(started() + chosen + rust('generated response output="No." finish_reason="stop"'))
    assert generation.server.tool_parser == "hermes"


def test_rust_errors_are_reported_once_each(read_input):
    log = GRAMMAR.replace("chatcmpl-a-", "chatcmpl-0123abcd-")
    log += rust("request failed with an internal error during generation", "ERROR")
    log += rust("unified parser failed; falling back to plain text deltas", "WARNING")
    log += rust("response failed classification=Status code: 500", "ERROR", "") + rust_access(500) + rust_access(400)
    log += rust('auto-aborting request due to dropped stream request_id="chatcmpl-89abcdef-4567cdef"', request_id="")
    grammar, refused, left = [item for item in read_input(log) if isinstance(item, ServerEvent)]
    assert (grammar.id, grammar.words.startswith("Unexpected: grammar")) == ("chatcmpl-0123abcd", True)
    assert (refused.status, refused.words.startswith("method=POST")) == (400, True)
    assert (left.topic, left.id) == ("disconnect", "chatcmpl-89abcdef")
