"""How the server parsed the text, and its parse errors."""

import pytest

from cli.checks.staging import CALL, UNMARKED, call, faults, findings, request, sent
from unrender import Diagnostic


def test_a_leak_quotes_the_line_that_explains_it():
    [finding] = findings(CALL, server_notes={"tool_mode": "tool_mode: NONE"}, **sent(content=CALL))
    assert (finding.fault.side, finding.quote) == ("template", "tool_mode: NONE")


def test_a_parser_that_gives_up_on_malformed_text_is_not_blamed():
    found = findings(call('{"floor": }'), server_notes={"parse_error": "bad JSON"})
    assert [(each.fault.kind, each.fault.side) for each in found] == [("malformed", "model"), ("server-error", "model")]


def test_nobody_is_blamed_for_a_parse_error_on_a_text_that_the_log_cut():
    cut = Diagnostic("cut-log", "warning", "the start is missing", 0, 0)
    found = findings(CALL[20:], server_notes={"parse_error": "bad JSON"}, diagnostics=[cut])
    assert [(each.fault.kind, each.fault.side) for each in found] == [("server-error", "log"), ("damaged-log", "log")]


def test_markers_that_the_server_hid_from_its_parser_explain_a_leak():
    marked = f"<|tool_call_start|>{UNMARKED}<|tool_call_end|>"
    found = findings(marked, server_notes={"hidden_tokens": "<|tool_call_start|>"}, **sent(content=UNMARKED))
    assert {each.fault.kind: each.fault.side for each in found} == {
        "stripped-markers": "server",
        "leaked-call": "template",
    }


@pytest.mark.parametrize("text", ['<function=book_room{"floor": 3}</function>', 'book_room {"floor": 3}</function>'])
def test_a_text_that_holds_no_call_is_not_called_sound(text):
    found = findings(text, server_notes={"parse_error": "Failed to call a function."})
    assert {each.fault.side for each in found} == {"model"}


@pytest.mark.parametrize("raw", [None, f"<think>So.{CALL}"])
def test_a_call_that_the_server_left_in_the_reasoning(raw):
    *_, finding = findings(raw, finish="stop", **sent(reasoning_content=f"So.{CALL}"))
    assert (finding.fault.summary, finding.fault.side) == ("the server left a tool call in the reasoning", "server")


def test_a_reply_of_only_white_space_is_empty():
    assert faults(None, finish="stop", **sent(content="\n\n")) == ["empty-reply server"]


@pytest.mark.parametrize("field", [{"separate_reasoning": False}, {"reasoning_format": "none"}])
def test_reasoning_stays_in_the_content_if_the_request_says_so(field):
    text = "<think>Easy.</think>Four."
    assert faults(text, finish="stop", **sent(content=text), **request(**field)) == []
    assert faults(text, finish="stop", **sent(content=text), **request()) == ["leaked-markup server"]
