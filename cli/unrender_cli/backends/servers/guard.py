"""Run as a script: `guard.py FOLDER COMMAND…` runs a server for as long as its own standard input stays open.

That pipe closes however unrender ends, even by SIGKILL. The script then kills the server and removes its folder.
"""

import os
import shutil
import signal
import subprocess
import sys
import threading

_LAST_LINES = 30


def main(folder: str, *command: str) -> None:
    with open(os.path.join(folder, "server.log"), "w+b") as log:
        server = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        cleaner = threading.Thread(target=_clean_up_when_orphaned, args=(server, folder))
        cleaner.start()
        status = server.wait()
        log.seek(0)
        lines = [line for line in log.readlines()[-_LAST_LINES:] if line.strip()]
    causes = [line for line in lines if any(word in line.lower() for word in (b"error", b"assert", b"panic"))]
    os.write(1, b"the server ended with status %d: %b\n" % (status, b"".join(causes[:1] or lines[-1:]).strip()))


def _clean_up_when_orphaned(server: "subprocess.Popen[bytes]", folder: str) -> None:
    os.read(0, 1)
    server.kill()
    shutil.rmtree(folder, ignore_errors=True)
    if hasattr(os, "killpg"):
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
