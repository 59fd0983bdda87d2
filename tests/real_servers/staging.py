"""Describes a server with a request, runs it on any of the four servers, and applies a printed fix to it."""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from real_servers import TEMPLATE, RealServer, free_port, real_server, running
from real_servers.gguf_models import binary, real_model, write_scripted_model

_MAX_RUNNING = 4


@dataclass(frozen=True)
class Setup:
    server: str
    replies: Mapping[str, str] | None  # None stands for the real model.
    body: dict
    path: str = "/v1/chat/completions"
    model: str = "Qwen2.5-7B-Instruct"
    flags: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    template: str = TEMPLATE
    modelfiles: tuple[str, ...] = ()  # For Ollama. Each is created in turn, and the first has no FROM.


def with_fix(setup, fix):
    """Apply a fix as a user would, by its form alone."""
    flags = _flags(setup.flags)
    if fix.startswith('"'):
        fields = json.loads(f"{{{fix}}}")
        if "options" in fields:
            fields["options"] = setup.body.get("options", {}) | fields["options"]
        return replace(setup, body=setup.body | fields)
    if fix.startswith("FROM "):
        return replace(setup, modelfiles=(*setup.modelfiles, fix))
    if fix.endswith(" ollama serve"):
        return replace(setup, variables={**setup.variables, **dict(re.findall(r"(\w+)=(\S+)", fix))})
    if fix.startswith("without "):
        flags = {name: value for name, value in flags.items() if name not in _flags(fix)}
    else:
        assert fix.startswith("--"), f"this is no fix that can be applied: {fix}"
        flags |= _flags(fix)
    return replace(setup, flags=" ".join(name + value for name, value in flags.items()))


def _flags(text):
    return dict(re.findall(r"(--\S+)( (?!--)\S+)?", text))


class Servers:
    """Keeps the last few servers running, since vLLM and SGLang are slow to start."""

    def __init__(self, new_folder):
        self._new_folder, self._running = new_folder, {}

    def start(self, setup, files):
        """Give a server with this setup, and the log of its start. Flags may name files in the folder `files`."""
        words = [str(files / word) if (files / word).is_file() else word for word in shlex.split(setup.flags)]
        is_scripted_live = setup.server in ("vllm", "sglang")
        launch = replace(setup, body={}, path="", flags=sorted(_flags(" ".join(words)).items()))
        key = repr(replace(launch, replies=None) if is_scripted_live else launch)
        if key not in self._running:
            if len(self._running) == _MAX_RUNNING:
                self._running.pop(next(iter(self._running)))[0].close()
            stack = ExitStack()
            server = stack.enter_context(self._launch(setup, words))
            self._running[key] = stack, server, server.log.read_bytes()
        _, server, first_lines = self._running[key] = self._running.pop(key)
        if is_scripted_live:
            server.script(setup.replies)
        return server, first_lines

    def close(self):
        for stack, *_ in self._running.values():
            stack.close()

    def _launch(self, setup, flags):
        folder = self._new_folder(setup.server)
        if setup.server in ("vllm", "sglang"):
            keys = {"template": setup.template, "model": setup.model, "variables": dict(setup.variables)}
            return real_server(setup.server, folder, flags=flags, **keys)
        file = folder / f"{setup.model.replace(':', '-')}.gguf"
        if setup.replies is None:
            file.symlink_to(real_model(lambda: _ollama(self._new_folder("conversion"), "converted", {})))
        else:
            write_scripted_model(file, setup.replies, setup.template)
        if setup.server == "llamacpp":
            return _llamacpp(folder, file, flags)
        first, *others = setup.modelfiles
        return _ollama(folder, setup.model, setup.variables, f"FROM {file}\nPARAMETER num_thread 1\n{first}", *others)


def _llamacpp(folder, file, flags):
    port = free_port()
    command = [binary("llamacpp"), "-m", file.name, "--host", "127.0.0.1", "--port", str(port), "-t", "1", "-np", "1"]
    server = RealServer(f"http://127.0.0.1:{port}", file.name, folder / "llamacpp.log")
    return running(server, [*command, *flags], {"HOME": str(folder), "LLAMA_OFFLINE": "1"})


@dataclass(frozen=True)
class _Ollama(RealServer):
    def run(self, *arguments):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.log.parent), "OLLAMA_HOST": self.url}
        done = subprocess.run([binary("ollama"), *arguments], cwd=self.log.parent, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def create(self, modelfile):
        self.log.with_name("Modelfile").write_text(modelfile)
        self.run("create", self.model)


@contextmanager
def _ollama(folder, model, variables, *modelfiles):
    server = _Ollama(f"http://127.0.0.1:{free_port()}", model, folder / "ollama.log")
    ours = {"PATH": os.environ["PATH"], "HOME": str(folder), "OLLAMA_HOST": server.url, "OLLAMA_NO_CLOUD": "1"}
    with running(server, [binary("ollama"), "serve"], ours | dict(variables), health="/"):
        for modelfile in modelfiles:
            server.create(modelfile)
        yield server
