import pytest
from packaging.version import Version

from cli.generations import generation_of
from unrender import UnrenderError
from unrender.message import Message
from unrender_cli.backends.contract import Backend, CannotStart, Outcome
from unrender_cli.backends.engines import ENGINES, Engine
from unrender_cli.core.options import Options, Settings
from unrender_cli.diffing import bisection
from unrender_cli.diffing.discrepancies import run_all
from unrender_cli.parsing.chunking import chunker
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import Pipeline

CASE = Parsed(Pipeline(Options()), generation_of("Hi."))


class Release(Backend):
    """Answers with its letter of the history. A capital differs only in a stream, and `!` does not start."""

    def __init__(self, number, letter):
        self.name, self.letter = f"toy=={number}", letter

    def parse(self, case, chunks=None):
        if self.letter == "!":
            raise CannotStart("it aborts")
        content = "a" if self.letter.isupper() and chunks is None else self.letter
        return Outcome(self.name, chunks is not None, Message(content))


class Toy(Engine):
    open_path = open_release = None

    def releases_between(self, oldest, newest):
        return [Version(str(number)) for number in range(oldest.major + 1, newest.major)]


@pytest.fixture
def bisect(monkeypatch):
    def bisect(history, backwards=False):
        releases = [Release(*each) for each in enumerate(history)]
        monkeypatch.setattr(bisection, "open_backend", lambda name, _: releases[int(name.removeprefix("toy=="))])
        ends = [releases[0], releases[-1]][:: -1 if backwards else 1]
        change = bisection.first_change(run_all([CASE], ends, chunker()), strict=False)
        found = bisection.narrowed(change, Toy("toy", "toy/toy"), Settings(), strict=False)
        old, new = found.outcomes
        return [int(name.removeprefix("toy==")) for name in (old.parser, *found.untested, new.parser)]

    return bisect


@pytest.mark.parametrize(
    ("history", "gap"),
    [("ab", [0, 1]), ("aaaaaabb", [5, 6]), ("aacccbb", [4, 5]), ("a!a!!b!b", [2, 3, 4, 5]), ("aaBBBB", [1, 2])],
)
def test_it_finds_where_the_second_result_begins(bisect, history, gap):
    assert bisect(history) == gap


def test_the_newer_release_may_come_first(bisect):
    assert bisect("aabbbb", backwards=True) == [2, 1]


def test_two_releases_that_agree_have_no_change(bisect):
    with pytest.raises(UnrenderError, match="the same result"):
        bisect("aba")


@pytest.mark.parametrize("names", [["ollama"], ["ollama==0.1", "vllm==0.2"], ["vllm==0.1", "vllm@."], ["unrender"] * 2])
def test_it_takes_two_releases_of_one_engine(run, names):
    result = run("bisect", *(f"--with={name}" for name in names), stdin="Hi.")
    assert (result.status, "two releases of one engine" in result.err) == (2, True)


def test_the_commits_between_two_releases_are_linked():
    assert ENGINES["llama.cpp"].changes_url("llama.cpp==b10001", "llama.cpp==b999").endswith("/compare/b999...b10001")
    assert ENGINES["ollama"].changes_url("ollama==0.9.6", "ollama==0.12.0").endswith("/compare/v0.9.6...v0.12.0")
