"""llama.cpp: a stock `llama-server`, which derives its parser and its grammar from the chat template."""

import json
import re
import struct
from contextlib import suppress
from pathlib import Path

from unrender_cli.backends.contract import Failure, Outcome, Refusal, TimedDelta
from unrender_cli.backends.exchange import Exchange, chat_template_of
from unrender_cli.backends.servers.base import (
    RequestPlan,
    ScriptedServer,
    ScriptEntry,
    messages,
    off_script,
    request_refused,
)
from unrender_cli.backends.servers.local_server import HOST, HttpReply, LocalServer
from unrender_cli.core.lookup import Object, dig, list_at, text_at
from unrender_cli.core.options import Settings
from unrender_cli.parsing.parsed import Parsed

_CHAT = "/v1/chat/completions"
_NO_TOKEN = re.compile("trigger word should be marked as preserved token: (.+)")  # tools/server/server-task.cpp
_SLOT_HEADER = struct.Struct("<4sII")  # Of a saved slot: magic, version, and the number of token ids that follow.


class LlamaCpp(ScriptedServer):
    needs_template = True
    script_size = 1500

    def __init__(self, name: str, binary: Path, settings: Settings) -> None:
        super().__init__(name, binary, settings)
        self._prompts: dict[tuple[str | None, str], HttpReply] = {}
        self._prompt_sizes: dict[str, int] = {}
        self._verified: set[tuple[ScriptEntry, str]] = set()

    def parse(self, case: Parsed, chunks: list[str] | None = None) -> Outcome:
        outcome = super().parse(case, chunks)
        # Each marker is assumed to be one token. If the server refuses that, write the marker as several tokens.
        if (found := _NO_TOKEN.search(outcome.error)) and found[1] not in self.split_markers:
            self.split_markers.add(found[1])
            self.starts.clear()
            return self.parse(case, chunks)
        return outcome

    def chat_template(self, case: Parsed) -> str:
        if template := chat_template_of(case):
            return template
        raise Refusal(
            Failure.NOT_RUN,
            "it takes its parser from the model's chat template, which this input does not show whole; "
            "pass --template with the model's Hugging Face id, its GGUF file or a .jinja file",
        )

    def start(self, server: LocalServer) -> None:
        self.model.write(server.folder / "model.gguf")
        self._verified.clear()
        self._prompt_sizes.clear()
        options = {
            "--model": "model.gguf",
            "--host": HOST,
            "--port": server.port,
            "--ctx-size": self.model.context_size,
            "--parallel": 1,
            "--threads": 1,
            "--n-gpu-layers": 0,
            "--slot-save-path": ".",
        }
        words = [str(word) for option in options.items() for word in option]
        # Old builds refuse unknown options, so newer settings are environment variables.
        variables = {
            "LLAMA_ARG_CACHE_RAM": "0",
            "LLAMA_ARG_FLASH_ATTN": "off",
            "LLAMA_OFFLINE": "1",
            "OMP_NUM_THREADS": "1",
        }
        server.start(self.name, [str(self.binary), *words, "--jinja", "--no-warmup"], variables, "/health")

    def plan(self, exchange: Exchange) -> RequestPlan:
        request: Object = {"chat_template_kwargs": exchange.template_switches(self.settings), "temperature": 0}
        if exchange.tools:
            request["tools"] = exchange.bare_tools
        if len(exchange.case.result.message.get("tool_calls", ())) > 1:
            request["parallel_tool_calls"] = True
        prompt = self._prompt(request)
        used = {marker: is_control for marker, is_control in exchange.added_tokens.items() if marker in exchange.text}
        kinds = {"control tokens": True, "user-defined tokens": False}
        names = tuple(
            f"{kind} {' '.join(markers)}" if len(set(used.values())) > 1 else kind
            for kind, is_control in kinds.items()
            if (markers := [marker for marker in used if used[marker] == is_control])
        )
        return RequestPlan(request, names, len(prompt.encode()) + 1, exchange.format.opens_reasoning(prompt))

    def generate(self, plan: RequestPlan, entry: ScriptEntry, streamed: bool) -> tuple[list[TimedDelta], str | None]:
        server, prompt = self.server, self._prompt(plan.request)
        if prompt not in self._prompt_sizes:
            tokenized = server.post("/tokenize", {"content": prompt, "add_special": True})
            self._prompt_sizes[prompt] = len(list_at(tokenized.body, "tokens"))
        shortest, request = self._prompt_sizes[prompt], plan.request | {"max_tokens": entry.limit}
        # Only a whole reply lists its tokens, so it also verifies the stream.
        if not streamed or (entry, json.dumps(request)) not in self._verified:
            reply = self.chat(_CHAT, request | {"logprobs": True, "top_logprobs": 1}, entry, shortest)
            self._verify(entry, reply)
            self._verified.add((entry, json.dumps(request)))
            if not streamed:
                message = dig(reply.body, "choices", 0, "message") or {}
                return [(entry.fed(entry.limit), message)], reply.error
        reply = self.chat(_CHAT, request | {"stream": True, "timings_per_token": True}, entry, shortest)
        deltas, generated = [], entry.limit
        for event in reversed(reply.objects):  # Of one token's events, the last has the count.
            generated = dig(event, "timings", "predicted_n") or generated
            if delta := dig(event, "choices", 0, "delta"):
                deltas.append((entry.fed(generated), delta))
        return deltas[::-1], reply.error

    def _prompt(self, request: Object) -> str:
        key = self._template, json.dumps(request)
        if key not in self._prompts:
            self._prompts[key] = self.server.post("/apply-template", request | {"messages": messages()})
        if error := self._prompts[key].error:
            raise request_refused(error)
        return text_at(self._prompts[key].body, "prompt") or ""

    def _verify(self, entry: ScriptEntry, reply: HttpReply) -> None:
        """Raise a Refusal if the server's grammar forced the model to write something other than the script."""
        self.check_position(entry, dig(reply.body, "usage", "prompt_tokens"))
        emitted = self._saved_text(entry, reply.error) if reply.error else self._listed_text(reply)
        if emitted is None:
            return
        meant = "".join(entry.tokens)
        left_out = meant.removeprefix(emitted).strip()
        # Some grammars accept the end token as the last closer, and none accepts whitespace after the closer.
        is_closer = left_out in entry.special and not entry.is_cut
        is_unsaved = reply.error and entry.is_cut and meant.startswith(emitted)
        if not (meant.startswith(emitted) and (not left_out or is_closer or is_unsaved)):
            raise off_script(emitted, meant)

    def _listed_text(self, reply: HttpReply) -> str:
        """Join the listed tokens. A hidden marker has no bytes, and the tokens of one character are merged."""
        entries = [
            each for each in list_at(reply.body, "choices", 0, "logprobs", "content") if each["id"] != self.model.eos
        ]
        pieces = (bytes(entry["bytes"]) or self.model.tokens[entry["id"]] for entry in entries)
        return b"".join(pieces).decode(errors="replace")

    def _saved_text(self, entry: ScriptEntry, error: str) -> str | None:
        """Read the generated text from the saved slot, since an error lists no tokens. The last token is missing."""
        self.server.post("/slots/0?action=save", {"filename": "slot"})
        with suppress(OSError, struct.error, IndexError):
            saved = (self.server.folder / "slot").read_bytes()
            ids = struct.unpack_from(f"<{_SLOT_HEADER.unpack_from(saved)[2]}I", saved, _SLOT_HEADER.size)
            if len(ids) < self.starts[entry]:
                raise request_refused(error)
            return b"".join(self.model.tokens[id] for id in ids[self.starts[entry] :]).decode(errors="replace")
        return None
