"""Which column of a data set is read."""

import json

import pytest

from unrender_cli.core.generation import Generation, InputProblem

CALL = '<tool_call>{"name": "book_room", "arguments": {"floor": 3}}</tool_call>'
QUESTION = "Is there a room for me?"


@pytest.fixture
def read_rows(read_input):
    def read_rows(*rows, **options):
        items = read_input("".join(json.dumps(row) + "\n" for row in rows), **options)
        return [item.raw if isinstance(item, Generation) else item.message for item in items]

    return read_rows


@pytest.mark.parametrize(
    ("row", "other"),
    [
        ({"text": QUESTION, "reply": "Yes."}, "reply"),
        ({"content": QUESTION, "qwen": CALL}, "qwen"),
        ({"text": QUESTION, "run_b": "Yes, on the third floor."}, "run_b"),
        ({"output": "Yes.", "prediction": "No."}, "prediction"),
        ({"output": "Yes.", "model_text": CALL}, "model_text"),
    ],
)
def test_two_plausible_columns_are_refused_once(row, other, read_rows):
    [refusal] = read_rows(row, row, row)
    assert f"--field {other}" in refusal
    assert read_rows(row, row, field=other) == [row[other]] * 2


@pytest.mark.parametrize(
    ("row", "text"),
    [
        ({"text": CALL, "reply": "Yes, on the third floor."}, CALL),
        ({"text": QUESTION, "output": "Yes."}, "Yes."),
        ({"text": "Yes.", "question": QUESTION, "split": "train"}, "Yes."),
        ({"output": "Yes.", "prompt": f"Write calls as {CALL}", "expected": CALL, "answer": "No."}, "Yes."),
        ({"raw_output": CALL, "output": "book_room"}, CALL),
        ({"output": "Yes.", "response": "Yes."}, "Yes."),
    ],
)
def test_a_clear_choice_needs_no_field(row, text, read_rows):
    assert read_rows(row, row) == [text, text]


@pytest.mark.parametrize("unanswered", [{"text": QUESTION}, {"text": QUESTION, "output": None}])
def test_a_row_with_no_output_does_not_fall_back_to_its_question(unanswered, read_rows):
    error = "this row has no text at `output`"
    assert read_rows(unanswered, {"text": QUESTION, "output": CALL}, unanswered) == [error, CALL, error]


def test_files_joined_from_runs_with_other_keys_are_read(read_rows):
    assert read_rows({"output": CALL}, {"response": "Yes."}, {"text": "No."}) == [CALL, "Yes.", "No."]


def test_a_csv_row_with_surplus_cells_is_reported_and_the_rest_is_read(run, tmp_path):
    (tmp_path / "rows.csv").write_text("id,output\n1,Yes, on the third floor.\n2,No.,\n")
    done = run("parse", str(tmp_path / "rows.csv"))
    assert (done.status, done.only["content"]) == (2, "No.")
    assert "rows.csv:2: error: this row has 3 cells, but there are 2 columns" in done.err


@pytest.mark.parametrize(
    ("document", "path", "count"),
    [
        ({"model": "m", "runs": [{"said": CALL}, {"said": "Yes."}]}, "runs.*.said", 2),
        ({"name": "nightly", "last": {"said": CALL[:40]}}, "last.said", 1),
    ],
)
def test_a_document_that_contains_a_call_is_refused_with_the_path_to_it(document, path, count, read_input):
    [problem] = read_input(json.dumps(document, indent=2))
    assert isinstance(problem, InputProblem) and path in problem.message
    assert len(read_input(json.dumps(document), field=path)) == count


def test_a_call_whose_value_holds_a_call_is_one_generation(read_input):
    text = json.dumps({"name": "write_file", "arguments": {"text": CALL}})
    assert [item.raw for item in read_input(text)] == [text]


@pytest.mark.parametrize(
    ("nested", "path"),
    [({"run": {"out": CALL}}, "run.out"), ({"runs": [{"answer": "Yes, on the third floor."}]}, "runs.0.answer")],
)
def test_a_nested_rival_asks_for_a_field(read_rows, nested, path):
    [message] = read_rows(*[{"text": QUESTION} | nested] * 2)
    assert f"--field {path}" in message


@pytest.mark.parametrize(
    "nested",
    [
        {"meta": {"result": "ok", "source": "written by the night staff"}},
        {"meta": {"expected": CALL}},
        {"turns": [{"role": "assistant", "content": CALL}]},
    ],
)
def test_nested_facts_and_history_are_no_rivals(read_rows, nested):
    assert read_rows(*[{"text": "Yes."} | nested] * 2) == ["Yes.", "Yes."]
