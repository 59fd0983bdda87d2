import gzip
import http.client
import json
import os
import pty
import re
import socket
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import brotli
import pytest

from proxy_setup import CALL_TEXT, PATIENCE, QUESTION, SSE, completion, encoded, event, kinds, proxy_to
from unrender_cli.inputs.blocks import LIMIT
from unrender_cli.proxy.traffic import Body, ProxiedCall, RecordingQueue, zstd

START, END = event({"role": "assistant", "content": "At "}), event({"content": "six."}, "stop") + b"data: [DONE]\n\n"


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", "/v1/models?a=%2F&b=+", 200), ("DELETE", "/a%2Fb//c/../d", 418), ("HEAD", "/", 200), ("PUT", "/x", 500)],
)
def test_any_request_and_reply_pass_as_they_are(method, path, status, pair):
    mock, proxy = pair
    headers = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("X-Name", "Zürich".encode().decode("latin-1"))]
    mock.answer = lambda request: request.reply(b"\xff\x00", status, headers)
    body = b"\x00\xfe" if method == "PUT" else None
    asked = {"Authorization": "Bearer k", "X-Own": "1", "Connection": "X-Hop", "X-Hop": "1", "Accept-Encoding": "x"}
    response = proxy.send(body, path, method, asked)
    assert (response.status, response.read()) == (status, b"" if method == "HEAD" else b"\xff\x00")
    assert response.getheaders() == [*headers, ("Content-Length", "2")]
    [(seen_method, seen_path, seen_headers, seen_body)] = mock.seen
    assert (seen_method, seen_path, seen_body) == (method, path, body or b"")
    others = {name: value for name, value in seen_headers.items() if name != "Content-Length"}
    assert others == {"Host": mock.url[7:], "Authorization": "Bearer k", "X-Own": "1", "Accept-Encoding": "x"}


@pytest.mark.parametrize("options", [(), ("--raw",)])
def test_header_bytes_that_are_not_utf8_pass_in_both_directions(options, mock):
    header = {"X-Name": "Z\xfcrich \xc3\xbc \xff"}  # Both ends write and read headers as Latin-1.
    mock.answer = lambda request: request.reply(completion("At six."), 200, header)
    with proxy_to(mock.url, *options) as proxy, proxy.send(headers=header) as response:
        assert response.headers["X-Name"] == mock.seen[-1][2]["X-Name"] == header["X-Name"]


def test_a_chunk_arrives_before_the_next_is_sent_and_the_record_before_the_proxy_ends(pair):
    mock, proxy = pair
    arrived = threading.Event()
    mock.answer = lambda request: request.stream(
        each for each in (START, END) if each == START or arrived.wait(PATIENCE)
    )
    response = proxy.send(iter([encoded(QUESTION)[:9], encoded(QUESTION)[9:]]), headers={"Expect": "100-continue"})
    assert response.read1() == START
    arrived.set()
    assert response.read() == END
    record = proxy.record()
    assert (record["message"]["content"], record["request"], kinds(record)) == ("At six.", QUESTION, [])


def lines(*events, prefix=b"data: ", end=b"\n\n"):
    return b"".join(prefix + encoded(each) + end for each in events)


TEXT_BLOCK = {"type": "text", "text": "At six."}
RESPONSE = {"object": "response", "status": "completed", "output": [{"type": "message", "content": [TEXT_BLOCK]}]}
OLLAMA_END = {"model": "m", "done": True, "done_reason": "stop"}
REPLIES = [
    ("/v1/completions", {"object": "text_completion", "choices": [{"text": "At six.", "finish_reason": "stop"}]}),
    ("/v1/responses", RESPONSE),
    ("/v1/responses", lines({"type": "response.created"}, {"type": "response.completed", "response": RESPONSE})),
    ("/v1/messages?beta=true", {"type": "message", "content": [TEXT_BLOCK], "stop_reason": "end_turn"}),
    (
        "/v1/messages",
        lines(
            {"type": "message_start", "message": {}},
            {"type": "content_block_start", "index": 0, "content_block": TEXT_BLOCK},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        ),
    ),
    ("/api/generate", OLLAMA_END | {"response": "At six."}),
    (
        "/api/chat",
        lines({"model": "m", "done": False, "message": {"content": "At six."}}, OLLAMA_END, prefix=b"", end=b"\n"),
    ),
]


