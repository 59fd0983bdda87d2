"""A server that refuses the keys of --raw, in each way that it can say so."""

import json
import threading

import pytest

from proxy_setup import CHAT, PATIENCE, QUESTION, SSE, completion, encoded, event, kinds, proxy_to

STREAMED = QUESTION | {"stream": True}
NDJSON = {"Content-Type": "application/x-ndjson"}
ROLE, PING = event({"role": "assistant", "content": ""}), b": ping\n\n"
ANSWER = event({"content": "At six."}, "stop") + b"data: [DONE]\n\n"
ERROR = b'{"error":{"message":"not with this draft model"}}'
ERROR_EVENT = b"data: %s\n\n" % ERROR
OLLAMA_ROLE = b'{"model":"m","message":{"role":"assistant","content":""},"done":false}\n'
OLLAMA_ANSWER = b'{"model":"m","message":{"role":"assistant","content":"At six."},"done":true,"done_reason":"stop"}\n'


def serve(mock, with_keys, without_keys, owner="someone"):
    def answer(request):
        if request.command == "GET":
            request.reply({"data": [{"owned_by": owner}]})
        else:
            (with_keys if has_keys(request.body) else without_keys)(request)

    mock.answer = answer


def has_keys(body):
    return b"logprobs" in body or b"return_token_ids" in body


def posts(mock):
    """Whether each chat request had the added keys."""
    return [has_keys(body) for method, *_, body in mock.seen if method == "POST"]


def streaming(*chunks, headers=SSE):
    return lambda request: request.stream(chunks, headers)


def failing(status, body=ERROR):
    return lambda request: request.reply(body, status)


def answering(request):
    request.reply(completion("At six."))


def pausing(first, resume, rest, headers=SSE):
    return lambda request: request.stream(
        (each for each in (first, rest) if each is first or resume.wait(PATIENCE)), headers
    )


@pytest.mark.parametrize(
    ("owner", "refusal"),
    [
        ("someone", [ERROR_EVENT]),
        ("vllm", [ERROR_EVENT, b"data: [DONE]\n\n"]),
        ("sglang", [b'data: {"object":"error","message":"no","code":400}\n\n']),
        ("someone", [ERROR_EVENT[:9], ERROR_EVENT[9:20], ERROR_EVENT[20:-2]]),
        ("someone", [b"event: error\r\n", b"data: %s\r\n\r\n" % ERROR]),
        ("someone", [b'data: {"error":\ndata: "no"}\n\n']),
        ("someone", [b'error: {"message":"no"}\n\n']),
        ("someone", [event({}, "error", error={"message": "no"})]),
        ("someone", [ROLE, ERROR_EVENT]),
    ],
)
def test_a_refusal_in_a_stream_is_not_seen(owner, refusal, mock):
    serve(mock, streaming(*refusal), streaming(ROLE, ANSWER), owner)
    with proxy_to(mock.url, "--raw") as proxy:
        assert proxy.send(STREAMED).read() == ROLE + ANSWER
        record = proxy.record()
    assert (record["message"]["content"], kinds(record), posts(mock)) == ("At six.", [], [True, False])


@pytest.mark.parametrize(
    ("path", "headers", "preamble", "refusal", "second", "rest"),
    [
        (CHAT, SSE, PING, ERROR_EVENT, ROLE + ANSWER, ROLE + ANSWER),
        (CHAT, SSE, PING + ROLE, ERROR_EVENT, ROLE + ANSWER, ANSWER),
        ("/api/chat", NDJSON, OLLAMA_ROLE, b'{"error":"no"}\n', OLLAMA_ANSWER, OLLAMA_ANSWER),
    ],
)
def test_the_preamble_is_not_held_and_a_later_refusal_is_not_seen(path, headers, preamble, refusal, second, rest, mock):
    resume = threading.Event()
    serve(mock, pausing(preamble, resume, refusal, headers), streaming(second, headers=headers))
    with proxy_to(mock.url, "--raw") as proxy:
        response = proxy.send(STREAMED, path)
        assert response.read(len(preamble)) == preamble
        resume.set()
        assert response.read() == rest
        record = proxy.record()
    assert (record["message"]["content"], kinds(record)) == ("At six.", [])


@pytest.mark.parametrize("status", [200, 403, 500, 501, 503])
def test_an_unclear_error_stops_the_keys_only_when_it_repeats(status, mock):
    serve(mock, failing(status), answering)
    with proxy_to(mock.url, "--raw") as proxy:
        assert [json.load(proxy.send()) for _ in range(3)] == [completion("At six.")] * 3
        assert proxy.stop()[1].count("refuses `logprobs`") == 1
    assert posts(mock) == [True, False, True, False, False]


@pytest.mark.parametrize(
    ("fail", "status", "body"), [(failing(500), 500, ERROR), (streaming(ROLE, ERROR_EVENT), 200, ROLE + ERROR_EVENT)]
)
def test_an_error_that_also_comes_without_the_keys_reaches_the_client_once(fail, status, body, mock):
    serve(mock, fail, fail)
    with proxy_to(mock.url, "--raw") as proxy:
        response = proxy.send(STREAMED)
        assert (response.status, response.read()) == (status, body)
        out, err = proxy.stop()
    assert "draft model" in json.loads(out)["server_notes"]["error"]
    assert "--raw" not in err and posts(mock) == [True, False]


def test_an_error_status_after_the_stream_has_started_becomes_an_event(mock):
    resume = threading.Event()
    serve(mock, pausing(PING, resume, ERROR_EVENT), failing(429, b"Slow down"))
    with proxy_to(mock.url, "--raw") as proxy:
        response = proxy.send(STREAMED)
        resume.set()
        assert response.read() == PING + b'data: {"error":{"message":"HTTP status 429: Slow down"}}\n\n'


@pytest.mark.parametrize(
    "fail",
    [
        failing(500, {"error": {"message": "Failed to parse input at pos 0: <tool_call>logprobs"}}),
        failing(400, {"error": {"message": "no valid call", "failed_generation": "<tool_call>"}}),
        streaming(ROLE, event({"content": "At"}), ERROR_EVENT),
        streaming(ROLE, event({}, logprobs={"content": [{"token": "<tool_call>"}]}), ERROR_EVENT),
        streaming(event({"content": ERROR.decode()}, "stop")),
    ],
)
def test_a_request_that_has_generated_is_not_sent_twice(fail, mock):
    serve(mock, fail, answering)
    with proxy_to(mock.url, "--raw") as proxy:
        assert b"error" in proxy.send(STREAMED).read()
    assert posts(mock) == [True]


def test_after_the_keys_were_accepted_only_a_clear_refusal_is_sent_again(mock):
    with proxy_to(mock.url, "--raw") as proxy:
        for with_keys, expected in [
            (answering, completion("At six.")),
            (failing(500), ERROR),
            (failing(500, b"no logprobs"), completion("At six.")),
        ]:
            serve(mock, with_keys, answering)
            assert proxy.send().read() == encoded(expected)
    assert posts(mock) == [True, True, True, False]
