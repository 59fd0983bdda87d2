"""The process in which a chat template runs. `ChatTemplate` starts this file as a script.

Jinja's sandbox keeps a template away from Python's objects, but allows expressions such as `"x" * 10**12`. So the
operating system limits the memory and the time of the whole process.

The first line of the input is the template, and each other line is `[variables, offset]` for one rendering. Each is
answered by `[kind, text, line]`, where the kind is "text", "error", "refusal" or "limit". The line is that of an
error, or the one that wrote the character at `offset`.
"""

import contextlib
import json
import random
import sys
import time
import traceback
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, TemplateSyntaxError, nodes, pass_eval_context
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

# These limits grow in proportion to a long message.
SECONDS = 2.0
MEMORY = 256 << 20
OUTPUT = 1 << 20

_SECONDS_PER_RENDERING = 0.05  # Added back each time, so a template cannot use nearly the full limit repeatedly.
_TODAY = datetime(2025, 1, 1)

Answer = tuple[str, str, int]


class _Generation(Extension):
    """`{% generation %}` marks text for training, and renders as its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _Refusal(TemplateError):
    pass


def _raise_exception(message: str) -> NoReturn:
    raise _Refusal(message)


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _compile(source: str) -> Template:
    """Compile the template as transformers does, but with a fixed date."""
    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
    # This stops Jinja from joining `{{ 'constants' }}` to the text around them, which loses their line numbers.
    jinja.finalize = pass_eval_context(lambda _, value: value)
    jinja.filters["tojson"] = _to_json
    jinja.globals.update(raise_exception=_raise_exception, strftime_now=lambda format: _TODAY.strftime(format))
    return jinja.from_string(source)


def _render(template: Template, variables: dict[str, Any], room: int) -> Answer:
    random.seed(0)
    pieces = []
    for piece in template.generate(variables):
        pieces.append(piece)
        if (room := room - len(piece)) < 0:
            return "limit", f"writes more than {OUTPUT >> 20} MiB", 0
    return "text", "".join(pieces), 0


def _locate(template: Template, variables: dict[str, Any], offset: int) -> Answer:
    """Find the line that writes the character at `offset`. For a macro or a variable, that is where it is used."""
    random.seed(0)
    pieces: Any = template.root_render_func(template.new_context(variables))
    for piece in pieces:
        if (offset := offset - len(piece)) < 0:
            return "text", "", template.get_corresponding_lineno(pieces.gi_frame.f_lineno)
    return "text", "", 1


def _explain(error: Exception) -> Answer:
    if isinstance(error, MemoryError):
        return "limit", f"needs more than {MEMORY >> 20} MiB of memory", 0
    if isinstance(error, OverflowError):
        return "limit", "builds something too large", 0
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<template>"]
    line = error.lineno if isinstance(error, TemplateSyntaxError) else lines[-1] if lines else 1
    reason = "it recurses or nests too deeply" if isinstance(error, RecursionError) else str(error)[:300]
    return "refusal" if isinstance(error, _Refusal) else "error", reason, line or 1


def _set_limits(seconds: float, memory: int) -> None:
    """End the process after `seconds` of processor time, and make allocations fail beyond `memory` bytes."""
    if sys.platform == "win32":
        import faulthandler

        faulthandler.dump_traceback_later(seconds, exit=True)
    else:
        import resource
        import signal

        signal.setitimer(signal.ITIMER_PROF, seconds)
        with contextlib.suppress(ValueError):  # A lower cap is in force, or the system has none.
            resource.setrlimit(resource.RLIMIT_AS, (memory, resource.getrlimit(resource.RLIMIT_AS)[1]))


def main() -> None:
    template, seconds = None, SECONDS
    for line in sys.stdin.buffer:
        size = len(line) if template else 0
        seconds = min(seconds + _SECONDS_PER_RENDERING, SECONDS) + size / 1e6
        _set_limits(max(seconds, _SECONDS_PER_RENDERING), MEMORY + 32 * size)
        started = time.process_time()
        try:
            if template is None:
                template, answer = _compile(json.loads(line)), ("text", "", 0)
            else:
                variables, offset = json.loads(line)
                room = OUTPUT + 8 * size
                answer = _render(template, variables, room) if offset is None else _locate(template, variables, offset)
        except Exception as error:  # A template can raise anything.
            answer = _explain(error)
        seconds -= time.process_time() - started
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
