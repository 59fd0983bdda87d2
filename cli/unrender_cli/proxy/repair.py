"""`--repair`: holds back the events of a reply that may be a call, and then sends them unchanged or repaired."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from aiohttp import web

from unrender import Format
from unrender.leaks import markers_of
from unrender_cli.core.lookup import Object, json_object, list_at, text_at
from unrender_cli.parsing.repair.decision import Judge
from unrender_cli.proxy.repair_apis import APIS, Api
from unrender_cli.proxy.rewriter import Rewriter, StreamRewriter, WholeRewriter
from unrender_cli.proxy.traffic import NETWORK_ERRORS, STREAM_TYPES, ProxiedCall, joined

KEEP_ALIVE_SECONDS = 5.0


class Repairs:
    """Makes the repair of each call. `format` is the one that the user gave, if any."""

    def __init__(self, format: Format | None) -> None:
        self._format = format
        markers_of(format).compile()

    def prepare(self, call: ProxiedCall) -> "Repair | None":
        """Return the repair for a call that is about to be sent, or None if its reply cannot be repaired."""
        api = next((api for path, api in APIS.items() if call.url.path.rstrip("/").endswith(path)), None)
        request: Object = {}
        with suppress(ValueError):
            request = json_object(call.request.text())
        if not (api and request):
            call.not_repaired = "this API or this request is not supported"
            return None
        judge = Judge(request, list_at(request, "tools"), self._format, text_at(request, "model"))
        call.not_repaired = judge.obstacle
        if judge.obstacle:
            return None
        if request.get("stream", api.streams_by_default):
            call.headers["Accept-Encoding"] = "identity"  # One event of a compressed stream cannot be held back.
        return Repair(call, api(judge))


class Repair:
    def __init__(self, call: ProxiedCall, api: Api) -> None:
        self._call, self._api = call, api

    async def apply(self, response: web.StreamResponse, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Return the body for the client, and adjust the response's headers to that body."""
        encoding, is_stream = self._call.reply.encoding, response.content_type in STREAM_TYPES
        if response.status != 200 or (is_stream and encoding):
            self._call.not_repaired = "the reply is an error, or a compressed stream"
            return chunks
        if is_stream:
            response.content_length = None
            return self._body(StreamRewriter(self._api), chunks)
        has_fixed_headers = bool(encoding) or response.content_length is not None
        body = self._body(WholeRewriter(self._api, encoding, passes_spaces=not has_fixed_headers), chunks)
        if not has_fixed_headers:
            return body
        first = await anext(body)
        if self._call.repaired:
            response.headers.popall("Content-Encoding", None)
            response.content_length = len(first)
        return joined(first, body)

    async def _body(self, rewriter: Rewriter, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Yield the rewritten body. At least one chunk comes before the end or an error."""
        clock, reading = asyncio.get_running_loop().time, None
        last_write = clock()
        self._call.not_repaired = "the reply did not end normally"
        try:
            while True:
                if rewriter.needs_keep_alives:
                    reading = asyncio.ensure_future(anext(chunks, None))
                    while not reading.done():
                        await asyncio.wait([reading], timeout=last_write + KEEP_ALIVE_SECONDS - clock())
                        if clock() >= last_write + KEEP_ALIVE_SECONDS:
                            yield self._api.keep_alive()
                            last_write = clock()
                if (chunk := await (reading or anext(chunks, None))) is None:
                    break
                reading, ready = None, rewriter.feed(chunk)
                self._note(rewriter)
                if ready:
                    yield ready
                    last_write = clock()
        except NETWORK_ERRORS:
            yield rewriter.give_up("the reply was interrupted")
            raise
        finally:
            if reading and not reading.cancel() and not reading.cancelled():
                reading.exception()  # Otherwise asyncio reports an error that nobody has read.
        ready = rewriter.finish()
        self._note(rewriter)
        yield ready

    def _note(self, rewriter: Rewriter) -> None:
        """Note the decision before its bytes are sent, since a client may leave as soon as it has the last event."""
        if decision := rewriter.decision:
            self._call.repaired = bool(decision.calls)
            self._call.not_repaired = decision.reason or "the reply does not end with a tool call in a known format"
