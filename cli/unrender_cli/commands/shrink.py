"""`unrender shrink`."""

from dataclasses import replace
from difflib import get_close_matches
from typing import Annotated, Literal

import typer

from unrender import UnrenderError
from unrender.diagnostics import SEVERITIES
from unrender_cli import engines, streams
from unrender_cli.chunking import chunker
from unrender_cli.diffing.faults import Shrunk, codes_of, shrink_diagnostic, shrink_finding
from unrender_cli.diffing.findings import Tally, run
from unrender_cli.diffing.options import ReasoningParsers, Strict, Timeout, ToolParsers, With
from unrender_cli.diffing.unmarked import with_formats
from unrender_cli.engines.contract import Case, Settings
from unrender_cli.generation import EVIDENCE_CODES, Generation
from unrender_cli.options import Chunk, Files, Options, Tokenizer
from unrender_cli.pipeline import Pipeline
from unrender_cli.views import bug_report

_CODES = [*SEVERITIES, *EVIDENCE_CODES, "leaked-markup"]

Code = Annotated[
    str | None,
    typer.Option(
        "--code", metavar="CODE", help="Keep this diagnostic, not a difference.", autocompletion=lambda: _CODES
    ),
]
Output = Annotated[
    Literal["markdown", "record"] | None,
    typer.Option("-o", "--output", help="Default: markdown on a terminal, record in a pipe."),
]
Budget = Annotated[
    float, typer.Option("--budget", metavar="SECONDS", min=0, help="When to settle for the best so far.")
]


def shrink(
    options: Options,
    files: Files = None,
    parsers: With = None,
    code: Code = None,
    output: Output = None,
    strict: Strict = False,
    chunk: Chunk = "auto",
    tokenizer: Tokenizer = None,
    tool_parsers: ToolParsers = None,
    reasoning_parsers: ReasoningParsers = None,
    timeout: Timeout = Settings.timeout,
    budget: Budget = 120,
) -> int:
    """Cut the first generation that shows a difference, or a diagnostic, down to a small bug report.

    Example: unrender shrink server.log --id 18 --with sglang -o markdown
    """
    if code and code not in _CODES:
        nearest = ", ".join(get_close_matches(code, _CODES) or _CODES)
        raise UnrenderError(f"no diagnostic has the code {code!r}; try {nearest}")
    reader, tally, cut = Pipeline(options), Tally(strict), chunker(chunk, tokenizer)
    pipeline = Pipeline(replace(options, tools=None))  # Each smaller case brings its own tools.
    settings = Settings(timeout, tuple(tool_parsers or ()), tuple(reasoning_parsers or ()))
    with engines.contenders(parsers or ["unrender"] * bool(code), settings) as contenders:

        def shrink_if_faulty(generation: Generation) -> Shrunk | None:
            case = Case(pipeline, generation)
            if code:
                return shrink_diagnostic(case, code, budget) if code in codes_of(case) else None
            findings = tally.add(run(case, contenders, cut if parsers else None))
            counted = (finding for finding in findings if finding.counts(strict))
            finding = min(counted, key=lambda finding: finding.chunks is not None, default=None)  # Whole text first.
            return shrink_finding(finding, contenders, budget) if finding else None

        generations = with_formats(reader.read(files), reader, contenders)
        shrunk = next((shrunk for _, shrunk in reader.each_of(generations, shrink_if_faulty) if shrunk), None)
        if not (shrunk or code or tally.compared):
            raise UnrenderError(tally.why_nothing(bool(parsers)))
        if not shrunk:
            wanted = f"has the diagnostic {code}" if code else "shows a difference (see --with, --code and --strict)"
            raise UnrenderError(f"nothing to shrink: no generation {wanted}")
        streams.say(f"{shrunk.case.generation.source}: [{shrunk.case.generation.id}] {shrunk.remark}")
        if (output or streams.default_output("record")) == "record":
            streams.write_json(shrunk.record())
        else:
            trial = run(shrunk.case, contenders, (lambda *_: shrunk.chunks or []) if shrunk.chunks else None)
            report = bug_report.markdown(shrunk, trial, contenders, settings, strict=strict, code=code)
            streams.write(streams.printable(report).encode())
    return reader.status
