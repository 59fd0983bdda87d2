"""Anthropic's Messages API, whole or streamed. Blocks may overlap in a stream, so calls go by their index."""

from typing import Any

from unrender_cli.core.lookup import Object, dig, list_at, text_at
from unrender_cli.inputs.captures.open_replies import OpenReplies
from unrender_cli.inputs.pending import Pending

_KEY = "anthropic"


def read(event: Object, replies: OpenReplies) -> None:
    index = str(event.get("index"))
    match event["type"]:
        case "message":
            _stop(_start(event, replies), event)
            replies.end(_KEY)
        case "message_start":
            _start(event.get("message"), replies)
        case "content_block_start":
            _add_block(_under_way(replies, is_first=index == "0"), index, event.get("content_block"))
        case "content_block_delta":
            pending, delta = _under_way(replies), event.get("delta")
            message = pending.parse()
            message.add_text(text_at(delta, "text"), text_at(delta, "thinking"))
            # The server's own tools get their input in this way too, but only a late start hides a call's block.
            is_call = index in message.calls or pending.input_warnings
            if is_call and (fragment := text_at(delta, "partial_json")):
                message.add_call(index, None, None, fragment)
        case "message_delta" if dig(event, "delta", "stop_reason"):
            _stop(_under_way(replies), event.get("delta"))
            replies.end(_KEY)
        case "message_stop":
            replies.end(_KEY)


def _start(body: Any, replies: OpenReplies) -> Pending:
    replies.end(_KEY, whole=False)
    pending = replies.get(_KEY, text_at(body, "id"), body)
    for index, block in enumerate(list_at(body, "content")):
        _add_block(pending, str(index), block)
    return pending


def _under_way(replies: OpenReplies, *, is_first: bool = False) -> Pending:
    is_late = _KEY not in replies.open and not is_first
    pending = replies.get(_KEY)
    if is_late:
        replies.mark_late_start(_KEY)
    return pending


def _add_block(pending: Pending, index: str, block: Any) -> None:
    if dig(block, "input") == {}:  # A stream opens a call with an empty input, and then sends the real one.
        block = block | {"input": None}
    pending.parse().add_block(block, index)


def _stop(pending: Pending, ending: Any) -> None:
    pending.set_finish(dig(ending, "stop_reason"))
    if stop_string := text_at(ending, "stop_sequence"):
        pending.set_stop_string(stop_string)
    for position, call in enumerate(calls := pending.parse().calls.values(), 1):
        if not call.arguments and (pending.finish != "length" or position < len(calls)):
            call.arguments.append("{}")
