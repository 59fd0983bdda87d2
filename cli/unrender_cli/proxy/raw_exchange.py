"""Sends a request with the keys of --raw, and sends it again without them if the server refuses them."""

from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import ClientResponse
from multidict import CIMultiDict

from unrender_cli.core.stdio import to_json
from unrender_cli.inputs.captures.exchange import refusal
from unrender_cli.live.raw_text import came_after_generating
from unrender_cli.proxy.raw import RawRequest, RawRequests, Stripper
from unrender_cli.proxy.reply_start import ReplyStart
from unrender_cli.proxy.traffic import ProxiedCall

Send = Callable[[CIMultiDict[str], bytes], Awaitable[ClientResponse]]

# Until the server has accepted the keys once, the headers and the preamble wait this long for a refusal, so that the
# client can get the second reply with its own status. Generated output never waits.
_REFUSAL_SECONDS = 0.05


class RawExchange:
    """`send` makes one request to the server, and points `call.reply` at an empty copy of its reply."""

    def __init__(self, requests: RawRequests, request: RawRequest, call: ProxiedCall, send: Send) -> None:
        self._requests, self._request, self._call, self._send = requests, request, call, send

    async def start(self) -> tuple[ClientResponse, AsyncIterator[bytes], bool]:
        """Return the reply whose headers the client gets, the body to send, and whether its length may differ."""
        first = ReplyStart(await self._send(self._request.headers, self._request.body), self._call.reply)
        self._call.lists_tokens = True
        if not first.reply.ok:
            await first.wait()
        elif self._request.kind not in self._requests.accepted:
            await first.wait(_REFUSAL_SECONDS)
        if self._may_be_refusal(first):
            second = await self._resend(first, self._call.headers)
            return second.reply, self._second_body(first, second), False
        if self._call.reply.encoding or not first.reply.ok:
            return first.reply, first.rest(), False
        chunks = Stripper(self._request.keys, first.is_stream, self._call.server).strip(self._first_body(first))
        return first.reply, chunks, True

    def _may_be_refusal(self, first: ReplyStart) -> bool:
        """Whether the added keys may have caused an error, so that the request is worth sending again without them."""
        if not first.has_failed or came_after_generating(first.error):
            return False
        return self._request.kind not in self._requests.accepted or self._request.is_clearly_refused(first)

    async def _resend(self, first: ReplyStart, headers: CIMultiDict[str]) -> ReplyStart:
        first.reply.close()
        self._call.lists_tokens = False
        return ReplyStart(await self._send(headers, bytes(self._call.request.data)), self._call.reply)

    async def _first_body(self, first: ReplyStart) -> AsyncIterator[bytes]:
        """Yield the first reply. If a refusal follows its preamble, continue with the second reply."""
        async for chunk in first.preamble():
            yield chunk
        if not first.has_failed:
            self._requests.accepted.add(self._request.kind)
        if not self._may_be_refusal(first):
            chunks = first.rest()
        elif (second := await self._resend(first, self._request.headers)).is_stream or not first.is_stream:
            chunks = self._second_body(first, second, skip_preamble=first.has_role)  # Clients would join two roles.
        else:
            chunks = _as_event(second, first.reply.content_type)
        async for chunk in chunks:
            yield chunk

    async def _second_body(
        self, first: ReplyStart, second: ReplyStart, *, skip_preamble: bool = False
    ) -> AsyncIterator[bytes]:
        async for chunk in second.preamble():
            if not skip_preamble:
                yield chunk
        if not second.has_failed:
            self._requests.mark_refused(self._request, first)
        async for chunk in second.rest():
            yield chunk


async def _as_event(failed: ReplyStart, content_type: str) -> AsyncIterator[bytes]:
    """Yield an error reply as an event, for a client that has already received the status 200."""
    await failed.wait()
    has_shape = bool(failed.error.get("error"))  # Clients look for this key.
    message = refusal(failed.reply.status, failed.held.decode(errors="replace"))
    if content_type == "text/event-stream":
        yield b"data: %s\n\n" % to_json(failed.error if has_shape else {"error": {"message": message}})
    else:
        yield to_json(failed.error if has_shape else {"error": message}) + b"\n"
