"""Live input, and input that is too much or no text."""

import gzip
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cli.generations import server_message
from unrender_cli.core.generation import InputProblem
from unrender_cli.inputs import blocks, read


@pytest.mark.parametrize(
    ("name", "last_line_of_first"),
    [
        ("logs/llamacpp.log", "log_server_r: response"),
        ("logs/ollama.log", "done=true"),
        ("logs/vllm.log", "(streaming complete): "),
        ("logs/vllm-rust.log", '"complete"'),
        ("logs/sglang.log", "Finish"),
        ("logs/ovms.log", "unary response"),
        ("logs/lmstudio.log", "</tool_call>\n\n"),
        ("inputs/records.jsonl", "r1"),
        ("inputs/chat-stream.sse", '"finish_reason":"tool_calls"'),
    ],
)
def test_a_result_comes_before_the_next_request_is_written(name, last_line_of_first, sample, monkeypatch):
    text = sample(name)
    end = text.index("\n", text.index(last_line_of_first) + len(last_line_of_first)) + 1
    outlet, inlet = os.pipe()
    with open(outlet) as stdin, ThreadPoolExecutor() as pool, open(inlet, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        first = pool.submit(next, read([]))
        for line in text[:end].encode(errors="surrogateescape").splitlines(keepends=True):
            pipe.write(line)
        generation = first.result(timeout=30)
    assert "find_train" in str(generation.raw or server_message(generation))
    assert not generation.input_warnings


def test_requests_that_never_end_are_not_all_kept(tmp_path):
    line = "slot process_toke: id  0 | task {} | n_gen = 1, n_remaining = -1, next token:    70 'a'\n"
    path = tmp_path / "log"
    path.write_text("".join(map(line.format, range(20_000))))
    sizes = []
    items = read([str(path)], on_bytes=sizes.append)
    assert [diagnostic.code for diagnostic in next(items).input_warnings] == ["unfinished"]
    assert sum(sizes) < path.stat().st_size / 2
    assert sum(1 for _ in items) == 19_999


def test_a_stream_that_never_ends_is_not_all_kept(read_input):
    event = f'data: {{"id": "a", "choices": [{{"delta": {{"content": "{"x" * 50_000}"}}}}]}}\n\n'
    sizes = [len(server_message(generation)["content"]) for generation in read_input(event * 600)]
    assert len(sizes) > 1 and sum(sizes) == 600 * 50_000


@pytest.mark.parametrize("mebibytes", [2, 65])
def test_a_record_of_many_lines_is_read_up_to_the_limit(mebibytes, read_input):
    head = "[2026-05-11 08:30:41.507][9][llm_calculator][trace][servable.cpp:12] Raw model output: "
    text = ("🚆" + "x" * 1019 + "\n") * 1024 * mebibytes + "End"
    long, short = read_input(f"{head}{text}\n{head}Hi\n")
    assert long.raw == text if mebibytes < 64 else long.message == "this record is over the limit of 64 MiB"
    assert (long.source.line, short.raw, short.source.line) == (1, "Hi", 1024 * mebibytes + 2)


@pytest.mark.parametrize("text", ['"""a""" """b"""', "'''a''' 'b' '''c'''", '"' * 12])
def test_several_literals_are_no_snippet(text, read_input):
    assert [generation.raw for generation in read_input(text)] == [text]


@pytest.mark.parametrize(
    "line",
    ["[2026-05-11 08:30:4LONG] Finish: obj=\n", "timestamp: 1\ntype: llm.prediction.output\nLONG\noutput:\nHi\n"],
    ids=["sglang", "lmstudio"],
)
def test_a_long_run_in_a_log_line_does_not_hang_its_reader(line, read_input):
    assert len(read_input(line.replace("LONG", "1" * 2_000_000 + "!"))) == 1


def test_a_line_over_the_limit_is_left_out(read_input):
    data = b'{"raw": "a"}\n{"raw": "' + b"x" * blocks.LIMIT + b'"}\n{"raw": "b"}\n'
    first, problem, last = read_input(gzip.compress(data, compresslevel=1))
    assert (problem.source.line, problem.message) == (2, "this line is over the limit of 64 MiB")
    assert (first.raw, last.raw, last.source.line) == ("a", "b", 3)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary file"),
        (b"\x7fELF\x02\x01\x01\0", "binary file"),
        (bytes(4096), "binary file"),
        (gzip.compress(b"some text")[:-9], "gzip data ends early"),
        (b"\x1f\x8bnot gzip", "gzip data is broken"),
        (gzip.compress((b"x" * 1023 + b"\n") * 1024) * 65, "as a single generation it is over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_refused(data, cause, read_input):
    [problem] = read_input(data)
    assert problem.fatal and cause in problem.message


def test_a_missing_file_loses_no_other(tmp_path):
    (tmp_path / "there").write_text("Hi")
    problem, generation = read([str(tmp_path / "gone"), str(tmp_path / "there")])
    assert isinstance(problem, InputProblem) and problem.message == "no such file or directory"
    assert generation.raw == "Hi"


@pytest.mark.parametrize("text", ["Hi", '{"raw": "Hi"}'])
def test_a_simple_input_loads_no_log_reader(text):
    code = "import sys; from unrender_cli.inputs import read; list(read([])); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], input=text, text=True, capture_output=True, check=True).stdout
    assert "inputs.blocks" in loaded and "inputs.logs" not in loaded and "inputs.captures" not in loaded
