"""A message as any client library holds it, in OpenAI's shape. Members are told by their names, however spelled."""

import re
from collections.abc import Iterator
from typing import Any

from unrender.text.json_text import dumps
from unrender_cli.core.lookup import Object
from unrender_cli.inputs.pasted.literals import is_partial

# Names are in lower case, and without `_`, `-` and the like.
TEXTS = ("content", "textcontent", "parts", "blocks", "contents", "items", "text", "textdelta", "contentdelta")
REASONING = ("reasoningcontent", "reasoning", "reasoningtext", "thinking", "thought", "reasoningdetails")
CALLS = ("toolcalls", "toolexecutionrequests", "functioncalls", "functioncall", "toolcall")
ARGUMENTS = ("arguments", "args", "input", "parameters", "toolkwargs", "toolargs", "fnarguments", "functionarguments")
_NAMES = ("name", "toolname", "functionname", "fnname", "function")
_IDS = ("callid", "toolcallid", "tooluseid", "id")
_EXTRAS = ("additionalkwargs", "providerspecificfields", "responsemetadata", "generationinfo", "metadata")

_ASSISTANTS = ("assistant", "ai", "model", "aimessagechunk", "chatbot")
_OTHERS = ("user", "human", "system", "developer", "tool", "ipython")
_ASSISTANT_CLASS = re.compile(r"(?i:ai|assistant)(?:Chat)?Message|CompletionMessage$|Delta$|ModelResponse$")
_OTHER_CLASS = re.compile(r"(?:Human|User|System|Developer|Tool)(?:Chat)?(?:Message|Prompt|Return|Result)|ModelRequest")
_CALL_KIND = re.compile(r"(?:tool|function)(?:call|use|executionrequest|invocation)(?!.*(?:output|result|response))")
_NO_LETTER = str.maketrans("", "", "_-@$ ")


class Members(dict[str, Any]):
    """An object's members by their folded names, with those that libraries tuck away in a member for extras."""

    def __init__(self, node: Any) -> None:
        if isinstance(node, dict):
            super().__init__({folded(key): value for key, value in node.items()})
        self.name: str = getattr(node, "name", "")
        self.extras = {
            folded(key): value
            for extra in reversed(_EXTRAS)
            if isinstance(self.get(extra), dict)
            for key, value in self[extra].items()
        }

    def first(self, names: tuple[str, ...], kind: Any = object) -> Any:
        """The first of these members that is of this type and not empty."""
        values = (members.get(name) for members in (self, self.extras) for name in names)
        return next((value for value in values if value and isinstance(value, kind)), None)

    def word(self, *names: str) -> str:
        """The value of an enum, without its class."""
        return (self.first(names, str) or "").rpartition(".")[2].rpartition(":")[2].lower()

    @property
    def kind(self) -> str:
        return folded(self.word("type", "partkind", "blocktype", "kind") + self.name)

    @property
    def is_assistants(self) -> bool:
        return self.word("role", "messagetype", "type") in _ASSISTANTS or bool(_ASSISTANT_CLASS.search(self.name))

    @property
    def is_others(self) -> bool:
        role = self.word("role", "messagetype", "type")
        return (role in _OTHERS and not self.keys().isdisjoint(TEXTS)) or bool(_OTHER_CLASS.match(self.name))

    @property
    def is_fragment(self) -> bool:
        """Whether it is a piece of a streamed call. Only the first piece has the name."""
        return "delta" in self.kind and isinstance(self.get("index"), int) and isinstance(self.get("function"), dict)

    @property
    def is_part(self) -> bool:
        """Whether it is a text, a thought or a call that says so itself."""
        if _CALL_KIND.search(self.kind) or ("function" in self and "id" in self):
            return bool(_call(self)["function"]["name"]) or self.is_fragment
        return bool(re.search("text|think|reason|outputmessage", self.kind) and self.keys() & {*TEXTS, *REASONING})


def folded(name: str) -> str:
    return name.translate(_NO_LETTER).lower()


def message_of(members: Members) -> Object:
    """With only the keys that it has something for."""
    body = members.first(TEXTS, str | list)
    parts = list(_parts(body if isinstance(body, list) else [body]))
    thought = members.first(REASONING, str | list)
    if isinstance(thought, list):
        thought = "".join(value for field, value in _parts(thought) if field != "tool_calls")
    message = {
        "content": "".join(value for field, value in parts if field == "content"),
        "reasoning_content": thought or "".join(value for field, value in parts if field == "reasoning_content"),
        "tool_calls": _listed_calls(members) or [value for field, value in parts if field == "tool_calls"],
    }
    message |= {key: plain(members.first((key,), list | dict)) for key in ("annotations", "audio", "images")}
    return {key: value for key, value in message.items() if value}


def _listed_calls(members: Members) -> list[Object]:
    """LangChain lists each call up to three times. The list nearest to what the server sent is the best."""
    lists: list[Any] = [
        members.get("toolcallchunks"),
        members.extras.get("toolcalls"),
        members.first(CALLS, list | dict),
    ]
    lists = [calls for calls in lists if calls and isinstance(calls, list | dict)]
    calls: Any = next((calls for calls in lists if not is_partial(calls)), lists[-1] if lists else [])
    if isinstance(calls, dict):  # One call, or calls by their ids.
        calls = list(calls.values()) if all(isinstance(call, dict) for call in calls.values()) else [calls]
    if len(lists) < 2:
        calls = [*calls, *(members.first(("invalidtoolcalls",), list) or ())]
    return [_call(Members(call)) for call in calls if call and isinstance(call, dict)]


def _parts(parts: list[Any]) -> Iterator[tuple[str, Any]]:
    for part in parts:
        members = Members(part)
        inner = members.first(("functioncall", "tooluse", "toolcall", "toolrequest", "toolinvocation"), dict)
        text = part if isinstance(part, str) else members.first((*TEXTS, *REASONING, "summary", "delta"), str | list)
        is_thought = re.search("think|reason", members.kind) or members.get("thought") is True
        if inner or _CALL_KIND.search(members.kind) or "function" in members or members.keys() >= {"name", "arguments"}:
            yield "tool_calls", _call(Members(inner or part))
        elif text and not re.search("result|return|calloutput", members.kind):
            for field, value in _parts(text) if isinstance(text, list) else [("content", text)]:
                yield "reasoning_content" if is_thought and field == "content" else field, value


def _call(call: Members) -> Object:
    function = Members(call["function"]) if isinstance(call.get("function"), dict) else call
    arguments = next((function[name] for name in ARGUMENTS if name in function), None)
    known = {"id": call.first(_IDS, str), "index": call.get("index")}
    return {key: value for key, value in known.items() if value is not None} | {
        "type": "function",
        "function": {"name": function.first(_NAMES, str), "arguments": plain(arguments, "arguments")},
    }


def plain(value: Any, key: str = "") -> Any:
    """A printed value as JSON has it. Arguments that lack a part stay unclosed, so that they pass for no whole call."""
    if key in ("arguments", "input") and isinstance(value, dict) and is_partial(value):
        return dumps(plain(value)).removesuffix("}")
    if isinstance(value, dict):
        return {name: plain(member, name) for name, member in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, str) else value
