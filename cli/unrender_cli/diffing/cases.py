"""The generations of an input, made ready for other parsers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from unrender import UnrenderError
from unrender_cli.backends.contract import PLAIN, Backend, Case
from unrender_cli.backends.exchange import Exchange
from unrender_cli.core import stdio
from unrender_cli.core.generation import Generation
from unrender_cli.diffing.discrepancies import Comparison, rehearsed, run
from unrender_cli.parsing import quoted
from unrender_cli.parsing.chunking import Chunker
from unrender_cli.parsing.pipeline import Pipeline
from unrender_cli.parsing.recovery import sent_message


def comparisons(
    pipeline: Pipeline, files: Sequence[str] | None, backends: Sequence[Backend], cut: Chunker | None
) -> Iterator[Comparison]:
    """Every generation run on the backends. One that is refused is reported, and the rest go on."""
    generations = pipeline.read(files)
    if any(backend.needs_text for backend in backends):
        generations = (with_leaked_text(generation, pipeline) for generation in generations)
    if any(backend.needs_format for backend in backends):
        generations = _with_formats(generations, pipeline)
    cases = (Case(pipeline, generation) for generation in generations)
    for case in rehearsed(cases, backends, cut, is_live="-" in (files or ["-"])):
        for _, comparison in pipeline.each_of([case.generation], lambda _: run(case, backends, cut)):  # noqa: B023
            yield comparison


def with_leaked_text(generation: Generation, pipeline: Pipeline) -> Generation:
    """Where a server parsed no call and sent the markup on as text, that is the text to try again."""
    if generation.quoted_part:
        stdio.say(f"{generation.source}: note: [{generation.id}] is run inside the markers that the server took off")
        return quoted.with_markers(generation)
    sent = sent_message(generation)
    field = "content" if sent.get("content") else "reasoning_content"
    if generation.raw is not None or sent.get("tool_calls") or not isinstance(text := sent.get(field), str):
        return generation
    leaked = Case(pipeline, replace(generation, raw=text, prompt=None))
    with suppress(UnrenderError):  # It is reported where it is parsed.
        if "tool_calls" in leaked.result.message or any(marker in text for marker in leaked.found.format.markers):
            stdio.say(f"{generation.source}: note: [{generation.id}] has no raw text, so its `{field}` is run")
            return (
                leaked.generation if field == "content" else replace(leaked.generation, prompt=Exchange(leaked).opener)
            )
    return generation


def _with_formats(generations: Iterable[Generation], pipeline: Pipeline) -> Iterator[Generation]:
    """An answer with no markers gets the format of the same model's last calls, or waits for its first."""
    known: dict[str | None, str] = {}
    waiting: dict[str | None, list[Generation]] = defaultdict(list)
    for generation in generations:
        model = generation.format_hint
        try:
            format = pipeline.detect(generation).format
        except UnrenderError:  # It is reported where it is parsed.
            yield generation
            continue
        is_unmarked = format == PLAIN and generation.raw is not None
        if is_unmarked:
            waiting[model].append(generation)
        elif format.spec.calls:
            known[model] = format.name
        if model in known:
            yield from (replace(answer, format=known[model]) for answer in waiting.pop(model, ()))
        if not is_unmarked:
            yield generation
    if waiting:
        stdio.say("unrender: note: no generation shows the model's format; pass -f to run engines on plain answers")
    for answers in waiting.values():
        yield from answers
