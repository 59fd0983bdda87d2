"""`unrender proxy`."""

from typing import Annotated, Literal

import typer

from unrender_cli.commands.options import output_option
from unrender_cli.core import stdio
from unrender_cli.core.extras import importing
from unrender_cli.core.options import Options

Url = Annotated[str, typer.Argument(metavar="URL", help="The server that gets every request.", show_default=False)]
Port = Annotated[int, typer.Option("--port", metavar="PORT", min=0, max=65535, help="The port. 0 takes a free one.")]
Host = Annotated[
    str,
    typer.Option("--host", metavar="ADDRESS", help="Listen here. Whoever reaches it reaches the server."),
]
Raw = Annotated[
    bool,
    typer.Option(
        "--raw", help="Also ask llama.cpp, Ollama, vLLM or SGLang for the generated text, and check its parse of that."
    ),
]
Repair = Annotated[
    bool,
    typer.Option(
        "--repair", help="Send a call that the server left in the text to the client as a real call, which it will run."
    ),
]
Output = Annotated[Literal["pretty", "record"] | None, output_option("record")]


def proxy(
    options: Annotated[Options, "format", "template"],
    url: Url,
    port: Port = 11435,
    host: Host = "127.0.0.1",
    raw: Raw = False,
    repair: Repair = False,
    output: Output = None,
) -> int:
    """Forward a client's requests to its server, and record and check every call.

    Point the client's base URL at the proxy. Ctrl-C ends it with a report.

    Example: unrender proxy http://127.0.0.1:11434 --raw > calls.jsonl
    """
    with importing("proxy", "the proxy"):
        from unrender_cli.proxy.addresses import Upstream
        from unrender_cli.proxy.recorder import Recorder
        from unrender_cli.proxy.repair import Repairs
        from unrender_cli.proxy.server import ProxyServer
        from unrender_cli.proxy.shutdown import Shutdown
    from unrender_cli.checks import Examiner
    from unrender_cli.parsing.call_ids import with_server_ids
    from unrender_cli.parsing.pipeline import Pipeline
    from unrender_cli.views.proxy import ProxyView
    from unrender_cli.views.terminal import counted

    pipeline = Pipeline(options)
    examiner, view = Examiner(pipeline), ProxyView(output or stdio.default_output("record"))
    unwritten = 0
    repairs = Repairs(pipeline.format) if repair else None
    with ProxyServer(Upstream(url), host, port, raw=raw, repairs=repairs) as server, Shutdown(server.stop) as shutdown:
        view.note(f"listening on {server.url}; use that in place of {server.upstream.origin}")
        if not server.is_local:
            view.note("warning: whoever can reach this address can use the server")
        recorder = Recorder(server, view.first_place())
        for call in server.recordings:
            if isinstance(call, str):
                view.note(call)
                continue
            if shutdown.has_abandoned_stdout:
                unwritten += 1
                continue
            try:
                for generation in recorder.generations(call):
                    result = with_server_ids(generation, pipeline.parse(generation))
                    view.show(generation, result, examiner.examine(generation, result), call.not_repaired)
            except Exception as error:  # No error in recording may stop the traffic.
                view.failed(error)
            unwritten += shutdown.has_abandoned_stdout  # Standard output was abandoned during this record.
        if unwritten:
            calls = counted(unwritten, "call")
            view.note(f"error: standard output is not being read, so the records of {calls} were not written")
        view.report(examiner.report())
    return shutdown.status
