"""Hides the credentials in decoded JSON: a request's body, its tools, and a row of a data set."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from unrender_cli.core.lookup import Object, list_at, text_at
from unrender_cli.core.secrets.masking import HIDDEN, Known, hide_credentials, hide_keys
from unrender_cli.core.secrets.names import Marks, fits, in_headers, looks_like_a_key, marks, words_of


class _Place(Enum):
    ROW = auto()  # The user's own data.
    EVIDENCE = auto()  # A part of a row that tells of a run, such as an error or a command.
    REQUEST = auto()
    TOOL = auto()
    HEADERS = auto()  # Every value is hidden, though most are no credentials.
    SECRET = auto()


_USUAL_TOOL_KEYS = frozenset(("type", "function", "name", "description", "parameters", "input_schema", "strict"))
_SCHEMA_TYPES = ("object", "array", "string", "integer", "number", "boolean")
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
# What the model is shown, or wrote. A parameter there may be named like a credential.
_FOR_THE_MODEL = frozenset(
    (
        *("messages", "input", "prompt", "system", "instructions", "suffix", "description", "arguments", "parameters"),
        *("input_schema", "inputSchema", "output_schema", "outputSchema", "input_examples", "format", "schema"),
        *("response_format", "json_schema", "guided_json", "structured_outputs", "grammar", "chat_template", "stop"),
        *("conversations", "contents", "content", "text", "raw", "chunks", "question", "instruction", "answer"),
        *("output", "completion", "response", "chosen", "rejected", "tool_calls", "documents", "prediction"),
    )
)
_EVIDENCE_WORDS = frozenset(
    (
        *("error", "errors", "err", "exception", "traceback", "stack", "stderr", "stdout", "log", "logs", "failure"),
        *("command", "cmd", "cmdline", "argv", "curl", "request", "req", "http", "config", "settings", "connection"),
        *("env", "environment", "environ", "meta", "metadata", "debug", "note", "notes", "detail", "details"),
    )
)
_ADDRESS_NAMES = ("url", "uri", "endpoint", "api_base")
_ADDRESS = r"(?s)\A([a-zA-Z][\w+.-]*://)(?:[^/?#]*@)?([^/?#]*)(.*)"

Holder = Object | list[Any]


def tools_without_credentials(tools: list[Any], known: Known | None = None) -> list[Any]:
    """The same list, unless a tool has more than a function has, as an MCP server does."""
    for tool in tools:
        function = tool.get("function", tool) if isinstance(tool, dict) else None
        is_usual = isinstance(function, dict) and tool.keys() <= _USUAL_TOOL_KEYS >= function.keys()
        if not is_usual or tool.get("type", "function") != "function":
            hidden: list[Any] = without_credentials({"tools": tools}, known=known)["tools"]
            return hidden
    return tools


def without_credentials(body: Object, *, is_request: bool = True, known: Known | None = None) -> Object:
    """A copy of a request's body with its credentials and headers hidden, and of each address only the host.

    In anything else, such as a data set's row, addresses and ordinary texts stay. What is hidden is added to `known`.
    """
    known = Known() if known is None else known
    shown = dict(body)
    texts: list[tuple[Any, str | int, _Place]] = []  # They are masked last, since they may repeat any credential.
    waiting: list[tuple[Any, _Place]] = [(shown, _Place.REQUEST if is_request else _Place.ROW)]
    while waiting:
        holder, outer = waiting.pop()
        for key, name in named_slots(holder):
            value = holder[key]
            if not value or isinstance(value, bool | float):
                continue
            place = _place_of(name, value, outer)
            if place is not _Place.SECRET and _is_for_the_model(name, value, holder, outer):
                if isinstance(value, list) and name in ("messages", "input"):
                    holder[key] = [_with_tools_hidden(turn, known) for turn in value]
            elif isinstance(value, dict | list):
                holder[key] = value.copy()
                waiting.append((holder[key], place))
            elif place in (_Place.SECRET, _Place.HEADERS):
                known.add(in_headers([(name, str(value))]))
                holder[key] = HIDDEN
            elif isinstance(value, str):
                texts.append((holder, key, place))
                if place in (_Place.REQUEST, _Place.TOOL) and name.lower().endswith(_ADDRESS_NAMES):
                    holder[key] = _origin_of(value, known)
    for holder, key, place in texts:
        is_own_text = place is _Place.ROW and " " in holder[key]
        holder[key] = (hide_keys if is_own_text else hide_credentials)(holder[key], known)
    return shown


def named_slots(holder: Holder) -> Iterator[tuple[Any, str]]:
    """Each key or index, with the name that its value goes by. The name may stand beside the value, as in a pair."""
    if isinstance(holder, dict):
        keys = {key.lower(): key for key in holder} if "value" in holder or "Value" in holder else {}
        label = next((keys[key] for key in ("name", "key", "header") if key in keys), None)
        if label and isinstance(name := holder[label], str):
            yield from ((key, name if key == keys["value"] else key) for key in holder if key != label)
        else:
            yield from ((key, key) for key in holder)
        return
    name = ""
    for index, item in enumerate(holder):
        yield index, name
        name = item if isinstance(item, str) and _names_next_item(holder, index) else ""


def _names_next_item(items: list[Any], index: int) -> bool:
    """Whether an item is an option or a header's name, or the first of a pair. A list of names has no values."""
    name = items[index]
    if index + 1 == len(items) or len(name) > 80 or not marks(name) or not re.fullmatch(r"[\w-]+", name):
        return False
    value = items[index + 1]
    if not isinstance(value, str) or value.startswith("-"):
        return False
    is_header = marks(name) is Marks.SURELY and ("-" in name or name.lower() in ("authorization", "cookie"))
    return name.startswith("--") or is_header or looks_like_a_key(value.rpartition(" ")[2])


