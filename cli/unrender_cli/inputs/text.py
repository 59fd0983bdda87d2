"""A plain text: one generation."""

from unrender_cli.generation import Generation, Source


def read(text: str, source: Source) -> list[Generation]:
    """Empty lines around the text are taken to be the editor's or the shell's."""
    return [Generation("", source, text.strip("\n"))]
