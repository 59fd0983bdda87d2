"""What unrender reads in a real server's log is what the model generated and what the client received."""

import json
import time

import pytest

from real_servers import real_server
from unrender_cli.core.generation import Generation
from unrender_cli.inputs import read

pytestmark = pytest.mark.real_servers

TOOLS = [{"type": "function", "function": {"name": "find_train", "parameters": {"type": "object"}}}]
CALL = '<think>\nHm.\n</think>\n\n<tool_call>\n{"name": "find_train", "arguments": {"to": "Zürich"}}\n</tool_call>'
ANSWER = '<think>\nNo.\n</think>\n\nIt\'s "on time" 🚆, as a rule, on every day of the week.'
VLLM = "--enable-auto-tool-choice --tool-call-parser hermes --enable-log-requests --enable-log-outputs"
SGLANG = "--tool-call-parser qwen --log-requests --log-requests-level 3"
REASONING = " --reasoning-parser qwen3"
SETUPS = {
    "vllm": ("vllm", VLLM + REASONING, {"VLLM_LOGGING_LEVEL": "DEBUG"}),
    "vllm-rust": ("vllm", VLLM + REASONING, {"VLLM_USE_RUST_FRONTEND": "1"}),
    "sglang": ("sglang", SGLANG + REASONING, {}),
    "sglang-json": ("sglang", SGLANG + REASONING + " --log-requests-format json", {}),
    "mlx": ("mlx", "--log-level DEBUG", {}),
}


@pytest.fixture(scope="module", params=SETUPS)
def setup(request):
    return request.param


@pytest.fixture(scope="module")
def server(setup, tmp_path_factory):
    name, flags, variables = SETUPS[setup]
    replies = {"Zürich": CALL, "late": ANSWER}
    folder = tmp_path_factory.mktemp(setup)
    with real_server(name, folder, flags=flags.split(), replies=replies, variables=variables) as started:
        yield started


def chat(server, question, **keys):
    """Return the body of the reply, and the last item that unrender reads in the log."""
    status, body = server.chat(question, tools=TOOLS, **keys)
    assert status == 200, body
    time.sleep(1)  # A server writes its last lines after it has answered.
    *_, last = read([str(server.log)])
    assert isinstance(last, Generation), last
    return body, last


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_call(server, setup, stream):
    _, generation = chat(server, "A train to Zürich, please.", stream=stream)
    has_raw_text = setup != "vllm-rust" and (stream or setup != "vllm")
    assert generation.raw == (CALL if has_raw_text else None)
    if not has_raw_text:
        assert [str(call) for call in generation.received.calls] == ['find_train({"to": "Zürich"})']
    assert generation.request.tools == (None if setup == "vllm-rust" else TOOLS)
    assert (generation.finish, generation.events, generation.input_warnings) == ("stop", (), ())


def test_the_token_counts_are_those_that_the_client_got(server):
    body, generation = chat(server, "Is it late?", max_tokens=12)
    usage = json.loads(body)["usage"]
    assert (generation.finish, *generation.usage[:2]) == ("length", usage["prompt_tokens"], 12)


def test_check_finds_no_fault_in_a_healthy_log(server, run):
    server.send("/tokenize", {"model": server.model, "prompt": "Hi"})
    chat(server, "Is it late?", stream=True)
    checked = run("check", server.log, "--ignore", "cut-off")
    assert (checked.status, checked.only["findings"], checked.err) == (0, [], "")
