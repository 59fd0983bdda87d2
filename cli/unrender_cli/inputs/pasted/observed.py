"""The generations and the server's events in the parts of a paste."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import groupby

import unrender
from unrender.comparison import by_name_and_arguments
from unrender.message import Call, Message
from unrender_cli.core.generation import Generation, ServerEvent, ServerReply, Source, Text, origin_of
from unrender_cli.core.lookup import dig, list_at, text_at
from unrender_cli.inputs.captures import bodies
from unrender_cli.inputs.kinds import is_transcript, load
from unrender_cli.inputs.pasted.marked import is_elided
from unrender_cli.inputs.pasted.parts import PastePart
from unrender_cli.inputs.pasted.values import PartKind, Value

_LEFT_OUT_EVENTS = re.compile(r"(?i)\.\.\.|…|omitted|snip|truncated|\bmore\b")
_DOTS_FOR_A_VALUE = re.compile(r"""[:>]\s*+"?(?:\.\.\.|…)"?\s*+[,}<]""")


Observed = Generation | ServerEvent


def observed_in(parts: list[PastePart], *, is_report: bool) -> list[Observed]:
    """Read the parts, and give each reply once.

    In a bug report, a text with markup is what the client got, unless its label or a parse of it shows that it is raw.
    """
    found = _without_parsed_forms(_merged(parts))
    generations = {index: item for index, item in enumerate(found) if isinstance(item, Generation)}
    error = next((item for item in found if isinstance(item, ServerEvent) and item.topic == "parse_error"), None)
    if error and len(generations) == 1:  # Then the parser failed on that generation.
        [(index, generation)] = generations.items()
        if _text_of(generation) and not generation.event("parse_error"):
            found[index] = generation._replace(events=(*generation.events, error))
    raw_lines = {part.source.line for part in parts if part.role == "raw" or part.kind == PartKind.TERMINAL}
    replies = (item.reply.message for item in found if isinstance(item, Generation) and item.reply)
    parsed = {by_name_and_arguments(call) for message in replies for call in message.calls}
    for index, item in enumerate(found):
        if isinstance(item, Generation) and item.origin.kind == "paste":
            item = _mark_elided(item) if _has_reporters_dots(item) else item
            is_leak = is_report and item.source.line not in raw_lines and _is_leak(item, parsed)
            found[index] = item._replace(text=None, reply=ServerReply(Message(item.raw))) if is_leak else item
    return _without_repeated_events(found)


def _merged(parts: list[PastePart]) -> list[Observed]:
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
                by_text[text] = block, len(found)
            elif isinstance(item, Generation) and found and (merged := _merge_with_its_parse(found[-1], item)):
                found[-1] = merged
                continue
            found.append(item)
    return found


def _is_leak(generation: Generation, parsed_calls: set[Hashable]) -> bool:
    if not generation.raw or generation.finish or generation.reply or generation.events:
        return False
    calls = set(map(by_name_and_arguments, _calls_in(generation.raw))) if parsed_calls else set()
    return not (calls and calls <= parsed_calls)


def _without_parsed_forms(found: list[Observed]) -> list[Observed]:
    """Drop a bare JSON call that is the parse of a raw call in the same report, and mark that raw call as parsed."""
    texts = {
        at: item.raw for at, item in enumerate(found) if isinstance(item, Generation) and item.raw and not item.finish
    }
    bare = {at for at, raw in texts.items() if re.match(r"[\s\[]*+\{", raw)}
    if not bare or len(bare) == len(texts):
        return found
    calls: dict[int, set[Hashable]] = {at: set(map(by_name_and_arguments, _calls_in(raw))) for at, raw in texts.items()}
    marked = {call for at in texts.keys() - bare for call in calls[at]}
    parses = {at for at in bare if calls[at] and calls[at] <= marked}
    parsed = {call for at in parses for call in calls[at]}
    return [
        item._replace(finish="stop") if isinstance(item, Generation) and calls.get(at) and calls[at] <= parsed else item
        for at, item in enumerate(found)
        if at not in parses
    ]


def _calls_in(text: str) -> tuple[Call, ...]:
    return Message.read(unrender.parse(text).message).calls


def _sort_of(generation: Generation) -> tuple[bool, bool]:
    return generation.text is None, generation.event("parse_error") is None


def _read(parts: list[PastePart]) -> Iterator[Observed]:
    """Read neighbouring parts, which may be the events of one stream."""
    reader = bodies.Reader(kind="paste")
    is_elided = is_streaming = False
    stream_id = None
    chunked = _ids_of_chunks(parts)
    for part in parts:
        is_elided |= is_streaming and not part.evidence and bool(_LEFT_OUT_EVENTS.search(part.text))
        for piece in part.evidence:
            if not isinstance(piece, Value):
                yield _at(piece, part)
            elif piece.is_text:
                yield from _from_text(piece, part.source)
            elif piece.use in ("body", "history"):
                body = piece.value
                if text_at(body, "id") in chunked and (choice := dig(body, "choices", 0)) and "message" in choice:
                    body = body | {"choices": [choice | {"message": None, "delta": choice["message"]}]}
                if any(dig(choice, "delta") is not None for choice in list_at(body, "choices")):
                    stream_id = stream_id if is_streaming else body.get("id")  # People shorten or leave out the ids.
                    body = body | {"id": stream_id}
                ended = list(reader.take(body, part.source))
                yield from _marked(ended, is_elided or piece.is_elided)
                is_elided, is_streaming = not ended and (is_elided or piece.is_elided), not ended
    yield from _marked(list(reader.finish()), is_elided)


def _ids_of_chunks(parts: list[PastePart]) -> set[str]:
    """Find the ids that several unfinished messages share. LangChain prints a chunk like a message."""
    found = (
        piece.value for part in parts for piece in part.evidence if isinstance(piece, Value) and piece.use == "body"
    )
    unended = (
        body for body in found if dig(body, "choices", 0, "message") and not body["choices"][0].get("finish_reason")
    )
    counts = Counter(text_at(body, "id") for body in unended)
    return {id for id, count in counts.items() if id and count > 1}


def _at(item: Observed, part: PastePart) -> Observed:
    return item if part.kind == PartKind.LOG else item._replace(source=part.source)


def _marked(generations: list[Generation], is_elided: bool) -> Iterator[Generation]:
    for generation in generations:
        codes = {found.code for found in generation.input_warnings if found.severity != "note"}
        is_cut_short = "unfinished" in codes and not generation.client_error
        yield _mark_elided(generation._replace(input_warnings=())) if is_elided or is_cut_short else generation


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
        yield from _marked([Generation("", source, origin, reply=ServerReply(Message(text)))], shown.is_elided)
    else:
        yield from _marked([Generation("", source, origin, Text(text))], shown.is_elided)


def _text_of(generation: Generation) -> str:
    return generation.raw or (generation.reply and generation.reply.message.content) or ""


def _has_reporters_dots(generation: Generation) -> bool:
    """Whether the reporter put dots in place of text. Dots in a text that parses well are the model's."""
    calls = generation.reply.message.calls if generation.reply else ()
    texts = filter(is_elided, (_text_of(generation), *(call.arguments for call in calls)))
    return any(_DOTS_FOR_A_VALUE.search(text) or _is_faulty(text, is_call=bool(calls)) for text in texts)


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
    ours, theirs = ([call.name for call in calls] for calls in (_calls_in(before.raw), parsed.reply.message.calls))
    if not ours or ours != theirs:
        return None
    # People paste only the part that they mean.
    return _merge(before, parsed._replace(reply=parsed.reply._replace(fields_shown=("tool_calls", "arguments"))))


def _without_repeated_events(found: list[Observed]) -> list[Observed]:
    """A report tells of one failure in several ways. Keep the words nearest to its cause, and put them first."""
    attached = [event for item in found if isinstance(item, Generation) for event in item.events]
    loose = sorted((item for item in found if isinstance(item, ServerEvent)), key=lambda event: event.distance)
    topics = {event.topic for event in attached}
    is_explained = "parse_error" in topics or any(event.reached_client for event in attached)
    kept: list[Observed] = []
    for event in loose:
        is_general = event.is_vague and (event.topic == "error" or event.explanation)
        if event.topic not in topics and not (is_general and (is_explained or kept)):
            kept.append(event)
            topics.add(event.topic)
    return [*(item for item in found if isinstance(item, Generation)), *kept]
