"""The library beside its peers: a stream, a whole message, and a long argument."""

from dataclasses import replace

from unrender.build import IS_COMPILED

from . import texts
from .parsers import PEERS, Sample, release_of
from .report import Rows, Timing, fastest, ratio, table
from .run import BenchmarkRun

_FEED_TARGETS = dict(zip(PEERS, (6, 12, 12) if IS_COMPILED else (3, 1, 1), strict=True))
_LOADED_TARGET, _FASTEST_TARGET = (3, 3) if IS_COMPILED else (1.5, 1)


def feed(run: BenchmarkRun) -> None:
    def rows() -> Rows:
        for format in run.formats:
            sample = Sample(format, texts.medium_message(), streamed=True)
            count = len(sample.chunks)
            ours, *peers = (timing.per(count) for timing in run.race(_all_on(sample, run)))
            ratios = [
                ratio(peer, ours, at_least=_FEED_TARGETS[name]) for name, peer in zip(run.peers, peers, strict=True)
            ]
            yield [format, f"{count} × {len(sample.text) / count:.1f}", ours, *peers, *ratios]

    method = "A 2 KB message with reasoning, content and two calls. Making and finishing the parser are included."
    targets = [f"{name} ÷ ours (≥ {_FEED_TARGETS[name]})" for name in run.peers]
    table("Time per chunk", method, ["Format", "Chunks × characters", "unrender", *run.peers, *targets], rows())


def whole(run: BenchmarkRun) -> None:
    def rows() -> Rows:
        for format in run.formats:
            sample = Sample(format, texts.short_message())
            entries = [
                ("unrender", replace(sample, detected=True)),
                *((name, sample) for name in ("unrender", *others)),
            ]
            detected, named, *timings = run.race(entries)
            theirs = dict(zip(others, timings, strict=True))
            ratios = [
                ratio(theirs.get("transformers_loaded", Timing(fault="not run")), named, at_least=_LOADED_TARGET),
                ratio(fastest(timings), named, at_least=_FASTEST_TARGET),
                ratio(detected, named),
            ]
            yield [format, len(sample.text.encode()), named, detected, *timings, *ratios]

    others = run.peers + ["transformers_loaded"] * ("transformers" in run.peers)
    method = (
        "A message with reasoning, content and one call of three arguments. Three tools are offered."
        " transformers loads its template for each message, as its tokenizers and its server have it do."
        " transformers_loaded shows its time without that."
    )
    targets = [f"Loaded ÷ named (≥ {_LOADED_TARGET})", f"Fastest ÷ named (≥ {_FASTEST_TARGET})", "Detected ÷ named"]
    table("A whole message", method, ["Format", "Bytes", "Named", "Detected", *others, *targets], rows())


def rust(run: BenchmarkRun) -> None:
    def rows() -> Rows:
        for format in ("kimi_k2", "deepseek_v4"):
            sample = Sample(format, texts.medium_message() | {"reasoning_content": ""}, streamed=True)
            timings = run.race((name, sample) for name in ("unrender", "vllm_rust"))
            ours, theirs = (timing.per(len(sample.chunks)) for timing in timings)
            yield [format, ours, theirs, ratio(theirs, ours, at_least=1)]

    method = f"The 2 KB message less its reasoning, which the Rust parser of {release_of('vllm_rust')} does not read."
    table("Time per chunk beside Rust", method, ["Format", "unrender", "Rust", "Rust ÷ ours (aim: ≥ 1)"], rows())


def argument(run: BenchmarkRun) -> None:
    def rows() -> Rows:
        for format in run.formats:
            ours, *peers = run.race(_all_on(_source_file(format, run.scaled(1_000_000)), run))
            yield [format, ours, *peers, ratio(fastest(peers), ours, at_least=20)]

    method = "A call that writes 1 MB of Python source, streamed."
    table("A long argument", method, ["Format", "unrender", *run.peers, "Fastest peer ÷ ours (≥ 20)"], rows())


def scaling(run: BenchmarkRun) -> None:
    def rows() -> Rows:
        for format in run.formats:
            samples = [_source_file(format, size) for size in (10_000, run.scaled(10_000_000))]
            timings = run.race(("unrender", sample) for sample in samples)
            small, large = (timing.per(len(s.chunks)) for timing, s in zip(timings, samples, strict=True))
            yield [format, small, large, ratio(large, small, at_most=1.5)]

    method = "A call that writes Python source, streamed through unrender."
    table("Time per chunk by length", method, ["Format", "10 KB", "10 MB", "10 MB ÷ 10 KB (≤ 1.5)"], rows())


def _all_on(sample: Sample, run: BenchmarkRun) -> list[tuple[str, Sample]]:
    return [(name, sample) for name in ("unrender", *run.peers)]


def _source_file(format: str, size: int) -> Sample:
    return Sample(format, texts.file_message(texts.code(size)), streamed=True)
