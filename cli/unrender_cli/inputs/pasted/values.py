"""Finds the replies, requests and errors in a printed value, by their shape and whichever library printed them."""

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from unrender.text.json_text import dumps
from unrender_cli.core.generation import Generation, ServerEvent
from unrender_cli.core.lookup import Object, text_at
from unrender_cli.inputs.api_shapes import api_of
from unrender_cli.inputs.pasted.literals import Cut, Node, is_partial
from unrender_cli.inputs.pasted.marked import is_reply


class PartKind(StrEnum):
    """What a part of a paste is. `unrender detect` shows the value."""

    GENERATION = "a generation"
    QUOTATION = "a quotation"
    SKETCH = "a sketch"  # The form of a call, with placeholders.
    STRING = "a string"
    OBJECT = "a printed object"
    FIELDS = "printed fields"
    ERROR = "an error"
    LOG = "a log"
    TERMINAL = "a terminal's copy"
    CHAT_REPLY = "a reply in a chat"
    PROMPTS = "prompts"
    PROSE = "prose"
    CODE = "code"
    TEMPLATE = "a template"
    BLOCK = "no evidence"


BARE_TEXTS = (PartKind.GENERATION, PartKind.QUOTATION, PartKind.SKETCH)  # They are not inside a value or an error.
TEXT_USES = frozenset(("string", "content"))


class Value(NamedTuple):
    """A part of a printed value, with its use.

    `body` is a response body or a stream event, and `history` is a body made from an earlier turn. `content` is a text
    that a client got as a reply's content, and `string` is any other text.
    """

    use: Literal["body", "history", "request", "tools", "error", "string", "content"]
    value: Any
    is_elided: bool = False

    @property
    def is_text(self) -> bool:
        return self.use in TEXT_USES


Evidence = Value | Generation | ServerEvent


class Match(NamedTuple):
    """The place in a span where evidence was found."""

    start: int
    end: int
    kind: PartKind
    evidence: Sequence[Evidence]


# The names that libraries use for each field, as `folded` writes them.
_TEXTS = ("content", "textcontent", "parts", "blocks", "contents", "items", "text", "textdelta", "contentdelta")
_REASONING = ("reasoningcontent", "reasoning", "reasoningtext", "thinking", "thought", "reasoningdetails")
_CALLS = ("toolcalls", "toolexecutionrequests", "functioncalls", "functioncall", "toolcall")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "toolkwargs", "toolargs", "fnarguments", "functionarguments")
_NAMES = ("name", "toolname", "functionname", "fnname", "function")
_IDS = ("callid", "toolcallid", "tooluseid", "id")
_EXTRAS = ("additionalkwargs", "providerspecificfields", "responsemetadata", "generationinfo", "metadata")

_ASSISTANT_ROLES = ("assistant", "ai", "model", "aimessagechunk", "chatbot")
_OTHER_ROLES = ("user", "human", "system", "developer", "tool", "ipython")
_ASSISTANT_CLASS = re.compile(r"(?i:ai|assistant)(?:Chat)?Message|CompletionMessage$|Delta$|ModelResponse$")
_OTHER_CLASS = re.compile(r"(?:Human|User|System|Developer|Tool)(?:Chat)?(?:Message|Prompt|Return|Result)|ModelRequest")
_CALL_KIND = re.compile(r"(?:tool|function)(?:call|use|executionrequest|invocation)(?!.*(?:output|result|response))")
_WITHOUT_SEPARATORS = str.maketrans("", "", "_-@$ ")


