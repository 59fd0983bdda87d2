"""Checks that the tools, and each part of their definitions, reach the prompt."""

from collections.abc import Iterator, Sequence
from typing import Any

from unrender.templates.lint.conversations import Conversations, Flaw, Probe, Prompt, Shape, first
from unrender.templates.lint.examples import ASKED, CALLS, FOLLOW_UP, KEY, STRING, TOOLS, WITH_SYSTEM, tool

_FUNCTION = TOOLS[0]["function"]
_NAME, _DESCRIPTION = _FUNCTION["name"], _FUNCTION["description"]
_WORD = "Basel"  # Each definition below has this word in the part that is checked.
_CHOICE = {"type": "string", "enum": [_WORD, "Ghent"]}
_OBJECT = {"type": "object", "description": "Who travels.", "properties": {_WORD: STRING}, "required": []}
_DESCRIBED = {"description": STRING["description"]}


def _with_parameter(schema: dict[str, Any], definitions: dict[str, Any] | None = None) -> dict[str, Any]:
    definition = tool(_NAME, _DESCRIPTION, {KEY: schema})
    definition["function"]["parameters"] |= {"$defs": definitions} if definitions else {}
    return definition


_PARTS = {
    "a tool's description": tool(_NAME, f"Lists the trains to {_WORD}.", {KEY: STRING}),
    "a parameter's name": tool(_NAME, _DESCRIPTION, {_WORD: STRING}),
    "a parameter's description": _with_parameter(STRING | {"description": f"A town near {_WORD}."}),
    "`enum`": _with_parameter(_DESCRIBED | _CHOICE),
    "an object's `properties`": _with_parameter(_OBJECT),
    "an array's `items`": _with_parameter(_DESCRIBED | {"type": "array", "items": _OBJECT}),
    "`anyOf`": _with_parameter(_DESCRIBED | {"anyOf": [_CHOICE, {"type": "null"}]}),
    "`oneOf`": _with_parameter(_DESCRIBED | {"oneOf": [_CHOICE, {"type": "integer"}]}),
    "the target of `$ref`": _with_parameter(_DESCRIBED | {"$ref": "#/$defs/Town"}, {"Town": _CHOICE}),
    "`const`": _with_parameter(STRING | {"const": _WORD}),
}
# Definitions that OpenAI's API takes, and that pydantic and MCP servers write.
_VALID = {
    "a tool with no parameters": tool(_NAME, _DESCRIPTION, {}),
    "a parameter without a description": _with_parameter({"type": "string"}),
    'a parameter with `"type": ["string", "null"]`': _with_parameter(STRING | {"type": ["string", "null"]}),
}
_UNDESCRIBED: dict[Shape, dict[str, Any]] = {
    "tool without a description": {key: value for key, value in _FUNCTION.items() if key != "description"},
    "null description": _FUNCTION | {"description": None},
}
# Names that a template may take for a keyword of the schema, or for a method of Python's dict.
_KEYWORDS = ("description", "type", "properties", "required", "items", "enum", "title", "default", "nullable")


def tool_flaws(conversations: Conversations, no_call: Flaw | None) -> Iterator[Flaw | None]:
    """Check the tools. `no_call` is the flaw of the simplest call, which is not reported if the tools are lost too."""
    flaw = _check_offer(conversations, ASKED[:1])
    if flaw and flaw.kind == "tools-dropped" and not _check_offer(conversations, WITH_SYSTEM):
        flaw = flaw._replace(detail=f"{flaw.detail}, unless there is a system message")
    elif flaw and no_call and not flaw.error:
        has_no_tools = flaw.kind == "unsupported" or "tools" not in conversations.source
        detail = f"{flaw.detail}, and earlier calls are not written either"
        yield flaw._replace(kind="no-tools" if has_no_tools else flaw.kind, detail=detail)
        return
    yield from (flaw, no_call)
    if not flaw:
        longer = [WITH_SYSTEM, FOLLOW_UP, conversations.call_and_result()]
        flaws = (_check_offer(conversations, messages) for messages in longer)
        yield first(flaw for flaw in flaws if flaw and flaw.kind == "tools-dropped")
        yield from _definition_flaws(conversations)


def _check_offer(conversations: Conversations, messages: Sequence[dict[str, Any]]) -> Flaw | None:
    """Check that both tools reach the prompt. The second is never called, so only its definition names it."""

    def judge(prompt: Prompt) -> Flaw | None:
        missing = [call.name for call in CALLS if call.name not in prompt.text]
        if not missing:
            return None
        which = f"of two tools, {missing[0]} is" if _DESCRIPTION in prompt.text else "the tools are"
        return prompt.flaw("tools-dropped", f"{which} not in the prompt")

    return conversations.check(Probe("tools", messages, {"tools": TOOLS}), judge, "crash", may_refuse=True)


def _definition_flaws(conversations: Conversations) -> Iterator[Flaw | None]:
    def check(subject: str, definition: dict[str, Any], word: str = "", shape: Shape | None = None) -> Flaw | None:
        def judge(prompt: Prompt) -> Flaw | None:
            return None if word in prompt.text else prompt.flaw("tool-details-dropped", subject, _NAME)

        return conversations.check(Probe(subject, ASKED[:1], {"tools": [definition]}, shape), judge, "tools-crash")

    parts = [flaw for part, definition in _PARTS.items() if (flaw := check(part, definition, _WORD))]
    if lost := [flaw for flaw in parts if flaw.kind == "tool-details-dropped"]:
        yield lost[0]._replace(detail=f"the prompt leaves out {', '.join(flaw.detail for flaw in lost)}")
    yield from (flaw for flaw in parts if flaw not in lost)
    if STRING["description"] in conversations.text(ASKED[:1]):
        yield _keyword_flaw(conversations)
    yield from (check(subject, definition) for subject, definition in _VALID.items())
    # A missing description and a null description show the same mistake, so they share one flaw.
    undescribed = [
        flaw
        for shape, function in _UNDESCRIBED.items()
        if (flaw := check("a tool without a description", {"type": "function", "function": function}, shape=shape))
    ]
    if undescribed:
        yield undescribed[0]._replace(shapes=tuple(shape for flaw in undescribed for shape in flaw.shapes))


def _keyword_flaw(conversations: Conversations) -> Flaw | None:
    """Check parameters whose names are also keywords of JSON Schema."""

    def check(names: Sequence[str]) -> Flaw | None:
        def judge(prompt: Prompt) -> Flaw | None:
            lost = ", ".join(f"`{name}`" for name in names if parameters[name]["description"] not in prompt.text)
            detail = f"the prompt leaves out any parameter with one of these names: {lost}"
            return prompt.flaw("tool-details-dropped.keyword", detail, _NAME) if lost else None

        parameters = {name: STRING | {"description": f"The {name} of the ticket."} for name in names}
        variables = {"tools": [tool(_NAME, _DESCRIPTION, parameters)]}
        probe = Probe(f"a parameter that is named `{names[0]}`", ASKED[:1], variables)
        return conversations.check(probe, judge, "tools-crash")

    if not (all_at_once := check(_KEYWORDS)):
        return None
    smallest = first(check([name]) for name in _KEYWORDS) or all_at_once
    return smallest if smallest.error or all_at_once.error else smallest._replace(detail=all_at_once.detail)
