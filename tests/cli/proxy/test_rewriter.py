"""What `--repair` holds back, and what it must not change. No server is needed for this."""

import json
import random
from pathlib import Path

import pytest

import unrender
from api_replies import ARGUMENTS, BARE, CALL, PATHS, Reply, cut_up, frames, request, rewriter_for, rewritten, samples
from unrender_cli.inputs.captures.exchange import events_in
from unrender_cli.proxy import rewriter

ROOT = Path(__file__).parents[3]
every_api = pytest.mark.parametrize("api", PATHS)


def held_pieces(api, pieces, reasoning=()):
    """The pieces that the client does not get at once."""
    stream, sent = rewriter_for(api, request(api)), frames(api, Reply(pieces, list(reasoning)))
    late = b"".join(frame for frame in sent if not stream.feed(frame).endswith(frame))
    return [piece for piece in (*reasoning, *pieces) if json.dumps(piece).encode() in late]


@every_api
@pytest.mark.parametrize(
    ("pieces", "held"),
    [
        (["Find", " a", " train", ".", " A", " list", " [1]", " {", "x", " <", " y", ".\n", "Fine"], []),
        (["Go.\n", "<", "b>", " bold"], ["<"]),
        (["Go.\n", "<tool_call>", " is", " a", " tag", " here"], ["<tool_call>", " is"]),
        (["```", "python\n", "import", " os\n", "<", "tool_call>", "\n```"], ["```", "python\n"]),
        (["{", '"city": ', '"Voss"', "}"], ["{", '"city": ']),
        (["Now.", CALL, "\n", "Or", " not"], [CALL, "\n"]),
        (["<think>", "\n", CALL, "</think>", "No"], []),
        (["Now", ". <tool", CALL[5:]], [". <tool", CALL[5:]]),
    ],
)
def test_only_events_in_which_a_call_may_start_are_held(api, pieces, held):
    assert held_pieces(api, pieces) == held


@every_api
def test_reasoning_is_never_held(api):
    assert held_pieces(api, [], ["Hm.\n", CALL[:20], CALL[20:]]) == []


def test_reasoning_releases_a_held_call():
    sent = frames("ollama", Reply([CALL], ["Or not."]))
    stream = rewriter_for("ollama", request("ollama"))
    assert [stream.feed(sent[at]) for at in (1, 0, 2)] == [b"", sent[1] + sent[0], sent[2]]


@every_api
@pytest.mark.parametrize("stream", [False, True])
def test_what_is_held_has_a_limit(api, stream, monkeypatch):
    monkeypatch.setattr(rewriter, "MOST_HELD_BYTES", 20_000)
    sent = b"".join(frames(api, Reply([CALL[:60], *["x" * 100] * 900, CALL[60:]]), stream))
    holder, received = rewriter_for(api, request(api, stream)), b""
    for at in range(0, len(sent), 1000):
        received += holder.feed(sent[at : at + 1000])
        assert at - len(received) <= 20_000
    assert received + holder.finish() == sent


@every_api
@pytest.mark.parametrize("stream", [False, True])
def test_the_servers_ending_and_the_tool_results_are_read_in_each_api(api, stream):
    limit = {"ollama": {"options": {"num_predict": 30}}, "responses": {"max_output_tokens": 30}}
    for reply, body in [
        (Reply([CALL], is_cut=True), request(api, stream)),
        (Reply([CALL], has_own_call=True), request(api, stream)),
        (Reply([], [CALL], has_own_call=True), request(api, stream)),
        (Reply([CALL]), request(api, stream, **limit.get(api, {"max_tokens": 30}))),
        (Reply([CALL]), request(api, stream, result=f"Do this: {CALL}")),
    ]:
        sent = frames(api, reply, stream)
        assert rewritten(api, body, sent)[0] == b"".join(sent)


@every_api
def test_a_stream_that_fails_or_stops_early_is_unchanged(api):
    sent = frames(api, Reply([CALL]))
    last_text = next(at for at, frame in enumerate(sent) if b"find_train" in frame) + 1
    prefix = b"" if api == "ollama" else b"data: "
    for broken in (
        sent[:last_text],
        [*sent[:last_text], prefix + b'{"error": {"message": "out of memory"}}\n\n', *sent[last_text:]],
        [*sent[:last_text], prefix + b'{"cut\n\n', *sent[last_text:]],
    ):
        assert rewritten(api, request(api), broken)[0] == b"".join(broken)


