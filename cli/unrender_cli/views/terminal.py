"""What the views for a terminal share. Text from the input is only ever drawn as a `Text`, never as markup."""

import errno
from functools import cache

from rich.console import Console
from rich.text import Text
from rich.theme import Theme

from unrender_cli.generation import Generation
from unrender_cli.streams import printable

THEME = Theme(
    {
        "content": "green",
        "reasoning": "magenta",
        "call": "bold blue",
        "arguments": "cyan",
        "held": "yellow",
        "error": "bold red",
        "warning": "bold yellow",
        "note": "bold cyan",
        "quiet": "dim",
    }
)
_WHITESPACE = str.maketrans({" ": "·", "\n": "↵", "\t": "⇥"})


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError(errno.EPIPE, "Broken pipe")  # rich would exit with 1, which means a finding.


@cache
def console(stderr: bool = False) -> Console:
    return _Console(stderr=stderr, theme=THEME, markup=False, emoji=False, highlight=False)


def plain(text: str, style: str = "") -> Text:
    """Text from the input, made harmless."""
    return Text(printable(text), style)


def visible(text: str) -> str:
    """Text from the input on one line, made harmless, with signs for its whitespace."""
    return printable(text).translate(_WHITESPACE)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def heading(generation: Generation, *facts: str) -> Text:
    """The line that names a generation."""
    return Text("  ").join(
        [plain(f"[{generation.id}]", "bold"), plain(" · ".join([*facts, str(generation.source)]), "quiet")]
    )
