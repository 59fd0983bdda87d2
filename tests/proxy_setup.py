"""A proxy in its own process, and a mock server behind it. Both listen on loopback, on ports that the system picks."""

import http.client
import json
import re
import select
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATIENCE = 60
CHAT = "/v1/chat/completions"
SSE = {"Content-Type": "text/event-stream"}
TOOLS = [
    {"type": "function", "function": {"name": "train", "parameters": {"properties": {"city": {"type": "string"}}}}}
]
QUESTION = {"model": "m", "messages": [{"role": "user", "content": "Next train?"}], "tools": TOOLS}
CALL_TEXT = '<tool_call>\n{"name": "train", "arguments": {"city": "Oslo"}}\n</tool_call>'


def encoded(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def completion(content, **choice):
    message = {"role": "assistant", "content": content}
    return {"id": "r1", "choices": [{"index": 0, "message": message, "finish_reason": "stop", **choice}]}


def event(delta, finish=None, **choice):
    chunk = {"id": "r1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish, **choice}]}
    return b"data: %s\n\n" % encoded(chunk)


class Request(BaseHTTPRequestHandler):
    """What the mock got, with the means to answer it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._take
        raise AttributeError(name)

    def _take(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while (
            self.headers.get("Transfer-Encoding") and (piece := self.rfile.read(int(self.rfile.readline(), 16) + 2))[2:]
        ):
            self.body += piece[:-2]
        self.target = self.requestline.split()[1]
        self.server.seen.append((self.command, self.target, self.headers, self.body))
        with suppress(ConnectionError):
            self.server.answer(self)

    def begin(self, status, headers):
        self.send_response_only(status)
        for name, value in headers.items() if isinstance(headers, dict) else headers:
            self.send_header(name, value)

    def reply(self, body, status=200, headers=()):
        self.begin(status, headers)
        self.send_header("Content-Length", len(body := encoded(body)))
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def stream(self, chunks, headers=SSE, end=True):
        self.begin(200, headers | {"Transfer-Encoding": "chunked"})
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n" * end)
        self.close_connection = not end

    def log_message(self, *_):
        pass


class Mock(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Request)
        self.url, self.seen = f"http://127.0.0.1:{self.server_port}", []
        self.answer = lambda request: request.reply(completion("At six."))

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def next_line(pipe):
    assert select.select([pipe], [], [], PATIENCE)[0], "the proxy wrote nothing"
    return pipe.readline().decode()


class Proxy:
    def __init__(self, process):
        self.process, self.greeting = process, next_line(process.stderr)
        self.port = int(re.search(r"listening on http://[\d.]+:(\d+)", self.greeting)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def send(self, body=QUESTION, path=CHAT, method="POST", headers=()):
        """The response, which has not been read yet."""
        connection = self.connect()
        connection.request(method, path, encoded(body) if isinstance(body, dict) else body, dict(headers))
        response = connection.getresponse()
        connection.sock, sock = None, connection.sock
        if sock:
            sock.close()  # The response keeps it open until it is closed itself.
        return response

    def record(self):
        return json.loads(next_line(self.process.stdout))

    def note(self):
        return next_line(self.process.stderr)

    def stop(self):
        """Ctrl-C, and the rest of both outputs."""
        self.process.send_signal(signal.SIGINT)
        return [(text or b"").decode() for text in self.process.communicate(timeout=PATIENCE)]


@contextmanager
def proxy_to(url, *options, stdout=subprocess.PIPE):
    command = [sys.executable, "-m", "unrender_cli", "proxy", url, "--port", "0", *options]
    with subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, bufsize=0) as process:
        try:
            yield Proxy(process)
        finally:
            process.kill()


def kinds(record):
    return [finding["kind"] for finding in record["findings"] if finding["severity"] != "note"]
