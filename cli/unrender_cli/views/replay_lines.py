"""The machine outputs of `replay`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from unrender import Diagnostic, to_delta
from unrender.events import CallDropped, Finish
from unrender_cli.core.message_builder import with_reasoning_key
from unrender_cli.core.stdio import to_json, write, write_json
from unrender_cli.parsing.replay import Replay
from unrender_cli.views.json_lines import envelope

if TYPE_CHECKING:
    from unrender_cli.diffing.streams import StreamComparison


def write_trace(replay: Replay, other: "StreamComparison | None", *, received: bool, reasoning_key: str) -> None:
    sent = replay.generation.received
    for step, (chunk, held, events) in enumerate(replay.steps()):
        deltas: list[dict[str, Any]] = []
        line: dict[str, Any] = {"id": replay.generation.id, "chunk": chunk, "held": held, "deltas": deltas}
        for event in events:
            if delta := to_delta(event):
                deltas.append(with_reasoning_key(delta, reasoning_key))
            elif isinstance(event, CallDropped):
                line.setdefault("dropped", []).append(event.index)
            elif isinstance(event, Diagnostic):
                line.setdefault("diagnostics", []).append(event.to_dict())
            elif isinstance(event, Finish):
                line["finish_reason"] = event.reason
        if other:
            line["with"] = _other_step(other, step, reasoning_key)
        if received and chunk is None:
            line["received"] = sent and with_reasoning_key(sent.to_openai(), reasoning_key)
        write_json(line)


def _other_step(other: "StreamComparison", step: int, reasoning_key: str) -> dict[str, Any]:
    deltas = filter(None, map(to_delta, other.released[1][step]))
    fields: dict[str, Any] = {"deltas": [with_reasoning_key(delta, reasoning_key) for delta in deltas]}
    if step == other.diverges_at:
        fields["parts"] = True
    if step == len(other.released[1]) - 1:
        outcome = other.outcomes[1]
        fields |= {"parser": outcome.parser, "ran": outcome.names, "differences": list(map(asdict, other.differences))}
        fields |= {"failure": outcome.failure, "error": outcome.error} if outcome.failure else {}
    return fields


def write_sse(replay: Replay, *, eager: bool, reasoning_key: str) -> None:
    head = to_json(envelope("chat.completion.chunk", replay.generation, replay.format)).removesuffix(b"}")

    def send(delta: dict[str, Any], reason: bytes = b"null") -> None:
        write(b'data: %b,"choices":[{"index":0,"delta":%b,"finish_reason":%b}]}\n\n' % (head, to_json(delta), reason))

    for delta in replay.deltas(eager=eager):
        send(with_reasoning_key(delta, reasoning_key))
    send({}, to_json(replay.finish_reason))
    write(b"data: [DONE]\n\n")
