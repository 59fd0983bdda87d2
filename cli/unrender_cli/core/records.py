"""Writes a generation as a record. `inputs.records` reads it back."""

from unrender import Format, Result
from unrender.comparison import ALL_FIELDS
from unrender_cli.core.generation import LIVE, Generation, Source
from unrender_cli.core.lookup import Object, text_at
from unrender_cli.core.secrets import without_credentials
from unrender_cli.core.servers import Server

VERSION = 1
# Every key that a record gives a meaning. The others are the user's columns.
KEYS = frozenset(
    (
        *("version", "id", "id_given", "source", "raw", "chunks", "format", "tools", "prompt", "finish", "follows"),
        *("message", "finish_reason", "diagnostics", "findings", "expected", "request", "columns", "time"),
        *("saved_from", "may_be_cut", "format_hint", "server", "server_message", "server_fields", "server_notes"),
        *("quoted_part", "repaired", "api", "streamed"),
    )
)
# A chat template is left out: it is longer than most replies.
SERVER_KEYS = tuple(key for key in Server._fields if key != "chat_template")
# A request holds the whole conversation, which nobody expects in a record that is made of a log or an archive.
_KEEP_REQUEST = ("proxy", "records", LIVE)


def record(generation: Generation, result: Result) -> Object:
    """The result, with all that it takes to parse the generation to the same result again."""
    expected, body = generation.saved.expected, generation.request.body
    return {
        "version": VERSION,
        "id": generation.id,
        "source": place(generation.source),
        **_input_fields(generation, result.format),
        "message": result.message,
        "finish_reason": finish_reason(generation, result),
        "diagnostics": [diagnostic.to_dict() for diagnostic in result.diagnostics],
        **({} if generation.id_given else {"id_given": False}),
        **({"follows": generation.follows.id} if generation.follows else {}),
        **({} if expected is None else {"expected": expected.to_openai()}),
        **evidence_fields(generation),
        **({"repaired": True} if generation.repaired else {}),
        **({"request": without_credentials(body)} if body and generation.origin.input_kind in _KEEP_REQUEST else {}),
    }


def finish_reason(generation: Generation, result: Result) -> str | None:
    """A request that was refused has no finish reason."""
    return None if generation.was_refused else result.finish_reason


def column_fields(generation: Generation) -> Object:
    """The row's other keys, to add to its record. Those that a record has a use for go under `columns`."""
    if not generation.saved.columns:
        return {}
    columns = without_credentials(generation.saved.columns, is_request=False)
    displaced = {key: columns.pop(key) for key in list(columns) if key in KEYS}
    return {**columns, "columns": displaced} if displaced else dict(columns)


def row_with_findings(row: Object, findings: list[Object]) -> Object:
    """Give a conversation's row as it was, with `findings`. The row's own key of that name moves under `columns`."""
    shown = without_credentials(row, is_request=False)
    earlier = shown.pop("findings", [])
    if not (isinstance(earlier, list) and all(text_at(each, "severity") for each in earlier)):
        shown["columns"] = {"findings": earlier} | ({"columns": shown["columns"]} if "columns" in shown else {})
    return shown | {"findings": findings}


def input_record(generation: Generation, format: Format, chunks: list[str] | None) -> Object:
    """Only what a parser is given."""
    fields = {"id": generation.id, **_input_fields(generation, format), "chunks": chunks}
    return {key: value for key, value in fields.items() if value is not None}


def evidence_fields(generation: Generation) -> Object:
    """What else the input showed, where it did."""
    text, reply, origin, notes = generation.text, generation.reply, generation.origin, _server_notes(generation)
    fields: Object = {}
    if generation.format_hint or reply or notes or origin.may_be_handwritten:
        fields["saved_from"] = origin.kind
    if text and text.quoted_part:
        fields["quoted_part"] = text.quoted_part
    if generation.may_be_cut:
        fields["may_be_cut"] = True
    if generation.format_hint:
        fields["format_hint"] = generation.format_hint
    if reply:
        fields["server_message"] = reply.message.to_openai()
    if reply and reply.fields_shown != ALL_FIELDS:
        fields["server_fields"] = reply.fields_shown
    elif not reply and generation.saved.server_fields is not None:
        fields["server_fields"] = generation.saved.server_fields
    if notes:
        fields["server_notes"] = notes
    if server := {key: value for key in SERVER_KEYS if (value := getattr(generation.server, key)) is not None}:
        fields["server"] = server
    if usage := {key: count for key, count in generation.usage._asdict().items() if count is not None}:
        fields["usage"] = usage  # It is not in `KEYS`, so a user's own column of this name is passed on whole.
    if generation.request.api:
        fields["api"] = generation.request.api
    if generation.request.is_streamed is not None:
        fields["streamed"] = generation.request.is_streamed
    if generation.time:
        fields["time"] = generation.time
    return fields


def place(source: Source) -> Object:
    return {"file": source.file, "line": source.line}


def _server_notes(generation: Generation) -> dict[str, str]:
    """The record's key `server_notes` holds each event under its topic, and three facts that are no events."""
    notes: dict[str, str] = {}
    for event in generation.events:
        if event.reached_client:
            notes.setdefault("error", event.words)
        notes.setdefault(event.topic, event.words)
    if generation.text and generation.text.hidden_tokens:
        notes["hidden_tokens"] = generation.text.hidden_tokens
    if generation.stop_string:
        notes["stop_string"] = generation.stop_string
    if generation.reply and generation.reply.has_unlogged_calls:
        notes["unlogged_calls"] = "finish_reason: tool_calls"
    return notes


def _input_fields(generation: Generation, format: Format) -> Object:
    """Only the end of the prompt affects parsing, so only that is kept."""
    text, request = generation.text, generation.request
    return {
        "raw": text.raw if text else None,
        "chunks": text.chunks if text else None,
        "format": format.name if format.builtin else None,
        "tools": request.tools,
        "prompt": request.prompt and format.prompt_tail(request.prompt),
        "finish": generation.finish,
    }
