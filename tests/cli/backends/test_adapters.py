"""The parts that run an engine, tried on mock engines."""

import logging
import subprocess
import sys
from pathlib import Path

import gguf
import pytest

from cli.generations import generation_of
from unrender_cli import backends
from unrender_cli.backends import environments
from unrender_cli.backends.adapters import base, run_job
from unrender_cli.backends.adapters.tokenizer import Tokenizer, keep_whole
from unrender_cli.backends.jobs import engine_job
from unrender_cli.backends.servers.scripted_model import ScriptedModel
from unrender_cli.core.message_builder import client_message
from unrender_cli.core.options import Options, Settings
from unrender_cli.core.servers import Server
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import Pipeline

CALL = '<tool_call>\n{"name": "ping", "arguments": {}}\n</tool_call>'


class Mock(base.Adapter):
    """Its `qwen3` needs both think tags, and its `deepseek_r1` takes everything up to a closer for reasoning."""

    @staticmethod
    def parser_names():
        return ["hermes", "glm45", "glm47"], ["qwen3", "deepseek_r1"]

    def reply(self, chunks, *, stream):
        text = "".join(chunks)
        if self.setup.tool_parser == "glm45":
            raise ValueError("needs the checkpoint")
        if "raise" in text:
            raise IndexError("no such call")
        if "tokenize" in text:
            try:
                Tokenizer(self.setup).apply_chat_template()
            except AttributeError:
                logging.getLogger("mock").exception("swallowed")
        parser = self.setup.reasoning_parser
        reasons = parser == "deepseek_r1" or (parser == "qwen3" and "<think>" in text)
        if "refuse" in text:
            return [(1, {"choices": [{"delta": {"content": "r"}}]}), (2, {"error": {"message": "no more"}})]
        return [(0, {"choices": [{"delta": {"reasoning_content" if reasons else "content": text}}]})]


def job(raw, chunks=None, settings=None, **known):
    case = Parsed(Pipeline(Options()), generation_of(raw, **known))
    return engine_job("vllm", case, chunks, settings or Settings())


def answer(job):
    names = []
    return run_job.answer(Mock, job, names.extend), names


@pytest.mark.parametrize(
    ("raw", "prompt", "names"),
    [
        (CALL, None, ["hermes"]),
        (f"<think>Hm.</think>{CALL}", None, ["hermes", "qwen3"]),
        (f"Hm.</think>{CALL}", "<think>\n", ["hermes", "deepseek_r1"]),
    ],
)
def test_the_reasoning_parser_is_one_that_suits_the_model(raw, prompt, names):
    assert answer(job(raw, prompt=prompt))[1] == names


def test_parser_names_can_be_overridden():
    settings = Settings(tool_parsers=("qwen", "glm47"), reasoning_parsers=("none",))
    assert answer(job(f"<think>Hm.</think>{CALL}", settings=settings))[1] == ["glm47"]


def test_an_engine_gets_no_end_token_and_a_tool_for_each_call():
    made = job(CALL + "<|im_end|>", [CALL[:5], CALL[5:] + "<|im", "_end|>"])
    assert (made["raw"], made["chunks"]) == (CALL, [CALL[:5], CALL[5:]])
    assert [tool["function"]["name"] for tool in made["body"]["tools"]] == ["ping"]


def test_an_engine_is_blamed_only_for_its_own_exception():
    factory = logging.getLogRecordFactory()
    run_job.watch_logged_errors()
    try:
        assert answer(job("raise", format="hermes"))[0] == {"error": "IndexError: no such call", "deltas": []}
        assert answer(job("tokenize", format="hermes"))[0]["failure"] == "harness-fault"
        assert answer(job("Hi.", format="glm45"))[0]["failure"] == "not-run"
        assert answer(job("Hi.", format="lfm2"))[0]["failure"] == "unsupported"
    finally:
        logging.setLogRecordFactory(factory)


def test_an_error_in_a_stream_keeps_the_deltas_before_it():
    assert answer(job("refuse", ["refuse"], format="hermes"))[0] == {
        "error": "no more",
        "deltas": [(1, {"content": "r"})],
    }


def test_calls_of_a_whole_message_are_not_joined_by_index():
    calls = [{"index": 0, "function": {"name": "ping", "arguments": text}} for text in ("{}", '{"n": 2}')]
    message = client_message([base.delta_of({"message": {"tool_calls": calls}})])
    assert [call["function"] for call in message.to_openai()["tool_calls"]] == [c["function"] for c in calls]


def test_a_marker_that_a_parser_looks_up_is_one_token_in_one_chunk():
    tokenizer = Tokenizer(base.Setup())
    marker = tokenizer.get_vocab().get("<go>")
    assert tokenizer.encode("a<go>") == [ord("a"), marker]
    assert tokenizer.decode([marker, ord("é")]) == "<go>é"
    assert keep_whole(list("a<go>b"), tokenizer.special) == ["a", "<go>", "b"]


