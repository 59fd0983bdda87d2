import re
import sys

import pytest
import typer

from unrender_cli.backends import git_url
from unrender_cli.views.diff import marked

CALL = '<tool_call>\n{"name": "ping", "arguments": {"count": 3}}\n</tool_call>'
ECHO = 'reply = {"message": {"content": record["raw"]}}'


def said(text):
    return {"role": "assistant", "content": text}


def pinged(arguments):
    return said(None) | {"tool_calls": [{"id": "x", "function": {"name": "ping", "arguments": arguments}}]}


def kinds(result):
    return [(line["id"], *line["kinds"]) for line in result.lines]


def test_a_recorded_parse_is_compared_with_ours(run):
    result = run(
        "diff",
        stdin=[
            {"id": "same", "raw": CALL, "server_message": pinged('{"count":3}')},
            {"id": "typed", "raw": CALL, "server_message": pinged('{"count": "3"}')},
            {"id": "leak", "raw": CALL, "server_message": said(CALL)},
        ],
    )
    assert kinds(result) == [("typed", "type-changed"), ("leak", "call-recovered", "markup-leaked")]
    assert (result.status, result.err) == (1, "2 different, 1 the same\n")


def test_our_own_records_are_the_same(run):
    result = run("diff", stdin=run("parse", "-o", "record", stdin={"raw": CALL}).out)
    assert (result.status, result.out) == (0, "")


def test_whitespace_is_shown_and_counts_only_when_strict(run):
    record = {"raw": "Hi.", "server_message": said("Hi.\n")}
    lenient = run("diff", stdin=record)
    assert (lenient.status, lenient.only["kinds"], lenient.only["different"]) == (0, ["whitespace"], False)
    assert run("diff", "--strict", stdin=record).status == 1


def test_nothing_to_compare_is_trouble(run):
    result = run("diff", stdin={"raw": "Hi."})
    assert result.status == 2
    assert "--with" in result.err


def test_two_runs_pair_by_text_then_by_given_id_and_never_by_number(run, saved):
    def record(id, raw, text, given=True):
        return {"id": id, "id_given": given, "raw": raw, "message": said(text)}

    old = saved("old", record("1", "a", "a", False), record("r7", "b", "b"), record("3", "c", "c", False))
    new = saved("new", record("3", "d", "c", False), record("r7", "B", "B"), record("9", "a", "A", False))
    result = run("diff", old, new)
    assert kinds(result) == [("1", "text-changed"), ("r7", "text-changed"), ("3", "unpaired"), ("3", "unpaired")]
    assert [side["id"] for side in result.lines[0]["results"]] == ["1", "9"]
    assert [line["results"][0]["parser"] for line in result.lines[2:]] == ["old", "new"]
    assert result.status == 1


FAILED = {"version": 1, "raw": CALL, "saved_from": "ollama", "server_notes": {"parse_error": "bad token"}}


def test_a_server_that_failed_is_an_exception(run, saved):
    result = run("diff", stdin=FAILED)
    assert (result.status, result.only["kinds"], result.only["results"][0]["error"]) == (1, ["exception"], "bad token")
    old, new = saved("old", FAILED), saved("new", {"raw": CALL, "server_message": pinged('{"count": 3}')})
    assert kinds(run("diff", old, new)) == [("1", "exception")]
    assert run("diff", old, old).status == 0


def test_the_report_on_a_failed_server_names_it_and_reproduces(run):
    report = run("shrink", "-o", "markdown", stdin=FAILED).out
    assert "recorded (ollama)\n  exception: bad token" in report
    assert "ollama" in report.partition("### Versions")[2].partition("###")[0]
    assert run("diff", stdin=run("shrink", stdin=FAILED).only).only["kinds"] == ["exception"]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"raw": "Go. END", "server_message": said("Go."), "server_notes": {"stop_string": "END"}}, "a stop string"),
        ({"raw": CALL[:-20], "finish": "length", "server_message": pinged('{"co')}, "ends inside a tool call"),
    ],
)
def test_a_server_that_is_right_to_differ_is_excused(run, record, cause):
    result = run("diff", stdin=record)
    assert (result.status, result.only["kinds"]) == (0, ["excused"])
    assert cause in result.only["excuse"]
    assert run("diff", "--strict", stdin=record).status == 1