@pytest.mark.parametrize(("path", "reply"), REPLIES)
def test_every_api_is_recorded(path, reply, pair):
    mock, proxy = pair
    mock.answer = lambda request: request.reply(reply)
    assert proxy.send(path=path).read() == encoded(reply)
    record = proxy.record()
    assert (record["message"]["content"], record["server"]["model"], kinds(record)) == ("At six.", "m", [])


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("br", brotli.compress),
        ("zstd", lambda data: zstd.compress(data[:50]) + zstd.compress(data[50:])),
    ],
)
def test_compressed_bodies_pass_compressed_and_are_recorded(encoding, compress, pair):
    mock, proxy = pair
    asked, answered, header = compress(encoded(QUESTION)), compress(START + END), {"Content-Encoding": encoding}
    mock.answer = lambda request: request.stream([answered], SSE | header)
    assert (proxy.send(asked, headers=header).read(), mock.seen[0][3]) == (answered, asked)
    record = proxy.record()
    assert (record["message"]["content"], record["request"]) == ("At six.", QUESTION)


def test_streams_at_once_are_kept_apart(pair):
    mock, proxy = pair
    count = 120  # More than aiohttp opens by default.
    all_open = threading.Barrier(count)

    def chunks(number):
        yield event({"role": "assistant", "content": f"{number}-"})
        all_open.wait(PATIENCE)
        yield event({"content": f"{number}"}, "stop")

    mock.answer = lambda request: request.stream(chunks(json.loads(request.body)["seed"]))
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(lambda number: proxy.send(QUESTION | {"seed": number}).read(), range(count)))
    records = [proxy.record() for _ in range(count)]
    assert {each["request"]["seed"]: each["message"]["content"] for each in records} == {
        number: f"{number}-{number}" for number in range(count)
    }
    assert len({each["id"] for each in records}) == count


@pytest.mark.parametrize("has_begun", [True, False])
def test_a_client_that_leaves_closes_the_request_to_the_server(has_begun, pair):
    mock, proxy = pair
    asked, closed = threading.Event(), threading.Event()

    def answer(request):
        if has_begun:
            request.stream([START], end=False)
        asked.set()
        if not request.rfile.read(1):
            closed.set()

    mock.answer = answer
    connection = proxy.connect()
    connection.request("POST", "/v1/chat/completions", encoded(QUESTION))
    assert asked.wait(PATIENCE)
    if has_begun:
        with connection.getresponse() as response:
            response.read1()
    connection.close()
    assert closed.wait(PATIENCE)
    record = proxy.record()
    assert (record["message"]["content"], list(record["server_notes"])) == (
        "At " if has_begun else None,
        ["disconnect"],
    )
    assert not {finding["side"] for finding in record["findings"]} & {"model", "server"}


def test_a_reply_that_breaks_off_is_broken_for_the_client_too(pair):
    mock, proxy = pair
    mock.answer = lambda request: request.stream([START], end=False)
    with pytest.raises(http.client.IncompleteRead) as broken:
        proxy.send().read()
    assert broken.value.partial == START
    record = proxy.record()
    assert record["message"]["content"] == "At " and "stopped in mid-reply" in record["server_notes"]["error"]


def test_a_server_that_is_down_gives_502_and_a_record():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with proxy_to(f"127.0.0.1:{deaf.getsockname()[1]}") as proxy:
            response = proxy.send()
            assert response.status == 502 and "connection refused" in json.load(response)["error"]["message"]
            record = proxy.record()
    assert "connection refused" in record["server_notes"]["error"] and record["request"] == QUESTION
    assert record["findings"][0]["side"] == "server"


