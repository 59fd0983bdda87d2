"""Opens the parsers that `--with` names. To add an engine, add a row to `engines.ENGINES`."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from unrender import UnrenderError
from unrender_cli.backends import environments
from unrender_cli.backends.builtin import Ours, Recorded
from unrender_cli.backends.contract import Backend
from unrender_cli.backends.engines import ENGINES, Engine
from unrender_cli.backends.external import Command, Worker
from unrender_cli.core.options import Settings
from unrender_cli.core.servers import SERVERS

_FORMS = (
    f"{', '.join(ENGINES)} (each also with ==VERSION or @PATH), "
    "unrender, recorded, unrender@GIT-URL[@REF] or cmd:COMMAND"
)
_BUILT_IN: dict[str, type[Backend]] = {"unrender": Ours, "recorded": Recorded}
_SPELLINGS = {spelling: known.engine for known in SERVERS.values() for spelling in known.engine_spellings}
_ENGINE = re.compile(r"([\w.-]+)(?:==([\w.+]+)|@(.+))?", re.DOTALL)


class EngineName(NamedTuple):
    """The parts of a value of `--with` that names an engine."""

    engine: Engine
    version: str | None
    path: str | None


def known_names() -> list[str]:
    """List the parsers that need no path or command."""
    built = (environment.name for environment in environments.cached())
    return [*_BUILT_IN, *ENGINES, *(name for name in built if engine_named(name))]


@contextmanager
def open_backends(names: Sequence[str], settings: Settings) -> Iterator[list[Backend]]:
    """Open the parsers, the reference first. A single name is compared with ours; no name means `recorded`."""
    if list(names) in ([], ["recorded"]):
        names = ["recorded", "unrender"]
    with ExitStack() as stack:
        backends = [stack.enter_context(closing(open_backend(name, settings))) for name in dict.fromkeys(names)]
        if len(names) == 1:
            backends = [Ours(is_default_reference=True), *(each for each in backends if each.name != Ours.name)]
        yield backends


def open_backend(name: str, settings: Settings) -> Backend:
    if name in _BUILT_IN:
        return _BUILT_IN[name]()
    if name.startswith("cmd:"):
        return Command(name, name.removeprefix("cmd:"), settings)
    if name.startswith("unrender@"):
        return _other_unrender(name, settings)
    if not (named := engine_named(name)):
        raise UnrenderError(f"--with takes {_FORMS}, not {name!r}")
    engine, version, place = named
    if place:
        return engine.open_path(name, Path(place).expanduser().absolute(), settings)
    return engine.open_release(engine.version(version) if version else None, settings)


def engine_named(name: str) -> EngineName | None:
    """Split a value of `--with` into its engine, version and path. Return None if it names no engine."""
    found = _ENGINE.fullmatch(name)
    engine = found and ENGINES.get(_SPELLINGS.get(found[1].lower(), found[1].lower()))
    return EngineName(engine, found[2], found[3]) if found and engine else None


def _other_unrender(name: str, settings: Settings) -> Backend:
    place = name.partition("@")[2]
    environment = environments.Environment(Path(place).expanduser().absolute())
    if not environment.python.exists():
        environment = environments.revision(git_url(place))
    return Worker(name, "unrender", environment, settings)


def git_url(place: str) -> str:
    """Convert any git address to a URL. A trailing `@REF` or `#REF` is kept as `@REF`."""
    place = re.sub(r"#(?=[^#=]+$)", "@", place.removeprefix("git+"))
    if "://" in place:
        return place
    if scp_like := re.fullmatch(r"([\w.-]+@[\w.-]+):(.+)", place):
        return f"ssh://{scp_like[1]}/{scp_like[2]}"
    folder, at, ref = (place, "", "") if os.path.isdir(place) else place.rpartition("@")
    if not os.path.isdir(folder := os.path.expanduser(folder)):
        raise UnrenderError(f"{place} is neither a git URL, a repository nor a virtual environment")
    return Path(folder).resolve().as_uri() + at + ref
