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
from unrender_cli.fuzzing.merging import Failed
from unrender_cli.parsing.chunking import chunker
from unrender_cli.parsing.pipeline import Pipeline
from unrender_cli.views.diff_lines import discrepancy_record

_MOST_DRAWN = 20

Parser = Annotated[
    str | None,
    typer.Option("--with", metavar="PARSER", help="The parser to test, named as for diff.", rich_help_panel="Parsers"),
]
Seed = Annotated[int, typer.Option("--seed", metavar="N", min=0, help="The same seed gives the same generations.")]
Count = Annotated[
    int | None,
    typer.Option(
        "--count",
        metavar="N",
        min=1,
        help="How many outputs to generate. Default: enough to test each pair of features.",
    ),
]
Full = Annotated[
    bool, typer.Option("--full", help=f"Show an example of every cause, not only the first {_MOST_DRAWN}.")
]


def fuzz(
    options: Annotated[Options, "format", "template"],
    settings: Settings,
    parser: Parser = None,
    seed: Seed = 0,
    count: Count = None,
    output: PrettyOrJson = None,
    strict: Strict = False,
    chunk: Chunk = "auto",
    tokenizer: Tokenizer = None,
    full: Full = False,
) -> int:
    """Find bugs in a parser by testing it on generated outputs whose correct parse is known.

    Without --with, write the generations as records with `expected`. With --with, report the smallest example of each
    cause of failure. The exit status is 1 if the parser fails.

    Example: unrender fuzz -f glm47 --with sglang==1.0.1
    """
    pipeline, cut = Pipeline(options), chunker(chunk, tokenizer)
    if (format := pipeline.format) is None:
        raise UnrenderError("name the format to fuzz with -f, or a chat template with --template")
    corpus, is_pretty = Corpus(format, seed), (output or stdio.default_output("json")) == "pretty"
    if is_pretty:
        from unrender_cli.views import fuzz as view
        from unrender_cli.views.diff import progress
    if parser is None:
        for recipe, generation in islice(corpus.generations(is_endless=count is not None), count):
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
            causes = finder.causes(count)
    if not counts.compared:
        raise UnrenderError(counts.why_nothing_compared(ran_parsers=True))
    if is_pretty:
        view.draw_causes(causes, format, None if full else _MOST_DRAWN)
    else:
        for case, others in causes:
            line = discrepancy_record(case.discrepancy, strict) | _case_record(case, format)
            stdio.write_json(line | ({"also": [_case_record(other, format) for other in others]} if others else {}))
    stdio.flush()
    wrong = sum(cause.case.recipe.is_strict for cause in causes)
    stdio.say(f"{counts}; {wrong} cause{'s' * (wrong != 1)} of wrong results, {len(causes) - wrong} of less tolerance")
    for note in finder.notes + [f"not compared, for example: {counts.first_failure}"] * bool(counts.first_failure):
        stdio.say(f"unrender: note: {note}")
    return max(counts.status, int(bool(causes)))


def _case_record(case: Failed, format: Format) -> dict[str, Any]:
    found = case.discrepancy
    return {"cause": case.name, "strict": case.recipe.is_strict} | _record(found.case.generation, format, found.chunks)


def _record(generation: Generation, format: Format, chunks: list[str] | None) -> dict[str, Any]:
    return input_record(generation, format, chunks) | {
        "tools": generation.request.tools,
        **({"request": generation.request.body} if generation.request.body else {}),
        "expected": generation.saved.expected and generation.saved.expected.to_openai(),
    }
