"""How each API's replies are read for `--repair`, and how calls are written into them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from secrets import token_hex
from typing import Any

from unrender.message import Call
from unrender_cli.core.lookup import Object, dig, list_at, text_at
from unrender_cli.core.message_builder import read_message
from unrender_cli.core.stdio import to_json
from unrender_cli.core.usage import limit_of, read_usage
from unrender_cli.inputs.captures.bodies import says_something
from unrender_cli.parsing.repair.decision import Judge

Slot = tuple[Object, str]  # An object, and its key that holds a piece of the content.

_OWN_CALL = "the server already sent a tool call"
_TEXTS = ("text", "output_text")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")


class Api(ABC):
    """Reads and rewrites one reply. A whole reply is a list of one event."""

    streams_by_default = False

    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        self.first_held: Object = {}  # The first event that a repair replaces, as the server sent it.

    @abstractmethod
    def slots(self, event: Object) -> list[Slot]:
        """List the places where the event adds to the content."""

    @abstractmethod
    def read(self, event: Object) -> bool:
        """Tell the judge all that the event shows, except for content. Return whether the event ends the reply."""

    @abstractmethod
    def is_empty(self, event: Object) -> bool:
        """Whether a stream's event has no use once its content is removed."""

    @abstractmethod
    def put_in_whole(self, body: Object, calls: tuple[Call, ...]) -> None: ...

    @abstractmethod
    def put_in_stream(self, events: list[Object], calls: tuple[Call, ...], removed: str) -> list[Object]:
        """Add the calls to the last events of a stream. `removed` is the text that was taken out of them."""

    def keep_alive(self) -> bytes:
        return b": keep-alive\n\n"

    def encode(self, event: Object) -> bytes:
        name = text_at(event, "type")
        return (b"event: %s\n" % name.encode(errors="replace") if name else b"") + b"data: %s\n\n" % to_json(event)

    def _read_message(self, message: Any) -> None:
        """Read a message, a delta, a block or an item."""
        sent = read_message(message)
        if sent.reasoning:
            self.judge.add_reasoning(sent.reasoning)
        if sent.calls or dig(message, "refusal"):
            self.judge.obstacle = _OWN_CALL if sent.calls else "the model refused"

    def _read_blocks(self, blocks: list[Any]) -> None:
        for block in blocks:
            if dig(block, "type") in _THOUGHTS:
                self._read_message({"content": [block]})
            elif dig(block, "type") not in (*_TEXTS, "message"):
                self.judge.obstacle = _OWN_CALL  # Or the server ran a tool, whose result is not in the request.

    def _end(self, reason: Any, usage: Any) -> None:
        if reason and self.judge.finish not in (None, reason):
            self.judge.obstacle = "the reply has two different finish reasons"
        self.judge.finish = str(reason) if reason else self.judge.finish
        if usage:
            self.judge.output_tokens = max(self.judge.output_tokens, read_usage(usage).completion_tokens or 0)


