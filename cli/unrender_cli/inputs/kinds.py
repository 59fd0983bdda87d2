"""The table of input kinds. To add a kind, write a module with a `Reader` class and give it a row here.

A row says how the kind is recognized, so that its module is imported only for an input that needs it.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from typing import Any, NamedTuple

from unrender_cli.core.generation import InputProblem, Item, RowEnd, RowStart, Source
from unrender_cli.core.lookup import dig, list_at, text_at
from unrender_cli.core.servers import SERVERS, servers_with_logs
from unrender_cli.inputs.api_shapes import api_of, is_batch_line

RAW_KEYS = ("raw_output", "raw_text", "raw_response")
OUTPUT_KEYS = (
    *("model_output", "generated_text", "output_text", "generation"),
    *("completion", "output", "response", "prediction"),
)
GENERAL_KEYS = ("text", "content")  # These may hold the question too.
TEXT_KEYS = (*RAW_KEYS, *OUTPUT_KEYS, *GENERAL_KEYS)
OTHER_ROLES = ("system", "developer", "user", "tool")
PASTE_LIMIT = 16 << 20

_TIME_STAMP = r"(?:\d[-/]\d\d[ T]|[A-Z][a-z]{2} [ \d]\d |/\d{4}:)\d\d:\d\d:\d\d"
_LEVEL = r"(?:TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|FATAL|CRITICAL)\b"
# How a line of any program's log may start.
RECORD_START = rf'(?:.{{0,40}}?{_TIME_STAMP}|\[?{_LEVEL}|\{{"log":|\{{.*"(?:MESSAGE|levelname)":)'
_SPEAKER = rf"(?!(?i:{_LEVEL}))(?:[^\W\d_a-z][^\W\d_A-Z]*+ ?){{1,2}}: "  # As in a dialogue with time stamps.
# A time or a level alone is common in answers, so a line of a log needs a second sign.
_LOG_LINE = (
    rf"(?m)^(?![|*-] )(?:(?=.{{0,40}}?{_TIME_STAMP})"
    rf"(?=.{{0,120}}?(?:\b{_LEVEL}|\[(?i:{_LEVEL})|level=|\w\[\d++\]: |\b(?:GET|POST) ++\"?/|\w\.(?:go|py|rs|cpp):\d"
    rf"|\d:\d\d:\d\d(?:[.,]\d{{3,9}}+Z?\]? |Z?\] (?!{_SPEAKER})|Z? [a-z\[])))"
    rf'|\[{_LEVEL} *+\]|{_LEVEL}(?::[\w.]++:\S|: {{2}}| ++[\[\d])|\{{"log":|\{{.*"(?:MESSAGE|levelname)":)'
)
_SNIFF_CHARS = 16 << 10
# These wrappers may hide a keyword: they write a line as bytes, or split it in two.
_WRAPPER_KEYWORDS = ('"MESSAGE"', " stdout P ", " stderr P ")


class JsonKind(NamedTuple):
    """JSON values, one after another or in an array. The module's `Reader` is a `ValueReader`.

    An array is offered as a list of its first item. If no kind claims that, its items are offered one by one.
    """

    module: str
    claims: Callable[[Any], object]


class LineKind(NamedTuple):
    """Lines that a program wrote. The module's `Reader` has the patterns `ANY_LINE` and `REPLY_LINE`.

    It is asked only about a text that holds one of the `keywords`.
    """

    module: str
    keywords: Sequence[str]


class TextKind(NamedTuple):
    """A whole text. The module has a function `read(text, source) -> Iterable[Item]`.

    It is asked only about a text that has the `sign` near its start.
    """

    module: str
    sign: str


class FieldNeededError(ValueError):
    """The rows can be read only after the user has chosen a column with `--field`."""


class ValueReader:
    """Reads the JSON values of one file. `take` raises ValueError for a bad value, and the next is read."""

    def __init__(self, field: str | None = None) -> None:
        self.field = field

    def take(self, value: Any, source: Source) -> Iterable[Item]:
        raise NotImplementedError

    def preview(self, values: Iterable[Any]) -> None:
        """Look at the first values before any is taken. They are decoded only if the reader asks for them."""

    def finish(self) -> Iterable[Item]:
        return ()


def as_row(row: dict[str, Any], turns: Iterable[Item]) -> Iterator[Item]:
    """Put the turns of a conversation between the start and the end of their row."""
    yield RowStart()
    is_complete = True
    for item in turns:
        is_complete = is_complete and not (isinstance(item, InputProblem) and item.fatal)
        yield item
    if is_complete:
        yield RowEnd(row)


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and ("raw" in value or "chunks" in value)


def _is_message(value: Any) -> bool:
    return dig(value, "role") == "assistant" and not value.keys().isdisjoint(("content", "tool_calls", "function_call"))


def _is_row(value: Any) -> bool:
    """A call may have a key such as `text` too, and a call is a generation."""
    if not isinstance(value, dict) or "arguments" in value or "tool_calls" in value:
        return False
    texts = (isinstance(value.get(key), str) or text_at(value, key, 0) for key in value.keys() & TEXT_KEYS)
    return any(texts) or bool(text_at(value, "conversations", 0, "from"))


def items_of(value: Any) -> list[Any]:
    """The conversation that a value holds, if it is a request's body, a list of messages or one message."""
    if isinstance(value, list):
        return value
    if text_at(value, "input") and "model" in value:
        return [{"role": "user", "content": value["input"]}]
    return [value] if dig(value, "role") else list_at(value, "messages") or list_at(value, "input")


