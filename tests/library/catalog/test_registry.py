import tomllib
from pathlib import Path

import pytest

import unrender
from library.judge import FORMATS, calls, parse, parts, write

NAMES = tomllib.loads((Path(__file__).parent / "data/names.toml").read_text(encoding="utf-8"))


def test_a_format_goes_by_its_own_name_in_any_spelling():
    for name in FORMATS:
        for spelling in name, name.upper(), name.replace("_", "-"), name.replace("_", ""):
            assert unrender.get_format(spelling).name == name


@pytest.mark.parametrize("kind", NAMES)
def test_the_names_of_parsers_and_models(kind):
    expected = {name: format for format, names in NAMES[kind].items() for name in names}
    assert {name: unrender.get_format(name).name for name in expected} == expected


@pytest.mark.parametrize(("name", "other"), [("mistral", "mistral_v3"), ("hunyuan", "hy_v4")])
def test_a_name_that_engines_give_to_two_formats_reads_both(name, other):
    assert calls(parse(write(other, ("f", {"a": "x"})), name)) == [("f", {"a": "x"})]


@pytest.mark.parametrize(
    ("name", "reasoning"),
    [
        ("lfm2+kimi", "◁think▷Hm.◁/think▷"),
        ("lfm2+mistral", "[THINK]Hm.[/THINK]"),
        ("lfm2+granite", "Here is my thought process:\nHm.\nHere is my response:\n"),
        ("LiquidAI/LFM2-8B-A1B+seed_oss", "<seed:think>Hm.</seed:think>"),
    ],
)
def test_calls_pair_with_the_reasoning_of_another_format(name, reasoning):
    assert parts(parse(reasoning + write("lfm2", ("f", {})), name)) == ("Hm.", None, [("f", {})])


def test_a_format_with_headers_cannot_be_paired():
    with pytest.raises(unrender.UnknownFormatError, match="cannot be paired"):
        unrender.get_format("openai+qwen3")


@pytest.mark.parametrize(
    ("name", "nearest"),
    [
        ("hermez", "hermes"),
        ("pythnoic", "pythonic"),
        ("gemma", "gemma4"),
        ("qwen3_codr", "qwen3_coder"),
        ("hermes+deepseek_rl", "deepseek_r1"),
    ],
)
def test_an_unknown_name_gets_the_nearest_names(name, nearest):
    with pytest.raises(unrender.UnknownFormatError, match=f"nearest names are .*{nearest}"):
        unrender.get_format(name)


@pytest.mark.parametrize("name", ["", "+", "eureka-7b", "mixing-7b", "museum-7b", pytest.param("z" * 10**6, id="long")])
def test_a_name_that_only_holds_the_letters_of_a_known_one_is_unknown(name):
    with pytest.raises(unrender.UnknownFormatError):
        unrender.get_format(name)
