"""`unrender check`."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from unrender import UnrenderError
from unrender_cli import inputs
from unrender_cli.checks import KINDS, Examiner
from unrender_cli.commands.options import FailOn, Files, Full, Ignore, Tokenizer, output_option, refuse_unknown_kinds
from unrender_cli.core import stdio
from unrender_cli.core.generation import Generation, InputProblem, OtherMessage, RowEnd, RowStart
from unrender_cli.core.options import Options
from unrender_cli.core.secrets import hide_credentials
from unrender_cli.parsing.pipeline import Pipeline
from unrender_cli.views.check_output import Listing, LiveFindings, show_report, show_verdict

if TYPE_CHECKING:
    from unrender_cli.checks.roundtrip import RoundTripCheck
    from unrender_cli.diffing.trials import Trials

_LARGE = 8 << 20
_NO_TEXT = "this log holds no generated text"  # The start of the advice that the readers of logs give.
_REPORTS = ("pretty", "json")


def _filter(name: str, metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="Listing", **more)


Output = Annotated[Literal["pretty", "json", "lines", "conversation", "record"] | None, output_option("json")]
MaxRate = Annotated[
    float,
    typer.Option(
        "--max-rate",
        metavar="R",
        min=0,
        max=1,
        help="The status is 0 while at most this share of the generations is faulty.",
        rich_help_panel="Gating",
    ),
]
WithFinding = Annotated[
    list[str] | None,
    _filter(
        "--finding",
        "KIND",
        "List only generations with this finding; `any` is any fault, and `none` is no fault. Repeatable.",
        autocompletion=lambda: ["any", "none", *sorted(KINDS)],
    ),
]
Called = Annotated[list[str] | None, _filter("--called", "TOOL", "List only those that call this tool. Repeatable.")]
Try = Annotated[
    bool, typer.Option("--try", help="Run the text on the server's real parsers, and give the fix that works.")
]


def check(
    options: Options,
    files: Files = None,
    output: Output = None,
    finding: WithFinding = None,
    called: Called = None,
    fail_on: FailOn = "warning",
    ignore: Ignore = None,
    max_rate: MaxRate = 0,
    tokenizer: Tokenizer = None,
    full: Full = False,
    try_fixes: Try = False,
) -> int:
    """Say what went wrong, whose fault it is, and what to type.

    -o lines lists the generations, -o conversation shows what led up to each, and -o record saves each with its
    findings. With --template, each message is also rendered back and compared with what the model wrote.

    The status is 1 when there are warnings or errors, and 2 when there was nothing to check.

    Example: docker logs llm 2>&1 | unrender check
    """
    refuse_unknown_kinds(ignore, KINDS)
    refuse_unknown_kinds(finding, {"any", "none", *KINDS})
    if (finding or called) and output in _REPORTS:
        raise UnrenderError("--finding and --called choose what -o lines, -o conversation and -o record list")
    shape = output or ("lines" if finding or called else stdio.default_output("json"))
    pipeline = Pipeline(options, expects_report=True)
    trials = _trials(pipeline, shape) if try_fixes else None
    examiner = Examiner(pipeline, ignore or (), _round_trip(pipeline, tokenizer))
    live = LiveFindings(at_once=shape not in _REPORTS)
    listing = Listing(shape, finding or (), called or (), full=full)

    def take_note(note: InputProblem) -> None:
        line = f"{note.source}: note: {hide_credentials(note.message)}"
        if _NO_TEXT not in note.message:
            live.say(line, at_once=True)
        elif not examiner.coverage.never_served:
            examiner.coverage.add_note(note.message.replace(_NO_TEXT, "the model's text"))
            live.say(line, at_once=shape != "pretty")

    def examine(generation: Generation) -> None:
        result = pipeline.parse(generation)
        found = examiner.examine(generation, result)
        if trials:
            trials.add(generation, found)
        if shape in _REPORTS:
            live.add(generation.id, generation.source, found)
        else:
            listing.add_generation(generation, result, found, lambda: examiner.conversation(generation, result))

    def take_message(other: OtherMessage) -> None:
        found = examiner.take_message(other)
        listing.add_findings(found)
        live.add("", other.source, found)

    def take_row(edge: RowStart | RowEnd) -> None:
        examiner.take_row(edge)
        listing.take_row(edge, needs_generation=bool(options.ids))

    pipeline.on_note, pipeline.on_wait = take_note, live.flush
    pipeline.on_event = lambda event: live.add(event.id, event.source, examiner.take_event(event))
    pipeline.on_message = take_message
    pipeline.on_row = take_row
    pipeline.on_report = lambda report: live.add("", report.source, examiner.take_report(report))
    try:
        with _progress(files or [], shape) as on_bytes:
            for _ in pipeline.each(files, examine, on_bytes):
                pass
    except KeyboardInterrupt:  # The only way to end a live log.
        _conclude(examiner, shape, full)
        raise
    if trials:
        trials.run(examiner.report())
    _conclude(examiner, shape, full)
    return examiner.report().status(fail_on, max_rate)


def _trials(pipeline: Pipeline, shape: str) -> "Trials":
    from unrender_cli.diffing.trials import Trials

    if shape not in _REPORTS:
        raise UnrenderError("--try adds to the report, so it needs -o pretty or -o json")
    return Trials(pipeline)


def _round_trip(pipeline: Pipeline, tokenizer: str | None) -> "RoundTripCheck | None":
    if pipeline.format and pipeline.model and pipeline.model.files.chat_template:
        from unrender_cli.checks.roundtrip import RoundTripCheck

        return RoundTripCheck(pipeline.model.turns, pipeline.format, tokenizer)
    if tokenizer:
        raise UnrenderError("--tokenizer is for the round trip, which needs a chat template in --template")
    return None


def _conclude(examiner: Examiner, shape: str, full: bool) -> None:
    if shape in _REPORTS:
        show_report(examiner.report(), shape, full=full)
    else:
        show_verdict(examiner.report())


def _progress(files: list[str], shape: str) -> AbstractContextManager[Callable[[int], None] | None]:
    size = sum(os.path.getsize(file) for file in inputs.files(files) if os.path.isfile(file))
    if size < _LARGE or not sys.stderr.isatty() or (shape not in _REPORTS and sys.stdout.isatty()):
        return nullcontext()
    from unrender_cli.views import check as view
    from unrender_cli.views import terminal

    return view.progress_bar(terminal.console(stderr=True), size)
