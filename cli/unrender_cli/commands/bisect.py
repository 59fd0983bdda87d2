"""`unrender bisect`."""

from unrender_cli.backends import open_backends
from unrender_cli.commands.options import Chunk, Files, Full, PrettyOrJson, Releases, Strict, Tokenizer
from unrender_cli.core import stdio
from unrender_cli.core.options import Options, Settings
from unrender_cli.diffing import bisection
from unrender_cli.diffing.cases import compare_parsers
from unrender_cli.parsing.chunking import chunker
from unrender_cli.parsing.pipeline import Pipeline
from unrender_cli.views.diff_lines import change_record


def bisect(
    options: Options,
    settings: Settings,
    files: Files = None,
    releases: Releases = None,
    output: PrettyOrJson = None,
    strict: Strict = False,
    chunk: Chunk = "auto",
    tokenizer: Tokenizer = None,
    full: Full = False,
) -> int:
    """Find the release of an engine that fixed or introduced a parser bug.

    It takes the first output that the two releases parse differently, and finds the first release with the new result.

    The exit status is 0 if the change was found, and 2 if both releases give the same result.

    Example: unrender bisect server.log --id 18 --with ollama==0.12.0 --with ollama==0.24.0
    """
    engine, pipeline = bisection.engine_of(releases or []), Pipeline(options)
    with open_backends(releases or [], settings) as backends:
        change = bisection.first_change(compare_parsers(pipeline, files, backends, chunker(chunk, tokenizer)), strict)
    generation, (old, new) = change.case.generation, change.outcomes
    stdio.say(f"{generation.source}: [{generation.id}] differs between {old.label} and {new.label}")
    change = bisection.narrowed(change, engine, settings, strict)
    if (output or stdio.default_output("json")) == "json":
        stdio.write_json(change_record(change, engine))
    else:
        from unrender_cli.views import diff as view

        view.draw_change(change, engine, full)
    return pipeline.status
