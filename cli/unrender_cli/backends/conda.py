"""CPU builds of servers from conda-forge. The library runs in a child process, since it can crash at exit."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from unrender import UnrenderError
from unrender_cli.backends import environments
from unrender_cli.backends.environments import Environment
from unrender_cli.backends.installer import run_installer
from unrender_cli.core import extras, stdio

_CHANNELS = ["conda-forge"]
_CPU_BUILDS = "cpu*"
_PACKAGES = "conda-packages"  # Environments hard-link to this folder, so builds share 900 MB of libraries.


def versions(package: str) -> list[str]:
    """List the package's versions that have a CPU build for this machine."""
    return list(_in_child("versions", package))


def release(name: str, package: str, version: str) -> Environment:
    """Return the named environment, and install it first if it is not in the cache."""

    def fill(unfinished: Environment) -> None:
        stdio.say(f"Installing {name} from conda-forge, for {environments.cache_folder()}")
        spec = f"{package} =={version} {_CPU_BUILDS}"
        _in_child("install", spec, str(unfinished.path), temporary_folder=unfinished.path.parent)

    return environments.built(name, fill, lambda environment: environment.path.exists())


def _in_child(*arguments: str, temporary_folder: Path | None = None) -> Any:
    with extras.importing("engines", "installing llama.cpp or Ollama"):
        import rattler  # noqa: F401
    done = run_installer([sys.executable, "-P", "-m", __name__, *arguments], temporary_folder=temporary_folder)
    if not done.stdout:
        cause = done.stderr.strip().rpartition("Error: ")[2] or f"status {done.returncode}"
        raise UnrenderError(f"cannot get {arguments[1]} from conda-forge: {stdio.shortened(cause, 600)}")
    return json.loads(done.stdout)


async def _work(job: str, spec: str, prefix: str = "") -> list[str]:
    import rattler

    cache = environments.cache_folder() / _PACKAGES
    gateway = rattler.Gateway(cache_dir=cache / "index")
    if job == "versions":
        found = await gateway.query(_CHANNELS, [rattler.Platform.current()], [f"{spec} * {_CPU_BUILDS}"], False)
        records = [record for channel in found for record in channel]
    else:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(_CHANNELS, [spec], gateway=gateway, virtual_packages=machine)
        await rattler.install(records, Path(prefix), cache_dir=cache / "packages", show_progress=False)
    return list(dict.fromkeys(str(record.version) for record in records))


if __name__ == "__main__":
    import asyncio

    print(json.dumps(asyncio.run(_work(*sys.argv[1:]))), flush=True)
    os._exit(0)
