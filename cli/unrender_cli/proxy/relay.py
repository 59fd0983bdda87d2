"""Passes one request to the server, and its reply back to the client."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

from aiohttp import ClientConnectorError, ClientResponse, ClientSession, http_writer, web
from multidict import CIMultiDict, MultiMapping

from unrender_cli.core.servers import SERVERS
from unrender_cli.inputs.blocks import LIMIT
from unrender_cli.live.endpoint import network_cause
from unrender_cli.proxy.addresses import Upstream, is_web_page, names_loopback
from unrender_cli.proxy.raw import RawRequests
from unrender_cli.proxy.raw_exchange import RawExchange
from unrender_cli.proxy.repair import Repairs
from unrender_cli.proxy.traffic import (
    NETWORK_ERRORS,
    Body,
    ProxiedCall,
    RecordingQueue,
    body_chunks,
    joined,
    read_up_to_limit,
)

RequestBody = bytes | AsyncIterator[bytes] | None

_SERVER_BY_HEADER = {known.http_header: name for name, known in SERVERS.items() if known.http_header}
_GENERATES = re.compile(r"/(?:completions?|responses|messages|api/chat|api/generate)/?$")

# RFC 9110, section 7.6.1. aiohttp answers Expect itself, and writes the server's own Host.
_HOP_BY_HOP = frozenset(
    (
        *("connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"),
        *("proxy-authenticate", "proxy-authorization", "expect", "host"),
    )
)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")  # RFC 9110, section 5.5.


class RelayedResponse(web.StreamResponse):
    """A response with the server's status and headers."""

    def __init__(self, reply: ClientResponse) -> None:
        super().__init__(status=reply.status, reason=reply.reason, headers=end_to_end(reply.headers))
        self.absent = [name for name in ("Content-Type", "Date", "Server") if name not in reply.headers]


async def drop_default_headers(_: web.Request, response: web.StreamResponse) -> None:
    """Remove the headers that aiohttp adds and the server did not send."""
    for name in response.absent if isinstance(response, RelayedResponse) else ():
        response.headers.pop(name, None)


class Relay:
    def __init__(
        self,
        upstream: Upstream,
        session: ClientSession,
        recordings: RecordingQueue,
        raw: RawRequests | None,
        repairs: Repairs | None,
        is_local: bool,
    ) -> None:
        self._upstream, self._session, self._recordings, self._raw = upstream, session, recordings, raw
        self._repairs, self._is_local = repairs, is_local
        self.is_stopping = False

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if refusal := self._refusal(request):
            self._recordings.say_once(f"refused a request: {refusal}")
            return _error(403, refusal)
        if request.method == "CONNECT" or (url := self._upstream.address_of(request.rel_url)) is None:
            return _error(400, "the proxy forwards only paths under the server's URL")
        call = ProxiedCall(url, end_to_end(request.headers), Body(request.headers.get("Content-Encoding", "")))
        if self._upstream.authorization:
            call.headers["Authorization"] = self._upstream.authorization
        if request.method != "POST" or not _GENERATES.search(url.path):
            return await self._pass(request, call, request.content.iter_any() if request.body_exists else None, False)
        body = await read_up_to_limit(request.content)
        call.request.add(body)
        try:
            data = joined(body, body_chunks(request.content)) if len(body) > LIMIT else body
            return await self._pass(request, call, data, True)
        except asyncio.CancelledError:
            call.was_stopped, call.client_left = self.is_stopping, not self.is_stopping
            raise
        finally:
            self._recordings.put(call)

    def _refusal(self, request: web.Request) -> str | None:
        """Return why a request is refused, if it is. This guards against DNS rebinding and cross-site forms."""
        if self._is_local and not all(map(names_loopback, request.headers.getall("Host", ()))):
            return "its Host header does not name this machine; to accept such requests, start the proxy with --host"
        if self._upstream.has_credentials and is_web_page(request.headers.get("Origin", "")):
            return "it comes from a web page, which may not use the credentials in the server's URL"
        return None

    async def _pass(
        self, request: web.Request, call: ProxiedCall, body: RequestBody, is_recorded: bool
    ) -> web.StreamResponse:
        response: web.StreamResponse | None = None
        try:
            async with AsyncExitStack() as open_replies:  # Closing a reply early makes the server stop generating.
                repair = self._repairs.prepare(call) if self._repairs and is_recorded else None
                response, chunks = await self._send(request.method, call, body, is_recorded, open_replies)
                if repair:
                    chunks = await repair.apply(response, chunks)
                call.client_left = not await _deliver(request, response, chunks)
        except NETWORK_ERRORS as error:
            what = "stopped in mid-reply" if response else "gave no reply"
            call.failure = f"{self._upstream.origin} {what}: {_cause(error)}"
            if response is None:
                return _error(502, call.failure)
            if request.transport:
                request.transport.close()  # So that the client too sees a broken reply, and not a short one.
        return response

    async def _send(
        self, method: str, call: ProxiedCall, body: RequestBody, is_recorded: bool, open_replies: AsyncExitStack
    ) -> tuple[RelayedResponse, AsyncIterator[bytes]]:
        """Send the request to the server. Return the response for the client, and its body."""

        async def send(headers: CIMultiDict[str], data: RequestBody) -> ClientResponse:
            sending = self._session.request(method, call.url, headers=headers, data=data, allow_redirects=False)
            reply = await open_replies.enter_async_context(sending)
            call.status, call.reply = reply.status, Body(reply.headers.get("Content-Encoding", ""))
            call.server = _SERVER_BY_HEADER.get(reply.headers.get("Server", ""), call.server)
            return reply

        raw_request = await self._raw.prepare(call) if self._raw and isinstance(body, bytes) else None
        if not (self._raw and raw_request):
            reply = await send(call.headers, body)
            return RelayedResponse(reply), body_chunks(reply.content, call.reply if is_recorded else None)
        reply, chunks, length_may_differ = await RawExchange(self._raw, raw_request, call, send).start()
        response = RelayedResponse(reply)
        if length_may_differ:
            response.content_length = None
        return response, chunks


async def _deliver(request: web.Request, response: web.StreamResponse, chunks: AsyncIterator[bytes]) -> bool:
    """Write the response, and return whether the client stayed to the end."""
    try:
        await response.prepare(request)
    except ConnectionError:
        return False
    async for chunk in chunks:
        try:
            await response.write(chunk)
        except ConnectionError:
            return False
    return True


def _cause(error: Exception) -> str:
    return network_cause(error.os_error if isinstance(error, ClientConnectorError) else error)


def _error(status: int, message: str) -> web.Response:
    """Make an error response that the clients of OpenAI, Anthropic and Ollama can all show."""
    error = {"type": "proxy_error", "message": f"unrender proxy: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)


def end_to_end(headers: MultiMapping[str]) -> CIMultiDict[str]:
    """Return the headers without those that are meant for one connection only."""
    named = {name.strip().lower() for value in headers.getall("Connection", ()) for name in value.split(",")}
    dropped = _HOP_BY_HOP | named
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)


def keep_header_bytes() -> None:
    """Make aiohttp write header bytes that are not UTF-8. It reads them as surrogates, and has no setting for this."""
    http_writer._serialize_headers = _serialize


def _serialize(status_line: str, headers: CIMultiDict[str]) -> bytes:
    lines = [status_line, *(f"{name}: {value}" for name, value in headers.items())]
    if any(map(_CONTROL_CHARACTER.search, lines)):
        raise ValueError("a header has a control character")
    return "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape")
