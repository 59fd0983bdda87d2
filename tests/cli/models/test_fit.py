from pathlib import Path

import pytest

import unrender
from library.templates.authoring import ACME, SAMPLES
from unrender.templates.response import load_response_template
from unrender_cli.models import Model
from unrender_cli.models.fit import misfit

STATION = SAMPLES.parent / "response_templates" / "station.json"
HERMES = 'Looking.\n<tool_call>\n{"name": "get_forecast", "arguments": {"days": 2}}\n</tool_call>'


def reason(text, format):
    found = misfit(text, unrender.parse(text, format), None)
    return found and found.message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (HERMES, "misses a call that `--format hermes` finds"),
        ("<think>Hm.</think>Yes.", "misses reasoning"),
        ("Yes.<|finished|>", "`<|finished|>`"),
        ("<signal get_forecast>{}</signal>", "`</signal>`"),
    ],
)
def test_a_response_template_that_does_not_fit(text, expected):
    assert expected in reason(text, Model(str(STATION)).format())


@pytest.mark.parametrize(
    "text",
    [
        Path(STATION).with_suffix(".txt").read_text(),
        "Yes.",
        "Use <b>bold</b> and a[0] = {1}.",
        "A turn ends with `<|finished|>`, and a call with ``</signal>``.\n```\n<|finished|>\n```\nThat is all.",
    ],
)
def test_a_text_that_fits(text):
    assert reason(text, Model(str(STATION)).format()) is None


def test_a_template_that_takes_nothing():
    format = load_response_template({"start_anchor": "<bot>", "fields": {"content": {"open": "<a>", "close": "</a>"}}})
    assert "no field of the template" in reason("Yes.", format)
    assert reason("<a>Yes.</a>", format) is None


def test_a_chat_template_that_does_not_fit():
    assert "misses a call" in reason(HERMES, Model(ACME).format())


def test_a_call_that_the_reasoning_hides():
    format, call = Model(str(STATION)).format(), '<signal to=get_forecast>{"days": 2}</signal>'
    assert "a tool call is inside the reasoning" in reason(f"<plan>So: {call}</plan>", format)
    assert reason(f"<plan>So: {call}</plan>{call}", format) is None
