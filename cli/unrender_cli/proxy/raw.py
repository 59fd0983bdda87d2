"""`--raw`: asks a server to list its tokens, and removes them from the client's reply."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Collection, Hashable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from multidict import CIMultiDict

from unrender.text.json_text import dumps
from unrender_cli.core.generation import Generation
from unrender_cli.core.lookup import Object, decode_at, dig, json_object, list_at, text_at
from unrender_cli.core.servers import SERVERS, known_server
from unrender_cli.inputs.blocks import LIMIT
from unrender_cli.inputs.captures.bodies import says_something
from unrender_cli.inputs.captures.servers import server_of
from unrender_cli.live import raw_text
from unrender_cli.live.endpoint import UnavailableError
from unrender_cli.proxy.inquiry import Inquiry, endpoint_of
from unrender_cli.proxy.reply_start import ReplyStart
from unrender_cli.proxy.traffic import ProxiedCall, RecordingQueue

_PATHS = ("/chat/completions", "/responses", "/messages")
_SERVER_BY_PATH = {known.own_chat_path: name for name, known in SERVERS.items() if known.own_chat_path}
_MOST_UNCLEAR_REFUSALS = 2  # A single failure may have had another cause, such as a rate limit.
_NO_SUCH_PATH = (404, 405, 501)

# For each key of a request, the keys that the server then fills in the reply or in its choice.
_FILLED = {
    "logprobs": ("logprobs",),
    "return_token_ids": ("token_ids", "prompt_token_ids"),
    "enable_response_messages": ("input_messages", "output_messages"),
}


class RawRequest(NamedTuple):
    """A request with the keys that make the server list its tokens."""

    keys: Object
    body: bytes
    headers: CIMultiDict[str]
    kind: Hashable  # The server refuses the keys in all requests of one kind, or in none.

    def is_clearly_refused(self, failed: ReplyStart) -> bool:
        """Whether the error says that the request is invalid, or names an added key."""
        return raw_text.is_clear_refusal(self.keys, failed.reply.status, failed.error, failed.held.decode("latin-1"))


class RawRequests:
    def __init__(self, inquiry: Inquiry, recordings: RecordingQueue) -> None:
        self._inquiry, self._recordings = inquiry, recordings
        self.accepted: set[Hashable] = set()  # The kinds of request in which the server has accepted the keys.
        self._refused: set[Hashable] = set()
        self._unclear_refusals: Counter[Hashable] = Counter()
        self._can_detokenize = True

    async def prepare(self, call: ProxiedCall) -> RawRequest | None:
        """Return the call's request with the keys that --raw adds, or None to send it unchanged."""
        path = call.url.path.rstrip("/")
        by_path = next((name for own, name in _SERVER_BY_PATH.items() if path.endswith(own)), None)
        if not (by_path or path.endswith(_PATHS)):
            return None
        if call.request.encoding or not (request := json_object(call.request.data.decode(errors="surrogateescape"))):
            return None
        call.server = by_path or await asyncio.to_thread(self._inquiry.name, call)
        kind = path, str(request.get("model")), bool(request.get("stream")), bool(request.get("tools"))
        keys, reason = raw_text.keys_to_add(path, request, known_server(call.server))
        if reason:
            self._explain(reason)
        if reason or kind in self._refused or ("return_token_ids" in keys and not self._can_detokenize):
            return None
        if any(request.get(key) for key in keys):
            call.lists_tokens = True  # The client already asks for the tokens.
            return None
        try:
            body = dumps(request | keys, compact=True).encode(errors="backslashreplace")
        except (ValueError, RecursionError):
            return None
        headers = call.headers.copy()
        headers.popall("Content-Length", None)
        headers["Accept-Encoding"] = "identity"  # Tokens cannot be removed from a compressed reply.
        return RawRequest(keys, body, headers, kind)

    def mark_refused(self, request: RawRequest, failed: ReplyStart) -> None:
        """Note that a request failed with the added keys and worked without them."""
        key = next(iter(request.keys))
        self._unclear_refusals[request.kind] += 1
        if request.is_clearly_refused(failed) or self._unclear_refusals[request.kind] >= _MOST_UNCLEAR_REFUSALS:
            self._refused.add(request.kind)
            self._explain(f"the server refuses `{key}`")
        else:
            self._explain(f"a request failed with `{key}` and worked without it")

    def add_raw_text(self, generation: Generation, call: ProxiedCall, events: list[Object]) -> Generation:
        """Rebuild the raw output from a reply's tokens. This may wait for the server, so only the recorder calls it."""
        detokenize = partial(self._detokenize, call, text_at(generation.request.body, "model"))
        if (with_text := raw_text.with_raw_text(generation, events, detokenize)) is None:
            self._explain("the server does not list all the tokens of a reply")
        return with_text or generation

    def _detokenize(self, call: ProxiedCall, model: str | None, ids: list[int]) -> str | None:
        """Ask llama.cpp or vLLM for the text of tokens, including control tokens."""
        if not self._can_detokenize:
            return None
        endpoint, reply = endpoint_of(call), None
        with suppress(UnavailableError):
            reply = endpoint.send(f"{endpoint.root}/detokenize", {"model": model, "tokens": ids})
        text = raw_text.detokenized(reply and reply.json)
        if reply and reply.status in _NO_SUCH_PATH:
            self._can_detokenize = False
            self._explain("the server gives token ids and has no /detokenize")
        elif text is None:
            self._explain("a request to /detokenize failed or took too long")
        return text

    def _explain(self, reason: str) -> None:
        self._recordings.say_once(f"--raw: {reason}; such replies are recorded without raw output")


class Stripper:
    """Removes the listed tokens from a reply. It holds back an incomplete line of a stream, or all of a whole reply."""

    def __init__(self, added: Collection[str], is_stream: bool, server: str | None) -> None:
        self._keys = [key for name in added for key in _FILLED.get(name, ())]
        self._is_stream, self._server = is_stream, server
        self._held = bytearray()
        self._is_too_long = self._has_dropped = self._has_begun = False
        self._omits_key = False  # Whether an unknown server left the key out of its last choice without tokens.

    async def strip(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for chunk in chunks:
            if ready := self.feed(chunk):
                yield ready
        yield self.finish()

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
        holders = event, choice, event.get("response")
        filled = [(key, value) for key in self._keys for each in holders if (value := dig(each, key)) is not None]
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
        """OpenAI's API gives null for a key that was not asked for. Some servers leave the key out."""
        usual = known_server(self._server or server_of(event).name).unasked_keys
        return usual == "null" if usual else not self._omits_key

    def _only_lists_tokens(self, event: Object) -> bool:
        """Return whether the event exists only to list tokens, while the server's parser holds the text back."""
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
