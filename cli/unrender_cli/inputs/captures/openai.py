"""OpenAI's chat and text completions, whole or streamed."""

from collections.abc import Hashable
from typing import Any

from unrender_cli.core.lookup import Object, dig, text_at
from unrender_cli.inputs.captures.open_replies import OpenReplies
from unrender_cli.inputs.captures.servers import describe
from unrender_cli.inputs.pending import Pending

_BROKEN_OFF = ("abort", "error")  # Finish reasons of vLLM and SGLang, and of OpenRouter.


def read(body: Object, replies: OpenReplies) -> None:
    for position, choice in enumerate(body["choices"]):
        if isinstance(choice, dict):
            _read_choice(body, choice, position, replies)
    if body.get("error"):  # OpenRouter sends it in a chunk.
        replies.fail(body)


def _read_choice(body: Object, choice: Object, position: int, replies: OpenReplies) -> None:
    request_id, reason = text_at(body, "id"), choice.get("finish_reason")
    index = number if isinstance(number := choice.get("index"), int) else position
    message, delta, text = choice.get("message"), choice.get("delta"), text_at(choice, "text")
    key = index if replies.is_one_exchange else (request_id, index)  # Some gateways give each chunk its own id.
    is_new = key not in replies.open
    goes_on = is_new and key in replies.just_ended
    is_empty = is_new and not (message or text or says_something(delta))
    if is_empty and (goes_on or not (dig(delta, "role") or reason)):
        return  # The usage figures may come in one more chunk, which has at most a role.
    pending = replies.get(key, f"{request_id}/{index}" if request_id and index else request_id, body)
    if message or delta:
        pending.parse().add_openai(message or delta, is_delta=not message)
    elif text is not None:
        pending.add(text)
    if is_new and not (message or goes_on) and isinstance(delta, dict):
        _notice_late_start(key, delta, replies)
    if stop_string := text_at(choice, "stop_reason") or text_at(choice, "matched_stop"):
        pending.set_stop_string(stop_string)
    if index == 0 and "__verbose" in body:
        add_details(pending, body["__verbose"])
        if not pending.pieces and (raw := text_at(body, "__verbose", "content")):
            pending.add(raw)
    if choice.get("error"):
        replies.fail(choice)
    elif (reason or message) and not body.get("error"):
        describe(pending, body)
        pending.set_finish(reason)
        # Within one exchange the body's end is known, and some servers send a finish reason after each call.
        if not (replies.is_one_exchange and not message and pending.finish):
            replies.end(key, whole=reason not in _BROKEN_OFF)


def says_something(delta: Any) -> bool:
    return isinstance(delta, dict) and any(value for name, value in delta.items() if name != "role")


def _notice_late_start(key: Hashable, first_delta: Object, replies: OpenReplies) -> None:
    """A stream opens with the role, and a call with its name. Only a few servers leave out the role."""
    pending = replies.open[key]
    if any(not (call.name or call.id) for call in pending.parse().calls.values()):
        replies.mark_late_start(key)
    elif not first_delta.get("role"):
        is_sure = bool(pending.server.name) or not says_something(first_delta)
        if is_sure or pending.time:  # Chunks without a time were cut down by hand.
            replies.mark_late_start(key, is_sure=is_sure)


def add_details(pending: Pending, details: Any) -> None:
    """What llama.cpp adds to a reply: under `__verbose`, or at the top on its own endpoint."""
    pending.set_prompt(dig(details, "prompt"))
    if stop_string := text_at(details, "stopping_word"):
        pending.set_stop_string(stop_string)