class Members(dict[str, Any]):
    """An object's members by their folded names, including those that a library keeps under a key for extras."""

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
        """Give the first of these members that has this type and is not empty."""
        for members in (self, self.extras):
            for name in names:
                if (value := members.get(name)) and isinstance(value, kind):
                    return value
        return None

    def word(self, *names: str) -> str:
        """Give the value of an enum in lower case, without its class."""
        return (self.first(names, str) or "").rpartition(".")[2].rpartition(":")[2].lower()

    @property
    def kind(self) -> str:
        return folded(self.word("type", "partkind", "blocktype", "kind") + self.name)

    @property
    def is_from_assistant(self) -> bool:
        return self.word("role", "messagetype", "type") in _ASSISTANT_ROLES or bool(_ASSISTANT_CLASS.search(self.name))

    @property
    def is_from_other_role(self) -> bool:
        role = self.word("role", "messagetype", "type")
        return (role in _OTHER_ROLES and not self.keys().isdisjoint(_TEXTS)) or bool(_OTHER_CLASS.match(self.name))

    @property
    def is_part(self) -> bool:
        """Whether the object is marked as a text, a thought or a call."""
        if _CALL_KIND.search(self.kind) or ("function" in self and "id" in self):
            # Only the first piece of a streamed call has the name.
            is_piece = "delta" in self.kind and isinstance(self.get("index"), int) and self.function is not self
            return bool(self.function.first(_NAMES, str)) or is_piece
        return bool(re.search("text|think|reason|outputmessage", self.kind) and self.keys() & {*_TEXTS, *_REASONING})

    @property
    def function(self) -> "Members":
        """The object that has the name of a call or a tool. OpenAI's shape puts it under `function`."""
        return Members(self["function"]) if isinstance(self.get("function"), dict) else self


def folded(name: str) -> str:
    """Make `toolCalls`, `tool_calls` and `@tool-calls` the same name."""
    return name.translate(_WITHOUT_SEPARATORS).lower()


def _message_of(members: Members) -> Object:
    """Build a message with OpenAI's keys."""
    body = members.first(_TEXTS, str | list)
    parts = list(_parts(body if isinstance(body, list) else [body]))
    thought = members.first(_REASONING, str | list)
    if isinstance(thought, list):
        thought = "".join(value for field, value in _parts(thought) if field != "tool_calls")
    return {
        "role": "assistant",
        "content": "".join(value for field, value in parts if field == "content") or None,
        "reasoning_content": thought or "".join(value for field, value in parts if field == "reasoning_content"),
        "tool_calls": _listed_calls(members) or [value for field, value in parts if field == "tool_calls"],
        **{key: members.first((key,), list | dict) for key in ("annotations", "audio", "images")},
    }


def _listed_calls(members: Members) -> list[Object]:
    """Read the calls. LangChain lists each call up to three times: take the list nearest to what the server sent."""
    places = members.get("toolcallchunks"), members.extras.get("toolcalls"), members.first(_CALLS, list | dict)
    lists = [calls for calls in places if calls and isinstance(calls, list | dict)]
    calls: Any = next((calls for calls in lists if not is_partial(calls)), lists[-1] if lists else [])
    if isinstance(calls, dict):  # One call, or calls by their ids.
        calls = list(calls.values()) if all(isinstance(call, dict) for call in calls.values()) else [calls]
    if len(lists) < 2:
        calls = [*calls, *(members.first(("invalidtoolcalls",), list) or ())]
    return [_call(Members(call)) for call in calls if call and isinstance(call, dict)]


def _parts(parts: list[Any]) -> Iterator[tuple[str, Any]]:
    """Yield each text, thought and call, with the key of the message that it belongs under."""
    for part in parts:
        members = Members(part)
        inner = members.first(("functioncall", "tooluse", "toolcall", "toolrequest", "toolinvocation"), dict)
        text = part if isinstance(part, str) else members.first((*_TEXTS, *_REASONING, "summary", "delta"), str | list)
        is_thought = re.search("think|reason", members.kind) or members.get("thought") is True
        if inner or _CALL_KIND.search(members.kind) or "function" in members or members.keys() >= {"name", "arguments"}:
            yield "tool_calls", _call(Members(inner or part))
        elif text and not re.search("result|return|calloutput", members.kind):
            for field, value in _parts(text) if isinstance(text, list) else [("content", text)]:
                yield "reasoning_content" if is_thought and field == "content" else field, value


def _call(call: Members) -> Object:
    function = call.function
    name, arguments = function.first(_NAMES, str), next((function[key] for key in _ARGUMENTS if key in function), None)
    return {"id": call.first(_IDS, str), "index": call.get("index"), "name": name, "arguments": arguments}


def plain(value: Any, key: str = "") -> Any:
    """Convert a printed value to JSON. Arguments with a gap stay unclosed, so the call is not taken as complete."""
    if key in ("arguments", "input") and isinstance(value, dict) and is_partial(value):
        return dumps(plain(value)).removesuffix("}")
    if isinstance(value, dict):
        return {name: plain(member, name) for name, member in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, str) else value


