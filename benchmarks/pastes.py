"""Pasted evidence through `unrender parse`, and what looking for it costs the other kinds of input."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from . import files, logs, texts
from .programs import UNRENDER, Program
from .report import Rows, best_of, ratio, table
from .run import BenchmarkRun

_PROSE = "The agent stops after its first call, and the log has no error. It worked with the model before.\n\n"


def _call(number: int) -> str:
    return f"<tool_call>\n{json.dumps({'name': 'read', 'arguments': {'path': f'notes/{number}.md'}})}\n</tool_call>"


def bug_report(count: int) -> Iterator[str]:
    yield "title:\tCalls come back as text\nstate:\tOPEN\n--\n"
    for number in range(count):
        body = {"choices": [{"message": {"role": "assistant", "content": _call(number)}, "finish_reason": "stop"}]}
        yield f"### Attempt {number}\n\n{_PROSE * 3}```json\n{json.dumps(body, indent=2)}\n```\n\n"


def _objects(count: int) -> Iterator[str]:
    for number in range(count):
        message = f"Message(content={_call(number)!r}, role='assistant', tool_calls=None)"
        yield f"ChatCompletion(id='c{number}', choices=[Choice(finish_reason='stop', index=0, message={message})])\n"


def _errors(count: int) -> Iterator[str]:
    for number in range(count):
        body = {"error": {"code": 500, "message": f"Failed to parse input at pos 0: {_call(number)}"}}
        yield f"openai.InternalServerError: Error code: 500 - {body}\n"


def _parse(path: Path, is_right: Callable[[str], bool], *options: str) -> Program:
    return Program([UNRENDER, "parse", *options, path], is_right)


def _growth(run: BenchmarkRun, name: str, write: Callable[[int], Iterable[str]]) -> list[object]:
    def has_calls(count: int) -> Callable[[str], bool]:
        return lambda output: output.count('"name":"read"') == count

    counts = (1, run.scaled(1000), 10 * run.scaled(1000))
    paths = [run.write(f"paste-{count}.txt", write(count)) for count in counts]
    programs = [_parse(path, has_calls(count)).run for path, count in zip(paths, counts, strict=True)]
    one, many, most = best_of(programs, min(run.repeats, 5), 5)
    size = f"{paths[-1].stat().st_size / 1e6:.1f} MB"
    return [name, one, many, most, size, ratio(most, many, at_most=12), f"{most.memory / many.memory:.1f}x"]


def _detection(run: BenchmarkRun) -> Rows:
    inputs = {
        "A call": ("text", [texts.generation("hermes", texts.short_message())]),
        "An answer": ("text", [_PROSE * 10]),
        "A long answer": ("text", [_PROSE * run.scaled(10_000)]),
        "Records": ("records", files.records(run.scaled(10_000), run.formats)),
        "A log": ("llamacpp", logs.llamacpp(run.scaled(60))),
    }
    for name, (kind, pieces) in inputs.items():
        path = run.write("input", pieces)
        programs = [_parse(path, bool).run, _parse(path, bool, "--input", kind).run]
        detected, named = best_of(programs, run.repeats, 5)
        yield [name, detected, named, ratio(detected, named, at_most=1.1)]


def pastes(run: BenchmarkRun) -> None:
    shapes = {"An issue": bug_report, "Printed objects": _objects, "Errors": _errors}
    table(
        "Pasted evidence",
        f"`unrender parse` of one reply, of {run.scaled(1000):,}, and of ten times as many.",
        ["Paste", "One", "Many", "10x", "Size at 10x", "Time grows (≤ 12)", "Memory grows"],
        (_growth(run, name, write) for name, write in shapes.items()),
    )
    method = "`unrender parse`, with the kind of input detected and with `--input`."
    table("Detecting the kind", method, ["Input", "Detected", "Named", "Detected ÷ named (≤ 1.1)"], _detection(run))
