"""`unrender replay`."""

from contextlib import ExitStack, closing
from typing import Annotated, Literal

import typer

from unrender import UnrenderError
from unrender_cli.commands.options import (
    Chunk,
    Files,
    Full,
    OtherParser,
    ReasoningKey,
    Received,
    Tokenizer,
    output_option,
)
from unrender_cli.core import stdio
from unrender_cli.core.generation import Generation
from unrender_cli.core.options import Options, Settings
from unrender_cli.parsing.chunking import chunker
from unrender_cli.parsing.pipeline import Pipeline
from unrender_cli.parsing.replay import Replay
from unrender_cli.views import diagnostics, replay_lines

Output = Annotated[Literal["pretty", "trace", "sse"] | None, output_option("trace")]
Delay = Annotated[float, typer.Option("--delay", metavar="SECONDS", min=0, max=60, help="Wait after each chunk.")]
Eager = Annotated[bool, typer.Option("--eager", help="With -o sse, stream a tool call before it is complete.")]


def replay(
    options: Options,
    settings: Settings,
    files: Files = None,
    output: Output = None,
    parser: OtherParser = None,
    received: Received = False,
    reasoning_key: ReasoningKey = "reasoning_content",
    chunk: Chunk = "auto",
    tokenizer: Tokenizer = None,
    delay: Delay = 0,
    eager: Eager = False,
    full: Full = False,
) -> int:
    """Parse model output chunk by chunk, as in a stream, and show every delta.

    With --with, another parser's deltas are shown too, and the first chunk at which the two differ is marked.

    Example: unrender replay server.log --id 18 --delay 0.1
    """
    shape = output or stdio.default_output("trace")
    if eager and shape != "sse":
        raise UnrenderError("--eager works only with -o sse")
    if (parser or received) and shape == "sse":
        raise UnrenderError("-o sse prints only one stream; use -o trace or -o pretty with --with and --received")
    pipeline, cut = Pipeline(options), chunker(chunk, tokenizer)

    def play(generation: Generation) -> Replay:
        other = None
        if backend:
            generation = cases.with_leaked_text(generation, pipeline)
            other = streams.compare_streams(Parsed(pipeline, generation), cut, backend)
        steps = Replay(pipeline, generation, cut, delay)
        if shape == "trace":
            replay_lines.write_trace(steps, other, received=received, reasoning_key=reasoning_key)
        elif shape == "sse":
            replay_lines.write_sse(steps, eager=eager, reasoning_key=reasoning_key)
        else:
            from unrender_cli.views import replay as table
            from unrender_cli.views import terminal

            table.draw(terminal.console(), steps, other, received=received, full=full)
        return steps

    with ExitStack() as stack:
        backend = None
        if parser:
            from unrender_cli.backends import open_backend
            from unrender_cli.diffing import cases, streams
            from unrender_cli.parsing.parsed import Parsed

            backend = stack.enter_context(closing(open_backend(parser, settings)))
        for generation, played in pipeline.each(files, play):
            diagnostics.report(generation, played.diagnostics)
    return pipeline.status