def is_credential(name: str, value: Any) -> bool:
    sureness = marks(name)
    if sureness is Marks.MAYBE:
        if isinstance(value, dict):
            return name.lower().endswith(("authentication", "oauth"))
        return isinstance(value, str) and fits(name, value.rpartition(" ")[2])
    return sureness is Marks.SURELY


def _place_of(name: str, value: Any, outer: _Place) -> _Place:
    if outer is _Place.SECRET or (is_credential(name, value) and not _is_schema(value)):
        return _Place.SECRET
    if outer is _Place.HEADERS:
        return outer
    is_request = outer in (_Place.REQUEST, _Place.TOOL)
    if is_request and name == "token" and isinstance(value, str):
        return _Place.SECRET
    named = _place_named(name, is_request)
    if named is _Place.HEADERS and not (is_request or _are_http_headers(value)):
        return _Place.EVIDENCE
    return named or outer


@lru_cache(maxsize=4096)
def _place_named(name: str, is_request: bool) -> _Place | None:
    words = words_of(name)
    if words[-1:] in (["headers"], ["header"]) or (is_request and name == "env"):
        return _Place.HEADERS
    if name in ("tools", "functions", "mcp_servers"):
        return _Place.TOOL
    return None if is_request or _EVIDENCE_WORDS.isdisjoint(words) else _Place.EVIDENCE


def _are_http_headers(value: Any) -> bool:
    """Whether these are a request's headers. A table has headers too."""
    items = value if isinstance(value, list) else [value]
    firsts = (name for item in items for name in (item if isinstance(item, dict | list) else [item]))
    labels = (text_at(item, "name") or text_at(item, "key") for item in items)
    pattern = r"(?i)(?:x-[\w-]+|content-type|user-agent|accept|host|authorization|cookie|api-key)(?::|\Z)"
    is_flat = all(isinstance(item, str) and ":" not in item for item in items) and not any("-" in n for n in items)
    return not is_flat and any(isinstance(name, str) and re.match(pattern, name) for name in (*firsts, *labels))


def _is_schema(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    is_typed = value.get("type") in _SCHEMA_TYPES and "value" not in value
    return is_typed or not value.keys().isdisjoint(("properties", "$ref", "$defs", "anyOf", "oneOf", "allOf"))


def _is_for_the_model(name: str, value: Any, holder: Holder, outer: _Place) -> bool:
    """Whether a value is a message, a schema or a call's arguments. Settings may go by the same names."""
    if outer is _Place.HEADERS:
        return False
    if not isinstance(value, dict):
        return name in _FOR_THE_MODEL and not (outer is _Place.EVIDENCE and name in ("text", "raw", "output"))
    if value.get("role") in _ROLES and "content" in value:
        return True
    if _is_schema(value):
        return name in _FOR_THE_MODEL or bool(marks(name)) or "required" in value
    if name in ("parameters", "arguments", "input"):
        kind = text_at(holder, "type") or "function"
        is_of_function = "name" in holder and kind in ("function", "function_call", "tool_use", "custom")
        return is_of_function and outer is not _Place.REQUEST
    return outer is _Place.ROW and name in _FOR_THE_MODEL and name not in ("response", "raw", "output")


def _with_tools_hidden(turn: Any, known: Known) -> Any:
    """The result of a search for tools brings tools of its own."""
    tools = list_at(turn, "tools")
    return turn | {"tools": tools_without_credentials(tools, known)} if tools else turn


def _origin_of(url: str, known: Known) -> str:
    """An address without its user, path and query. Some services put the key in the path."""
    if not (found := re.match(_ADDRESS, url)):
        return url
    known.learn(url)
    known.add(filter(looks_like_a_key, re.split("[/?&=#]", found[3])))
    return found[1] + found[2] + (f"/{HIDDEN}" if found[3].strip("/") else found[3])
