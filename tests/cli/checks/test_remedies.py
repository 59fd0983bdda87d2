"""The fix that a finding gets for each server."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

from cli.checks.staging import CUT, XML_CALL, findings, request, sent
from unrender_cli import checks
from unrender_cli.checks import Examiner
from unrender_cli.checks.facts import Facts
from unrender_cli.checks.findings import FAULTS
from unrender_cli.core.generation import Source
from unrender_cli.core.options import Options
from unrender_cli.core.servers import Server
from unrender_cli.inputs.events import read_event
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
    server = Server("ollama" if "options" in limit else "vllm")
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
    assert {fault.remedy for fault in FAULTS.values()} - {""} == set(TABLE) - {"unfit"}
    texts = [row.get(key, "") for rows in TABLE.values() for row in rows for key in ("step", "fix", "instead")]
    needs = {
        fact for rows in TABLE.values() for row in rows for key in ("needs", "unless") for fact in row.get(key, ())
    }
    assert needs.union(re.findall(r"\{(\w+)\}", " ".join(texts))) <= set(vars(Facts))
    keys = {"servers", "apis", "when", "needs", "unless", "advice", "instead", "step", "fix", "source", "how"}
    assert {key for rows in TABLE.values() for row in rows for key in row} <= keys
