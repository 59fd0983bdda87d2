"""The fix that a finding gets for each server."""

import json
import re
import shlex
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from cli.checks.staging import CALL, CUT, XML_CALL, call, findings, request, sent
from real_servers.faults import FAULTS as STAGED
from unrender_cli import checks
from unrender_cli.checks import Examiner, families, releases, remedies
from unrender_cli.checks.facts import Facts
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.core.generation import Source
from unrender_cli.core.options import Options
from unrender_cli.core.servers import SERVERS, Server
from unrender_cli.inputs.events import read_event
from unrender_cli.inputs.events.rows import rows_of
from unrender_cli.parsing.pipeline import Pipeline

CODER = "Qwen/Qwen3-Coder-30B-A3B-Instruct"
TABLE = tomllib.loads((Path(checks.__file__).parent / "remedies.toml").read_text())


def report_on(server, *events):
    examiner = Examiner(Pipeline(Options()))
    for topic, words in events:
        examiner.take_event(read_event(words, Source("log", 1), server, topic)._replace(server=server))
    return examiner.report().to_dict()


@pytest.mark.parametrize(
    ("server", "fix"),
    [
        (Server("vllm", tool_parser="hermes"), "--enable-auto-tool-choice --tool-call-parser qwen3_coder"),
        (Server("vllm", model="Qwen/Qwen3-8B"), "--enable-auto-tool-choice --tool-call-parser qwen3_coder"),
        (Server("sglang", tool_parser="qwen25"), "--tool-call-parser qwen3_coder"),
        (Server("sglang", model="stepfun-ai/Step-3.5-Flash"), "--tool-call-parser step3p5"),
        (Server("ollama", tool_parser="ministral"), "PARSER qwen3-coder"),
        (Server("ovms", tool_parser="hermes3"), "--tool_parser qwen3coder"),
        (Server(), "unrender formats qwen3_coder"),
    ],
)
def test_the_fix_names_the_parser_for_what_the_model_wrote(server, fix):
    assert findings(XML_CALL, server=server, **sent(content=XML_CALL))[0].fix == fix


def test_a_parser_that_is_right_already_is_not_the_fix():
    server = Server("vllm", "0.11.0", CODER, "qwen3_coder")
    [finding] = findings(XML_CALL, server=server, **sent(content=XML_CALL))
    assert finding.fix is None
    assert finding.reproduce == "unrender diff log --id 1 --with vllm==0.11.0 --tool-parser qwen3_coder"


@pytest.mark.parametrize(
    ("server", "topic", "words", "fix"),
    [
        (
            Server("ollama"),
            "prompt_truncated",
            'msg="truncating input prompt" limit=4096 prompt=9000',
            "OLLAMA_CONTEXT_LENGTH=16384 ollama serve",
        ),
        (
            Server("llamacpp"),
            "context_overflow",
            "request (5000 tokens) exceeds the available context size (4096 tokens)",
            "--ctx-size 8192",
        ),
        (Server("llamacpp"), "context_overflow", "Context size has been exceeded.", None),
        (Server("llamacpp"), "no_tool_parser", "tools param requires --jinja flag", "--jinja"),
        (Server("vllm", model=CODER), "no_tool_parser", "", "--enable-auto-tool-choice --tool-call-parser qwen3_coder"),
        (Server("vllm", context_size=8192), "context_overflow", "", "--max-model-len 16384"),
        (Server("ollama", model="phi3"), "no_tool_support", "phi3 does not support tools", "ollama pull phi3"),
    ],
)
def test_the_fix_for_a_servers_own_words(server, topic, words, fix):
    assert report_on(server, (topic, words))["findings"][0]["fix"] == fix


def test_the_report_has_the_context_that_serves_every_prompt():
    cuts = [("prompt_truncated", f"truncating input prompt limit=2048 prompt={size}") for size in (3000, 20000, 5000)]
    [finding] = report_on(Server("ollama"), *cuts)["findings"]
    assert (finding["count"], finding["fix"]) == (3, "OLLAMA_CONTEXT_LENGTH=32768 ollama serve")


@pytest.mark.parametrize(
    ("limit", "fix"),
    [
        ({"max_tokens": 50}, '"max_tokens": 4096'),
        ({"max_completion_tokens": 4000}, '"max_completion_tokens": 16384'),
        ({"options": {"num_predict": 50}}, '"options": {"num_predict": 4096}'),
    ],
)
def test_the_limit_is_raised_in_the_requests_own_field(limit, fix):
    server = Server("ollama" if "options" in limit else "llamacpp")
    assert findings(CUT, finish="length", server=server, **request(**limit))[0].fix == fix


