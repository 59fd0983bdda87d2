"""`unrender parse`."""

from dataclasses import replace
from typing import Annotated, Literal

from unrender_cli.commands.options import Files, Full, ReasoningKey, Received, output_option
from unrender_cli.core import stdio
from unrender_cli.core.generation import InputProblem, OtherMessage
from unrender_cli.core.message_builder import with_reasoning_key
from unrender_cli.core.options import Options
from unrender_cli.core.records import column_fields, record
from unrender_cli.parsing.call_ids import ResultIds, with_server_ids
from unrender_cli.parsing.pipeline import Pipeline
from unrender_cli.views import diagnostics, json_lines

Output = Annotated[Literal["pretty", "message", "record", "completion"] | None, output_option("message")]


def parse(
    options: Options,
    files: Files = None,
    output: Output = None,
    received: Received = False,
    reasoning_key: ReasoningKey = "reasoning_content",
    full: Full = False,
) -> int:
    """Parse raw model output, and print one OpenAI message for each generation.

    Example: docker logs -f llm 2>&1 | unrender parse
    """
    pipeline = Pipeline(options)
    shape = output or stdio.default_output("message")
    result_ids = ResultIds()

    def show(other: OtherMessage) -> None:
        linked = result_ids.with_id(other.message)
        if shape == "message":
            stdio.write_json(linked)
        else:
            from unrender_cli.views import message, terminal

            message.draw_other(terminal.console(), other.source, linked, full=full)
        if linked["role"] == "tool" and linked["tool_call_id"] is None:
            pipeline.report(
                InputProblem(other.source, "this tool result could not be matched to a tool call", fatal=False)
            )

    pipeline.on_message = show if shape in ("message", "pretty") else None
    for generation, result in pipeline.each(files, pipeline.parse):
        result = with_server_ids(generation, result)
        result_ids.add_turn(generation, result)
        if shape == "record":
            stdio.write_json(record(generation, result) | column_fields(generation))
        elif shape == "pretty":
            from unrender_cli.views import message, terminal

            message.draw(terminal.console(), generation, result, full=full, received=received)
        else:
            ours, beside = with_reasoning_key(result.message, reasoning_key), {}
            if received:
                sent = generation.received
                beside = {"received": sent and with_reasoning_key(sent.to_openai(), reasoning_key)}
            if shape == "message":
                stdio.write_json(ours | beside if beside else ours)
            else:
                stdio.write_json(json_lines.completion(generation, replace(result, message=ours)) | beside)
        diagnostics.report(generation, result.diagnostics)
    return pipeline.status
