"""`unrender diff`."""

from contextlib import ExitStack

from unrender_cli.backends import open_backends
from unrender_cli.commands.options import Chunk, Files, Full, PrettyOrJson, Strict, Tokenizer, With
from unrender_cli.core import stdio
from unrender_cli.core.options import Options, Settings
from unrender_cli.diffing import cases
from unrender_cli.diffing.discrepancies import DiffCounts
from unrender_cli.parsing.chunking import chunker
from unrender_cli.parsing.pipeline import Pipeline
from unrender_cli.views.diff_lines import discrepancy_record


def diff(
    options: Options,
    settings: Settings,
    files: Files = None,
    parsers: With = None,
    output: PrettyOrJson = None,
    strict: Strict = False,
    chunk: Chunk = "auto",
    tokenizer: Tokenizer = None,
    full: Full = False,
) -> int:
    """Show where two parsers, two versions or two runs disagree.

    diff FILE compares the server's parse, as recorded in the file, with unrender's parse.

    diff OLD NEW compares the parses that two inputs recorded. Runs of `check URL -o record` are paired by request.

    diff FILE --with A --with B runs both parsers, streamed and not. A single parser is compared with unrender, or
    with a record's `expected` message.

    The exit status is 0 if the results are the same, 1 if they differ, and 2 on an error.

    Example: unrender diff server.log --with vllm==0.11.0 --with vllm==0.36.0
    """
    pipeline, counts, cut = Pipeline(options), DiffCounts(strict), chunker(chunk, tokenizer)
    with ExitStack() as stack:
        if parsers or len(files or ()) < 2:
            backends = stack.enter_context(open_backends(parsers or [], settings))
            comparisons = cases.compare_parsers(pipeline, files, backends, cut if parsers else None)
        else:
            comparisons = cases.compare_inputs(pipeline, files or [])
        discrepancies = (found for comparison in comparisons for found in counts.add(comparison))
        if (output or stdio.default_output("json")) == "pretty":
            from unrender_cli.views import diff as view

            view.draw(discrepancies, counts, full)
        else:
            for discrepancy in discrepancies:
                stdio.write_json(discrepancy_record(discrepancy, strict))
                stdio.flush()
            stdio.say(str(counts))
    if not counts.compared and not pipeline.status:
        stdio.say(f"unrender: error: {counts.why_nothing_compared(bool(parsers))}")
    return max(pipeline.status, counts.status)