@pytest.mark.parametrize("model", ["a; touch b", "$(id)", "it's", "--help", "a\x1b[2Jb", "{model}"])
def test_a_name_from_the_input_stays_one_harmless_word(model):
    [finding] = report_on(Server("ollama", model=model), ("no_tool_support", "m does not support tools"))["findings"]
    assert finding["fix"] is None
    [finding] = report_on(Server("lmstudio", model=model, context_size=4096), ("context_overflow", ""))["findings"]
    is_usable = model.isprintable() and not model.startswith("-")
    assert (finding["fix"] and shlex.split(finding["fix"])[2:-2]) == ([model] if is_usable else None)


def test_a_failed_load_asks_for_no_more_logging():
    report = report_on(Server("llamacpp"), ("load_failed", "error loading model: model is corrupted or incomplete"))
    assert (report["not_checked"], "Download it again" in report["findings"][0]["next_step"]) == ([], True)


def test_the_table_and_the_faults_agree():
    assert {name for fault in FAULTS.values() for name in fault.remedy.split()} == set(TABLE) - {"unfit"}
    texts = [row.get(key, "") for rows in TABLE.values() for row in rows for key in ("step", "fix", "instead")]
    needs = {
        fact for rows in TABLE.values() for row in rows for key in ("needs", "unless") for fact in row.get(key, ())
    }
    assert needs.union(re.findall(r"\{(\w+)\}", " ".join(texts))) <= set(vars(Facts))
    keys = {"servers", "apis", "when", "needs", "unless", "advice", "instead", "step", "fix", "source", "how"}
    keys |= {"tests", "from_source"}
    assert {key for rows in TABLE.values() for row in rows for key in row} <= keys


def test_every_row_names_its_staged_faults_or_is_marked_as_untried():
    rows = [row for rows in TABLE.values() for row in rows]
    assert [row for row in rows if bool(row.get("tests")) == row.get("from_source", False)] == []
    assert {name for row in rows for name in row.get("tests", ())} <= set(STAGED)


def test_no_table_names_a_release_after_the_newest():
    named = [(row.server, release) for row in releases._table() for release in (row.fixed, row.last_broken)]
    named += families.table()["releases"].items()
    named += [(server, release) for server, firsts in families.table()["since"].items() for release in firsts.values()]
    for server, release in named:
        if version := releases.version_of(release):
            assert version <= releases.version_of(SERVERS[server].newest_release)


def test_every_kind_in_the_table_of_releases_is_looked_up_there():
    assert {kind for row in releases._table() for kind in row.kinds} <= set(remedies._IN_RELEASES)


def advice(finding):
    return f"{finding.fault.next_step} {finding.fix}"


@pytest.mark.parametrize(
    ("server", "fields", "fix"),
    [
        ("ollama", {"max_tokens": 50, "options": {"num_predict": 50}}, '"max_tokens": 4096'),
        ("ollama", {"think": False}, '"options": {"num_predict": 4096}'),
        ("vllm", {"input": "A room, please."}, '"max_output_tokens": 1024'),
    ],
)
def test_the_shape_of_an_old_records_request_shows_its_api(server, fields, fix):
    assert findings(CUT, finish="length", server=Server(server), **request(**fields))[0].fix == fix


def test_a_record_keeps_the_api_that_the_reply_showed(run):
    message = {"role": "assistant", "content": "", "thinking": f"I book it. {CALL}"}
    record = run("parse", "-o", "record", stdin={"model": "qwen3", "message": message, "done": True}).only
    assert record["api"] == "ollama"
    assert run("check", stdin=record).only["findings"][0]["fix"] == '"think": false'
    assert run("check", stdin=record | {"api": "openai"}).only["findings"][0]["fix"] == '"reasoning_effort": "none"'


@pytest.mark.parametrize(("temperature", "is_advised"), [(0.7, True), (0, False)])
def test_a_temperature_of_zero_is_not_lowered(temperature, is_advised):
    [finding] = findings(call('{"floor": 3'), **request(temperature=temperature))
    assert ("temperature" in advice(finding)) == is_advised
    assert "less quantized" in advice(finding)


@pytest.mark.parametrize("stream", [True, False])
def test_only_a_stream_is_told_to_turn_streaming_off(stream):
    server = Server("vllm", "0.11.0", CODER, "qwen3_coder")
    [finding] = findings(XML_CALL, server=server, **sent(content=XML_CALL), **request(stream=stream))
    assert ("stream" in advice(finding)) == stream


def test_the_newest_release_is_not_told_to_upgrade():
    server = Server("vllm", SERVERS["vllm"].newest_release, CODER, "qwen3_coder")
    [finding] = findings(XML_CALL, server=server, **sent(content=XML_CALL))
    assert finding.fault.next_step.startswith("Report it to the maintainers of vLLM")


