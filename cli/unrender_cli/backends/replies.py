"""Reads a server's reply as a client does, and finds the flaws in it that the message does not show."""

from collections.abc import Iterable, Iterator, Sequence

from unrender.comparison import Difference, Kind
from unrender_cli.backends.adapters.base import delta_of
from unrender_cli.backends.requests import Api
from unrender_cli.core.generation import Generation, Source
from unrender_cli.core.lookup import Object, dig, list_at, text_at


def deltas_of(api: Api, events: Sequence[Object]) -> tuple[list[Object], str | None]:
    """Convert a response body, or the events of a stream, to chat deltas. Also return any error among them."""
    if api is Api.CHAT:
        return [delta_of(choice) for event in events for choice in list_at(event, "choices")], None
    from unrender_cli.inputs.api_shapes import api_of
    from unrender_cli.inputs.captures.bodies import Reader

    reader, generations = Reader(), list[Generation]()
    for event in filter(api_of, events):
        if len(events) > 1 and dig(event, "response", "output"):  # Judge the deltas, and not their last summary.
            event = event | {"response": event["response"] | {"output": []}}
        generations += reader.take(event, Source("", 1))
    generations += reader.finish()
    messages = [generation.received.to_openai() for generation in generations if generation.received]
    errors = (generation.client_error.words for generation in generations if generation.client_error)
    return [delta_of({"message": message}) for message in messages], next(errors, None)


def flaws_in(deltas: Sequence[Object]) -> tuple[Difference, ...]:
    """Check each call's `index` and `id`, and the finish reason. The left side of a flaw is what clients need."""
    parts = [call for delta in deltas for call in list_at(delta, "tool_calls")]
    finish = next((delta["finish_reason"] for delta in reversed(deltas) if "finish_reason" in delta), None)
    flaws = [*_index_flaws(parts), *_id_flaws(part for part in parts if "index" in part)]
    if finish in ("stop", "tool_calls") and (expected := "tool_calls" if parts else "stop") != finish:
        flaws.append(Difference(Kind.BAD_FINISH, "finish_reason", expected, finish))
    return tuple(flaws)


def _index_flaws(parts: list[Object]) -> Iterator[Difference]:
    """Clients use the index as the place in a list. Ollama's own API has the index inside `function`."""
    indexes = [part.get("index", dig(part, "function", "index")) for part in parts]
    starts: list[int] = []  # The index of each delta that starts a call: it has a new index, or a name and a new id.
    seen: set[object] = set()
    for index, part in zip(indexes, parts, strict=True):
        has_new_id = text_at(part, "function", "name") and text_at(part, "id") and part["id"] not in seen
        if index not in seen or has_new_id or "index" not in part:
            starts.append(index)
        seen |= {index, text_at(part, "id")}
    if None in indexes:
        yield Difference(Kind.BAD_INDEX, "tool_calls[].index", "an index in each delta", None)
    elif starts != (expected := list(range(len(starts)))):
        yield Difference(Kind.BAD_INDEX, "tool_calls[].index", str(expected), str(starts))


def _id_flaws(parts: Iterable[Object]) -> Iterator[Difference]:
    """The ids are random, so a flaw describes them and does not quote them."""
    ids: dict[int, set[str]] = {}
    for part in parts:
        ids.setdefault(part["index"], set()).update(filter(None, [text_at(part, "id")]))
    if not all(ids.values()):
        yield Difference(Kind.BAD_ID, "tool_calls[].id", "an id for each call", None)
    elif any(len(each) > 1 for each in ids.values()):
        yield Difference(Kind.BAD_ID, "tool_calls[].id", "one id for each index", "several ids")
    elif len(set().union(*ids.values())) < len(ids):
        yield Difference(Kind.BAD_ID, "tool_calls[].id", "a different id for each call", "the same id twice")
