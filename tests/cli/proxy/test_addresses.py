import base64
import json
import os
import socket

import pytest
from yarl import URL

from proxy_setup import CHAT, QUESTION, Mock, completion, proxy_to
from unrender_cli.proxy.addresses import Upstream, is_web_page, names_loopback


def test_only_the_one_server_gets_requests(mock):
    with Mock() as other, proxy_to(mock.url) as proxy:
        authority = other.url.removeprefix("http://")
        mock.answer = lambda request: request.reply(b"", 307, {"Location": f"{other.url}/x"})
        for target in (f"{other.url}/a", f"//{authority}/a", f"/@{authority}/a"):
            response = proxy.send(None, target, "GET", {"Host": authority, "X-Forwarded-Host": authority})
            assert (response.status, response.headers["Location"]) == (307, f"{other.url}/x")
        assert proxy.send(None, authority, "CONNECT").status == 400
    assert [path for _, path, *_ in mock.seen] == ["/a", f"//{authority}/a", f"/@{authority}/a"]
    assert other.seen == []


def test_a_proxy_in_the_environment_is_not_used(mock, monkeypatch):
    with Mock() as other:
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("no_proxy", "")
        with proxy_to(mock.url) as proxy:
            assert (proxy.send().status, len(mock.seen), other.seen) == (200, 1, [])


def test_a_foreign_host_is_refused(mock):
    with proxy_to(mock.url) as proxy:
        assert proxy.greeting.startswith("unrender: listening on http://127.0.0.1:")
        assert proxy.send(headers={"Host": f"page.example:{proxy.port}"}).status == 403
        assert "--host" in proxy.note() and mock.seen == []
        assert proxy.send(headers={"Host": f"localhost:{proxy.port}", "Origin": "https://ui.example"}).status == 200


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1", "127.0.0.1:80", "[::1]:1", "ui.localhost"])
def test_hosts_of_this_machine(host):
    assert names_loopback(host) and not is_web_page(f"http://{host}")


@pytest.mark.parametrize("host", ["localhost.example", "127.0.0.1.example", "notlocalhost", "0.0.0.0", "", "[", "a:b"])
def test_foreign_hosts(host):
    assert not names_loopback(host) and is_web_page(f"https://{host}")


@pytest.mark.parametrize(
    ("base", "target", "address"),
    [
        ("/", "/v1/models", "/v1/models"),
        ("/v1", "/v1/models", "/v1/models"),
        ("/v1/", "/models", "/v1/models"),
        ("/api/v1", "/v1/models", "/api/v1/models"),
        ("/v1", "/v10", "/v1/v10"),
        ("/team?key=k", "/v1/models?a=1", "/team/v1/models?a=1&key=k"),
        ("/team", "/../admin", None),
        ("/team", "/team/%2e%2E%2fadmin", None),
    ],
)
def test_a_request_stays_under_the_path_of_the_url(base, target, address):
    found = Upstream(f"http://server.example{base}").address_of(URL(target, encoded=True))
    assert (found and str(found)) == (address and f"http://server.example{address}")


def test_a_gateways_key_that_an_error_repeats_is_not_written(mock):
    headers = {"Helicone-Auth": "Bearer hush-one", "X-Gate": "hush2hush"}
    with proxy_to(mock.url) as proxy:
        mock.answer = lambda request: request.reply({"error": {"message": "no hush-one, no hush2hush"}}, 401)
        proxy.send(QUESTION, headers=headers).read()
        out, err = proxy.stop()
    assert "no [hidden], no [hidden]" in out and "hush" not in out + err


def test_no_credential_is_written(mock):
    keys = [f"hush{number}hush" for number in range(6)]
    url = mock.url.replace("//", f"//ann:{keys[0]}@") + f"/?sig={keys[1]}"
    tool = {"type": "mcp", "authorization": keys[2], "headers": {"X-Own": keys[3]}}
    question, headers = QUESTION | {"tools": [tool]}, {"X-Api-Key": keys[4], "Cookie": f"s={keys[5]}"}
    with proxy_to(url) as proxy:
        mock.answer = lambda request: request.reply(completion("My password: tide4ever"), 200, {"Set-Cookie": keys[5]})
        proxy.send(question, headers=headers).read()
        mock.answer = lambda request: request.reply({"error": f"I know none of {keys[:5]}"}, 401)
        assert keys[4] in proxy.send(question, headers=headers).read().decode()
        mock.answer = lambda request: request.wfile.write(f"no HTTP {keys[5]}\r\n\r\n".encode())
        failure = proxy.send(question, headers=headers).read().decode()
        assert proxy.send(question, headers={"Origin": "https://page.example"}).status == 403
        with socket.create_connection(("127.0.0.1", proxy.port)) as client:
            client.sendall(f"GET / HTTP/1.1\r\nX-Api-Key {keys[4]}\r\n\r\n".encode())
            assert b" 400 " in client.recv(100)
        out, err = proxy.stop()
    assert "hush" not in proxy.greeting + out + err + failure
    assert (len(out.splitlines()), "My password: tide4ever" in out) == (3, True)
    _, path, sent, body = mock.seen[0]
    assert (path, json.loads(body), sent["X-Api-Key"]) == (f"{CHAT}?sig={keys[1]}", question, keys[4])
    assert base64.b64decode(sent["Authorization"].removeprefix("Basic ")).decode() == f"ann:{keys[0]}"


@pytest.mark.parametrize("url", ["ftp://ann:hush@127.0.0.1", "http://ann:hush@", "http://127.0.0.1:hush"])
def test_a_bad_url_is_refused_and_not_quoted(url, run):
    done = run("proxy", url, "--port", "0")
    assert (done.status, "must look like" in done.err, "hush" in done.err) == (2, True, False)


def test_a_port_that_is_taken_is_named(mock, run):
    done = run("proxy", mock.url, "--port", str(mock.server_port))
    assert (done.status, done.err.count("\n")) == (2, 1) and "in use; choose another with --port" in done.err


def test_the_proxy_does_not_send_to_itself(run):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    done = run("proxy", f"localhost:{port}", "--port", port)
    assert done.status == 2 and "would forward requests to itself" in done.err


def test_only_a_running_proxy_needs_its_extra(run_process, tmp_path, monkeypatch):
    for name in ("aiohttp", "yarl", "brotli", "asyncio"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert "proxy" in run_process("--help").out and run_process("check", "--input", "text", stdin="Hi").status == 0
    done = run_process("proxy", "ftp://unused")
    assert done.status == 2 and "needs the `proxy` extra" in done.err
