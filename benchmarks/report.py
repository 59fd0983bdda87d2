"""Figures, targets and Markdown tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf


@dataclass
class Timing:
    """The best CPU time of a piece of work. One that ran out of time has the limit, and one with a `fault` has none."""

    seconds: float = inf
    out_of_time: bool = False
    fault: str = ""

    def per(self, count: int) -> "Timing":
        return Timing(self.seconds / count, self.out_of_time, self.fault)

    def __str__(self) -> str:
        return self.fault or ("over " if self.out_of_time else "") + duration(self.seconds)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


def figure(number: float) -> str:
    return f"{number:.{0 if number >= 100 else 1 if number >= 10 else 2}f}"


def fastest(timings: Iterable[Timing]) -> Timing:
    return min(timings, key=lambda timing: timing.seconds, default=Timing(fault="not run"))


def ratio(above: Timing, below: Timing, *, at_least: float = 0, at_most: float = inf) -> str:
    """One time divided by another, and whether that is within the bound, if there is one."""
    if above.fault or below.fault or below.out_of_time:
        return "–"
    times = above.seconds / below.seconds
    text = f"{'over ' if above.out_of_time else ''}{figure(times)}x"
    if (at_least, at_most) == (0, inf) or (above.out_of_time and times < at_least):
        return text
    return f"{text}, {verdict(at_least <= times <= at_most and (at_most == inf or not above.out_of_time))}"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def table(title: str, method: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is measured."""
    print(f"\n## {title}\n\n{method}\n\n| {' | '.join(columns)} |\n| --- |{' --: |' * (len(columns) - 1)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
