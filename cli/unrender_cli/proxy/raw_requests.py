"""How each server is asked for the tokens that it generated."""

import asyncio
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from aiohttp import ClientSession, ClientTimeout
from multidict import CIMultiDict

from unrender.text.json_text import dumps
from unrender_cli.core.lookup import Object, dig, json_object, text_at
from unrender_cli.inputs.captures.errors import error_text
from unrender_cli.inputs.troubles import trouble_in
from unrender_cli.proxy.calls import NETWORK_ERRORS, Call, Handover, start_of
from unrender_cli.proxy.reply_start import ReplyStart

# What is added to a chat request. A server's name is also the `owned_by` of its models, except for Ollama.
_KEYS: dict[str | None, Object] = {
    "llamacpp": {"logprobs": True, "top_logprobs": 1},  # The default lists 20 alternatives; 0 lists no tokens.
    "ollama": {"logprobs": True},  # api/types.go
    "sglang": {"logprobs": True},  # srt/entrypoints/openai/serving_chat.py
    "vllm": {"return_token_ids": True},  # Before 0.36, a stream's logprobs lack the tokens that a parser holds back.
    None: {"logprobs": True},
}
_CHAT, _OLLAMA_CHAT = "/chat/completions", "/api/chat"
_QUERY_TIMEOUT = ClientTimeout(total=5)
_INVALID_REQUEST = (400, 422)
_AFTER_GENERATING = ("parse_error", "unknown_tool", "tool_choice_ignored")  # Topics in troubles.toml.
_MOST_UNCLEAR_REFUSALS = 2  # A single failure may have had another cause, such as a rate limit.
WITHOUT = "such replies are recorded without raw text"


class RawRequest(NamedTuple):
    """A request with the keys that make the server list its tokens."""

    keys: Object
    body: bytes
    headers: CIMultiDict[str]
    kind: Hashable  # The server refuses the keys in all requests of one kind, or in none.

    def is_clearly_refused(self, failed: ReplyStart) -> bool:
        """Whether the error says that the request is invalid, or names an added key."""
        statuses = failed.reply.status, dig(failed.error, "error", "code"), failed.error.get("code")
        names_key = any(key.encode() in failed.held for key in self.keys)
        return names_key or any(status in _INVALID_REQUEST for status in statuses)


