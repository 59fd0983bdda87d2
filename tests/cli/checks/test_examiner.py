"""Each fault gives one finding, and correct output gives none."""

import json
import signal

import pytest

from cli.checks.staging import BARE, CALL, CUT, TOOLS, UNMARKED, call, faults, findings, sent, tools
from unrender import Diagnostic
from unrender_cli.core.servers import Server

FAULTS = [
    ("malformed error model", call('{"floor": }'), {}),
    ("malformed warning model", call('{"floor": [3}'), {}),
    ("cut-off error token limit", CUT, {"finish": "length", **sent('{"flo')}),
    ("cut-off error token limit", None, {"finish": "length", **sent('{"flo')}),
    ("cut-off error model", CUT, {"finish": "stop"}),
    ("cut-off warning token limit", CUT, {"may_be_cut": True}),
    ("cut-off note request", CUT, {"server_notes": {"disconnect": "cancel task"}}),
    ("cut-off warning token limit", "<think>First,", {"finish": "length"}),
    ("cut-off note token limit", "First,", {"finish": "length"}),
    ("schema-violation warning model", call('{"floor": "top"}'), {"tools": TOOLS}),
    ("schema-violation warning model", call("{}"), {"tools": TOOLS}),
    ("schema-violation warning model", call('{"floor": "a"}'), {"tools": tools({"pattern": r"^\p{Lu}"})}),
    ("schema-violation warning model", call('{"floor": [{}, {}]}'), {"tools": tools({"uniqueItems": True})}),
    ("unusable-schema note request", CALL, {"tools": tools({"type": "storey"})}),
    ("tool-not-offered warning model", call(name="order_tea"), {"tools": TOOLS}),
    ("tool-not-offered warning request", CALL, {"tools": [], **sent(content=CALL)}),
    ("tool-not-offered warning request", BARE, {"tools": [], **sent(content=BARE)}),
    ("leaked-call error server", CALL, sent(content=CALL)),
    ("leaked-call error server", None, sent(content=CALL)),
    ("leaked-call error server", None, {"server_fields": ["content"], **sent(content=CALL)}),
    ("leaked-call error server", f"<think>Hm.</think>{CALL}", sent(reasoning_content=f"Hm.{CALL}")),
    ("leaked-call error template", CALL, {"kind": "llamacpp", **sent(content=CALL)}),
    ("leaked-markup warning server", "<think>Hm.</think>Yes.", sent(content="<think>Hm.</think>Yes.")),
    ("leaked-markup warning server", None, sent(content="<think>Hm.</think>Yes.")),
    ("stripped-markers warning server", UNMARKED, {"format": "lfm2"}),
    ("dropped-call error server", CALL, sent()),
    ("changed-value error server", CALL, sent('{"floor": "3"}')),
    ("extra-call warning server", CALL, sent('{"floor": 3}', '{"floor": 4}')),
    ("changed-text warning server", f"{CALL}Booked.", sent('{"floor": 3}')),
    ("empty-reply warning server", None, {"finish": "stop", **sent()}),
    ("server-error error server", "Hi", {"server_notes": {"parse_error": "failed at 0"}}),
    ("format-mismatch warning template", CALL, {"format_hint": "mistral"}),
    ("unfinished note log", CUT, {"diagnostics": [Diagnostic("unfinished", "warning", "the log ends", 0, 0)]}),
    ("damaged-log warning log", CUT, {"diagnostics": [Diagnostic("cut-log", "warning", "the logger cut it", 0, 0)]}),
]