class Chat(Api):
    def slots(self, event: Object) -> list[Slot]:
        return _slots_of(dig(event, "choices", 0, "delta") or dig(event, "choices", 0, "message"))

    def read(self, event: Object) -> bool:
        choice = dig(event, "choices", 0)
        if len(list_at(event, "choices")) > 1 or dig(choice, "index") or dig(choice, "error"):
            self.judge.obstacle = "the reply has several choices, or an error"
        self._read_message(dig(choice, "delta") or dig(choice, "message"))
        self._end(dig(choice, "finish_reason"), event.get("usage"))
        return False  # The usage may follow the finish reason.

    def is_empty(self, event: Object) -> bool:
        choice = event["choices"][0]
        return not (any(choice["delta"].values()) or choice.get("finish_reason") or event.get("usage"))

    def put_in_whole(self, body: Object, calls: tuple[Call, ...]) -> None:
        choice = body["choices"][0]
        message = choice["message"]
        message |= {"content": message.get("content") or None, "tool_calls": [call.to_openai() for call in calls]}
        choice["finish_reason"] = "tool_calls"

    def put_in_stream(self, events: list[Object], calls: tuple[Call, ...], removed: str) -> list[Object]:
        ends = [at for at, event in enumerate(events) if dig(event, "choices", 0, "finish_reason")]
        last, choice = events[ends[0]], events[ends[0]]["choices"][0]
        deltas = [{"tool_calls": [{"index": index, **call.to_openai()}]} for index, call in enumerate(calls)]
        deltas[0], choice["delta"] = (choice.get("delta") or {}) | deltas[0], {}
        for at in ends:
            events[at]["choices"][0]["finish_reason"] = "tool_calls"
        shared = {key: last[key] for key in ("id", "object", "created", "model", "system_fingerprint") if key in last}
        added = [shared | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
        return [*events[: ends[0]], *added, *events[ends[0] :]]


class Ollama(Api):
    streams_by_default = True

    def __init__(self, judge: Judge) -> None:
        super().__init__(judge)
        self._shared: Object = {}

    def slots(self, event: Object) -> list[Slot]:
        return _slots_of(event.get("message"))

    def read(self, event: Object) -> bool:
        self._shared = {key: event[key] for key in ("model", "created_at") if key in event}
        self._read_message(event.get("message"))
        self._end(event.get("done") and event.get("done_reason"), event.get("done") and event)
        return bool(event.get("done"))

    def is_empty(self, event: Object) -> bool:
        return not (event.get("done") or says_something(event["message"]))

    def put_in_whole(self, body: Object, calls: tuple[Call, ...]) -> None:
        """Ollama's `done_reason` stays `stop` after calls."""
        body["message"]["tool_calls"] = [
            {"id": call.id, "function": {"index": index, "name": call.name, "arguments": call.decode_arguments()}}
            for index, call in enumerate(calls)
        ]

    def put_in_stream(self, events: list[Object], calls: tuple[Call, ...], removed: str) -> list[Object]:
        *earlier, last = events
        added = self._chunk(last.get("message") or {})
        self.put_in_whole(added, calls)
        return [*earlier, added, last | self._chunk({}) | {"done": True}]

    def keep_alive(self) -> bytes:
        return self.encode(self._chunk({}))  # Its clients fail on an empty line.

    def encode(self, event: Object) -> bytes:
        return to_json(event) + b"\n"

    def _chunk(self, message: Object) -> Object:
        return self._shared | {"message": {"role": "assistant", "content": ""} | message, "done": False}


class Messages(Api):
    _next_index = 0

    def slots(self, event: Object) -> list[Slot]:
        if dig(event, "delta", "type") == "text_delta":
            return [(event["delta"], "text")] if text_at(event, "delta", "text") else []
        return _slots_of({"content": _blocks_of(event)})

    def read(self, event: Object) -> bool:
        self._read_blocks(_blocks_of(event))
        if thinking := text_at(event, "delta", "thinking"):
            self.judge.add_reasoning(thinking)
        if isinstance(index := event.get("index"), int):
            self._next_index = max(self._next_index, index + 1)
        self._end(dig(event, "delta", "stop_reason") or event.get("stop_reason"), event.get("usage"))
        return event.get("type") == "message_stop"

    def is_empty(self, event: Object) -> bool:
        return text_at(event, "delta", "text") == ""

    def put_in_whole(self, body: Object, calls: tuple[Call, ...]) -> None:
        blocks = [block for block in body["content"] if dig(block, "text") != ""]  # The API refuses an empty text.
        body |= {"content": [*blocks, *map(self._block, calls)], "stop_reason": "tool_use", "stop_sequence": None}

    def put_in_stream(self, events: list[Object], calls: tuple[Call, ...], removed: str) -> list[Object]:
        end = [bool(dig(event, "delta", "stop_reason")) for event in events].index(True)
        events[end]["delta"] |= {"stop_reason": "tool_use", "stop_sequence": None}
        added: list[Object] = []
        for index, call in enumerate(calls, self._next_index):
            delta = {"type": "input_json_delta", "partial_json": call.arguments}
            added += (
                {"type": "content_block_start", "index": index, "content_block": self._block(call) | {"input": {}}},
                {"type": "content_block_delta", "index": index, "delta": delta},
                {"type": "content_block_stop", "index": index},
            )
        return [*events[:end], *added, *events[end:]]

    def keep_alive(self) -> bytes:
        return self.encode({"type": "ping"})

    def _block(self, call: Call) -> Object:
        return {"type": "tool_use", "id": f"toolu_{token_hex(12)}", "name": call.name, "input": call.decode_arguments()}


class Responses(Api):
    _items = 0

    def slots(self, event: Object) -> list[Slot]:
        if event.get("type") == "response.output_text.delta":
            return [(event, "delta")] if text_at(event, "delta") else []
        return [slot for item in list_at(event, "output") if dig(item, "type") == "message" for slot in _slots_of(item)]

    def read(self, event: Object) -> bool:
        kind, body = text_at(event, "type") or "", event.get("response", event)
        if kind == "response.output_item.added":
            self._items += 1
        elif re.fullmatch(r"response\.reasoning\w*\.delta", kind):
            self.judge.add_reasoning(text_at(event, "delta") or "")
        items = [event["item"]] if "item" in event else list_at(body, "output")
        # A stream's items only repeat the reasoning of its deltas.
        self._read_blocks([item for item in items if not kind or dig(item, "type") not in _THOUGHTS])
        is_last = kind in ("", "response.completed", "response.incomplete", "response.failed")
        if is_last:
            reason = dig(body, "incomplete_details", "reason") or dig(body, "status")
            self._end("error" if dig(body, "error") else reason, dig(body, "usage"))
            self.judge.limit = self.judge.limit or limit_of(body)
        return is_last

    def is_empty(self, event: Object) -> bool:
        return not event["delta"]

    def put_in_whole(self, body: Object, calls: tuple[Call, ...]) -> None:
        texts = [[holder[key] for holder, key in _slots_of(item)] for item in body["output"]]
        items = [item for item, text in zip(body["output"], texts, strict=True) if text or item["type"] != "message"]
        body["output"] = [*items, *map(self._item, calls)]
        if "output_text" in body:
            body["output_text"] = "".join(piece for text in texts for piece in text)

    def put_in_stream(self, events: list[Object], calls: tuple[Call, ...], removed: str) -> list[Object]:
        *earlier, last = events
        repeats = [slot for event in events for slot in _repeats_in(event)]
        ending = [(holder, key) for holder, key in repeats if holder[key].rstrip().endswith(removed.strip())]
        if removed.strip() and repeats and not ending:
            raise ValueError(
                "the last events of the stream do not contain the call"
            )  # The rewriter then changes nothing.
        for holder, key in ending if removed.strip() else ():
            text = holder[key]
            holder[key] = text.removesuffix(removed if text.endswith(removed) else text[text.rindex(removed.strip()) :])
        items = [self._item(call) for call in calls]
        last["response"]["output"] = [*list_at(last, "response", "output"), *items]
        added = [event for index, item in enumerate(items, self._items) for event in self._events_of(item, index)]
        result = [*earlier, *added, last]
        if isinstance(first := self.first_held.get("sequence_number"), int):
            for number, event in enumerate(result, first):
                event["sequence_number"] = number
        return result

    def _item(self, call: Call) -> Object:
        own = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
        return {"type": "function_call", "id": f"fc_{token_hex(12)}", "status": "completed", **own}

    def _events_of(self, item: Object, index: int) -> Iterator[Object]:
        place, arguments = {"item_id": item["id"], "output_index": index}, item["arguments"]
        begun = item | {"status": "in_progress", "arguments": ""}
        yield {"type": "response.output_item.added", "output_index": index, "item": begun}
        yield {"type": "response.function_call_arguments.delta", **place, "delta": arguments}
        yield {"type": "response.function_call_arguments.done", **place, "name": item["name"], "arguments": arguments}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}


def _slots_of(message: Any) -> list[Slot]:
    """List the texts in a message's content, which is a string or a list of parts."""
    if text_at(message, "content"):
        return [(message, "content")]
    parts = list_at(message, "content")
    return [(part, "text") for part in parts if dig(part, "type") in _TEXTS and text_at(part, "text")]


def _blocks_of(event: Object) -> list[Any]:
    if "content_block" in event:
        return [event["content_block"]]
    return list_at(event, "content") or list_at(event, "message", "content")


def _repeats_in(event: Object) -> list[Slot]:
    """List the places where a closing event of the Responses API repeats the content."""
    items = [{"content": [event.get("part")]}, event.get("item"), *list_at(event, "response", "output")]
    slots = [slot for item in items if dig(item, "type") not in _THOUGHTS for slot in _slots_of(item)]
    if event.get("type") == "response.output_text.done":
        slots.append((event, "text"))
    slots.append((event.get("response") or {}, "output_text"))
    return [(holder, key) for holder, key in slots if text_at(holder, key)]


APIS: dict[str, type[Api]] = {
    "/chat/completions": Chat,
    "/responses": Responses,
    "/messages": Messages,
    "/api/chat": Ollama,
}
