import json
import signal
import urllib.request

import pytest

from cli.checks.staging import BARE, CALL, CUT, TOOLS, UNMARKED, call, faults, findings, sent, tools
from unrender import Diagnostic
from unrender_cli.checks.report import Report
from unrender_cli.core.generation import Generation, Server, Source
from unrender_cli.core.options import Options
from unrender_cli.parsing.pipeline import Pipeline

RUNAWAY = "a" * 80 + "!"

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
    ("unusable-schema note request", call(f'{{"floor": "{RUNAWAY}"}}'), {"tools": tools({"pattern": "^(a|aa)+$"})}),
    (
        "unusable-schema note request",
        call(f'{{"floor": {{"{RUNAWAY}": 1}}}}'),
        {"tools": tools({"patternProperties": {"^(a|aa)+$": {}}})},
    ),
    ("tool-not-offered warning model", call(name="order_tea"), {"tools": TOOLS}),
    ("tool-not-offered warning request", CALL, {"tools": [], **sent(content=CALL)}),
    ("tool-not-offered warning request", BARE, {"tools": [], **sent(content=BARE)}),
    ("leaked-call error server", CALL, sent(content=CALL)),
    ("leaked-call error server", None, sent(content=CALL)),
    ("leaked-call error server", None, {"server_fields": ("content",), **sent(content=CALL)}),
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
    "arguments not shown": (CALL, {"server_fields": ("content", "tool_calls"), **sent("")}),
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


def test_a_remote_reference_is_not_fetched(monkeypatch):
    fetched = []
    monkeypatch.setattr(urllib.request, "urlopen", fetched.append)
    [finding] = findings(CALL, tools=tools({"$ref": "https://schemas.invalid/floor.json"}))
    assert (finding.fault.kind, fetched) == ("unusable-schema", [])


def test_the_report_counts_and_gives_the_first_places(run):
    done = run("check", stdin=[{"raw": "Hi"}, {"raw": CALL}, *[{"raw": CUT, "finish": "length"}] * 5])
    report = done.only
    assert (done.status, report["generations"], report["faulty"]) == (1, 7, 5)
    assert (report["formats"], report["tools"]) == ({"hermes": 6, "plain": 1}, {"book_room": 1})
    assert report["finish_reasons"] == {"length": 5, "stop": 1, "tool_calls": 1}
    [finding] = report["findings"]
    assert (finding["count"], [example["source"]["line"] for example in finding["examples"]]) == (5, [3, 4, 5])


@pytest.mark.parametrize(
    ("records", "status"),
    [([{"raw": CALL}], 0), ([{"raw": "Well,", "finish": "length"}], 0), ([{"raw": CUT}, {"raw": 7}], 2)],
)
def test_status(run, records, status):
    assert run("check", stdin=records).status == status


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


def test_the_terminal_report_names_place_side_and_next_step(screen):
    shown = screen("check", stdin={"id": "r7", "raw": CUT, "finish": "length"})
    assert all(
        part in shown for part in ("<stdin>:1 [r7]", "token limit", "Raise max_tokens", "1 generation, 1 faulty")
    )


def test_ctrl_c_on_a_live_log_still_reports(start):
    process = start("check")
    process.stdin.write(b'{"raw": "Hi"}\n{"raw": 7}\n')
    process.stderr.readline()  # The complaint about the second record shows that the first was read.
    process.send_signal(signal.SIGINT)
    assert (json.loads(process.stdout.read())["generations"], process.wait()) == (1, 130)


def test_invented_tool_names_do_not_grow_the_report():
    pipeline, report = Pipeline(Options()), Report()
    for number in range(1500):
        generation = Generation("1", Source("log", 1), call(name=f"tool_{number}"))
        report.add(generation, pipeline.parse(generation), [])
    assert (len(report.tools), report.tools.total()) == (1001, 1500)


@pytest.mark.parametrize("error", ["no room", {"code": 500, "message": "no room"}])
def test_a_capture_of_an_error_alone_fails(error, run):
    done = run("check", stdin={"error": error})
    [finding] = done.only["findings"]
    assert (done.status, finding["kind"], finding["examples"][0]["quote"]) == (1, "server-error", "no room")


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


