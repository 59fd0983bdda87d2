"""What went wrong in a generation, and whose fault it likely is."""

from collections.abc import Callable, Iterator, Sequence

from unrender import Result
from unrender_cli.checks import model, server
from unrender_cli.checks.findings import DAMAGED_LOG, UNFINISHED, Finding
from unrender_cli.generation import Generation
from unrender_cli.pipeline import Pipeline

Check = Callable[[Pipeline, Generation, Result], Iterator[Finding]]

CHECKS = (
    model.malformed,
    model.cut_off,
    model.tools_misused,
    model.split_turn,
    server.stripped_markers,
    server.parsed_differently,
    server.failed,
    server.wrong_format,
)
# What can still be judged where the input does not show all that the model wrote.
_WITHOUT_THE_END = (model.tools_misused, server.stripped_markers, server.failed)
_WITHOUT_THE_TEXT = (server.failed,)


def examine(pipeline: Pipeline, generation: Generation, result: Result) -> Iterator[Finding]:
    doubts = [found for found in generation.diagnostics if found.severity != "note"]
    checks: Sequence[Check] = CHECKS
    if doubts:
        checks = _WITHOUT_THE_END if all(found.code == "unfinished" for found in doubts) else _WITHOUT_THE_TEXT
    for found in doubts:
        yield Finding(UNFINISHED if found.code == "unfinished" else DAMAGED_LOG, found.message)
    for check in checks:
        yield from check(pipeline, generation, result)