def test_a_stop_string_excuses_no_other_difference(run):
    record = {"raw": f"{CALL}Go. END", "server_message": said("Go."), "server_notes": {"stop_string": "END"}}
    assert run("diff", stdin=record).status == 1


def test_plain_answers_reach_an_engine_in_the_format_of_the_others(run):
    engine = ("diff", "--with", f"transformers@{sys.prefix}")
    assert run(*engine, stdin=[{"raw": "Hi."}, {"raw": CALL}, {"raw": "Bye."}]).err == "0 different, 3 the same\n"
    alone = run(*engine, stdin=[{"raw": "Hi."}, {"raw": "Bye."}])
    assert (alone.status, alone.out, alone.err.count("pass -f")) == (2, "", 1)


def test_another_unrender_gets_a_response_template(run, saved):
    fields = {"thinking": {"open": "<mull>", "close": "</mull>"}, "content": {}}
    template = saved("model.json", {"start_anchor": "<|bot|>", "fields": fields})
    result = run("diff", "--template", template, "--with", f"unrender@{sys.prefix}", stdin="<mull>Hm.</mull>Hi.")
    assert (result.status, result.err) == (0, "0 different, 1 the same\n")


@pytest.mark.parametrize("end", ["@v1", "#v1"])
def test_a_ref_may_follow_either_sign(end, tmp_path):
    assert git_url(f"git+file:///repo{end}") == "file:///repo@v1"
    assert git_url(f"{tmp_path}{end}") == f"{tmp_path.as_uri()}@v1"


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("diff --with s", "sglang"),
        ("diff --chunk w", "whole"),
        ("shrink --code too", "too-deep"),
        ("environments --remove a", "all"),
    ],
)
def test_completion(run, monkeypatch, words, offered):
    for name, value in {"_UNRENDER_COMPLETE": "complete_bash", "COMP_WORDS": f"u {words}", "COMP_CWORD": "3"}.items():
        monkeypatch.setenv(name, value)
    assert offered in run().out.split()


def test_help_and_errors_show_no_python(run):
    assert not re.search(r"<bool>|list\[", run("diff", "-h").out + run("-h").out)
    assert "Value error" not in run("diff", "-o", "xml").err


@pytest.mark.skipif(tuple(map(int, typer.__version__.split(".")[:2])) < (0, 35), reason="older typer always shows it")
def test_help_shows_no_range(run):
    assert "<=x" not in run("diff", "-h").out


def test_bare_messages_pair_by_line(run, saved):
    result = run("diff", saved("old", said("a"), pinged("{}")), saved("new", said("a"), said(CALL)))
    assert kinds(result) == [("2", "call-lost", "markup-leaked")]
    assert "-o record" in result.err


def test_a_command_gets_records_in_one_process(run, command):
    counting = command('n = globals().get("n", 0) + 1\nreply = {"content": f"{n} {record[\'format\']}"}')
    result = run("diff", "--with", counting, stdin=[{"raw": "Hi."}, {"raw": CALL}])
    answers = [line["results"][1]["message"]["content"] for line in result.lines]
    assert answers == ["1 plain", "2 plain", "3 hermes", "4 hermes"]


def test_a_stream_that_differs_from_the_whole_is_a_finding(run, command):
    drops_a_chunk = command('reply = {"content": "".join(record.get("chunks", ["", record["raw"]])[1:])}')
    result = run("diff", "--with", drops_a_chunk, "--chunk", "2", stdin={"raw": "Hello."})
    assert [(side["streamed"], side["message"]["content"]) for side in result.only["results"]] == [
        (False, "Hello."),
        (True, "llo."),
    ]


@pytest.mark.parametrize(
    "script",
    [
        'for line in sys.stdin.readlines(): print(json.dumps({"content": json.loads(line)["raw"]}))',
        'print(json.dumps({"content": json.loads(input())["raw"]}))',
    ],
    ids=["waits for the end of its input", "answers once"],
)
def test_commands_that_do_not_converse(run, command, script):
    result = run("diff", "--with", command(script=script), "--timeout", "3", stdin=[{"raw": "a"}, {"raw": "b"}])
    assert (result.status, result.err) == (0, "0 different, 2 the same\n")


