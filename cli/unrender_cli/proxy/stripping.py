"""Takes out of a reply what --raw made the server add, and leaves every other byte as it is."""

import re
from collections.abc import AsyncIterator, Collection
from typing import Any

from unrender_cli.core.lookup import Object, decode_at, dig, json_object, list_at
from unrender_cli.inputs.blocks import LIMIT
from unrender_cli.inputs.captures.openai import says_something
from unrender_cli.inputs.captures.servers import server_of

# A key of the request, and those that it fills in a reply or its choice.
_FILLED = {"logprobs": ("logprobs",), "return_token_ids": ("token_ids", "prompt_token_ids")}
# OpenAI's API gives null for a key that was not asked for. Some servers leave the key out.
_OMIT_KEY = ("llamacpp", "ollama")
_WRITE_NULL = ("vllm", "sglang")


async def stripped(
    chunks: AsyncIterator[bytes], added: Collection[str], is_stream: bool, server: str | None
) -> AsyncIterator[bytes]:
    stripper = Stripper(added, is_stream, server)
    async for chunk in chunks:
        if ready := stripper.feed(chunk):
            yield ready
    yield stripper.finish()


class Stripper:
    """Strips a reply chunk by chunk. It holds back an incomplete line of a stream, or all of any other reply."""

    def __init__(self, added: Collection[str], is_stream: bool, server: str | None) -> None:
        self._keys = [key for name in added for key in _FILLED.get(name, ())]
        self._is_stream, self._server = is_stream, server
        self._held = bytearray()
        self._is_too_long = self._has_dropped = self._has_begun = False
        self._omits_key = False  # What the last choice without tokens showed of an unknown server.

    def feed(self, chunk: bytes) -> bytes:
        self._held += chunk
        self._is_too_long |= len(self._held) > LIMIT
        if self._is_too_long:
            ready, self._held = self._held, bytearray()
            return bytes(ready)
        if not (self._is_stream and b"\n" in chunk):
            return b""
        *lines, self._held = self._held.split(b"\n")
        return b"".join(self._stripped(line + b"\n") for line in lines)

    def finish(self) -> bytes:
        return self._stripped(self._held)

    def _stripped(self, line: bytearray) -> bytes:
        follows_dropped, self._has_dropped = self._has_dropped, False
        if not line.strip():
            return b"" if follows_dropped else bytes(line)
        text = line.decode(errors="surrogateescape")
        event = json_object(text.removeprefix("data:"))
        choice = dig(event, "choices", 0)
        filled = [
            (key, value) for key in self._keys for holder in (event, choice) if (value := dig(holder, key)) is not None
        ]
        if filled and self._is_stream and self._only_lists_tokens(event):
            self._has_dropped = True
            return b""
        self._has_begun |= bool(event)
        if isinstance(choice, dict) and not filled:
            self._omits_key = not any(key in choice for key in self._keys)
        for key, value in filled:
            text = _without(text, key, value, self._writes_null(event))
        return text.encode(errors="surrogateescape")

    def _writes_null(self, event: Object) -> bool:
        server = self._server or server_of(event).name
        return server in _WRITE_NULL or not (server in _OMIT_KEY or self._omits_key)

    def _only_lists_tokens(self, event: Object) -> bool:
        """Whether the server would not have sent this event: its parser is holding the text back."""
        if event.get("done") is False:
            return not says_something(event.get("message"))
        choice = dig(event, "choices", 0)
        has_tokens = list_at(choice, "logprobs", "content") or list_at(choice, "token_ids")
        brings_role = dig(choice, "delta", "role") and not self._has_begun
        says_more = brings_role or says_something(dig(choice, "delta")) or dig(choice, "finish_reason")
        return bool(has_tokens) and not says_more


def _without(text: str, key: str, value: Any, as_null: bool) -> str:
    """Remove a JSON member, or set it to null. Its value tells it apart from a call's argument of the same name."""
    end = 0
    for found in re.finditer(rf'([,{{])\s*+"{key}"\s*+:\s*+', text):
        if found.start() < end:
            continue
        try:
            given, end = decode_at(text, found.end())
        except (ValueError, RecursionError):
            continue
        if given != value:
            continue
        if as_null:
            return f"{text[: found.end()]}null{text[end:]}"
        if found[1] == ",":
            return text[: found.start()] + text[end:]
        return text[: found.start() + 1] + text[end:].lstrip().removeprefix(",")
    return text
