"""Inputs that are refused by name, and similar inputs that are read."""

import json

import pytest

from unrender_cli.inputs import read

CALL = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>lights<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"


@pytest.mark.parametrize(
    ("document", "path"),
    [({"a": {"out": CALL}, "b": {"out": CALL}}, "'*.out'"), ({"run": {"out": CALL}, "host": {"os": "bsd"}}, "run.out")],
)
def test_escaped_markers_in_a_document_give_a_path_that_works(read_input, document, path):
    [problem] = read_input(json.dumps(document))
    assert f"--field {path};" in problem.message
    assert {item.raw for item in read_input(json.dumps(document), field=path.strip("'"))} == {CALL}


def test_other_escapes_leave_a_json_answer_alone(read_input):
    text = json.dumps({"a": {"town": "Århus"}, "b": {"town": "Łódź"}})
    assert [item.raw for item in read_input(text)] == [text]


def test_a_dialogue_with_time_stamps_is_an_answer(read_input):
    text = "[2026-02-01 19:00:03] Zoë: Are you up?\n[2026-02-01 19:00:41] Mr Ito: Yes."
    assert [item.raw for item in read_input(text)] == [text]


@pytest.mark.parametrize("words", ["Warning: disk is full", "worker: started", "Started the worker"])
def test_other_lines_with_time_stamps_are_a_log(read_input, words):
    [problem] = read_input(f"[2026-02-01 19:00:03] {words}\n" * 3)
    assert "this is a log" in problem.message


def test_a_git_lfs_pointer_is_no_table(tmp_path):
    (tmp_path / "a.csv").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0a\nsize 9\n")
    (tmp_path / "b.csv").write_text("version,output\n1,Hi\n")
    problem, generation = read([str(tmp_path)])
    assert "git lfs pull" in problem.message and generation.raw == "Hi"
