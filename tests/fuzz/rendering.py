"""A byte that picks the format, and a message as JSON. It is refused, or its calls are read back."""

import json
from itertools import islice

import unrender
from unrender.comparison import compare
from unrender.errors import RenderError
from unrender.message import Message
from unrender.rendering import rendering
from unrender.writing.validation import validate_message
from unrender_cli.fuzzing.corpus import Corpus

FORMATS = unrender.all_formats()


def seeds():
    for number, format in enumerate(FORMATS):
        for _, generation in islice(Corpus(format, number), 4):
            yield bytes([number]) + json.dumps(generation.saved.expected).encode()


def run(data):
    try:
        format, message = FORMATS[data[0] % len(FORMATS)], json.loads(data[1:])
    except (IndexError, ValueError, RecursionError):
        return
    try:
        done = rendering(validate_message(message), format, None, None, 0)
    except RenderError:
        return
    back = unrender.parse(done.text, format, tools=done.needed_tools, finish="stop").message
    assert not compare(Message.read(message), Message.read(back), fields=("tool_calls", "arguments"))
