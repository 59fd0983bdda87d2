"""Logs that show less than the whole of a generation."""

import json

import pytest

from cli.generations import chunks_of, server_message, server_notes


def vllm(stage, text, reason="None"):
    response = f"Generated response chatcmpl-a{stage}: output: {text!r}, finish_reason: {reason}"
    return f"INFO 05-11 08:30:41 [logger.py:71] {response}\n"


def codes(generation):
    return [diagnostic.code for diagnostic in generation.input_warnings]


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


def test_sglang_texts_that_are_not_whole(read_input):
    outputs = [{"text": "a" * 1024 + "..." + "z" * 1024}, {"text": ".", "meta_info": {"completion_tokens": 80}}]
    log = "".join(json.dumps({"timestamp": "t", "event": "request.finished", "out": out}) + "\n" for out in outputs)
    assert [codes(generation) for generation in read_input(log)] == [["cut-log"], ["cut-log"]]


def test_tools_are_left_out_when_overlapping_requests_differ(read_input):
    reply = json.dumps({"choices": [{"message": {"content": "a"}}]})
    messages = [f"Request body: {json.dumps({'messages': [{}], 'tools': tools})}" for tools in ([], [{"name": "now"}])]
    messages += [f"Complete unary response: {reply}"] * 2
    log = "".join(f"[2026-05-11 08:30:41.507][8][llm][debug][servable.cpp:9] {message}\n" for message in messages)
    assert [generation.request.tools for generation in read_input(log)] == [None, None]


@pytest.mark.parametrize("odd", ["b''", "...", "{1}", "[" + "1, " * 100_000 + "]"], ids=lambda odd: odd[:3])
def test_an_sglang_request_that_is_no_json_or_too_intricate_gives_no_tools(odd, read_input):
    [generation] = read_input(
        f"Receive OpenAI: obj={{'messages': [1], 'tools': [{{'name': 'f', 'default': {odd}}}]}}\n"
        "Receive: obj=GenerateReqInput(rid='a')\n"
        "Finish: obj=GenerateReqInput(rid='a'), out={'text': 'Hi', 'meta_info': {'id': 'a'}}\n"
    )
    assert (generation.raw, generation.request.tools) == ("Hi", None)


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


def sglang_finish(rid, text, prompt="Late?", tokens=1):
    facts = {"finish_reason": {"type": "stop" if tokens else "length"}, "completion_tokens": tokens}
    return f"Finish: obj=GenerateReqInput(rid={rid!r}, text={prompt!r}), out={ {'text': text, 'meta_info': facts} }\n"


def test_sglangs_own_requests_are_no_generations(read_input):
    log = sglang_finish("HEALTH_CHECK_1", "!") + sglang_finish("w", " Paris", "The capital city of France is")
    assert [generation.raw for generation in read_input(log + sglang_finish("a", "No."))] == ["No."]


@pytest.mark.parametrize("more", ["", ", multimodal={'image': {'count': 1}}", ", headers={'x-a': 'b=c'}"])
def test_sglang_samples_share_their_request(more, read_input):
    log = f"Receive OpenAI: obj={{'messages': ['x=1' ... ', headers={{'], 'tools': [{{'name': 'f'}}]}}{more}\n"
    log += "Receive: obj=GenerateReqInput(rid=['a', 'b'])\n" + sglang_finish("c", "", tokens=0)
    found = read_input(log + sglang_finish("d", "One") + sglang_finish("e", "Two"))
    assert [(each.raw, each.request.tools) for each in found] == [("One", [{"name": "f"}]), ("Two", [{"name": "f"}])]
    assert found[0].request.body["messages"] == ["x=1..., headers={"]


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
