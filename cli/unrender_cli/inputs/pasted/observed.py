"""Turns the parts of a paste into generations and server events, so that each reply is given once."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import groupby

import unrender
from unrender.comparison import by_name_and_arguments
from unrender.message import Call, Message
from unrender_cli.core.generation import Generation, ServerEvent, ServerReply, Source, Text, origin_of
from unrender_cli.core.lookup import dig, list_at, text_at
from unrender_cli.inputs.captures.bodies import Reader
from unrender_cli.inputs.kinds import is_transcript, load
from unrender_cli.inputs.pasted.marked import is_elided
from unrender_cli.inputs.pasted.parts import PastePart
from unrender_cli.inputs.pasted.values import PartKind, Value

_LEFT_OUT_EVENTS = r"(?i)\.\.\.|…|omitted|snip|truncated|\bmore\b"
_DOTS_FOR_A_VALUE = r"""[:>]\s*+"?(?:\.\.\.|…)"?\s*+[,}<]"""

Observed = Generation | ServerEvent


def observed_in(parts: list[PastePart], *, is_report: bool) -> list[Observed]:
    """In a bug report, a text with markup is what the client got, unless its label or its parse shows it to be raw."""
    generations, events = _merged(parts)
    generations = _without_parsed_forms(generations)
    error = next((event for event in events if event.topic == "parse_error"), None)
    if error and len(generations) == 1 and _text_of(only := generations[0]) and not only.event("parse_error"):
        generations = [only._replace(events=(*only.events, error))]  # The parser failed on that generation.
    raw_lines = {part.source.line for part in parts if part.role == "raw" or part.kind == PartKind.TERMINAL}
    parsed = {by_name_and_arguments(call) for each in generations if each.reply for call in each.reply.message.calls}
    for index, each in enumerate(generations):
        if each.origin.kind == "paste":
            each = _mark_elided(each) if _has_reporters_dots(each) else each
            is_leak = is_report and each.source.line not in raw_lines and _is_leak(each, parsed)
            generations[index] = each._replace(text=None, reply=ServerReply(Message(each.raw))) if is_leak else each
    return [*generations, *_distinct_events(events, generations)]


def _merged(parts: list[PastePart]) -> tuple[list[Generation], list[ServerEvent]]:
    """Read the parts, and join the generations that are one reply."""
    found: list[Observed] = []
    by_text: dict[str, tuple[int, int]] = {}  # The number of the text's block, and its index in `found`.
    for block, (_, run) in enumerate(groupby(parts, lambda part: (part.span.line, part.role))):
        for item in _read(list(run)):
            if isinstance(item, Generation) and (text := "".join(_text_of(item).split())):
                place = by_text.get(text) or _quoted_by(item, text, by_text)
                if place and isinstance(earlier := found[place[1]], Generation):
                    is_repeat = place[0] == block and _sort_of(earlier) == _sort_of(item)
                    if not is_repeat and (merged := _merge(earlier, item)):
                        found[place[1]] = merged
                        continue
            if isinstance(item, Generation):
                if found and (merged := _merge_with_its_parse(found[-1], item)):
                    found[-1] = merged
                    continue
                if text:
                    by_text[text] = block, len(found)
            found.append(item)
    events = [item for item in found if isinstance(item, ServerEvent)]
    return [item for item in found if isinstance(item, Generation)], events


def _is_leak(generation: Generation, parsed_calls: set[Hashable]) -> bool:
    """Whether nothing shows that a text is raw, so that the client must have got it as content."""
    if not generation.raw or generation.finish or generation.reply or generation.events:
        return False
    calls = _call_keys(generation.raw) if parsed_calls else set()
    return not (calls and calls <= parsed_calls)


def _without_parsed_forms(generations: list[Generation]) -> list[Generation]:
    """Drop a bare JSON call that is the parse of a raw call in the same report, and mark that raw call as parsed."""
    texts = {at: each.raw for at, each in enumerate(generations) if each.raw and not each.finish}
    bare = {at for at, raw in texts.items() if re.match(r"[\s\[]*+\{", raw)}
    if not bare or len(bare) == len(texts):
        return generations
    calls = {at: _call_keys(raw) for at, raw in texts.items()}
    marked = {call for at in texts.keys() - bare for call in calls[at]}
    parses = {at for at in bare if calls[at] and calls[at] <= marked}
    parsed = {call for at in parses for call in calls[at]}
    return [
        each._replace(finish="stop") if calls.get(at) and calls[at] <= parsed else each
        for at, each in enumerate(generations)
        if at not in parses
    ]


def _calls_in(text: str) -> tuple[Call, ...]:
    return Message.read(unrender.parse(text).message).calls


def _call_keys(text: str) -> set[Hashable]:
    return set(map(by_name_and_arguments, _calls_in(text)))


def _sort_of(generation: Generation) -> tuple[bool, bool]:
    """Tell a raw text, a received message and an error's quotation apart."""
    return generation.text is None, generation.event("parse_error") is None


