"""Whether an argument's value, once the template has written it, can be read again."""

import json
from collections.abc import Iterator
from typing import Any

from unrender.comparison import Kind
from unrender.format import Format
from unrender.message import Call, Message
from unrender.read_back import read_back
from unrender.templates.lint.conversations import ASKED, CALLS, KEY, Conversations, Flaw, excerpt, tool
from unrender.templates.probes import SINGLE_VALUES, described_schema
from unrender.templates.sandbox import TemplateFailure

_ARGUMENTS = [*({KEY: value} for value in SINGLE_VALUES), {KEY: "Ghent", "seats": 2}, {}]


def value_flaws(conversations: Conversations, format: Format) -> Iterator[Flaw]:
    """`format` is the one that the template implies."""
    for arguments in _ARGUMENTS:
        call = Call.of(CALLS[0].name, arguments, CALLS[0].id)
        messages, shown = [ASKED[0], conversations.turn(call)], _show(arguments)
        try:
            text = conversations.turns.write(Message(calls=(call,)))
            kind, outcome = _judge_value(call, text, format)
            if kind:
                near = KEY if KEY in text else call.name
                detail = f"{shown} is written as {excerpt(text, text.find(near), 0, 36)}, {outcome}"
                yield conversations.flaw(kind, detail, conversations.render(messages), near)
        except TemplateFailure as failure:
            yield Flaw("calls-crash", f"given {shown}, the template fails: {failure.reason}", messages, failure.line)


def _judge_value(call: Call, text: str, format: Format) -> tuple[str, str]:
    """Read the call back from its text. Return the kind of flaw, if any, and what happens to the arguments."""
    arguments = call.decode_arguments()
    tools = [tool(call.name, None, {key: described_schema(value) for key, value in arguments.items()})]
    back = read_back(Message(calls=(call,)), text, format, tools=tools, prompt="")
    if len(back.message.calls) != 1:
        return "value-changed", "and the call cannot be read"
    if any(difference.kind is not Kind.NAME_CHANGED for difference in back.call_differences):
        parsed = back.message.calls[0].decode_arguments()
        return "value-changed", f"which is read as {_show(parsed)}" if parsed else "so it is lost"
    if repair := next((remark for remark in back.diagnostics if remark.code == "repaired-value"), None):
        return "value-changed", f"which few parsers can read: {repair.message}"
    value = arguments.get(KEY, "")
    if isinstance(value, list | dict | None) and repr(value) in text and format.spec.calls[0].body != "python":
        return "value-as-python", "which is Python and not JSON"
    return "", ""


def _show(arguments: dict[str, Any]) -> str:
    return json.dumps(arguments[KEY] if arguments.keys() == {KEY} else arguments, ensure_ascii=False, sort_keys=True)
