"""The engines that `--with` can name, with their releases. An engine is opened by release or by path."""

import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from packaging.version import InvalidVersion, Version

from unrender import UnrenderError
from unrender_cli.backends import conda, environments
from unrender_cli.backends.contract import Backend
from unrender_cli.backends.environments import Environment
from unrender_cli.backends.external import Worker
from unrender_cli.core.options import Settings

_NEAREST = 2  # How many older and newer releases an error suggests.


@dataclass(frozen=True)
class Engine(ABC):
    name: str
    repository: str  # On GitHub.
    version_prefix: str = field(default="", kw_only=True)

    def version(self, text: str) -> Version:
        """Read a version such as `0.24.0`, `v0.24.0` or `b9222`."""
        try:
            return Version(re.sub("^[bv]", "", text, flags=re.IGNORECASE))
        except InvalidVersion:
            raise UnrenderError(f"{text!r} is not a version of {self.name}") from None

    def release_name(self, version: Version) -> str:
        """Return the release's name for `--with`."""
        return f"{self.name}=={self.version_prefix}{version}"

    def changes_url(self, *releases: str) -> str:
        """Return the URL of the commits between two releases."""
        versions = sorted((name.partition("==")[2] for name in releases), key=self.version)
        tags = (f"v{version}" if version[0].isdigit() else version for version in versions)
        return f"https://github.com/{self.repository}/compare/{'...'.join(tags)}"

    @abstractmethod
    def releases_between(self, oldest: Version, newest: Version) -> list[Version]:
        """List the installable releases between the two, oldest first."""

    @abstractmethod
    def open_release(self, version: Version | None, settings: Settings) -> Backend:
        """Open that release or the newest, and install it first if it is not in the cache."""

    @abstractmethod
    def open_path(self, name: str, path: Path, settings: Settings) -> Backend:
        """Open the user's own build or checkout."""


@dataclass(frozen=True)
class PythonEngine(Engine):
    """An engine that runs in a worker process, through the module of the same name in `adapters`."""

    source_folder: str  # Where a checkout has the package.

    def releases_between(self, oldest: Version, newest: Version) -> list[Version]:
        return sorted(environments.wheels_between(self.name, oldest, newest))

    def open_release(self, version: Version | None, settings: Settings) -> Backend:
        environment = environments.release(self.name, str(version) if version else None)
        return Worker(environment.name, self.name, environment, settings)

    def open_path(self, name: str, path: Path, settings: Settings) -> Backend:
        if Environment(path).python.exists():
            return Worker(name, self.name, Environment(path), settings)
        for root in (path / self.source_folder, path):
            if (root / self.name / "__init__.py").exists():
                return Worker(name, self.name, self._newest_cached(), settings, source=root)
        raise UnrenderError(f"{path} is neither a virtual environment nor a source checkout of {self.name}")

    def _newest_cached(self) -> Environment:
        """Return the newest cached environment, to supply the packages that a checkout imports."""
        names = (each.name.partition("==") for each in environments.cached() if each.python.exists())
        newest = max((self.version(version) for name, _, version in names if name == self.name), default=None)
        return environments.release(self.name, str(newest) if newest else None)


@dataclass(frozen=True)
class ServerEngine(Engine):
    """An engine that is a program from conda-forge. A class in `servers` drives the program."""

    program: str
    backend: str  # The module and the class, which are imported only when they run.

    def releases_between(self, oldest: Version, newest: Version) -> list[Version]:
        return [version for version in self._releases() if oldest < version < newest]

    def open_release(self, version: Version | None, settings: Settings) -> Backend:
        if not (version and (environments.cache_folder() / self.release_name(version)).exists()):
            version = self._available(version)
        name = self.release_name(version)
        return self.open_path(name, conda.release(name, self.name, str(version)).path, settings)

    def open_path(self, name: str, path: Path, settings: Settings) -> Backend:
        folders = (path / folder for folder in ("", "bin", "build/bin", "Library/bin"))
        found = (shutil.which(place) for place in (path, *(folder / self.program for folder in folders)))
        if not (binary := next(filter(None, found), None)):
            raise UnrenderError(f"{path} is neither a program nor a folder that holds {self.program}")
        module, _, class_name = self.backend.partition(":")
        make: Callable[..., Backend] = getattr(import_module(f"{__package__}.servers.{module}"), class_name)
        return make(name, Path(binary), settings)

    def _releases(self) -> list[Version]:
        return sorted(map(self.version, conda.versions(self.name)))

    def _available(self, wanted: Version | None) -> Version:
        releases = self._releases()
        advice = f"{self.name}@PATH runs your own build"
        if not releases:
            raise UnrenderError(f"conda-forge has no CPU build of {self.name} for this machine; {advice}")
        if not wanted:
            return releases[-1]
        if wanted in releases:
            return releases[releases.index(wanted)]
        older = sum(release < wanted for release in releases)
        nearest = ", ".join(map(self.release_name, releases[max(older - _NEAREST, 0) : older + _NEAREST]))
        raise UnrenderError(f"conda-forge has no {self.release_name(wanted)}; the nearest are {nearest}; {advice}")


ENGINES: dict[str, Engine] = {
    engine.name: engine
    for engine in (
        ServerEngine(
            "llama.cpp", "ggml-org/llama.cpp", program="llama-server", backend="llamacpp:LlamaCpp", version_prefix="b"
        ),
        ServerEngine("ollama", "ollama/ollama", program="ollama", backend="ollama:Ollama"),
        PythonEngine("vllm", "vllm-project/vllm", source_folder="."),
        PythonEngine("sglang", "sgl-project/sglang", source_folder="python"),
        PythonEngine("transformers", "huggingface/transformers", source_folder="src"),
    )
}
