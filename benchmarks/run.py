"""One run of the benchmarks: what was asked for, and the processes and files that its sections share."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from .parsers import Sample, Worker, race
from .report import Timing


@dataclass
class Run:
    formats: list[str]
    peers: list[str]
    repeats: int
    limit: float
    stack: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def folder(self) -> Path:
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
        return race([(worker, sample) for worker in (*others, *self._contenders)], self.repeats, self.limit)

    def race_sizes(self, small: Sample, large: Sample) -> list[Timing]:
        return race(list(zip(self._twins, (small, large), strict=True)), self.repeats, 10 * self.limit)