def test_a_body_that_cannot_be_recorded_is_passed_on(pair):
    mock, proxy = pair
    large = b" " * (LIMIT + (1 << 20)) + b"{}"
    for asked, answered, encoding, cause in [
        (large, b"{}", "identity", "request is over the limit"),
        (b"{}", large, "identity", "reply is over the limit"),
        (b"{}", gzip.compress(large, 1), "gzip", "reply is over the limit"),
        (b"{}", b"no gzip", "gzip", "reply cannot be decompressed"),
        (b"{}", b"<html>", "identity", "not from a known API"),
    ]:
        mock.answer = lambda request, given=(answered, 200, {"Content-Encoding": encoding}): request.reply(*given)
        is_whole = proxy.send(asked).read() == answered and mock.seen.pop()[3] == asked
        assert is_whole and cause in proxy.note()


def test_calls_go_on_while_the_output_is_not_read_and_once_it_is_closed(mock):
    with proxy_to(mock.url) as proxy:
        long = QUESTION | {"user": "x" * 200_000}  # More than a pipe holds.
        assert [proxy.send(long).status for _ in range(3)] == [200] * 3
        proxy.process.stdout.close()
        assert "no more records can be written" in proxy.note()
        assert json.load(proxy.send()) == completion("At six.")


def test_calls_are_dropped_when_too_many_wait_and_that_is_said():
    body, recordings = Body(), RecordingQueue()
    body.add(bytes(LIMIT))
    for _ in range(9):
        recordings.put(ProxiedCall(None, None, body))
    recordings.close()
    assert [type(item) for item in recordings] == [ProxiedCall] * 4 + [str]


def test_ctrl_c_saves_the_open_call_and_check_finds_the_same_in_the_records(mock, run):
    with proxy_to(mock.url) as proxy:
        mock.answer = lambda request: request.reply(completion(CALL_TEXT))
        proxy.send().read()
        mock.answer = lambda request: (request.stream([START], end=False), request.rfile.read(1))
        with proxy.send() as response:
            response.read1()
            out, err = proxy.stop()
    leaked, cut = map(json.loads, out.splitlines())
    assert (kinds(leaked), cut["message"]["content"], proxy.process.returncode) == (["leaked-call"], "At ", 130)
    assert "2 generations" in err and "server" in err
    report = run("check", stdin=out).only
    found = {finding["kind"] for record in (leaked, cut) for finding in record["findings"]}
    assert {finding["kind"] for finding in report["findings"]} == found


def test_a_terminal_gets_a_line_for_each_call_and_then_the_report(mock):
    ours, theirs = pty.openpty()
    mock.answer = lambda request: request.reply(completion(CALL_TEXT))
    with proxy_to(mock.url, stdout=theirs) as proxy, open(ours, "rb", buffering=0) as terminal:
        proxy.send(QUESTION | {"model": "m\x1b[2J"}).read()
        line = terminal.readline().decode()
        proxy.stop()
        report = terminal.read(65536).decode()
    os.close(theirs)
    assert re.search(r"\d\d:\d\d:\d\d.*\[r1\].*m\\x1b\[2J.*train.*leaked-call", line)
    assert "leaked-call" in report
    assert "request 1 [r1]" in report


def test_a_record_knows_its_place_in_the_file_that_it_is_added_to(mock, tmp_path):
    (path := tmp_path / "calls.jsonl").write_text('{"raw": "Earlier."}\n')
    with path.open("ab") as file, proxy_to(mock.url, stdout=file) as proxy:
        proxy.send().read()
        proxy.stop()
    source = json.loads(path.read_text().splitlines()[1])["source"]
    assert source == ({"file": str(path), "line": 2} if sys.platform == "linux" else {"file": "<proxy>", "line": 1})
