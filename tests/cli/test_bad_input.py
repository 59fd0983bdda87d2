"""Values that JSON libraries mangle, and inputs that name things outside themselves."""

import json
import subprocess
import sys

import pytest

NUMBERS = "[1.50,1e999,0.12345678901234567890123,123456789012345678901234567890]"


@pytest.mark.parametrize(
    "line",
    [
        '{"role":"assistant","tool_calls":[{"function":{"name":"f","arguments":{"a":NUMBERS}}}]}',
        '{"role":"user","content":"Hi","scores":NUMBERS}',
        '{"raw":"\\ud83c","tools":[{"name":"f","parameters":{"enum":NUMBERS,"default":NaN}}]}',
    ],
)
def test_numbers_keep_their_digits(run, line):
    done = run("parse", "-o", "record" if "raw" in line else "message", stdin=line.replace("NUMBERS", NUMBERS))
    assert done.only and NUMBERS in done.out.replace(" ", "")


def test_halves_of_a_character_are_joined_and_a_lone_half_is_replaced(run):
    assert run("parse", stdin={"chunks": ["\ud83d", "\ude86 \ud83d", "a\ud83d"]}).only["content"] == "🚆 \ufffda\ufffd"


def test_a_deep_value_is_written(run):
    deep = "[" * 600 + "]" * 600
    assert deep in run("parse", "-o", "record", stdin=f'{{"raw":"","tools":[{{"type":"web","a":{deep}}}]}}').out


def test_an_enum_is_of_numbers_however_they_are_spelled(run):
    tools = '[{"name": "f", "parameters": {"properties": {"a": {"enum": [0.10, 0.20]}}}}]'
    raw = json.dumps("<tool_call>f<arg_key>a</arg_key><arg_value>0.10</arg_value></tool_call>")
    [call] = run("parse", stdin=f'{{"raw": {raw}, "tools": {tools}}}').only["tool_calls"]
    assert call["function"]["arguments"] == '{"a": 0.10}'


def test_a_message_that_is_read_back_keeps_its_own_fields(run):
    message = {"role": "assistant", "content": "Hi", "mood": "calm", "sources": [{"page": 3}]}
    assert run("parse", stdin=message).only == message


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_too_little_memory_is_an_error_like_any_other():
    command = ["sh", "-c", 'ulimit -v 200000; exec "$0" -m unrender_cli parse', sys.executable]
    done = subprocess.run(command, input="🚆".encode() + b"x" * (50 << 20), capture_output=True)
    assert (done.returncode, done.stderr) == (2, b"unrender: error: out of memory\n")


GUARDED = """
import sys
from unrender_cli.main import main

def guard(event, details):
    if event.startswith(("socket.", "subprocess.", "os.system")) or (event == "open" and "bait" in str(details[0])):
        print("GUARD", event, file=sys.stderr)
        raise RuntimeError(event)

sys.addaudithook(guard)
main()
"""


@pytest.mark.parametrize("command", ["parse", "replay", "detect", "check", "diff", "shrink"])
def test_an_input_opens_no_file_socket_or_program(command, tmp_path):
    bait = tmp_path / "bait.toml"
    bait.write_text('version = 1\nname = "bait"')
    tools = [{"name": "f", "parameters": {"$ref": bait.as_uri()}}]
    records = [
        {"raw": '<tool_call>{"name": "f", "arguments": {}}</tool_call>', "format": "Qwen/Qwen3-8B", "tools": tools},
        {"raw": "Hi", "version": 1, "format_hint": str(bait), "source": {"file": str(bait), "line": 1}},
        {"raw": "Hi", "format": str(bait)},
    ]
    stdin = "".join(json.dumps(record) + "\n" for record in records)
    done = subprocess.run([sys.executable, "-c", GUARDED, command], input=stdin, capture_output=True, text=True)
    assert "no format, parser or model is known" in done.stderr and "GUARD" not in done.stderr