@pytest.mark.parametrize(
    ("words", "side"),
    [
        ('[GIN] 2026/03/02 - 14:05:10 | 400 | 3ms | 127.0.0.1 | POST "/api/chat"', "request"),
        ('[GIN] 2026/03/02 - 14:05:10 | 500 | 400ms | 127.0.0.1 | POST "/api/chat"', "server"),
        ('127.0.0.1:400 - "POST /v1/chat/completions HTTP/1.1" 422 Unprocessable Entity', "request"),
        ("done request: POST /v1/chat/completions 127.0.0.1 401", "request"),
        ("HTTP 429: slow down", "server"),
    ],
)
def test_the_status_says_whose_error_it_is(words, side):
    assert faults("", server_notes={"error": words}) == [f"server-error {side}"]


def named(name):
    return {"server_message": {"content": None, "tool_calls": [{"function": {"name": name, "arguments": "{}"}}]}}


def with_value(value):
    return sent(json.dumps({"floor": value}))


RAN_ON = "Done.<|im_end|>\n<|im_start|>user\nThanks"
STRAY = {
    "a channel in a name": (
        None,
        {"tools": TOOLS, **named("book_room<|channel|>json")},
        ["leaked-markup server"],
    ),
    "delimiters round a value": (None, with_value('<|"|>top<|"|>'), ["leaked-markup server"]),
    "a closer after a value": (None, with_value("top</arg_value>"), ["leaked-markup server"]),
    "a value that is XML": (None, with_value('<parameter name="a">1</parameter>'), []),
    "a value that names a closer": (None, with_value("grep </arg_value>"), []),
    "arguments twice": (None, sent('{"floor": 3}{"floor": 3}'), ["broken-stream server"]),
    "an end token": (None, sent(content="Done.<|im_end|>"), ["leaked-markup server"]),
    "a next turn in a reply": (None, {"finish": "length", **sent(content=RAN_ON)}, ["missed-stop server"]),
    "a next turn after a call": (CALL + RAN_ON, {}, ["missed-stop server"]),
    "a quoted turn": (f"ChatML is:\n```\n{RAN_ON}\n```\nThat is all.", {}, []),
    "a turn in a value": (call(json.dumps({"floor": RAN_ON})), {}, []),
}


@pytest.mark.parametrize(("raw", "known", "expected"), STRAY.values(), ids=STRAY)
def test_markup_where_none_belongs(raw, known, expected):
    assert faults(raw, **known) == expected


def test_the_fix_for_a_missed_stop_names_the_token():
    assert [finding.fix for finding in findings(RAN_ON)] == ['"stop": ["<|im_end|>"]']


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ('{"object": "error", "message": "A call\'s id must have 9 characters.", "code": 400}', "server-error request"),
        (
            '{"error": {"code": 500, "message": "Failed to parse tool call arguments as JSON: ?"}}',
            "broken-history request",
        ),
        ('{"error parsing tool call": "invalid character \'x\'"}', "server-error model"),
        ('{"error": {"message": "failed to parse JSON: invalid character \'O\'"}}', "server-error model"),
        ("HarmonyError: Unexpected token 12 while expecting start token 200006", "server-error model"),
        ("Error: Failed to parse input at pos 40: </tool_call>", "server-error server"),
    ],
)
def test_errors_that_clients_get(run, error, expected):
    [finding] = run("check", stdin=error).only["findings"]
    assert f"{finding['kind']} {finding['side']}" == expected
    assert "sound" not in finding["summary"]


@pytest.mark.parametrize("text", ['<function=book_room{"floor": 3}</function>', 'book_room {"floor": 3}</function>'])
def test_a_text_that_holds_no_call_is_not_called_sound(text):
    found = findings(text, server_notes={"parse_error": "Failed to call a function."})
    assert {each.fault.side for each in found} == {"model"}


@pytest.mark.parametrize("raw", [None, f"<think>So.{CALL}"])
def test_a_call_that_the_server_left_in_the_reasoning(raw):
    *_, finding = findings(raw, finish="stop", **sent(reasoning_content=f"So.{CALL}"))
    assert (finding.fault.summary, finding.fault.side) == ("the server left a call in the reasoning", "server")
