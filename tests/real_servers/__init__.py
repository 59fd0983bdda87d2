"""Real vLLM, SGLang and mlx-lm servers with a scripted model, for tests marked `real_servers`. No GPU is needed.

The HTTP server, the chat template, the parsers, the detokenizer and the logging are the real ones. Only the choice of
tokens is scripted:

    with real_server("vllm", tmp_path, flags=["--reasoning-parser", "qwen3"], replies={"Hi": "Hello."}) as server:
        status, body = server.chat("Hi", stream=True)
    print(server.url, server.log.read_text())

SGLang's scheduler is replaced, so its grammars, its stop strings and its own log lines are missing. Only mlx-lm gives
logprobs. vLLM answers with status 500 if the scripted reply breaks the grammar of the request.
"""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from unrender_cli.backends import adapters

TEMPLATE = Path(__file__).with_name("template.jinja").read_text()  # ChatML, with `<think>` and calls as JSON.
MARKERS = ("<think>", "</think>", "<tool_call>", "</tool_call>")
CONTEXT_SIZE = 4096

_SCRIPTS = Path(__file__).with_name("scripted")
_START_SECONDS = 900
_OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "SGLANG_HOST_IP": "127.0.0.1",
}
_COMMANDS = {
    "vllm": "-m vllm.entrypoints.cli.main serve {model} --enforce-eager --no-async-scheduling "
    "--max-num-batched-tokens 8192 --distributed-executor-backend vllm_executor.ScriptedExecutor",
    "sglang": "-m sglang_server --model-path {model} --device cpu",
    "mlx": "-m mlx_server --model {model}",
}


class ServerExitedError(RuntimeError):
    """The server ended before it was ready, for example because it refused a flag. The message is its log."""


@dataclass(frozen=True)
class RealServer:
    url: str  # Without `/v1`.
    model: str
    log: Path  # Standard output and standard error. It is complete once the server has stopped.

    def script(self, replies):
        """Replace the model's replies, without a restart. `real_server` describes them."""
        self.log.with_name("replies.json").write_text(json.dumps(replies))

    def send(self, path, body=None):
        """POST the body, or GET if there is none. Return the status and the text of the response."""
        data = None if body is None else json.dumps(body).encode()
        request = Request(self.url + path, data, {"Content-Type": "application/json"})
        try:
            response = build_opener(ProxyHandler({})).open(request, timeout=120)
        except HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode()

    def chat(self, messages, **keys):
        """Send a chat request. `messages` may be the text of one user message."""
        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        return self.send("/v1/chat/completions", {"model": self.model, "messages": messages, **keys})


@contextmanager
def real_server(
    name, folder, *, template=TEMPLATE, flags=(), replies=None, model="acme/chat", markers=MARKERS, variables=None
):
    """Start the server "vllm", "sglang" or "mlx" on loopback, with its files in `folder`, and stop it afterwards.

    `replies` maps a cue to the text that the model generates before its end token. The cue that ends last in the prompt
    wins, and a prompt with no cue gets "OK.". Each of the `markers` becomes one token, which is a special token if it
    starts with `<|`. `variables` are added to the server's environment.
    """
    from real_servers.install import installed

    environment = installed()
    _write_model(environment / "model", folder / model, template, markers)
    port = free_port()
    server = RealServer(f"http://127.0.0.1:{port}", model, folder / f"{name}.log")
    server.script(replies or {})
    arguments = [*_COMMANDS[name].format(model=model).split(), "--host", "127.0.0.1", "--port", str(port), *flags]
    ours = {
        "PYTHONPATH": str(_SCRIPTS),
        "PYTHONUNBUFFERED": "1",
        "SCRIPTED_MODEL": model,
        "SCRIPTED_STUBS": str(Path(adapters.__file__).with_name("stubs.py")),
        "VLLM_TARGET_DEVICE": "cpu",
    }
    inherited = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    with running(server, [environment / "bin/python", *arguments], inherited | _OFFLINE | ours | (variables or {})):
        yield server


@contextmanager
def running(server, command, variables, health="/health"):
    """Run the server's command in the folder of its log, and stop it afterwards."""
    with server.log.open("wb") as log:
        process = subprocess.Popen(
            command,
            cwd=server.log.parent,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        _wait_until_ready(server, process, health)
        yield server
    finally:
        # A graceful stop would add errors about the shutdown to the log.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _write_model(base, folder, template, markers):
    config, tokenizer, tokenizer_config = (
        json.loads((base / name).read_text()) for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    vocabulary = tokenizer["model"]["vocab"]
    new_markers = [marker for marker in markers if marker not in vocabulary]
    for token_id, marker in enumerate(new_markers, len(vocabulary)):
        token = tokenizer["added_tokens"][0] | {"content": marker, "special": marker.startswith("<|")}
        tokenizer["added_tokens"].append(token | {"id": token_id})
    del tokenizer_config["chat_template"], tokenizer_config["added_tokens_decoder"]
    config |= {"vocab_size": len(vocabulary) + len(new_markers), "max_position_embeddings": CONTEXT_SIZE}
    # mlx-lm computes with the model, so it is tiny.
    config |= {"num_hidden_layers": 1, "hidden_size": 64, "intermediate_size": 64}
    config |= {"num_attention_heads": 1, "num_key_value_heads": 1}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer_config))
    (folder / "chat_template.jinja").write_text(template)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _wait_until_ready(server, process, health):
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        if process.poll() is not None:
            raise ServerExitedError(server.log.read_text())
        with suppress(OSError):
            if server.send(health)[0] == 200:
                return
        time.sleep(0.3)
    raise TimeoutError(f"the server did not start; see {server.log}")
