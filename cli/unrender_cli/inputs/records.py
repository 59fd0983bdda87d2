"""The tool's own records: what a user writes by hand, and what `parse -o record` saves."""

from collections.abc import Callable
from typing import Any, cast

from unrender.comparison import ALL_FIELDS
from unrender.diagnostics import Diagnostic
from unrender.events import FINISHES
from unrender.message import Message
from unrender_cli.core.generation import (
    INPUT_WARNING_CODES,
    Generation,
    Request,
    Saved,
    ServerEvent,
    ServerReply,
    Source,
    Text,
    Topic,
    Usage,
    origin_of,
)
from unrender_cli.core.lookup import Object, dig
from unrender_cli.core.message_builder import read_message
from unrender_cli.core.records import KEYS, SERVER_KEYS, VERSION
from unrender_cli.core.request import API_PATHS, tools_of
from unrender_cli.core.servers import Server
from unrender_cli.core.usage import read_usage
from unrender_cli.inputs.kinds import ValueReader

_NO_SERVER, _NO_USAGE = Server(), Usage()
_FACTS_AMONG_NOTES = ("stop_string", "hidden_tokens", "unlogged_calls")
_INPUT_KEYS = ("raw", "chunks", "id", "format", "tools", "prompt", "finish")
_TEXT = ((str,), "a string")
_LIST = ((list,), "a list")
_OBJECT = ((dict,), "an object")
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "id": ((str, int), "a string or an integer"),
    "version": ((int,), "an integer"),
    **dict.fromkeys(("id_given", "may_be_cut"), ((bool,), "true or false")),
    **dict.fromkeys(("raw", "format", "format_hint", "prompt", "finish", "saved_from", "quoted_part"), _TEXT),
    **dict.fromkeys(("chunks", "tools", "diagnostics", "server_fields"), _LIST),
    **dict.fromkeys(("message", "server_message", "server_notes"), _OBJECT),
}


class Reader(ValueReader):
    _previous: Generation | None = None

    def take(self, value: Any, source: Source) -> list[Generation]:
        columns = _take_columns(value)
        is_saved = "version" in value or "message" in value or "server_message" in value
        get, saved = value.get, value if is_saved else {}
        name, body, tools, notes = get("id"), get("request"), get("tools"), saved.get("server_notes") or {}
        finish, previous = FINISHES.get(get("finish")), self._previous
        if not finish and get("finish"):
            raise ValueError(f'`finish` must be "stop" or "length", not {value["finish"][:40]!r}')
        tools = tools_of(body) if body and tools is None else tools
        server = Server(**value["server"]) if get("server") else _NO_SERVER
        expected = read_message(value["expected"]) if "expected" in value else None
        origin = origin_of(saved.get("saved_from") or "records", True)
        generation = Generation(
            "" if name is None else str(name),
            source,
            origin,
            _text(value, saved, notes),
            _reply(saved, notes),
            Request(tools, get("prompt"), body, get("api"), get("streamed")),
            Saved(_message_at(saved, "message"), expected, columns or None, saved.get("server_fields")),
            server,
            _events(notes, source, server, origin.is_server_log) if notes else (),
            _input_warnings(saved["diagnostics"]) if saved.get("diagnostics") else (),
            finish,
            str(notes["stop_string"]) if "stop_string" in notes else None,
            get("format"),
            saved.get("format_hint"),
            name is not None and get("id_given") is not False,
            get("time"),
            previous if previous and saved.get("follows") == previous.id else None,
            bool(saved.get("may_be_cut")),
            read_usage(columns["usage"]) if "usage" in columns else _NO_USAGE,
            "repaired" in value,
        )
        if not (generation.text or saved.get("message") or saved.get("server_message")):
            raise ValueError("a record needs `raw` or `chunks`")
        if is_saved:
            self._previous = generation
        return [generation]


def _text(record: Object, saved: Object, notes: Object) -> Text | None:
    raw, chunks = record.get("raw"), record.get("chunks")
    if chunks is not None:
        raw = _joined(chunks, raw)
    if raw is None:
        return None
    return Text(raw, chunks, saved.get("quoted_part"), str(notes.get("hidden_tokens", "")))


