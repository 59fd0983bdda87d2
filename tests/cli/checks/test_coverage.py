"""An input without faults is clean only if its evidence proves something."""

import pytest

from cli.checks.staging import CALL, request

ANSWER = {"raw": "No room is free.", "finish": "stop"}


def outcome(done):
    return done.only["outcome"], done.status


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([ANSWER], "clean"),
        ([ANSWER | request()], "inconclusive"),
        ([ANSWER | request() | {"usage": {"prompt_tokens": 40}}], "inconclusive"),
        ([ANSWER | request() | {"usage": {"prompt_tokens": 190}}], "clean"),
        ([ANSWER | request() | {"prompt": "Tools: book_room"}], "clean"),
        ([ANSWER | request(tool_choice="none")], "clean"),
        ([ANSWER | request(), {"raw": CALL} | request()], "clean"),
    ],
)
def test_tools_that_nobody_called_need_a_sign_that_they_arrived(records, expected, run, saved):
    done = run("check", saved("replies.jsonl", *records))
    assert outcome(done) == (expected, 0)
    assert ("No faults" in done.out) == (expected == "clean")


@pytest.mark.parametrize(
    "report",
    [
        f"# Calls are slow on vLLM\n\nIt takes a minute for each of them. The raw output is:\n```\n{CALL}\n```\n",
        "# Nothing happens\n\nThe model never writes `<tool_call>`, whatever I ask of it.\n",
    ],
)
def test_a_bug_report_is_never_clean(report, run, tmp_path):
    (path := tmp_path / "report.md").write_text(report)
    done = run("check", str(path))
    assert outcome(done) == ("inconclusive", 0) and "unrender proxy" in done.only["verdict"]


def test_a_models_answer_in_a_markdown_file_is_no_report(run, tmp_path):
    (path := tmp_path / "answer.md").write_text(f"I will book the room on the third floor now.\n\n{CALL}")
    assert outcome(run("check", str(path))) == ("clean", 0)


@pytest.mark.parametrize("text", ["Error: No such container: ollama", "Error response from daemon: No such container"])
def test_a_command_that_failed_to_print_a_log_is_not_understood(text, run):
    assert outcome(run("check", stdin=text)) == ("inconclusive", 2)
