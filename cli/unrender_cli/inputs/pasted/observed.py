"""The generations and incidents in the parts of a paste."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import unrender
from unrender.text.json_text import canonical
from unrender_cli.core.generation import Generation, Incident, Source
from unrender_cli.core.lookup import dig, list_at, text_at
from unrender_cli.inputs.captures import bodies
from unrender_cli.inputs.kinds import is_transcript, load
from unrender_cli.inputs.pasted.finds import Pick
from unrender_cli.inputs.pasted.marked import is_elided
from unrender_cli.inputs.pasted.parts import Part

_LEFT_OUT_EVENTS = re.compile(r"(?i)\.\.\.|…|omitted|snip|truncated|\bmore\b")
_DOTS_FOR_A_VALUE = re.compile(r"""[:>]\s*+"?(?:\.\.\.|…)"?\s*+[,}<]""")


def observed_in(parts: list[Part], *, came_as_text: bool) -> list[Generation | Incident]:
    """What two blocks both show is given once. `came_as_text` says that a bare text is what the client got."""
    found: list[Generation | Incident] = []
    by_text: dict[str, tuple[int, Generation]] = {}
    for number, (_, run) in enumerate(groupby(parts, lambda part: (part.span.line, part.role))):
        for item in _read(list(run)):
            if isinstance(item, Generation) and (text := "".join(_text_of(item).split())):
                earlier = by_text.get(text) or _quoted_by(item, text, by_text)
                is_repeat = earlier and earlier[0] == number and _sort_of(earlier[1]) == _sort_of(item)
                if earlier and not is_repeat and _merge(earlier[1], item):
                    continue
                by_text[text] = number, item
            elif isinstance(item, Generation) and found and _is_parse_of(found[-1], item):
                continue
            found.append(item)
    found = found if came_as_text else _without_parsed_forms(found)
    generations = [item for item in found if isinstance(item, Generation)]
    for generation in generations:
        if generation.kind == "paste":
            _notice_dots(generation)
            if (
                came_as_text
                and generation.finish is None
                and not (generation.server_message or generation.server_notes)
            ):
                generation.raw, generation.server_message = None, {"role": "assistant", "content": generation.raw}
    error = next((item for item in found if isinstance(item, Incident) and item.topic == "parse_error"), None)
    if error and len(generations) == 1 and _text_of(generations[0]):  # Then that is what the parser failed on.
        generations[0].server_notes.setdefault(error.topic, error.quote)
    return _without_echoes(found, generations)


def _without_parsed_forms(found: list[Generation | Incident]) -> list[Generation | Incident]:
    """A report may show a raw call, and then the same call as bare JSON to say what it means. That is one reply."""
    texts = {id(item): item.raw for item in found if isinstance(item, Generation) and item.raw and not item.finish}
    bare = {key for key, raw in texts.items() if re.match(r"[\s\[]*+\{", raw)}
    if not bare or len(bare) == len(texts):
        return found
    calls = {key: _calls_in(raw) for key, raw in texts.items()}
    marked = {call for key in texts.keys() - bare for call in calls[key]}
    return [item for item in found if not (id(item) in bare and calls[id(item)] and calls[id(item)] <= marked)]


def _calls_in(text: str) -> set[tuple[str, str]]:
    functions = (call["function"] for call in unrender.parse(text).message.get("tool_calls", ()))
    return {(function["name"], canonical(function["arguments"])) for function in functions}


def _sort_of(generation: Generation) -> tuple[bool, bool]:
    return generation.raw is None, "parse_error" in generation.server_notes


def _read(parts: list[Part]) -> Iterator[Generation | Incident]:
    """Parts in a row may be the events of one stream."""
    reader = bodies.Reader(kind="paste")
    is_elided = is_streaming = False
    stream_id = None
    chunked = _ids_of_chunks(parts)
    for part in parts:
        is_elided |= is_streaming and not part.holds and bool(_LEFT_OUT_EVENTS.search(part.text))
        for held in part.holds:
            if not isinstance(held, Pick):
                yield _at(held, part)
            elif held.is_text:
                yield from _from_text(held, part.source)
            elif held.use in ("body", "history"):
                body = held.value
                if text_at(body, "id") in chunked and (choice := dig(body, "choices", 0)) and "message" in choice:
                    body = body | {"choices": [choice | {"message": None, "delta": choice["message"]}]}
                if any(dig(choice, "delta") is not None for choice in list_at(body, "choices")):
                    stream_id = stream_id if is_streaming else body.get("id")  # People shorten or leave out the ids.
                    body = body | {"id": stream_id}
                ended = list(reader.take(body, part.source))
                yield from _marked(ended, is_elided or held.is_elided)
                is_elided, is_streaming = not ended and (is_elided or held.is_elided), not ended
    yield from _marked(list(reader.finish()), is_elided)


def _ids_of_chunks(parts: list[Part]) -> set[str]:
    """LangChain prints a chunk just as it does a message. Only their one id shows that they belong together."""
    found = (held.value for part in parts for held in part.holds if isinstance(held, Pick) and held.use == "body")
    unended = (
        body for body in found if dig(body, "choices", 0, "message") and not body["choices"][0].get("finish_reason")
    )
    counts = Counter(text_at(body, "id") for body in unended)
    return {id for id, count in counts.items() if id and count > 1}


def _at(item: Generation | Incident, part: Part) -> Generation | Incident:
    return item if part.what == "a log" else replace(item, source=part.source)


def _marked(generations: list[Generation], is_elided: bool) -> list[Generation]:
    for generation in generations:
        doubts = {found.code for found in generation.diagnostics if found.severity != "note"}
        if is_elided or ("unfinished" in doubts and "error" not in generation.server_notes):
            generation.diagnostics = []
            _mark_elided(generation)
    return generations


def _mark_elided(generation: Generation) -> None:
    if all(found.code != "elided" for found in generation.diagnostics):
        generation.doubt("elided", "whoever pasted this reply left out a part of it")


def _from_text(pick: Pick, source: Source) -> list[Generation]:
    text = str(pick.value)
    if is_transcript(text):  # A prompt, and maybe the reply after it.
        turns = list(load("transcript").read(text, source, is_one_line=True))
        return [replace(turn, kind="paste", follows=None) for turn in turns[-1:] if isinstance(turn, Generation)]
    generation = Generation("", source, text, "paste")
    if pick.use == "content":
        generation.raw, generation.server_message = None, {"role": "assistant", "content": text}
    return _marked([generation], pick.is_elided)


def _text_of(generation: Generation) -> str:
    return generation.raw or (generation.server_message or {}).get("content") or ""


def _notice_dots(generation: Generation) -> None:
    """Dots in a text that parses well are the model's own, unless they are all of a value."""
    calls = list_at(generation.server_message, "tool_calls")
    for text in (_text_of(generation), *(call["function"]["arguments"] for call in calls)):
        if is_elided(text) and (_DOTS_FOR_A_VALUE.search(text) or _is_faulty(text, is_call=bool(calls))):
            _mark_elided(generation)


