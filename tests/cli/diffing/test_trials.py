"""`check --try`. The tests with the `engines` marker run the real parsers."""

from pathlib import Path

import pytest

from cli.checks.staging import CALL, XML_CALL, sent

LFM = ("samples/diff/report.md", "--template", "samples/diff/lfm2.5.jinja")
VLLM_LOG = (Path(__file__).parents[3] / "samples/check/vllm.log").read_text()
QWEN_FLAGS = "--enable-auto-tool-choice --tool-call-parser qwen3_coder"


def vllm_log(version, text=VLLM_LOG):
    return f"(APIServer pid=1) INFO 03-14 09:12:04 [api_server.py:1351] vLLM API server version {version}\n{text}"


def lfm_reply(build, content):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}
    reply = {"object": "chat.completion", "model": "LFM2.5", "system_fingerprint": f"{build}-0a1b2c3d4"}
    return [reply | {"id": "chatcmpl-1", "choices": [choice]}]


def first_finding(run, *arguments, **stdin):
    result = run("check", "--try", *arguments, **stdin)
    assert result.status == 1
    finding = next(each for each in result.only["findings"] if each["side"] != "model")
    return finding, [(trial["change"], trial["works"]) for trial in finding["tried"]]


def test_a_fault_of_the_model_is_not_tried(run):
    result = run("check", "--try", stdin=[{"raw": CALL[:55], "finish_reason": "length"}])
    assert [finding["tried"] for finding in result.only["findings"]] == [[]]
    assert "nothing to test" in result.err


def test_an_unknown_server_cannot_be_tried(run):
    finding, tried = first_finding(run, stdin=[{"version": 1, "raw": XML_CALL, **sent(content=XML_CALL)}])
    assert tried == []
    assert "Nothing could be tried: the input does not show a server" in finding["next_step"]


def test_a_listing_has_no_place_for_the_runs(run):
    result = run("check", "--try", "-o", "lines", stdin=CALL)
    assert (result.status, "--try works only with" in result.err) == (2, True)


@pytest.mark.engines
def test_a_leaked_lfm_call_gets_a_build_that_works(run):
    finding, tried = first_finding(run, *LFM)
    assert tried == [("llama.cpp==b8606", False), (finding["fix"], True)]
    assert int(finding["fix"].removeprefix("llama.cpp==b")) >= 8646
    assert run("diff", *LFM, "--with", finding["fix"]).status == 0


@pytest.mark.engines
def test_a_build_that_cannot_be_installed_is_skipped_and_stripped_markers_are_restored(run):
    finding, tried = first_finding(run, *LFM[1:], stdin=lfm_reply("b8262", "[book_room(floor=3)]"))
    assert tried == [(finding["fix"], True)]


@pytest.mark.engines
@pytest.mark.parametrize(
    ("build", "step"), [("b9222", "differs from it in something else"), ("b99999", "Nothing could")]
)
def test_a_new_build_is_not_told_to_upgrade_to_itself_or_to_an_older_build(run, build, step):
    leaked = "<|tool_call_start|>[book_room(floor=3)]<|tool_call_end|>"
    finding, _ = first_finding(run, *LFM[1:], stdin=lfm_reply(build, leaked))
    assert step in finding["next_step"]
    assert "==" not in (finding["fix"] or "")


@pytest.mark.engines
def test_a_wrong_parser_gets_a_parser_that_works(run):
    finding, tried = first_finding(run, stdin=vllm_log("0.19.1"))
    assert tried[:2] == [("vllm==0.19.1", False), (QWEN_FLAGS, True)]
    assert finding["fix"] == QWEN_FLAGS


@pytest.mark.engines
def test_a_log_that_names_no_release_is_tried_on_the_newest(run):
    finding, tried = first_finding(run, stdin=VLLM_LOG)
    assert [works for _, works in tried] == [False, True]
    assert finding["fix"].endswith(QWEN_FLAGS)


@pytest.mark.engines
def test_if_nothing_works_the_fix_writes_a_bug_report(run):
    raw = "<tool_call>\n<function=book_room>\n<parameter=floor>\n3\n</function>\n</tool_call>"
    server = {"name": "ollama", "version": "0.24.0", "tool_parser": "qwen3-coder"}
    finding, tried = first_finding(run, stdin=[{"version": 1, "raw": raw, "server": server, **sent()}])
    assert tried[0] == ("ollama==0.24.0", False)
    assert not any(works for _, works in tried)
    assert finding["fix"].startswith("unrender shrink ")
