"""Draw the pictures of `unrender check` and `unrender replay`: python docs/pictures.py"""

import io
import re
from collections.abc import Callable
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI

from unrender_cli.checks import Examiner
from unrender_cli.commands.options import Options
from unrender_cli.core.generation import Generation, Source, Text, origin_of
from unrender_cli.parsing.chunking import chunker
from unrender_cli.parsing.pipeline import Pipeline
from unrender_cli.parsing.replay import Replay
from unrender_cli.views import check, excerpts, replay, terminal

LOG = "samples/check/vllm.log"
CHUNKS = [
    "<think>",
    "Check the times.",
    "</th",
    "ink>One moment.",
    "<|tool_call",
    "_start|>[find_",
    "train(to=",
    "'Kyo",
    "to', sleeper=Tr",
    "ue), book_seat(",
    "car=4, seat='1",
]


def draw_check(console: Console) -> None:
    pipeline = Pipeline(Options())
    examiner = Examiner(pipeline)
    for generation, result in pipeline.each([LOG], pipeline.parse):
        examiner.examine(generation, result)
    check.draw(console, examiner.report())


def draw_replay(console: Console) -> None:
    generation = Generation(
        "18", Source("server.log", 412), origin_of("text"), Text("".join(CHUNKS), CHUNKS), finish="length"
    )
    steps = Replay(Pipeline(Options()), generation, chunker())
    replay.draw(console, steps, None, received=False, full=False)
    excerpts.draw(console, generation, steps.diagnostics)


def save(name: str, title: str, draw: Callable[[Console], None]) -> None:
    console = Console(file=io.StringIO(), width=92, theme=terminal.THEME, record=True, force_terminal=True)
    draw(console)
    svg = console.export_svg(title=title, theme=MONOKAI, unique_id=name)
    without_web_fonts = re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    Path(__file__).with_name(f"{name}.svg").write_text(without_web_fonts, encoding="utf-8")


if __name__ == "__main__":
    save("check", f"unrender check {LOG}", draw_check)
    save("replay", "unrender replay server.log --id 18", draw_replay)
