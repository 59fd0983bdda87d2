"""How time and memory grow with ten times the input."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .report import Timing, best_of

MOST_GROWTH = 12

# A rise too small to measure counts as one of these.
_LEAST_SHARE_OF_START = 0.1
_LEAST_MEMORY = 2**20


class Growth(NamedTuple):
    """Times at two sizes. The `start` time is subtracted, since a fixed cost would hide a steep curve."""

    start: Timing
    small: Timing
    large: Timing

    @property
    def failure(self) -> Timing | None:
        return next((timing for timing in self if timing.fault or timing.out_of_time), None)

    @property
    def ratios(self) -> tuple[float, float]:
        start, *sizes = self
        times = [max(each.seconds - start.seconds, start.seconds * _LEAST_SHARE_OF_START) for each in sizes]
        memories = [max(each.memory - start.memory, _LEAST_MEMORY) for each in sizes]
        return times[1] / times[0], memories[1] / memories[0]

    def __str__(self) -> str:
        if self.failure:
            return f"**{self.failure}**"
        return ", ".join(f"{times:.1f}x" if times <= MOST_GROWTH else f"**{times:.1f}x**" for times in self.ratios)


def measure_growth(runs: Sequence[Callable[[], Timing]], repeats: int, seconds: float) -> Growth:
    """`runs` are the start, the small input and the large one. A narrow miss is timed again, with more repeats."""
    growth = Growth(*best_of(runs, repeats, seconds))
    if not growth.failure and MOST_GROWTH < growth.ratios[0] < 2 * MOST_GROWTH:
        return Growth(*best_of(runs, repeats, repeats * growth.large.seconds))
    return growth
