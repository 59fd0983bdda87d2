"""`unrender detect`."""

from unrender_cli import streams
from unrender_cli.options import Files, Options, PrettyOrJson
from unrender_cli.pipeline import Pipeline
from unrender_cli.views import records


def detect(options: Options, files: Files = None, output: PrettyOrJson = None) -> int:
    """Say which kind of input and which format each generation is, and on what evidence.

    Example: unrender detect reply.txt
    """
    pipeline = Pipeline(options)
    shape = output or streams.default_output("json")
    for generation, found in pipeline.each(files, pipeline.detect):
        if shape == "json":
            streams.write_json(records.detection(generation, found))
        else:
            from unrender_cli.views import formats, terminal

            formats.draw_detection(terminal.console(), generation, found)
    return pipeline.status
