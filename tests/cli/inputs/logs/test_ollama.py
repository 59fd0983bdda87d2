"""Ollama's log, in which no line names its request."""

import pytest


def codes(generation):
    return [diagnostic.code for diagnostic in generation.input_warnings]


def ollama(*messages):
    return "".join(f"time=2026-05-11T08:30:41Z level=TRACE source=routes.go:9 msg={each}\n" for each in messages)


START, PIECE = '"completion request" prompt=Late?', '"builtin parser input" parser=qwen3 content=time.'
END = '"builtin parser output" parser=qwen3 content=time. thinking="" toolCalls=[] done=true'
CALL_END = END.replace("[]", '"[{Function:{Index:0 Name:now Arguments:{}}}]"')


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([PIECE, END, START, PIECE, END], [["cut-log"], []]),
        ([PIECE, CALL_END], [["cut-log"]]),
        (["decoded string=time. from=[7]", PIECE, END], [["cut-log"]]),
        ([PIECE, END, PIECE, END], [["cut-log"], []]),
    ],
    ids=["the next has a start", "a call that the text lacks", "the new engine", "a log without its starts"],
)
def test_an_ollama_log_that_starts_in_mid_generation(messages, expected, read_input):
    assert [codes(generation) for generation in read_input(ollama(*messages))] == expected


@pytest.mark.parametrize(("duration", "is_mixed"), [("1m2.5s", True), ("900ms", False)])
def test_ollamas_durations_show_an_overlap_where_no_line_shows_a_start(duration, is_mixed, read_input):
    answer = f'[GIN] 2026/05/11 - 08:30:41 | 200 | {duration} | 127.0.0.1 | POST "/api/chat"\n'
    first = ollama(PIECE, END) + answer
    found = read_input(first + first.replace(":41Z", ":43Z"))
    assert ["interleaved-log" in codes(generation) for generation in found] == [is_mixed] * 2


@pytest.mark.parametrize(("parallel", "prompts"), [(1, ["Late?", "Early?"]), (2, [None, None])])
def test_ollama_requests_that_wait_their_turn_do_not_mix(parallel, prompts, read_input):
    loaded = f'"finished setting up" runner.parallel={parallel}'
    found = read_input(ollama(loaded, START, START.replace("Late", "Early"), PIECE, END, PIECE, END))
    assert [generation.request.prompt for generation in found] == prompts


def test_an_ollama_log_that_starts_in_its_only_generation(read_input):
    [generation] = read_input(ollama(PIECE, END, '"context for request finished"'))
    assert [(found.code, found.severity) for found in generation.input_warnings] == [("cut-log", "warning")]


def test_tools_that_the_template_writes_as_a_go_struct(run):
    prompt = '"completion request" prompt="{book_room Book a room {object <nil> <nil> [floor] {}}}"'
    answer = '[GIN] 2026/05/11 - 08:30:41 | 200 | 1s | 127.0.0.1 | POST "/api/chat"\n'
    [finding] = run("check", stdin=ollama(prompt) + answer).only["findings"]
    assert finding["side"] == "template" and "json .Function" in finding["next_step"]


def test_a_500_with_no_error_in_a_verbose_log_is_a_client_that_left(run):
    answer = '[GIN] 2026/05/11 - 08:30:41 | 500 | 9s | 127.0.0.1 | POST "/api/chat"\n'
    assert [each["kind"] for each in run("check", stdin=ollama(START) + answer).only["findings"]] == ["disconnect"]


EVENT = r'"qwen events parsed" events="[{raw:\n<function=now>\n</function>\n} {content:Done.}]" state=0 acc=""'


def test_an_excerpt_with_only_the_parsers_events_gives_the_call(read_input):
    [generation] = read_input(ollama(EVENT, '"qwen tool call parsing failed" error=EOF'))
    assert generation.raw == "<tool_call>\n<function=now>\n</function>\n</tool_call>Done."


def test_the_parsers_events_add_nothing_to_the_logged_pieces(read_input):
    [generation] = read_input(ollama(START, PIECE, EVENT, END))
    assert generation.raw == "time."


@pytest.mark.parametrize(("stop", "expected"), [("}}", "}}"), ("<|im_end|>", None)])
def test_a_stop_string_that_is_no_end_token_is_kept(stop, expected, read_input):
    [generation] = read_input(ollama(START, PIECE, f'"hit stop token" pending=[x] stop={stop}', END))
    assert generation.stop_string == expected
