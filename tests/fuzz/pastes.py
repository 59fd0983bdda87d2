"""Any text, as a paste and as an input of unknown kind. No reader fails, and each place is in the text."""

from library.judge import ROOT
from unrender_cli.core.generation import Generation, InputProblem, Source
from unrender_cli.core.options import Options
from unrender_cli.inputs.pasted import report
from unrender_cli.inputs.readings import read_whole
from unrender_cli.parsing.pipeline import Pipeline

PIPELINE = Pipeline(Options())


def seeds():
    for printed in (ROOT / "tests/cli/inputs/pasted/printed.txt").read_bytes().split(b"~~ ")[1:]:
        yield printed.partition(b"\n")[2]
    yield from (path.read_bytes() for path in (ROOT / "samples/pastes").iterdir())


def run(data):
    text = data.decode(errors="surrogateescape")
    if not text.strip():
        return
    guessed = list(read_whole(text, Source("a.md" if len(data) % 2 else "a", 1)))
    assert guessed, "the input vanished without a word"
    for item in [*guessed, *report.read(text, Source("a", 1))]:
        assert 1 <= item.source.line <= text.count("\n") + 2 or isinstance(item, InputProblem)
        if isinstance(item, Generation):
            list(PIPELINE.each_of([item], PIPELINE.parse))
