"""Builds one message from the deltas or the parts that a server sent."""

import re
from collections.abc import Hashable, Iterable
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from unrender.message import Call, Message
from unrender.text.json_text import dumps
from unrender_cli.core.lookup import Object, dig, list_at, text_at

PIECE_WEIGHT = 24  # Roughly the bytes that holding one more string costs.

# llama.cpp and SGLang; vLLM and Ollama's /v1; Ollama; OpenRouter and MiniMax; LiteLLM.
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking", "reasoning_details", "thinking_blocks")
_REASONING_KEYS = frozenset(REASONING_KEYS)
_TEXT_OF_REASONING = ("text", "thinking", "reasoning", "content", "summary")
# Calls to the tools that the Responses API defines and the client runs, with where each has its arguments.
_BUILT_IN_CALLS = {
    "shell_call": "action",
    "local_shell_call": "action",
    "computer_call": "action",
    "apply_patch_call": "operation",
}
_READ_KEYS = frozenset(
    ("role", "content", "refusal", "tool_calls", "function_call", "index", "type", "id", "status", *REASONING_KEYS)
)
_MEDIA = "image|audio|video|file|media"  # In the name of a key, or in the type of a part.
CALL_ITEMS = ("function_call", "custom_tool_call", *_BUILT_IN_CALLS)


@dataclass(slots=True)
class _GrowingCall:
    """A call while its deltas arrive."""

    id: str | None = None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    is_custom: bool = False  # It takes one text, and no JSON.

    def build(self) -> Call:
        text = "".join(self.arguments)
        return Call(self.name, dumps({"input": text}) if self.is_custom else text, self.id or "")

    def is_followed_by(self, call_id: str | None, name: str, arguments: str) -> bool:
        """Whether a delta under this call's index, with a name, starts another call."""
        is_closed = bool(self.arguments) and self.arguments[-1].rstrip().endswith("}")
        if call_id and self.id:  # Some servers make up an id for each delta.
            return call_id != self.id and (name != self.name or (is_closed and arguments.lstrip()[:1] in "{"))
        came_whole = is_closed and len(self.arguments) == 1 and self.arguments[0].startswith("{")
        return (is_closed and name != self.name) or (came_whole and arguments.startswith("{"))