_FINISH = ("finishreason", "donereason", "stopreason")
_MODEL = ("model", "modelname", "modelid", "modelversion")
_ONLY_IN_REPLIES = (*_FINISH, "usage", "usagemetadata", "reasoningcontent", "additionalkwargs", "responsemetadata")
_NOT_GENERATED = re.compile(r"prompt|template|system|description|instruction|grammar|stop|schema|^input|token$|regex")
_OUTPUT_KEYS = frozenset(
    (*_TEXTS, *_REASONING, *_CALLS, "arguments", "response", "delta", "partialjson", "generatedtext")
)


def values_in(value: Any, key: str = "", facts: Object | None = None) -> Iterator[Value]:
    """Find the useful parts of a value. `facts` has the model and the finish reason from the outer objects."""
    if isinstance(value, str):
        if value and not _NOT_GENERATED.search(key):
            yield Value("content" if key == "content" else "string", value, isinstance(value, Cut))
    elif isinstance(value, list):
        yield from _in_list(value, key, facts or {})
    elif isinstance(value, dict):
        yield from _in_object(value, key, facts or {})


def _in_list(items: list[Any], key: str, facts: Object) -> Iterator[Value]:
    listed = [Members(item) for item in items if isinstance(item, dict)]
    if listed and all(map(_is_tool, listed)):
        yield Value("tools", plain(items), is_partial(items))
    elif any(members.is_from_other_role for members in listed):
        yield from _in_conversation(items)
    elif listed and all(members.is_part and "delta" not in members.kind for members in listed) and _are_printed(listed):
        yield _reply_of_parts(items, facts)
    elif len(items) > 3 and all(isinstance(item, str) and len(item) < 30 for item in items):
        yield from values_in("".join(items), key)  # Tokens.
    else:
        for item in items:
            yield from values_in(item, key, facts)


def _are_printed(parts: list[Members]) -> bool:
    """Whether a library printed these parts. A model may write similar objects, but without a class or an id."""
    return any(members.name or members.keys() & {"id", "toolcallid", "callid"} for members in parts)


def _in_conversation(turns: list[Any]) -> Iterator[Value]:
    """Find the replies in a conversation. A turn without a server's fields is only history."""
    for turn in turns:
        if not (members := Members(turn)).is_from_assistant:
            continue
        is_observed = members.first((*_ONLY_IN_REPLIES, *_MODEL))
        if is_observed or turn is turns[-1] or is_reply(members.first(_TEXTS, str) or ""):
            bodies = (shown for shown in values_in(turn) if shown.use == "body")
            yield from (body if is_observed else body._replace(use="history") for body in bodies)


def _in_object(node: Object, key: str, facts: Object) -> Iterator[Value]:
    if isinstance(node.get("done"), bool):
        node.setdefault("model", None)  # It may have been cut off, and the chunk is still Ollama's.
    members, api = Members(node), api_of(node)
    known = {"model": members.first(_MODEL, str), "finish_reason": members.word(*_FINISH).replace("-", "_")}
    known["usage"] = members.first(("usage", "usagemetadata", "tokenusage"), dict)
    facts = facts | {name: fact for name, fact in known.items() if fact}
    if members.is_from_other_role:
        return
    if api == "error" or _is_error(members):
        yield Value("error", plain(node), is_partial(node))
    elif api and _is_as_sent(node, api):
        yield Value("body", plain(node), _lacks_text(node))
    elif _is_reply(members, key):
        is_delta = key == "delta" or bool(re.search("Delta|Chunk", members.name)) or members.get("done") is False
        yield _reply(members, facts, _lacks_text(node, "message"), is_delta=is_delta or bool(facts.get("is_stream")))
    elif isinstance(text := members.first(("generatedtext", "outputtext", "text", "response")), str) and (
        members.keys() & {*_FINISH, "generatedtext", "tokenids", "outputids", "metainfo", "generationtokens"}
    ):
        reason = facts.get("finish_reason") or text_at(node, "meta_info", "finish_reason", "type") or "unknown"
        yield as_body({"text": text}, {"model": facts.get("model"), "finish_reason": reason}, isinstance(text, Cut))
    elif members.is_part and ("delta" in members.kind or _are_printed([members])):
        is_delta = "delta" in members.kind or ("toolcallid" in members.keys() - {"partkind"} and not members.name)
        yield _reply_of_parts([node], facts, is_delta=is_delta)
    elif members.kind in ("finish", "finishstep", "stepfinish") and "finish_reason" in facts:
        yield _reply_of_parts([], facts, is_delta=True)
    elif _is_tool(members):
        yield Value("tools", [plain(node)], is_partial(node))
    elif not (members.first(("name", "toolname", "tool"), str) and members.keys() & set(_ARGUMENTS)):
        yield from _in_members(node, members, facts)


