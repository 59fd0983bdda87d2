"""A server's words give the same event wherever they stand."""

import json
from pathlib import Path
from typing import get_args

import pytest

from unrender_cli.checks.findings import Side
from unrender_cli.core.generation import Source, Topic
from unrender_cli.core.servers import Server
from unrender_cli.inputs import events
from unrender_cli.inputs.events.rows import best_match, rows_of

FOLDER = Path(events.__file__).parent
WRITERS = sorted(path.stem for path in FOLDER.glob("*.toml") if path.stem != "topics")
ROWS = [row for writer in WRITERS for row in rows_of(writer)]
KEYS = {
    *("topic", "text", "pattern", "keywords", "part", "format", "starts_line", "is_wrapper", "finding"),
    *("cause", "side", "other_sides", "next_step", "example", "source"),
}


def event_in(words, server=None):
    return events.find_event(words, Source("log", 1), Server(server))


def test_the_table_has_every_topic():
    assert sorted(events.topic_table()) == sorted(get_args(Topic))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row.writer}: {row.keywords[0]}")
def test_a_row_is_complete_and_reads_its_example(row):
    keys = row.keys
    assert keys.keys() <= KEYS and keys["source"] and keys["topic"] in events.topic_table()
    assert ("part" in keys) == any("(?P<generated>" in each or "(?P<quoted>" in each for each in row.sources)
    assert min(map(len, row.keywords)) >= 5, "so short a keyword would fit too many texts"
    if "cause" in keys:
        assert {keys["side"], *keys.get("other_sides", ())} <= set(get_args(Side))
        assert not keys["cause"].endswith(".") and keys.get("next_step", ".").rstrip("`").endswith((".", "}", "]"))
    if "cause" in keys or "example" in keys:
        assert best_match(keys["example"], None)[0] is row


@pytest.mark.parametrize(
    "words",
    [
        "error parsing tool call: raw='{\"floor\": 3]', err=invalid character ']' after object key:value pair",
        "Failed to parse input at pos 12: <tool_call>\n<function=book_room",
        "request (900 tokens) exceeds the available context size (512 tokens)",
    ],
)
def test_an_error_gets_one_verdict_as_a_line_a_body_and_a_saved_record(words, run):
    body = json.dumps({"error": words})
    record = run("parse", "-o", "record", stdin=body).out
    reports = [run("check", stdin=given).only for given in (f"Error: {words}", body, record)]
    verdicts = [[(each["kind"], each["side"], each["summary"]) for each in report["findings"]] for report in reports]
    assert verdicts[0] and verdicts[0] == verdicts[1] == verdicts[2]


@pytest.mark.parametrize(
    ("message", "topic", "server", "prompt", "context"),
    [
        (
            "request (900 tokens) exceeds the available context size (512 tokens)",
            "context_overflow",
            "llamacpp",
            900,
            512,
        ),
        (
            "the request exceeds the available context size. try increasing it",
            "context_overflow",
            "llamacpp",
            None,
            None,
        ),
        ("input truncated, n_ctx = 256, n_keep = 0, n_left = 256", "prompt_truncated", "llamacpp", None, 256),
        ('msg="truncating input prompt" limit=256 prompt=700 keep=4 new=256', "prompt_truncated", "ollama", 700, 256),
        ("library/tiny:latest does not support tools", "no_tool_support", "ollama", None, None),
        ("llama runner process has terminated: error loading model: bad", "load_failed", "llamacpp", None, None),
        ("llama runner process has terminated: signal: killed", "crash", "ollama", None, None),
        (
            "This model's maximum context length is 64 tokens. However, your prompt contains at least 65 input tokens",
            *("context_overflow", "vllm", 65, 64),
        ),
        (
            "This model's maximum context length is 64 tokens. However, you requested 90 tokens (70 in the messages",
            *("context_overflow", "vllm", 70, 64),
        ),
        (
            "Input length (70 tokens) exceeds the maximum allowed length (64 tokens). This model's maximum context "
            "length is 64 tokens on this server.",
            *("context_overflow", "sglang", 70, 64),
        ),
        (
            "The input (70 tokens) is longer than the model's context length (64 tokens). Truncating the input.",
            *("prompt_truncated", "sglang", 70, 64),
        ),
        (
            "Trying to keep the first 70 tokens when context the overflows. However, the model is loaded with context "
            "length of only 64 tokens",
            *("context_overflow", "lmstudio", 70, 64),
        ),
        ("run.sh: line 3:   77 Segmentation fault      (core dumped) llama-server", "crash", None, None, None),
        ("Killed", "crash", None, None, None),
    ],
)
def test_a_message_gives_its_topic_and_figures(message, topic, server, prompt, context):
    event = event_in(message)
    assert (event.topic, event.server.name, event.prompt_tokens, event.context_size) == (topic, server, prompt, context)


@pytest.mark.parametrize("text", ["{'a': 1", "CUDA error: it's\n', err=", "x" * 9000])
@pytest.mark.parametrize(
    ("message", "part"),
    [
        ("error parsing tool call: raw='%s', err=unexpected end", "arguments"),
        ("Failed to parse JSON part: %s, JSON parse error: no", "call"),
        ("Failed to parse input at pos 3: %s", "rest"),
        ("unparsed peg-native output: %s", "rest"),
        ("Failed to generate a tool call (omitted):  Failed to parse tool call: no. \nModel Output:  %s", "whole"),
    ],
)
def test_quoted_text_is_recovered_whole(message, part, text):
    event = event_in(message % text)
    assert (event.topic, event.quoted.text, event.quoted.part) == ("parse_error", text, part)


def test_a_call_that_ollama_logs_is_unquoted():
    event = event_in(r'msg="lfm2 tool call parsing failed" error="no \"x\"" content="f(a=\"1\"\n"', "ollama")
    assert (event.quoted.format, event.quoted.text) == ("lfm2", 'f(a="1"\n')


@pytest.mark.parametrize("message", ["KV cache pool is full. Retract requests.", "Killed time by reading", ""])
def test_other_words_are_no_event(message):
    assert event_in(message) is None


def test_a_named_server_has_only_its_own_texts_and_its_engines():
    assert event_in("error loading model: bad", "ollama").topic == "load_failed"
    assert event_in("error loading model: bad", "vllm") is None
