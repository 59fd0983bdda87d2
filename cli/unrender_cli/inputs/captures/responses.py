"""OpenAI's Responses API, whole or streamed. A stream's last event repeats the whole response."""

from typing import Any

from unrender_cli.core.lookup import Object, dig, list_at, text_at
from unrender_cli.core.message_builder import CALL_ITEMS, MessageBuilder
from unrender_cli.inputs.captures.open_replies import OpenReplies

_KEY = "responses"


def read(event: Object, replies: OpenReplies) -> None:
    body, delta = event.get("response", event), text_at(event, "delta")
    match event.get("type"):
        case "response.created":
            replies.end(_KEY, whole=False)
            replies.get(_KEY, text_at(body, "id"), body)
        case "response.in_progress":
            replies.get(_KEY, text_at(body, "id"), body)
        case "response.output_item.added" if dig(event, "item", "type") in CALL_ITEMS:
            _under_way(replies).add_block(event["item"])
        case "response.output_text.delta" | "response.refusal.delta":
            _under_way(replies).add_text(delta)
        case "response.reasoning_text.delta" | "response.reasoning_summary_text.delta" | "response.reasoning.delta":
            _under_way(replies).add_text(reasoning=delta)
        case "response.function_call_arguments.delta" | "response.custom_tool_call_input.delta":
            message, key = _under_way(replies), text_at(event, "item_id")
            message.add_call(key if key in message.calls else next(reversed(message.calls), key), None, None, delta)
        case None | "response.completed" | "response.incomplete" | "response.failed":
            _end(body, replies)


def _under_way(replies: OpenReplies) -> MessageBuilder:
    is_late = _KEY not in replies.open
    message = replies.get(_KEY).parse()
    if is_late:
        replies.mark_late_start(_KEY)
    return message


def _end(body: Any, replies: OpenReplies) -> None:
    pending = replies.get(_KEY, text_at(body, "id"), body)
    if output := list_at(body, "output"):
        pending.input_warnings.clear()  # A late start has lost nothing.
        streamed, whole = pending.parse(), MessageBuilder()
        for position, item in enumerate(output):
            whole.add_block(item, str(position))
        # Ollama's last event leaves out the text that came before a call.
        whole.content, whole.reasoning = whole.content or streamed.content, whole.reasoning or streamed.reasoning
        pending.message = whole
    pending.set_tools(list_at(body, "tools") or None)
    pending.set_finish(dig(body, "incomplete_details", "reason") or dig(body, "status"))
    if dig(body, "error"):
        replies.fail(body)
    replies.end(_KEY)
