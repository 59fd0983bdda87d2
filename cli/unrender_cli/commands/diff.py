"""`unrender diff`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from unrender import UnrenderError
from unrender_cli import engines, streams
from unrender_cli.chunking import Chunker, chunker
from unrender_cli.diffing import pairing
from unrender_cli.diffing.findings import Finding, Tally, Trial, run
from unrender_cli.diffing.options import ReasoningParsers, Strict, Timeout, ToolParsers, With
from unrender_cli.engines.builtin import recorded_outcome
from unrender_cli.engines.contract import Case, Outcome, Settings
from unrender_cli.options import Chunk, Full, Options, PrettyOrJson, Tokenizer
from unrender_cli.pipeline import Pipeline
from unrender_cli.views.findings import Digest, finding_record

Files = Annotated[
    list[str] | None,
    typer.Argument(metavar="[FILE | OLD NEW]", help="None, or -, is standard input.", show_default=False),
]
Findings = Iterator[tuple[Trial, list[Finding]]]


def diff(
    options: Options,
    files: Files = None,
    parsers: With = None,
    output: PrettyOrJson = None,
    strict: Strict = False,
    chunk: Chunk = "auto",
    tokenizer: Tokenizer = None,
    tool_parsers: ToolParsers = None,
    reasoning_parsers: ReasoningParsers = None,
    timeout: Timeout = Settings.timeout,
    full: Full = False,
) -> int:
    """Show where two parsers, two versions or two runs disagree.

    With one FILE, the parse that it recorded is compared with this version's. With OLD and NEW, the parses that
    each recorded. With --with, the parsers are run, whole and streamed. Status: 0 same, 1 different, 2 trouble.

    Example: unrender diff server.log --with vllm==0.11.0 --with vllm==0.36.0
    """
    pipeline, tally, digest, cut = Pipeline(options), Tally(strict), Digest(full), chunker(chunk, tokenizer)
    is_pretty = (output or streams.default_output("json")) == "pretty"
    if parsers or len(files or ()) < 2:
        settings = Settings(timeout, tuple(tool_parsers or ()), tuple(reasoning_parsers or ()))
        results = _run_parsers(pipeline, files, parsers or [], settings, cut if parsers else None)
    else:
        results = _compare_runs(pipeline, files or [])
    for trial, findings in results:
        tally.add(trial, findings)
        for finding in findings:
            if is_pretty:
                digest.add(finding)
            else:
                streams.write_json(finding_record(finding, strict))

    if is_pretty:
        from unrender_cli.views import sides, terminal

        sides.draw(terminal.console(), tally, digest)
    else:
        streams.flush()
        streams.say(str(tally))
    if not tally.compared:
        advice = "" if parsers else "; where the input records no parse, name a parser with --with"
        streams.say(f"unrender: error: nothing could be compared{advice}")
    return max(pipeline.status, tally.status)


def _run_parsers(
    pipeline: Pipeline, files: list[str] | None, names: list[str], settings: Settings, cut: Chunker | None
) -> Findings:
    with engines.contenders(names, settings) as contenders:
        for _, trial in pipeline.each(files, lambda generation: run(Case(pipeline, generation), contenders, cut)):
            yield trial, list(trial.findings())


def _compare_runs(pipeline: Pipeline, files: list[str]) -> Findings:
    if len(files) > 2:
        raise UnrenderError("diff takes one input or two; more go only with --with")
    old, new = (list(pipeline.read([file])) for file in files)
    if pairing.are_bare(old) or pairing.are_bare(new):
        streams.say("unrender: note: bare messages are paired by line; `parse -o record` keeps their text and ids")
    for pair in pairing.pair(old, new):
        present = [(file, generation) for file, generation in zip(files, pair, strict=True) if generation]
        case = Case(pipeline, present[0][1])
        if len(present) == 1:
            trial = Trial(case, [Outcome(present[0][0])])
            yield trial, [Finding(case, (trial.outcomes[0],))]
        else:
            trial = Trial(case, [recorded_outcome(*side) for side in present])
            yield trial, list(trial.findings())
