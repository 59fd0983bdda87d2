"""What the library's tests share: the sample tools, and ways to run a text and to compare what comes of it."""

import json
from itertools import pairwise
from pathlib import Path

import unrender
from unrender.message import Message
from unrender.spec import Render
from unrender.writing.turn import example

ROOT = Path(__file__).parents[2]
TOOLS = unrender.Tools(json.loads((ROOT / "samples/tools.json").read_text(encoding="utf-8")))
FORMATS = sorted(format.name for format in unrender.all_formats())
SPECS = {name: unrender.get_format(name).spec for name in FORMATS}
CALL_FORMATS = [name for name in FORMATS if SPECS[name].calls]
# No markup holds these as words, so each of them has to come out somewhere.
TRACERS = "一二三四五六七八九十"


def tool(name, /, **properties):
    """A definition whose properties are schemas or names of types."""
    schemas = {key: {"type": kind} if isinstance(kind, str) else kind for key, kind in properties.items()}
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": schemas}}}


def write(format, *calls, reasoning=None, content=None):
    """A generation in the format's layouts alone. Each call is a name and a dictionary of arguments."""
    tool_calls = [{"function": {"name": name, "arguments": json.dumps(arguments)}} for name, arguments in calls]
    message = {"reasoning_content": reasoning, "content": content, "tool_calls": tool_calls}
    return example(unrender.get_format(format).spec._replace(render=Render()), Message.read(message))


def split(text, cuts):
    places = sorted({0, len(text), *(cut % (len(text) + 1) for cut in cuts)})
    return [text[start:end] for start, end in pairwise(places)]


def stream(chunks, format, finish=None, **options):
    parser = unrender.Parser(format, **{"seed": "test"} | options)
    events = [event for chunk in chunks for event in parser.feed(chunk)]
    return unrender.Result.from_events(events + parser.finish(finish), parser.format)


def parse(text, format, *, finish=None, **options):
    """Parse a whole text, and insist that it gives the same result a character at a time."""
    result = unrender.parse(text, format, finish=finish, **{"seed": "test"} | options)
    found = unrender.detect(text, format=result.format, prompt=options.get("prompt"))
    assert stream(text, result.format, finish, in_reasoning=found.in_reasoning, **options) == result
    return result


def calls(result):
    functions = [call["function"] for call in result.message.get("tool_calls", [])]
    return [(function["name"], strict_json(function["arguments"])) for function in functions]


def parts(result):
    return result.message.get("reasoning_content"), result.message["content"], calls(result)


def codes(result):
    return [diagnostic.code for diagnostic in result.diagnostics]


def severities(result):
    return {diagnostic.severity for diagnostic in result.diagnostics}


def assert_whole(result, text):
    assert all(name and isinstance(arguments, dict) for name, arguments in calls(result))
    assert all(0 <= found.start <= found.end <= len(text) for found in result.diagnostics)
    output = str([result.message, calls(result), [found.text for found in result.diagnostics]])
    assert [tracer for tracer in TRACERS if tracer in text and tracer not in output] == []


def strict_json(text):
    """Python's reader takes NaN, repeated keys and lone surrogates; other languages' readers do not."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    def unique(pairs):
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    return json.loads(text, parse_constant=refuse, object_pairs_hook=unique)


def same(left, right):
    """Equality that tells 1 from true and from 1.0."""
    return json.dumps(left) == json.dumps(right)
