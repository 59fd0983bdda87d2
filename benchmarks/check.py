"""`unrender check` beside `unrender parse`, on logs of 200 MB."""

import json
from collections.abc import Callable, Iterator

from . import files, logs
from .programs import UNRENDER, Program
from .report import Rows, best_of, ratio, table
from .run import BenchmarkRun

_SIZE = 200_000_000
_SAMPLE = 30  # Requests whose size gives the number that fills a log.
_INPUTS: dict[str, Callable[[int], Iterator[str]]] = {
    "llama.cpp": logs.llamacpp,
    "Ollama": logs.ollama,
    "vLLM": logs.vllm,
    "Records": files.saved_records,
}


def check(run: BenchmarkRun) -> None:
    def rows() -> Rows:
        for name, write in _INPUTS.items():
            if run.only in name:
                yield [name, *_measure(run, write)]

    method = "Each generation has a call, and its tools where the log shows them. Memory is the peak of `check`."
    columns = ["Log", "Size", "Generations", "`check`", "`parse`", "Memory", "`check` ÷ `parse` (≤ 2)"]
    table("check", method, columns, rows())


def _measure(run: BenchmarkRun, write: Callable[[int], Iterator[str]]) -> list[object]:
    count = max(1, run.scaled(_SIZE) * _SAMPLE // sum(map(len, write(_SAMPLE))))
    path = run.write("input.log", write(count))
    command = [UNRENDER, "check", "--fail-on", "never"]
    checking = Program([*command, path], lambda output: json.loads(output)["generations"] == count)
    parsing = Program([UNRENDER, "parse", path], lambda output: len(output.splitlines()) == count)
    ours, floor = best_of([checking.run, parsing.run], min(run.repeats, 3), 20)
    size, memory = (f"{size / 1e6:.0f} MB" for size in (path.stat().st_size, ours.memory))
    return [size, f"{count:,}", ours, floor, memory, ratio(ours, floor, at_most=2)]