@pytest.mark.parametrize(
    ("fault", "kind", "status", "words"),
    [
        ("time.sleep(60)", "timeout", 1, "no result in 1 s"),
        ("raise KeyError('lost')", "exception", 1, "KeyError: 'lost'"),
        ("reply = {'error': 'bad token'}", "exception", 1, "bad token"),
        ("reply = {'error': 'not mine', 'failure': 'unsupported'}", "unsupported", 0, "not mine"),
        ("print('starting up')", "harness-fault", 2, "starting up"),
    ],
)
def test_a_failure_is_a_result_and_the_run_goes_on(run, command, fault, kind, status, words):
    parser = command(f'{ECHO}\nif record["raw"] == "bad" and "chunks" not in record: {fault}')
    result = run("diff", "--with", parser, "--timeout", "1", stdin=[{"raw": "bad"}, {"raw": "good"}])
    assert (kinds(result), result.status) == ([("1", kind)], status)
    assert words in result.only["results"][0]["error"]


def test_a_command_reaches_no_shell(run, command, tmp_path):
    trap = f"$(touch {tmp_path}/touched); touch {tmp_path}/touched"
    assert run("diff", "--with", f"{command(ECHO)} {trap}", stdin={"id": trap, "raw": trap}).status == 0
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("name", ["requests", "vllm==1.0 requests", "vllm>=1", "vllm@nowhere", "cmd:", "cmd:no-such"])
def test_a_wrong_parser_is_refused_before_anything_is_installed(run, name, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    result = run("diff", "--with", name, stdin={"raw": "Hi."})
    assert result.status == 2
    assert name.rpartition("@")[2] in result.err
    assert not list(tmp_path.iterdir())


def test_another_unrender_runs_in_its_own_environment(run):
    records = [{"raw": CALL}, {"raw": "Hm.</think>Hi.", "prompt": "<think>"}]
    result = run("diff", "--strict", "--with", f"unrender@{sys.prefix}", stdin=records)
    assert (result.status, result.err) == (0, "0 different, 2 the same\n")


def test_an_environment_without_the_engine_is_our_trouble(run):
    result = run("diff", "--with", f"sglang@{sys.prefix}", stdin={"raw": CALL})
    assert (result.status, result.out) == (2, "")
    assert "unrender's worker" in result.err


def test_transformers_runs_from_an_existing_environment(run):
    tagged = "<tool_call>\n<function=note>\n<parameter=text>\na </parameter> b\n</parameter>\n</function>\n</tool_call>"
    records = [{"raw": CALL + "<|im_end|>"}, {"raw": tagged}, {"raw": "[ping(count=3)]"}]
    result = run("diff", "--with", f"transformers@{sys.prefix}", stdin=records)
    assert kinds(result) == [("2", "value-changed"), ("3", "unsupported")]


def test_the_view_has_a_summary_and_keeps_text_harmless(screen):
    shown = screen("diff", stdin={"id": "[red]", "raw": "a [bold]b", "server_message": said("a \x1b[2Jb")})
    assert shown.index("1 generation: 1 different") < shown.index("[[red]]") < shown.index("a [bold]b")
    assert "\x1b[2J" not in shown


def test_only_the_differing_characters_are_marked():
    left, right = marked("keep this, one two. End", "keep that, one two.\nEnd")
    assert [left.plain[span.start : span.end] for span in left.spans] == ["is", "·"]
    assert [right.plain[span.start : span.end] for span in right.spans] == ["at", "↵"]


def test_one_parser_alone_is_compared_with_the_expected_message(run, command):
    records = [{"raw": "Hi.", "expected": said("Hi.")}, {"raw": "Hi.", "expected": said("Bye.")}]
    for parser in ("unrender", command('reply = {"content": record["raw"]}')):
        result = run("diff", "--with", parser, stdin=records)
        assert (result.status, result.only["id"], result.only["results"][0]["parser"]) == (1, "2", "expected")


def test_a_call_that_leaked_into_a_capture_is_run_again(run, command):
    capture = {"object": "chat.completion", "choices": [{"message": said(CALL), "finish_reason": "stop"}]}
    result = run("diff", "--with", command('reply = {"content": record["raw"]}'), stdin=capture)
    assert (result.only["kinds"][0], "its `content` is run" in result.err) == ("call-lost", True)
