"""An assistant's message and its tool calls. Dictionaries in OpenAI's shape are only for `Result` and for output."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from unrender.text.json_text import dumps, loads

_OWN_KEYS = frozenset(("role", "content", "reasoning_content", "tool_calls"))


class Call(NamedTuple):
    name: str
    arguments: str = "{}"  # JSON text as it was sent, so it may be empty or invalid.
    id: str = ""

    @classmethod
    def read(cls, call: Mapping[str, Any]) -> "Call":
        """Read a call with or without OpenAI's `function` wrapper. Its arguments may be text or an object."""
        function = call.get("function") or call
        return cls(_text(function.get("name")), _text(function.get("arguments")), _text(call.get("id")))

    @classmethod
    def of(cls, name: str, arguments: object, id: str = "") -> "Call":
        """Make a call from arguments that are decoded."""
        return cls(name, dumps(arguments), id)

    def decode_arguments(self) -> Any:
        """Decode the arguments, so that numbers keep their digits. Raises ValueError if they are not JSON."""
        return loads(self.arguments_json)

    @property
    def arguments_json(self) -> str:
        """The arguments, with `{}` for the empty text that some servers send when there are none."""
        return self.arguments or "{}"

    def to_openai(self) -> dict[str, Any]:
        call = {"type": "function", "function": {"name": self.name, "arguments": self.arguments}}
        return {"id": self.id, **call} if self.id else call

    def __str__(self) -> str:
        return f"{self.name}({self.arguments_json})"


class Message(NamedTuple):
    content: str | None = None
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    extra: Mapping[str, Any] = {}  # Other keys, such as `annotations`. Never changed in place.

    @classmethod
    def read(cls, message: Mapping[str, Any]) -> "Message":
        """Read a message in OpenAI's shape."""
        content = message.get("content")
        return cls(
            None if content is None else _text(content),
            _text(message.get("reasoning_content")),
            tuple(map(Call.read, message.get("tool_calls") or ())),
            {} if _OWN_KEYS.issuperset(message) else {key: message[key] for key in message if key not in _OWN_KEYS},
        )

    def to_openai(self) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": self.content}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.calls:
            message["tool_calls"] = [call.to_openai() for call in self.calls]
        message.update(self.extra)
        return message


def _text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else dumps(value)
