"""Each sample gives what its `.expected.json` lists: a generation's fields, or a problem."""

import gzip
import json
from pathlib import Path

import pytest

from cli.generations import chunks_of
from unrender_cli.core.generation import InputProblem
from unrender_cli.core.records import evidence_fields
from unrender_cli.inputs import blocks

ROOT = Path(__file__).parents[3] / "samples"
SAMPLES = sorted(
    path for folder in ("logs", "inputs") for path in (ROOT / folder).glob("[!.]*") if ".expected" not in path.suffixes
)
SERVER_LOGS = [path for path in SAMPLES if path.suffix == ".log"]
TIME = b"2026-05-11T08:30:41.507000001Z"


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def fields_of(generation):
    """A generation's fields, under the names that a record has for them."""
    absent = dict.fromkeys(("server_message", "format_hint")) | {"server_notes": {}, "may_be_cut": False}
    saved = generation.saved.message
    return {
        **absent,
        **generation._asdict(),
        **evidence_fields(generation),
        "raw": generation.raw,
        "chunks": chunks_of(generation),
        "kind": generation.origin.input_kind,
        "tools": generation.request.tools,
        "prompt": generation.request.prompt,
        "server_fields": generation.fields_shown,
        "recorded_message": saved and saved.to_openai(),
    }


def assert_expected(path, items, *, lines=True):
    expected = json.loads(path.with_suffix(".expected.json").read_bytes())
    items = [item for item in items if not (isinstance(item, InputProblem) and item.message.startswith("read as "))]
    assert len(items) == len(expected)
    for item, want in zip(items, expected, strict=True):
        assert want.pop("line", item.source.line) == item.source.line or not lines
        if isinstance(item, InputProblem):
            assert {"problem": item.message} == want
            continue
        assert [diagnostic.code for diagnostic in item.input_warnings] == want.pop("diagnostics", [])
        assert json.loads(json.dumps({key: fields_of(item)[key] for key in want})) == want


@each(SAMPLES)
@pytest.mark.parametrize("read_size", [1, 50, 1 << 18])
def test_any_size_of_read_gives_the_expected_result(path, read_size, read_input, monkeypatch):
    monkeypatch.setattr(blocks, "READ_SIZE", read_size)
    assert_expected(path, read_input(path.read_bytes()))


SAVES = {
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "gzip": lambda data: gzip.compress(data[:40]) + gzip.compress(data[40:]),
    "blank lines first": lambda data: b"\n\n" + data,
    "no last newline": lambda data: data.removesuffix(b"\n"),
}


@each(SAMPLES)
@pytest.mark.parametrize("save", SAVES)
def test_the_way_it_was_saved_does_not_matter(path, save, read_input):
    assert_expected(path, read_input(SAVES[save](path.read_bytes())), lines=save != "blank lines first")


@each([path for path in SAMPLES if path.name != "llamacpp.log"])  # That one has bytes that UTF-16 cannot hold.
def test_saved_by_powershell(path, read_input):
    assert_expected(path, read_input(path.read_text(encoding="utf-8").replace("\n", "\r\n").encode("utf-16")))


def docker(line):
    text = line.decode(errors="surrogateescape") + "\n"
    parts = [text[start : start + 70] for start in range(0, len(text), 70)]
    return "\n".join(json.dumps({"log": part, "stream": "stderr"}) for part in parts).encode()


WRAPS = {
    "compose": lambda line: b"\x1b[36mllm-1  | \x1b[0m" + line + b"\n\x1b[33mweb-1  | \x1b[0mready",
    "compose with times": lambda line: b"llm-1  | " + TIME + b" " + line,
    "kubectl": lambda line: b"[pod/llm-0/server] " + line,
    "times": lambda line: TIME + b" " + line,
    "cri": lambda line: TIME + b" stderr P " + line[:9] + b"\n" + TIME + b" stderr F " + line[9:],
    "quoted": lambda line: b"> " + line if line else b">",
    "quoted twice, with times": lambda line: b">> " + TIME + b" " + line,
    "indented": lambda line: b"    " + line if line else line,
    "docker": docker,
    "docker with a terminal": lambda line: docker(line + b"\r"),
}


@each(SERVER_LOGS)
@pytest.mark.parametrize("wrap", WRAPS)
def test_a_wrapper_does_not_matter(path, wrap, read_input):
    wrapped = b"".join(WRAPS[wrap](line) + b"\n" for line in path.read_bytes().split(b"\n")[:-1])
    assert_expected(path, read_input(wrapped), lines=wrap in ("compose with times", "kubectl", "times"))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda line: f"May 11 08:30:41 box server[90]: {line}",
        lambda line: json.dumps({"_PID": "90", "MESSAGE": line}),
        lambda line: json.dumps({"_PID": "90", "MESSAGE": list(line.encode())}),
        lambda line: json.dumps({"levelname": "INFO", "message": line.partition("] ")[2]}),
        lambda line: f"\x1b[1;36m{line[:17]}\x1b[0m{line[17:]}",
    ],
    ids=["journal", "journal json", "journal bytes", "json logging", "colours"],
)
def test_wrappers_of_one_line_records(wrap, read_input):
    path = ROOT / "logs/vllm.log"
    lines = path.read_text(encoding="utf-8").splitlines()
    assert_expected(path, read_input("".join(wrap(line) + "\n" for line in lines)))


@pytest.mark.parametrize("size", [1, 7, 64, 4096])
def test_curl_raw_chunks_may_end_anywhere(size, read_input):
    path = ROOT / "inputs/chat-stream.sse"
    body = path.read_bytes()
    chunks = [body[start : start + size] for start in range(0, len(body), size)]
    wire = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""])
    assert_expected(path, read_input(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + wire))
