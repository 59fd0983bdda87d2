"""Addresses, keys, and servers that cannot be asked."""

import signal
import socket
import threading

import pytest

from mock_model import CALL_TEXT, found
from proxy_setup import CHAT, PATIENCE, QUESTION, Mock, event

KEY = "plum-orchard-77"


@pytest.mark.parametrize("path", ["/", "/v1", "/v1/", "/v1/chat/completions"])
def test_the_url_may_end_in_several_ways(run, server, path):
    assert run("check", server.url + path).only["outcome"] == "clean"


def test_a_provider_may_have_its_own_path_and_query(run, server):
    def answer(request):
        is_ours = request.path.startswith("/paas/v4/") and request.path.endswith("?v=2")
        request.path = request.path.replace("/paas/v4", "/v1").removesuffix("?v=2") if is_ours else "/"
        server.answer(request)

    server.mock.answer = answer
    assert run("check", f"{server.url}/paas/v4?v=2").only["outcome"] == "clean"


@pytest.mark.parametrize("page", [b"<html>Hello</html>", {"data": [{"id": 1}]}, {"data": []}, [], b"\xff"])
def test_nothing_is_posted_to_what_is_no_model_api(run, server, page):
    server.mock.answer = lambda request: request.reply(page)
    done = run("check", server.url, "--model", "m")
    assert (done.status, done.only["outcome"], server.posted) == (2, "inconclusive", [])
    assert "not a model API" in done.err


def test_a_server_that_is_down(run):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = run("check", f"http://127.0.0.1:{unused.getsockname()[1]}", "-o", "pretty")
    assert (done.status, done.out) == (2, "") and "connection refused" in done.err


@pytest.mark.parametrize("path", ["/v1/models", CHAT])
def test_no_redirect_is_followed(run, server, path):
    with Mock() as other:
        moved = {"Location": other.url + path}
        server.mock.answer = lambda got: got.reply(b"", 307, moved) if got.path == path else server.answer(got)
        done = run("check", server.url)
    assert (done.status, other.seen) == (2, []) and f"redirects to {other.url}" in done.err


def test_the_key_comes_from_one_variable_and_goes_to_one_server(run, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-another-provider")
    run("check", server.url)
    assert {headers["Authorization"] for _, _, headers, _ in server.mock.seen} == {None}
    server.mock.seen.clear()
    with Mock() as other:
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("UNRENDER_API_KEY", f"{KEY}\n")
        run("check", server.url)
    assert ({headers["Authorization"] for _, _, headers, _ in server.mock.seen}, other.seen) == ({f"Bearer {KEY}"}, [])


@pytest.mark.parametrize("shape", ["json", "pretty", "record", "markdown"])
@pytest.mark.parametrize("status", [200, 401, 500])
def test_the_key_is_never_written(run, server, monkeypatch, shape, status):
    monkeypatch.setenv("UNRENDER_API_KEY", KEY)
    server.message = lambda body: {"content": f"You sent {KEY}"}
    if status != 200:
        server.chat = lambda request, body: request.reply({"error": {"message": f"we dislike {KEY}"}}, status)
    done = run("check", server.url, "-o", shape)
    assert KEY not in done.out + done.err and done.status == {200: 0, 401: 2, 500: 1}[status]


def test_a_missing_key_is_named(run, server):
    server.mock.answer = lambda request: request.reply({"error": "Unauthorized"}, 401)
    done = run("check", server.url)
    assert (done.status, server.posted) == (2, []) and "UNRENDER_API_KEY" in done.err


@pytest.mark.parametrize(("status", "path", "words"), [(503, "/v1/models", "loading"), (429, CHAT, "rate")])
@pytest.mark.parametrize(("failures", "expected"), [(2, 0), (99, 2)])
def test_a_busy_server_is_tried_a_few_times(run, server, status, path, words, failures, expected):
    def answer(request):
        is_busy = request.path == path and sum(seen[1] == path for seen in server.mock.seen) <= failures
        return request.reply({"error": "Wait"}, status, {"Retry-After": "0"}) if is_busy else server.answer(request)

    server.mock.answer = answer
    done = run("check", server.url)
    assert (done.status, len(server.chats) <= 20) == (expected, True) and words in done.err


def test_a_long_retry_after_is_not_waited_for(run, server):
    server.chat = lambda request, body: request.reply({"error": "Wait"}, 429, {"Retry-After": "3600"})
    done = run("check", server.url)
    assert (done.status, len(server.chats)) == (2, 1) and "3,600 s" in done.err


def test_new_tries_count_against_the_limit_on_requests(run, server):
    def chat(request, body, usual=server.chat):
        return request.reply({}, 429, {"Retry-After": "0"}) if len(server.chats) % 3 else usual(request, body)

    server.chat = chat
    assert (run("check", server.url).status, len(server.chats)) == (2, 20)


def test_a_reply_that_never_ends_is_given_up(run, server):
    server.chat = lambda request, body: request.stream(iter(lambda: threading.Event().wait(0.01) or b": wait\n\n", 0))
    done = run("check", server.url, "--timeout", "1")
    assert (done.status, done.only["outcome"]) == (2, "inconclusive") and "did not answer within 1 s" in done.err


@pytest.mark.parametrize(("end", "kind"), [(False, "server-error"), (True, "broken-stream")])
def test_a_stream_that_breaks_off_is_a_fault(run, server, end, kind):
    def chat(request, body, usual=server.chat):
        return request.stream([event({"role": "assistant"})], end=end) if body.get("stream") else usual(request, body)

    server.chat = chat
    assert found(run("check", server.url).only) == [kind]


def test_ctrl_c_prints_the_report_so_far(start, server):
    is_waiting, is_over = threading.Event(), threading.Event()
    server.chat = lambda request, body, usual=server.chat: (
        (is_waiting.set(), is_over.wait(PATIENCE)) if body.get("stream") else usual(request, body)
    )
    process = start("check", server.url, "-o", "pretty")
    assert is_waiting.wait(PATIENCE)
    process.send_signal(signal.SIGINT)
    shown = process.communicate()[0].decode()
    is_over.set()
    assert process.returncode == 130 and "✓ Tool call" in shown and "Cannot tell" in shown


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["http://"], "must look like"),
        (["http://127.0.0.1:99999"], "must look like"),
        (["localhost:11434"], "write http://localhost:11434"),
        (["URL", "log.txt"], "--requests FILE"),
        (["URL", "--repeat", "2"], "--repeat needs --requests"),
        (["log.txt", "--model", "m"], "--model needs a server's URL"),
    ],
)
def test_a_wrong_command_sends_nothing(run, server, args, words):
    done = run("check", *(server.url if arg == "URL" else arg for arg in args))
    assert (done.status, server.mock.seen) == (2, []) and words in done.err


@pytest.mark.parametrize("shape", ["pretty", "conversation"])
def test_a_terminal_names_the_step_or_the_request(screen, server, shape):
    server.message = lambda body: {"content": CALL_TEXT}
    assert 'step "Tool call"' in screen("check", server.url, "-o", shape, stdin="")
    shown = screen("check", server.url, "-o", shape, "--requests", "-", stdin=QUESTION)
    assert "request 1" in shown.partition("Sending request 1 of 1")[2]
    assert "<live>" not in shown
