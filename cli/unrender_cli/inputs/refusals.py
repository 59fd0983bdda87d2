"""Recognizes the inputs that are no generation and that no reader can use, so that an error can name them."""

import re
import shlex

from unrender.text.json_text import dumps
from unrender_cli.core.lookup import decode_at, json_object
from unrender_cli.core.secrets import hide_credentials
from unrender_cli.inputs.kinds import RECORD_START, is_log
from unrender_cli.inputs.pasted.marked import has_call, holds_call, is_marked_up, is_reply, markers_in, outside_calls

_ENDPOINT = r"(?:/v1/(?:chat|messages|responses|completions)|/api/(?:chat|generate))"
_HEADER = r"(?i:authorization|api-key):"
# A status with its usual words, or with the word "error". A number in a title is not enough.
_STATUS_WORDS = (
    r"bad |unauthorized|forbidden|not (?:found|allowed|implemented)|method not|request |payload |too many|internal "
    r"|service |gateway |proxy |server error|web server |a timeout|connection timed|origin "
)
_ERROR_TITLE = rf"(?:[45]\d\d:? (?:- )?(?:{_STATUS_WORDS})|(?:error|status):? [45]\d\d\b)[^<]{{0,60}}|error response"
LFS_POINTER = r"version https://git-lfs\S++\s++oid "
NOT_THE_FILE = "a Git LFS pointer, and not the file itself: run `git lfs pull`"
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
    (LFS_POINTER, NOT_THE_FILE),
    (rf"POST \S{{0,200}}?{_ENDPOINT}\S*+ HTTP/", f"an HTTP request {_NO_REPLY}"),
    (r'\{\s*+"custom_id":.{0,200}?"(?:url|params)":', f"the input of a batch job, {_NO_REPLY}"),
    (
        r'(?s)(?:\[\s*+\{\s*+"type"|\{\s*+"(?:model|tools|type|mcp_?[sS]ervers)"):'
        r'(?=.*?"(?:mcp|server_url)")(?=.*?"(?:authorization\w*+|headers)":)',
        f"a request or a list of tools, {_NO_REPLY}",
    ),
)
# A quick test, so that the patterns above are compiled only for a text that may match.
_FIRST_CHARACTERS = r"(?i)<[!h]|[\[{\d]|POST |version |internal |bad gat|page not|gateway|no heal|upst|.{0,82}curl "
_SNIFF_CHARS = 16 << 10
_CALL_KEYS = {"name", "tool", "tool_name", "function", "arguments", "parameters", "tool_call", "tool_calls"}


def reason_to_refuse(text: str) -> str | None:
    """Say what the text is and what to do about it, if the text is no generation."""
    opening = text[:_SNIFF_CHARS].lstrip()
    for pattern, what in _OPENINGS if re.match(_FIRST_CHARACTERS, opening) else ():
        if found := re.match(pattern, opening):
            return "this is " + what.format(*(" ".join(said.split()) for said in found.groups()))
    if is_log(text) and not _is_call_that_writes_a_log(text):
        if "B blob data]" in text:
            return "journalctl left out the lines that hold colour codes: run it with --all or -o json"
        return "this is a log, but not from a server that unrender knows; use `--input paste` to search it for replies"
    if opening.startswith("{") and _is_json_lines(text):
        return "these JSON lines have no text under a known key: use --field to name the key with the model's output"
    if opening.startswith(("{", "[")) and (path := _path_to_reply(text)):
        return f"this JSON document holds a model's text inside a string: read that text with --field {path}"
    if _is_request_with_key(opening):
        return f"this is a request with a credential, {_NO_REPLY}"
    return None


def _path_to_reply(text: str) -> str | None:
    """Find a string with a model's markup in a JSON document that is not itself a call.

    A model may answer with one object that shows think tags, so outside a list the string must hold a call.
    """
    has_sign = markers_in(text) or "\\u003" in text or '\\"arguments\\"' in text
    if not (has_sign or "\\u" in text):
        return None
    try:
        document = decode_at(text.lstrip())[0]
    except (ValueError, RecursionError):
        return None
    if not (has_sign or markers_in(dumps(document))):  # The escapes may hide markers that are not ASCII.
        return None
    is_list = isinstance(document, list)
    waiting = [("", row, True) for row in reversed(document)] if is_list else [("", document, False)]
    if not all(isinstance(row, dict) for _, row, _ in waiting) or _is_bare_call(document):
        return None
    while waiting:
        path, value, in_list = waiting.pop()
        if isinstance(value, dict):
            step = "*" if _are_rows(list(value.values())) else None
            waiting += [(f"{path}.{step or key}", member, in_list) for key, member in reversed(value.items())]
        elif isinstance(value, list):
            waiting += [(f"{path}.*", item, True) for item in reversed(value)]
        elif isinstance(value, str) and is_reply(value) and (in_list or holds_call(value)):
            return shlex.quote(path[1:])
    return None


def _are_rows(members: list[object]) -> bool:
    """Whether an object's members are several objects with the same keys, such as results by their ids."""
    keys = {frozenset(member) if isinstance(member, dict) else None for member in members}
    return len(members) > 1 and len(keys) == 1 and None not in keys


def _is_bare_call(document: object) -> bool:
    """Whether the document is a call, also without the markers in its strings."""
    return has_call(dumps(document).replace("<", " ").replace("[TOOL", " "))


def _is_call_that_writes_a_log(text: str) -> bool:
    return not re.match(RECORD_START, text.lstrip()) and not is_log(outside_calls(text))


def _is_json_lines(text: str) -> bool:
    """Whether the text is several JSON objects, one a line, none of which could be a call."""
    lines = [line for line in text.split("\n") if line.strip()]
    return len(lines) > 1 and all(row and _CALL_KEYS.isdisjoint(row) for row in map(json_object, lines))


_REQUEST_KEYWORDS = ("/v1", "/api/", "/completion", "generate", "messages", "OpenAI(", "Anthropic(")
_ASKS_A_MODEL = (
    r"/v1(?:beta)?(?:/(?:chat|messages|responses|models)|/?(?:[\s\"']|\Z))|/api/chat|/completion|[/:]generate"
    r"|\bmessages\\?[\"']? ?[:=]\s*+@?[\[(]|(?:OpenAI|Anthropic)\("
)
_SENTENCE = r"(?m)^[*\d. -]{0,6}[A-Z][\w',]*+(?: [\w',`-]++){2}|^[A-Z][a-z][\w ',]*+[.:!]$|[。：]"
# Words with which a person describes a request. A model does not use them.
_REPORTED = (
    r"(?i)\b(?:I|we) (?:sen[dt]|r[au]n|tried|g[eo]t|called|used|(?:am|are) \w+ing)\b|\b(?:my|our) (?:request|call|curl)"
)


def _is_request_with_key(text: str) -> bool:
    """Whether a text asks a model and holds a credential. A model that writes such code also explains the code."""
    if not any(map(text.__contains__, _REQUEST_KEYWORDS)) or not re.search(_ASKS_A_MODEL, text):
        return False
    around_code = "\n".join(text.split("```")[::2])
    if re.search(_SENTENCE, around_code) and not re.search(_REPORTED, around_code):
        return False
    if hide_credentials(text) == text:
        return False
    return not is_marked_up(text)
