"""Times `unrender parse` against a minimal Python program that does the same work."""

import sys
from collections.abc import Iterator
from pathlib import Path

from . import files
from .parsers import parser_names
from .programs import TIMED, UNRENDER, Program, prints
from .report import best_of, ratio, table
from .run import BenchmarkRun
from .texts import JsonObject
from .timed.response_templates import response_template


def records(run: BenchmarkRun) -> None:
    def messages() -> Iterator[JsonObject]:
        return (exchange.message for exchange in files.exchanges(count, run.formats))

    count = run.scaled(100_000)
    named = run.write("named.jsonl", files.records(count, run.formats, named=True))
    unnamed = run.write("unnamed.jsonl", files.records(count, run.formats))
    templates = {name: response_template(parser_names("transformers", name)["tool_parser"]) for name in run.formats}
    script = (sys.executable, "-P", TIMED / "records_script.py", run.write("templates.json", [files.dump(templates)]))
    commands: list[list[str | Path]] = [[*script, named], [UNRENDER, "parse", named], [UNRENDER, "parse", unnamed]]
    runs = [Program(command, prints(messages)).run for command in commands]
    theirs, ours, detecting = best_of(runs, min(run.repeats, 3), 20)
    method = (
        f"{count:,} records of 300 bytes with three tools, in each format in turn."
        " The script is told the format, and gives transformers the template as a dict."
    )
    rows = [
        ["Named", ours, theirs, ratio(theirs, ours, at_least=2)],
        ["Detected", detecting, theirs, ratio(theirs, detecting)],
    ]
    table("Records", method, ["Format", "unrender", "transformers script", "Script ÷ ours (≥ 2)"], rows)
