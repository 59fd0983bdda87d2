"""llama.cpp: a stock `llama-server`, which derives its parser and its grammar from the chat template."""

import json
import re
import struct
from contextlib import suppress
from pathlib import Path

from unrender.templates.turns import THINKING
from unrender_cli.backends.contract import Case, Failure, Outcome, Refusal, TimedDelta
from unrender_cli.backends.exchange import Exchange, chat_template_of
from unrender_cli.backends.servers.base import Plan, ScriptedServer, Take, messages, off_script
from unrender_cli.backends.servers.local_server import HOST, HttpReply, LocalServer
from unrender_cli.core.lookup import Object, dig, list_at, text_at
from unrender_cli.core.options import Settings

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
        self._verified: set[tuple[Take, str]] = set()

    def parse(self, case: Case, chunks: list[str] | None = None) -> Outcome:
        outcome = super().parse(case, chunks)
        # We take each marker for one token. The server refuses that for some, so the real model spells those.
        if (found := _NO_TOKEN.search(outcome.error)) and found[1] not in self.spelled:
            self.spelled.add(found[1])
            self.starts.clear()
            return self.parse(case, chunks)
        return outcome

    def chat_template(self, case: Case) -> str:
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
        # A setting that old builds lack goes by variable, since they refuse an unknown option.
        variables = {
            "LLAMA_ARG_CACHE_RAM": "0",
            "LLAMA_ARG_FLASH_ATTN": "off",
            "LLAMA_OFFLINE": "1",
            "OMP_NUM_THREADS": "1",
        }
        server.start(self.name, [str(self.binary), *words, "--jinja", "--no-warmup"], variables, "/health")

    def plan(self, exchange: Exchange) -> Plan:
        request: Object = {"chat_template_kwargs": THINKING["on" if exchange.thinking else "off"], "temperature": 0}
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
        return Plan(request, names, len(prompt.encode()) + 1, exchange.format.opens_reasoning(prompt))

    def recite(self, plan: Plan, take: Take, streamed: bool) -> tuple[list[TimedDelta], str | None]:
        server, prompt = self.server, self._prompt(plan.request)
        if prompt not in self._prompt_sizes:
            tokenized = server.post("/tokenize", {"content": prompt, "add_special": True})
            self._prompt_sizes[prompt] = len(list_at(tokenized.body, "tokens"))
        shortest, request = self._prompt_sizes[prompt], plan.request | {"max_tokens": take.limit}
        # Only a whole reply lists its tokens, so it also verifies the stream.
        if not streamed or (take, json.dumps(request)) not in self._verified:
            reply = self.chat(_CHAT, request | {"logprobs": True, "top_logprobs": 1}, take, shortest)
            self._verify(take, reply)
            self._verified.add((take, json.dumps(request)))
            if not streamed:
                message = dig(reply.body, "choices", 0, "message") or {}
                return [(take.fed(take.limit), message)], reply.error
        reply = self.chat(_CHAT, request | {"stream": True, "timings_per_token": True}, take, shortest)
        deltas, generated = [], take.limit
        for event in reversed(reply.objects):  # Of one token's events, the last has the count.
            generated = dig(event, "timings", "predicted_n") or generated
            if delta := dig(event, "choices", 0, "delta"):
                deltas.append((take.fed(generated), delta))
        return deltas[::-1], reply.error

    def _prompt(self, request: Object) -> str:
        key = self._template, json.dumps(request)
        if key not in self._prompts:
            self._prompts[key] = self.server.post("/apply-template", request | {"messages": messages()})
        if error := self._prompts[key].error:
            raise Refusal(Failure.NOT_RUN, f"it refuses the request before any text is generated: {error}")
        return text_at(self._prompts[key].body, "prompt") or ""

    def _verify(self, take: Take, reply: HttpReply) -> None:
        """With tools, a grammar overrules the script. The reply is then no verdict on the generation."""
        self.check_position(take, dig(reply.body, "usage", "prompt_tokens"))
        emitted = self._saved_text(take, reply.error) if reply.error else self._listed_text(reply)
        if emitted is None:
            return
        meant = "".join(take.tokens)
        left_out = meant.removeprefix(emitted).strip()
        # Some grammars take the end token for the last closer, and none takes whitespace after it.
        is_closer = left_out in take.special and not take.is_cut
        is_unsaved = reply.error and take.is_cut and meant.startswith(emitted)
        if not (meant.startswith(emitted) and (not left_out or is_closer or is_unsaved)):
            raise off_script(emitted, meant)

    def _listed_text(self, reply: HttpReply) -> str:
        """A hidden marker is listed with no bytes, and the tokens of one character are listed as one."""
        entries = [
            each for each in list_at(reply.body, "choices", 0, "logprobs", "content") if each["id"] != self.model.eos
        ]
        pieces = (bytes(entry["bytes"]) or self.model.tokens[entry["id"]] for entry in entries)
        return b"".join(pieces).decode(errors="replace")

    def _saved_text(self, take: Take, error: str) -> str | None:
        """An error lists no tokens, but the slot still holds all except the last."""
        self.server.post("/slots/0?action=save", {"filename": "slot"})
        with suppress(OSError, struct.error, IndexError):
            saved = (self.server.folder / "slot").read_bytes()
            ids = struct.unpack_from(f"<{_SLOT_HEADER.unpack_from(saved)[2]}I", saved, _SLOT_HEADER.size)
            if len(ids) < self.starts[take]:
                raise Refusal(Failure.NOT_RUN, f"it refuses the request before any text is generated: {error}")
            return b"".join(self.model.tokens[id] for id in ids[self.starts[take] :]).decode(errors="replace")
        return None
