"""The calls that pass through the proxy, and the queue that takes them to the recorder."""

import sys
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from queue import SimpleQueue
from typing import Any

import brotli
from aiohttp import ClientError, StreamReader
from multidict import CIMultiDict
from yarl import URL

from unrender_cli.inputs.blocks import LIMIT, OVER_LIMIT

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

NETWORK_ERRORS = (ClientError, OSError, ValueError)
STREAM_TYPES = ("text/event-stream", "application/x-ndjson")

_MOST_WAITING_BYTES = 4 * LIMIT
_CALL_OVERHEAD_BYTES = 4096  # Roughly the bytes that a call takes without its bodies.
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    **dict.fromkeys(("gzip", "x-gzip", "deflate"), lambda: zlib.decompressobj(_GZIP_OR_ZLIB)),
    "zstd": zstd.ZstdDecompressor,
}


class Body:
    """A copy of a body as it was sent. The copy is dropped once it is over the size limit."""

    def __init__(self, encoding: str = "") -> None:
        self.encoding = encoding.lower().replace("identity", "")
        self.data = bytearray()
        self.is_too_long = False

    def add(self, chunk: bytes) -> None:
        self.is_too_long |= len(self.data) + len(chunk) > LIMIT
        if self.is_too_long:
            self.data.clear()
        else:
            self.data += chunk

    def text(self) -> str:
        """Decompress and decode the body, which may be cut off. Raises ValueError with the cause."""
        try:
            data = self._decompressed() if self.encoding else self.data
        except (KeyError, zlib.error, zstd.ZstdError, brotli.error):
            raise ValueError("cannot be decompressed") from None
        if self.is_too_long or len(data) > LIMIT:
            raise ValueError(OVER_LIMIT)
        return data.decode(errors="surrogateescape")

    def _decompressed(self) -> bytearray:
        if self.encoding == "br":
            return bytearray(brotli.Decompressor().process(self.data, output_buffer_limit=LIMIT + 1))
        data, step = bytearray(), 4096  # In steps, since a stream may have a frame for each event.
        frame = _DECOMPRESSORS[self.encoding]()
        for start in range(0, len(self.data), step):
            rest = bytes(self.data[start : start + step])
            while rest and len(data) <= LIMIT:
                data += frame.decompress(rest, LIMIT + 1 - len(data))
                rest, frame = (frame.unused_data, _DECOMPRESSORS[self.encoding]()) if frame.eof else (b"", frame)
        return data


async def read_up_to_limit(content: StreamReader) -> bytes:
    """Read a complete body, or stop soon after the size limit."""
    data = bytearray()
    while len(data) <= LIMIT and (chunk := await content.readany()):
        data += chunk
    return bytes(data)


async def body_chunks(content: StreamReader, copy: Body | None = None) -> AsyncIterator[bytes]:
    """Yield the rest of a body as it arrives, and add it to the copy."""
    while chunk := await content.readany():
        if copy:
            copy.add(chunk)
        yield chunk


async def joined(start: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Yield the part of a body that has already been read, and then the rest."""
    if start:
        yield start
    async for chunk in rest:
        yield chunk


@dataclass(slots=True)
class ProxiedCall:
    """One request to a model, and its result."""

    url: URL = field(repr=False)
    headers: CIMultiDict[str] = field(repr=False)  # To ask the server more, and to know which values to hide.
    request: Body
    reply: Body = field(default_factory=Body)
    status: int = 0
    time: datetime = field(default_factory=datetime.now)
    server: str | None = None
    lists_tokens: bool = False  # The reply should list the generated tokens.
    failure: str | None = None  # Why the reply broke off, or never came.
    client_left: bool = False  # The client went away before the end.
    was_stopped: bool = False  # The proxy was stopped before the end.
    repaired: bool = False  # --repair turned the reply's text into calls.
    not_repaired: str = ""  # Why --repair did not do so.

    @property
    def size(self) -> int:
        return len(self.request.data) + len(self.reply.data) + _CALL_OVERHEAD_BYTES


class RecordingQueue:
    """A queue that never makes the traffic wait: when the recorder is too far behind, calls are dropped."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[ProxiedCall | str | None] = SimpleQueue()
        self._put = self._taken = 0  # Bytes. Each is written by one thread only.
        self._is_dropping = False
        self._said: set[str] = set()

    def put(self, call: ProxiedCall) -> None:
        is_full = self._put - self._taken > _MOST_WAITING_BYTES
        if not is_full:
            self._put += call.size
            self._queue.put(call)
        elif not self._is_dropping:
            self._queue.put(
                "the proxy's output was blocked for too long, so some requests were forwarded but not recorded"
            )
        self._is_dropping = is_full

    def say_once(self, note: str) -> None:
        if note not in self._said:
            self._said.add(note)
            self._queue.put(note)

    def close(self) -> None:
        self._queue.put(None)

    def __iter__(self) -> Iterator[ProxiedCall | str]:
        """Yield the calls, and the notes for the user. A note on the last call may come after the end."""
        is_open = True
        while is_open or not self._queue.empty():
            if (item := self._queue.get()) is None:
                is_open = False
                continue
            self._taken += item.size if isinstance(item, ProxiedCall) else 0
            yield item
