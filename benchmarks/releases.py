"""Run sample calls on releases of each engine, and write cli/unrender_cli/checks/releases.toml.

python -m benchmarks.releases --templates llama.cpp/models/templates

The samples are in release_samples.toml. Results are kept in the cache folder, so a later run does only what is new.
"""

import shelve
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from itertools import groupby, pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

import unrender
from unrender.comparison import Kind, compare
from unrender.message import Call, Message
from unrender.writing.turn import write
from unrender_cli import checks
from unrender_cli.backends import environments, open_backend
from unrender_cli.backends.contract import Backend, CannotStart, Failure, Outcome
from unrender_cli.backends.engines import ENGINES
from unrender_cli.checks.releases import Row
from unrender_cli.core.generation import Generation, Request, Source, Text, origin_of
from unrender_cli.core.lookup import load_table
from unrender_cli.core.options import Options, Settings
from unrender_cli.core.servers import SERVERS, Server
from unrender_cli.parsing.chunking import chunker
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import Pipeline

TABLE = Path(checks.__file__).with_name("releases.toml")
SAMPLES = load_table(__file__, "release_samples.toml")
HEADER = (
    "# Written by `make releases` from benchmarks/release_samples.toml. `Row` in releases.py explains the keys.\n\n"
)
CALL = Message(calls=(Call("find_train", '{"to": "Bergen"}'),))
RUN_KEYS = ("format", "sample", "prompt", "template", "go_template", "parser", "streamed")
TEXT_KINDS = {Kind.TEXT_CHANGED, Kind.REASONING_MOVED, Kind.MARKUP_LEAKED}


class Result(NamedTuple):
    works: bool | None  # None if the run shows nothing.
    failure: str | None = None
    why: str = ""


class Sample:
    """A text, and whether each release that ran it gave the right message."""

    def __init__(self, server: str, given: dict[str, Any], templates: Path) -> None:
        self.server, self.given, self.engine = server, given, ENGINES[SERVERS[server].engine]
        self.format = unrender.get_format(given["format"])
        self.is_bug = "kinds" in given
        self.calls = given.get("calls", f"calls in the {self.format} format")
        self.fault = given.get("fault", f"cannot read {self.calls}")
        self.template = str(templates / f"{given['template']}.jinja") if "template" in given else None
        self.works: dict[str, bool] = {}
        self.failures: dict[str, str | None] = {}

    @cached_property
    def cases(self) -> list[Parsed]:
        pipeline = Pipeline(Options(format=self.format.name, template=self.template))
        if not (texts := self.given.get("sample")):
            # A template's own spec has its exact whitespace, on which llama.cpp's grammar insists.
            texts = write((pipeline.model.format() if pipeline.model else self.format).spec, CALL).lstrip("\n")
        known = {
            "request": Request(None, self.given.get("prompt")),
            "server": Server(chat_template=self.given.get("go_template")),
            "finish": "stop",
        }
        return [
            Parsed(pipeline, Generation("1", Source("", 1), origin_of("text"), Text(text), **known))
            for text in ([texts] if isinstance(texts, str) else texts)
        ]

    def run(self, backend: Backend) -> Result:
        """Try each spelling with each parser that the engine has for the format, until one works."""
        others = [] if "go_template" in self.given else self.format.engine_names(self.server)[0][1:]
        results = []
        for case, name in product(self.cases, [self.given["parser"]] if "parser" in self.given else [None, *others]):
            backend.settings = Settings(tool_parsers=(name,) if name else (), timeout=60)
            chunks = list(chunker()(case.generation, self.format)) if self.given.get("streamed") else None
            if (result := self.judge(case, backend.parse(case, chunks))).works:
                return result
            results.append(result)
        return max(results, key=lambda result: result.failure != Failure.UNSUPPORTED)

    def judge(self, case: Parsed, outcome: Outcome) -> Result:
        if outcome.message:
            ignored = {Kind.WHITESPACE} if self.is_bug else {Kind.WHITESPACE, *TEXT_KINDS}
            kinds = {each.kind for each in compare(case.message, outcome.message, markers=self.format.markers)}
            return Result(False, None, str(outcome.message)) if kinds - ignored else Result(True)
        works = False if outcome.failure and outcome.failure.blames_parser else None
        if not self.is_bug and outcome.failure in (Failure.UNSUPPORTED, Failure.CONSTRAINED):
            works = False
        elif not self.is_bug and outcome.failure is Failure.NOT_RUN and SERVERS[self.server].needs_tool_parser:
            works = True  # The release has the parser, so the row cites that.
        return Result(works, outcome.failure and outcome.failure.value, outcome.error)

    def releases(self) -> list[str]:
        return sorted(self.works, key=self.engine.version)

    def rows(self) -> Iterator[dict[str, Any]]:
        """Give a row for each stretch of releases that fail, or one row if a format has always been read."""
        row = {"server": self.server} | {key: self.given[key] for key in Row._fields if key in self.given}
        row |= {} if self.is_bug else {"calls": self.calls}
        stretches = [list(group) for _, group in groupby(self.releases(), self.works.get)]
        if cited := self.given.get("cited"):
            self.refuse_contradiction(cited)
            yield row | cited | {"evidence": "cited"}
        elif len(stretches) > 1:
            for before, stretch, after in zip([[], *stretches], stretches, [*stretches[1:], []], strict=False):
                if not self.works[stretch[0]]:
                    start = {"last_good": before[-1], "broken": stretch[0]} if before else {}
                    lack = {"lacks_parser": True} if self.failures[stretch[-1]] == Failure.UNSUPPORTED else {}
                    yield row | lack | start | {"last_broken": stretch[-1]} | self.ending(after)
        elif stretches and not self.is_bug and all(self.works.values()):
            yield row | self.ending(stretches[0])
        else:
            print(f"Left out, because no release differs from the others: {self.server} {self.fault}")

    def ending(self, working: list[str]) -> dict[str, str]:
        if working and self.failures[working[0]]:
            source = "The release has this parser, which cannot be run without the model's files."
            return {"fixed": working[0], "evidence": "cited", "source": source}
        return ({"fixed": working[0]} if working else {}) | {"evidence": "run"}

    def refuse_contradiction(self, cited: dict[str, str]) -> None:
        version = self.engine.version
        for release, works in self.works.items():
            is_broken = version(cited.get("broken", "0")) <= version(release) <= version(cited["last_broken"])
            if is_broken if works else version(release) >= version(cited["fixed"]):
                raise SystemExit(f"{self.server} {release} contradicts the cited releases of {self.given}")