def _in_members(node: Object, members: Members, facts: Object) -> Iterator[Value]:
    is_request = "messages" in node or ("model" in node and node.keys() & {"tools", "input", "prompt"})
    if is_request and node.keys() & {"model", "tools"} and not members.first(_FINISH):
        yield Value("request", plain(node), is_partial(node))
    if "done" in members:
        facts = facts | {"is_stream": members["done"] is False or not members.first(("message",), dict)}
    for name, member in node.items():
        if folded(name) == "generatedtext" and isinstance(member, list):  # A pipeline gives back the conversation.
            member = member[-1:]
        yield from values_in(member, folded(name), facts)


def _is_as_sent(node: Object, api: str) -> bool:
    """Whether the capture reader can read this body unchanged."""
    if api == "ollama":
        return isinstance(node.get("message", node.get("response")), dict | str)
    choices = node["choices"] if api == "openai" else ()
    return all(isinstance(choice, dict) and choice.keys() & {"message", "delta", "text"} for choice in choices)


def _is_reply(members: Members, key: str) -> bool:
    if any(isinstance(members.get(name), dict) and members[name] for name in ("message", "delta", "content")):
        return False
    has_text = any(isinstance(members.get(name, 0), str | list | None) for name in _TEXTS)
    if not (has_text or members.keys() & {*_CALLS, *_REASONING}):
        return False
    if members.is_from_assistant or key in ("message", "delta"):
        return True
    if members.keys() & set(_CALLS):
        return has_text or bool(members.first(_CALLS, list))
    says_more = members.keys() & set(_ONLY_IN_REPLIES) or members.name.endswith("Message")
    return bool(says_more and members.keys() & {"content", "parts", "reasoningcontent"})


def _reply(members: Members, facts: Object, is_elided: bool, *, is_delta: bool = False) -> Value:
    choice = {"delta" if is_delta else "message": _message_of(members)}
    return as_body(choice, facts | {"id": members.first(("id",), str)}, is_elided)


def _reply_of_parts(parts: list[Any], facts: Object, *, is_delta: bool = False) -> Value:
    return _reply(Members({"content": parts}), facts, _lacks_text(parts, "content"), is_delta=is_delta)


def as_body(choice: Object, facts: Object, is_elided: bool) -> Value:
    """Give a printed reply OpenAI's shape. It may be one chunk of a stream, and the capture reader joins streams."""
    body = {key: facts.get(key) for key in ("id", "model", "usage")}
    return Value("body", plain(body | {"choices": [choice | {"finish_reason": facts.get("finish_reason")}]}), is_elided)


def _is_tool(members: Members) -> bool:
    function = members.function
    schema = function.first(("parameters", "inputschema"), dict) or {}
    is_described = "description" in function and "arguments" not in function
    return "name" in function and (is_described or "properties" in schema)


def _is_error(members: Members) -> bool:
    if members.first(("choices", "message", "content"), dict | list):
        return False
    is_flat = members.keys() & {"code", "status", "statuscode"} and "error" in members.kind and "message" in members
    return bool(is_flat or "failedgeneration" in members or Members(members.get("error")).first(("message",), str))


def _lacks_text(value: Any, key: str = "") -> bool:
    """Whether some of the model's text is missing. A gap in other members does not count."""
    if key in _OUTPUT_KEYS and not (key == "delta" and isinstance(value, dict)):
        if isinstance(value, list) and key in _TEXTS:
            return getattr(value, "has_gap", False) or any(map(_lacks_text, value))
        return is_partial(value) or (key != "delta" and isinstance(value, str) and value in ("...", "…"))
    if isinstance(value, Node) and value.has_gap and key in ("message", "delta", "choices", "output", "input"):
        return key == "input" or not Members(value).first(tuple(_OUTPUT_KEYS)) or _lacks_text(dict(value))
    if isinstance(value, dict):
        return any(_lacks_text(member, folded(name)) for name, member in value.items() if name != "logprobs")
    return isinstance(value, list) and any(map(_lacks_text, value))
