"""`unrender proxy`."""

from typing import Annotated, Literal

import typer

from unrender_cli.commands.options import output_option
from unrender_cli.core import stdio
from unrender_cli.core.extras import importing
from unrender_cli.core.options import Options

Url = Annotated[str, typer.Argument(metavar="URL", help="The server to forward requests to.", show_default=False)]
Port = Annotated[
    int, typer.Option("--port", metavar="PORT", min=0, max=65535, help="The port to listen on. 0 picks a free port.")
]
Host = Annotated[
    str,
    typer.Option(
        "--host", metavar="ADDRESS", help="The address to listen on. Anyone who can reach it can use the server."
    ),
]
Raw = Annotated[
    bool,
    typer.Option(
        "--raw",
        help="Also ask llama.cpp, Ollama, vLLM or SGLang for the raw output, and check how the server parsed it.",
    ),
]
Repair = Annotated[
    bool,
    typer.Option(
        "--repair",
        help="Turn a tool call that the server left in the text into a real tool call. The client will run it.",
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

    Point the client's base URL at the proxy. Press Ctrl-C to stop the proxy and get a report.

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
        view.note(f"listening on {server.url}; point your client at this URL instead of {server.upstream.origin}")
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