def _is_faulty(text: str, *, is_call: bool) -> bool:
    if is_call and text.lstrip().startswith("{"):
        return not text.rstrip().endswith("}") or bool(re.search(r"[{,]\s*+(?:\.\.\.|…)", text))
    faults = {found.code for found in unrender.parse(text).diagnostics if found.severity != "note"}
    return bool(faults - {"missing-markers"})


def _quoted_by(
    generation: Generation, text: str, by_text: dict[str, tuple[int, Generation]]
) -> tuple[int, Generation] | None:
    """An error quotes only a part of the text that stands just before it."""
    last = next(reversed(by_text), None)
    return by_text[last] if last and "parse_error" in generation.server_notes and text in last else None


def _merge(kept: Generation, other: Generation) -> bool:
    """Add what `other` shows to `kept`, unless they are two replies."""
    if kept.server_message and other.server_message and kept.server_message != other.server_message:
        return False
    if kept.raw is None and other.raw is not None and "parse_error" not in other.server_notes:
        kept.raw = other.raw
    kept.server_notes = other.server_notes | kept.server_notes
    for name in ("server_message", "finish", "format_hint", "tools", "prompt"):
        setattr(kept, name, getattr(kept, name) or getattr(other, name))
    kept.server = kept.server if kept.server.name else other.server
    return True


def _is_parse_of(before: Generation | Incident, parsed: Generation) -> bool:
    """A report shows the raw text, and then the calls that the server made of it. If so, they are merged."""
    if not (isinstance(before, Generation) and before.raw and not before.server_message) or parsed.diagnostics:
        return False
    messages = unrender.parse(before.raw).message, parsed.server_message
    ours, theirs = ([dig(call, "function", "name") for call in list_at(each, "tool_calls")] for each in messages)
    if not ours or ours != theirs:
        return False
    # People paste only the part that they mean.
    before.server_fields = ("tool_calls", "arguments")
    return _merge(before, parsed)


def _without_echoes(found: list[Generation | Incident], generations: list[Generation]) -> list[Generation | Incident]:
    """A traceback tells of one failure in several ways, and the most exact is kept."""
    topics = {topic for generation in generations for topic in generation.server_notes}
    is_explained = "parse_error" in topics or any(
        isinstance(item, Incident) and item.topic != "error" for item in found
    )
    topics |= {"error"} if is_explained else set()
    kept: list[Generation | Incident] = []
    for item in found:
        if isinstance(item, Generation) or item.topic not in topics:
            kept.append(item)
            topics |= {item.topic} if isinstance(item, Incident) else set()
    return kept
