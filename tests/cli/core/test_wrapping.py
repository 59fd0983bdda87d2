import pytest

from unrender_cli.core.wrapping import wrapped

COPIED = [
    "`unrender diff calls.jsonl --with vllm`",
    "--timeout SECONDS",
    "-o record",
    "http://127.0.0.1:11434/a-long-path/v1",
    "pip install '.[proxy]'",
]


@pytest.mark.parametrize("copied", COPIED)
def test_what_a_user_copies_is_not_broken(copied):
    line = f"unrender: error: to go on, run: {copied}" if "pip" in copied else f"error: use {copied} and try again"
    for width in range(10, 70):
        lines = wrapped(line, width).split("\n  ")
        assert " ".join(lines) == line
        assert any(copied in each for each in lines)


def test_lines_are_filled_and_wide_characters_count_twice():
    assert wrapped("one two three four five", 13) == "one two three\n  four five"
    assert wrapped("潮の 満ち 引き", 10) == "潮の 満ち\n  引き"


def test_a_line_of_code_is_not_wrapped():
    assert wrapped("    ollama create my-model", 10) == "    ollama create my-model"


def test_an_error_is_wrapped_only_on_a_terminal(run, screen):
    args = "check", "--ignore", "nothing"
    in_a_pipe, lines = run(*args).err, screen(*args, stdin="").splitlines()
    assert in_a_pipe.count("\n") == 1
    assert max(map(len, lines)) <= 80
    assert " ".join(lines).split() == in_a_pipe.split()