def samples_of(server: str, templates: Path) -> list[Sample]:
    """List the written samples, and a plain call for each other format that the engine has a parser for."""
    written = [each for each in SAMPLES["sample"] if server in each["servers"]]
    covered = {each["format"] for each in written if not each.keys() & {"kinds", "model"}}
    formats = (each.name for each in unrender.all_formats() if each.spec.calls and each.engine_names(server)[0])
    plain = [{"format": name} for name in sorted(formats) if name not in covered]
    return [Sample(server, given, templates) for given in (*written, *plain)]


def run_release(name: str, samples: list[Sample], kept: shelve.Shelf) -> None:
    """Run the samples on one release, in one process. The release is installed only if a result is missing."""
    keys = {sample: repr([name, CALL, *map(sample.given.get, RUN_KEYS)]) for sample in samples}
    if missing := [sample for sample in samples if keys[sample] not in kept]:
        with closing(open_backend(name, Settings())) as backend:
            for sample in missing:
                try:
                    result = sample.run(backend)
                except CannotStart as error:  # Some builds of llama.cpp abort on a template that they cannot read.
                    result = Result(None, None, str(error))
                kept[keys[sample]] = tuple(result)
                print(f"{name}: {'fine' if result.works else sample.fault} {result.why[:200]!r}", flush=True)
    for sample in samples:
        if (result := Result(*kept[keys[sample]])).works is not None:
            release = name.partition("==")[2]
            sample.works[release], sample.failures[release] = result.works, result.failure


def measure(server: str, samples: list[Sample], kept: shelve.Shelf) -> None:
    """Run the listed releases, and then bisect wherever a result changes, for all samples at once."""
    engine = samples[0].engine
    samples = [
        sample for sample in samples if "cited" not in sample.given or sample.given.keys() & {"sample", "template"}
    ]
    listed = sorted(map(engine.version, SAMPLES["releases"][server]))
    for version in listed:
        run_release(engine.release_name(version), samples, kept)
    available = engine.releases_between(listed[0], listed[-1])

    tried = {sample: set(listed) for sample in samples}
    while True:
        wanted = defaultdict(list)
        for sample in samples:
            for old, new in pairwise(sample.releases()):
                ends = engine.version(old), engine.version(new)
                between = [each for each in available if ends[0] < each < ends[1] and each not in tried[sample]]
                if between and sample.works[old] != sample.works[new] and "cited" not in sample.given:
                    tried[sample].add(middle := between[len(between) // 2])
                    wanted[middle].append(sample)
        if not wanted:
            return
        for version, changed in wanted.items():
            run_release(engine.release_name(version), changed, kept)


def main(templates: Path) -> None:
    rows: list[dict[str, Any]] = []
    environments.cache_folder().mkdir(parents=True, exist_ok=True)
    for server in SAMPLES["releases"]:
        with shelve.open(environments.cache_folder().with_name(f"release-results-{server}")) as kept:
            measure(server, samples := samples_of(server, templates), kept)
        rows += [row for sample in samples for row in sample.rows()]
    TABLE.write_text(HEADER + "\n".join(f"[[row]]\n{tomli_w.dumps(row)}" for row in rows))
    cited = sum(row["evidence"] == "cited" for row in rows)
    print(f"{len(rows) - cited} rows were run, and {cited} are cited.")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--templates", type=Path, required=True, help="The folder models/templates of llama.cpp.")
    main(**vars(parser.parse_args()))
