"""One run of the benchmarks: what was asked for, and the processes and files that its sections share."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import unrender
from unrender.build import BUILD

from .parsers import Sample, Worker
from .report import Timing, best_of


@dataclass
class BenchmarkRun:
    formats: list[str]
    peers: list[str]
    repeats: int
    limit: float
    scale: float
    only: str
    wheel: Path | None
    logs: list[Path]
    stack: ExitStack = field(default_factory=ExitStack)
    _workers: dict[str, Worker] = field(default_factory=dict)

    @cached_property
    def _folder(self) -> Path:
        return Path(self.stack.enter_context(TemporaryDirectory()))

    @cached_property
    def builds(self) -> dict[str, Path]:
        """The builds of our library to time, each with the folder that holds it."""
        builds = {BUILD: Path(unrender.__path__[0]).parent}
        if self.wheel:
            builds["compiled"] = self._folder / "wheel"
            with ZipFile(self.wheel) as wheel:
                wheel.extractall(builds["compiled"])
        return builds

    def race(self, entries: Iterable[tuple[str, Sample]]) -> list[Timing]:
        """Return the best time of each parser on its sample. A parser is a peer or one of the `builds`."""
        runs = [
            self._worker(name).timer(sample, slot, self.limit * (10 if name in self.builds else 1))
            for slot, (name, sample) in enumerate(entries)
        ]
        return best_of(runs, self.repeats, self.limit)

    def _worker(self, name: str) -> Worker:
        if name not in self._workers:
            worker = Worker("unrender", self.builds[name]) if name in self.builds else Worker(name)
            self._workers[name] = self.stack.enter_context(closing(worker))
        return self._workers[name]

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    def write(self, name: str, pieces: Iterable[str]) -> Path:
        with open(path := self._folder / name, "w", encoding="utf-8") as file:
            file.writelines(pieces)
        return path
