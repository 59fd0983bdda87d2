"""The conversation in a request: the `messages` of a chat API, the `input` of the Responses API, or a bare list."""

from collections.abc import Iterator
from typing import Any

from unrender.text.json_text import dumps
from unrender_cli.core.generation import Generation, InputProblem, Item, OtherMessage, Request, Saved, Source, origin_of
from unrender_cli.core.lookup import Object, dig, text_at
from unrender_cli.core.message_builder import CALL_ITEMS, read_message
from unrender_cli.core.request import tools_of
from unrender_cli.core.servers import Server
from unrender_cli.inputs.kinds import ValueReader, as_row, items_of

_ASSISTANT_ITEMS = ("reasoning", *CALL_ITEMS)
_RESULT_ITEMS = tuple(f"{item}_output" for item in CALL_ITEMS)
_TEXTS = ("text", "input_text", "output_text")


class Reader(ValueReader):
    def take(self, value: Any, source: Source) -> Iterator[Item]:
        turns = _read_turns(value, source)
        if dig(value, "role"):  # One message of a conversation that has a message on each line.
            return turns
        return as_row(value if isinstance(value, dict) else {"messages": value}, turns)


def _read_turns(value: Any, source: Source) -> Iterator[Item]:
    if not (items := items_of(value)):
        raise ValueError("this is neither a list of messages nor a request with `messages` or an `input` list")
    if system := dig(value, "instructions") or dig(value, "system"):
        yield OtherMessage(source, {"role": "system", "content": _content(system)})
    for kind in dict.fromkeys(item["type"] for item in items if _has_no_chat_form(item)):
        note = f"a `{kind}` item cannot be converted to a chat message, so it was left out"
        yield InputProblem(source, note, fatal=False)
    previous = None
    for turn in _turns([item for item in items if not _has_no_chat_form(item)]):
        if _is_from_assistant(turn[0]):
            previous = Generation(
                "",
                source,
                origin_of("request"),
                format_hint=text_at(value, "model"),
                request=Request(tools_of(value) or None),  # A request without tools may follow one with tools.
                saved=Saved(read_message(*turn)),
                server=Server(model=text_at(value, "model")),
                follows=previous,
            )
            yield previous
        elif messages := list(_other_messages(turn[0])):
            previous = None
            yield from (OtherMessage(source, message) for message in messages)
        else:
            shown = dumps(turn[0])[:80]
            yield InputProblem(source, f"this is not a message, a tool call or a tool result: {shown}")


def messages_of(body: Any) -> list[Object]:
    """Convert a request's history to chat messages, with ids and arguments as they were sent."""
    messages = []
    for item in _read_turns(body, Source("", 1)) if items_of(body) else ():
        if isinstance(item, OtherMessage):
            messages.append(item.message)
        elif isinstance(item, Generation) and item.saved.message:
            messages.append(item.saved.message.to_openai())
    return messages


def _has_no_chat_form(item: Any) -> bool:
    """Whether this is an item such as the Responses API's record of a web search."""
    return text_at(item, "type") not in (None, "", *_ASSISTANT_ITEMS, *_RESULT_ITEMS) and "role" not in item


def _is_from_assistant(item: Any) -> bool:
    return dig(item, "role") == "assistant" or dig(item, "type") in _ASSISTANT_ITEMS


def _turns(items: list[Any]) -> Iterator[list[Any]]:
    """Group the items into turns.

    The Responses API splits a turn into reasoning, text and calls. A second text starts another turn, and takes
    along the reasoning just before it.
    """
    first, has_text = 0, False
    for at, item in enumerate(items):
        leads = items[at + 1] if dig(item, "type") == "reasoning" and at + 1 < len(items) else item
        is_second_text = has_text and dig(leads, "role") == "assistant"
        if at and (is_second_text or not (_is_from_assistant(item) and _is_from_assistant(items[at - 1]))):
            yield items[first:at]
            first, has_text = at, False
        has_text |= dig(item, "role") == "assistant"
    if items:
        yield items[first:]


def _other_messages(item: Any) -> Iterator[Object]:
    match item:
        case {"call_id": str(id), "output": output}:
            yield {"role": "tool", "tool_call_id": id, "content": _content(output)}
        case {"role": str(role), "content": list(parts)} if any(dig(part, "type") == "tool_result" for part in parts):
            for part in parts:
                if dig(part, "type") == "tool_result":
                    content = _content(part.get("content", ""))
                    yield {"role": "tool", "tool_call_id": text_at(part, "tool_use_id"), "content": content}
            if rest := [part for part in parts if dig(part, "type") != "tool_result"]:
                yield {"role": role, "content": _content(rest)}
        case {"role": str(role)}:
            own = {key: value for key, value in item.items() if key not in ("role", "type", "id", "status")}
            yield {"role": "tool" if role == "function" else role, **own, "content": _content(item.get("content"))}


def _content(given: Any) -> Any:
    """Convert content to a string if it is a single text, and otherwise to the parts of the chat API."""
    if not isinstance(given, list) or not all(text_at(part, "type") for part in given):
        return given if given is None or isinstance(given, str) else dumps(given)
    parts = [_part(part) for part in given]
    return parts[0]["text"] if len(parts) == 1 and parts[0]["type"] == "text" and "text" in parts[0] else parts


def _part(part: Object) -> Object:
    match part:
        case {"type": kind, "text": text} if kind in _TEXTS:
            return {"type": "text", "text": text}
        case {"type": "input_image", "image_url": str(url)}:
            return {"type": "image_url", "image_url": {"url": url, "detail": part.get("detail", "auto")}}
    return part
