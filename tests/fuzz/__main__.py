"""Runs a target under atheris: `python -m fuzz TARGET CORPUS [libFuzzer's options]`, from `tests/`.

A target is a module with `seeds()`, which gives bytes, and `run(data)`, which raises if it finds a fault.
"""

import random
import re
import sys
from importlib import import_module
from pathlib import Path

import atheris

PIECE = re.compile(rb'<[^<>\s]*>|"(?:[^"\\\n]|\\.){0,40}"|\w+|.', re.DOTALL)
VALUE = re.compile(rb'(?:(?<=[:=])|(?<=[:=] ))(?:"(?:[^"\\\n]|\\.)*"|[\w.]+|\[[^\[\]]*\]|\{[^{}]*\})')
ODD_VALUES = rb'null true -1 1e999 NaN "" "a" "\ud83c" "\u001b[2J" [] [1] [[]] [{}] [null] {} {"a":1}'.split()


def mutate(data, limit, seed):
    """Changing bytes mostly breaks the syntax, so also move whole pieces and lines, and swap values."""
    draw = random.Random(seed)
    how = draw.randrange(5)
    if how == 0 and (values := list(VALUE.finditer(data))):
        value = draw.choice(values)
        other = draw.choice([draw.choice(values)[0], draw.choice(ODD_VALUES), draw.choice([*ODD_VALUES, b"9" * 5000])])
        return (data[: value.start()] + other + data[value.end() :])[:limit]
    if how < 3 and (pieces := data.splitlines(keepends=True) if how == 1 else PIECE.findall(data)):
        place, source = draw.randrange(len(pieces)), draw.randrange(len(pieces))
        pieces[place : place + draw.randrange(3)] = pieces[source : source + draw.randrange(4)]
        return b"".join(pieces)[:limit]
    return atheris.Mutate(data, limit)


name, corpus = sys.argv.pop(1), Path(sys.argv[1])
with atheris.instrument_imports(include=["unrender", "unrender_cli"]):
    target = import_module(f"fuzz.{name}")
    corpus.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(data)
    defaults = ["-timeout=20", f"-artifact_prefix={corpus}-"]
    atheris.Setup([sys.argv[0], *defaults, *sys.argv[1:]], target.run, custom_mutator=mutate)
    atheris.Fuzz()
