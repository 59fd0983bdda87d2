"""One run of the benchmarks: what was asked for, and the processes and files that its sections share."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from .parsers import Sample, Worker
from .report import Timing, best_of


@dataclass
class Run:
    formats: list[str]
    peers: list[str]
    repeats: int
    limit: float
    scale: float
    only: str
    stack: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def _folder(self) -> Path:
        return Path(self.stack.enter_context(TemporaryDirectory()))

    @cached_property
    def detecting(self) -> Worker:
        return self._worker("unrender", detects=True)

    @cached_property
    def _contenders(self) -> list[Worker]:
        return [self._worker(name) for name in ("unrender", *self.peers)]

    @cached_property
    def _twins(self) -> list[Worker]:
        return [self._worker("unrender"), self._worker("unrender")]

    def _worker(self, name: str, *, detects: bool = False) -> Worker:
        return self.stack.enter_context(closing(Worker(name, detects=detects)))

    def race_peers(self, sample: Sample, *others: Worker) -> list[Timing]:
        """The timings of `others`, of ours and of each peer."""
        workers = (*others, *self._contenders)
        return best_of([worker.timings(sample, self.limit).__next__ for worker in workers], self.repeats, 3)

    def race_sizes(self, small: Sample, large: Sample) -> list[Timing]:
        pairs = zip(self._twins, (small, large), strict=True)
        return best_of([worker.timings(sample, 10 * self.limit).__next__ for worker, sample in pairs], self.repeats, 8)

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    def write(self, name: str, pieces: Iterable[str]) -> Path:
        with open(path := self._folder / name, "w", encoding="utf-8") as file:
            file.writelines(pieces)
        return path
