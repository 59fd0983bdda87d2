"""`unrender shrink`."""

from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from typing import Annotated, Literal

import typer

from unrender import UnrenderError
from unrender.diagnostics import SEVERITIES
from unrender_cli import checks
from unrender_cli.backends import open_backends
from unrender_cli.checks.examiner import kinds_found
from unrender_cli.commands.options import Chunk, Files, Strict, Tokenizer, With
from unrender_cli.core import stdio
from unrender_cli.core.generation import INPUT_WARNING_CODES
from unrender_cli.core.options import Options, Settings
from unrender_cli.diffing.cases import compare_parsers
from unrender_cli.diffing.discrepancies import Comparison, DiffCounts, Discrepancy, run
from unrender_cli.diffing.shrink_case import shrink_discrepancy, shrink_finding
from unrender_cli.parsing.chunking import chunker
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import Pipeline
from unrender_cli.views import bug_report, engine_tests

_CODES = sorted({*SEVERITIES, *INPUT_WARNING_CODES, "leaked-markup", *checks.KINDS})

Code = Annotated[
    str | None,
    typer.Option(
        "--code",
        metavar="CODE",
        help="The code of the fault that the smaller text must still show. Default: the parsers' difference.",
        autocompletion=lambda: _CODES,
    ),
]
Output = Annotated[
    Literal["markdown", "record", "test"] | None,
    typer.Option(
        "-o",
        "--output",
        help="Default: markdown on a terminal, record in a pipe. test prints a unit test for vLLM or SGLang.",
    ),
]
Budget = Annotated[
    float,
    typer.Option("--budget", metavar="SECONDS", min=0, help="Stop after this time, and print the smallest case."),
]
_WRONG_PARSER = (
    "unrender: warning: the server in this input has the wrong tool parser for the model. That is a setting, and not a "
    "bug to report. `unrender check` prints the fix"
)


def shrink(
    options: Options,
    settings: Settings,
    files: Files = None,
    parsers: With = None,
    code: Code = None,
    output: Output = None,
    strict: Strict = False,
    chunk: Chunk = "auto",
    tokenizer: Tokenizer = None,
    budget: Budget = 120,
) -> int:
    """Reduce the first failing output to a minimal example, and write a bug report for it.

    Example: unrender shrink server.log --id 18 --with sglang -o markdown
    """
    if code and code not in _CODES:
        nearest = ", ".join(get_close_matches(code, _CODES, cutoff=0.4) or _CODES)
        raise UnrenderError(f"no diagnostic or finding has the code {code!r}; try {nearest}")
    if output == "test" and not any(map(engine_tests.has_template, parsers or ())):
        raise UnrenderError("-o test writes a test for vLLM or SGLang, so name one with --with")
    reader, cut = Pipeline(options), chunker(chunk, tokenizer)
    pipeline = Pipeline(options._replace(tools=None)) if options.tools else reader  # Each cut brings its own tools.
    with open_backends(parsers or ["unrender"] * bool(code), settings) as backends:
        if code:
            tried = reader.each(files, lambda generation: shrink_finding(Parsed(pipeline, generation), code, budget))
            if not (shrunk := next((shrunk for _, shrunk in tried if shrunk), None)):
                raise UnrenderError(f"nothing to shrink: no generation has {code}")
        else:
            found = _first(compare_parsers(reader, files, backends, cut if parsers else None), strict, bool(parsers))
            if "wrong-parser" in kinds_found(pipeline, found.case.generation):
                stdio.say(_WRONG_PARSER)
            shrunk = shrink_discrepancy(replace(found, case=Parsed(pipeline, found.case.generation)), backends, budget)
        stdio.say(f"{shrunk.case.generation.source}: [{shrunk.case.generation.id}] {shrunk.remark}")
        if (output or stdio.default_output("record")) == "record":
            stdio.write_json(shrunk.record())
            return reader.status
        same_chunks = (lambda *_: shrunk.chunks or []) if shrunk.chunks else None
        comparison = run(shrunk.case, backends, same_chunks, both_endings=True)
        if output == "test":
            text = engine_tests.test_file(comparison, backends, settings, strict=strict)
        else:
            text = bug_report.markdown(shrunk, comparison, backends, settings, strict=strict, code=code)
        stdio.write(stdio.printable(text).encode())
    return reader.status


def _first(comparisons: Iterable[Comparison], strict: bool, ran_parsers: bool) -> Discrepancy:
    """Find the first discrepancy that counts. Prefer a complete result to a stream."""
    counts = DiffCounts(strict)
    for comparison in comparisons:
        if counted := [discrepancy for discrepancy in counts.add(comparison) if discrepancy.counts(strict)]:
            return min(counted, key=lambda discrepancy: discrepancy.chunks is not None)
    if not counts.compared:
        raise UnrenderError(counts.why_nothing_compared(ran_parsers))
    raise UnrenderError("nothing to shrink: no generation shows a difference (see --with, --code and --strict)")
