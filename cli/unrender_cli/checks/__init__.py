"""What went wrong in a generation, and whose fault it likely is."""

from collections.abc import Iterator

from unrender import Result
from unrender_cli.checks import model, server
from unrender_cli.checks.findings import DAMAGED_LOG, Finding
from unrender_cli.generation import Generation
from unrender_cli.pipeline import Pipeline

# Each takes the pipeline, a generation and its result, and yields findings.
CHECKS = (
    model.malformed,
    model.cut_off,
    model.tools_misused,
    server.stripped_markers,
    server.parsed_differently,
    server.failed,
    server.wrong_format,
)


def examine(pipeline: Pipeline, generation: Generation, result: Result) -> Iterator[Finding]:
    if damage := [found for found in generation.diagnostics if found.severity != "note"]:
        # The text is not what the model wrote, so it is no evidence against anyone.
        yield from (Finding(DAMAGED_LOG, found.message) for found in damage)
        return
    for check in CHECKS:
        yield from check(pipeline, generation, result)
