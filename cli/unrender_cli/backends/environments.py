"""Builds environments for other parsers on demand, and keeps them in the user's cache folder."""

import os
import shutil
import signal
import sys
import tempfile
import threading
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from platformdirs import user_cache_path

from unrender import UnrenderError
from unrender_cli.backends.installer import run_installer
from unrender_cli.core import extras, stdio

# The requirements that an engine's parsers and chat endpoint use. None of them depends on a GPU library.
# Everything else gets a stub, and a parser that calls one is reported as a fault of the harness.
_NEEDED = frozenset({
    "cachetools", "fastapi", "ijson", "jinja2", "json-repair", "jsonschema", "meteorjson", "mistral-common", "msgspec",
    "openai", "orjson", "oss-harmony", "partial-json-parser", "pydantic", "regex", "typing-extensions",
})  # fmt: skip
# Some releases get these only through an extra, or through a requirement that is left out.
_ASSUMED = ("jinja2", "jsonschema", "packaging", "partial-json-parser", "pydantic", "regex")
_LINUX = "x86_64-manylinux_2_39"
# Only the wheel's Python code runs, so one for Linux and a common Python version works everywhere.
_WHEEL_ONLY = ["--only-binary", ":all:", "--python-version", f"3.{min(sys.version_info.minor, 12)}"]
_WHEEL_ONLY += [] if sys.platform == "linux" else ["--python-platform", _LINUX]
_LARGEST_LIBRARY = 20_000_000  # Larger libraries hold GPU kernels: up to a gigabyte that nothing loads.

UNFINISHED = ".unfinished-"  # In the name of each build's temporary folder. A running build locks its folder.


@dataclass(frozen=True)
class Environment:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def python(self) -> Path:
        return self.path / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

    def size(self) -> int:
        return sum(file.lstat().st_size for file in self.path.rglob("*"))

    def remove(self) -> None:
        """Remove the folder. It is renamed first, so that a half-removed folder is not taken for an environment."""
        with locked(self.path):  # Otherwise a build that starts now would also try to remove the folder.
            path = self.path if UNFINISHED in self.name else self.path.rename(f"{self.path}{UNFINISHED}{os.getpid()}")
            shutil.rmtree(path)


def cache_folder() -> Path:
    return user_cache_path("unrender", appauthor=False, opinion=False).absolute() / "engines"


def cached() -> list[Environment]:
    """List the environments in the cache, including the leftovers of killed builds."""
    return [Environment(path) for path in sorted(cache_folder().glob("*")) if path.is_dir()]


def release(engine: str, version: str | None) -> Environment:
    """Return the environment of an engine's release, by default the newest. A cached version needs no network."""
    if version and (environment := Environment(cache_folder() / f"{engine}=={version}")).python.exists():
        return environment
    package = _resolve(f"{engine}=={version}" if version else engine, *_WHEEL_ONLY)
    pinned = f"{engine}=={package['version']}"

    def fill(unfinished: Environment) -> None:
        stdio.say(f"Installing {pinned}, without its dependencies, for {cache_folder()}")
        _install(unfinished, pinned, "--no-deps", "--no-cache", *_WHEEL_ONLY)
        needed = _needed_by(engine, unfinished)
        stdio.say(f"Installing what its parsers import: {', '.join(needed)}")
        # Releases pin few of their requirements, so install the versions from the day of the release.
        uploaded: datetime | None = package["wheels"][0].get("upload-time")
        as_of = ["--exclude-newer", (uploaded + timedelta(days=1)).isoformat()] if uploaded else []
        try:
            _install(unfinished, *needed.values(), "--only-binary", ":all:", *as_of)
        except UnrenderError:  # This Python is newer than their wheels of that day.
            _install(unfinished, *needed.values(), "--only-binary", ":all:")
        for library in unfinished.path.glob(f"**/site-packages/{engine}/**/*.so"):
            if library.stat().st_size > _LARGEST_LIBRARY:
                library.unlink()

    return _virtual(pinned, fill)


def wheels_between(engine: str, oldest: Version, newest: Version) -> Iterator[Version]:
    """Yield the versions between the two, newest first. uv cannot list versions, only resolve one at a time."""
    while (newest := Version(_resolve(f"{engine}>={oldest},<{newest}", *_WHEEL_ONLY)["version"])) > oldest:
        yield newest