class MessageBuilder:
    """A server's parse, put together from its parts or its deltas.

    Some servers repeat a call's name in every delta, or give several calls the same index. The builder corrects these
    mistakes. With `as_client` it does not, and joins the deltas as OpenAI's clients do.
    """

    def __init__(self, *, as_client: bool = False) -> None:
        self._as_client = as_client
        self.content: list[str] = []
        self.reasoning: list[str] = []
        self.calls: dict[Hashable, _GrowingCall] = {}
        self.flaw: str | None = None  # A mistake in the deltas that would confuse a client.
        self.weight = 0
        self.other_keys: Object = {}  # Such as `annotations` and `audio`.
        self._encrypted: list[Object] = []
        self._latest: dict[int | None, Hashable] = {}  # The key of the latest call under each index.

    def add_text(self, content: str | None = None, reasoning: str | None = None) -> None:
        if content is not None:
            self.content.append(content)
            self.weight += len(content) + PIECE_WEIGHT
        if reasoning:
            self.reasoning.append(reasoning)
            self.weight += len(reasoning) + PIECE_WEIGHT

    def add_call(self, key: Hashable, call_id: str | None, name: str | None, arguments: Any) -> _GrowingCall:
        """Start the call under `key`, or go on with it."""
        call = self.calls.setdefault(key, _GrowingCall())
        call.id = call.id or call_id
        if name and (self._as_client or name != call.name):
            call.name += name
        if arguments is not None and arguments != "":
            call.arguments.append(arguments if isinstance(arguments, str) else dumps(arguments))
            self.weight += len(call.arguments[-1]) + PIECE_WEIGHT
        return call

    def add_openai(self, part: Any, *, is_delta: bool = False) -> None:
        """Add a message or a delta in OpenAI's shape, or in a similar shape."""
        if not isinstance(part, dict):
            return
        content, earlier_pieces = part.get("content"), len(self.reasoning)
        if isinstance(content, list):
            for block in content:
                self.add_block(block)
        else:
            text = content if isinstance(content, str) else None
            self.add_text(text or text_at(part, "refusal") or text)
        if not _REASONING_KEYS.isdisjoint(part):
            self._add_reasoning(part, "".join(self.reasoning[earlier_pieces:]))
        for call in list_at(part, "tool_calls"):
            self._add_listed_call(call, is_delta)
        if old_call := part.get("function_call"):
            self.add_call(0, None, text_at(old_call, "name"), dig(old_call, "arguments"))
        if not (self._as_client or part.keys() <= _READ_KEYS):
            self._add_other_keys({key: value for key, value in part.items() if key not in _READ_KEYS})

    def add_block(self, block: Any, key: Hashable = None) -> None:
        """Add a part of a message's content, or an item of the Responses API. A call goes under `key`, or its id."""
        kind, name = text_at(block, "type"), text_at(block, "name")
        if kind in ("thinking", "reasoning"):
            self.add_text(reasoning=_reasoning_text(block))
        elif kind == "message":
            self.add_openai({"content": block.get("content")})
        elif kind in ("tool_use", "tool_call", *CALL_ITEMS):
            call_id = text_at(block, "call_id") or text_at(block, "id")
            key = key or text_at(block, "id") or call_id or len(self.calls)
            place = _BUILT_IN_CALLS.get(kind)
            arguments = block.get(place) if place else _arguments(block)
            call = self.add_call(key, call_id, name or (place and kind.removesuffix("_call")), arguments)
            call.is_custom = kind == "custom_tool_call"
        elif kind and re.search(_MEDIA, kind) and "search" not in kind:
            self._add_other_keys({"media": [block]})
        else:
            self.add_text(text_at(block) or text_at(block, "text") or text_at(block, "refusal"))
            self._add_other_keys({key: list_at(block, key) for key in ("annotations", "citations")})

    def _add_other_keys(self, keys: Object) -> None:
        """Servers send many keys that are always empty, and those are left out. A list may come in several deltas."""
        for key, value in keys.items():
            known = self.other_keys.get(key)
            if isinstance(known, list) and isinstance(value, list):
                known += value
            elif isinstance(known, dict) and isinstance(value, dict):
                for name, member in value.items():
                    is_piece = name in ("data", "transcript") and isinstance(member, str) and text_at(known, name)
                    known[name] = known[name] + member if is_piece else member
            elif not _is_empty(value):
                self.other_keys[key] = copy(value)

    def _add_reasoning(self, part: Object, seen: str) -> None:
        """Servers send the same text under two keys, for the sake of older clients."""
        for key in REASONING_KEYS:
            text = _reasoning_text(part.get(key))
            if text and not (seen and "".join(text.split()) in "".join(seen.split())):
                self.add_text(reasoning=text)
                seen += text
        self._encrypted += (item for item in list_at(part, "reasoning_details") if dig(item, "data"))

    def _add_listed_call(self, call: Any, is_delta: bool) -> None:
        custom = dig(call, "custom")
        function = dig(call, "function") or custom or call
        call_id, name, arguments = text_at(call, "id"), text_at(function, "name"), _arguments(function)
        key: Hashable = len(self.calls), None
        if is_delta:
            index = number if isinstance(number := dig(call, "index"), int) else None
            key = self._key_of_delta(index, call_id, name, arguments)
        elif call_id and call_id in self.calls:
            return  # It was among the parts of the content too.
        self.add_call(key, call_id, name, arguments).is_custom |= bool(custom)

    def _key_of_delta(self, index: int | None, call_id: str | None, name: str | None, arguments: Any) -> Hashable:
        key = self._latest.get(index)
        if key is not None and name and not (self._as_client and index is not None):
            earlier = self.calls[key]
            text = arguments if isinstance(arguments, str) else "" if arguments is None else "{"
            if index is None:
                key = key if call_id is not None and call_id == earlier.id else None
            elif earlier.is_followed_by(call_id, name, text):
                self.flaw = (
                    f"the calls to {earlier.name} and {name} both have the index {index}, "
                    "so a client merges them into one call"
                )
                key = None
        if key is None:
            key = len(self.calls), index
        self._latest[index] = self._latest[None] = key
        return key

    def build(self) -> Message:
        # Encrypted reasoning has no text, and the server wants it back as it is.
        extra = {"reasoning_details": self._encrypted, **self.other_keys} if self._encrypted else self.other_keys
        calls = tuple(call.build() for call in self.calls.values())
        return Message("".join(self.content) if self.content else None, "".join(self.reasoning), calls, extra)


def read_message(*parts: Any) -> Message:
    """Read an assistant's message in the shape of any API. The Responses API splits one into several items."""
    builder = MessageBuilder()
    for part in parts:
        if dig(part, "type") in ("reasoning", *CALL_ITEMS) and "role" not in part:
            builder.add_block(part)
        else:
            builder.add_openai(part)
    return builder.build()


def has_media(message: Message) -> bool:
    """Whether a message holds an image, a sound or a file."""
    return any(value and re.search(_MEDIA, key) for key, value in message.extra.items())


def client_message(deltas: Iterable[Any]) -> Message:
    """Build the message that a client has after these deltas."""
    builder = MessageBuilder(as_client=True)
    for delta in deltas:
        builder.add_openai(delta, is_delta=True)
    message = builder.build()
    return message._replace(content=message.content or None)


def with_reasoning_key(message: Object, key: str) -> Object:
    """Give a message or a delta with its reasoning under `key`."""
    if key == "reasoning_content" or "reasoning_content" not in message:
        return message
    return {key if name == "reasoning_content" else name: value for name, value in message.items()}


def _is_empty(value: Any) -> bool:
    values = value.values() if isinstance(value, dict) else [value]
    return all(each in (None, "", [], {}) for each in values)


def _arguments(call: Any) -> Any:
    if not isinstance(call, dict):
        return None
    return next((call[key] for key in ("arguments", "input", "args") if call.get(key) is not None), None)


def _reasoning_text(value: Any, depth: int = 0) -> str:
    """Join the text of the reasoning, which may be wrapped in lists and typed parts."""
    if isinstance(value, str):
        return value
    if isinstance(value, list) and depth < 6:
        return "".join(_reasoning_text(item, depth + 1) for item in value)
    if isinstance(value, dict):
        return _reasoning_text([next(filter(None, map(value.get, _TEXT_OF_REASONING)), None)], depth)
    return ""
