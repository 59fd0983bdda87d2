"""The rewriters of `proxy --repair`, on any bytes and on any text. Only a call that was offered may change a reply."""

import json
import random
from contextlib import suppress

import unrender
from api_replies import CALL, PATHS, Reply, cut_up, frames, request, rewritten, samples
from unrender.message import Message
from unrender_cli.core.generation import Source
from unrender_cli.inputs.captures.exchange import Ending, events_in, read_exchange

QUOTATIONS = ("```\n{}\n```\n", "> {}\n\n", "<!-- {} -->\n", "<think>{}</think>", "It is `{}`. ", "- a.\n    {}\n")


def seeds():
    for api in PATHS:
        for stream in (False, True):
            yield b"".join(frames(api, Reply(["Now.\n" + CALL[:9], CALL[9:]], ["Hm."]), stream))
    yield from (text.encode() for format in unrender.all_formats() for text in samples(format))
    yield from ((quotation.format(CALL) + CALL).encode() for quotation in QUOTATIONS)


def calls_of(decision):
    return [call[:2] for call in decision.calls]


def received_by_client(data):
    events = events_in(data.decode(errors="surrogateescape"))
    generations = read_exchange({}, events, "proxy", Source("-", 1), Ending(), ())
    return generations[-1].received or Message()


def run_on_bytes(data, api, draw):
    for stream in (False, True):
        received, decision = rewritten(api, request(api, stream), [data])
        assert decision.calls or received == data
        assert calls_of(decision) == calls_of(rewritten(api, request(api, stream), cut_up(data, draw, 90))[1])


def run_on_text(text, api, draw):
    decisions = []
    for stream in (False, True):
        sent = frames(api, Reply(cut_up(text, draw)), stream)
        received, decision = rewritten(api, request(api, stream), sent)
        decisions.append(calls_of(decision))
        assert "shape" not in decision.reason
        if not decision.calls:
            assert received == b"".join(sent)
            continue
        message = received_by_client(received)
        assert text[: decision.start].rstrip() == (message.content or "").rstrip()
        assert [call.name for call in message.calls] == ["find_train"] * len(decision.calls)
        with suppress(ValueError):  # A number may have more digits than `json` reads.
            assert all("to" in json.loads(call.arguments) for call in message.calls)
    assert decisions[0] == decisions[1]


def run(data):
    draw, api = random.Random(len(data)), list(PATHS)[len(data) % len(PATHS)]
    signs = {"chat": b"choices", "responses": b"output", "messages": b"stop_reason", "ollama": b'"done"'}
    if apis := [name for name, sign in signs.items() if sign in data]:
        for name in apis:
            run_on_bytes(data, name, draw)
    else:
        run_on_text(data.decode(errors="replace"), api, draw)
