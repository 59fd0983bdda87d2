"""Draw the README's picture of `unrender replay`: python docs/replay_svg.py"""

import io
import re
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI

from unrender_cli.commands.options import Options
from unrender_cli.core.generation import Generation, Source, Text, origin_of
from unrender_cli.parsing.chunking import chunker
from unrender_cli.parsing.pipeline import Pipeline
from unrender_cli.parsing.replay import Replay
from unrender_cli.views import excerpts, replay, terminal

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


def main() -> None:
    console = Console(file=io.StringIO(), width=92, theme=terminal.THEME, record=True, force_terminal=True)
    generation = Generation(
        "18", Source("server.log", 412), origin_of("text"), Text("".join(CHUNKS), CHUNKS), finish="length"
    )
    steps = Replay(Pipeline(Options()), generation, chunker())
    replay.draw(console, steps, None, received=False, full=False)
    excerpts.draw(console, generation, steps.diagnostics)
    svg = console.export_svg(title="unrender replay server.log --id 18", theme=MONOKAI, unique_id="replay")
    without_web_fonts = re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    Path(__file__).with_name("replay.svg").write_text(without_web_fonts, encoding="utf-8")


if __name__ == "__main__":
    main()
