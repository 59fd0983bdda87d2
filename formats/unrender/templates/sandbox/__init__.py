"""Renders an untrusted chat template, in a process of its own (`worker.py`)."""

import contextlib
import json
import math
import os
import re
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Mapping
from typing import Any

from unrender.errors import LimitError, TemplateError

MAX_TEMPLATE = 1 << 20
# The worker limits its own CPU time. This timeout is for a worker that is stopped or blocked.
_SECONDS, _SECONDS_PER_BYTE = 60, 1e-5
_WATCH_INTERVAL_SECONDS = 1.0
_WORKER = os.path.join(os.path.dirname(__file__), "worker.py")
_MODELFILE = re.compile(r"(?:\s*+#.*+)*+\s*+FROM[ \t]++\S++[ \t\r]*+(?:\n|$)", re.IGNORECASE)
_GO_ACTION = re.compile(r"\{\{-?\s*+(?:\.[A-Z]|\$|(?:if|range|with)\s++[\w.$(])")


class TemplateFailure(TemplateError):
    """An error at a line of a template. It is deliberate if the template called `raise_exception`."""

    line = 1
    reason = ""
    is_deliberate = False


class ChatTemplate:
    """A template in its sandbox. `name` is for errors. `tokens` are special tokens such as `eos_token`."""

    def __init__(self, source: str, name: str = "template", tokens: Mapping[str, str] | None = None) -> None:
        if len(source) > MAX_TEMPLATE:
            raise LimitError(f"{name}: the template is larger than {MAX_TEMPLATE >> 20} MiB")
        _refuse_ollama_files(source, name)
        self.source = source
        self.name = name
        self.tokens = {"bos_token": "", "eos_token": "", **(tokens or {})}
        self._exceeded_limit: str | None = None
        self._worker = _Worker()
        weakref.finalize(self, self._worker.stop)
        self._ask(source)

    def render(self, **variables: Any) -> str:
        """Render the template. Raises TemplateError, or LimitError once the template has exceeded a limit."""
        return self._ask([self.tokens | variables, None])[0]

    def line_that_writes(self, offset: int, **variables: Any) -> int:
        """Return the number of the template's line that writes the character at `offset`."""
        return self._ask([self.tokens | variables, offset])[1]

    def _ask(self, request: object) -> tuple[str, int]:
        if self._exceeded_limit is None:
            kind, text, line = self._worker.exchange(json.dumps(request).encode())
            if kind == "text":
                return text, line
            if kind != "limit":
                failure = TemplateFailure(f"{self.name}: line {line}: {text}")
                failure.line, failure.reason, failure.is_deliberate = line, text, kind == "refusal"
                raise failure
            self._exceeded_limit = text
        raise LimitError(f"{self.name}: the template {self._exceeded_limit}, so it was stopped")


class _Worker:
    """The worker's process, and a thread that kills the process if an answer is overdue."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", _WORKER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self._lock = threading.Lock()  # One request at a time.
        self._deadline = math.inf
        threading.Thread(target=self._watch, daemon=True).start()

    def exchange(self, line: bytes) -> list[Any]:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        with self._lock:
            self._deadline = time.monotonic() + _SECONDS + len(line) * _SECONDS_PER_BYTE
            with contextlib.suppress(BrokenPipeError):
                requests.write(line + b"\n")
                requests.flush()
            answer = answers.readline()
            self._deadline = math.inf
        return json.loads(answer) if answer else ["limit", "runs too long", 0]

    def stop(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._process:
            self._process.kill()

    def _watch(self) -> None:
        while self._process.returncode is None:
            time.sleep(_WATCH_INTERVAL_SECONDS)
            if time.monotonic() > self._deadline:
                self._process.kill()


def _refuse_ollama_files(source: str, name: str) -> None:
    is_modelfile = _MODELFILE.match(source)
    if is_modelfile or ("{%" not in source and _GO_ACTION.search(source)):
        what = "an Ollama Modelfile" if is_modelfile else "a Go template, as Ollama uses"
        raise TemplateError(
            f"{name}: this is {what}, and unrender reads only Jinja chat templates. "
            "Pass the model's GGUF file, its Hugging Face id or its chat_template.jinja instead."
        )
