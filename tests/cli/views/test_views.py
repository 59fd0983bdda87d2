import json
import re

import pytest
from rich.cells import cell_len

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b2J\x7f\r\u202e[bold red]:smile:[/nope]"


def call(**arguments):
    body = json.dumps({"name": "save", "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>\n{body}\n</tool_call>"


def cells(shown):
    return [[" ".join(cell.split()) for cell in line.split("│")] for line in shown.splitlines()]


def test_the_replay_table_has_a_row_for_each_chunk(screen):
    chunks = ["Hi there", "<tool", "_call>", '\n{"name": "save",', ' "arguments": {}}', "\n</tool_call>"]
    rows = cells(screen("replay", stdin={"chunks": chunks}, columns=120))
    assert ["1", "Hi·there", "", "content Hi·there"] in rows
    assert ["2", "<tool", "<tool", ""] in rows
    assert {"call 0 save", "call 0 ✓ committed", "finish tool_calls"} <= {row[-1] for row in rows}


@pytest.mark.parametrize("columns", [50, 160])
@pytest.mark.parametrize("args", [["parse"], ["replay"], ["replay", "--chunk", "whole"]])
def test_a_huge_wide_argument_is_folded_and_fits(screen, args, columns):
    raw = call(text="潮の満ち引き 🌊 " * 10_000)
    lines = screen(*args, stdin=raw + raw[:-30], columns=columns).splitlines()
    assert max(map(cell_len, lines)) <= columns
    assert len(lines) < 300
    assert any("--full" in line for line in lines)


@pytest.mark.parametrize("command", ["parse", "replay"])
def test_full_folds_nothing(screen, command):
    shown = screen(command, "--full", stdin="潮" * 4000)
    assert shown.count("潮") == {"parse": 4000, "replay": 3 * 4000}[command]


def test_a_panel_shows_lines_as_lines_and_numbers_as_written(screen):
    shown = screen("parse", stdin=call(code="if x:\n  go()", price=7).replace("7", "7.50"))
    assert re.search(r"code: .*\n.*│ if x: .*\n.*│   go\(\) .*\n.*price: 7\.50 ", shown)


def test_a_diagnostic_points_at_its_place_after_wide_characters(screen):
    lines = screen("parse", stdin='Good.\n了解。<tool_call>{"name": "save", "arguments": {').splitlines()
    assert any(line.endswith("--> <stdin>:1 [1]") for line in lines)
    at = lines.index(' 2 │ 了解。<tool_call>{"name": "save", "arguments": {')
    assert lines[at + 1] == "   │       " + "^" * 42


@pytest.mark.parametrize(
    "args", [["parse"], ["parse", "-o", "record"], ["replay"], ["replay", "-o", "sse"], ["detect"], ["check"]]
)
def test_no_input_acts_on_the_terminal(screen, args):
    named = {"name": HOSTILE, "arguments": {HOSTILE: HOSTILE}}
    records = [
        {
            "id": HOSTILE,
            "raw": f"{HOSTILE}{call(text=HOSTILE)}<tool_call>{json.dumps(named)[:-9]}{HOSTILE}",
            "tools": [],
        },
        {"raw": None, "server_message": {"tool_calls": [{"id": HOSTILE, "function": named | {"arguments": "{}"}}]}},
        {"raw": "Hi", "version": 1, "server_notes": {"error": HOSTILE}},
        {"raw": "Hi", "format": HOSTILE},
    ]
    shown = re.sub(r"\x1b\[[0-9;]*m", "", screen(*args, stdin=records, columns=160, colour=True))
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", shown)
    assert "[bold red]:smile:[/nope]" in shown


def test_the_name_of_a_format_does_not_act_on_the_terminal(screen, tmp_path):
    (tmp_path / "spec.toml").write_text('version = 1\nname = "a\\u001b[2J"')
    assert "a\\x1b[2J" in screen("parse", "-f", tmp_path / "spec.toml", stdin="Hi")


def test_formats_are_drawn(screen):
    assert re.search(r"^hermes +\w", screen("formats", stdin=""), re.MULTILINE)
    in_order = r"--tool-call-parser hermes.*aliases.*example.*<tool_call>.*spec"
    assert re.search(in_order, screen("formats", "hermes", stdin=""), re.DOTALL)


@pytest.mark.parametrize("args", [["formats"], ["formats", "qwen3-coder"], ["detect"]])
def test_tables_fit_and_have_no_trailing_spaces(screen, args):
    lines = screen(*args, stdin=call()).splitlines()
    assert max(map(cell_len, lines)) <= 80
    assert [line for line in lines if line.endswith(" ")] == []
