"""Reads what a client asked for, and writes that request again for the server under test."""

from enum import StrEnum
from typing import NamedTuple

from unrender.message import Call, Message
from unrender_cli.core.lookup import Object, dig, list_at, load_table, text_at

_KEYS = load_table(__file__, "request_keys.toml")
_FILLER = "x"  # Replaces each text of the history. Parsers read the roles and the calls, not the words.


class Api(StrEnum):
    CHAT = "/v1/chat/completions"
    RESPONSES = "/v1/responses"
    ANTHROPIC = "/v1/messages"
    OLLAMA = "/api/chat"

    @property
    def limit_key(self) -> str:
        return "max_output_tokens" if self is Api.RESPONSES else "max_tokens"


class ClientRequest(NamedTuple):
    """The parts of a request that can change a parse."""

    api: Api | None  # None if the request fits both OpenAI's chat API and Ollama's.
    options: Object  # In the spelling of `api`.
    history: tuple[Object, ...] = ()  # The chat messages from the first assistant message on, without their words.
    omitted: tuple[str, ...] = ()  # What cannot be sent.

    @classmethod
    def read(cls, body: Object | None) -> "ClientRequest":
        if not body:
            return cls(None, {})
        with_values = (key for key, value in body.items() if value not in (None, [], {}))
        given = [key for key in with_values if key not in _KEYS["unused"]]
        options = {key: body[key] for key in given if key in _KEYS["sent"] or key in _KEYS["thinking"]}
        omitted = [f"`{key}`" for key in given if key not in options]
        history = _outline(body)
        while history and history[-1]["role"] == "assistant":
            history.pop()
            omitted.append("the assistant message that the reply continues")
        return cls(_api_of(body), options, tuple(history), tuple(dict.fromkeys(omitted)))

    @property
    def has_thinking_switch(self) -> bool:
        return any(key in self.options for key in _KEYS["thinking"])

    @property
    def thinking(self) -> bool | None:
        """Whether the request switches thinking on or off, in any API's spelling."""
        options, switches = self.options, self.options.get("chat_template_kwargs")
        values = (dig(switches, "enable_thinking"), dig(switches, "thinking"), options.get("think"))
        words = (options.get("reasoning_effort"), dig(options, "reasoning", "effort"), dig(options, "thinking", "type"))
        value = next((each for each in (*values, *words) if each is not None), None)
        return None if value is None else value not in (False, "none", "disabled")

    def without(self, *keys: str) -> "ClientRequest":
        return self._replace(options={key: value for key, value in self.options.items() if key not in keys})

    def to_body(self) -> Object | None:
        """Write a small request from which `read` gives these same parts. Return None if there is nothing to keep."""
        if not (self.api or self.options or self.history):
            return None
        keys_of_api: dict[Api | None, Object] = {
            Api.CHAT: {"temperature": 0},
            Api.ANTHROPIC: {"system": _FILLER},
            Api.OLLAMA: {"options": {}},
        }
        body = conversation(self.api or Api.CHAT, _FILLER, self.history) | self.options
        return body if _api_of(body) is self.api else body | keys_of_api.get(self.api, {})


def _api_of(body: Object) -> Api | None:
    if dig(body, "tools", 0, "input_schema") or text_at(body, "tool_choice", "type") in ("auto", "any", "tool"):
        return Api.ANTHROPIC
    return next((Api[name.upper()] for name, keys in _KEYS["api"].items() if not body.keys().isdisjoint(keys)), None)


def _outline(body: Object) -> list[Object]:
    """List the messages from the first assistant message on, with a filler in place of their words."""
    if len(list_at(body, "messages") or list_at(body, "input")) < 2:
        return []
    from unrender_cli.inputs.transcripts.requests import messages_of

    outline: list[Object] = []
    unanswered: list[str] = []
    for number, message in enumerate(messages_of(body)):
        if message["role"] == "assistant":
            given = enumerate(Message.read(message).calls)
            calls = tuple(Call(call.name, "{}", call.id or f"{number:05}{place:04}") for place, call in given)
            outline.append(Message("" if calls else _FILLER, calls=calls).to_openai())
            unanswered = [call.id for call in reversed(calls)]
        elif message["role"] == "tool" and unanswered:
            outline.append({"role": "tool", "tool_call_id": unanswered.pop(), "content": _FILLER})
        elif message["role"] == "user" and outline:
            outline.append({"role": "user", "content": _FILLER})
    return outline


def conversation(api: Api, question: str, history: tuple[Object, ...] = ()) -> Object:
    """Write the request's messages: a user's question, and then the history."""
    messages = [{"role": "user", "content": question}, *history]
    items = [item for message in messages for item in _items(api, message)]
    return {"input" if api is Api.RESPONSES else "messages": items}


def _items(api: Api, message: Object) -> list[Object]:
    calls, answered = Message.read(message).calls, message.get("tool_call_id")
    match api:
        case Api.RESPONSES if calls:
            return [{"type": "function_call", "call_id": c.id, "name": c.name, "arguments": "{}"} for c in calls]
        case Api.RESPONSES if answered:
            return [{"type": "function_call_output", "call_id": answered, "output": _FILLER}]
        case Api.RESPONSES:
            return [{"type": "message", **message}]
        case Api.ANTHROPIC if calls:
            uses = [{"type": "tool_use", "id": call.id, "name": call.name, "input": {}} for call in calls]
            return [{"role": "assistant", "content": uses}]
        case Api.ANTHROPIC if answered:
            return [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": answered, "content": _FILLER}]}]
        case Api.OLLAMA if calls:
            listed = [{"id": call.id, "function": {"name": call.name, "arguments": {}}} for call in calls]
            return [message | {"tool_calls": listed}]
    return [message]


def offer(api: Api, tools: list[Object]) -> Object:
    """Write the request's `tools`, given in the shape of the chat API."""
    functions = [tool["function"] for tool in tools]
    if api is Api.RESPONSES:
        tools = [{"type": "function", "strict": False, **function} for function in functions]
    elif api is Api.ANTHROPIC:
        tools = [{"name": function["name"], "input_schema": function["parameters"]} for function in functions]
    return {"tools": tools} if tools else {}


def thinking_switch(api: Api, is_on: bool) -> Object:
    """Write the API's own switch for thinking."""
    effort = "high" if is_on else "none"
    switches: dict[Api, Object] = {
        Api.CHAT: {"reasoning_effort": effort},
        Api.RESPONSES: {"reasoning": {"effort": effort}},
        Api.ANTHROPIC: {"thinking": {"type": "enabled", "budget_tokens": 32_000} if is_on else {"type": "disabled"}},
        Api.OLLAMA: {"think": is_on},
    }
    return switches[api]
