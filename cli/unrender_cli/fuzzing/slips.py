"""Text that models write and templates do not: other whitespace, missing or doubled markup, and other spellings.

Each slip is derived from the spec. The corpus keeps a slip only where our parser reads it as the original message.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from unrender.spec import LAYOUT_KEYS, PLACEHOLDER, Calls, Layouts, Spec
from unrender.text.json_text import dumps
from unrender.text.markers import MARKER

_PART = re.compile(rf"{MARKER.pattern}|<[^<>]+>|(?:\{{[a-z]+\}}|[^\s<\[])+")
_PUNCTUATION = {"object": "{:,}[]", "json": "{:,}[]", "gemma": "{:,}[]", "python": "[(=,)]"}
_SPACES = ("", " ", "\n", "\n\n", "\n  ", "\r\n")
_LINE_BREAK = "a line break between the parts of the arguments"
_ALL_TYPES = ("string", "boolean", "null", "array", "object")
_JSON_STRING = r'"(?:\\.|[^"\\])*"'


class Slip(NamedTuple):
    """A change to the spec that writes the text, or to the written text."""

    respell: Callable[[Spec], Spec] = lambda spec: spec
    edit: Callable[[str], str] = lambda text: text


def all_slips(spec: Spec) -> Iterator[tuple[str, Slip]]:
    """Yield each slip with its name. Slips with the same name are variants, and the simplest is first."""
    parts = _parts(spec)
    for name, pattern in parts.items():
        for which in (-1, 0, None):
            yield f"a missing `{name}`", _replacing(rf"{pattern}\s*", "", which)  # Its line goes with it.
        yield f"a missing `{name}`", _replacing(pattern, "", -1)
        yield f"a missing `{name}`", _replacing(rf"\s*{pattern}\s*", "", -1)
        yield f"a doubled `{name}`", _replacing(pattern, r"\g<0>\g<0>", -1)
    for side, shape, replacement in (("after", r"({})\s*", r"\g<1>{}"), ("before", r"\s*({})", r"{}\g<1>")):
        for (name, pattern), space in product(parts.items(), _SPACES):
            is_inside = len(name) == 1 and "\n" in space  # A parser that fails on one such line break fails on all.
            title = _LINE_BREAK if is_inside else f"other whitespace {side} `{name}`"
            yield title, _replacing(shape.format(pattern), replacement.format(space))
    for space in _SPACES[1:3]:
        yield "whitespace at the start", _replacing(r"\A\s*", space, 0)
        yield "whitespace at the end", _replacing(r"\s*\Z", space, 0)
    yield from _other_layouts(spec)
    if spec.calls:
        yield from _other_literals(spec.calls[0])


def with_json_literals(spec: Spec) -> Spec:
    return spec._replace(render=spec.render._replace(python_types=(), json_types=_ALL_TYPES))


def _parts(spec: Spec) -> dict[str, str]:
    """Map each tag, word and punctuation mark that the template writes to its pattern."""
    tables = (*spec.reasoning[:1], spec.content, spec.messages, *spec.calls[:1])
    texts = [layouts[0].text for table in tables for layouts in _layouts_of(table).values()]
    parts = [part for text in texts for part in _PART.findall(text.replace("{suffix}", spec.render.suffix))]
    for calls in spec.calls[:1]:
        parts += [calls.string_delimiter, *_PUNCTUATION.get(calls.body, "")]
    pieces = {part: PLACEHOLDER.split(part)[::2] for part in parts}
    return {part: r"[\w.$:-]+".join(map(re.escape, each)) for part, each in pieces.items() if any(each)}


def _layouts_of(table: Any) -> dict[str, Layouts]:
    return {key: layouts for key in LAYOUT_KEYS[type(table)] if (layouts := getattr(table, key))}


def _replacing(pattern: str, replacement: str | Callable[[re.Match[str]], str], which: int | None = None) -> Slip:
    """Make the slip that replaces one match, by its number, or else every match."""

    def edit(text: str) -> str:
        if which is None or not (matches := list(re.finditer(pattern, text))):
            return re.sub(pattern, replacement, text)
        found = matches[which]
        new = replacement(found) if callable(replacement) else found.expand(replacement)
        return text[: found.start()] + new + text[found.end() :]

    return Slip(edit=edit)


def _other_layouts(spec: Spec) -> Iterator[tuple[str, Slip]]:
    """Yield the spec's further spellings of each marker, and its further syntaxes for calls and for reasoning."""

    def with_table(key: str, table: Any, spec: Spec) -> Spec:
        return spec._replace(calls=(table,)) if key == "calls" else spec._replace(reasoning=(table,))

    for key, tables in (("reasoning", spec.reasoning), ("calls", spec.calls)):
        for number, table in enumerate(tables[1:], 2):
            yield f"syntax {number} of the spec's {key}", Slip(partial(with_table, key, table))
        for table in tables[:1]:
            for field, layouts in _layouts_of(table).items():
                for layout in layouts[1:]:
                    if layout.tolerated or (key, field) != ("calls", "open"):  # Templates write the other openers.
                        changed = table._replace(**{field: (layout,)})  # type: ignore[arg-type]
                        yield f"the spelling `{layout.text.strip()}`", Slip(partial(with_table, key, changed))
    for quote in ("'", ""):
        yield "other quotes in a tag", _replacing(r'(?<=\w=)"([\w.-]+)"', rf"{quote}\1{quote}")
    yield "other quotes in a tag", _replacing(r"(<\w+=)([\w.-]+)>", r'\1"\2">')


