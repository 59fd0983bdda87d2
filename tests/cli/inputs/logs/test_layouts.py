"""A log gives the same generations however it was copied, and says so where it cannot."""

import json
import re

import pytest

from cli.generations import server_message
from unrender_cli.core.generation import Generation, InputProblem
from unrender_cli.inputs import blocks
from unrender_cli.inputs.logs import thinning

LOGS = ["logs/llamacpp.log", "logs/llamacpp-router.log", "logs/ollama.log", "logs/vllm.log", "logs/sglang.log"]


def texts(items):
    return [(item.raw, server_message(item)) for item in items if isinstance(item, Generation)]


def each_line(change, text):
    return "".join(change(line, number) + "\n" for number, line in enumerate(text.split("\n")[:-1], 1))


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize("width", [80, 93])
def test_lines_that_a_terminal_wrapped_are_joined(name, width, sample, read_input):
    wrapped = each_line(lambda line, _: "\n".join(re.findall(f".{{1,{width}}}", line)), sample(name))
    note, *items = read_input(wrapped)
    assert f"wrapped this log at {width} columns" in note.message
    assert texts(items) == texts(read_input(sample(name)))


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize("layout", ["{1}:{0}", "{1:6}\t{0}", "old/server.log:{1}:{0}", "2026-05-11 08:30:41 {0}"])
def test_prefixes_of_grep_cat_and_docker_desktop(name, layout, sample, read_input):
    assert texts(read_input(each_line(layout.format, sample(name)))) == texts(read_input(sample(name)))


@pytest.mark.parametrize("name", [*LOGS, "logs/lmstudio-server.log", "logs/ovms.log"])
@pytest.mark.parametrize("ends", [("\n", "\r\n"), ("\r\n", "\n")])
def test_line_ends_may_change_in_mid_file(name, ends, sample, read_input):
    joined = "".join(sample(name).replace("\n", end) for end in ends)
    assert texts(read_input(joined)) == texts(read_input(sample(name) * 2))


def test_a_line_that_is_cut_is_named(read_input):
    [note, _] = read_input("INFO 05-11 08:30:41 [logger.py:71] Generated response cmpl-a: output: 'The 9:15 is\n")
    assert isinstance(note, InputProblem)
    assert "cut short" in note.message


def verbose_log(wrap):
    chunk = json.dumps({"choices": [{"finish_reason": None}], "model": "rail"}, separators=(",", ":"))
    records = []
    for task in range(40):
        for count, piece in enumerate(["que    start_loop: ", "}\n\n", "\n", "é", ""], 1):
            slot = f"slot process_toke: id  0 | task {task} |"
            records += ["que    start_loop: update slots", "set_embeddings: value = 0"] * 3
            records += [f"Grammar still awaiting trigger after token 7 (`{piece}`)"] + [f"{slot} stopped by EOS"] * (
                not piece
            )
            records += [f"{slot} n_gen = {count}, n_remaining = -1, next token:     7 '{piece}'"]
            records += [f"srv    operator(): http: streamed chunk: data: {chunk}\n\n"]
    return each_line(lambda line, _: wrap(line), "".join(f"0.01.002.003 D {record}\n" for record in records))


@pytest.mark.parametrize(
    "wrap",
    [
        str,
        "[51234] {}".format,
        lambda line: re.sub(r"^(0\S+) ", "\x1b[34m\\1\x1b[0m \x1b[33m", line),
        lambda line: json.dumps({"log": f"{line}\n", "stream": "stderr"}, separators=(",", ":")),
    ],
    ids=["bare", "router", "coloured", "docker"],
)
def test_dropping_the_decoding_loops_lines_changes_nothing(wrap, read_input, monkeypatch):
    monkeypatch.setattr(blocks, "READ_SIZE", 5003)
    whole = read_input(verbose_log(wrap))
    monkeypatch.setattr(thinning, "_WORTHWHILE", 0)
    assert read_input(verbose_log(wrap)) == whole
    assert [generation.raw for generation in whole] == ["que    start_loop: }\n\n\né"] * 40
