"""`unrender fuzz`."""

from contextlib import nullcontext
from itertools import islice
from typing import Annotated, Any

import typer

from unrender import Format, UnrenderError
from unrender_cli.backends import open_backends
from unrender_cli.commands.options import Chunk, PrettyOrJson, Strict, Tokenizer
from unrender_cli.core import stdio
from unrender_cli.core.generation import Generation, Text
from unrender_cli.core.options import Options, Settings
from unrender_cli.core.records import input_record
from unrender_cli.diffing.discrepancies import DiffCounts
from unrender_cli.fuzzing.causes import CauseFinder
from unrender_cli.fuzzing.corpus import Corpus
from unrender_cli.parsing.chunking import chunker
from unrender_cli.parsing.pipeline import Pipeline
from unrender_cli.views.diff_lines import discrepancy_record

_MOST_CAUSES = 20

Parser = Annotated[
    str | None,
    typer.Option("--with", metavar="PARSER", help="The parser to test, as diff takes it.", rich_help_panel="Parsers"),
]
Seed = Annotated[int, typer.Option("--seed", metavar="N", min=0, help="The same seed gives the same generations.")]
Count = Annotated[int, typer.Option("--count", metavar="N", min=1, help="How many generations to make.")]
Full = Annotated[bool, typer.Option("--full", help=f"Report every cause, and not only the first {_MOST_CAUSES}.")]


def fuzz(
    options: Annotated[Options, "format", "template"],
    settings: Settings,
    parser: Parser = None,
    seed: Seed = 0,
    count: Count = 200,
    output: PrettyOrJson = None,
    strict: Strict = False,
    chunk: Chunk = "auto",
    tokenizer: Tokenizer = None,
    full: Full = False,
) -> int:
    """Make generations whose right answer is known, and find where a parser gets them wrong.

    Without --with it writes them, as records with `expected`. With --with, it gives the smallest case of each
    cause of failure, and the status is 1 if there is one.

    Example: unrender fuzz -f glm47 --with sglang==1.0.1 --count 500
    """
    pipeline, cut = Pipeline(options), chunker(chunk, tokenizer)
    if (format := pipeline.format) is None:
        raise UnrenderError("name the format to fuzz with -f, or a chat template with --template")
    corpus, is_pretty = Corpus(format, seed), (output or stdio.default_output("json")) == "pretty"
    if is_pretty:
        from unrender_cli.views import fuzz as view
        from unrender_cli.views.diff import progress
    if parser is None:
        for recipe, generation in islice(corpus, count):
            if tokenizer or chunk != "auto":
                generation = generation._replace(text=Text(generation.raw or "", list(cut(generation, format))))
            if is_pretty:
                view.draw_case(generation, str(recipe), format)
            else:
                stdio.write_json(_record(generation, format, generation.text.chunks if generation.text else None))
        return 0

    counts = DiffCounts(strict)
    with open_backends([parser], settings) as backends:
        finder = CauseFinder(corpus, pipeline, backends, cut, counts)
        with progress(counts) if is_pretty else nullcontext():
            causes = list(islice(finder.causes(count), None if full else _MOST_CAUSES + 1))
    if not counts.compared:
        raise UnrenderError(f"nothing could be compared: {finder.first_failure}")
    shown = causes if full else causes[:_MOST_CAUSES]
    for cause in shown:
        found = cause.discrepancy
        if is_pretty:
            view.draw_cause(cause, format, full)
        else:
            case = _record(found.case.generation, format, found.chunks)
            stdio.write_json(discrepancy_record(found, strict) | {"cause": str(cause.recipe)} | case)
    stdio.flush()
    stdio.say(f"{counts}; {len(shown)} cause{'s' * (len(shown) != 1)}")
    if len(shown) < len(causes):
        stdio.say("there are more causes, with more mutations; --full finds them all")
    if finder.first_failure:
        stdio.say(f"not compared, for example: {finder.first_failure}")
    return max(counts.status, int(bool(causes)))


def _record(generation: Generation, format: Format, chunks: list[str] | None) -> dict[str, Any]:
    return input_record(generation, format, chunks) | {
        "tools": generation.request.tools,
        "expected": generation.saved.expected and generation.saved.expected.to_openai(),
    }
