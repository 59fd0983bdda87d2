"""Turns inputs into comparisons: of several parsers on one input, or of the parses that two inputs recorded."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import zip_longest

from unrender import Format, Tools, UnrenderError
from unrender.comparison import match_up
from unrender.message import Message
from unrender_cli.backends.builtin import recorded_outcome
from unrender_cli.backends.contract import PLAIN, Backend, Failure, Outcome
from unrender_cli.backends.exchange import Exchange
from unrender_cli.core import stdio
from unrender_cli.core.generation import LIVE, Generation, Saved, Text
from unrender_cli.core.lookup import text_at
from unrender_cli.diffing.discrepancies import Comparison, prefetched, run
from unrender_cli.inputs.transcripts.requests import messages_of
from unrender_cli.parsing import quoted
from unrender_cli.parsing.chunking import Chunker
from unrender_cli.parsing.parsed import Parsed, format_of
from unrender_cli.parsing.pipeline import Pipeline

PairingKey = Callable[[Generation], Hashable | None]

# The most reliable key is first. An id that we made up says nothing about a generation, so it is not used.
_PAIRING_KEYS: list[PairingKey] = [
    lambda generation: (generation.raw, generation.id) if generation.id_given else None,
    lambda generation: generation.raw,
    lambda generation: generation.id if generation.id_given else None,
]


def _request_key(generation: Generation) -> str | None:
    """Return the request without its model, since two servers may have different names for the same model."""
    body = generation.request.body
    return json.dumps(body | {"model": None}, sort_keys=True) if body else None


def _conversation_key(generation: Generation) -> str | None:
    """Return a key that stays the same if the request is sent to another API, or with other settings."""
    messages = messages_of(generation.request.body)
    return json.dumps([messages, list(Tools(generation.request.tools or []))], sort_keys=True) if messages else None


# For runs of `check URL`. If a request was repeated, equal texts are paired first.
_KEYS_OF_REQUESTS: list[PairingKey] = [
    lambda generation: (key, generation.raw) if (key := _request_key(generation)) else None,
    _request_key,
    _conversation_key,
]


def compare_parsers(
    pipeline: Pipeline, files: Sequence[str] | None, backends: Sequence[Backend], cut: Chunker | None
) -> Iterator[Comparison]:
    """Run each generation on the backends. A generation that cannot be parsed is reported and skipped."""
    generations = pipeline.read(files)
    if any(backend.needs_text for backend in backends):
        generations = (with_leaked_text(generation, pipeline) for generation in generations)
    if any(backend.needs_format for backend in backends):
        generations = _with_formats(generations, pipeline)
    cases = (Parsed(pipeline, generation) for generation in generations)
    compare = partial(run, backends=backends, cut=cut, both_endings=True)
    for case in prefetched(cases, backends, cut, is_live="-" in (files or ["-"])):
        for _, comparison in pipeline.each_of([case.generation], lambda _: compare(case)):  # noqa: B023
            yield comparison


def with_leaked_text(generation: Generation, pipeline: Pipeline) -> Generation:
    """If the server parsed no call and sent the markup as text, use that text as the raw output."""
    if generation.text and generation.text.quoted_part:
        stdio.say(
            f"{generation.source}: note: [{generation.id}] is run with the markers that the server removed put back"
        )
        return quoted.with_markers(generation)
    sent = generation.received
    if generation.text or not sent or sent.calls or not (text := sent.content or sent.reasoning):
        return generation
    leaked = Parsed(pipeline, generation._replace(text=Text(text)).with_request(prompt=None))
    with suppress(UnrenderError):  # The error is reported later, when the generation is parsed.
        if leaked.calls or any(marker in text for marker in leaked.detection.format.markers):
            field = "content" if sent.content else "reasoning_content"
            stdio.say(f"{generation.source}: note: [{generation.id}] has no raw output, so its `{field}` is run")
            return leaked.generation.with_request(prompt=None if sent.content else Exchange(leaked).opener)
    return generation


def _with_formats(generations: Iterable[Generation], pipeline: Pipeline) -> Iterator[Generation]:
    """Give an answer with no markers the format that its input names, or else that of the model's nearest call."""
    known: dict[str | None, str] = {}
    waiting: dict[str | None, list[Generation]] = defaultdict(list)
    for generation in generations:
        model = generation.format_hint
        try:
            format = pipeline.detect(generation).format
        except UnrenderError:  # The error is reported later, when the generation is parsed.
            yield generation
            continue
        is_unmarked = format == PLAIN and generation.raw is not None
        if is_unmarked and (named := _named_format(generation)):
            generation, is_unmarked = generation._replace(format=named.name), False
        elif is_unmarked:
            waiting[model].append(generation)
        elif format.spec.calls:
            known[model] = format.name
        if model in known:
            yield from (answer._replace(format=known[model]) for answer in waiting.pop(model, ()))
        if not is_unmarked:
            yield generation
    if waiting:
        stdio.say("unrender: note: the input names no known model or parser; pass -f to run engines on plain answers")
    for answers in waiting.values():
        yield from answers


def _named_format(generation: Generation) -> Format | None:
    server = generation.server
    names = server.tool_parser, server.model, text_at(generation.request.body, "model"), server.reasoning_parser
    return next(filter(None, map(format_of, names)), None)


def compare_inputs(pipeline: Pipeline, files: Sequence[str]) -> Iterator[Comparison]:
    """Compare the recorded parses of two inputs, in the first input's order. Unpaired generations come last."""
    if len(files) != 2:
        raise UnrenderError("diff takes one or two inputs, unless you name a parser with --with")
    old, new = (list(pipeline.read([file])) for file in files)
    is_live = any(generation.origin.kind == LIVE for generation in (*old, *new))
    if is_live:  # The question is what each server sent, so our own parse is left out.
        old, new = ([each._replace(saved=Saved()) if each.reply else each for each in side] for side in (old, new))
    for pair in _pairs(old, new, _KEYS_OF_REQUESTS if is_live else _PAIRING_KEYS):
        sides = zip(("old", "new"), pair, strict=True)
        yield _compare_pair({side: Parsed(pipeline, generation) for side, generation in sides if generation})


def _compare_pair(cases: dict[str, Parsed]) -> Comparison:
    first = next(iter(cases.values()))
    if len(cases) == 1:
        return Comparison(first, [Outcome(side, origin=first.generation) for side in cases], (), is_unpaired=True)
    old, new = (
        replace(recorded_outcome(side, each.generation), origin=each.generation) for side, each in cases.items()
    )
    if old.failure is new.failure is Failure.EXCEPTION:  # Both runs failed, so nothing changed.
        old, new = (replace(outcome, failure=None, message=Message()) for outcome in (old, new))
    markers = () if old.message == new.message else {marker for case in cases.values() for marker in _markers(case)}
    return Comparison(first, [old, new], markers)


def _pairs(
    old: list[Generation], new: list[Generation], keys: Sequence[PairingKey]
) -> Iterable[tuple[Generation | None, Generation | None]]:
    if any({generation.origin.input_kind for generation in side} == {"messages"} for side in (old, new)):
        stdio.say("unrender: note: bare messages are paired by line; `parse -o record` keeps their text and ids")
        return zip_longest(old, new)
    pairs, only_old, only_new = match_up(old, new, keys)
    return [*pairs, *((generation, None) for generation in only_old), *((None, generation) for generation in only_new)]


def _markers(case: Parsed) -> Sequence[str]:
    try:
        return case.detection.format.markers
    except UnrenderError:  # Another version saved the record, in a format that this version lacks.
        return ()
