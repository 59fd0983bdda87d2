from dataclasses import replace

import pytest

from cli.generations import generation_of
from unrender.message import Call, Message
from unrender_cli.backends.builtin import Ours
from unrender_cli.backends.contract import Outcome
from unrender_cli.core.options import Options
from unrender_cli.diffing.bisection import Change
from unrender_cli.diffing.discrepancies import Comparison, DiffCounts
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import Pipeline

CALL = '<tool_call>\n{"name": "ping", "arguments": {}}\n</tool_call>'
PING = {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "ping", "arguments": "{}"}}]}


def case_of(raw, **body):
    return Parsed(Pipeline(Options()), generation_of(raw, request=body))


def engine(delta, streamed=False):
    return Outcome.of_deltas("toy", streamed, [(0, delta)], None, ())


def compared(case, *outcomes):
    counts = DiffCounts(strict=False)
    found = counts.add(Comparison(case, [Ours().parse(case), *outcomes], ()))
    return [each.kinds[0] for each in found], str(counts)


@pytest.mark.parametrize(("raw", "kind"), [(CALL, "call-recovered"), ("Hi.", "call-invented")])
def test_a_call_that_comes_back_is_not_invented(raw, kind):
    old, new = Outcome("toy==1", message=Message()), Outcome("toy==2", message=Message(calls=(Call("ping"),)))
    assert Change.between(case_of(raw), old, new, None).kinds == [kind]


def test_a_generation_that_was_run_without_an_option_is_not_the_same():
    outcome = replace(engine(PING), omitted=("`turbo`",))
    assert compared(case_of(CALL), outcome) == (["not-run"], "0 different, 0 the same, 1 compared only in part")


def test_the_second_ending_is_reported_only_if_it_changes_the_stream():
    lost = engine({}, streamed=True)
    last = replace(lost, finishes_with_text=True)
    assert compared(case_of(CALL), engine(PING), lost, last)[0] == ["call-lost"]
    assert compared(case_of(CALL), engine(PING), engine(PING, streamed=True), last)[0] == ["call-lost"]


@pytest.mark.parametrize(
    ("raw", "body", "sent", "kind"),
    [
        (CALL, {"tool_choice": "none"}, {"content": CALL}, "excused"),
        (CALL, {"tool_choice": "required"}, {"content": CALL}, "call-lost"),
        (CALL * 2, {"parallel_tool_calls": False}, PING, "excused"),
        (CALL, {"messages": []}, {"content": CALL}, "excused"),
        (CALL * 2, {}, PING, "call-lost"),
        ("{}", {"tool_choice": {"type": "function", "function": {"name": "ping"}}}, PING, "excused"),
    ],
)
def test_an_engine_may_follow_the_request(raw, body, sent, kind):
    assert compared(case_of(raw, **body), engine(sent))[0] == [kind]
