"""`unrender check`."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from unrender import UnrenderError
from unrender_cli import inputs
from unrender_cli.checks import KINDS, Examiner
from unrender_cli.commands.options import FailOn, Full, Ignore, Tokenizer, output_option, refuse_unknown_kinds
from unrender_cli.core import stdio
from unrender_cli.core.generation import Generation, InputProblem, OtherMessage, RowEnd, RowStart
from unrender_cli.core.options import Options
from unrender_cli.core.secrets import hide_credentials
from unrender_cli.parsing.pipeline import Pipeline
from unrender_cli.views.check_output import REPORTS, CheckView, Listing

if TYPE_CHECKING:
    from unrender_cli.checks.roundtrip import RoundTripCheck
    from unrender_cli.diffing.trials import Trials

_LARGE = 8 << 20
_NO_TEXT = "this log holds no generated text"  # The start of the advice that the readers of logs give.
_BARE_ADDRESS = r"(?:localhost|[\d.]{7,15}):\d{1,5}(?:/.*)?"


def _filter(name: str, metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="Listing", **more)


def _live(name: str, help: str, **more: Any) -> Any:
    return typer.Option(name, help=help, rich_help_panel="A running server", **more)


Inputs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE|URL",
        help="A server's URL, or logs, saved responses, bug reports, records or raw output. Default: standard input.",
        show_default=False,
    ),
]
Shape = Literal["pretty", "json", "markdown", "lines", "conversation", "record"]
Output = Annotated[Shape | None, output_option("json")]
ModelName = Annotated[
    str | None, _live("--model", "Default: the only model, or the only loaded model.", metavar="NAME")
]
Requests = Annotated[
    list[str] | None,
    _live("--requests", "Send the requests in this input, not the built-in requests. Repeatable.", metavar="FILE"),
]
Repeat = Annotated[int | None, _live("--repeat", "Send each of your requests N times.", metavar="N", min=1)]
AsChat = Annotated[
    bool,
    _live("--as-chat", "Send your requests as non-streamed chat requests, for which most servers give the raw output."),
]
Timeout = Annotated[
    float | None,
    _live(
        "--timeout",
        "Seconds to wait for a reply. Default: 120, or 600 for long prompts, reasoning and --requests.",
        metavar="SECONDS",
        min=0.01,
        max=86400,
    ),
]
MaxRate = Annotated[
    float,
    typer.Option(
        "--max-rate",
        metavar="R",
        min=0,
        max=1,
        help="Exit with status 0 if at most this share of the generations has a fault.",
        rich_help_panel="Exit status",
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
Called = Annotated[list[str] | None, _filter("--called", "TOOL", "List generations that call this tool. Repeatable.")]
Try = Annotated[
    bool,
    typer.Option("--try", help="Run the model's output through the server's real parsers, to find a fix that works."),
]


def check(
    options: Options,
    files: Inputs = None,
    output: Output = None,
    finding: WithFinding = None,
    called: Called = None,
    fail_on: FailOn = "warning",
    ignore: Ignore = None,
    max_rate: MaxRate = 0,
    tokenizer: Tokenizer = None,
    full: Full = False,
    try_fixes: Try = False,
    model: ModelName = None,
    requests: Requests = None,
    repeat: Repeat = None,
    as_chat: AsChat = False,
    timeout: Timeout = None,
) -> int:
    """Find out why a tool call failed, which part is at fault, and how to fix it.

    Given a URL, it tests the running server. A key is taken from UNRENDER_API_KEY.

    -o markdown writes a report that is safe to post. -o lines lists the generations, -o conversation shows what led up
    to each, and -o record saves each with its findings. With --template, each message is also rendered back and
    compared with what the model wrote.

    The exit status is 1 when there are warnings or errors, and 2 when there was nothing to check.

    Example: unrender check http://127.0.0.1:11434 --model qwen3:8b

    Example: docker logs llm 2>&1 | unrender check
    """
    url = _url_among(files or [])
    _refuse_unfit_options(url, options, model=model, requests=requests, repeat=repeat, as_chat=as_chat, timeout=timeout)
    if ignore:
        refuse_unknown_kinds(ignore, KINDS | _template_kinds() if url else KINDS)
    refuse_unknown_kinds(finding, {"any", "none", *KINDS})
    if (finding or called) and output in REPORTS:
        raise UnrenderError("--finding and --called work only with -o lines, -o conversation or -o record")
    shape = output or ("lines" if finding or called else stdio.default_output("json"))
    pipeline = Pipeline(options, expects_report=True)
    trials = _trials(pipeline, shape) if try_fixes else None
    examiner = Examiner(pipeline, ignore or (), _round_trip(pipeline, tokenizer))
    listing = Listing(shape, examiner, finding or (), called or (), full=full)
    view = CheckView(shape, examiner, listing, trials.add if trials else None, full=full)
    try:
        if url:
            from unrender_cli.live.builtin import BuiltinRun
            from unrender_cli.live.session import Session
            from unrender_cli.live.user_requests import RequestsRun

            with Session(url, timeout, pipeline, examiner, view) as session:
                if requests:
                    RequestsRun(session, model, repeat or 1, as_chat).run(requests)
                else:
                    BuiltinRun(session, model).run()
        else:
            _check_files(files, shape, pipeline, examiner, view)
    except KeyboardInterrupt:  # The only way to end a live log.
        view.conclude()
        raise
    if trials:
        trials.run(examiner.report())
    view.conclude()
    return examiner.report().status(fail_on, max_rate)


def _check_files(files: list[str] | None, shape: str, pipeline: Pipeline, examiner: Examiner, view: CheckView) -> None:
    def take_note(note: InputProblem) -> None:
        line = f"{note.source}: note: {hide_credentials(note.message)}"
        if _NO_TEXT not in note.message:
            view.live.say(line, at_once=True)
        elif not examiner.coverage.never_served:
            examiner.coverage.add_note(note.message.replace(_NO_TEXT, "the model's text"))
            view.live.say(line, at_once=shape != "pretty")

    def examine(generation: Generation) -> None:
        result = pipeline.parse(generation)
        view.generation(generation, result, examiner.examine(generation, result))

    def take_message(other: OtherMessage) -> None:
        found = examiner.take_message(other)
        view.listing.add_findings(found)
        view.findings(other.source, found)

    def take_row(edge: RowStart | RowEnd) -> None:
        examiner.take_row(edge)
        view.listing.take_row(edge, needs_generation=bool(pipeline.options.ids))

    pipeline.on_note, pipeline.on_wait = take_note, view.live.flush
    pipeline.on_event = lambda event: view.findings(event.source, examiner.take_event(event), event.id)
    pipeline.on_message = take_message
    pipeline.on_row = take_row
    pipeline.on_report = lambda report: view.findings(report.source, examiner.take_report(report))
    with _progress(files or [], shape) as on_bytes:
        for _ in pipeline.each(files, examine, on_bytes):
            pass


def _url_among(files: list[str]) -> str | None:
    urls = [file for file in files if file.lower().startswith(("http://", "https://"))]
    if urls and len(files) > 1:
        raise UnrenderError("check takes one URL and no file beside it. To send a file's requests, use --requests FILE")
    if len(files) == 1 and re.fullmatch(_BARE_ADDRESS, files[0]) and not os.path.exists(files[0]):
        raise UnrenderError(f"there is no file {files[0]}. To check a server, write http://{files[0]}")
    return urls[0] if urls else None


def _refuse_unfit_options(url: str | None, options: Options, **for_a_server: object) -> None:
    given = [f"--{name.replace('_', '-')}" for name, value in for_a_server.items() if value]
    if given and not url:
        raise UnrenderError(f"{given[0]} needs a server's URL, such as http://127.0.0.1:11434")
    if url and (options.tools or options.prompt is not None):
        raise UnrenderError("--tools and --prompt do not work with a URL. Send your own request with --requests FILE")
    for_requests = {"--input": options.kind, "--field": options.field, "--id": options.ids}
    given += [name for name, value in for_requests.items() if value and url]
    if "--requests" not in given and (unfit := [name for name in given if name not in ("--model", "--timeout")]):
        raise UnrenderError(f"with a URL, {unfit[0]} needs --requests FILE")


def _template_kinds() -> set[str]:
    from unrender_cli.checks.chat_template import LINT_KINDS

    return set(LINT_KINDS)


def _trials(pipeline: Pipeline, shape: str) -> "Trials":
    from unrender_cli.diffing.trials import Trials

    if shape not in REPORTS:
        raise UnrenderError("--try works only with -o pretty, -o json or -o markdown")
    return Trials(pipeline)


def _round_trip(pipeline: Pipeline, tokenizer: str | None) -> "RoundTripCheck | None":
    if pipeline.format and pipeline.model and pipeline.model.files.chat_template:
        from unrender_cli.checks.roundtrip import RoundTripCheck

        return RoundTripCheck(pipeline.model.turns, pipeline.format, tokenizer)
    if tokenizer:
        raise UnrenderError("--tokenizer works only together with a chat template in --template")
    return None


def _progress(files: list[str], shape: str) -> AbstractContextManager[Callable[[int], None] | None]:
    size = sum(os.path.getsize(file) for file in inputs.files(files) if os.path.isfile(file))
    if size < _LARGE or not sys.stderr.isatty() or (shape not in REPORTS and sys.stdout.isatty()):
        return nullcontext()
    from unrender_cli.views.check import progress_bar

    return progress_bar(size)
