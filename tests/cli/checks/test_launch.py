"""The launch flags that a model gets, and the table of families behind them."""

import subprocess
import sys

import pytest

import unrender
from library.judge import ROOT
from unrender_cli.checks.families import all_families, family_of, table
from unrender_cli.checks.launch import launch_flags
from unrender_cli.core.servers import SERVERS

TURNS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}{% for c in m.tool_calls or [] %}"
    '<tool_call>\n{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}\n</tool_call>'
    "{% endfor %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\nPREFILL{% endif %}"
)
NEVER, ALWAYS = "", "<think>\n"
ON_BY_DEFAULT = "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
OFF_BY_DEFAULT = "{% if enable_thinking %}<think>\n{% endif %}"


def template(folder, prefill, name="chat"):
    (path := folder / f"{name}.jinja").write_text(TURNS.replace("PREFILL", prefill))
    return path


def flags(format, server, model=None, reasons=None):
    return launch_flags(unrender.get_format(format), server, model, reasons)


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("Qwen/Qwen3-14B", "Qwen3"),
        ("qwen3:8b", "Qwen3"),
        ("/models/Qwen3.gguf", "Qwen3"),
        ("C:\\models\\Qwen3-4B-Instruct-2507-Q4_K_M.gguf", "Qwen3 Instruct"),
        ("hf.co/unsloth/Qwen3-30B-A3B-Thinking-2507-GGUF:Q8_0", "Qwen3 Thinking"),
        ("/cache/models--Qwen--Qwen3-Coder-30B-A3B-Instruct/snapshots/0a1b", "Qwen3-Coder"),
        ("qwen3.6:27b", "Qwen3.6"),
        ("DeepSeek-R1-0528-Qwen3-8B", "DeepSeek R1-0528"),
        ("NousResearch/Hermes-3-Llama-3.1-8B", "Hermes 2 Pro and 3"),
        ("accounts/host/models/glm-4p6", "GLM-4.5 and 4.6"),
        ("Qwen3.9-8B", None),
        ("deepseek_v31", None),
        ("gemma:4b", None),
        ("my-model", None),
        (None, None),
    ],
)
def test_a_name_gives_its_family(name, family):
    found = family_of(name)
    assert (found and found.name) == family


@pytest.mark.parametrize("family", all_families(), ids=lambda family: family.name)
def test_a_row_agrees_with_itself_and_with_the_catalog(family):
    for name in filter(None, [family.repository, family.ollama_name]):
        assert (family_of(name), unrender.get_format(name).name) == (family, family.format)
    assert family_of(family.name) == family
    assert family.reasons in ("always", "sometimes", "never")
    assert set(family.run_on) <= set(table()["releases"])
    for server, parsers in family.servers.items():
        assert server in SERVERS and set(parsers.fails) <= {"calls", "reasoning"}
        assert not parsers.tools or parsers.tools in unrender.get_format(family.format).engine_names(server)[0]
        # Cohere's reasoning parser also removes the markers around an answer.
        assert family.reasons != "never" or not parsers.reasoning or family.format.startswith("cohere")


def test_models_of_one_format_get_their_own_parsers():
    assert flags("glm47", "sglang", "zai-org/GLM-4.6").tools == "--tool-call-parser glm"
    assert flags("glm47", "sglang", "zai-org/GLM-5").tools == "--tool-call-parser glm47"
    assert flags("hermes", "vllm", "Qwen/Qwen3-8B").reasoning == "--reasoning-parser qwen3"
    assert flags("hermes", "vllm", "Qwen/Qwen3-4B-Instruct-2507").reasoning is None


@pytest.mark.parametrize("format", ["hermes", "deepseek_v3", "qwen3_coder", "glm47"])
def test_an_unknown_model_gets_a_reasoning_parser_only_with_evidence(format):
    assert flags(format, "vllm", "my-model").reasoning is None
    assert flags(format, "vllm", "my-model", "sometimes").reasoning


