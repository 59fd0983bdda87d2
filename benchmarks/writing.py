"""`unrender render` and `unrender fuzz`, on a small and a large input."""

import itertools
import json
from collections.abc import Callable

import unrender
from unrender.comparison import compare
from unrender.message import Message

from . import files, texts
from .growth import measure_growth
from .programs import UNRENDER, Program, prints
from .report import Rows, table
from .run import BenchmarkRun
from .texts import JsonObject

_FORMAT = "qwen3_coder"


def _read_back(record: JsonObject) -> JsonObject:
    given = {key: record.get(key) for key in ("tools", "prompt", "finish")}
    return unrender.parse(record["raw"], _FORMAT, **given).message


def writing(run: BenchmarkRun) -> None:
    numbers = itertools.count()

    def render(messages: list[JsonObject]) -> Program:
        path = run.write(f"render-{next(numbers)}.jsonl", (files.dump(message) + "\n" for message in messages))
        return Program([UNRENDER, "render", "-f", _FORMAT, path], prints(lambda: messages, _read_back))

    def fuzz(count: int) -> Program:
        def is_right(output: str) -> bool:
            records = [json.loads(line) for line in output.split("\n") if line]
            return len(records) == count and not any(
                compare(Message.read(each["expected"]), Message.read(_read_back(each))) for each in records
            )

        return Program([UNRENDER, "fuzz", "-f", _FORMAT, "--count", str(count)], is_right)

    def fuzz_with(count: int) -> Program:
        command = [UNRENDER, "fuzz", "-f", _FORMAT, "--count", str(count), "--with", "unrender"]
        return Program(command, lambda output: not output)

    works: list[tuple[str, int, Callable[[int], Program]]] = [
        ("render, {:,} messages", 20_000, lambda count: render([texts.short_message()] * count)),
        ("render, a value of {:,} lines", 900_000, lambda lines: render([texts.file_message("if a < b:\n" * lines)])),
        ("fuzz, {:,} generations", 20_000, fuzz),
        ("fuzz --with unrender, {:,} generations", 5_000, fuzz_with),
    ]

    def rows() -> Rows:
        for title, usual, program in works:
            size = run.scaled(usual)
            runs = [program(each).run for each in (1, max(size // 10, 1), size)]
            growth = measure_growth(runs, min(run.repeats, 3), 5)
            yield [title.format(size), *growth, growth]

    columns = ["Work", "One", "A tenth", "All", "Growth of time, memory (≤ 12)"]
    table("Rendering and fuzzing", f"Through the command, in the format {_FORMAT}.", columns, rows())
