"""Imports the command once, and runs each job in a fork, so that tests do not pay for Python's start-up each time.

Jobs arrive as pickles on standard input. The exit status of each is a line on standard output.
"""

import gc
import os
import pickle
import pkgutil
import sys
from contextlib import suppress
from importlib import import_module

import unrender_cli
from unrender_cli.main import main

NOT_PRELOADED = ("__main__", ".adapters.", ".proxy.")  # These run when imported, or are slow to import and rarely used.


def preload():
    for module in pkgutil.walk_packages(unrender_cli.__path__, "unrender_cli."):
        if not any(part in module.name for part in NOT_PRELOADED):
            import_module(module.name)
    gc.freeze()


def become_command(job, stdin):
    os.dup2(stdin, 0)
    for number, path in enumerate(job["outputs"], 1):
        with open(path, "wb") as file:
            os.dup2(file.fileno(), number)
    os.chdir(job["cwd"])
    os.environ.clear()
    os.environ.update(job["env"])
    sys.argv[1:] = job["args"]
    sys.exit(main())


def serve():
    with open(os.dup(0), "rb") as jobs:
        while jobs.peek(1):
            job = pickle.load(jobs)
            read_end, write_end = os.pipe()
            if not (child := os.fork()):
                os.close(write_end)
                become_command(job, read_end)
            os.close(read_end)
            with suppress(BrokenPipeError), open(write_end, "wb") as stdin:
                stdin.write(job["stdin"])
            os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    preload()
    serve()
