"""Input files other than logs. Each function writes a number of requests, and `exchanges` says what they hold."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import unrender

from . import texts
from .texts import TOOLS, JsonObject

QUESTION = "The weekly report is empty again. Can you find out why, and fix it?"
PROMPT = f"<|im_start|>user\n{QUESTION}<|im_end|>\n<|im_start|>assistant\n"
REQUEST = {"model": "coder-7b", "messages": [{"role": "user", "content": QUESTION}], "tools": TOOLS}

_DISTINCT = 1000  # Later requests repeat the earlier ones' messages, which saves time in writing the files.


class Exchange(NamedTuple):
    number: int
    format: str
    message: JsonObject
    text: str
    tokens: list[str]

    @property
    def id(self) -> str:
        return f"chatcmpl-{self.number}"

    def deltas(self) -> list[list[JsonObject]]:
        """What a server would stream after each token, and at the end."""
        parser = unrender.Parser(self.format, tools=TOOLS)
        released = [*map(parser.feed, self.tokens), parser.finish()]
        return [list(filter(None, map(unrender.to_delta, events))) for events in released]


def exchanges(count: int, formats: Sequence[str] = ("hermes",), *, varied: bool = False) -> Iterator[Exchange]:
    """Messages of 300 bytes, in each format in turn. If they are `varied`, one in three has 2 KB."""
    for number in range(count):
        format = formats[number % len(formats)]
        yield Exchange(number, format, *_reply(format, number % _DISTINCT, varied and number % 3 == 2))


@cache
def _reply(format: str, seed: int, is_long: bool) -> tuple[JsonObject, str, list[str]]:
    message = texts.medium_message(seed) if is_long else texts.short_message(seed)
    text = texts.generation(format, message)
    return message, text, texts.tokens(format, text)


def dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def completion(exchange: Exchange) -> dict[str, Any]:
    choice = {"finish_reason": "tool_calls", "index": 0, "message": exchange.message}
    return {"choices": [choice], "id": exchange.id, "model": "coder-7b", "object": "chat.completion"}


def chat_chunk(exchange: Exchange, delta: JsonObject, finish: str | None = None) -> str:
    choice = {"finish_reason": finish, "index": 0, "delta": delta}
    facts = {"created": 1772460309, "id": exchange.id, "model": "coder-7b", "object": "chat.completion.chunk"}
    return f"data: {dump({'choices': [choice], **facts})}\n\n"


def records(count: int, formats: Sequence[str] = texts.FORMATS, *, named: bool = False) -> Iterator[str]:
    for exchange in exchanges(count, formats):
        format = {"format": exchange.format} if named else {}
        yield dump({"id": exchange.id, "raw": exchange.text, "tools": TOOLS, **format}) + "\n"


def saved_records(count: int) -> Iterator[str]:
    """Records with a server's parse, which lost the call of one in ten."""
    for exchange in exchanges(count, texts.FORMATS):
        served = exchange.message if exchange.number % 10 else exchange.message | {"tool_calls": []}
        yield dump({"id": exchange.id, "raw": exchange.text, "tools": TOOLS, "server_message": served}) + "\n"


def counted_records(count: int) -> Iterator[str]:
    """One record whose request has `count` long messages, of which the server counted too few tokens."""
    turns = [{"role": "user", "content": texts.prose(500, n % _DISTINCT)} for n in range(count)]
    request, usage = REQUEST | {"messages": turns}, {"prompt_tokens": 100, "completion_tokens": 3}
    yield dump({"raw": "It is empty.", "request": request, "usage": usage}) + "\n"


def many_tools(count: int) -> Iterator[str]:
    """Two hundred records that each offer `count` tools."""
    extra = [texts.tool(f"get_{n}", texts.prose(60, n), key="string", page="integer") for n in range(count - 1)]
    for exchange in exchanges(200, texts.FORMATS):
        yield dump({"raw": exchange.text, "tools": [*extra, TOOLS[0]]}) + "\n"


def messages(count: int) -> Iterator[str]:
    return (dump(exchange.message) + "\n" for exchange in exchanges(count))


def dataset(count: int) -> Iterator[str]:
    yield json.dumps([{"question": QUESTION, "completion": exchange.text} for exchange in exchanges(count)], indent=2)


def bodies(count: int) -> Iterator[str]:
    return (dump(completion(exchange)) + "\n" for exchange in exchanges(count))


def batch(count: int) -> Iterator[str]:
    for exchange in exchanges(count):
        yield dump({"custom_id": exchange.id, "response": {"body": completion(exchange)}, "error": None}) + "\n"


def har(count: int) -> Iterator[str]:
    request = {"url": "http://localhost:8000/v1/chat/completions", "postData": {"text": dump(REQUEST)}}
    contents = ({"content": {"text": dump(completion(exchange))}} for exchange in exchanges(count))
    yield json.dumps({"log": {"entries": [{"request": request, "response": each} for each in contents]}}, indent=2)


def event_streams(count: int) -> Iterator[str]:
    for exchange in exchanges(count):
        yield from (chat_chunk(exchange, delta) for deltas in exchange.deltas() for delta in deltas)
        yield chat_chunk(exchange, {}, "tool_calls") + "data: [DONE]\n\n"


def source_file(size: int) -> Iterator[str]:
    """One plain generation that writes `size` characters of code."""
    yield texts.generation("hermes", texts.file_message(texts.code(size)))


def literal(size: int) -> Iterator[str]:
    return map(repr, source_file(size))


def broken_call(size: int) -> Iterator[str]:
    """The same, cut off inside the code."""
    return (text[:-100] for text in source_file(size))


def chat_template(branches: int) -> Iterator[str]:
    """A ChatML template that has a branch for each of many other roles."""
    yield "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}"
    yield from (
        f"{{% if m.role == 'role{n}' %}}Speaker {n}: {{{{ m.name | trim }}}}{{% endif %}}" for n in range(branches)
    )
    yield '{% for c in m.tool_calls or [] %}<tool_call>{"name": "{{ c.function.name }}", "arguments": '
    yield "{{ c.function.arguments | tojson }}}</tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    yield "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
