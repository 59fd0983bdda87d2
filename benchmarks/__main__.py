"""Time unrender beside other parsers, check every output, and print Markdown tables."""

import compileall
import os
import platform
import re
from argparse import ArgumentParser
from pathlib import Path

import unrender
import unrender_cli
from unrender.build import BUILD

from . import commands, library, logs, pastes, proxy, templates, traps, waits, wide, writing
from .parsers import PEERS, release_of
from .run import BenchmarkRun
from .texts import FORMATS

SECTIONS = {
    section.__name__: section
    for section in (
        library.feed,
        library.whole,
        library.messages,
        library.rust,
        library.argument,
        library.scaling,
        templates.response,
        waits.waits,
        commands.records,
        logs.log,
        pastes.pastes,
        writing.writing,
        templates.lint,
        proxy.proxy,
        wide.wide,
        traps.traps,
    )
}


def _processor() -> str:
    facts = Path("/proc/cpuinfo")
    found = facts.exists() and re.search(r"model name\s*: (.+)", facts.read_text())
    return found[1] if found else platform.machine()


def _introduce(run: BenchmarkRun) -> None:
    print(", ".join([f"{release_of('unrender')} ({BUILD})", *map(release_of, run.peers)]), end=". ")
    print(f"Python {platform.python_version()} on {platform.system()}, {_processor()}, {os.cpu_count()} cores.")
    print(f"Each time is CPU time, the best of up to {run.repeats} repeats taken in turns, of a checked output.")
    if run.scale != 1:
        print(f"The large inputs are {run.scale:g} times their usual size.")


def main() -> None:
    parser = ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("-f", "--formats", nargs="+", choices=FORMATS, default=FORMATS, metavar="FORMAT")
    parser.add_argument("-p", "--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all")
    parser.add_argument("--repeats", type=int, default=15, help="slow work gets fewer (default: %(default)s)")
    parser.add_argument("--limit", type=float, default=10, help="seconds for one parse (default: %(default)s)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of every large input")
    parser.add_argument("--only", default="", metavar="TEXT", help="of wide and traps, the rows that have this text")
    parser.add_argument("--wheel", type=Path, help="a compiled wheel, to time that build as well")
    parser.add_argument("--logs", nargs="+", type=Path, default=[], help="llama.cpp logs, which `waits` repeats")
    asked = parser.parse_args()
    if unknown := set(asked.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    if asked.wheel and (not asked.wheel.is_file() or asked.wheel.name.endswith("-none-any.whl")):
        parser.error(f"{asked.wheel} is not a compiled wheel; `make wheel` builds one")
    run = BenchmarkRun(**{name: value for name, value in vars(asked).items() if name != "sections"})
    for package in (unrender, unrender_cli):  # As an installer does, also where Python is told to write no bytecode.
        compileall.compile_dir(package.__path__[0], quiet=1)
    _introduce(run)
    with run.stack:
        for name in asked.sections or SECTIONS:
            SECTIONS[name](run)


if __name__ == "__main__":
    main()
