"""Installs the servers once, into the user's cache folder. Run this file to do that ahead of the tests."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from huggingface_hub import snapshot_download
from platformdirs import user_cache_path
from uv import find_uv_bin

from unrender_cli.backends.environments import locked

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
TORCH = "torch==2.13.0"
# The requirements of these packages lead to GPU libraries.
WITHOUT_DEPENDENCIES = (
    "vllm==0.36.0",
    "sglang==1.0.1",
    "xgrammar==0.2.9",
    "apache-tvm-ffi==0.1.11",
    "compressed-tensors==0.20.1",
    "triton",
)
BASE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # Only its configuration and tokenizer are used.


def installed():
    """Return the folder of the virtual environment, and build the environment first if it is missing."""
    recipe = repr((REQUIREMENTS.read_text(), TORCH, WITHOUT_DEPENDENCIES, BASE_MODEL))
    cache = user_cache_path("unrender-tests", appauthor=False, ensure_exists=True)
    folder = cache / f"servers-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    with locked(cache, wait=True):
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            _build(folder)
            (folder / "complete").touch()
    return folder


def _build(folder):
    python = folder / "bin/python"
    install = [find_uv_bin(), "pip", "install", "--quiet", "--no-cache", "--python", python]
    for command in (
        [sys.executable, "-m", "venv", folder],
        # pip, unlike uv, follows PIP_FIND_LINKS and PIP_EXTRA_INDEX_URL, which can point at the small CPU build.
        [python, "-m", "pip", "install", "--quiet", "--no-compile", TORCH],
        [*install, "--requirements", REQUIREMENTS],
        [*install, "--no-deps", *WITHOUT_DEPENDENCIES],
    ):
        subprocess.run(command, check=True, cwd=folder.parent)
    snapshot_download(BASE_MODEL, local_dir=folder / "model", allow_patterns=["config.json", "tokenizer*.json"])
    _drop_triton_check(folder)


def _drop_triton_check(folder):
    """vLLM refuses an x86 CPU without Triton's CPU kernels. The scripted model runs no kernel."""
    [platform] = folder.glob("lib/*/site-packages/vllm/platforms/cpu.py")
    check = 'raise RuntimeError("vLLM on x86 CPUs requires Triton (triton-cpu).")'
    platform.write_text(platform.read_text().replace(check, "pass"))


if __name__ == "__main__":
    print(installed())
