"""A model's own files: a message through its response template, and `lint` on its chat template."""

import time
from collections.abc import Callable
from functools import partial
from importlib import import_module

import unrender
from unrender.build import IS_COMPILED
from unrender.templates.export import export
from unrender.templates.response import load_response_template

from . import files, texts
from .parsers import parser_names
from .programs import UNRENDER, Program
from .report import Rows, Timing, best_of, ratio, table
from .run import BenchmarkRun
from .timed.response_templates import response_template

_TARGET = 2 if IS_COMPILED else 1
_MESSAGES = 200  # In one timing, since one message is too quick for the clock.


def _time(parse: Callable[[], object]) -> Timing:
    started = time.process_time()
    for _ in range(_MESSAGES):
        parse()
    return Timing(time.process_time() - started).per(_MESSAGES)


def response(run: BenchmarkRun) -> None:
    parsing = import_module("transformers.utils.chat_parsing")
    loading = import_module("transformers.utils.chat_parsing.response_templates")

    def race(template: dict[str, object], text: str) -> list[object]:
        ours = partial(unrender.parse, text, load_response_template(template), tools=texts.TOOLS, prompt="")
        theirs = partial(
            parsing.parse_response, text, loading.load_response_template(template), prefix="", tools=texts.TOOLS
        )
        if not (ours().message.get("tool_calls") and theirs().get("tool_calls")):
            return ["wrong output", "", ""]
        ours_took, theirs_took = best_of([partial(_time, ours), partial(_time, theirs)], run.repeats, run.limit)
        return [ours_took, theirs_took, ratio(theirs_took, ours_took, at_least=_TARGET)]

    def rows() -> Rows:
        for format in run.formats:
            usual = response_template(parser_names("transformers", format)["tool_parser"])
            for label, template in (("usual", usual), ("exported", export(unrender.get_format(format)).template)):
                for size, message in (("300 B", texts.short_message()), ("2 KB", texts.medium_message())):
                    yield [format, label, size, *race(template, texts.generation(format, message))]

    method = (
        "A whole message. Both parsers have the same template, loaded once: the usual one, or the one that we export."
    )
    columns = ["Format", "Template", "Message", "unrender", "transformers", f"transformers ÷ ours (≥ {_TARGET})"]
    table("A response template", method, columns, rows())


def lint(run: BenchmarkRun) -> None:
    def rows() -> Rows:
        for branches in (1, run.scaled(200), run.scaled(2000)):
            path = run.write("chat.jinja", files.chat_template(branches))
            commands = [
                Program([UNRENDER, "lint", path], lambda output: "tools-dropped" in output, status=1),
                Program([UNRENDER, "derive", path, "-o", "response-template"], lambda output: "tool_calls" in output),
            ]
            yield [f"{path.stat().st_size / 1000:.1f} KB", *best_of([each.run for each in commands], 3, run.limit)]

    method = "Each command on a chat template, with the process that renders it."
    table("Chat templates", method, ["Template", "`lint`", "`derive -o response-template`"], rows())
