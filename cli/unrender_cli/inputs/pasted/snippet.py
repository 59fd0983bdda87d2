"""Reads one generation that was pasted as a string literal, with escaped markers, or inside a Markdown fence."""

import html
import re

from unrender_cli.core.generation import Generation, InputProblem, Item, Source, Text, origin_of
from unrender_cli.core.lookup import PYTHON_STRING, decode_at, python_value
from unrender_cli.inputs import text as plain
from unrender_cli.inputs.blocks import TERMINAL_CODE
from unrender_cli.inputs.kinds import TEXT_KEYS
from unrender_cli.inputs.pasted.marked import is_marked_up, markers_in, outside_calls

_TRIPLE_QUOTED = r"""(?P<q>["'])(?P=q){2}(?:[^\\"']++|\\(?s:.)|(?!(?P=q){3})["'])*+(?P=q){3}"""
_KEY = rf"""["'](?:raw|{"|".join(TEXT_KEYS)})["']: *"""
_FENCED = r"(?s)(`{3,}+|~{3,}+)[^`\n]*\n(.*)\n\1"
_STRING_ESCAPES = r"""[^"'`\n]*?(?:[>\]]\\n|\\n<|\{\\")[^\n]*+\Z"""
_WEB_ESCAPES = r"&lt;|&#0*60;|&#x0*3[cC];"
_MARKDOWN_ESCAPES = r"\\([<>\[\]_|*{}])"


def read(text: str, source: Source) -> list[Item]:
    for undo, what in ((_without_colours, "colour codes were"), (_without_margin, "indentation or a quote prefix was")):
        if (bare := undo(text)) != text and is_marked_up(bare):
            note = f"{what} removed from this text; use `--input text` to read the text unchanged"
            *notes, generation = read(bare, source)
            return [InputProblem(source, note, fatal=False), *notes, generation]
    inner = unfenced(text)
    raw = unquoted(inner.strip())
    if inner != text and not is_marked_up(raw or inner) and not unescaped(inner):
        return [*plain.read(text, source)]  # An answer that is one block of code.
    if raw is None and (raw := unescaped(inner)):
        note = "the markers in this text are escaped, so it was unescaped once; use `--input text` to read it unchanged"
        return [InputProblem(source, note, fatal=False), Generation("", source, origin_of("snippet"), Text(raw))]
    if raw is None and inner == text:
        return [*plain.read(text, source)]
    return [Generation("", source, origin_of("snippet"), Text(inner if raw is None else raw))]


def _without_colours(text: str) -> str:
    """A program colours whole lines or markers. A code that stands only inside a call's value is the model's own."""
    if "\x1b" not in text or "\x1b" not in outside_calls(text):
        return text
    return re.sub(TERMINAL_CODE, "", text) if re.search(rf"(?m)^\x1b|>\x1b|{TERMINAL_CODE}(?:$|<)", text) else text


def _without_margin(text: str) -> str:
    """Take off the `>` of a quotation, or the indentation of a block of code, if every line has it."""
    margin = re.match(r"\n*+(?:( {0,3}(?:> ?){1,5}+)|( {4,}+|\t++))", text)
    if not margin or (margin[2] and "\n" not in text.strip()):
        return text
    prefix = margin[0].lstrip("\n")
    lines = text.strip("\n").split("\n")
    if not all(line.startswith(prefix) or line.strip() in ("", prefix.strip()) for line in lines):
        return text
    return "\n".join(line[len(prefix) :] for line in lines)


def unfenced(text: str) -> str:
    """Remove the fence, if one fence wraps the whole text.

    A reply that starts with one code block and ends with another is not wrapped: its second fence has no language.
    """
    if not (fenced := re.fullmatch(_FENCED, text.strip())):
        return text
    inner_fence = re.search(rf"^{fenced[1]}(.*)", fenced[2], re.MULTILINE)
    return text if inner_fence and not inner_fence[1].strip() else fenced[2]


def unquoted(pasted: str) -> str | None:
    """Decode a string literal. If it was copied out of an object, it may still have its key and its comma."""
    if not pasted.startswith(("'", '"')):
        return None
    if not (found := re.fullmatch(f"(?:{_KEY})?({PYTHON_STRING}|{_TRIPLE_QUOTED}),?", pasted)):
        return None
    literal = found[1]
    try:
        value, end = decode_at(literal)
    except ValueError:
        end = 0
    if end < len(literal):
        value = python_value(literal)
    return value if isinstance(value, str) else None


def unescaped(text: str) -> str | None:
    """Undo one layer of escapes, if the escapes hide all the markers, or all the line breaks and quotes.

    A text that only shows how to escape a marker has it in mid-sentence, and is left alone.
    """
    text = text.strip()
    has_markers = bool(markers_in(text))
    if re.match(_STRING_ESCAPES, text) or (not has_markers and re.search(r"\\(?:u003[cC]|x3[cC])", text)):
        from unrender_cli.inputs.pasted import literals

        if '\\"' in text and re.search(r'(?<!\\)"', text):
            return None
        undone = literals.unescaped(text)
    elif not has_markers and re.search(_WEB_ESCAPES, text):
        undone = html.unescape(text)
    elif re.match(r"[^<]*?(?:\\<|<[\w|/]+\\_|\\\[TOOL)", text) and not re.search(r"(?<!\\)</?\w+>.*\\_", text[:2000]):
        undone = re.sub(_MARKDOWN_ESCAPES, r"\1", text)
    else:
        return None
    markers = markers_in(undone)
    is_used = not markers or any(re.search(rf"(?m)^\s?{re.escape(each)}", undone) for each in set(markers))
    return undone if (is_used or undone.endswith((">", "}", "]"))) and is_marked_up(undone) else None
