"""`unrender render`."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from unrender import UnrenderError
from unrender.rendering import Rendering, rendering
from unrender.writing.validation import validate_message
from unrender_cli.commands.options import Files, output_option
from unrender_cli.core import stdio
from unrender_cli.core.generation import Generation, Request, Text, origin_of
from unrender_cli.core.options import Options
from unrender_cli.core.records import input_record
from unrender_cli.parsing.pipeline import Pipeline, seed_of
from unrender_cli.views import diagnostics

Output = Annotated[Literal["pretty", "record", "text"] | None, output_option("record")]


def render(options: Options, files: Files = None, output: Output = None) -> int:
    """Turn OpenAI messages into the raw output that a model would generate. This is the inverse of parse.

    Name the format to write with -f, or give --template to write the text with a model's chat template.

    Example: unrender parse server.log | unrender render -f qwen3_coder
    """
    target = Pipeline(Options(options.format, options.template))
    if target.format is None:
        raise UnrenderError("name the format to write with -f, or a chat template with --template")
    format, shape = target.format, output or stdio.default_output("record")
    write: Callable[..., Rendering] = partial(rendering, format=format)
    if target.model:
        from unrender.templates.render import TemplateWriter

        write = TemplateWriter(target.model.turns, format).rendering
    pipeline = Pipeline(options._replace(format=None, template=None))
    noted: set[str] = set()

    def rendered(generation: Generation) -> Rendering:
        message = validate_message(_message_of(generation, pipeline))
        return write(
            message, tools=pipeline.tools_of(generation), prompt=generation.request.prompt, seed=seed_of(generation)
        )

    for number, (generation, done) in enumerate(pipeline.each(files, rendered)):
        tools = done.needed_tools or generation.request.tools
        prompt = generation.request.prompt
        request = Request(tools, prompt if format.opens_reasoning(prompt or "") else None)
        written = Generation(
            generation.id, generation.source, origin_of("text"), Text(done.text), request=request, finish="stop"
        )
        if shape == "record":
            stdio.write_json(input_record(written, format, None) | {"tools": tools})
        elif shape == "text":
            text = stdio.printable(done.text) + "\n" if sys.stdout.isatty() else done.text
            stdio.write(b"\n" * bool(number) + text.encode())
        else:
            from unrender_cli.views import terminal

            terminal.draw_raw_text(terminal.heading(written, format.name), written, format)
        if done.needed_tools and shape != "record":
            done.notes.append(
                f"the {format} format does not show argument types, so pass --tools when you parse this text; "
                "-o record includes the tools"
            )
        for note in done.notes:
            if note not in noted:  # The note is about the format, so once is enough.
                noted.add(note)
                stdio.flush()
                stdio.say(f"{generation.source}: note: [{generation.id}] {note}")
    return pipeline.status


def _message_of(generation: Generation, pipeline: Pipeline) -> dict[str, Any]:
    """Return a saved message unchanged, even if its text quotes markup. Parse any other input."""
    if generation.saved.message is not None:
        return generation.saved.message.to_openai()
    result = pipeline.parse(generation)
    diagnostics.report(generation, [found for found in result.diagnostics if found.severity != "note"])
    return result.message
