"""`unrender detect`."""

from unrender import Detection
from unrender_cli.commands.options import Files, PrettyOrJson
from unrender_cli.core import stdio
from unrender_cli.core.generation import Generation, SpanUse
from unrender_cli.core.options import Options
from unrender_cli.core.records import place
from unrender_cli.parsing.pipeline import Pipeline
from unrender_cli.views import json_lines


def detect(options: Options, files: Files = None, output: PrettyOrJson = None) -> int:
    """Show the detected input kind and model format, and how each part of a bug report was read.

    Example: gh issue view 123 | unrender detect
    """
    pipeline = Pipeline(options)
    show = _write if (output or stdio.default_output("json")) == "json" else _draw
    spans: list[SpanUse] = []  # The spans of a paste arrive before its first generation.
    pipeline.on_span = spans.append
    for detected in pipeline.each(files, pipeline.detect):
        show(spans, detected)
        spans.clear()
    if spans:
        show(spans, None)
    return pipeline.status


def _write(spans: list[SpanUse], detected: tuple[Generation, Detection] | None) -> None:
    line = json_lines.detection(*detected) if detected else {"input": "paste"}
    listed = [
        {"source": place(span.source), "last_line": span.last_line, "use": span.use, "what": span.what}
        for span in spans
    ]
    stdio.write_json(line | {"spans": listed} if listed else line)


def _draw(spans: list[SpanUse], detected: tuple[Generation, Detection] | None) -> None:
    from unrender_cli.views import formats, terminal

    formats.draw_spans(terminal.console(), spans)
    if detected:
        formats.draw_detection(terminal.console(), *detected)
