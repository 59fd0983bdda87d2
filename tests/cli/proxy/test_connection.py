"""Clients that close their sending side. test_relay.py has the clients that leave."""

import http.client
import socket
import threading
import time

import pytest

from proxy_setup import CHAT, PATIENCE, QUESTION, completion, encoded, event, kinds

START, END = event({"role": "assistant", "content": "At "}), event({"content": "six."}, "stop")


def request_bytes(question=QUESTION, version="1.1"):
    body = encoded(question)
    return f"POST {CHAT} HTTP/{version}\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


def connect(proxy, data):
    client = socket.create_connection(("127.0.0.1", proxy.port), PATIENCE)
    client.sendall(data)
    return client


def read_all(client):
    with client.makefile("rb") as file:
        return file.read()


@pytest.mark.parametrize(("version", "count", "padding"), [("1.1", 1, 0), ("1.0", 1, 0), ("1.1", 2, 1 << 20)])
def test_a_client_that_half_closes_gets_each_reply_unchanged(version, count, padding, pair):
    mock, proxy = pair
    mock.answer = lambda request: (time.sleep(0.2), request.reply(completion("At six.")))
    with connect(proxy, request_bytes(QUESTION | {"user": "x" * padding}, version) * count) as client:
        client.shutdown(socket.SHUT_WR)
        received = read_all(client)
    body = encoded(completion("At six."))
    records = [proxy.record() for _ in range(count)]
    assert received == (f"HTTP/{version} 200 OK\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body) * count
    assert [(record["message"]["content"], kinds(record)) for record in records] == [("At six.", [])] * count


@pytest.mark.parametrize("breaks_off", [False, True])
def test_a_half_close_during_a_stream_keeps_the_stream_and_its_ending(breaks_off, pair):
    mock, proxy = pair
    resume = threading.Event()

    def chunks():
        yield START
        resume.wait(PATIENCE)
        yield from [] if breaks_off else [END]

    mock.answer = lambda request: request.stream(chunks(), end=not breaks_off)
    with connect(proxy, request_bytes()) as client, http.client.HTTPResponse(client) as response:
        response.begin()
        assert response.read1() == START
        client.shutdown(socket.SHUT_WR)
        time.sleep(0.2)
        resume.set()
        record = proxy.record()
        if breaks_off:
            with pytest.raises(http.client.IncompleteRead):
                response.read()
        else:
            assert (response.read(), kinds(record)) == (END, [])


def test_a_client_that_leaves_after_a_half_close_is_noticed(pair):
    mock, proxy = pair
    closed = threading.Event()
    mock.answer = lambda request: request.rfile.read(1) or closed.set()
    with connect(proxy, request_bytes()) as client:
        client.shutdown(socket.SHUT_WR)
        assert client.recv(1) == b"H"
    assert closed.wait(PATIENCE)
    assert list(proxy.record()["server_notes"]) == ["disconnect"]


@pytest.mark.parametrize("data", [b"", request_bytes()[:20], request_bytes()[:-5]])
def test_a_connection_with_no_complete_request_is_closed(data, pair):
    mock, proxy = pair
    with connect(proxy, data) as client:
        client.shutdown(socket.SHUT_WR)
        assert (read_all(client), mock.seen) == (b"", [])
