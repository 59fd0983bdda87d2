"""The messages and the tools with which a template is probed."""

from typing import Any, NamedTuple

from unrender.message import Call, Message
from unrender.writing.schemas import schema_of

# Words that no template contains, so that they are easy to find in what it writes.
THOUGHT, ANSWER = "ZqThought", "ZqAnswer"
NAMES, IDS, KEYS = ("zq_tool_a", "zq_tool_b"), ("ZqCallId7", "ZqCallId8"), ("zq_key_a", "zq_key_b")
TEXT, NUMBER = "ZqValue", 73519

AWKWARD_NAME = "edit.file-2"
AWKWARD = {
    "text": "  if (a < b && c) { say(\"é 海\", '\\d'); }\n\n\tdone, [x] = 1",
    "digits": "007",
    "count": -12,
    "ratio": 0.5,
    "flag": False,
    "items": ["a, b", "3"],
    "table": {"rows": [1, 2], "note": "x: y"},
}
_NESTED = {
    "text": "\nline\n",
    "digits": "",
    "table": {"rows": [{"name": "a"}, {"name": None}], "note": "it's }"},
    "flag": True,
}
# For `lint`, which tries one value at a time. No value has a marker, since no format can express that.
SINGLE_VALUES: list[Any] = [
    'say "hi"',
    "it's",
    "C:\\new\\table",
    "one\ntwo",
    "  indented ",
    "a < b && c",
    "Tromsø 海",
    "",
    "007",
    0,
    -1.5,
    False,
    None,
    ["a, b", "it's"],
    {"rows": [1, None], "note": "x: y"},
]

PLAIN_CALLS, AWKWARD_VALUES, NESTED_VALUES = "calls", "awkward values", "nested values"


class Sample(NamedTuple):
    """A probe message and the text that it was written as."""

    subject: str
    message: Message
    text: str

    @property
    def is_complete(self) -> bool:
        """Whether the text has the content, the reasoning and the name of each call."""
        parts = (self.message.content or "", self.message.reasoning, *(call.name for call in self.message.calls))
        return all(part in self.text for part in parts)


def probe_messages(max_calls: int) -> dict[str, Message]:
    """List by subject the messages on which a derived spec or an exported template is verified."""
    thought, answer = "Is 1 < 2?\nSo it [seems].", 'It is: {"name": "yes"} {1}.\n\n- More (soon).'
    messages = {"an answer": Message(answer), "reasoning": Message(answer, thought)}
    plain = tuple(Call.of(name, {KEYS[0]: "42"}, id) for name, id in zip(NAMES[:max_calls], IDS, strict=False))
    if not plain:
        return messages
    return messages | {
        PLAIN_CALLS: Message(calls=plain),
        AWKWARD_VALUES: Message(calls=(Call.of(AWKWARD_NAME, AWKWARD, IDS[0]), *plain[1:])),
        NESTED_VALUES: Message(calls=(Call.of(AWKWARD_NAME, _NESTED, IDS[0]),)),
        "a call without arguments": Message(calls=(Call(NAMES[0], "{}", IDS[0]),)),
        "an answer with calls": Message(answer, calls=plain[:1]),
        "reasoning with calls": Message(reasoning=thought, calls=plain),
    }


def probe_calls(count: int = 1, value: object = TEXT) -> tuple[Call, ...]:
    """Make calls that have `value` under each of the two keys."""
    return tuple(Call.of(name, dict.fromkeys(KEYS, value), id) for name, id in zip(NAMES[:count], IDS, strict=False))


def described_schema(value: object) -> dict[str, Any]:
    """Make a schema for the value, with the optional keys that some templates fail without."""
    schema = {"type": schema_of([value])["type"], "description": "A value."}
    if isinstance(value, list):
        schema["items"] = described_schema(value[0])
    if isinstance(value, dict):
        schema |= {"properties": {key: described_schema(item) for key, item in value.items()}, "required": []}
    return schema


TOOLS = [
    {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": described_schema(values)}}
    for name, values in [*((name, dict.fromkeys(KEYS, TEXT)) for name in NAMES), (AWKWARD_NAME, AWKWARD)]
]
