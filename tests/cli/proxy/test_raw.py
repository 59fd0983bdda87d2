"""Mocks that list tokens as each server does. test_real_servers.py has the real llama.cpp and Ollama."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from cli.generations import generation_of
from proxy_setup import CALL_TEXT, CHAT, QUESTION, completion, encoded, event, kinds, proxy_to
from unrender_cli.live.raw_text import with_raw_text
from unrender_cli.proxy.raw import Stripper

TOKENS = ["<tool_call>", CALL_TEXT[11:-12], "</tool_call>"]
CALL = {"index": 0, "id": "c1", "function": {"name": "train", "arguments": '{"city": "Oslo"}'}}
STREAMED = QUESTION | {"stream": True}


def listed(*tokens):
    return [{"token": token, "bytes": list(token.encode())} for token in tokens]


def serve(mock, owner, chat, vocabulary=None):
    def answer(request):
        if request.path == "/v1/models":
            request.reply({"data": [{"owned_by": owner}]})
        elif request.path == "/detokenize" and vocabulary:
            text = "".join(vocabulary[id] for id in json.loads(request.body)["tokens"])
            request.reply({"prompt" if owner == "vllm" else "content": text})
        elif request.path == "/detokenize":
            request.reply({}, 404)
        else:
            chat(request, json.loads(request.body))

    mock.answer = answer


def through_both(mock, proxy, question):
    """The record of a call whose reply is, byte for byte, the one without --raw."""
    with closing(HTTPConnection("127.0.0.1", mock.server_port)) as direct:
        direct.request("POST", CHAT, encoded(question))
        assert proxy.send(question).read() == direct.getresponse().read()
    return proxy.record()


def vllm_chat(request, body):
    ids = (lambda *ids: list(ids)) if body.get("return_token_ids") else (lambda *ids: None)
    first = {"choices": [{"delta": {"role": "assistant"}, "logprobs": None}], "prompt_token_ids": ids(3)}
    held = [event({}, token_ids=[id]) for id in (0, 1) if ids(id)]
    request.stream([b"data: %s\n\n" % encoded(first), *held, event({}, "stop", token_ids=ids(2))])


def test_vllm_gives_ids_and_a_dropped_call_shows(mock):
    serve(mock, "vllm", vllm_chat, [*TOKENS, "assistant\n"])
    with proxy_to(mock.url, "--raw") as proxy:
        record = through_both(mock, proxy, STREAMED)
    assert (record["raw"], record["request"], record["server"]["name"]) == (CALL_TEXT, STREAMED, "vllm")
    assert kinds(record) == ["dropped-call"]


def test_ids_that_cannot_be_decoded_are_not_asked_for_again(mock):
    serve(mock, "vllm", vllm_chat)
    with proxy_to(mock.url, "--raw") as proxy:
        proxy.send(STREAMED).read()
        assert proxy.record()["raw"] is None and "/detokenize" in proxy.note()
        proxy.send(STREAMED).read()
    assert json.loads(mock.seen[-1][3]) == STREAMED


def test_sglang_lists_held_tokens_in_chunks_of_their_own(mock):
    def chat(request, body):
        held = [event({}, logprobs={"content": listed(token)}) for token in TOKENS if body.get("logprobs")]
        last = [event({"tool_calls": [CALL]}, logprobs=None), event({}, "tool_calls", logprobs=None)]
        request.stream([event({"role": "assistant"}), *held, *last])

    serve(mock, "sglang", chat)
    with proxy_to(mock.url, "--raw") as proxy:
        record = through_both(mock, proxy, STREAMED)
        assert (record["chunks"], kinds(record), record["message"]["tool_calls"][0]["id"]) == (TOKENS, [], "c1")
        assert through_both(mock, proxy, STREAMED | {"logprobs": True})["raw"] == CALL_TEXT


def test_llamacpp_hides_control_tokens_and_lists_none_in_a_stream(mock):
    def chat(request, body):
        entries = [{"id": 0, "bytes": []}, *listed(TOKENS[1]), {"id": 2, "bytes": []}, {"id": 3, "bytes": []}]
        tokens = {"logprobs": {"content": entries}} if body.get("logprobs") else {}
        request.reply(completion(TOKENS[1], **tokens) | {"usage": {"completion_tokens": 4}})

    serve(mock, "llamacpp", chat, [*TOKENS, "<|im_end|>"])
    with proxy_to(mock.url, "--raw") as proxy:
        record = through_both(mock, proxy, QUESTION)
        assert (record["raw"], record["server_notes"]["hidden_tokens"]) == (CALL_TEXT, "<tool_call> </tool_call>")
        for _ in range(2):
            proxy.send(STREAMED).read()
            assert json.loads(mock.seen[-1][3]) == STREAMED
        assert proxy.stop()[1].count("only in a non-streamed reply") == 1


@pytest.mark.parametrize(("status", "error"), [(400, "unknown parameter"), (500, "logprobs is not supported")])
def test_a_refusal_is_said_once_and_the_client_does_not_see_it(status, error, mock):
    def chat(request, body):
        request.reply(*(({"error": error}, status) if "logprobs" in body else (completion("At six."),)))

    serve(mock, "someone", chat)
    with proxy_to(mock.url, "--raw") as proxy:
        assert [json.load(proxy.send()) for _ in range(3)] == [completion("At six.")] * 3
        out, err = proxy.stop()
    assert (out.count("At six.") // 2, err.count("refuses `logprobs`")) == (3, 1)
    assert [b"logprobs" in body for method, *_, body in mock.seen if method == "POST"] == [True, False, False, False]


@pytest.mark.parametrize(
    ("question", "unasked"), [(QUESTION, {"logprobs": None}), (STREAMED, {"logprobs": None}), (STREAMED, {})]
)
def test_an_unknown_server_keeps_its_null_logprobs_or_its_lack_of_them(question, unasked, mock):
    def chat(request, body):
        tokens = {"logprobs": {"content": listed("Hi")}} if body.get("logprobs") else unasked
        if body.get("stream"):
            request.stream([event({"role": "assistant"}, **unasked), event({"content": "Hi"}, "stop", **tokens)])
        else:
            request.reply(completion("Hi", **tokens))

    serve(mock, "someone", chat)
    with proxy_to(mock.url, "--raw") as proxy:
        assert through_both(mock, proxy, question)["raw"] == "Hi"


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_only_the_list_of_tokens_is_taken_out_wherever_the_chunks_end(size):
    message = rb'"message":{"content":"\u003c \"logprobs\":[1]","tool_calls":[{"arguments":{"logprobs":[1.0]}}]}'
    sent = b'{"message":{"content":""},"done":false,"logprobs":[{}]}\n{%s,"done":true,"logprobs":[{}],"n":1e3}\n'
    sent, stripper = sent % message, Stripper(["logprobs"], True, "ollama")
    passed = b"".join(stripper.feed(sent[at : at + size]) for at in range(0, len(sent), size)) + stripper.finish()
    assert passed == b'{%s,"done":true,"n":1e3}\n' % message


@pytest.mark.parametrize(
    ("tokens", "count", "message", "raw"),
    [
        (["Hi ", "\ufffd", "\ufffd", " é"], 5, {"content": "Hi 🌊 é"}, "Hi 🌊 é"),
        (["Hi ", "\ufffd"], 2, {"content": "Hi"}, None),
        (["Hi"], 30, {"content": "Hi", "tool_calls": [CALL]}, None),
        (["Hi"], None, {"content": "Hi", "tool_calls": [CALL]}, None),
        (["Hm", "Hi"], None, {"reasoning_content": "Hm", "content": "Hi"}, None),
        (["Hm", "</think>", "Hi"], None, {"reasoning_content": "Hm", "content": "Hi"}, "Hm</think>Hi"),
        ([], None, {"content": "Hi"}, None),
    ],
)
def test_tokens_that_fall_short_of_the_reply_give_no_raw_text(tokens, count, message, raw):
    generation = generation_of(None, finish="stop", server_message=message)
    with_text = with_raw_text(generation, [{"logprobs": listed(*tokens), "eval_count": count}], pytest.fail)
    assert (with_text and with_text.raw) == raw


def test_a_token_with_no_text_and_an_odd_id_is_passed_over():
    generation = generation_of(None, finish="length", server_message={"content": "Hi"})
    assert with_raw_text(generation, [{"logprobs": [*listed("Hi"), {"id": []}]}], pytest.fail).raw == "Hi"


def test_the_end_of_a_prompt_is_not_taken_for_the_whole_prompt(mock):
    def chat(request, body):
        request.reply(completion("At six.", token_ids=[0]) | {"prompt_token_ids": [1] * 40 + [2] * 16})

    serve(mock, "vllm", chat, ["At six.", "train ", "Next train?"])
    with proxy_to(mock.url, "--raw") as proxy:
        proxy.send().read()
        record = proxy.record()
    assert (record["raw"], kinds(record)) == ("At six.", [])


def test_one_failed_detokenize_costs_only_one_raw_text(mock):
    serve(mock, "vllm", vllm_chat, [*TOKENS, "assistant\n"])
    failures, usual = [500], mock.answer
    mock.answer = lambda got: got.reply({}, failures.pop()) if failures and got.path == "/detokenize" else usual(got)
    with proxy_to(mock.url, "--raw") as proxy:
        assert [proxy.send(STREAMED).read() and proxy.record()["raw"] for _ in range(2)] == [None, CALL_TEXT]
        assert "has no /detokenize" not in proxy.stop()[1]


@pytest.mark.parametrize("stream", [False, True])
def test_vllm_gives_the_text_of_a_response(mock, stream):
    def reply(asked):
        texts = {"input_messages": "train Next train?", "output_messages": CALL_TEXT}
        copies = {key: [{"message": text, "tokens": [1]}] if asked else None for key, text in texts.items()}
        whole = {"object": "response", "status": "completed", "output": [], **copies}
        return (
            b"data: %s\n\n" % encoded({"type": "response.completed", "response": whole}) if stream else encoded(whole)
        )

    def respond(request, body):
        sent = reply(body.get("enable_response_messages"))
        return request.stream([sent]) if stream else request.reply(sent)

    serve(mock, "vllm", respond)
    question = {"model": "m", "input": "Next train?", "tools": QUESTION["tools"], "stream": stream}
    with proxy_to(mock.url, "--raw") as proxy:
        assert proxy.send(question, "/v1/responses").read() == reply(asked=False)
        record = proxy.record()
    assert (record["raw"], kinds(record)) == (CALL_TEXT, ["dropped-call"])
