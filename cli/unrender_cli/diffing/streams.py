"""Compares another parser's stream with ours, and finds the first chunk at which they differ."""

import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, zip_longest

from unrender import Result
from unrender.comparison import Kind, compare
from unrender.events import Arguments, CallDropped, CallStart, Content, Event, Reasoning
from unrender.message import Message
from unrender.text.json_text import canonical
from unrender_cli.backends.builtin import Ours
from unrender_cli.backends.contract import Backend, Outcome
from unrender_cli.core.message_builder import MessageBuilder
from unrender_cli.diffing.discrepancies import Discrepancy, outcome_of
from unrender_cli.parsing.chunking import Chunker
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.replay import Replay

_JSON_STRING = r'"(?:\\.|[^"\\])*+"?'
_IN_JSON_STRING = re.compile(r"(?s)\\u[dD][89abAB]\w\w\\u\w{4}|\\u\w{4}|\\.|.")

Released = Sequence[Sequence[Event]]  # By step.


@dataclass(frozen=True, kw_only=True)
class StreamComparison(Discrepancy):
    """Our stream and another parser's stream of one generation, in that order. The two may agree."""

    released: tuple[Released, Released]

    @cached_property
    def diverges_at(self) -> int | None:
        """The first step, from 0, at which the streams differ. Holding text back for longer is not a difference."""
        if failure := self.outcomes[1].failure:
            return _first_difference(*self.released, is_cut_short=True) if failure.blames_parser else None
        return _first_difference(*self.released) if self.differences else None


def compare_streams(case: Parsed, cut: Chunker, backend: Backend) -> StreamComparison:
    """Stream the chunks of our own replay through the backend, and compare the results."""
    steps = list(Replay(case.pipeline, case.generation, cut).steps())
    chunks = [chunk for chunk, _, _ in steps if chunk is not None]
    outcome = outcome_of(backend, case, chunks)
    ours, format = [events for _, _, events in steps], case.result.format
    message = Message.read(Result.from_events([event for events in ours for event in events], format).message)
    found = compare(message, outcome.message, fields=outcome.fields, markers=format.markers) if outcome.message else []
    differences = [difference for difference in found if difference.kind is not Kind.WHITESPACE]
    outcomes = Outcome(Ours.name, message=message), outcome
    return StreamComparison(case, outcomes, differences, chunks, released=(ours, _by_step(outcome, chunks)))


def _by_step(outcome: Outcome, chunks: Sequence[str]) -> Released:
    """Convert a parser's deltas to our events. A message without deltas is released at the last step."""
    ends = list(accumulate(map(len, chunks)))
    released: list[list[Event]] = [[] for _ in range(len(chunks) + 1)]
    builder, named = MessageBuilder(as_client=True), dict[int, str]()
    for fed, delta in outcome.deltas or [(sum(map(len, chunks)) + 1, (outcome.message or Message()).to_openai())]:
        reasoning, content = len(builder.reasoning), len(builder.content)
        arguments = [len(call.arguments) for call in builder.calls.values()]
        builder.add_openai(delta, is_delta=bool(outcome.deltas))
        events = released[bisect_left(ends, fed)]
        events += map(Reasoning, builder.reasoning[reasoning:])
        events += map(Content, filter(None, builder.content[content:]))
        for index, (call, before) in enumerate(zip_longest(builder.calls.values(), arguments)):
            if call.name != named.get(index, ""):
                events.append(CallStart(index, call.name.removeprefix(named.get(index, "")), f"call_{index}"))
                named[index] = call.name
            events += (Arguments(index, piece) for piece in call.arguments[before:])
    return released


def _first_difference(ours: Released, theirs: Released, *, is_cut_short: bool = False) -> int:
    """Find the first step at which one stream releases text that the other never has in that place."""
    left, right, steps = _fields(ours), _fields(theirs), [len(ours) - 1]
    for field in left.keys() | right.keys():
        is_json = field[0] is Arguments
        if is_json and len({canonical("".join(text for _, text in side[field])) for side in (left, right)}) == 1:
            continue
        for pair in zip_longest(_letters(left[field], is_json), _letters(right[field], is_json)):
            if None in pair or pair[0][1] != pair[1][1]:
                steps += [letter[0] for letter in pair if letter and (pair[1] or not is_cut_short)]
                break
    return min(steps)


def _fields(released: Released) -> dict[tuple[type, int], list[tuple[int, str]]]:
    """Group the pieces by field, with their steps. Dropped calls are left out of the numbering."""
    dropped = sorted(event.index for events in released for event in events if isinstance(event, CallDropped))
    fields: dict[tuple[type, int], list[tuple[int, str]]] = defaultdict(list)
    for step, events in enumerate(released):
        for event in events:
            match event:
                case Content(text) | Reasoning(text):
                    fields[type(event), 0].append((step, text))
                case CallStart(index, text) | Arguments(index, text) if index not in dropped:
                    fields[type(event), index - bisect_left(dropped, index)].append((step, text))
    return fields


def _letters(pieces: Sequence[tuple[int, str]], is_json: bool) -> Iterator[tuple[int, str]]:
    """Yield a field's characters with their steps, ignoring differences in spacing and escaping."""
    text, steps = "".join(piece for _, piece in pieces), [step for step, piece in pieces for _ in piece]
    for token in re.finditer(rf"(?s){_JSON_STRING}|\S" if is_json else r"\S", text):
        for found in _IN_JSON_STRING.finditer(text, *token.span()):
            letter = found[0]
            with suppress(ValueError):
                letter = json.loads(f'"{letter}"') if len(letter) > 1 else letter
            yield steps[found.end() - 1], letter