def _read(parts: list[PastePart]) -> list[Observed]:
    """Read neighbouring parts, which may be the events of one stream."""
    reader = Reader(kind="paste")
    found: list[Observed] = []
    has_gap = is_streaming = False
    stream_id = None
    chunk_ids = _ids_of_chunks(parts)
    for part in parts:
        has_gap |= is_streaming and not part.evidence and bool(re.search(_LEFT_OUT_EVENTS, part.text))
        for piece in part.evidence:
            just_ended = found[-1] if found and not is_streaming else None
            if not isinstance(piece, Value):
                found.append(piece if part.kind == PartKind.LOG else piece._replace(source=part.source))
            elif piece.is_text:
                found += _from_text(piece, part.source)
            elif isinstance(just_ended, Generation) and (counted := reader.with_late_usage(just_ended, piece.value)):
                found[-1] = counted
            elif piece.use in ("body", "history"):
                body = piece.value
                if text_at(body, "id") in chunk_ids and (choice := dig(body, "choices", 0)) and "message" in choice:
                    body = body | {"choices": [choice | {"message": None, "delta": choice["message"]}]}
                if any(dig(choice, "delta") is not None for choice in list_at(body, "choices")):
                    stream_id = stream_id if is_streaming else body.get("id")  # People shorten or leave out the ids.
                    body = body | {"id": stream_id}
                has_gap |= piece.is_elided
                ended = [_with_gap_marked(each, has_gap) for each in reader.take(body, part.source)]
                found += ended
                has_gap, is_streaming = has_gap and not ended, not ended
    return [*found, *(_with_gap_marked(each, has_gap) for each in reader.finish())]


def _ids_of_chunks(parts: list[PastePart]) -> set[str]:
    """Find the ids that several unfinished messages share. LangChain prints a chunk like a message."""
    bodies = (shown.value for part in parts for shown in part.values if shown.use == "body")
    messages = (body for body in bodies if dig(body, "choices", 0, "message"))
    counts = Counter(text_at(body, "id") for body in messages if not dig(body, "choices", 0, "finish_reason"))
    return {id for id, count in counts.items() if id and count > 1}


def _with_gap_marked(generation: Generation, has_gap: bool) -> Generation:
    """A stream that stops without an error was cut by the reporter too."""
    is_cut = any(warning.code == "unfinished" for warning in generation.input_warnings) and not generation.client_error
    return _mark_elided(generation._replace(input_warnings=())) if has_gap or is_cut else generation


def _mark_elided(generation: Generation) -> Generation:
    if any(found.code == "elided" for found in generation.input_warnings):
        return generation
    return generation.with_input_warning("elided", "a part of this reply was left out when it was pasted")


