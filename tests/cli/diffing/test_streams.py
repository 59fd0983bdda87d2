import pytest

from cli.generations import generation_of
from unrender_cli.backends.contract import Backend, Outcome
from unrender_cli.core.options import Options
from unrender_cli.diffing.streams import compare_streams
from unrender_cli.parsing.chunking import chunker
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import Pipeline

CHUNKS = ["Hi.", '<tool_call>{"name": "f", "arguments": {', '"a": "é', " b", " c", '"}}', "</tool_call>"]
HI = {"content": "Hi."}


def call(arguments, name=None):
    return {"tool_calls": [{"index": 0, "function": {"name": name, "arguments": arguments}}]}


class Scripted(Backend):
    name = "other"

    def __init__(self, deltas, error):
        self.deltas, self.error = deltas, error

    def parse(self, case, chunks=None):
        timed = [(len("".join(CHUNKS[: step + 1])), delta) for step, delta in self.deltas.items()]
        return Outcome.of_deltas(self.name, True, timed, self.error, ())


@pytest.mark.parametrize(
    ("deltas", "error", "step"),
    [
        ({5: HI, 6: call('{"a":"\\u00e9 b c"}', "f")}, None, None),
        ({0: HI, 2: call('{"a":"\\u00e9', "f"), 3: call(" b"), 5: call('"}')}, None, 4),
        ({0: HI, 1: {"content": CHUNKS[1]}}, None, 1),
        ({0: HI, 5: call('{"a": "é b c"}', "f"), 6: {"content": "</tool_call>"}}, None, 6),
        ({0: HI}, "it broke", 7),
    ],
    ids=["late and spelled otherwise", "drops a word", "leaks the call", "leaks the closer", "fails"],
)
def test_streams_diverge_at_the_first_text_that_only_one_has(deltas, error, step):
    generation = generation_of("".join(CHUNKS), chunks=CHUNKS)
    assert (
        compare_streams(Parsed(Pipeline(Options()), generation), chunker(), Scripted(deltas, error)).diverges_at == step
    )


def test_the_table_has_both_parsers_and_the_mark(screen, command):
    parser = command('reply = {"content": "Hi."}')
    lines = screen("replay", "--with", parser, stdin={"chunks": CHUNKS}).splitlines()
    [mark] = [number for number, line in enumerate(lines) if "first difference" in line]
    assert lines[mark + 1].startswith("  2 │ <tool_call>")
    assert any("(end)" in line and line.rstrip().endswith("Hi.") for line in lines)