def _reply(saved: Object, notes: Object) -> ServerReply | None:
    if (message := _message_at(saved, "server_message")) is None:
        return None
    if not message.extra.keys().isdisjoint(
        ("reasoning", "thinking")
    ):  # Someone pasted the message as a server sent it.
        message = read_message(saved["server_message"])
    shown = saved.get("server_fields")
    fields = ALL_FIELDS if shown is None else tuple(name for name in ALL_FIELDS if name in shown)
    return ServerReply(message, fields, "unlogged_calls" in notes)


def _message_at(saved: Object, key: str) -> Message | None:
    return None if saved.get(key) is None else Message.read(checked_message(saved[key], f"`{key}`"))


def _events(notes: Object, source: Source, server: Server, is_log: bool) -> tuple[ServerEvent, ...]:
    """Read the events in `server_notes`. An error that the client got stands there twice: also under `error`."""
    words_of = {topic: str(words) for topic, words in notes.items() if topic not in _FACTS_AMONG_NOTES}
    if not words_of:
        return ()
    from unrender_cli.inputs.events import read_client_error, read_event

    error = words_of.pop("error", None)
    writer = server if is_log else _NO_SERVER  # Outside a server's log, any program may have written the words.
    events = [read_event(words, source, writer, cast(Topic, topic)) for topic, words in words_of.items()]
    if error is None or error in words_of.values():
        return tuple(event._replace(reached_client=event.words == error) for event in events)
    return (*events, read_client_error(error, source))


def _input_warnings(diagnostics: list[Any]) -> tuple[Diagnostic, ...]:
    """Take the warnings about the input. The diagnostics of the parse are found again by parsing."""
    warnings = []
    for saved in diagnostics:
        match saved:
            case {"code": code, "severity": "note" | "warning", "message": str(), "start": int(), "end": int()}:
                if code in INPUT_WARNING_CODES:
                    warnings.append(Diagnostic(code, saved["severity"], saved["message"], saved["start"], saved["end"]))
    return tuple(warnings)


def checked_message(message: Any, name: str) -> Object:
    if not isinstance(message, dict):
        raise ValueError(f"{name} must be an object")
    for key in ("content", "reasoning_content"):
        if not isinstance(message.get(key), str | None):
            raise ValueError(f"`{key}` of {name} must be a string or null")
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list) or not all(isinstance(dig(call, "function", "name"), str) for call in calls):
        raise ValueError(f"`tool_calls` of {name} must be a list of calls, each with a `function` that has a `name`")
    return message


def _take_columns(record: Any) -> Object:
    """Check a record, and take out the keys that are the user's own: those unknown, or with a value unlike ours."""
    if not isinstance(record, dict):
        raise ValueError('a record must be an object, such as {"raw": "…"}')
    is_saved = type(version := record.get("version")) is int
    if is_saved and record["version"] > VERSION:
        raise ValueError(
            f"this record has version {version}, and this unrender reads version {VERSION}: upgrade unrender"
        )
    own = []
    for key, value in record.items():
        if key in _TYPES:
            if type(value) not in _TYPES[key][0] and value is not None:
                if key in _INPUT_KEYS or is_saved:
                    raise ValueError(f"`{key}` must be {_TYPES[key][1]}")
                own.append(key)
        elif not (_FITS[key](value) if key in _FITS else is_saved and key in KEYS):
            own.append(key)
    columns = {key: record.pop(key) for key in own}
    return (record.get("columns") or {}) | columns


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(("content", "reasoning_content", "tool_calls"))


def _is_server(value: Any) -> bool:
    return isinstance(value, dict) and all(
        key in SERVER_KEYS and isinstance(fact, Server.__annotations__[key]) for key, fact in value.items()
    )


# A data set may well have a column of one of these names, so a value that does not fit is no error.
_FITS: dict[str, Callable[[Any], bool]] = {
    "time": lambda value: isinstance(value, str),
    "request": lambda value: isinstance(value, dict),
    "columns": lambda value: isinstance(value, dict) and value.keys() <= KEYS,
    "repaired": lambda value: value is True,
    "api": lambda value: isinstance(value, str) and value in API_PATHS,
    "streamed": lambda value: isinstance(value, bool),
    "expected": _is_message,
    "server": _is_server,
}


def _joined(chunks: list[Any], raw: str | None) -> str:
    try:
        joined = "".join(chunks)
    except TypeError:
        raise ValueError("`chunks` must be a list of strings") from None
    if raw is not None and raw != joined:
        raise ValueError("`chunks`, when joined, must equal `raw`")
    return joined