def _is_request(value: Any) -> bool:
    """A row of a data set may hold a conversation too, but then it is the prompt of the row's text."""
    first = dig(items_of(value), 0)
    match first:
        case {"role": role, "content": _} if role in OTHER_ROLES:
            return first is value or not _is_row(value)
        case {"type": "reasoning", "summary": _} | {"type": "function_call" | "function_call_output", "call_id": _}:
            return not _is_row(value)
    return _is_message(first) and isinstance(value, dict) and not _is_row(value)


# Quotes, a fence, a margin, a colour code, or an escape.
_SNIPPET_SIGN = r"""\A\s*(?:["'>]|```|~~~)|\A\n*+(?:    |\t)|\x1b\[|\\[nu"x<_\[]|&(?:lt|#\w{2,4});"""
# What printed replies, errors and copies of chats have, and few answers do.
_PASTE_SIGN = (
    r"""(?:[Rr]ole|[Cc]alls?|[Rr]eason|hoices|[Dd]elta|ontent|_text|kwargs|[Nn]ame(?=.{0,80}[Cc]all))\\?["'\]]? ?[:=]"""
    r"""|(?:Message|Part|Block|Call|Output|Chunk|Response|Result) ?[({\[=]|(?:rror|xception)["']?:|ailed |rror pars"""
    r"""|["'](?:<[|｜\w]|\[TOOL|data: )|\\n<"""
    r"""|\A\s*+(?:>>> |<details|Thinking|Thought |\[Start th|\W{0,4}(?i:user|you|human)\W)"""
    r"""|curl|ollama run|llama-cli|={10}\n|\A\s*+\[["']"""
)

# Within each sort of kind, the first row that fits wins.
KINDS: dict[str, JsonKind | LineKind | TextKind] = {
    "records": JsonKind("records", _is_record),
    "capture": JsonKind("captures.bodies", api_of),
    "har": JsonKind("captures.har", lambda value: isinstance(dig(value, "log", "entries"), list)),
    "batch": JsonKind("captures.batch", is_batch_line),
    "messages": JsonKind("messages", _is_message),
    "request": JsonKind("transcripts.requests", _is_request),
    "dataset": JsonKind("dataset", _is_row),
    **{name: LineKind(f"logs.{name}", SERVERS[name].log_keywords) for name in servers_with_logs()},
    "http": LineKind("captures.http", ("data:", "HTTP/", " bytes data]", "  Trying ", "ontent-")),
    "snippet": TextKind("pasted.snippet", _SNIPPET_SIGN),
    "paste": TextKind("pasted.report", _PASTE_SIGN),
    "text": TextKind("text", ""),
    # Looked for in what a text or a snippet holds.
    "transcript": TextKind("transcripts.rendered", r"[>|｜](?:[uU]ser|system|developer|tool|ipython)[\s<|｜]|\[INST\]"),
}


def load(kind: str) -> Any:
    return import_module(f"{__package__}.{KINDS[kind].module}")


def may_be(name: str, text: str) -> bool:
    """Whether a text has the sign of this text kind near its start."""
    kind = KINDS[name]
    return isinstance(kind, TextKind) and bool(re.search(kind.sign, text[:_SNIFF_CHARS]))


def is_transcript(raw: str) -> bool:
    kind = KINDS["transcript"]
    has_sign = isinstance(kind, TextKind) and raw.lstrip().startswith(("<", "[")) and re.search(kind.sign, raw)
    return bool(has_sign and load("transcript").is_conversation(raw))


def is_log(text: str) -> bool:
    """Whether most lines are those of a program's log. A table of times or a list of warnings is no log."""
    sample = text if len(text) < _SNIFF_CHARS else text[: _SNIFF_CHARS // 2] + text[-_SNIFF_CHARS // 2 :]
    lines = sample.strip().count("\n") + 1
    return lines > 1 and 2 * len(re.findall(_LOG_LINE, sample)) > lines


def candidate_kinds(text: str, names: Iterable[str] = KINDS) -> list[str]:
    """List the line kinds whose keywords are in this text."""
    is_wrapped = any(wrapper in text for wrapper in _WRAPPER_KEYWORDS)
    return [
        name
        for name in names
        if isinstance(kind := KINDS[name], LineKind) and (is_wrapped or any(word in text for word in kind.keywords))
    ]