class RawRequests:
    def __init__(self, session: ClientSession, handover: Handover) -> None:
        self._session, self._handover = session, handover
        self._accepted: set[Hashable] = set()
        self._refused: set[Hashable] = set()
        self._unclear_refusals: Counter[Hashable] = Counter()
        self._identifying = asyncio.Lock()
        self._is_identified = False
        self._server: str | None = None
        self._can_detokenize = True

    async def prepare(self, call: Call) -> RawRequest | None:
        """Return the call's request with the keys that --raw adds, or None to send it unchanged."""
        path = call.url.path.rstrip("/")
        if not path.endswith((_CHAT, _OLLAMA_CHAT)):
            if path.endswith(("/messages", "/responses")):
                self._handover.say_once(f"--raw: only chat completions list their tokens; on other APIs, {WITHOUT}")
            return None
        if call.request.encoding or not (request := json_object(call.request.data.decode(errors="surrogateescape"))):
            return None
        server = call.server = await self._identify(call) if path.endswith(_CHAT) else "ollama"
        kind = path, str(request.get("model")), bool(request.get("stream")), bool(request.get("tools"))
        if reason := _unsupported_reason(request, server):
            self._handover.say_once(f"--raw: {reason}; {WITHOUT}")
        if reason or kind in self._refused or (not self._can_detokenize and server == "vllm"):
            return None
        keys = _KEYS[server]
        if any(request.get(key) for key in keys):
            call.lists_tokens = True  # The client asks for them itself.
            return None
        try:
            body = dumps(request | keys, compact=True).encode(errors="backslashreplace")
        except (ValueError, RecursionError):
            return None
        return RawRequest(keys, body, _own_headers(call), kind)

    def may_be_refused(self, request: RawRequest, failed: ReplyStart) -> bool:
        """Whether the added keys may have caused an error, so that the request is worth sending again without them."""
        trouble = trouble_in(error_text(failed.error))
        if (trouble and trouble.topic in _AFTER_GENERATING) or dig(failed.error, "error", "failed_generation"):
            return False  # A second generation could succeed, and hide the fault that the user is looking for.
        return not self.was_accepted(request) or request.is_clearly_refused(failed)

    def was_accepted(self, request: RawRequest) -> bool:
        return request.kind in self._accepted

    def mark_accepted(self, request: RawRequest) -> None:
        self._accepted.add(request.kind)

    def mark_refused(self, request: RawRequest, failed: ReplyStart) -> None:
        """Note that a request failed with the added keys and worked without them."""
        key = next(iter(request.keys))
        self._unclear_refusals[request.kind] += 1
        if request.is_clearly_refused(failed) or self._unclear_refusals[request.kind] >= _MOST_UNCLEAR_REFUSALS:
            self._refused.add(request.kind)
            self._handover.say_once(f"--raw: the server refuses `{key}`; {WITHOUT}")
        else:
            self._handover.say_once(f"--raw: a request failed with `{key}` and worked without it; {WITHOUT}")

    async def detokenize(self, call: Call, model: str | None, ids: list[int]) -> str | None:
        """Ask llama.cpp or vLLM for the text of tokens, including control tokens."""
        if not self._can_detokenize:
            return None
        root = call.url.raw_path.rstrip("/").removesuffix(_CHAT).removesuffix("/v1")
        answer = await self._fetch(call, f"{root}/detokenize", {"model": model, "tokens": ids})
        if (text := text_at(answer, "content") or text_at(answer, "prompt")) is None:
            self._can_detokenize = False
            self._handover.say_once(f"--raw: the server gives token ids and has no /detokenize; {WITHOUT}")
        return text

    async def _identify(self, call: Call) -> str | None:
        async with self._identifying:
            if not self._is_identified:
                models = await self._fetch(call, call.url.raw_path.rstrip("/").removesuffix(_CHAT) + "/models")
                owner = text_at(models, "data", 0, "owned_by")
                self._server, self._is_identified = owner if owner in _KEYS else None, models is not None
        return self._server

    async def _fetch(self, call: Call, path: str, body: Object | None = None) -> Object | None:
        """Send a request of the proxy's own, and return the answer. None means that a later try may work."""
        url = call.url.with_path(path, encoded=True, keep_query=True)
        headers = _own_headers(call)
        headers["Content-Type"] = "application/json"
        try:
            async with self._session.request(
                "POST" if body else "GET",
                url,
                json=body,
                headers=headers,
                allow_redirects=False,
                timeout=_QUERY_TIMEOUT,
            ) as reply:
                if reply.status in (401, 403, 503):
                    return None
                return json_object((await start_of(reply.content)).decode(errors="replace"))
        except TimeoutError:
            return {}
        except NETWORK_ERRORS:
            return None


def _unsupported_reason(request: Object, server: str | None) -> str | None:
    if server == "llamacpp" and request.get("stream"):
        return "llama.cpp lists all tokens only in a whole reply, not in a stream"
    if request.get("n") not in (None, 1):
        return "it takes one choice for each request"
    is_forced = request.get("tool_choice") == "required" or isinstance(request.get("tool_choice"), dict)
    if is_forced and server in ("vllm", "sglang"):
        return "a forced call is not written in the model's own format"
    return None


def _own_headers(call: Call) -> CIMultiDict[str]:
    """Return the client's headers, adjusted for a different body and an uncompressed reply."""
    headers = call.headers.copy()
    headers.popall("Content-Length", None)
    headers["Accept-Encoding"] = "identity"
    return headers
