"""The library beside its peers: a stream, a whole message, and a long argument."""

from dataclasses import replace

from . import texts
from .parsers import Sample, release_of
from .report import Rows, Timing, fastest, ratio, table
from .run import BenchmarkRun


def feed(run: BenchmarkRun) -> None:
    def rows() -> Rows:
        for format in run.formats:
            sample = Sample(format, texts.medium_message(), streamed=True)
            count = len(sample.chunks)
            for build, ours, peers in _each_build(run, sample, run.peers):
                times = [timing.per(count) for timing in (ours, *peers)]
                size = f"{count} × {len(sample.text) / count:.1f}"
                yield [format, build, size, *times, *(ratio(peer, ours) for peer in peers)]

    method = "A 2 KB message with reasoning, content and two calls. Making and finishing the parser are included."
    columns = ["Format", "Build", "Chunks × characters", "unrender", *run.peers]
    table("Time per chunk", method, [*columns, *(f"{name} ÷ ours" for name in run.peers)], rows())


def whole(run: BenchmarkRun) -> None:
    def rows() -> Rows:
        for format in run.formats:
            sample = Sample(format, texts.short_message())
            detected = run.race((build, replace(sample, detected=True)) for build in run.builds)
            for (build, named, peers), unnamed in zip(_each_build(run, sample, run.peers), detected, strict=True):
                yield [format, build, len(sample.text.encode()), named, unnamed, *peers, ratio(fastest(peers), named)]

    method = (
        "A message with reasoning, content and one call of three arguments. Three tools are offered."
        " transformers loads its template for each message, as its tokenizers and its server have it do."
    )
    columns = ["Format", "Build", "Bytes", "Named", "Detected", *run.peers, "Fastest peer ÷ named"]
    table("A whole message", method, columns, rows())


def messages(run: BenchmarkRun) -> None:
    def rows() -> Rows:
        for format in run.formats:
            cells: dict[str, list[str]] = {build: [] for build in run.builds}
            for message in kinds.values():
                for build, ours, [theirs] in _each_build(run, Sample(format, message), ["transformers_loaded"]):
                    cells[build].append(f"{ours}, {ratio(theirs, ours)}")
            yield from ([format, build, *row] for build, row in cells.items())

    kinds = texts.short_messages()
    method = (
        "Messages of about 300 bytes, with three tools offered. Each cell has our time, and the time of transformers"
        " divided by ours. transformers has its template loaded already."
    )
    table("Short messages beside transformers", method, ["Format", "Build", *kinds], rows())


def rust(run: BenchmarkRun) -> None:
    def rows() -> Rows:
        for format in ("kimi_k2", "deepseek_v4"):
            sample = Sample(format, texts.medium_message() | {"reasoning_content": ""}, streamed=True)
            count = len(sample.chunks)
            for build, ours, [theirs] in _each_build(run, sample, ["vllm_rust"]):
                yield [format, build, ours.per(count), theirs.per(count), ratio(theirs, ours)]

    method = f"The 2 KB message less its reasoning, which the Rust parser of {release_of('vllm_rust')} does not read."
    table("Time per chunk beside Rust", method, ["Format", "Build", "unrender", "Rust", "Rust ÷ ours"], rows())


def argument(run: BenchmarkRun) -> None:
    def rows() -> Rows:
        for format in run.formats:
            for build, ours, peers in _each_build(run, _source_file(format, run.scaled(1_000_000)), run.peers):
                yield [format, build, ours, *peers, ratio(fastest(peers), ours)]

    method = "A call that writes 1 MB of Python source, streamed."
    table("A long argument", method, ["Format", "Build", "unrender", *run.peers, "Fastest peer ÷ ours"], rows())


def scaling(run: BenchmarkRun) -> None:
    def rows() -> Rows:
        for format in run.formats:
            samples = [_source_file(format, size) for size in (10_000, run.scaled(10_000_000))]
            for build in run.builds:
                timings = run.race((build, sample) for sample in samples)
                small, large = (timing.per(len(s.chunks)) for timing, s in zip(timings, samples, strict=True))
                yield [format, build, small, large, ratio(large, small, at_most=1.5)]

    method = "A call that writes Python source, streamed through unrender."
    table("Time per chunk by length", method, ["Format", "Build", "10 KB", "10 MB", "10 MB ÷ 10 KB (≤ 1.5)"], rows())


def _each_build(run: BenchmarkRun, sample: Sample, peers: list[str]) -> list[tuple[str, Timing, list[Timing]]]:
    """Time our builds and the peers in turns. List each build with its own time and the times of the peers."""
    timings = run.race((name, sample) for name in (*run.builds, *peers))
    return [(build, timings[place], timings[len(run.builds) :]) for place, build in enumerate(run.builds)]


def _source_file(format: str, size: int) -> Sample:
    return Sample(format, texts.file_message(texts.code(size)), streamed=True)