def test_a_customer_of_a_hosted_api_gets_no_flag_log_or_server_command():
    hosted = Server("hosted", model=CODER, context_size=8192)
    texts = [
        advice(remedies.with_remedy(Finding(fault, ""), hosted)) for fault in FAULTS.values() if fault.side != "log"
    ]
    texts.append(remedies.how_to_show_raw_text(hosted))
    unfit = r"(?i) --(?!raw|repair|template)|\b(?:re)?start (?:it|the)|'s log|verbose|newest|unrender (?:diff|formats)"
    assert [text for text in texts if re.search(unfit, text)] == []


@pytest.mark.parametrize("server", ["ollama", "lmstudio"])
def test_a_server_that_contains_llamacpp_gets_none_of_its_flags(server):
    steps = [row.keys.get("next_step", "") for row in rows_of("llamacpp")]
    faults = [replace(FAULTS["template-error"], next_step=step) for step in steps if "llama-server" in step]
    fitted = [remedies.with_remedy(Finding(fault, ""), Server(server)).fault.next_step for fault in faults]
    assert fitted
    assert [step for step in fitted if "llama-server" in step] == []


def test_an_answer_that_came_as_reasoning_needs_no_reasoning_parser():
    server = Server("vllm", model="Qwen/Qwen2.5-7B-Instruct", reasoning_parser="qwen3")
    [finding] = findings("Room 3 is free.", server=server, **sent(reasoning_content="Room 3 is free."))
    assert finding.fix == "without --reasoning-parser"


def test_a_leaked_closer_of_a_call_needs_no_reasoning_parser():
    reply = sent('{"floor": 3}', content="</tool_call>", reasoning_content="Hm.")
    [finding] = findings(f"<think>Hm.</think>{CALL}", server=Server("vllm", model="Qwen/Qwen3-8B"), **reply)
    assert (finding.fault.kind, finding.fix) == ("leaked-markup", None)


def test_a_leaked_call_whose_arguments_are_a_string_says_so():
    text = call(json.dumps('{"floor": 3}'))
    [*_, finding] = findings(text, server=Server("vllm", tool_parser="hermes"), **sent(content=text))
    assert "encoded twice" in advice(finding)


def test_the_note_of_a_family_is_printed_with_its_flags():
    [finding] = report_on(Server("vllm", model="deepseek-ai/DeepSeek-V3"), ("no_tool_parser", ""))["findings"]
    assert "tool_chat_template_deepseekv3.jinja" in finding["next_step"]


@pytest.mark.parametrize(
    ("logging", "how"),
    [(None, "--enable-log-outputs"), ("verbose", "stream the request,"), ("parse only", "proxy --raw")],
)
def test_a_log_level_is_advised_only_if_it_is_off_and_would_help(logging, how):
    text = remedies.how_to_show_raw_text(Server("vllm", logging=logging))
    assert how in text
    assert ("--enable" in text) == (logging is None)


@pytest.mark.parametrize(("flags", "fix"), [("'max_model_len': 4096", "--max-model-len 16384"), ("'port': 1", None)])
def test_the_default_context_of_vllm_is_the_models_largest(run, flags, fix):
    lines = [
        f"INFO 01-04 18:05:22 [utils.py:96] non-default args: {{'model': 'm', {flags}}}",
        "INFO 01-04 18:05:22 [model.py:24] Using max model len 4096",
        "ERROR 01-04 18:05:23 [serving_chat.py:2] ValueError: This model's maximum context length is 4096 tokens. "
        "However, your request has 9000 input tokens. Please reduce the length of the input messages.",
    ]
    assert run("check", stdin="\n".join(lines)).only["findings"][0]["fix"] == fix


def test_the_command_in_a_fix_prints_the_chat_template(run, tmp_path):
    source = "{% for message in messages %}{{ message.content }}{% endfor %}"
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": source}))
    assert run("derive", tmp_path, "-o", "chat-template").out == source


@pytest.mark.parametrize(
    ("text", "server", "is_offered"),
    [
        (CALL, Server("hosted"), True),
        (CALL, Server(), True),
        (f"{CALL}\nThat was the call.", Server("hosted"), False),
        (call(name="other_tool"), Server("hosted"), False),
        (CALL, Server("vllm", tool_parser="mistral"), False),
    ],
)
def test_repair_is_offered_if_it_would_have_worked_and_no_cure_is_known(text, server, is_offered):
    found = findings(None, server=server, finish="stop", **sent(content=text), **request())
    assert any("--repair" in each.as_shown().fault.next_step for each in found) == is_offered