def test_ollamas_one_parser_follows_the_evidence():
    assert flags("qwen3_coder", "ollama").tools == "PARSER qwen3-coder"
    assert flags("qwen3_coder", "ollama", None, "always").tools == "PARSER qwen3.5"


def test_evidence_outweighs_the_name():
    assert flags("hermes", "vllm", "Qwen2.5-7B-tuned", "sometimes").reasoning == "--reasoning-parser qwen3"
    assert flags("hermes", "vllm", "Qwen3-8B-tuned", "never").reasoning is None
    assert flags("hermes", "vllm", "MiMo-VL-7B-RL", "never").reasoning == "--reasoning-parser qwen3"
    assert flags("qwen3_coder", "sglang", "Qwen3-8B-tuned").tools == "--tool-call-parser qwen3_coder"


def test_no_flag_is_given_where_none_works():
    for model in ("ai21labs/AI21-Jamba-1.5-Mini", None):
        found = flags("jamba", "vllm", model)
        assert found.tools is None and "No parser of vLLM 0.36.0" in found.note
    assert flags("hermes", "llamacpp", "SmolLM3-3B").tools is None


def test_a_parser_of_a_later_release_names_that_release():
    found = flags("qwen3_coder", "ollama", "qwen3.8:27b")
    assert (found.renderer, found.since, found.run_on) == ("RENDERER qwen3.8", "0.32.13", None)


@pytest.mark.parametrize(
    ("prefill", "reasons"), [(NEVER, "never"), (ALWAYS, "always"), (ON_BY_DEFAULT, "sometimes"), (OFF_BY_DEFAULT, None)]
)
def test_the_template_decides_about_reasoning(prefill, reasons, run, tmp_path):
    shown = run("formats", "my-model", "--template", template(tmp_path, prefill)).only
    assert (shown["name"] in ("hermes", "chat"), shown["reasons"]) == (True, reasons)
    assert bool(shown["launch"]["vllm"]["reasoning"]) == (reasons in ("always", "sometimes"))


def test_formats_prints_the_family_and_its_flags(run, screen):
    shown = run("formats", "qwen3.6:27b").only
    assert shown["family"] == {"name": "Qwen3.6", "repository": "Qwen/Qwen3.6-27B", "ollama_name": "qwen3.6"}
    assert shown["launch"]["ollama"] == {"tools": "PARSER qwen3.5", "reasoning": None, "renderer": "RENDERER qwen3.5"}
    assert (shown["reasons"], shown["run_on"]["vllm"]) == ("sometimes", "0.36.0")
    coder = screen("formats", "Qwen/Qwen3-Coder-30B-A3B-Instruct", stdin="", columns=100)
    assert "--enable-auto-tool-choice --tool-call-parser qwen3_coder  # run on 0.36.0\n" in coder
    assert "--reasoning-parser" not in coder
    assert "qwen3-coder, qwen3.5" in screen("formats", stdin="")


def test_a_format_with_only_reasoning_shows_its_reasoning_parser(run):
    launch = run("formats", "deepseek_r1").only["launch"]
    assert launch["vllm"] == {"tools": None, "reasoning": "--reasoning-parser deepseek_r1"}
    assert "llamacpp" not in launch


@pytest.mark.engines
@pytest.mark.parametrize(("prefill", "status", "line"), [(ON_BY_DEFAULT, 0, "works"), (OFF_BY_DEFAULT, 1, "WRONG")])
def test_the_verification_notices_answers_that_come_back_as_reasoning(prefill, status, line, tmp_path):
    template(tmp_path, prefill, "Qwen3-8B")
    command = [sys.executable, "-m", "benchmarks.launch_flags", "vllm==0.36.0", "--family", "^Qwen3$"]
    done = subprocess.run([*command, "--templates", tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()[0]) == (status, line)
    assert ("reasoning-moved" in done.stdout) == bool(status)
