"""The listening socket, and the thread that all traffic runs in."""

import asyncio
import errno
import gc
import logging
import os
import sys
from threading import Thread
from typing import Any, Self, cast

from aiohttp import ClientSession, ClientTimeout, DummyCookieJar, TCPConnector, web
from yarl import URL

from unrender import UnrenderError
from unrender_cli.proxy.addresses import Upstream, is_loopback
from unrender_cli.proxy.connection import ClientConnection, ProbingTransport
from unrender_cli.proxy.inquiry import Inquiry
from unrender_cli.proxy.raw import RawRequests
from unrender_cli.proxy.relay import Relay, drop_default_headers, keep_header_bytes
from unrender_cli.proxy.repair import Repairs
from unrender_cli.proxy.traffic import RecordingQueue

_LONGEST_HEADER = 1 << 16
_HEADER_LIMITS: dict[str, Any] = {"max_line_size": _LONGEST_HEADER, "max_field_size": _LONGEST_HEADER}
_KEEP_ALIVE_SECONDS = 3  # llama.cpp and uvicorn close an idle connection after 5 s.
_GC_THRESHOLD_OBJECTS = 2000  # Other commands delay garbage collection, but each call leaves cycles.
_SWITCH_INTERVAL_SECONDS = 0.0002  # How long the recorder may keep the interpreter while a chunk waits.


class ProxyServer:
    """Listens inside a `with` block. `recordings` yields each call as it ends, until `stop` is called."""

    def __init__(self, upstream: Upstream, host: str, port: int, *, raw: bool, repairs: Repairs | None = None) -> None:
        self.upstream, self.recordings = upstream, RecordingQueue()
        self.url = URL.build(scheme="http", host=host, port=port)
        self.inquiry = Inquiry()
        self.raw = RawRequests(self.inquiry, self.recordings) if raw else None
        self.is_local = is_loopback(host)
        self._host, self._port, self._repairs = host, port, repairs
        self._loop = asyncio.new_event_loop()

    def __enter__(self) -> Self:
        logging.disable()  # aiohttp logs the bytes of a bad request, headers and all.
        keep_header_bytes()
        gc.set_threshold(_GC_THRESHOLD_OBJECTS)
        sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
        Thread(target=self._loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._session.close(), self._loop).result()

    def stop(self) -> None:
        """Cancel the running calls. They are still recorded."""
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop)

    async def _start(self) -> None:
        self._session = ClientSession(
            connector=TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS),
            timeout=ClientTimeout(total=None, sock_connect=30),
            cookie_jar=DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            **_HEADER_LIMITS,
        )
        self._relay = Relay(self.upstream, self._session, self.recordings, self.raw, self._repairs, self.is_local)

        @web.middleware  # Not a route, so that it gets every path as it was sent.
        async def everything(request: web.Request, handler: object) -> web.StreamResponse:
            with cast(ProbingTransport, request.transport).serving(request):
                return await self._relay.handle(request)

        app = web.Application(middlewares=[everything])
        app.on_response_prepare.append(drop_default_headers)
        self._runner = web.AppRunner(
            app,
            handler_cancellation=True,
            shutdown_timeout=0.1,
            access_log=None,
            auto_decompress=False,
            **_HEADER_LIMITS,
        )
        await self._runner.setup()
        try:
            await self._listen()
        except UnrenderError:
            await self._runner.cleanup()
            await self._session.close()
            raise

    async def _listen(self) -> None:
        http = cast(web.Server, self._runner.server)
        try:
            self._listener = await self._loop.create_server(
                lambda: cast(asyncio.Protocol, ClientConnection(http())), self._host, self._port, backlog=1024
            )
        except OSError as error:
            advice = "; choose another with --port" if error.errno == errno.EADDRINUSE else ""
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address on this machine"
            raise UnrenderError(f"cannot listen on {self.url}: {cause.lower()}{advice}") from None
        self.url = self.url.with_port(self._listener.sockets[0].getsockname()[1])
        origin = self.upstream.origin
        if origin.port == self.url.port and (origin.host == self._host or is_loopback(origin.host or "")):
            self._listener.close()
            raise UnrenderError(
                f"the proxy would forward requests to itself at {origin}; give it another port with --port"
            )

    async def _stop(self) -> None:
        self._relay.is_stopping = True
        self._listener.close()
        try:
            await self._runner.cleanup()
        finally:
            self.recordings.close()
