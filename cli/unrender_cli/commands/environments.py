"""`unrender environments`."""

from typing import Annotated

import typer

from unrender import UnrenderError
from unrender_cli.backends.environments import cache_folder, cached
from unrender_cli.commands.options import PrettyOrJson
from unrender_cli.core import stdio


def _names() -> list[str]:
    return ["all", *(environment.name for environment in cached())]


Remove = Annotated[
    list[str] | None,
    typer.Option(
        "--remove", metavar="NAME", help="Remove this environment, or `all`. Repeatable.", autocompletion=_names
    ),
]


def environments(remove: Remove = None, output: PrettyOrJson = None) -> None:
    """List or remove the copies of vLLM, SGLang and other engines that --with has installed.

    Example: unrender environments --remove vllm==0.11.0
    """
    if remove:
        _remove(remove)
    elif (output or stdio.default_output("json")) == "json":
        for environment in cached():
            stdio.write_json({"name": environment.name, "bytes": environment.size(), "path": str(environment.path)})
    else:
        from unrender_cli.views import terminal

        sizes = {environment.name: f"{environment.size() / 1e6:>5,.0f} MB" for environment in cached()}
        summary = terminal.plain(f"{terminal.counted(len(sizes), 'environment')} in {cache_folder()}", "quiet")
        terminal.console().print(terminal.fields({**sizes}, label_style="bold"), summary)


def _remove(names: list[str]) -> None:
    known = {environment.name: environment for environment in cached()}
    if unknown := [name for name in names if name not in ("all", *known)]:
        raise UnrenderError(f"no environment is named {unknown[0]}; there are: {', '.join(known) or 'none'}")
    for name, environment in known.items():
        if name in names or "all" in names:
            environment.remove()
            stdio.say(f"Removed {name}")
