"""Every command, kind of input and output, at one size and at ten times that size."""

from collections.abc import Callable, Iterable
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from . import files, logs, pastes, texts
from .growth import MOST_GROWTH, measure_growth
from .programs import UNRENDER, Check, Program, prints
from .report import Rows, table
from .run import BenchmarkRun
from .texts import JsonObject


def _messages(count: int, pick: Callable[[JsonObject], JsonObject] = dict) -> Check:
    return prints(lambda: (exchange.message for exchange in files.exchanges(count)), pick)


def _source_file(size: int) -> Check:
    return prints(lambda: [texts.file_message(texts.code(size))])


def _once_each(text: str, one_in: int = 1) -> Callable[[int], Check]:
    return lambda count: lambda output: output.count(text) == len(range(0, count, one_in))


def _mentions(text: str) -> Callable[[int], Check]:
    return lambda _: lambda output: text in output


class Workload(NamedTuple):
    command: str  # FILE stands for the input, which otherwise comes last. TEMPLATE stands for a chat template.
    input: str
    write: Callable[[int], Iterable[str]]
    size: int  # The larger one.
    check: Callable[[int], Check] = _messages
    status: int = 0


_START = len(texts.FORMATS)  # Each input has this many more, so that the start pays for loading every format.
_TEMPLATE = Path(__file__).parents[1] / "samples/diff/json_calls.jinja"
_abridged_log = partial(logs.llamacpp, is_abridged=True)

CASES = [
    Workload("parse", "records", files.records, 10_000),
    Workload("parse -o record", "records", files.records, 10_000, partial(_messages, pick=itemgetter("message"))),
    Workload(
        "parse -o completion",
        "records",
        files.records,
        10_000,
        partial(_messages, pick=lambda body: body["choices"][0]["message"]),
    ),
    Workload("parse -o pretty", "records", files.records, 500, _once_each("search_files")),
    Workload("parse", "tools in each of 200 records", files.many_tools, 500, lambda _: _messages(200)),
    Workload("parse", "characters of plain text", files.source_file, 20_000_000, _source_file),
    Workload("parse -o pretty --full", "characters of plain text", files.source_file, 500_000, _mentions("write_file")),
    Workload("parse", "characters in a string literal", files.literal, 10_000_000, _source_file),
    Workload("parse", "rows of a data set", files.dataset, 10_000),
    Workload("parse", "messages", files.messages, 10_000),
    Workload("parse", "response bodies", files.bodies, 10_000),
    Workload("parse", "lines of batch output", files.batch, 10_000),
    Workload("parse", "entries of a HAR file", files.har, 10_000),
    Workload("parse", "event streams", files.event_streams, 2000),
    Workload("parse", "requests, llama.cpp log", _abridged_log, 10_000),
    Workload("parse", "requests, Ollama log", logs.ollama, 2000),
    Workload("parse", "requests, vLLM log", logs.vllm, 10_000),
    Workload("parse", "requests, vLLM log from Docker", logs.docker, 10_000),
    Workload("parse", "requests, SGLang log", logs.sglang, 3000),
    Workload("parse", "requests, OVMS log", logs.ovms, 5000),
    Workload("parse", "requests, LM Studio log", logs.lmstudio, 10_000),
    Workload("replay -o trace", "records", files.records, 2000, _once_each('"finish_reason":"tool_calls"')),
    Workload("replay -o sse", "records", files.records, 2000, _once_each("data: [DONE]")),
    Workload("replay -o pretty", "records", files.records, 200, _once_each("╭─ [chatcmpl-")),
    Workload("replay -o trace", "characters of plain text", files.source_file, 1_000_000, _mentions("write_file")),
    Workload("replay -o sse", "characters of plain text", files.source_file, 1_000_000, _mentions("write_file")),
    Workload("replay -o pretty --full", "characters of plain text", files.source_file, 50_000, _mentions("write_file")),
    Workload("detect", "records", files.records, 20_000, _once_each('"lfm2"', 7)),
    Workload("check", "records", files.saved_records, 5000, _mentions("dropped-call"), status=1),
    Workload("check -o pretty", "records", files.saved_records, 5000, _mentions("dropped-call"), status=1),
    Workload(
        "check", "requests, llama.cpp log", _abridged_log, 2000, lambda count: lambda output: str(count) in output
    ),
    Workload("check", "replies in a bug report", pastes.bug_report, 3000, _mentions("leaked-call"), status=1),
    Workload("check", "messages, with token counts", files.counted_records, 20_000, _mentions("prompt-trunc"), 1),
    Workload("check --template TEMPLATE", "requests, vLLM log", logs.vllm, 3000, _mentions("round-trip"), status=1),
    Workload("check --template TEMPLATE", "messages of a request", files.counted_records, 5000, _mentions("prompt"), 1),
    Workload("diff", "records", files.saved_records, 10_000, _mentions("call-invented"), status=1),
    Workload("diff -o pretty", "records", files.saved_records, 5000, _mentions("call-invented"), status=1),
    Workload("diff FILE", "messages", files.messages, 10_000, lambda _: lambda output: "call-" not in output),
    Workload(
        "shrink --code cut-off-call",
        "characters of a cut-off call",
        files.broken_call,
        2_000_000,
        _mentions("tool_call"),
    ),
    Workload("derive", "branches of a chat template", files.chat_template, 2000, _mentions('extends = "hermes"')),
]


def wide(run: BenchmarkRun) -> None:
    def program(case: Workload, size: int) -> Program:
        path = run.write(f"input-{size}", case.write(size))
        arguments = [{"FILE": path, "TEMPLATE": _TEMPLATE}.get(word, word) for word in case.command.split()]
        return Program([UNRENDER, *arguments, path], case.check(size), case.status, limit=30)

    def rows() -> Rows:
        for case in CASES:
            if run.only not in f"{case.command} {case.input}":
                continue
            size = max(run.scaled(case.size), 10)
            programs = [program(case, _START + each) for each in (0, size // 10, size)]
            growth = measure_growth([each.run for each in programs], min(run.repeats, 3), 1)
            memory = f"{growth.large.memory / 1e6:.0f} MB"
            yield [f"`{case.command}`", f"{size:,} {case.input}", growth.small, growth.large, memory, growth]

    method = (
        "Growth is from a tenth of the input to all of it, in time and in peak memory, beyond those for a tiny input."
        f" A figure in bold misses the target of {MOST_GROWTH}x."
    )
    table("Every command", method, ["Command", "Input", "A tenth", "All", "Memory", "Growth"], rows())
