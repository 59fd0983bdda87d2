"""Tells a client that has left from a client that has only closed its sending side.

Both look like the end of the input, on which aiohttp drops the connection. Only a write shows the difference: a closed
socket answers it with a reset. So the proxy sends a probe, which is a byte that leaves the reply's meaning unchanged.
"""

import asyncio
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from aiohttp import web

_POLL_SECONDS = 0.02
_FIRST_PROBE_GAP_SECONDS = 1.0  # It doubles after each probe.
_MOST_PROBES = 8  # The known start of a status line has 8 bytes, and some clients limit the digits of a chunk size.


class ProbingTransport:
    """Wraps a client's transport for aiohttp, and keeps the probes consistent with what aiohttp writes."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._request: web.Request | None = None
        self._task: asyncio.Task[Any] | None = None  # It ends when the reply has been written.
        self._has_sent_headers = self._is_in_chunk_size = False
        self._sent_early = 0  # Bytes of the status line.

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    @contextmanager
    def serving(self, request: web.Request) -> Iterator[None]:
        """Mark the time in which a request's handler runs."""
        self._request, self._task = request, asyncio.current_task()
        self._has_sent_headers = False
        try:
            yield
        finally:
            self._request = None

    def write(self, data: bytes) -> None:
        self._transport.write(data[self._sent_early :])
        self._sent_early, self._has_sent_headers, self._is_in_chunk_size = 0, True, False

    def writelines(self, parts: Iterable[bytes]) -> None:
        self.write(b"".join(parts))

    def close(self) -> None:
        if self._is_in_chunk_size and not self._transport.is_closing():
            self.write(b"1\r\n")  # A last "0" would make a broken reply look complete.
        self._transport.close()

    async def finish_requests(self) -> None:
        """Close the connection once its complete requests are answered, or as soon as the client is gone."""
        while not self._transport.is_closing():
            await asyncio.sleep(_POLL_SECONDS)  # Lets aiohttp start on a request that it has already read.
            if not self._task or self._task.done() or (self._request and not self._request.content.is_eof()):
                self.close()
            else:
                await self._watch(self._task)

    async def _watch(self, task: asyncio.Task[Any]) -> None:
        clock, probes = asyncio.get_running_loop().time, 0
        next_probe = clock()
        while not (task.done() or self._transport.is_closing()):
            if probes < _MOST_PROBES and clock() >= next_probe:
                self._probe()
                next_probe = clock() + _FIRST_PROBE_GAP_SECONDS * 2**probes
                probes += 1
            if self._transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                self._transport.abort()  # aiohttp then cancels the handler.
            await asyncio.wait([task], timeout=_POLL_SECONDS)

    def _probe(self) -> None:
        """Send the next byte of the status line early, or a leading zero of the next chunk's size."""
        if not self._request:
            return
        if not self._has_sent_headers:
            known_start = b"HTTP/%d.%d" % self._request.version
            self._transport.write(known_start[self._sent_early : self._sent_early + 1])
            self._sent_early += 1
        elif getattr(self._request.writer, "chunked", False):
            self._transport.write(b"0")
            self._is_in_chunk_size = True


class ClientConnection:
    """Passes a connection's events to aiohttp's protocol, except for the end of the input."""

    def __init__(self, http: asyncio.Protocol) -> None:
        self._http = http

    def __getattr__(self, name: str) -> Any:
        return getattr(self._http, name)

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = ProbingTransport(transport)
        self._http.connection_made(cast(asyncio.Transport, self._transport))

    def eof_received(self) -> bool:
        self._finishing = asyncio.create_task(self._transport.finish_requests())  # The loop keeps no reference.
        return True
