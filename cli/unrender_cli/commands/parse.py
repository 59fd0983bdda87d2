"""`unrender parse`."""

from typing import Annotated, Literal

from unrender_cli import streams
from unrender_cli.options import Files, Full, Options, output_option
from unrender_cli.pipeline import Pipeline
from unrender_cli.views import diagnostics, records

Output = Annotated[Literal["pretty", "message", "record", "completion"] | None, output_option("message")]


def parse(options: Options, files: Files = None, output: Output = None, full: Full = False) -> int:
    """Print one OpenAI message for each generation.

    Example: docker logs -f llm 2>&1 | unrender parse
    """
    pipeline = Pipeline(options)
    shape = output or streams.default_output("message")
    for generation, result in pipeline.each(files, pipeline.parse):
        if shape == "message":
            streams.write_json(result.message)
        elif shape == "record":
            streams.write_json(records.record(generation, result))
        elif shape == "completion":
            streams.write_json(records.completion(generation, result))
        else:
            from unrender_cli.views import message, terminal

            message.draw(terminal.console(), generation, result, full=full)
        diagnostics.report(generation, result.diagnostics)
    return pipeline.status