def _from_text(shown: Value, source: Source) -> Iterator[Generation]:
    text, origin = str(shown.value), origin_of("paste")
    if is_transcript(text):  # A prompt, and maybe the reply after it.
        turns = list(load("transcript").read(text, source, is_one_line=True))
        yield from (turn._replace(origin=origin, follows=None) for turn in turns[-1:] if isinstance(turn, Generation))
    elif shown.use == "content":
        yield _with_gap_marked(Generation("", source, origin, reply=ServerReply(Message(text))), shown.is_elided)
    else:
        yield _with_gap_marked(Generation("", source, origin, Text(text)), shown.is_elided)


def _text_of(generation: Generation) -> str:
    return generation.raw or (generation.reply and generation.reply.message.content) or ""


def _has_reporters_dots(generation: Generation) -> bool:
    """Whether the reporter put dots in place of text. Dots in a text that parses well are the model's."""
    calls = generation.reply.message.calls if generation.reply else ()
    texts = filter(is_elided, (_text_of(generation), *(call.arguments for call in calls)))
    return any(re.search(_DOTS_FOR_A_VALUE, text) or _is_faulty(text, is_call=bool(calls)) for text in texts)


def _is_faulty(text: str, *, is_call: bool) -> bool:
    if is_call and text.lstrip().startswith("{"):
        return not text.rstrip().endswith("}") or bool(re.search(r"[{,]\s*+(?:\.\.\.|…)", text))
    faults = {found.code for found in unrender.parse(text).diagnostics if found.severity != "note"}
    return bool(faults - {"missing-markers"})


def _quoted_by(generation: Generation, text: str, by_text: dict[str, tuple[int, int]]) -> tuple[int, int] | None:
    """An error quotes only a part of the text that stands just before it."""
    last = next(reversed(by_text), None)
    return by_text[last] if last and generation.event("parse_error") and text in last else None


def _merge(kept: Generation, other: Generation) -> Generation | None:
    """Add what `other` shows to `kept`. Gives None if they are two replies."""
    if kept.reply and other.reply and kept.reply.message != other.reply.message:
        return None
    request = kept.request
    return kept._replace(
        text=kept.text or (None if other.event("parse_error") else other.text),
        reply=kept.reply or other.reply,
        request=request._replace(
            tools=request.tools or other.request.tools, prompt=request.prompt or other.request.prompt
        ),
        server=kept.server if kept.server.name else other.server,
        events=(*kept.events, *(event for event in other.events if not kept.event(event.topic))),
        finish=kept.finish or other.finish,
        stop_string=kept.stop_string or other.stop_string,
        format_hint=kept.format_hint or other.format_hint,
    )


def _merge_with_its_parse(before: Observed, parsed: Generation) -> Generation | None:
    """A report may show the raw text, and then the calls that the server made of that text."""
    if not (isinstance(before, Generation) and before.raw and parsed.reply) or before.reply or parsed.input_warnings:
        return None
    ours, theirs = Message.read(unrender.parse(before.raw).message), parsed.reply.message
    if not ours.calls or [call.name for call in ours.calls] != [call.name for call in theirs.calls]:
        return None
    if (theirs.content or "").strip() not in (ours.content or ""):
        return None
    # People paste only the part that they mean.
    return _merge(before, parsed._replace(reply=parsed.reply._replace(fields_shown=("tool_calls", "arguments"))))


def _distinct_events(events: list[ServerEvent], generations: list[Generation]) -> list[ServerEvent]:
    """A report describes one failure in several ways. Keep the words nearest to its cause, and put them first."""
    attached = [event for generation in generations for event in generation.events]
    topics = {event.topic for event in attached}
    is_explained = "parse_error" in topics or any(event.reached_client for event in attached)
    kept: list[ServerEvent] = []
    for event in sorted(events, key=lambda event: event.distance):
        is_general = event.is_vague and (event.topic == "error" or event.explanation)
        if event.topic not in topics and not (is_general and (is_explained or kept)):
            kept.append(event)
            topics.add(event.topic)
    return kept
