"""The parser's events, and what a stream costs. Costs are counted, never timed."""

import sys
import tracemalloc

import pytest

import unrender
from library.judge import TOOLS, calls, codes, parts, stream, write
from unrender import Arguments, CallDropped, CallEnd, CallStart, Content, Diagnostic, Finish, Reasoning
from unrender.build import IS_COMPILED
from unrender.engine.scan.scanner import Scanner

SHAPES = ["hermes", "mistral", "qwen3_coder", "lfm2", "openai", "gemma4"]
START, END = "<|tool_call_start|>", "<|tool_call_end|>"
CODE = 'if (a[0], "b") == (\'c\', "\\n"):\n    print(f"{x})]", end=\'\\\\\')\n'


def pieces(text, size=4):
    return [text[start : start + size] for start in range(0, len(text), size)]


def test_the_events_of_each_chunk():
    parser = unrender.Parser("hermes", seed="s")
    assert parser.feed("<think>Hm") == [Reasoning("Hm")]
    assert parser.feed("</think>So <") == [Content("So ")]
    assert parser.held == 1
    assert parser.feed("b><tool_") == [Content("<b>")]
    assert parser.feed('call>{"name": "get_') == []
    assert parser.feed('time", ') == [CallStart(0, "get_time", unrender.call_id("hermes", "s", 0))]
    assert parser.feed('"arguments": {}}') == [Arguments(0, "{}"), CallEnd(0)]
    assert parser.feed("</tool_call>") == []
    assert parser.finish() == [Finish("tool_calls")]


@pytest.mark.parametrize("format", SHAPES)
def test_a_call_that_has_begun_is_dropped_when_the_text_ends(format):
    raw = write(format, ("find_train", {"to": "Bergen"}))
    parser = unrender.Parser(format)
    assert CallStart in map(type, parser.feed(raw[: raw.index("gen")]))
    last = [event for event in parser.finish() if type(event) not in (Arguments, Diagnostic)]
    assert last == [CallDropped(0), Finish("length")]


@pytest.mark.parametrize("format", SHAPES)
def test_a_finished_parser_refuses_more(format):
    parser = unrender.Parser(format)
    parser.feed(write(format, content="So"))
    parser.finish()
    with pytest.raises(unrender.UnrenderError, match="finished"):
        parser.feed("more")


@pytest.mark.parametrize(
    ("chunks", "content", "expected"),
    [
        ([f"One moment.{START}[get_", f"time()]{END}"], "One moment.", [("get_time", {})]),
        (
            [f"{START}[fi", "nd_train(to='Voss'), get_t", f"ime()]{END}"],
            None,
            [("find_train", {"to": "Voss"}), ("get_time", {})],
        ),
        (pieces(f"{START}[send_note(text={CODE * 50!r})]{END}"), None, [("send_note", {"text": CODE * 50})]),
        (["[get_time", "()]I", " am on it."], "I am on it.", [("get_time", {})]),
        (["", START, "", "[get_time()]", "", END, ""], None, [("get_time", {})]),
    ],
    ids=["content-in-the-chunk-of-the-marker", "chunk-spans-two-calls", "code", "markers-stripped", "empty-chunks"],
)
def test_chunks_that_trip_other_parsers(chunks, content, expected):
    assert parts(stream(chunks, "lfm2", tools=TOOLS)) == (None, content, expected)


def test_a_list_cut_by_the_token_limit_keeps_its_whole_calls():
    result = stream([f"{START}[get_time(), ", "find_train(seats=2"], "lfm2", "length")
    assert (calls(result), codes(result), result.finish_reason) == ([("get_time", {})], ["cut-off-call"], "length")


@pytest.mark.parametrize("format", SHAPES)
@pytest.mark.parametrize("field", ["content", "reasoning"])
def test_memory_does_not_grow_with_a_stream_of_text(format, field):
    parser = unrender.Parser(format)
    parser.feed(write(format, **{field: "So.HERE"}).partition("HERE")[0])
    chunks = pieces("Trains run daily, a < b and [c].\n\n" * 3, 50)

    def held_after(rounds):
        for chunk in chunks * rounds:
            parser.feed(chunk)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before, after = held_after(10), held_after(400)
    finally:
        tracemalloc.stop()
    assert after - before < 4000  # A tenth of what was fed.


def work(monkeypatch, chunks, format):
    """How many characters the readers were shown, and how many functions were called."""
    counts = [0, 0]
    release = Scanner.release

    def counting_release(scanner):
        counts[0] += len(scanner.text)
        return release(scanner)

    def count_call(*_):
        counts[1] += 1

    with monkeypatch.context() as patch:
        patch.setattr(Scanner, "release", counting_release)
        sys.setprofile(count_call)
        try:
            stream(chunks, format, tools=TOOLS)
        finally:
            sys.setprofile(None)
    return counts


GROWING = {
    "content": lambda format, size: write(format, content="a < b [c]\n" * size),
    "string": lambda format, size: write(format, ("send_note", {"text": 'a < "b"\n' * size})),
    "list": lambda format, size: write(format, ("send_note", {"cc": ["ops"] * size})),
    "calls": lambda format, size: write(format, *[("get_time", {})] * (size // 8)),
    "whitespace": lambda format, size: write(format, ("get_time", {})) + " \n" * 8 * size,
    "near-misses": lambda format, size: "So" + write(format, ("get_time", {}))[:9] * size,
}


@pytest.mark.skipif(IS_COMPILED, reason="compiled calls can be neither replaced nor counted")
@pytest.mark.parametrize("format", SHAPES)
@pytest.mark.parametrize("kind", GROWING)
def test_no_prefix_is_read_again(monkeypatch, format, kind):
    stream([GROWING[kind](format, 8)], format)  # Compiles the patterns.
    small, large = (work(monkeypatch, pieces(GROWING[kind](format, size)), format) for size in (120, 480))
    assert small[0] > 0
    assert large[0] < 6 * small[0]  # Reading each prefix again would cost 16 times as much.
    assert large[1] < 6 * small[1]


@pytest.mark.parametrize(
    ("format", "raw"),
    [
        ("seed_oss", "<seed:tool_call><function=send_note><parameter=cc>}\n</parameter></function></seed:tool_call>"),
        ("hermes", '<tool_call>{"name":"send_note.","arguments":{'),
    ],
)
def test_chunks_do_not_move_a_diagnostic(format, raw):
    assert stream(raw, format, tools=TOOLS) == stream([raw], format, tools=TOOLS)
