"""What is no generation and cannot be read for what it is, so that it is refused by name."""

import re
import shlex

from unrender.text.json_text import dumps
from unrender_cli.core.lookup import decode_at, json_object
from unrender_cli.inputs.bare_requests import is_request_with_key
from unrender_cli.inputs.kinds import RECORD_START, is_log

_ENDPOINT = r"(?:/v1/(?:chat|messages|responses|completions)|/api/(?:chat|generate))"
_HEADER = r"(?i:authorization|api-key):"
# A status with its usual words, or with the word "error". A number in a title is not enough.
_STATUS_WORDS = (
    r"bad |unauthorized|forbidden|not (?:found|allowed|implemented)|method not|request |payload |too many|internal "
    r"|service |gateway |proxy |server error|web server |a timeout|connection timed|origin "
)
_ERROR_TITLE = rf"(?:[45]\d\d:? (?:- )?(?:{_STATUS_WORDS})|(?:error|status):? [45]\d\d\b)[^<]{{0,60}}|error response"
_NO_REPLY = "with no reply in it"
# What the text is, by how it starts. A pattern's group goes into the message.
_OPENINGS = (
    (
        r"(?is)<(?:!doctype html|html|head)\b.{0,2000}?"
        rf"<title>\s*+(?:[\w.-]{{1,80}}+ \| |HTTP )?({_ERROR_TITLE})\s*+</title>",
        "a web server's error page ({})",
    ),
    (
        r"(?i)((?:[45]\d\d )?(?:internal server error|bad gateway|page not found|gateway time-?out)"
        r"""|no healthy upstream|upstream connect error.{0,300}|\{"detail": ?"[^"\n]{0,200}"\})\s*+\Z""",
        "a web server's error ({})",
    ),
    (rf"(?s)(?:[^\n]{{0,80}}[$%#>] )?curl (?=.*?{_ENDPOINT})(?=.*?{_HEADER})", f"a curl command {_NO_REPLY}"),
    (r"version https://git-lfs\S++\s++oid ", "a Git LFS pointer, and not the file itself: run `git lfs pull`"),
    (rf"POST \S{{0,200}}?{_ENDPOINT}\S*+ HTTP/", f"an HTTP request {_NO_REPLY}"),
    (r'\{\s*+"custom_id":.{0,200}?"(?:url|params)":', f"the input of a batch job, {_NO_REPLY}"),
    (
        r'(?s)(?:\[\s*+\{\s*+"type"|\{\s*+"(?:model|tools|type|mcp_?[sS]ervers)"):'
        r'(?=.*?"(?:mcp|server_url)")(?=.*?"(?:authorization\w*+|headers)":)',
        f"a request or a list of tools, {_NO_REPLY}",
    ),
)
_FIRST_CHARACTERS = r"(?i)<[!h]|[\[{\d]|POST |version |internal |bad gat|page not|gateway|no heal|upst|.{0,82}curl "
_SNIFF_CHARS = 16 << 10
_CALL_KEYS = {"name", "tool", "tool_name", "function", "arguments", "parameters", "tool_call", "tool_calls"}


def what_else(text: str) -> str | None:
    """What the text is, if it is no generation, and what to do about it."""
    opening = text[:_SNIFF_CHARS].lstrip()
    for pattern, what in _OPENINGS if re.match(_FIRST_CHARACTERS, opening) else ():
        if found := re.match(pattern, opening):
            return "this is " + what.format(*(" ".join(said.split()) for said in found.groups()))
    if is_log(text) and not _writes_a_log(text):
        if "B blob data]" in text:
            return "journalctl left out the lines that hold colour codes: run it with --all or -o json"
        return "this is a log, but of no server that unrender knows; `--input paste` looks for replies in it"
    if opening.startswith("{") and _is_rows(text):
        return "these JSON lines have no text under a usual key: name its place with --field"
    if opening.startswith(("{", "[")) and (path := _path_to_reply(text)):
        return f"this JSON document holds a model's text inside a string: read that text with --field {path}"
    if is_request_with_key(opening):
        return f"this is a request with a credential, {_NO_REPLY}"
    return None


def _path_to_reply(text: str) -> str | None:
    """Find a string with a model's markup in a JSON document that is not itself a call.

    A model may answer with one object that shows think tags, so there it takes a call.
    """
    from unrender_cli.inputs.pasted.marked import has_call, holds_call, is_reply, markers_in

    if not (markers_in(text) or "\\u003" in text or '\\"arguments\\"' in text):
        return None
    try:
        document = decode_at(text.lstrip())[0]
    except (ValueError, RecursionError):
        return None
    is_list = isinstance(document, list)
    waiting = [("", row) for row in reversed(document)] if is_list else [("", document)]
    if not all(isinstance(row, dict) for _, row in waiting) or has_call(_without_markers(document)):
        return None
    while waiting:
        path, value = waiting.pop()
        if isinstance(value, dict):
            waiting += [(f"{path}.{key}", member) for key, member in reversed(value.items())]
        elif isinstance(value, list):
            waiting += [(f"{path}.*", item) for item in reversed(value)]
        elif isinstance(value, str) and is_reply(value) and (is_list or "*" in path or holds_call(value)):
            return shlex.quote(path[1:])
    return None


def _without_markers(document: object) -> str:
    return dumps(document).replace("<", " ").replace("[TOOL", " ")


def _writes_a_log(text: str) -> bool:
    from unrender_cli.inputs.pasted.marked import outside_calls

    return not re.match(RECORD_START, text.lstrip()) and not is_log(outside_calls(text))


def _is_rows(text: str) -> bool:
    """Whether the text is several JSON objects, one a line, none of which could be a call."""
    lines = [line for line in text.split("\n") if line.strip()]
    return len(lines) > 1 and all(row and _CALL_KEYS.isdisjoint(row) for row in map(json_object, lines))
