"""Tests for a model's markup in a text, and for the parts of that markup that a reporter left out."""

import re
from functools import lru_cache

import unrender
from unrender.detection.marker_index import index

_MAY_BE_MARKED = r"[<\[◁]|\A\s*+(?:[\w.:-]++\s?)?\{|assistant(?:final|commentary|analysis)|to=functions"
_ANY_MARKER = r"<[^<>=\s]{1,40}>(?:assistant\b)?|\[/?[A-Z_]++\]"
_DOTS = r"(?:\.{3}|…)"
_OMISSION = r"(?i:truncated|snip(?:ped)?|omitted|elided|redacted|省略|截断)"
_ELISION = (
    rf"(?m){_DOTS}\s{{0,9}}\Z|^[ \t]*+{_DOTS}[ \t]*+$|[{{\[(,:=>\"] ?{_DOTS}|{_DOTS} ?[}}\])<\"]"
    rf"|[\[(<][^\n\[(<]{{0,30}}{_OMISSION}[^\n\])>]{{0,30}}[\])>]"
)
_TEMPLATE = r"(?m)\{%-? *+(?:if|for|set|end|else|macro)|\{\{-? *+(?:if|range|end|\.[A-Z])|^root ::="


def markers_in(text: str) -> list[str]:
    """List the markers of known formats in the text, whether they are used or only mentioned."""
    return index().scan(text)


@lru_cache(maxsize=64)  # The scan of a paste may ask about the same text many times.
def is_marked_up(text: str) -> bool:
    """Whether some format finds a call, reasoning or any other structure in the text."""
    if not re.search(_MAY_BE_MARKED, text):
        return False
    result = unrender.parse(text)
    has_fault = any(diagnostic.severity != "note" for diagnostic in result.diagnostics)
    return has_fault or (result.message["content"] or "").strip() != text.strip()


def is_reply(text: str) -> bool:
    """Whether the text is marked up, and says something: `<think>...</think>` only names the markers."""
    return is_marked_up(text) and bool(re.search(r"\w\w", re.sub(_ANY_MARKER, "", text)))


def is_template(text: str) -> bool:
    """Whether the text is a chat template, in Jinja or Go's language, or a grammar."""
    return bool(re.search(_TEMPLATE, text))


def has_call(text: str) -> bool:
    return "tool_calls" in unrender.parse(text).message


def holds_call(text: str) -> bool:
    """Whether the text has a call, which may be broken or cut off."""
    result = unrender.parse(text)
    return "tool_calls" in result.message or any(found.severity == "error" for found in result.diagnostics)


def outside_calls(text: str) -> str:
    """Remove the calls from a text, also those that are cut off. Their values say nothing about the kind of text."""
    if not re.search(_MAY_BE_MARKED, text):
        return text
    result = unrender.parse(text)
    if "tool_calls" not in result.message and all(found.code != "cut-off-call" for found in result.diagnostics):
        return text
    return "\n".join(filter(None, (result.message.get("reasoning_content"), result.message["content"])))


def is_elided(text: str) -> bool:
    """Whether dots stand for a part of the text's structure. Dots in prose, or in reasoning, are the model's own."""
    reply = text.rpartition("</think>")[2]
    start = re.search(r"[<\[{]", reply)
    return bool(start and re.compile(_ELISION).search(reply, start.start()))
