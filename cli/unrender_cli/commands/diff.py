"""`unrender diff`."""

from collections.abc import Iterable
from contextlib import ExitStack

from unrender_cli import engines, streams
from unrender_cli.chunking import chunker
from unrender_cli.diffing import pairing
from unrender_cli.diffing.findings import Tally, Trial, run
from unrender_cli.diffing.options import ReasoningParsers, Strict, Timeout, ToolParsers, With
from unrender_cli.diffing.unmarked import with_formats
from unrender_cli.engines.contract import Case, Settings
from unrender_cli.options import Chunk, Files, Full, Options, PrettyOrJson, Tokenizer
from unrender_cli.pipeline import Pipeline
from unrender_cli.views.findings import Digest, finding_record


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

    diff FILE compares the parse that the input recorded with this version's.

    diff OLD NEW compares the parses that two inputs recorded.

    diff FILE --with A --with B runs the parsers, whole and streamed.

    The status is 0 for the same, 1 for different and 2 for trouble.

    Example: unrender diff server.log --with vllm==0.11.0 --with vllm==0.36.0
    """
    pipeline, tally, digest, cut = Pipeline(options), Tally(strict), Digest(full), chunker(chunk, tokenizer)
    is_pretty = (output or streams.default_output("json")) == "pretty"
    with ExitStack() as stack:
        if parsers or len(files or ()) < 2:
            settings = Settings(timeout, tuple(tool_parsers or ()), tuple(reasoning_parsers or ()))
            contenders = stack.enter_context(engines.contenders(parsers or [], settings))
            streamed = cut if parsers else None
            generations = with_formats(pipeline.read(files), pipeline, contenders)
            done = pipeline.each_of(generations, lambda each: run(Case(pipeline, each), contenders, streamed))
            trials: Iterable[Trial] = (trial for _, trial in done)
        else:
            trials = pairing.trials(pipeline, files or [])
        if is_pretty:
            from unrender_cli.views import sides

            stack.enter_context(sides.drawing(tally, digest))
        for trial in trials:
            for finding in tally.add(trial):
                if is_pretty:
                    digest.add(finding)
                else:
                    streams.write_json(finding_record(finding, strict))
                    streams.flush()
    if not is_pretty:
        streams.say(str(tally))
    if not tally.compared and not pipeline.status:
        streams.say(f"unrender: error: {tally.why_nothing(bool(parsers))}")
    return max(pipeline.status, tally.status)
