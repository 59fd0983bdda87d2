"""A plain text: one generation."""

from unrender_cli.core.generation import Generation, Source, Text, origin_of


def read(text: str, source: Source) -> list[Generation]:
    """Blank lines around the text are taken to be the editor's or the shell's."""
    start = text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1
    end = text.find("\n", len(text.rstrip()))
    return [Generation("", source, origin_of("text"), Text(text[start : end if end >= 0 else None]))]
