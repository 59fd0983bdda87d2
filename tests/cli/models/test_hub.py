"""Model ids, with the real client against a hub on loopback."""

import json
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from huggingface_hub import constants

from unrender import UnrenderError
from unrender_cli.models.sources import read_model


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.partition("/resolve/")[2].partition("/")[2]
        self.server.asked.append((self.command, name))
        body = self.server.files.get(name, b"")
        self.send_response(self.server.failure or (200 if body else 404))
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", sha1(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.failure = [], None
    server.files = {"tokenizer_config.json": json.dumps({"chat_template": "text"}).encode(), "code.py": b"pass"}
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    Thread(target=server.serve_forever, args=(0.01,)).start()
    with server:
        yield server
        server.shutdown()


def fetched(hub):
    return [name for method, name in hub.asked if method == "GET"]


def test_only_templates_are_fetched(hub):
    assert read_model("acme/model").chat_template == "text"
    assert fetched(hub) == ["tokenizer_config.json"]


def test_a_large_file_is_not_fetched(hub):
    hub.files["tokenizer_config.json"] = b" " * (17 << 20)
    with pytest.raises(UnrenderError, match="larger than 16 MiB"):
        read_model("acme/model")
    assert fetched(hub) == []


def test_the_cache_serves_while_the_hub_is_down(hub, capfd):
    hub.files["chat_template.jinja"] = b"newer"
    read_model("acme/model")
    hub.failure, hub.asked = 503, []
    assert read_model("acme/model").chat_template == "newer"
    assert len(hub.asked) == 1
    assert capfd.readouterr().err.count("the cached files are used") == 1


def test_with_no_cache_the_failure_is_named(hub):
    hub.failure = 503
    with pytest.raises(UnrenderError, match=r"not a file or a cached model.*503"):
        read_model("acme/model")


def test_offline_the_hub_is_not_asked(hub, monkeypatch):
    read_model("acme/model")
    hub.asked = []
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert read_model("acme/model").chat_template == "text"
    with pytest.raises(UnrenderError, match="HF_HUB_OFFLINE is set"):
        read_model("acme/other")
    assert hub.asked == []
