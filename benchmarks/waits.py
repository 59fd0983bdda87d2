"""The commands that a user waits for, in each build: a start, a large log, and `shrink`."""

import compileall
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle
from pathlib import Path

from . import files, logs, texts
from .programs import UNRENDER, Check, Program, prints
from .report import Rows, best_of, ratio, table
from .run import BenchmarkRun

_SAMPLES = Path(__file__).parents[1] / "samples"
_CHECK = ("check", "--fail-on", "never")
_SAMPLE = 30  # Requests whose size gives the number that fills a log.
_LARGE_INPUTS: dict[str, Callable[[int], Iterator[str]]] = {
    "a llama.cpp log": logs.llamacpp,
    "an Ollama log": logs.ollama,
    "a vLLM log": logs.vllm,
    "records": files.saved_records,
}


def waits(run: BenchmarkRun) -> None:
    for folder in run.builds.values():
        compileall.compile_dir(folder, quiet=1)
    method = "In brackets is how many times as long it takes as the other work. Slow work runs only once."
    columns = ["Work", *run.builds, "Other work", "Peak memory"]
    rows = (row for part in (_starts, _dense_log, _large_inputs, _shrinking) for row in part(run))
    table("The command", method, columns, rows)


def _in_each_build(run: BenchmarkRun, is_right: Check, *arguments: str | Path) -> list[Program]:
    return [Program([UNRENDER, *arguments], is_right, packages=folder) for folder in run.builds.values()]


def _row(
    work: str, ours: list[Program], repeats: int, other_work: str = "", others: Iterable[Program] = ()
) -> list[object]:
    """`others` has one program for all builds, or one for each."""
    timings = best_of([program.run for program in (*ours, *others)], repeats, 10)
    own, beside = timings[: len(ours)], timings[len(ours) :]
    cells = [f"{time} ({ratio(time, other)})" for time, other in zip(own, cycle(beside))] or own
    memory = f"{max(time.memory for time in own) / 1e6:.0f} MB"
    return [work, *cells, f"{other_work}: {beside[0]}" if beside else "", memory]


def _has_generations(count: int) -> Check:
    return lambda output: json.loads(output)["generations"] == count


def _starts(run: BenchmarkRun) -> Rows:
    reply = run.write("reply.txt", [texts.generation("hermes", texts.short_message())])
    imports = Program([sys.executable, "-c", "import typer, orjson, regex"], lambda output: not output)
    parse = _in_each_build(run, prints(lambda: [texts.short_message()]), "parse", reply)
    yield _row("`parse` of one reply", parse, run.repeats, "Importing typer, orjson and regex", [imports])
    for name, path in ("one reply", reply), ("a bug report", _SAMPLES / "pastes/issue.md"):
        check = _in_each_build(run, lambda output: json.loads(output)["generations"] > 0, *_CHECK, path)
        yield _row(f"`check` of {name}", check, run.repeats, "`parse`", _in_each_build(run, bool, "parse", path))


def _dense_log(run: BenchmarkRun) -> Rows:
    size = run.scaled(100_000_000)
    if run.logs:
        data, path = b"".join(map(Path.read_bytes, run.logs)), run.write("input.log", [])
        path.write_bytes(data * max(1, size // len(data)))
        is_right: Check = bool  # What these logs hold is not known.
    else:
        path, count = _filled(run, logs.llamacpp, size)
        is_right = prints(lambda: (exchange.message for exchange in files.exchanges(count, varied=True)))
    loop = Program([sys.executable, "-c", logs.ONE_REGEX, path], bool)
    work = f"`parse` of a llama.cpp log, {_megabytes(path)}"
    yield _row(work, _in_each_build(run, is_right, "parse", path), min(run.repeats, 3), "One regex a line", [loop])


def _large_inputs(run: BenchmarkRun) -> Rows:
    for name, write in _LARGE_INPUTS.items():
        path, count = _filled(run, write, run.scaled(100_000_000))
        check = _in_each_build(run, _has_generations(count), *_CHECK, path)
        yield _row(f"`check` of {name}, {_megabytes(path)} with {count:,} replies", check, 1)


def _shrinking(run: BenchmarkRun) -> Rows:
    path = run.write("call.txt", files.broken_call(run.scaled(2_000_000)))
    shrink = _in_each_build(run, lambda output: "tool_call" in output, "shrink", "--code", "cut-off-call", path)
    yield _row(f"`shrink` of a cut-off call, {_megabytes(path)}", shrink, 1)


def _filled(run: BenchmarkRun, write: Callable[[int], Iterator[str]], size: int) -> tuple[Path, int]:
    """Write a file of about this size. Give its path and its number of requests."""
    count = max(1, size * _SAMPLE // sum(map(len, write(_SAMPLE))))
    return run.write("input.log", write(count)), count


def _megabytes(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.0f} MB"
