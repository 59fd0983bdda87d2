"""The tool's own records: what a user writes by hand, and what `parse -o record` saves."""

from collections.abc import Callable
from typing import Any

from unrender.diagnostics import Diagnostic
from unrender.events import FINISHES
from unrender_cli.core.generation import ALL_FIELDS, EVIDENCE_CODES, Generation, Server, Source
from unrender_cli.core.lookup import Object, dig
from unrender_cli.core.message_builder import MessageBuilder
from unrender_cli.core.records import KEYS, SERVER_KEYS, VERSION
from unrender_cli.core.request import tools_of
from unrender_cli.inputs.kinds import ValueReader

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
        get = value.get
        raw, chunks, name = get("raw"), get("chunks"), get("id")
        if chunks is not None:
            raw = _joined(chunks, raw)
        generation = Generation(
            "" if name is None else str(name),
            source,
            raw,
            "records",
            id_given=name is not None and get("id_given") is not False,
            chunks=chunks,
            format=get("format"),
            tools=get("tools"),
            prompt=get("prompt"),
            finish=FINISHES.get(get("finish")),
            time=get("time"),
            request=get("request"),
            expected=_usual(value["expected"]) if "expected" in value else None,
            columns=columns or None,
        )
        if server := get("server"):
            generation.server = Server(**server)
        if generation.request and generation.tools is None:
            generation.tools = tools_of(generation.request)
        if not generation.finish and get("finish"):
            raise ValueError(f'`finish` must be "stop" or "length", not {value["finish"][:40]!r}')
        if "version" in value or "message" in value or "server_message" in value:
            _restore(generation, value, self._previous)
            self._previous = generation
        if raw is None and not (generation.server_message or generation.recorded_message):
            raise ValueError("a record needs `raw` or `chunks`")
        return [generation]


def finish_of(reason: object) -> str | None:
    """Any API's finish reason as "stop" or "length"."""
    return FINISHES.get(reason) if isinstance(reason, str) else None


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
        raise ValueError(f"this record has version {version}, and this unrender reads version {VERSION}: upgrade it")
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


def _usual(given: Object) -> Object:
    message = MessageBuilder()
    message.add_openai(given)
    return message.to_dict()


def _is_server(value: Any) -> bool:
    return isinstance(value, dict) and all(
        key in SERVER_KEYS and isinstance(fact, int | None if key == "context_size" else str | None)
        for key, fact in value.items()
    )


# A data set may well have a column of one of these names, so a value that does not fit is no error.
_FITS: dict[str, Callable[[Any], bool]] = {
    "time": lambda value: isinstance(value, str),
    "request": lambda value: isinstance(value, dict),
    "columns": lambda value: isinstance(value, dict) and value.keys() <= KEYS,
    "expected": _is_message,
    "server": _is_server,
}


def _joined(chunks: list[Any], raw: str | None) -> str:
    try:
        joined = "".join(chunks)
    except TypeError:
        raise ValueError("`chunks` must be a list of strings") from None
    if raw is not None and raw != joined:
        raise ValueError("`chunks` do not join to `raw`")
    return joined


def _restore(generation: Generation, record: Object, previous: Generation | None) -> None:
    """Take back what a saved record knows beyond the text. Diagnostics of the parse are found anew."""
    if record.get("message") is not None:
        generation.recorded_message = checked_message(record["message"], "`message`")
    if record.get("server_message") is not None:
        generation.server_message = checked_message(record["server_message"], "`server_message`")
    if previous and record.get("follows") == previous.id:
        generation.follows = previous
    generation.format_hint, generation.saved_from = record.get("format_hint"), record.get("saved_from")
    generation.quoted_part = record.get("quoted_part")
    generation.may_be_cut = bool(record.get("may_be_cut"))
    if (shown := record.get("server_fields")) is not None:
        generation.server_fields = tuple(name for name in ALL_FIELDS if name in shown)
    generation.server_notes = {topic: str(note) for topic, note in (record.get("server_notes") or {}).items()}
    for saved in record.get("diagnostics") or ():
        match saved:
            case {"code": code, "severity": "note" | "warning", "message": str(), "start": int(), "end": int()}:
                if code in EVIDENCE_CODES:
                    place = saved["start"], saved["end"]
                    generation.diagnostics.append(Diagnostic(code, saved["severity"], saved["message"], *place))
