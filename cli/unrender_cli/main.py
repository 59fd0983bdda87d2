"""The entry point: the table of commands, and their exit statuses."""

import atexit
import functools
import gc
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

import typer

from unrender import UnrenderError
from unrender_cli.commands.options import with_shared_options
from unrender_cli.commands.typer_patches import Group, QuickCommand
from unrender_cli.core import stdio

# Each is a function in the module of the same name under `commands`.
JOBS = {
    "Find out what went wrong": ("check", "proxy", "parse", "replay", "detect", "formats"),
    "Reproduce a parser's bug": ("diff", "shrink", "bisect", "fuzz", "environments"),
    "Work on a chat template": ("lint", "derive", "render"),
}
COMMANDS = {name: job for job, names in JOBS.items() for name in names}

CLOSED_PIPE = 141  # What a shell reports for a program that SIGPIPE ended.


def main() -> None:
    atexit.register(gc.freeze)  # This spares the search for reference cycles at exit.
    stdio.open_output()
    name = sys.argv[1] if len(sys.argv) > 1 else ""
    app = typer.Typer(
        cls=Group,
        add_completion=name not in COMMANDS,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    if name in COMMANDS:  # Load only the command that runs.
        _add_command(app, name)
        app(sys.argv[2:], prog_name=f"unrender {name}")
    else:
        app.callback(no_args_is_help=True)(_root)
        for name in COMMANDS:
            _add_command(app, name)
        app(prog_name="unrender")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        from unrender.build import BUILD

        typer.echo(f"unrender {version('unrender')} ({BUILD})")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find out why an LLM's tool call failed, and parse raw model output into OpenAI messages.

    Example: unrender check server.log
    """


def _add_command(app: typer.Typer, name: str) -> None:
    command = getattr(import_module(f"unrender_cli.commands.{name}"), name)
    paragraphs = "\n\n".join(" ".join(paragraph.split()) for paragraph in command.__doc__.split("\n\n"))
    app.command(
        name,
        cls=QuickCommand,
        help=paragraphs,
        rich_help_panel=COMMANDS[name],
        context_settings=app.info.context_settings,
    )(_exiting(with_shared_options(command)))


def _exiting(command: Callable[..., int | None]) -> Callable[..., None]:
    """Make a command's result, or the error that stopped it, the exit status."""

    @functools.wraps(command)
    def run(**values: Any) -> None:
        try:
            try:
                status = command(**values)
            finally:
                stdio.flush()
        except BrokenPipeError:
            status = CLOSED_PIPE
        except (UnrenderError, OSError, MemoryError) as error:
            from unrender_cli.core.secrets import hide_credentials

            cause = "out of memory" if isinstance(error, MemoryError) else hide_credentials(str(error))
            stdio.say(f"unrender: error: {cause}")
            status = 2
        else:
            raise typer.Exit(status or 0)
        stdio.discard_output()
        raise typer.Exit(status)

    return run
