"""Reads the response bodies and stream events of every API."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from unrender_cli.core.generation import Generation, ServerEvent, Source, Usage
from unrender_cli.core.lookup import Object, dig, list_at, text_at
from unrender_cli.core.message_builder import CALL_ITEMS, MessageBuilder
from unrender_cli.core.servers import Server
from unrender_cli.core.usage import limit_of, read_usage
from unrender_cli.inputs.api_shapes import api_of
from unrender_cli.inputs.captures.open_replies import OpenReplies, add_server_and_time
from unrender_cli.inputs.kinds import ValueReader
from unrender_cli.inputs.pending import Pending

_BROKEN_OFF = ("abort", "error")  # Finish reasons of vLLM and SGLang, and of OpenRouter.
_RESPONSE = "responses"
_MESSAGE = "anthropic"
_CONTEXT_FULL = "model_context_window_exceeded"
_MAX_TOKENS_IN_CHUNK = 4  # llama.cpp sends all the tokens of one character in one chunk.


# OpenAI's chat and text completions, whole or streamed.


def read_openai(body: Object, replies: OpenReplies) -> None:
    for position, choice in enumerate(body["choices"]):
        if isinstance(choice, dict):
            _read_choice(body, choice, position, replies)
    if body.get("usage") and replies.is_one_exchange:  # The counts may come in a last chunk of their own.
        for pending in replies.open.values():
            pending.set_usage(_usage_of_choice(body, len(replies.open) > 1))
    if body.get("error"):  # OpenRouter sends it in a chunk.
        replies.fail(body)


def _usage_of_choice(body: Object, has_other_choices: bool) -> Usage:
    """The count of generated tokens is the sum over all choices, so it is left out if there are several."""
    usage = read_usage(body.get("usage"))
    return usage._replace(completion_tokens=None) if has_other_choices else usage


def _read_choice(body: Object, choice: Object, position: int, replies: OpenReplies) -> None:
    request_id, reason = text_at(body, "id"), choice.get("finish_reason")
    index = number if isinstance(number := choice.get("index"), int) else position
    message, delta, text = choice.get("message"), choice.get("delta"), text_at(choice, "text")
    key: Hashable = index if replies.is_one_exchange else (request_id, index)  # Some gateways give each chunk an id.
    if reason and key not in replies.open and not _has_output(choice):
        key = _key_of_last_chunk(key, index, replies)
    is_new = key not in replies.open
    has_ended = is_new and key in replies.just_ended
    if is_new and not _has_output(choice) and (has_ended or not (dig(delta, "role") or reason)):
        return  # The chunk with the token counts may have an empty choice.
    pending = replies.get(key, f"{request_id}/{index}" if request_id and index else request_id, body)
    if message or delta:
        pending.parse().add_openai(message or delta, is_delta=not message)
    elif text is not None:
        pending.add(text)
    if is_new and not (message or has_ended) and isinstance(delta, dict):
        _notice_late_start(pending, delta, replies)
    if stop_string := text_at(choice, "stop_reason") or text_at(choice, "matched_stop"):
        pending.set_stop_string(stop_string)
    if index == 0 and "__verbose" in body:
        add_details(pending, body["__verbose"])
        if not pending.pieces and (raw := text_at(body, "__verbose", "content")):
            pending.add(raw)
    if choice.get("error"):
        replies.fail(choice)
    elif (reason or message) and not body.get("error"):
        add_server_and_time(pending, body)
        pending.set_finish(reason)
        pending.set_usage(_usage_of_choice(body, len(body["choices"]) > 1 or len(replies.open) > 1 or index > 0))
        # Within one exchange the body's end is known, and some servers send a finish reason after each call.
        if not (replies.is_one_exchange and not message and pending.finish):
            replies.end(key, whole=reason not in _BROKEN_OFF)


def _key_of_last_chunk(key: Hashable, index: int, replies: OpenReplies) -> Hashable:
    """SGLang gives each choice its own id, but sends the last chunks of all choices under one id."""
    same_index = [other for other in replies.open if isinstance(other, tuple) and other[1] == index]
    return same_index[0] if len(same_index) == 1 and key not in replies.just_ended else key


def _has_output(choice: Any) -> bool:
    return bool(dig(choice, "message") or text_at(choice, "text")) or says_something(dig(choice, "delta"))


def says_something(delta: Any) -> bool:
    return isinstance(delta, dict) and any(value for name, value in delta.items() if name != "role")


def _notice_late_start(pending: Pending, first_delta: Object, replies: OpenReplies) -> None:
    """A stream opens with the role, and a call with its name. Only a few servers leave out the role."""
    if any(not (call.name or call.id) for call in pending.parse().calls.values()):
        replies.mark_late_start(pending)
    elif not first_delta.get("role"):
        is_sure = bool(pending.server.name) or not says_something(first_delta)
        if is_sure or pending.time:  # Chunks without a time were cut down by hand.
            replies.mark_late_start(pending, is_sure=is_sure)


def add_details(pending: Pending, details: Any) -> None:
    """Read the details that llama.cpp gives under `__verbose`, or at the top level of a reply of /completion."""
    pending.set_prompt(dig(details, "prompt"))
    pending.set_stop_string(text_at(details, "stopping_word") or None)


# OpenAI's Responses API. A stream's last event repeats the whole response.


def read_responses(event: Object, replies: OpenReplies) -> None:
    body, delta = event.get("response", event), text_at(event, "delta")
    match event.get("type"):
        case "response.created":
            replies.end(_RESPONSE, whole=False)
            replies.get(_RESPONSE, text_at(body, "id"), body)
        case "response.in_progress":
            replies.get(_RESPONSE, text_at(body, "id"), body)
        case "response.output_item.added" if dig(event, "item", "type") in CALL_ITEMS:
            replies.get_started(_RESPONSE).parse().add_block(event["item"])
        case "response.output_text.delta" | "response.refusal.delta":
            replies.get_started(_RESPONSE).parse().add_text(delta)
        case "response.reasoning_text.delta" | "response.reasoning_summary_text.delta" | "response.reasoning.delta":
            replies.get_started(_RESPONSE).parse().add_text(reasoning=delta)
        case "response.function_call_arguments.delta" | "response.custom_tool_call_input.delta":
            message, key = replies.get_started(_RESPONSE).parse(), text_at(event, "item_id")
            message.add_call(key if key in message.calls else next(reversed(message.calls), key), None, None, delta)
        case None | "response.completed" | "response.incomplete" | "response.failed":
            _end_response(body, replies)


def _end_response(body: Any, replies: OpenReplies) -> None:
    pending = replies.get(_RESPONSE, text_at(body, "id"), body)
    if output := list_at(body, "output"):
        pending.input_warnings.clear()  # This event repeats everything, so a late start has lost nothing.
        streamed, whole = pending.parse(), MessageBuilder()
        for position, item in enumerate(output):
            whole.add_block(item, str(position))
        # Ollama's last event leaves out the text that came before a call.
        whole.content, whole.reasoning = whole.content or streamed.content, whole.reasoning or streamed.reasoning
        pending.message = whole
        pending.has_unlogged_calls = any(map(_is_for_the_client, output))
    pending.set_tools(list_at(body, "tools") or None)
    pending.set_usage(read_usage(dig(body, "usage"))._replace(limit=limit_of(body)))
    pending.set_finish(dig(body, "incomplete_details", "reason") or dig(body, "status"))
    if dig(body, "error"):
        replies.fail(body)
    replies.end(_RESPONSE)


def _is_for_the_client(item: Any) -> bool:
    """Whether the client must run or approve this item, which a chat message has no place for."""
    return text_at(item, "type") == "mcp_approval_request" or text_at(item, "execution") == "client"


# Anthropic's Messages API. Blocks may overlap in a stream, so calls go by their index.


def read_anthropic(event: Object, replies: OpenReplies) -> None:
    index = str(event.get("index"))
    match event["type"]:
        case "message":
            _stop_message(_start_message(event, replies), event)
            replies.end(_MESSAGE)
        case "message_start":
            _start_message(event.get("message"), replies)
        case "content_block_start":
            pending = replies.get(_MESSAGE) if index == "0" else replies.get_started(_MESSAGE)
            _add_block(pending, index, event.get("content_block"))
        case "content_block_delta":
            pending, delta = replies.get_started(_MESSAGE), event.get("delta")
            message = pending.parse()
            message.add_text(text_at(delta, "text"), text_at(delta, "thinking"))
            # A tool that the server runs gets such deltas too. After a late start, any block may be a call.
            is_call = index in message.calls or pending.input_warnings
            if is_call and (fragment := text_at(delta, "partial_json")):
                message.add_call(index, None, None, fragment)
        case "message_delta" if dig(event, "delta", "stop_reason"):
            _stop_message(pending := replies.get_started(_MESSAGE), event.get("delta"))
            usage = read_usage(event.get("usage"))
            # Some servers repeat `input_tokens` here without the cached tokens.
            pending.set_usage(usage._replace(prompt_tokens=pending.usage.prompt_tokens or usage.prompt_tokens))
            replies.end(_MESSAGE)
        case "message_stop":
            replies.end(_MESSAGE)


def _start_message(body: Any, replies: OpenReplies) -> Pending:
    replies.end(_MESSAGE, whole=False)
    pending = replies.get(_MESSAGE, text_at(body, "id"), body)
    pending.set_usage(read_usage(dig(body, "usage")))
    for index, block in enumerate(list_at(body, "content")):
        _add_block(pending, str(index), block)
    return pending


def _add_block(pending: Pending, index: str, block: Any) -> None:
    if dig(block, "input") == {}:  # A stream opens a call with an empty input, and sends the real input later.
        block = block | {"input": None}
    pending.parse().add_block(block, index)


def _stop_message(pending: Pending, ending: Any) -> None:
    pending.set_finish(dig(ending, "stop_reason"))
    if dig(ending, "stop_reason") == _CONTEXT_FULL:
        pending.add_event(ServerEvent("context_full", f"stop_reason: {_CONTEXT_FULL}", pending.source))
    pending.set_stop_string(text_at(ending, "stop_sequence") or None)
    for position, call in enumerate(calls := pending.parse().calls.values(), 1):
        if not call.arguments and (pending.finish != "length" or position < len(calls)):
            call.arguments.append("{}")


# Ollama's /api/chat and /api/generate, and llama.cpp's /completion.


def read_ollama(body: Object, replies: OpenReplies) -> None:
    if body.get("done_reason") in ("load", "unload"):
        return
    pending = replies.get("ollama", body=body)
    if (text := text_at(body, "response")) is None:
        pending.parse().add_openai(body.get("message"))
    else:
        pending.add(text)
        pending.prompt = None  # The request's prompt is the user's text, before the template.
        if body.get("thinking") or body.get("tool_calls"):  # Ollama took these out of the text.
            pending.parse().add_openai(body)
            pending.fields_shown = ()
    if body["done"]:
        pending.set_finish(body.get("done_reason"))
        pending.set_usage(read_usage(body))
        replies.end("ollama")


def read_llamacpp(body: Object, replies: OpenReplies) -> None:
    key = ("llamacpp", str(body.get("index")))
    is_new = key not in replies.open
    pending = replies.get(key, body=body)
    is_chunk = not (body["stop"] and body["content"])
    if is_new and is_chunk and isinstance(count := body.get("tokens_predicted"), int) and count > _MAX_TOKENS_IN_CHUNK:
        replies.mark_late_start(pending)
    pending.add(body["content"])
    if body["stop"]:
        pending.set_model(model := text_at(body, "model"))
        pending.server = Server("llamacpp", model=model)
        pending.set_finish("length" if body.get("stopped_limit") else body.get("stop_type"))
        pending.set_usage(read_usage(body))
        add_details(pending, body)
        replies.end(key)


_READERS: dict[str, Callable[[Object, OpenReplies], None]] = {
    "openai": read_openai,
    "responses": read_responses,
    "anthropic": read_anthropic,
    "ollama": read_ollama,
    "llamacpp": read_llamacpp,
    "error": lambda body, replies: replies.fail(body),
}


def read_body(api: str, body: Object, replies: OpenReplies) -> None:
    """Read a response body or a stream event of the API that `api_of` gave."""
    replies.api, replies.is_streamed = (None, None) if api == "error" else (api, _is_streamed(body))
    _READERS[api](body, replies)


def _is_streamed(body: Object) -> bool | None:
    """The last event of some streams looks like a whole reply."""
    match body:
        case {"choices": [{"message": dict()}, *_]} | {"object": "response"} | {"type": "message"}:
            return False
        case {"choices": [{"delta": dict()}, *_]} | {"type": str()} | {"done": False} | {"stop": False}:
            return True
    return None


class Reader(ValueReader):
    """Reads bodies and events that come without their requests.

    With `waits_for_usage`, a stream that ends without token counts is held back until the next event or `release`.
    """

    def __init__(self, field: str | None = None, *, kind: str = "capture", waits_for_usage: bool = False) -> None:
        super().__init__(field)
        self._replies = OpenReplies(kind, None)
        self._waits_for_usage = waits_for_usage
        self._held: list[Generation] = []

    def take(self, value: Any, source: Source) -> Iterator[Generation]:
        if self._held:
            yield from (self.with_late_usage(generation, value) or generation for generation in self.release())
        if not (api := api_of(value)):
            raise ValueError("this is not a response body or a stream event of an API that unrender knows")
        self._replies.source = source
        read_body(api, value, self._replies)
        self._held = self._replies.take_ended()
        if self._held and not (self._waits_for_usage and _may_get_late_usage(self._held[-1])):
            yield from self.release()

    def release(self) -> list[Generation]:
        held, self._held = self._held, []
        return held

    def finish(self) -> list[Generation]:
        self._replies.end_all()
        return self.release() + self._replies.take_ended()

    def with_late_usage(self, generation: Generation, event: Any) -> Generation | None:
        """Add the token counts to the reply that has just ended. Gives None if `event` is not its usage chunk."""
        if not (dig(event, "usage") and _may_get_late_usage(generation) and api_of(event) == "openai"):
            return None
        if any(map(_has_output, event["choices"])) or not generation.id.startswith(text_at(event, "id") or ""):
            return None
        # If a request has several choices, at most one of the last two that ended has the index 0.
        has_other_choices = any(isinstance(key, tuple) and key[1] for key in list(self._replies.just_ended)[-2:])
        return generation._replace(usage=_usage_of_choice(event, has_other_choices))


def _may_get_late_usage(generation: Generation) -> bool:
    is_streamed = generation.request.is_streamed or (generation.text and generation.text.chunks)
    return bool(is_streamed and generation.finish) and generation.request.api == "openai" and not any(generation.usage)
