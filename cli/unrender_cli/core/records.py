"""Writes a generation as a record. `inputs.records` reads it back."""

from unrender import Format, Result
from unrender_cli.core.generation import ALL_FIELDS, Generation, Source
from unrender_cli.core.lookup import Object, text_at
from unrender_cli.core.secrets import without_credentials

VERSION = 1
# Every key that a record gives a meaning. The others are the user's columns.
KEYS = frozenset(
    (
        *("version", "id", "id_given", "source", "raw", "chunks", "format", "tools", "prompt", "finish", "follows"),
        *("message", "finish_reason", "diagnostics", "findings", "expected", "request", "columns", "time"),
        *("saved_from", "may_be_cut", "format_hint", "server", "server_message", "server_fields", "server_notes"),
        "quoted_part",
    )
)
# A chat template is left out: it is longer than most replies.
SERVER_KEYS = ("name", "version", "model", "tool_parser", "reasoning_parser", "context_size")
# A request holds the whole conversation, which nobody expects in a record that is made of a log or an archive.
_KEEP_REQUEST = ("proxy", "records")


def record(generation: Generation, result: Result) -> Object:
    """The result, with all that it takes to parse the generation to the same result again."""
    return {
        "version": VERSION,
        "id": generation.id,
        "source": place(generation.source),
        **_input_fields(generation, result.format),
        "message": result.message,
        "finish_reason": result.finish_reason,
        "diagnostics": [diagnostic.to_dict() for diagnostic in result.diagnostics],
        **({} if generation.id_given else {"id_given": False}),
        **({"follows": generation.follows.id} if generation.follows else {}),
        **({} if generation.expected is None else {"expected": generation.expected}),
        **evidence_fields(generation),
        **({"request": generation.request} if generation.request and generation.kind in _KEEP_REQUEST else {}),
    }


def column_fields(generation: Generation) -> Object:
    """The row's other keys, to add to its record. Those that a record has a use for go under `columns`."""
    if not generation.columns:
        return {}
    columns = without_credentials(generation.columns, is_request=False)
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
    fields: Object = {}
    shows_a_server = generation.format_hint or generation.server_message is not None or generation.server_notes
    if shows_a_server or generation.first_kind in ("dataset", "request"):
        fields["saved_from"] = generation.first_kind
    if generation.quoted_part:
        fields["quoted_part"] = generation.quoted_part
    if generation.may_be_cut:
        fields["may_be_cut"] = True
    if generation.format_hint:
        fields["format_hint"] = generation.format_hint
    if generation.server_message is not None:
        fields["server_message"] = generation.server_message
    if generation.server_fields != ALL_FIELDS:
        fields["server_fields"] = generation.server_fields
    if generation.server_notes:
        fields["server_notes"] = generation.server_notes
    if server := {key: value for key in SERVER_KEYS if (value := getattr(generation.server, key)) is not None}:
        fields["server"] = server
    if generation.time:
        fields["time"] = generation.time
    return fields


def place(source: Source) -> Object:
    return {"file": source.file, "line": source.line}


def _input_fields(generation: Generation, format: Format) -> Object:
    """Of the prompt, only the tail that affects parsing."""
    return {
        "raw": generation.raw,
        "chunks": generation.chunks,
        "format": format.name if format.builtin else None,
        "tools": generation.tools,
        "prompt": generation.prompt and format.prompt_tail(generation.prompt),
        "finish": generation.finish,
    }
