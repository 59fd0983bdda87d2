"""A server of our own: on a free loopback port, in a temporary folder, and with none of the user's settings."""

import json
import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, NamedTuple

from unrender_cli.backends.contract import CannotStart
from unrender_cli.backends.process import Ended, Process
from unrender_cli.core.lookup import Object, json_object, text_at

HOST = "127.0.0.1"
SETUP_SECONDS = 60
_INHERITED = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "SYSTEMROOT")  # What a binary needs to load.
_GUARD = [sys.executable, "-I", "-S", str(Path(__file__).with_name("guard.py"))]


class HttpReply(NamedTuple):
    status: int
    objects: list[Object]  # The body, or the events of a stream.

    @property
    def body(self) -> Object:
        return self.objects[-1] if self.objects else {}

    @property
    def error(self) -> str | None:
        """The error that a client sees, also in the middle of a stream."""
        errors = (each.get("error", each) for each in self.objects if "error" in each or "code" in each)
        said = next((error if isinstance(error, str) else text_at(error, "message") for error in errors), None)
        if self.status >= HTTPStatus.BAD_REQUEST:
            return f"HTTP {self.status}: {said or HTTPStatus(self.status).phrase}"
        return said and f"error in the stream: {said}"


class LocalServer:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="unrender-"))
        with socket.create_server((HOST, 0)) as reserved:
            self.port: int = reserved.getsockname()[1]
        self._process: Process | None = None

    def start(self, name: str, command: Sequence[str], variables: Mapping[str, str], health: str) -> None:
        """Run the command, and wait until the path `health` answers."""
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment |= dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR"), str(self.folder))
        # The server is its own proxy, so whatever it would fetch from outside fails on this machine.
        environment |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://{HOST}:{self.port}")
        self._process = Process([*_GUARD, str(self.folder), *command], environment | dict(variables))
        deadline = time.monotonic() + SETUP_SECONDS
        while not (cause := self._cause_of_end(0.005)) and time.monotonic() < deadline:
            with suppress(OSError, HTTPException):
                if self._exchange("GET", health, None, SETUP_SECONDS).status == HTTPStatus.OK:
                    return
        raise CannotStart(f"{name} did not start: {cause or f'no answer in {SETUP_SECONDS} s'}")

    def post(self, path: str, body: Any, seconds: float = SETUP_SECONDS) -> HttpReply:
        """Send bytes as they are, and all else as JSON. Raises TimeoutError, or Ended if the server dies."""
        try:
            return self._exchange("POST", path, body if isinstance(body, bytes) else json.dumps(body).encode(), seconds)
        except (ConnectionError, HTTPException) as error:
            raise Ended(self._cause_of_end(1) or f"the server broke the connection: {error!r}") from None

    def stop(self) -> None:
        if self._process:
            self._process.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _exchange(self, method: str, path: str, body: bytes | None, seconds: float) -> HttpReply:
        deadline, objects = time.monotonic() + seconds, []
        with closing(HTTPConnection(HOST, self.port, timeout=seconds)) as connection:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            for line in response:
                if time.monotonic() > deadline:
                    raise TimeoutError
                # An event's JSON follows `data: `, or in old builds of llama.cpp `error: `.
                if found := json_object(line[max(line.find(b"{"), 0) :].decode(errors="replace")):
                    objects.append(found)
            return HttpReply(response.status, objects)

    def _cause_of_end(self, seconds: float) -> str | None:
        assert self._process
        try:
            return self._process.receive(seconds).decode(errors="replace").strip()
        except Ended as error:
            return str(error)
        except TimeoutError:
            return None