def test_stubs_replace_only_required_imports_and_tell_when_a_parser_calls_one(tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/__init__.py").write_text("")
    (tmp_path / "toy/parser.py").write_text(
        "import absent_gpu.nn as nn\n"
        "try:\n    import absent_extra\nexcept ImportError:\n    absent_extra = None\n"
        "@nn.compile\nclass Layer(nn.Module):\n    weight: nn.Tensor | None = None\n"
        "def parse():\n    nn.run()\n"
    )
    script = (
        "from adapters import stubs; stubs.install('toy'); import sys, toy.parser as toy\n"
        "print(toy.absent_extra, toy.Layer.__name__, 'absent_gpu' in sys.modules, stubs.misused)\n"
        "toy.parse(); print(*stubs.misused)"
    )
    path = f"import sys; sys.path += {[str(tmp_path), str(Path(backends.__file__).parent)]}\n"
    done = subprocess.run([sys.executable, "-I", "-c", path + script], capture_output=True, text=True, check=True)
    assert done.stdout.startswith("None Layer False []\nabsent_gpu.nn cannot be imported")


def test_an_interrupted_build_leaves_no_environment(tmp_path, monkeypatch, run):
    def interrupt(unfinished):
        assert unfinished.python.exists()
        raise KeyboardInterrupt

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        environments._virtual("vllm==1.0", interrupt)
    assert run("environments").out == ""

    built = environments._virtual("vllm==1.0", lambda unfinished: None)
    assert environments.release("vllm", "1.0") == built
    assert run("environments").only["name"] == "vllm==1.0"
    assert run("environments", "--remove", "..").status == 2
    assert run("environments", "--remove", "vllm==1.0").status == 0
    assert environments.cached() == []


def test_made_up_tools_have_the_types_of_our_parse():
    raw = "<function=f>\n<parameter=n>\n2\n</parameter>\n<parameter=s>\nx\n</parameter>\n</function>"
    [tool] = job(raw)["body"]["tools"]
    assert tool["function"]["parameters"]["properties"] == {"n": {"type": "integer"}, "s": {"type": "string"}}


@pytest.mark.parametrize(
    ("raw", "known", "first"),
    [
        ("[f(a=1)]", {"format": "pythonic"}, "pythonic"),
        ("[f(a=1)]", {"format": "pythonic", "server": Server(model="Llama-4-Scout")}, "llama4_pythonic"),
        ("<|python_start|>[f(a=1)]<|python_end|>", {}, "llama4_pythonic"),
    ],
)
def test_the_model_picks_among_an_engines_parsers(raw, known, first):
    assert job(raw, **known)["server"]["tool_parsers"][0] == first


def test_the_scripted_model_predicts_its_script_from_the_position_alone(tmp_path):
    model = ScriptedModel({"<go>": False}, "<s>", "</s>")
    starts = [model.add(["<go>", "é b"], earliest=5), model.add(["x"])]
    model.write(tmp_path / "model.gguf")
    tensors = {tensor.name: tensor.data for tensor in gguf.GGUFReader(tmp_path / "model.gguf").tensors}
    following = (tensors["position_embd.weight"] @ tensors["output.weight"].T).argmax(axis=1)
    assert (starts, len(following)) == ([5, 8], model.context_size)
    assert [model.tokens[id].decode() for id in following[3:9]] == ["</s>", "<go>", "é b", "</s>", "x", "</s>"]


@pytest.mark.parametrize("engine", ["llama.cpp", "ollama"])
def test_a_server_that_does_not_start_says_why(run, tmp_path, engine):
    (binary := tmp_path / "server").write_text("#!/bin/sh\necho 'error: no such CPU' >&2; exit 3\n")
    binary.chmod(0o755)
    result = run("diff", "--with", f"{engine}@{binary}", "--template", "samples/diff/json_calls.jinja", stdin=CALL)
    assert (result.status, "ended with status 3: error: no such CPU" in result.err) == (2, True)


def test_the_request_reaches_the_engine_and_what_cannot_is_named():
    body = {"tool_choice": "required", "chat_template_kwargs": {"thinking": False}, "temperature": 1, "turbo": True}
    made = job(CALL, request=body)
    assert (made["body"]["tool_choice"], made["body"]["chat_template_kwargs"]) == ("required", {"thinking": False})
    assert "temperature" not in made["body"]
    assert made["omitted"] == ["`turbo`"]


def test_an_api_that_an_adapter_lacks_is_not_run():
    reply = answer(job(CALL, request={"input": "Hi."}))[0]
    assert (reply["failure"], "/v1/responses" in reply["error"]) == ("not-run", True)


def test_the_parser_that_the_input_names_is_run_on_a_text_of_another_format():
    assert answer(job(CALL, server=Server(tool_parser="glm47")))[1] == ["glm47"]