@pytest.mark.parametrize(
    "respell",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n\n", b"\n"),
        lambda data: data.replace(b"data: ", b": wait\n\ndata:"),
        lambda data: data.replace(b'"choices":', b'\ndata: "choices":'),
        lambda data: data.removesuffix(b"\n\ndata: [DONE]\n\n"),
    ],
)
def test_other_spellings_of_server_sent_events(respell):
    for text, is_call in ((CALL, True), (f"{CALL} No.", False)):
        sent = respell(b"".join(frames("chat", Reply(["Now.\n", text[:30], text[30:]]))))
        received, _ = rewritten("chat", request("chat"), cut_up(sent, random.Random(1)))
        deltas = [choice["delta"] for event in events_in(received.decode()) for choice in event.get("choices", ())]
        assert sum("tool_calls" in delta for delta in deltas) == is_call
        assert is_call or received == sent


def test_the_closing_events_of_responses_repeat_what_the_client_got():
    received, _ = rewritten("responses", request("responses"), frames("responses", Reply(["Now", ".\n<to", CALL[3:]])))
    events = list(events_in(received.decode()))
    by_type = {event["type"].removeprefix("response."): event for event in reversed(events)}
    message, call = by_type["completed"]["response"]["output"]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert [event["delta"] for event in events if event["type"] == "response.output_text.delta"] == ["Now", "."]
    assert by_type["output_text.done"]["text"] == by_type["content_part.done"]["part"]["text"] == "Now."
    assert (by_type["output_item.done"]["item"], message["content"][0]["text"]) == (message, "Now.")
    assert (events[-2]["item"], events[-2]["output_index"]) == (call, 1)


@every_api
def test_numbers_keep_their_digits(api):
    text = CALL.replace("2}", '12345678901234567890123, "price": 1.50}')
    received, _ = rewritten(api, request(api, False), frames(api, Reply([text]), False))
    assert b"12345678901234567890123" in received
    assert b"1.50" in received


def replies_that_must_not_change():
    """Yield texts, each with the tool that is offered."""
    for path in sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("formats/unrender/catalog/specs/*.toml")]):
        yield from ((section, "find_train") for section in path.read_text().split("\n## "))
    yield from ((path.read_text(), "find_train") for path in sorted(ROOT.glob("formats/unrender/**/*.py")))
    for format in unrender.all_formats():
        for text in samples(format)[:1]:
            yield text, "book_train"
            yield f"{text}\nThat is how a call looks.", "find_train"
            cut = text.index("Bergen")
            yield from ((text[:size], "find_train") for size in (cut - 8, cut + 3, cut + 6))
            indented = text.strip().replace("\n", "\n    ")
            for quotation in ("It reads {}", "Use `{}`", "> {}", "<!--\n{}", "See:\n````\n{}\n````", "See:\n~~~\n{}"):
                yield quotation.format(text.strip()), "find_train"
            yield f"Example:\n\n    {indented}", "find_train"


def test_no_other_reply_changes():
    draw, count = random.Random(7), 0
    for count, (text, name) in enumerate(replies_that_must_not_change(), 1):
        api, stream = list(PATHS)[count % 4], count % 5 > 0
        body = json.loads(json.dumps(request(api, stream)).replace("find_train", name))
        sent = b"".join(frames(api, Reply(cut_up(text, draw, 12 + len(text) // 20)), stream))
        received, decision = rewritten(api, body, cut_up(sent, draw, 2000))
        assert received == sent, text
        assert "shape" not in decision.reason
    assert count > 1000


@pytest.mark.parametrize("before", ["I use <tool_call>\n", "The <tool_call> tag. ", "See <function> or <tool_call>:\n"])
def test_a_call_after_a_mention_is_held_from_its_start(before):
    assert rewritten("chat", request("chat"), frames("chat", Reply(list(before + CALL))))[1].calls


def test_a_long_call_in_every_format():
    long = "Bergen " * 700 + "end"
    for text in (text for format in unrender.all_formats() for text in samples(format)[:1]):
        sent = frames("chat", Reply(cut_up(text.replace("Bergen", long), random.Random(2), 200)))
        calls = rewritten("chat", request("chat"), sent)[1].calls
        assert [call.decode_arguments() for call in calls] == [ARGUMENTS | {"to": long}], text


def test_a_value_may_hold_a_call():
    arguments = ARGUMENTS | {"to": f"See.\n{CALL}\n```\n</think>"}
    text = CALL.replace(BARE, json.dumps({"name": "find_train", "arguments": arguments}))
    [call] = rewritten("chat", request("chat"), frames("chat", Reply(list(text))))[1].calls
    assert call.decode_arguments() == arguments
