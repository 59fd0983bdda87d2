"""Figures, targets and Markdown tables."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

Rows = Iterator[list[object]]


@dataclass
class Timing:
    """The best CPU time of some work. After a timeout it is the limit, and with a `fault` there is no time."""

    seconds: float = inf
    out_of_time: bool = False
    fault: str = ""
    memory: int = 0  # Bytes at the peak, where that is measured.

    def per(self, count: int) -> "Timing":
        return replace(self, seconds=self.seconds / count)

    def __str__(self) -> str:
        return self.fault or ("over " if self.out_of_time else "") + duration(self.seconds)


def best_of(runs: Sequence[Callable[[], Timing]], repeats: int, seconds: float) -> list[Timing]:
    """Each run's best. They take turns, so that a slow spell of the machine falls on all alike.

    A run is not repeated once it has had its `seconds`.
    """
    best = [run() for run in runs]
    for done in range(1, repeats):
        for index, run in enumerate(runs):
            if best[index].seconds * done < seconds and not best[index].out_of_time:
                best[index] = fastest([best[index], run()])
    return best


def peak_bytes(maxrss: int) -> int:
    return maxrss if sys.platform == "darwin" else maxrss * 1024


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


def figure(number: float) -> str:
    return f"{number:.{0 if number >= 100 else 1 if number >= 10 else 2}f}"


def fastest(timings: Iterable[Timing]) -> Timing:
    return min(timings, key=lambda timing: timing.seconds, default=Timing(fault="not run"))


def ratio(above: Timing, below: Timing, *, at_least: float = 0, at_most: float = inf) -> str:
    """Format the ratio of two times, and whether it is within the optional bound."""
    if above.fault or below.fault or below.out_of_time:
        return "–"
    times = above.seconds / below.seconds
    text = f"{'over ' if above.out_of_time else ''}{figure(times)}x"
    is_unsettled = above.out_of_time and (times < at_least or times <= at_most < inf)
    if is_unsettled or (at_least, at_most) == (0, inf):
        return text
    return f"{text}, {'met' if at_least <= times <= at_most else '**missed**'}"


def table(title: str, method: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is measured."""
    print(f"\n## {title}\n\n{method}\n\n| {' | '.join(columns)} |\n| --- |{' --: |' * (len(columns) - 1)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
