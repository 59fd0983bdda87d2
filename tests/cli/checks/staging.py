"""Builds the generations that the tests of `check` examine."""

import json

from cli.generations import generation_of
from unrender_cli.checks import examine
from unrender_cli.core.options import Options
from unrender_cli.parsing.pipeline import Pipeline


def call(arguments='{"floor": 3}', name="book_room"):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


def tools(floor):
    parameters = {"type": "object", "properties": {"floor": floor}, "required": ["floor"]}
    return [{"type": "function", "function": {"name": "book_room", "parameters": parameters}}]


def sent(*arguments, **texts):
    calls = [{"function": {"name": "book_room", "arguments": each}} for each in arguments]
    return {"server_message": {"content": None, "tool_calls": calls, **texts}}


def findings(raw, **known):
    pipeline, generation = Pipeline(Options()), generation_of(raw, **known)
    return examine(pipeline, generation, pipeline.parse(generation))


def faults(raw, **known):
    """The warnings and errors, each as its kind and side."""
    return [f"{each.fault.kind} {each.fault.side}" for each in findings(raw, **known) if not each.fault.is_note]


def asks(text="A room, please."):
    return {"role": "user", "content": text}


def calls(*ids, floor=3, arguments=None):
    function = {"name": "book_room", "arguments": arguments or json.dumps({"floor": floor})}
    return {"role": "assistant", "content": None, "tool_calls": [{"id": id, "function": function} for id in ids]}


def result(id, text="No room is free."):
    return {"role": "tool", "tool_call_id": id, "content": text}


CALL, CUT, UNMARKED = call(), call()[:55], "[book_room(floor=3)]"
BARE = '{"name": "book_room", "arguments": {"floor": 3}}'
XML_CALL = "<tool_call>\n<function=book_room>\n<parameter=floor>\n3\n</parameter>\n</function>\n</tool_call>"
TOOLS = tools({"type": "integer"})


def request(*messages, **fields):
    return {"request": {"messages": list(messages or [asks()]), "tools": TOOLS, **fields}, "tools": TOOLS}
