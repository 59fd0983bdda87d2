"""Reads an error in a paste, with the frame of the traceback that raised it."""

import re
from typing import Any

from unrender_cli.core.generation import COMMON_WORDS, GENERAL_FORM, WRAPPER, Generation, ServerEvent, Source
from unrender_cli.core.lookup import text_at
from unrender_cli.core.servers import Server
from unrender_cli.core.stdio import shortened
from unrender_cli.inputs import events
from unrender_cli.inputs.events.rows import all_keywords
from unrender_cli.inputs.pending import generation_of

ERROR_WORDS = (
    r"(?i:error|exception|fail|warn|invalid|unable|cannot|could ?n|unparsed|exceed|truncat|requires|maximum context"
    r"|not (?:support|found)|panic|out of memory|curl: \()"
)
_MAX_WORDS_CHARS = 400
# What a client prints when a request fails, whatever the cause.
_REQUEST_ERROR = (
    r"(?:API ?|Api|Request|Server|Response|Status|Connection|HTTP|Http|Timeout|Model\w{0,20})\w{0,20}"
    r"(?:Error|Exception)\b(?: \[\w+\])?: \S|Error code: [45]\d\d|\Acurl: \(\d+\)"
    r"|\A(?:Error: )?[45]\d\d (?:[A-Z][a-z]+ ?){1,3}(?::|\Z)"
)
_EXCEPTION = r"(?:\b[A-Z]\w{0,60})?(?:Error|Exception)\b(?: \[\w+\])?: \S"
_ANY_ERROR = rf"{_REQUEST_ERROR}|{_EXCEPTION}|\A\W{{0,3}}(?:error|panic): \S|\bERROR\b\W.*\w|HTTP [45]\d\d\b"
# What clients add after the server's words.
_CLIENT_SUFFIX = r"(?:,? \(status code: -?\d{1,3}\)|\nDuring task with name .*)\Z"
_ONLY_DOTS = r"\W{0,2}(?:\.\.\.|…)\W*(?:\Z|[}\]\"])"

_PYTHON_FRAME = r'File "([^"\n]{1,300})", line (\d{1,7})(?:, in ([^\n]{1,60}))?'
_JAVASCRIPT_FRAME = r"\n[ \t]++at ([^\n]{1,200})"
_BEFORE_PACKAGE = r".*(?:-packages|node_modules)/|.*/(?=(?:vllm|sglang|litellm|mlx_lm)/)|.*/(?=[^/]*+/[^/]*+\Z)"
# Code that only decodes, validates or waits. The error belongs to the code that called it.
_HELPER_CODE = r"(?:json|asyncio|concurrent|pydantic\w*|jsonschema|anyio|python3[.\d]*|Lib|partial_json\w*)/|<(?!templ)"
# Code that passes on a server's error.
_HTTP_CODE = (
    r"(?:openai|anthropic|ollama|groq|mistralai|httpx|httpcore|requests|aiohttp)/|.*(?:exception_map|http_hand)"
)
_MAX_FRAMES = 8


def is_request_error(text: str) -> bool:
    return bool(re.search(_REQUEST_ERROR, text))


def error_starts(text: str) -> re.Pattern[str]:
    """Match where an error may stand in this text: the usual words, and the keywords of known errors."""
    keywords = (re.escape(word) for word in all_keywords() if word in text)
    return re.compile("|".join([ERROR_WORDS, r"HTTP [45]", *keywords]))


def read_error(
    error: Any, source: Source, *, finds_any: bool, is_set_off: bool = False, is_cut: bool = False, within: int = 2000
) -> Generation | ServerEvent | None:
    """Read an error's body or text. A text must look like an error, or have known words `within` its start.

    Unless `finds_any`, the text must be about a request. Most errors in a model's answer are about other things.
    `is_set_off` says that the text stands apart from the prose.
    """
    message = error if isinstance(error, str) else events.error_text(error)
    words = re.sub(_CLIENT_SUFFIX, "", message)
    event = events.failed_generation(error, source) or events.find_event(words, source, Server(), within=within)
    doubtful_distance = (WRAPPER if is_set_off else COMMON_WORDS) if finds_any else GENERAL_FORM
    is_doubtful = isinstance(error, str) and (event is None or event.distance >= doubtful_distance)
    if is_doubtful and not re.search(_ANY_ERROR if finds_any else _REQUEST_ERROR, message[: min(within, 300)]):
        return None
    if event is None or (event.is_vague and finds_any):
        first_line = message.strip().partition("\n")[0]
        similar = events.read_event(first_line, source, Server(), None if finds_any else "error")
        event = event if event and similar.is_vague else similar
    event = events.with_short_words(events.with_status_of(error, event), _MAX_WORDS_CHARS)
    quoted = event.quoted
    if quoted and quoted.part == "received" and not (event.tool or re.search(r"[<\[{]", quoted.text)):
        event = event._replace(topic="rejected_call", quoted=None)  # Such a text alone would show no fault.
    if not event.quoted or re.match(_ONLY_DOTS, event.quoted.text):
        return event._replace(words=event.words.strip().partition("\n")[0], quoted=None)
    generation = generation_of(event, "paste")
    if is_cut and not text_at(error, "error", "type"):
        return generation.with_input_warning("elided", "the report shows only a part of this error")
    return generation


def with_traceback(event: ServerEvent, before: str, after: str) -> ServerEvent:
    """Read a vague error again with the frame that raised it. `before` and `after` are the text around its line."""
    exception = re.search(_EXCEPTION, event.words)
    if not (event.is_vague and exception) or event.status:
        return event
    frame = _python_frame(before) or _javascript_frame(after)
    words = shortened(event.words[exception.start() :], _MAX_WORDS_CHARS - 150)
    return events.read_event(f"{words} … {frame}", event.source, Server()) if frame else event


def _python_frame(before: str) -> str | None:
    frames = list(re.finditer(_PYTHON_FRAME, before))[-_MAX_FRAMES:]
    if not frames or before.count("\n", frames[-1].end()) > 4:  # The frames belong to another error.
        return None
    for frame in reversed(frames):
        path = _within_package(frame[1])
        if not re.match(_HELPER_CODE, path):
            name = f", in {frame[3].strip()}" if frame[3] else ""
            return None if re.match(_HTTP_CODE, path) else f'File "{path}", line {frame[2]}{name}'
    return None


def _javascript_frame(after: str) -> str | None:
    frame = re.match(_JAVASCRIPT_FRAME, after)
    if not frame or re.search(r"APIError|makeStatusError|openai|anthropic|ollama|provider-utils", frame[1]):
        return None
    return f"at {re.sub(r'[^ (]*/', '', frame[1])}"


def _within_package(path: str) -> str:
    """Remove the start of a path, which says nothing and may name the user."""
    return re.sub(rf"\A(?:{_BEFORE_PACKAGE})", "", re.sub(r"\\++", "/", path))
