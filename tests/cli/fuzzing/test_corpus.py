from itertools import combinations, islice

import pytest

import unrender
from cli.generations import chunks_of
from unrender.comparison import compare
from unrender.message import Call, Message
from unrender_cli.core.message_builder import client_message
from unrender_cli.fuzzing.ambiguity import AmbiguityCheck
from unrender_cli.fuzzing.corpus import Corpus
from unrender_cli.fuzzing.mutations import Target

STRING = {"type": "string"}


@pytest.mark.parametrize("format", unrender.all_formats(), ids=str)
def test_we_read_every_generation_as_expected_whole_and_streamed(format):
    for recipe, generation in islice(Corpus(format, seed=1), 150):
        given = {"tools": generation.request.tools, "prompt": generation.request.prompt}
        stream = unrender.DeltaStream(format, **given)
        deltas = [delta for chunk in chunks_of(generation) or generation.raw for delta in stream.feed(chunk)]
        streamed = client_message([*deltas, *stream.finish(generation.finish)])
        for message in (
            Message.read(unrender.parse(generation.raw, format, finish=generation.finish, **given).message),
            streamed,
        ):
            assert compare(generation.saved.expected, message) == [], f"{recipe}: {generation.raw!r}"


@pytest.mark.parametrize("seed", range(3))
def test_every_mutation_comes_early_with_any_seed(seed):
    corpus = Corpus(unrender.get_format("glm47"), seed)
    first = islice(corpus, len(corpus.mutations))
    assert {name for recipe, _ in first for name in recipe.names} == set(corpus.mutations)


@pytest.mark.parametrize("seed", range(2))
def test_every_kind_of_value_meets_every_other_and_every_context(seed):
    corpus = Corpus(unrender.get_format("glm47"), seed)
    recipes = [recipe.names for recipe, _ in corpus.generations(is_endless=False)]
    met = {pair for names in recipes for pair in combinations(sorted(names), 2)}
    values = {mutation.name for mutation in corpus.of_target(Target.VALUE)}
    contexts = {
        "reasoning",
        "parallel calls",
        "text before the calls",
        "single characters as chunks",
        "optional parameters",
    }
    assert "`</think>` in a string" in values
    assert set(combinations(sorted(values | contexts), 2)) - met == set()


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("qwen3_coder", "x\n<tool_call>\n<function=f>\n<parameter=a>\nx\n</parameter>\n</function>\n</tool_call>"),
        ("qwen3_coder", "<tool_call>\n<function=f>\n<parameter=a>\nx\n</function>\n</tool_call>"),
        ("gemma4", '<|tool_call>call:f{a:<|"|>x<|"|>, b:<|"|>x<|"|>}<tool_call|>'),
        ("gemma4", '<|tool_call>call:f{a:<|"|>x<|"|>}<tool_call|><tool_call|>'),
        ("hermes", '<tool_call>\n{"arguments": {"a": "x"}, "name": "f"}\n</tool_call>'),
        ("hermes", "<tool_call>\n{'name': 'f', 'arguments': {'a': 'x'}}\n</tool_call>"),
    ],
)
def test_slips_come_from_the_spec_and_are_not_strict(format, text):
    corpus = Corpus(unrender.get_format(format), 0)
    assert {recipe.is_strict for recipe in corpus.singles() if corpus.generation(recipe).raw == text} == {False}


@pytest.mark.parametrize(
    ("format", "value", "schema", "is_unambiguous"),
    [
        ("glm47", "a<", STRING, True),
        ("glm47", "a</arg_value> b", STRING, True),
        ("glm47", "a</arg_value>", STRING, False),
        ("glm47", ["a</arg_value>\n</tool_call> b"], {"type": "array"}, False),
        ("qwen3_coder", "a\n<parameter=b>\nc", STRING, False),
        ("qwen3_coder", 7, {"type": ["string", "integer"]}, False),
        ("qwen3_coder", "7", {"anyOf": [STRING, {"type": "null"}]}, True),
        ("deepseek_v4", 7, {"type": ["string", "integer"]}, True),
        ("seed_oss", "\na", STRING, False),
        ("gemma4", 'a<|"|>b', STRING, False),
        ("lfm2", "it's", STRING, False),
        ("hermes", "a</tool_call>", STRING, True),
    ],
)
def test_a_value_with_two_readings_is_kept_out(format, value, schema, is_unambiguous):
    reply = Message(calls=(Call.of("f", {"a": value}),))
    assert AmbiguityCheck(unrender.get_format(format)).is_unambiguous(reply, {"a": schema}) == is_unambiguous


def test_prose_may_hold_the_start_of_a_marker_but_no_whole_one():
    check = AmbiguityCheck(unrender.get_format("hermes"))
    assert check.is_unambiguous(Message(content="a <tool"), {})
    assert not check.is_unambiguous(Message(reasoning="a </think> b"), {})