NO_FAULT = {
    "json spacing": (CALL, sent('{"floor":3.0}', content="")),
    "outer whitespace": ("<think>\nHm.\n</think>\n\nYes.", sent(content="Yes.\n", reasoning_content="Hm.\n")),
    "a stop string": ("Yes. END", {"server_notes": {"stop_string": "END"}, **sent(content="Yes. ")}),
    "a disconnect": ("Yes, and", {"server_notes": {"disconnect": "cancel task"}, **sent(content="Yes")}),
    "half a character": ("Yes \ufffd", {"finish": "length", **sent(content="Yes ")}),
    "half a marker": ("Yes. <tool_c", {"format": "hermes", "finish": "length", **sent(content="Yes.")}),
    "a swallowed closer": (f"<|tool_call_start|>{UNMARKED}", {"finish": "stop", **sent('{"floor": 3}')}),
    "arguments not shown": (CALL, {"server_fields": ["content", "tool_calls"], **sent("")}),
    "no tool parser, and no call": ("Yes.", {"server_notes": {"tool_mode": "tool_mode: NONE"}, **sent(content="Yes.")}),
    "a nullable parameter": (call('{"floor": null}'), {"tools": tools({"type": "integer", "nullable": True})}),
    "a misnamed parser that works": (CALL, {"format_hint": "mistral", **sent('{"floor": 3}')}),
}


@pytest.mark.parametrize(("expected", "raw", "known"), FAULTS, ids=[row[0] for row in FAULTS])
def test_each_fault_is_one_finding_with_its_side(expected, raw, known):
    found = [finding.fault for finding in findings(raw, **known)]
    assert [f"{fault.kind} {fault.severity} {fault.side}" for fault in found] == [expected]


@pytest.mark.parametrize(("raw", "known"), NO_FAULT.values(), ids=NO_FAULT)
def test_no_false_alarm(raw, known):
    assert [finding for finding in findings(raw, **known) if not finding.fault.is_note] == []


def test_saved_records_get_the_findings_of_their_input(run):
    log = f"""\
slot process_toke: id  0 | task 1 | n_gen = 1, n_remaining = -1, next token:    70 '{CALL.replace(chr(10), "")}'
slot process_toke: id  0 | task 1 | stopped by EOS
Parsed message: {json.dumps({"role": "assistant", "content": CALL})}
"""
    turns = [("user", "A room."), ("assistant", "One moment."), ("assistant", CALL)]
    transcript = "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in turns)
    for given, expected in [(log, ("leaked-call", "template")), (transcript, ("split-turn", "request"))]:
        saved = run("parse", "-o", "record", stdin=given).out
        for stdin in (given, saved):
            assert [(each["kind"], each["side"]) for each in run("check", stdin=stdin).only["findings"]] == [expected]


def test_ctrl_c_on_a_live_log_still_reports(start):
    process = start("check")
    process.stdin.write(b'{"raw": "Hi"}\n{"raw": 7}\n')
    process.stderr.readline()  # The complaint about the second record shows that the first was read.
    process.send_signal(signal.SIGINT)
    assert (json.loads(process.stdout.read())["generations"], process.wait()) == (1, 130)


def test_a_request_without_tools_offers_none(run, tmp_path):
    (tmp_path / "request.json").write_text('{"messages": [{"role": "user", "content": "A room, please."}]}')
    [finding] = run("check", "--tools", tmp_path / "request.json", stdin=CALL).only["findings"]
    assert (finding["kind"], finding["side"]) == ("tool-not-offered", "request")


OLLAMA = {"kind": "ollama", "server": Server("ollama")}
ENDINGS = {
    "a log's reply ends in reasoning": ("<think>First,", OLLAMA, ["cut-off token limit"]),
    "a pasted text does": ("<think>First,", {}, []),
    "the server held back a cut call": (None, {"finish": "length", **sent()}, ["cut-off token limit"]),
    "a think closer": (None, sent(reasoning_content="So", content=" it is.\n</think>\nYes."), ["leaked-markup server"]),
    "a quoted one": (None, sent(reasoning_content="So", content="Use:\n```\n</think>\n```\nThat is all."), []),
    "a call's closer": (None, sent('{"floor": 3}', content="</tool_call>"), ["leaked-markup server"]),
    "the server reads bare JSON": (BARE, {"tools": TOOLS, **sent('{"floor": 3}')}, []),
    "an announced call": (None, sent(content=f"I will book.\n```json\n{BARE}\n```"), ["misformed-call model"]),
    "a shown one": (None, sent(content=f"Here is the JSON:\n```json\n{BARE}\n```"), []),
}


@pytest.mark.parametrize(("raw", "known", "expected"), ENDINGS.values(), ids=ENDINGS)
def test_what_an_input_with_few_facts_still_shows(raw, known, expected):
    assert faults(raw, **known) == expected
