"""Which servers wrote a text, and under which wrappers."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from unrender_cli.inputs.kinds import load
from unrender_cli.inputs.logs.terminal import without_colour
from unrender_cli.inputs.logs.wrappers import MARGINS, ROUTER, WRAPPERS, Run, Wrapper

_MAX_WRAPPERS = 3


class LineCounts(NamedTuple):
    """What a text shows of one line kind."""

    lines: int
    has_reply: bool
    at_start: bool
    is_flush: bool  # Not all of the lines are indented.


def survey(text: str, names: Sequence[str], depth: int = 0) -> tuple[list[Wrapper], dict[str, LineCounts]]:
    """Which of these kinds wrote lines of the text, under the wrappers that bring the most lines to light."""
    plain = without_colour(_joined(ROUTER.peel(Run(text, 1))))
    best: tuple[list[Wrapper], dict[str, LineCounts]] = ([], {})
    for name in names:
        reader = load(name).Reader
        if firsts := [plain[found.start()] for found in reader.ANY_LINE.finditer(plain)]:
            has_reply, at_start = bool(reader.REPLY_LINE.search(plain)), bool(reader.ANY_LINE.match(plain.lstrip()))
            best[1][name] = LineCounts(len(firsts), has_reply, at_start, set(firsts) != {" "})
    servers = [name for name in names if name != "http"]
    _, is_flush = _clarity(best[1])
    wrappers = WRAPPERS if is_flush else WRAPPERS + MARGINS  # Beside a server's own lines, a margin is the model's.
    for wrapper in wrappers if servers and depth < _MAX_WRAPPERS else ():
        if wrapper.occurs_in(text):
            inner, line_counts = survey(_joined(wrapper.peel(Run(text, 1))), servers, depth + 1)
            if _clarity(line_counts) > _clarity(best[1]):
                best = [wrapper, *inner], line_counts
    return best


def _joined(runs: Iterable[Run]) -> str:
    return "".join(run.text for run in runs)


def _clarity(line_counts: dict[str, LineCounts]) -> tuple[int, bool]:
    servers = [seen for name, seen in line_counts.items() if name != "http"]
    return sum(seen.lines for seen in servers), any(seen.is_flush for seen in servers)
