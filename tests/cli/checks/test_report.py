"""The counts and the status of a report."""

from dataclasses import replace

import pytest

from cli.checks.staging import CALL, CUT, call
from cli.generations import generation_of
from unrender_cli.checks.findings import FAULTS, Finding, cause_first
from unrender_cli.checks.report import Report
from unrender_cli.core.generation import Source
from unrender_cli.core.options import Options
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import Pipeline


def test_the_report_counts_and_gives_the_first_places(run):
    done = run("check", stdin=[{"raw": "Hi"}, {"raw": CALL}, *[{"raw": CUT, "finish": "length"}] * 5])
    report = done.only
    assert (done.status, report["generations"], report["faulty"]) == (1, 7, 5)
    assert (report["formats"], report["tools"]) == ({"hermes": 6, "plain": 1}, {"book_room": 1})
    assert report["finish_reasons"] == {"length": 5, "stop": 1, "tool_calls": 1}
    [finding] = report["findings"]
    assert (finding["count"], [example["source"]["line"] for example in finding["examples"]]) == (5, [3, 4, 5])


@pytest.mark.parametrize(("cut_off", "first"), [(1, "malformed"), (6, "cut-off")])
def test_a_rare_mistake_does_not_lead_over_a_common_fault(cut_off, first):
    cause, effect = replace(FAULTS["cut-off"], causes=("malformed",)), replace(FAULTS["malformed"], severity="error")
    assert cause_first({cause: cut_off, effect: 8})[0].kind == first


@pytest.mark.parametrize(
    ("records", "status"),
    [([{"raw": CALL}], 0), ([{"raw": "Well,", "finish": "length"}], 0), ([{"raw": CUT}, {"raw": 7}], 2)],
)
def test_status(run, records, status):
    assert run("check", stdin=records).status == status


def test_the_terminal_report_names_place_side_and_next_step(screen):
    shown = screen("check", stdin={"id": "r7", "raw": CUT, "finish": "length"})
    assert all(
        part in shown for part in ("<stdin>:1 [r7]", "token limit", "Raise max_tokens", "1 generation, 1 faulty")
    )


def test_invented_tool_names_do_not_grow_the_report():
    pipeline, report = Pipeline(Options()), Report()
    for number in range(1500):
        generation = generation_of(call(name=f"tool_{number}"))
        report.add(Parsed(pipeline, generation), [])
    assert (len(report.tools), report.tools.total()) == (1001, 1500)


@pytest.mark.parametrize("fixes", [('"stream": false', None), (None, '"stream": false')])
def test_no_streaming_is_not_the_fix_if_a_reply_that_was_not_streamed_fails_too(fixes):
    report = Report()
    for fix in fixes:
        report.add_findings("", Source("log", 1), [Finding(FAULTS["dropped-call"], "a call", fix=fix)])
    assert [tally.fix for tally in report.tallies()] == [None]