def _other_literals(calls: Calls) -> Iterator[tuple[str, Slip]]:
    def rendering(**habits: object) -> Slip:
        return Slip(lambda spec: spec._replace(render=spec.render._replace(**habits)))  # type: ignore[arg-type]

    def keys(**names: tuple[str]) -> Slip:
        return Slip(lambda spec: spec._replace(calls=(spec.calls[0]._replace(**names),)))  # type: ignore[arg-type]

    for spacing in ("compact", "spaced"):
        yield "other spacing of JSON", rendering(spacing=spacing)
    yield _LINE_BREAK, rendering(spacing="indented")
    yield "Python's literals in place of JSON's", rendering(python_types=_ALL_TYPES, json_types=(), quote="'")
    yield "JSON's literals in place of Python's", Slip(with_json_literals)
    yield "a comma before a closing bracket", _replacing(r"(?<=[^\s\[{(])[\]})]", r",\g<0>", 0)
    yield "an unescaped line break in a string", _replacing(r"(?<!\\)\\n", "\n")
    yield "an unescaped quote in a string", _replacing(r'(?<!\\)\\"', '"')
    yield "a code fence around the calls", _replacing(r"(?s)\A.+\Z", "```\n\\g<0>\n```")
    if delimiter := re.escape(calls.string_delimiter):
        for quote in "\"'":
            yield f"`{quote}` in place of `{calls.string_delimiter}`", _replacing(delimiter, quote)
        yield "keys in quotes", _replacing(r"(?<=[{,])(\w+):", r'"\1":')
    if calls.body == "object" and calls.name_keys:
        name, arguments = (re.escape(dumps(each[0])) for each in (calls.name_keys, calls.arguments_keys))
        flat = rf"\{{(?:{_JSON_STRING}|[^{{}}\"])*\}}"
        name_first = rf"({name}: ?{_JSON_STRING})(,\s*)({arguments}: ?{flat})"
        yield "the arguments before the name", _replacing(name_first, r"\3\2\1")
        as_string = _replacing(rf"({arguments}: ?)({flat})", lambda found: found[1] + dumps(found[2]))
        yield "the arguments as a string", as_string
        yield "no key for empty arguments", _replacing(rf",\s*{arguments}: ?\{{\}}", "")
        for key in dict.fromkeys((*calls.arguments_keys, "arguments", "parameters")):
            yield f"the key `{key}`", keys(arguments_keys=(key,))
        yield from ((f"the key `{key}`", keys(name_keys=(key,))) for key in calls.name_keys[1:])
    elif calls.body in ("json", "gemma"):
        yield "no braces for empty arguments", _replacing(r"\{\}", "")