def revision(url: str) -> Environment:
    """Return the environment of unrender at a git URL, which may end with `@REF`."""
    requirement = f"unrender @ git+{url}"
    name = f"unrender@{_resolve(requirement)['vcs']['commit-id'][:12]}"

    def fill(unfinished: Environment) -> None:
        stdio.say(f"Installing {name} and its dependencies, for {cache_folder()}")
        _install(unfinished, requirement)

    return _virtual(name, fill)


def _virtual(name: str, fill: Callable[[Environment], None]) -> Environment:
    def create(unfinished: Environment) -> None:
        _uv("venv", "--relocatable", "--python", sys.executable, str(unfinished.path))
        fill(unfinished)

    return built(name, create, lambda environment: environment.python.exists())


def built(name: str, fill: Callable[[Environment], None], works: Callable[[Environment], bool]) -> Environment:
    """Build in an unfinished folder, which gets the environment's name only once it is complete."""
    environment = Environment(cache_folder() / name)
    if environment.path.exists():
        if works(environment):
            return environment
        environment.remove()  # The Python that the environment was built with is gone.
    with _build_folder(cache_folder(), name) as folder:
        unfinished = Environment(folder / "unfinished")
        fill(unfinished)
        try:
            unfinished.path.rename(environment.path)
        except OSError:
            if not works(environment):  # Another run may have built it meanwhile.
                raise
    return environment


def _needed_by(engine: str, environment: Environment) -> dict[str, str]:
    """Return the requirements to install, by name, with the bounds that this release of the engine declares."""
    folders = [str(folder) for folder in environment.path.glob("**/site-packages")]
    needed = {name: name for name in _ASSUMED}
    for requirement in map(Requirement, next(iter(distributions(name=engine, path=folders))).requires or ()):
        name = canonicalize_name(requirement.name)
        if name in _NEEDED and (not requirement.marker or requirement.marker.evaluate({"extra": ""})):
            needed[name] = f"{name}{requirement.specifier}"
    return dict(sorted(needed.items()))


def _resolve(requirement: str, *options: str) -> Any:
    """Return what uv would install for a requirement, as an entry of a pylock.toml."""
    arguments = ["--no-deps", "--format", "pylock.toml", "--python", sys.executable, *options]
    return tomllib.loads(_uv("pip", "compile", "-", *arguments, requirement=requirement))["packages"][0]


def _install(environment: Environment, *arguments: str) -> None:
    _uv("pip", "install", "--python", str(environment.python), *arguments, temporary_folder=environment.path.parent)


def _uv(*arguments: str, requirement: str = "", temporary_folder: Path | None = None) -> str:
    with extras.importing("engines", "building an environment"):
        from uv import find_uv_bin
    done = run_installer(
        [find_uv_bin(), "--quiet", *arguments],
        input_line=requirement,
        cwd=Path.home().anchor,  # In the current folder, a project's own uv settings could redirect the packages.
        temporary_folder=temporary_folder,  # A killed uv leaves its downloads there.
        needs_terminal=any(" @ git+" in argument for argument in (requirement, *arguments)),
    )
    if done.returncode:
        raise UnrenderError(f"uv could not install the packages:\n{done.stderr.strip()}")
    return done.stdout


@contextmanager
def _build_folder(cache: Path, name: str) -> Iterator[Path]:
    """Make a folder for one build, and remove it afterwards. Also remove the folders of builds that were killed."""
    cache.mkdir(parents=True, exist_ok=True)
    with _exit_on_signals(), ExitStack() as stack:
        with locked(cache, wait=True):  # So that no other build sees the new folder before it is locked.
            for leftover in cache.glob(f"*{UNFINISHED}*"):
                with locked(leftover) as is_unused:
                    if is_unused:
                        shutil.rmtree(leftover, ignore_errors=True)
            folder = Path(tempfile.mkdtemp(prefix=name + UNFINISHED, dir=cache))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            stack.enter_context(locked(folder))
        yield folder


@contextmanager
def locked(folder: Path, *, wait: bool = False) -> Iterator[bool]:
    """Try to lock a folder, and yield whether that worked. The system releases the lock however the process ends."""
    with ExitStack() as stack:
        is_locked = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                is_locked = True
        yield is_locked


@contextmanager
def _exit_on_signals() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into SystemExit, so that clean-up code runs. An ignored signal (nohup) stays ignored."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    known = (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if is_main_thread and hasattr(signal, name))
    numbers = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]

    def leave(number: int, _: object) -> None:
        for each in numbers:
            signal.signal(each, signal.SIG_IGN)  # A closing terminal may send SIGHUP twice.
        sys.exit(128 + number)

    for number in numbers:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
