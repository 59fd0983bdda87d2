"""The names that the docs have promised. Programs rely on each."""

import inspect
from importlib import import_module

import pytest

LIBRARY = {
    "unrender": "parse detect Parser DeltaStream Result Detection Format Tools to_delta get_format "
    "all_formats load_format call_id MAX_GENERATION Event Content Reasoning CallStart Arguments CallEnd "
    "CallDropped Extra Diagnostic Finish UnrenderError UnknownFormatError SpecError ToolsError LimitError "
    "TemplateError",
    "unrender.templates.derive": "derive",
    "unrender.templates.sandbox": "ChatTemplate",
    "unrender.templates.turns": "Turns",
    "unrender.templates.response": "load_response_template",
}
ARGUMENTS = {
    "parse": "text format tools prompt finish seed hint",
    "detect": "text tools prompt hint",
    "Parser": "format tools prompt in_reasoning seed",
    "DeltaStream": "format tools prompt in_reasoning seed",
    "load_format": "source origin",
    "call_id": "format seed index",
}
SHARED = "-f --format -o --output --template --tools --prompt --input --field --id"
PARSERS = "--with --tool-parser --reasoning-parser --timeout --strict --chunk --tokenizer"
OPTIONS = {
    "parse": f"{SHARED} --full pretty message completion record",
    "replay": f"{SHARED} --full --chunk --tokenizer --delay --eager pretty trace sse",
    "detect": f"{SHARED} pretty json",
    "check": f"{SHARED} --tokenizer pretty json",
    "diff": f"{SHARED} {PARSERS} --full pretty json",
    "shrink": f"{SHARED} {PARSERS} --code --budget markdown record",
    "environments": "--remove -o",
    "formats": "-o pretty json spec",
    "derive": "",
}
KINDS = "text snippet records messages dataset transcript request llamacpp ollama vllm sglang ovms lmstudio mlx "
KINDS += "capture http har batch"


@pytest.mark.parametrize("module", LIBRARY)
def test_imports(module):
    assert set(LIBRARY[module].split()) <= set(dir(import_module(module)))


@pytest.mark.parametrize("name", ARGUMENTS)
def test_arguments(name):
    function = getattr(import_module("unrender"), name)
    assert set(ARGUMENTS[name].split()) <= set(inspect.signature(function).parameters)


@pytest.mark.parametrize("command", OPTIONS)
def test_commands_and_their_options(run, command):
    done = run(command, "--help", columns=200)
    assert (done.status, [word for word in OPTIONS[command].split() if word not in done.out]) == (0, [])


def test_input_kinds():
    assert set(KINDS.split()) <= set(import_module("unrender_cli.inputs").KINDS)
