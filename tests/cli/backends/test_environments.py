"""Builds of environments that are killed, or run at once. The installers are mocks that wait to be told to finish."""

import os
import select
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

WAIT_SECONDS = 60
# It and its child hold the FIFO `alive` open, so the end of that FIFO shows that both have ended.
INSTALL = """
import os, subprocess, sys, tempfile, time

def install(prefix):
    os.makedirs(prefix, exist_ok=True)
    tempfile.mkdtemp()
    finish = os.environ["MOCK_FIFO"] + ".finish"
    with open(os.environ["MOCK_FIFO"], "wb", buffering=0) as alive:
        child = subprocess.Popen(["sleep", "90"], stdout=alive, stderr=alive)
        alive.write(b"!")
        while child.poll() is None and not os.path.exists(finish):
            time.sleep(0.02)
        child.kill()
"""
UV = f"""#!{sys.executable}{INSTALL}
install(sys.argv[-1])
"""
RATTLER = f"""{INSTALL}
from unittest.mock import Mock
Gateway, VirtualPackage, _install = Mock(), Mock(), install
async def solve(*_, **__): return []
async def install(records, prefix, **_): _install(prefix)
"""
BUILDS = {
    "uv": "environments.built('toy==1', lambda new: environments._install(new, str(new.path)), lambda _: True)",
    "conda": "conda.release('toy==1', 'toy', '1')",
}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "unrender/engines"


@pytest.fixture
def build(tmp_path):
    """Start a build, and wait until its installer runs. Gives the process, the FIFO, and the file that finishes it."""
    (tmp_path / "uv").write_text(UV)
    (tmp_path / "uv").chmod(0o755)
    (tmp_path / "uv.py").write_text(f"def find_uv_bin(): return {str(tmp_path / 'uv')!r}")
    (tmp_path / "rattler.py").write_text(RATTLER)
    (tmp_path / "tmp").mkdir()
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    variables = os.environ | {"PYTHONPATH": path, "XDG_CACHE_HOME": str(tmp_path), "TMPDIR": str(tmp_path / "tmp")}

    def build(installer, hangup="SIG_DFL"):
        os.mkfifo(fifo := tmp_path / f"alive{len(list(tmp_path.glob('alive*')))}")
        alive = stack.enter_context(open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0))  # noqa: SIM115
        script = (
            f"from signal import *; signal(SIGINT, default_int_handler); signal(SIGHUP, {hangup})\n"
            f"from unrender_cli.backends import conda, environments\n{BUILDS[installer]}"
        )
        process = subprocess.Popen([sys.executable, "-c", script], env=variables | {"MOCK_FIFO": str(fifo)})
        stack.enter_context(process)
        stack.callback(process.kill)
        finish = fifo.with_suffix(".finish")
        stack.callback(finish.touch)
        assert next_byte(alive) == b"!"
        return process, alive, finish

    with ExitStack() as stack:
        yield build


def next_byte(fifo):
    assert select.select([fifo], [], [], WAIT_SECONDS)[0]
    return fifo.read(1)


@pytest.mark.parametrize("installer", BUILDS)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_leaves_no_process_and_no_folder(installer, number, build, cache, tmp_path):
    process, alive, _ = build(installer)
    process.send_signal(number)
    assert process.wait(WAIT_SECONDS) in (128 + number, -number)
    assert [*cache.iterdir(), *(tmp_path / "tmp").iterdir()] == []
    assert next_byte(alive) == b""


@pytest.mark.parametrize("installer", BUILDS)
def test_sigkill_ends_the_installer_and_the_next_build_removes_its_folder(installer, build, cache):
    process, alive, _ = build(installer)
    process.kill()
    assert next_byte(alive) == b""
    assert len(list(cache.glob("*.unfinished-*"))) == 1
    process, _, finish = build(installer)
    finish.touch()
    assert (process.wait(WAIT_SECONDS), os.listdir(cache)) == (0, ["toy==1"])


def test_builds_at_once_keep_their_folders(build, cache):
    builds = [build("uv"), build("conda")]
    assert len(list(cache.glob("*.unfinished-*/unfinished"))) == 2
    for process, _, finish in builds:
        finish.touch()
        assert process.wait(WAIT_SECONDS) == 0
    assert os.listdir(cache) == ["toy==1"]


def test_a_build_under_nohup_survives_sighup(build, cache):
    process, _, finish = build("uv", hangup="SIG_IGN")
    process.send_signal(signal.SIGHUP)
    finish.touch()
    assert (process.wait(WAIT_SECONDS), os.listdir(cache)) == (0, ["toy==1"])
