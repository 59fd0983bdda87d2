"""The mutations that make a reply unusual. In a text, `…` is a placeholder for ordinary words."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from random import Random
from typing import Any, NamedTuple

from unrender.spec import Layouts, Spec
from unrender.templates.turns import THINKING
from unrender.text.json_text import dumps, loads
from unrender.text.markers import MARKER
from unrender.writing.calls import fill
from unrender.writing.schemas import schema_of
from unrender.writing.turn import has_unmarked_calls
from unrender_cli.backends.requests import Api
from unrender_cli.fuzzing.slips import Slip, all_slips, with_json_literals


class Target(Enum):
    """What a mutation changes, and what its `choice` is. A cause names its mutations in this order."""

    SLIP = auto()  # A `Slip`.
    VALUE = auto()  # A `Typed`.
    PROSE = auto()  # What the reasoning and the text say.
    NAME = auto()  # The tool's name.
    KEY = auto()  # The first value's key.
    JOINED = auto()  # The strings become one.
    NESTED = auto()  # "array" or "object", which wraps each value.
    ESCAPES = auto()  # JSON's optional escapes are used.
    NEIGHBOURS = auto()  # The sides that get plain arguments.
    NO_ARGUMENTS = auto()
    CALLS = auto()  # A letter for each: `t` has the mutations, `p` is a plain call to another tool.
    ANSWER = auto()  # There is no call. The reply is "text", or is "cut" off inside the reasoning.
    BEFORE = auto()
    AFTER = auto()
    OPENED = auto()  # The prompt opens the reasoning.
    REASONING = auto()  # False for an empty block.
    SPELLING = auto()  # The place of a layout in `calls.open`.
    CHUNKS = auto()  # The most tokens in a chunk, 0 for single characters, or -N for one cut after the Nth marker.
    TOOLS = auto()  # How the offered tools differ from the one tool that fits the call.
    OPTIONS = auto()  # The request's. With the key `AS_JSON`, the calls are plain JSON, as a grammar makes them.
    HISTORY = auto()  # The role that answers each earlier turn of the assistant.
    API = auto()


class Typed(NamedTuple):
    value: Any
    schema: dict[str, Any]


class Mutation(NamedTuple):
    name: str
    target: Target
    choice: Any = None
    contexts: tuple[tuple["Mutation", ...], ...] = ((),)  # Alternatives: other mutations that this one may need.
    is_strict: bool = True  # The template writes such text, so a parser that fails on it is wrong.
    place: int = 0  # In the corpus's list, which has the simpler choices first.


Row = tuple[str, Target, Iterable[Any]]

NAMED_TOOL, AS_JSON = "named", "as_json"
# In UTF-8 the first four end in 0x85 or 0xA0, which are spaces in Latin-1. Then come Unicode's own spaces and line
# breaks, a letter whose lower case is longer, the replacement character and the byte order mark.
_AWKWARD = ["…à…", "… ✅ …", "…Å", "… 你慠", "…\u3000…", "…\x85…", "…\u2028…", "İİ …", "…\ufffd…", "…\ufeff…"]
_STRINGS = {
    "an empty string": [""],
    "whitespace at the edge of a string": [" …", "… ", "…\n", "\n…", "\n\n…\n\n", "\t…", " ", "\n", "    …\n    …\n"],
    "a line break or a tab in a string": ["…\n…", "…\t…", "…\n\n…", "…\n    …\n…"],
    "a control character in a string": ["…\r\n…", "…\x1b[0m…", "…\x08…", "…\x7f…"],
    "a quote in a string": ['…"…', "…'…", '"…"', "'…'", '…"', '…", "…', '…": "…', '"""…"""', "`…`"],
    "a backslash in a string": ["…\\d", "…\\", "…\\n…", "…\\\\…", '…\\"…', "\\u0041", "C:\\new\\table"],
    "non-ASCII text in a string": ["é", "潮汐 …", "🚆", "… 👩‍🔬", "e\u0301", "…\u00a0…", "…\u2028…", "نص"],
    "an awkward Unicode character in a string": _AWKWARD,
    "a path in a string": ["/…/…", "https://example.com/…?a=1#b", "~/…/*.py"],
    "a bracket or a separator in a string": ["…}", "…]", "{…", "[…", "…)", "(…", "…, …", "…; …", "…: …", "…=…", "}}…"],
    "HTML in a string": ["… < …", "… && …", "&amp;", "&lt;…&gt;", "<b>…</b>", "<br/>", "<!-- … -->", "<![CDATA[…]]>"],
    "a code fence in a string": ["```\n…\n```", '```json\n{"…": 1}\n```'],
    "a string that looks like a number": ["7", "007", "1.50", "-3", "1e5", "1_000", "0x1F", "NaN"],
    "a string that looks like a constant": ["null", "true", "None", "False", "NULL"],
    "a string that looks like JSON": ["[1]", '{"…": 1}', "[]", "{}", '{"name": "…", "arguments": {}}'],
    "a long string": [" ".join(f"{number}. …" for number in range(25))],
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
        Typed("…", {"type": ["null", "string"]}),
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
    "a schema with no type": [Typed("…", {"description": "Any."})],
    "const or allOf": [Typed(2, {"const": 2}), Typed(2, {"allOf": [_INTEGER]})],
    "a $ref": [Typed(2, {"$ref": "#/$defs/count"}), Typed("7", {"$ref": "#/$defs/code"})],
}
DEFINITIONS = {"count": _INTEGER, "code": _STRING}
_PROSE = {
    "line breaks in the text": ["…\n…", "…\n\n…", "…:\n- …\n- …", "…\n```\n…\n```\n…"],
    "non-ASCII text": ["é …", "潮汐", "… 🚆"],
    "an awkward Unicode character in the text": _AWKWARD,
    "quotes in the text": ['… "…', "…'s …", "… `…` …", "… \\ …"],
    "brackets in the text": ["… [1] …", "… {…} …", "… <b>…</b>", "… f(x=1) …", "[1] …", '{"answer": 1}', "[1, 2]"],
}
_KEYS = ["file-path", "a.b", "größe", "$top", "two words", "ids[]", "name", "arguments", "type", "from", "_", "X1"]

_REASONING = Mutation("reasoning", Target.REASONING, True)
_ANSWER = Mutation("an answer with no call", Target.ANSWER, "text")
_OPENED = Mutation("reasoning that the prompt opened", Target.OPENED)
_NEIGHBOURS = Mutation("several arguments", Target.NEIGHBOURS, ("after",))
_NO_ARGUMENTS = Mutation("no arguments", Target.NO_ARGUMENTS)
_PARALLEL = Mutation("parallel calls", Target.CALLS, "tp")
_REQUIRED = Mutation("tool_choice `required`", Target.OPTIONS, {"tool_choice": "required"})
_NAMED = Mutation("tool_choice with a name", Target.OPTIONS, {"tool_choice": NAMED_TOOL})
# Each comes with the name of the same option in the format's markup. vLLM's grammar for a named tool asks for the
# arguments alone, and SGLang's asks for a list of calls.
FORCED_JSON = [
    (option.name, Mutation(f"{option.name}, answered in plain JSON", Target.OPTIONS, option.choice | {AS_JSON: shape}))
    for option, shape in ((_REQUIRED, "list"), (_NAMED, "list"), (_NAMED, "arguments"))
]
# The list has a parser of its own, so its second call needs pairs too.
FORCED_JSON += [
    (name, mutation._replace(name=f"{mutation.name} with two calls", contexts=((_PARALLEL._replace(choice="tt"),),)))
    for name, mutation in FORCED_JSON[:1]
]
JSON_LITERALS = Mutation("JSON's literals", Target.SLIP, Slip(with_json_literals))


def string_with(mark: str) -> Mutation:
    return Mutation(f"`{mark}` in a string", Target.VALUE, Typed(f"…{mark}…", _STRING))


def all_mutations(spec: Spec, random: Random) -> Iterator[Mutation]:
    """Yield the mutations that may apply to a format. Of those with the same name, the simplest is first."""
    rows = [*_of_text(spec), *(_of_calls(spec, random) if spec.calls else ()), *_of_requests(spec)]
    plain = [Mutation(name, target, choice) for name, target, choices in rows for choice in choices]
    names = {mutation.name for mutation in plain}

    def value(name: str) -> list[Mutation]:
        return [mutation for mutation in plain if mutation.name == name][:1]

    def contexts(*candidates: Iterable[Mutation]) -> tuple[tuple[Mutation, ...], ...]:
        return tuple(tuple(each) for each in candidates if all(mutation.name in names for mutation in each))

    needs = {
        Target.PROSE: contexts([_ANSWER], []),
        Target.OPENED: contexts([_REASONING]),
        Target.ANSWER: contexts([], [_REASONING]),
        Target.TOOLS: contexts([], [_ANSWER], value("an unusual name")),
        Target.ESCAPES: contexts(value("non-ASCII text in a string")),
    }
    special = {"parameters in another order": [_NEIGHBOURS], "a tool with no properties": [_NO_ARGUMENTS]}
    for mutation in plain:
        own = contexts(special[mutation.name]) if mutation.name in special else None
        yield mutation._replace(contexts=own or needs.get(mutation.target, ((),)))
    values = ("a list", "a boolean", "a line break or a tab in a string", "a quote in a string")
    others = [[_NEIGHBOURS], [_OPENED, _REASONING], [_REASONING], [_PARALLEL], [_ANSWER], [_NO_ARGUMENTS]]
    for_slips = contexts([], *others, *map(value, values))
    yield from (Mutation(name, Target.SLIP, slip, for_slips, is_strict=False) for name, slip in all_slips(spec))


def _of_requests(spec: Spec) -> Iterator[Row]:
    yield "OpenAI's chat API", Target.API, [Api.CHAT]
    yield "the Responses API", Target.API, [Api.RESPONSES]
    yield "Anthropic's API", Target.API, [Api.ANTHROPIC]
    yield "an earlier answer in the history", Target.HISTORY, [("user",)]
    if spec.reasoning:
        yield "thinking switched off", Target.OPTIONS, [{"chat_template_kwargs": THINKING["off"]}]
        yield "`include_reasoning` false", Target.OPTIONS, [{"include_reasoning": False}]
        yield "`stream_reasoning` false", Target.OPTIONS, [{"stream_reasoning": False}]
    if spec.calls:
        yield "a tool's result in the history", Target.HISTORY, [("tool",), ("tool", "tool"), ("tool", "user")]
        yield from ((option.name, option.target, [option.choice]) for option in (_REQUIRED, _NAMED))
        yield "tool_choice `none`", Target.OPTIONS, [{"tool_choice": "none"}]
        yield "`parallel_tool_calls` false", Target.OPTIONS, [{"parallel_tool_calls": False}]
        yield "another tool first in the list", Target.TOOLS, ["first"]
        yield "a tool whose name starts like another's", Target.TOOLS, ["longer", "shorter"]
        yield "optional parameters", Target.TOOLS, ["optional"]
        yield "parameters in another order", Target.TOOLS, ["reversed"]
        yield "a tool with no properties", Target.TOOLS, ["bare"]
        yield "no tools", Target.TOOLS, ["none"]


def _of_text(spec: Spec) -> Iterator[Row]:
    yield from ((name, Target.PROSE, texts) for name, texts in _PROSE.items())
    # A longer start could be read as a marker that was cut off.
    starts = _starts([marker[:5] for marker in (*_call_openers(spec)[:1], *_think_tags(spec)[1:])])
    yield "text that ends in the start of a marker", Target.PROSE, [f"… {start}" for start in starts]
    yield "the start of a marker in the text", Target.PROSE, [f"… {start} …" for start in starts]
    if spec.reasoning:
        yield _REASONING.name, Target.REASONING, [True]
        if spec.reasoning[0].close or spec.messages.open:
            yield "empty reasoning", Target.REASONING, [False]
        if not (spec.messages.open or spec.reasoning[0].interleaved):
            yield _OPENED.name, Target.OPENED, [None]
    yield "several tokens in a chunk", Target.CHUNKS, [10**6, 2, 3, 8, -1, -2, -3, -4]
    yield "single characters as chunks", Target.CHUNKS, [0]


def _of_calls(spec: Spec, random: Random) -> Iterator[Row]:
    calls = spec.calls[0]
    value_closers = _texts(spec, calls.argument_close) or [calls.string_delimiter]
    closers = _texts(spec, calls.close, calls.section_close, spec.messages.close)
    starts = _starts([*value_closers, *closers] if any(value_closers) else closers)
    strings = _STRINGS | {
        "a string that ends in the start of a marker": [f"…{start}" for start in starts],
        "the start of a marker in a string": [f"…{start} …" for start in starts],
    }
    markers = filter(None, (*value_closers, *closers, *_call_openers(spec), *_think_tags(spec)))
    strings |= {f"`{marker}` in a string": _among_words(marker) for marker in markers}
    values = strings | {name: [loads(text) for text in texts] for name, texts in _JSON_VALUES.items()}
    values["a deeply nested value"] = sorted(([_tree(random, 4)] for _ in range(20)), key=lambda tree: len(dumps(tree)))
    yield from ((name, Target.VALUE, [Typed(v, schema_of([v])) for v in each]) for name, each in values.items())
    yield from ((name, Target.VALUE, choices) for name, choices in _SCHEMAS.items())
    yield "an unusual name", Target.NAME, ["get-time", "files.read", "mcp__git__log", "Read2", "ping_all", "function"]
    yield "an unusual key", Target.KEY, _KEYS
    yield "both in one string", Target.JOINED, [None]
    yield "inside a list or an object", Target.NESTED, ["array", "object"]
    yield _NEIGHBOURS.name, Target.NEIGHBOURS, [("after",), ("before",), ("before", "after")]
    yield _NO_ARGUMENTS.name, Target.NO_ARGUMENTS, [None]
    yield _PARALLEL.name, Target.CALLS, ["tp", "pt", "tt", "ptp"]
    yield _ANSWER.name, Target.ANSWER, ["text"]
    if spec.reasoning:
        yield "reasoning that the token limit cuts off", Target.ANSWER, ["cut"]
    if calls.body in ("json", "object") and not calls.python_literals:
        yield "`\\u` escapes in a string", Target.ESCAPES, [None]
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


def _among_words(marker: str) -> list[str]:
    return [shape.format(marker) for shape in ("…{}…", "… {} …", "…\n{}\n…", "…{}")]


def _tree(random: Random, depth: int) -> Any:
    kind = random.choice(["leaf", "list", "object"]) if depth else "leaf"
    if kind == "leaf":
        return random.choice(["…", random.randrange(100)])
    if kind == "list":
        return [_tree(random, depth - 1)] * random.randint(1, 2)
    return {key: _tree(random, depth - 1) for key in random.sample("hijk", random.randint(1, 3))}
