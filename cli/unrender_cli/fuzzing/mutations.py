"""The mutations that make a reply unusual. In a text, `…` is a placeholder for ordinary words."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from random import Random
from typing import Any, NamedTuple

from unrender.spec import Layouts, Spec
from unrender.text.json_text import dumps, loads
from unrender.text.markers import MARKER
from unrender.writing.calls import fill
from unrender.writing.schemas import schema_of
from unrender.writing.turn import has_unmarked_calls


class Target(Enum):
    """What a mutation changes, and what its `choice` is. A case is cut down in this order."""

    VALUE = auto()  # A `Typed`.
    PROSE = auto()  # What the reasoning and the text say.
    NAME = auto()  # The tool's name.
    KEY = auto()  # The first value's key.
    JOINED = auto()  # The strings become one.
    NESTED = auto()  # "array" or "object", which wraps each value.
    NEIGHBOURS = auto()  # The sides that get plain arguments.
    NO_ARGUMENTS = auto()
    CALLS = auto()  # A letter for each: `t` has the mutations, `p` is a plain call to another tool.
    ANSWER = auto()  # There is no call.
    BEFORE = auto()
    AFTER = auto()
    OPENED = auto()  # The prompt opens the reasoning.
    REASONING = auto()
    SPELLING = auto()  # The place of a layout in `calls.open`.
    CHUNKS = auto()  # The most tokens in a chunk, or 0 for single characters.


class Typed(NamedTuple):
    value: Any
    schema: dict[str, Any]


class Mutation(NamedTuple):
    name: str
    target: Target
    choice: Any = None


Row = tuple[str, Target, Iterable[Any]]

_STRINGS = {
    "an empty string": [""],
    "whitespace at the edge of a string": [" …", "… ", "…\n", "\n…", "\n\n…\n\n", "\t…", " ", "\n", "    …\n    …\n"],
    "a line break or a tab in a string": ["…\n…", "…\t…", "…\n\n…", "…\n    …\n…"],
    "a control character in a string": ["…\r\n…", "…\x1b[0m…", "…\x08…", "…\x7f…"],
    "a quote in a string": ['…"…', "…'…", '"…"', "'…'", '…"', '…", "…', '…": "…', '"""…"""', "`…`"],
    "a backslash in a string": ["…\\d", "…\\", "…\\n…", "…\\\\…", '…\\"…', "\\u0041", "C:\\new\\table"],
    "non-ASCII text in a string": ["é", "潮汐 …", "🚆", "… 👩‍🔬", "e\u0301", "…\u00a0…", "…\u2028…", "نص"],
    "a bracket or a separator in a string": ["…}", "…]", "{…", "[…", "…)", "(…", "…, …", "…; …", "…: …", "…=…", "}}…"],
    "HTML in a string": ["… < …", "… && …", "&amp;", "&lt;…&gt;", "<b>…</b>", "<br/>", "<!-- … -->", "<![CDATA[…]]>"],
    "a code fence in a string": ["```\n…\n```", '```json\n{"…": 1}\n```'],
    "a string that looks like a number": ["7", "007", "1.50", "-3", "1e5", "1_000", "0x1F", "NaN"],
    "a string that looks like a constant": ["null", "true", "None", "False", "NULL"],
    "a string that looks like JSON": ["[1]", '{"…": 1}', "[]", "{}", '{"name": "…", "arguments": {}}'],
    "a long string": ["… " * 60 + "…"],
}
_JSON_VALUES = {
    "a number": ["2", "0", "-3", "0.5", "-12.25", "1234567"],
    "a number with an exponent or a last zero": ["1.0", "1e3", "1.50", "2.5E-7", "1e+21", "-0.0"],
    "a number with many digits": ["9007199254740993", "18446744073709551617", "-1" + "0" * 30],
    "a boolean": ["true", "false"],
    "a list": ["[1]", '["…"]', '["…", "7"]', "[1.5, -2]", "[[1], [2, 3]]", '[{"k": "…"}, {"k": "…"}]'],
    "an object": ['{"k": 1}', '{"k": "…"}', '{"k": {"j": [1, 2]}}', '{"name": "…", "arguments": {"k": 1}}'],
    "an empty list or object": ["[]", "{}", "[[]]", '{"k": {}}', '{"k": []}'],
    "a constant in a list or an object": ["[true]", '{"k": false}', "[null]", '{"k": null}'],
}
_INTEGER, _STRING, _NULL = ({"type": name} for name in ("integer", "string", "null"))
_SCHEMAS = {
    "null": [Typed(None, {"type": ["integer", "null"]}), Typed(None, {"anyOf": [_STRING, _NULL]})],
    "a list of types": [
        Typed(2, {"type": ["integer", "null"]}),
        Typed(True, {"type": ["null", "boolean"]}),
        Typed("…", {"type": ["integer", "string"]}),
        Typed("7", {"type": ["string", "null"]}),
        Typed(7, {"type": ["string", "integer"]}),
    ],
    "anyOf or oneOf": [
        Typed(2, {"anyOf": [_INTEGER, _NULL]}),
        Typed("7", {"anyOf": [_STRING, _NULL]}),
        Typed([1], {"anyOf": [{"type": "array", "items": _INTEGER}, _NULL]}),
        Typed("…", {"oneOf": [_INTEGER, _STRING]}),
        Typed(0.5, {"oneOf": [{"type": "boolean"}, {"type": "number"}]}),
    ],
    "an enum with no type": [Typed(2, {"enum": [1, 2]}), Typed("7", {"enum": ["7", "8"]})],
    "a $ref": [Typed(2, {"$ref": "#/$defs/count"}), Typed("7", {"$ref": "#/$defs/code"})],
}
DEFINITIONS = {"count": _INTEGER, "code": _STRING}
_PROSE = {
    "line breaks in the text": ["…\n…", "…\n\n…", "…:\n- …\n- …", "…\n```\n…\n```\n…"],
    "non-ASCII text": ["é …", "潮汐", "… 🚆"],
    "brackets in the text": ["… [1] …", "… {…} …", "… <b>…</b>", "… f(x=1) …", "[1] …", '{"answer": 1}', "[1, 2]"],
}
_KEYS = ["file-path", "a.b", "größe", "$top", "two words", "ids[]", "name", "arguments", "type", "from", "_", "X1"]


def all_mutations(spec: Spec, random: Random) -> dict[str, list[Mutation]]:
    """List the mutations that apply to a format, by name, with the simplest choice first."""
    rows = [*_of_text(spec), *(_of_calls(spec, random) if spec.calls else ())]
    return {name: [Mutation(name, target, choice) for choice in choices] for name, target, choices in rows}


def _of_text(spec: Spec) -> Iterator[Row]:
    yield from ((name, Target.PROSE, texts) for name, texts in _PROSE.items())
    # A longer start could be read as a marker that was cut off.
    starts = _starts([marker[:5] for marker in (*_call_openers(spec)[:1], *_think_tags(spec)[1:])])
    yield "text that ends in the start of a marker", Target.PROSE, [f"… {start}" for start in starts]
    yield "the start of a marker in the text", Target.PROSE, [f"… {start} …" for start in starts]
    if spec.reasoning:
        yield "reasoning", Target.REASONING, [None]
        if not (spec.messages.open or spec.reasoning[0].interleaved):
            yield "reasoning that the prompt opened", Target.OPENED, [None]
    yield "several tokens in a chunk", Target.CHUNKS, [10**6, 2, 3, 8]
    yield "single characters as chunks", Target.CHUNKS, [0]


def _of_calls(spec: Spec, random: Random) -> Iterator[Row]:
    calls = spec.calls[0]
    value_closers = _texts(spec, calls.argument_close) or [calls.string_delimiter]
    closers = _texts(spec, calls.close, calls.section_close, spec.messages.close)
    starts = _starts([*value_closers, *closers] if any(value_closers) else closers)
    strings = _STRINGS | {
        "a string that ends in the start of a marker": [f"…{start}" for start in starts],
        "the start of a marker in a string": [f"…{start} …" for start in starts],
        "a value's closer in a string": _among_words(value_closers),
        "a call's closer in a string": _among_words(closers),
        "a call's opener in a string": _among_words(_call_openers(spec)),
        "a think tag in a string": _among_words(_think_tags(spec)[::-1]),
    }
    values = strings | {name: [loads(text) for text in texts] for name, texts in _JSON_VALUES.items()}
    values["a deeply nested value"] = sorted(([_tree(random, 4)] for _ in range(20)), key=lambda tree: len(dumps(tree)))
    yield from ((name, Target.VALUE, [Typed(v, schema_of([v])) for v in each]) for name, each in values.items())
    yield from ((name, Target.VALUE, choices) for name, choices in _SCHEMAS.items())
    yield "an unusual name", Target.NAME, ["get-time", "files.read", "mcp__git__log", "Read2", "ping_all", "function"]
    yield "an unusual key", Target.KEY, _KEYS
    yield "both in one string", Target.JOINED, [None]
    yield "inside a list or an object", Target.NESTED, ["array", "object"]
    yield "several arguments", Target.NEIGHBOURS, [("after",), ("before",), ("before", "after")]
    yield "no arguments", Target.NO_ARGUMENTS, [None]
    yield "parallel calls", Target.CALLS, ["tp", "pt", "tt", "ptp"]
    yield "an answer with no call", Target.ANSWER, [None]
    if not has_unmarked_calls(spec):
        yield "text before the calls", Target.BEFORE, [None]
    if (calls.section_close or calls.close) and not (spec.messages.open or spec.content.open):
        yield "text after the calls", Target.AFTER, [None]
    places = [place for place, layout in enumerate(calls.open) if not layout.tolerated]
    if len(places) > 1:
        yield "a spelling of the call", Target.SPELLING, places


def _texts(spec: Spec, *layouts: Layouts) -> list[str]:
    return [fill(spec, each, name="f", any="f", id="f", index="1").strip() for each in layouts if each]


def _call_openers(spec: Spec) -> list[str]:
    """Return the markers that open a section and a call, without the text after them."""
    texts = _texts(spec, spec.calls[0].section_open, spec.calls[0].open) if spec.calls else []
    return [found[0] if (found := MARKER.search(text)) else text for text in texts if text != "f"]


def _think_tags(spec: Spec) -> list[str]:
    return _texts(spec, spec.reasoning[0].open, spec.reasoning[0].close) if spec.reasoning else []


def _starts(markers: list[str]) -> list[str]:
    starts = (marker[:length].rstrip() for marker in markers for length in (1, 2, len(marker) // 2, len(marker) - 1))
    return [start for start in dict.fromkeys(starts) if start and start not in markers]


def _among_words(markers: list[str]) -> list[str]:
    return [shape.format(marker) for shape in ("…{}…", "… {} …", "…\n{}\n…", "…{}") for marker in markers if marker]


def _tree(random: Random, depth: int) -> Any:
    kind = random.choice(["leaf", "list", "object"]) if depth else "leaf"
    if kind == "leaf":
        return random.choice(["…", random.randrange(100)])
    if kind == "list":
        return [_tree(random, depth - 1)] * random.randint(1, 2)
    return {key: _tree(random, depth - 1) for key in random.sample("hijk", random.randint(1, 3))}
