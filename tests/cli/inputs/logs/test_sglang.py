"""SGLang's log."""

import json

import pytest

from cli.generations import server_notes


def codes(generation):
    return [diagnostic.code for diagnostic in generation.input_warnings]


def test_sglang_texts_that_are_not_whole(read_input):
    outputs = [{"text": "a" * 1024 + "..." + "z" * 1024}, {"text": ".", "meta_info": {"completion_tokens": 80}}]
    log = "".join(json.dumps({"timestamp": "t", "event": "request.finished", "out": out}) + "\n" for out in outputs)
    assert [codes(generation) for generation in read_input(log)] == [["cut-log"], ["cut-log"]]


@pytest.mark.parametrize("odd", ["b''", "...", "{1}", "[" + "1, " * 100_000 + "]"], ids=lambda odd: odd[:3])
def test_an_sglang_request_that_is_no_json_or_too_intricate_gives_no_tools(odd, read_input):
    [generation] = read_input(
        f"Receive OpenAI: obj={{'messages': [1], 'tools': [{{'name': 'f', 'default': {odd}}}]}}\n"
        "Receive: obj=GenerateReqInput(rid='a')\n"
        "Finish: obj=GenerateReqInput(rid='a'), out={'text': 'Hi', 'meta_info': {'id': 'a'}}\n"
    )
    assert (generation.raw, generation.request.tools) == ("Hi", None)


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


@pytest.mark.parametrize("other", [{"prompt": "Hi", "add_special_tokens": True}, {"tokens": [7]}])
def test_a_request_to_the_tokenizer_does_not_hide_the_next_requests_tools(other, read_input):
    bodies = "".join(f"Receive OpenAI: obj={body}\n" for body in (other, {"messages": [1], "tools": [{"name": "f"}]}))
    [generation] = read_input(bodies + "Receive: obj=GenerateReqInput(rid='a')\n" + sglang_finish("a", "No."))
    assert generation.request.tools == [{"name": "f"}]


DROPPED = "Tool call marker present but no complete call parsed from qwen output; dropping the incomplete call"


@pytest.mark.parametrize(
    ("warnings", "topic"),
    [(["Model attempted to call undefined function: now", DROPPED], "unknown_tool"), ([DROPPED], "parse_error")],
)
def test_a_dropped_call_is_reported_with_its_cause(warnings, topic, read_input):
    said = "".join(f"[2026-05-11 08:30:41] {warning}\n" for warning in warnings)
    [generation] = read_input(sglang_finish("a", "<tool_call>") + said)
    assert list(server_notes(generation)) == [topic]
