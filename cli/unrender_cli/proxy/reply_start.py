"""Reads the start of a reply, to find out whether the server answers or fails."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from aiohttp import ClientResponse

from unrender_cli.core.lookup import Object, dig, list_at
from unrender_cli.inputs.api_shapes import api_of
from unrender_cli.inputs.blocks import LIMIT
from unrender_cli.inputs.captures.bodies import says_something
from unrender_cli.inputs.captures.exchange import events_in
from unrender_cli.proxy.frames import FrameFinder
from unrender_cli.proxy.traffic import NETWORK_ERRORS, STREAM_TYPES, Body, body_chunks, joined


class ReplyStart:
    """Splits a reply into its preamble and the rest. The rest starts with the first generated output, or an error.

    The preamble is what a server may send before it generates: keep-alives, and events that have at most a role.
    """

    def __init__(self, reply: ClientResponse, copy: Body) -> None:
        self.reply, self._copy = reply, copy
        self.is_stream = reply.ok and reply.content_type in STREAM_TYPES and not copy.encoding
        self.has_failed = not reply.ok
        self.error: Object = {}  # The body or the event that has the error, if it is JSON.
        self.has_role = False
        self.held = bytearray()  # What has been read after the preamble.
        self._preamble = bytearray()
        self._frames = FrameFinder()
        self._is_decided = reply.ok and bool(copy.encoding)

    async def wait(self, seconds: float | None = None) -> None:
        """Read to the end of the preamble, for at most that long. A network error is raised again by the next read."""
        with suppress(TimeoutError, *NETWORK_ERRORS):
            async with asyncio.timeout(seconds):
                while not self._is_decided:
                    await self._read()

    async def preamble(self) -> AsyncIterator[bytes]:
        """Yield the preamble as it arrives."""
        while self._preamble or not self._is_decided:
            if self._preamble:
                ready, self._preamble = self._preamble, bytearray()
                yield bytes(ready)
            else:
                await self._read()

    def rest(self) -> AsyncIterator[bytes]:
        """Yield all that `preamble` has not yielded, as it arrives."""
        return joined(bytes(self._preamble + self.held), body_chunks(self.reply.content, self._copy))

    async def _read(self) -> None:
        chunk = await self.reply.content.readany()
        self._copy.add(chunk)
        self.held += chunk
        while self.is_stream and not self._is_decided and (frame := self._frames.first_in(self.held)):
            self._examine(self.held[: frame.size])
            if not self._is_decided:
                self._preamble += self.held[: frame.size]
                del self.held[: frame.size]
        if not chunk:
            self._examine(self.held)
        self._is_decided |= not chunk or len(self._preamble) + len(self.held) > LIMIT

    def _examine(self, data: bytearray) -> None:
        """Note what the first event in the data shows."""
        if not (event := next(events_in(data.decode(errors="surrogateescape")), {})):
            return
        choice = dig(event, "choices", 0)
        if _has_output(event):
            self._is_decided = True
        elif self.has_failed or api_of(event) == "error" or event.get("error") or dig(choice, "error"):
            self.error = choice if dig(choice, "error") else event
            self.has_failed = self._is_decided = True
        elif dig(choice, "finish_reason") or not ("choices" in event or event.get("done") is False):
            self._is_decided = True
        else:
            self.has_role |= bool(dig(choice, "delta", "role"))


def _has_output(event: Object) -> bool:
    """Whether an event shows that the model has started to generate."""
    choice = dig(event, "choices", 0)
    messages = event.get("message"), dig(choice, "delta"), dig(choice, "message")
    tokens = list_at(event, "logprobs") or list_at(choice, "logprobs", "content") or list_at(choice, "token_ids")
    return bool(tokens) or any(map(says_something, messages))
