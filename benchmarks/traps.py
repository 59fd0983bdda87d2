"""Generations that make parsers quadratic, at one size and at ten times that size."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import chain

import unrender
from unrender.comparison import compare
from unrender.message import Message

from . import texts
from .growth import MOST_GROWTH, measure_growth
from .report import Rows, Timing, peak_bytes, table
from .run import BenchmarkRun
from .texts import TOOLS, JsonObject
from .timed.limits import OutOfTime, limited_to

# From a format and a size: a text, and its message, or None if all that is certain is that it has no call.
Trap = Callable[[str, int], tuple[str, JsonObject | None]]

_CLOSERS = {
    "lfm2": "<|tool_call_end|>",
    "qwen3_coder": "</parameter>",
    "hermes": "</tool_call>",
    "glm47": "</arg_value>",
    "deepseek_v31": "<｜tool▁call▁end｜>",
    "openai": "<|call|>",
    "gemma4": "<tool_call|>",
}


def _repeated(unit: str, size: int) -> str:
    return unit * (size // len(unit))


def _calls(format: str, *calls: JsonObject) -> tuple[str, JsonObject]:
    message = texts.message("", "", *calls)
    return texts.generation(format, message), message


def _call_up_to(format: str, end: str) -> str:
    return _calls(format, texts.call("delete_rows", ids=[7]))[0].partition(end)[0]


def _alone(unit: str) -> Trap:
    return lambda _, size: (_repeated(unit, size), None)


def _in_value(unit: str) -> Trap:
    return lambda format, size: _calls(format, texts.call("write_file", text=_repeated(unit, size)))


def _after(end: str, unit: str) -> Trap:
    return lambda format, size: (_call_up_to(format, end) + _repeated(unit, size), None)


def _unclosed(end: str) -> Trap:
    return lambda format, size: _alone(_call_up_to(format, end))(format, size)


def _reasoning_openers(format: str, size: int) -> tuple[str, JsonObject | None]:
    return _alone(unrender.get_format(format).spec.reasoning[0].open[0].text)(format, size)


_UNITS = {"`<`": "<", "Spaces": " ", "Newlines": "\n", "Backslashes": "\\"}
TRAPS: dict[str, Trap] = {
    **{name: _alone(unit) for name, unit in _UNITS.items()},
    **{f"{name} in a value": _in_value(unit) for name, unit in _UNITS.items()},
    "Closers in a value": lambda format, size: _in_value(f"{_CLOSERS[format]} ends it.\n")(format, size),
    "Spaces after an opener": _after("delete_rows", " "),
    "Brackets that never close": _after("7", "["),
    "Openers that never close": _unclosed("delete_rows"),
    "Calls that never close": _unclosed("7"),
    "Reasoning that never closes": _reasoning_openers,
    "A call per 1,000 of the size": lambda format, size: _calls(format, *map(texts.search, range(size // 1000))),
    "An array item per 10": lambda format, size: _calls(format, texts.call("delete_rows", ids=list(range(size // 10)))),
}


def _whole(text: str, format: str) -> JsonObject:
    return unrender.parse(text, format, tools=TOOLS).message


def _detected(text: str, _: str) -> JsonObject:
    return unrender.parse(text, tools=TOOLS).message


def _by_character(text: str, format: str) -> JsonObject:
    parser = unrender.Parser(format, tools=TOOLS)
    events = chain(chain.from_iterable(map(parser.feed, text)), chain.from_iterable(map(parser.finish, [None])))
    return unrender.Result.from_events(events, parser.format).message


def _peak() -> int:
    return peak_bytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def _cell(parse: Callable[[str, str], JsonObject], trap: str, format: str, size: int, limit: float) -> str:
    """Runs in a new process, whose peak memory is then that of this trap."""

    make = cache(partial(TRAPS[trap], format))
    peaks: dict[int, int] = {}

    def timing(size: int) -> Timing:
        text, expected = make(size)
        began = time.thread_time()
        try:
            with limited_to(limit):
                message = parse(text, format)
        except OutOfTime:
            return Timing(limit, out_of_time=True)
        spent, memory = time.thread_time() - began, peaks.setdefault(size, _peak())
        is_wrong = compare(Message.read(expected), Message.read(message)) if expected else "tool_calls" in message
        return Timing(fault="wrong output") if is_wrong else Timing(spent, memory=memory)

    timing(size // 100)  # Compiles the format's patterns.
    start = Timing(0, memory=_peak())
    growth = measure_growth([lambda: start, partial(timing, size // 10), partial(timing, size)], 5, 0.2)
    return str(growth) if growth.failure else f"{growth.large}, {growth}"


def traps(run: BenchmarkRun) -> None:
    def rows(parse: Callable[[str, str], JsonObject], size: int) -> Rows:
        for trap in TRAPS:
            if run.only in trap:
                cells = (pool.submit(_cell, parse, trap, format, size, run.limit).result() for format in run.formats)
                yield [trap, *cells]

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    pool = run.stack.enter_context(ProcessPoolExecutor(1, context, max_tasks_per_child=1))
    ways = [
        ("whole", _whole, 1_000_000),
        ("whole and detected", _detected, 1_000_000),
        ("by the character", _by_character, 200_000),
    ]
    for way, parse, usual_size in ways:
        size = run.scaled(usual_size)
        method = (
            f"The time for {size:,} characters, then how time and peak memory grew from a tenth of that."
            f" A figure in bold misses the target of {MOST_GROWTH}x."
        )
        table(f"Traps, {way}", method, ["Input", *run.formats], rows(parse, size))
