"""A small HTTP client for one server. It follows no redirect, uses no HTTP proxy, and limits every wait."""

import http.client
import os
import socket
import ssl
import time
from base64 import b64encode
from collections.abc import Mapping
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from unrender import UnrenderError
from unrender_cli.core import secrets
from unrender_cli.core.lookup import Object, decode
from unrender_cli.core.stdio import to_json
from unrender_cli.inputs.blocks import LIMIT, OVER_LIMIT

KEY_VARIABLE = "UNRENDER_API_KEY"
_CONNECT_SECONDS = 10
_SHORTEST_KEY = 7  # A shorter key is a word such as "ollama", which a reply may have for other reasons.
_API_ENDINGS = ("/chat/completions", "/completions", "/responses", "/messages", "/models", "/api/chat", "/api/generate")
_URL_CHARACTERS = "/%:@!$&'()*+,;=?"


class UnavailableError(UnrenderError):
    """The server cannot be asked any more. The message never holds the server's address."""


class TimedOutError(UnavailableError):
    """The server accepted the connection, and did not answer in time."""


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str
    failure: str | None = None  # Why the body broke off.

    @property
    def json(self) -> Any:
        """The body of a successful reply, or None."""
        try:
            return decode(self.text) if self.status == 200 else None
        except (ValueError, RecursionError):
            return None


class Endpoint:
    """`root` is the URL's path without `/v1`. `api` is the path before `/chat/completions`, once that is known."""

    def __init__(self, url: str, headers: Mapping[str, str], quick_seconds: float = 10) -> None:
        try:
            parts = urlsplit(url)
            self._is_secure = parts.scheme == "https"
            self._port = parts.port or (443 if self._is_secure else 80)
            self.host = (parts.hostname or "").encode("idna").decode()
        except ValueError:
            self.host = ""
        if not self.host or not self.host.isprintable() or " " in self.host:
            raise UnrenderError("the server's URL must look like http://127.0.0.1:11434")
        self.origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.quick_seconds = quick_seconds  # The wait for an answer that needs no generation.
        path = quote(parts.path, _URL_CHARACTERS, errors="replace").rstrip("/")
        path = next((path.removesuffix(end) for end in _API_ENDINGS if path.endswith(end)), path)
        self.root, self.names_v1 = path.removesuffix("/v1"), path.endswith("/v1")
        self.api = f"{self.root}/v1"
        self._query = quote(parts.query, _URL_CHARACTERS, errors="replace")
        self._headers = {"User-Agent": "unrender", "Content-Type": "application/json"}
        self._headers |= {name.title(): value for name, value in headers.items()}
        if parts.username or parts.password:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            self._headers.setdefault("Authorization", f"Basic {b64encode(login.encode(errors='replace')).decode()}")
        self.keys = secrets.in_headers([*self._headers.items(), *parse_qsl(parts.query)])

    @classmethod
    def with_users_key(cls, url: str) -> "Endpoint":
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise UnrenderError(f"{KEY_VARIABLE} has a character that an HTTP header cannot hold")
        return cls(url, {"Authorization": f"Bearer {key}"} if key else {})

    @property
    def chat_path(self) -> str:
        return f"{self.api}/chat/completions"

    @property
    def has_key(self) -> bool:
        return "Authorization" in self._headers

    def ask(self, path: str, body: Object | None = None, seconds: float | None = None) -> Any:
        """Ask for something that a server may lack, under the root. Return the JSON answer, or None."""
        try:
            return self.send(self.root + path, body, seconds and min(seconds, self.quick_seconds)).json
        except UnavailableError:
            return None

    def send(self, path: str, body: Object | None = None, seconds: float | None = None) -> Reply:
        """POST the body, or GET if there is none. The complete reply must arrive within `seconds`."""
        seconds = seconds or self.quick_seconds
        deadline = time.monotonic() + seconds
        kind = http.client.HTTPSConnection if self._is_secure else http.client.HTTPConnection
        target = f"{path}{'&' if '?' in path else '?'}{self._query}" if self._query else path
        headers = self._headers | ({"anthropic-version": "2023-06-01"} if path.endswith("/messages") else {})
        with closing(kind(self.host, self._port, timeout=min(seconds, _CONNECT_SECONDS))) as connection:
            try:
                connection.connect()
            except OSError as error:
                raise UnavailableError(f"cannot connect to the server: {network_cause(error)}") from None
            try:
                (sock := connection.sock).settimeout(seconds)
                connection.request("POST" if body else "GET", target, to_json(body) if body else None, headers)
                with connection.getresponse() as response:
                    data, failure = _read(response, sock, deadline)
            except TimeoutError:
                raise TimedOutError(f"the server did not answer within {seconds:g} s") from None
            except (OSError, ValueError, http.client.HTTPException) as error:
                raise UnavailableError(f"the server gave no reply: {network_cause(error)}") from None
        return Reply(response.status, response.headers, self._without_key(data, response.status), failure)

    def _without_key(self, data: bytes, status: int) -> str:
        """A server may repeat the key anywhere in its reply."""
        text = data.decode(errors="surrogateescape")
        key = self._headers.get("Authorization", "").partition(" ")[2]
        return text.replace(key, secrets.HIDDEN) if len(key) >= _SHORTEST_KEY or (key and status == 401) else text


def _read(response: http.client.HTTPResponse, sock: socket.socket, deadline: float) -> tuple[bytes, str | None]:
    data = bytearray()
    try:
        while not response.isclosed() and (chunk := response.read1(1 << 16)):
            data += chunk
            if len(data) > LIMIT:
                return b"", f"the server's reply {OVER_LIMIT}"
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            if not response.isclosed():
                sock.settimeout(left)
    except (ConnectionError, ssl.SSLError, http.client.HTTPException) as error:
        return bytes(data), f"the server broke off its reply: {network_cause(error)}"
    return bytes(data), "the server broke off its reply" if response.length else None


def network_cause(error: BaseException) -> str:
    """Describe a network error. The library's own message is not used, since it may quote the URL or a header."""
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({getattr(error, 'verify_message', None) or error.reason})"
    if isinstance(error, socket.gaierror):
        return "the host name was not found"
    if isinstance(error, TimeoutError):
        return "connecting took too long"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return "it closed the connection early, or does not speak HTTP"
