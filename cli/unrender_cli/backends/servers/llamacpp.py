"""llama.cpp: a stock `llama-server`, which derives its parser and its grammar from the chat template."""

import json
import re
import struct
from contextlib import suppress
from pathlib import Path

from unrender.templates.markup import shared_length
from unrender.templates.turns import THINKING
from unrender_cli.backends.adapters.base import delta_of
from unrender_cli.backends.contract import Failure, Outcome, Refusal, TimedDelta
from unrender_cli.backends.exchange import Exchange, chat_template_of
from unrender_cli.backends.requests import Api, conversation, offer
from unrender_cli.backends.servers.base import (
    QUESTION,
    RequestPlan,
    ScriptedServer,
    ScriptEntry,
    last_turns,
    request_refused,
    text_forbidden,
)
from unrender_cli.backends.servers.local_server import HOST, HttpReply, LocalServer
from unrender_cli.core.lookup import Object, dig, list_at, text_at
from unrender_cli.core.options import Settings
from unrender_cli.core.stdio import shortened
from unrender_cli.parsing.parsed import Parsed

_ROOM_FOR_EACH_TOOL = 100  # Characters that the server may add to a tool when it converts a request to chat.
_SWITCHES = "chat_template_kwargs"
_NO_TOKEN = re.compile("trigger word should be marked as preserved token: (.+)")  # tools/server/server-task.cpp
_SLOT_HEADER = struct.Struct("<4sII")  # Of a saved slot: magic, version, and the number of token ids that follow.


class LlamaCpp(ScriptedServer):
    needs_template = True
    own_api = Api.CHAT
    script_size = 1500

    def __init__(self, name: str, binary: Path, settings: Settings) -> None:
        super().__init__(name, binary, settings)
        self._prompts: dict[tuple[str | None, str], HttpReply] = {}
        self._switch_works: dict[tuple[str | None, Api], bool] = {}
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
            "llama.cpp builds its parser from the model's chat template, and this input lacks the complete template; "
            "pass --template with the model's Hugging Face id, its GGUF file or a .jinja file",
        )

    def start(self, server: LocalServer) -> None:
        self.model.write(server.folder / "model.gguf")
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

    def model_changed(self) -> None:
        self.close()  # The server loads its model only when it starts.
        self._verified.clear()

    def measure_prompt(self, plan: RequestPlan) -> int:
        tokenized = self.server.post("/tokenize", {"content": self._prompt(plan.body()), "add_special": True})
        return len(list_at(tokenized.body, "tokens"))

    def plan(self, exchange: Exchange) -> RequestPlan:
        asked = exchange.openai_request(self.settings)
        api, history, tools = asked.api or Api.CHAT, last_turns(asked.history), exchange.bare_tools
        request: Object = {"temperature": 0} | ({"parallel_tool_calls": True} if len(exchange.case.calls) > 1 else {})
        request |= asked.options | offer(api, tools)
        as_chat = request
        if api is not Api.CHAT:
            as_chat = {_SWITCHES: request.get(_SWITCHES, {}) if self._passes_switches(api) else {}}
        prompt = self._prompt(as_chat | offer(Api.CHAT, tools) | conversation(Api.CHAT, QUESTION, history))
        longest = len(prompt.encode()) + 1 + (0 if api is Api.CHAT else _ROOM_FOR_EACH_TOOL * (len(tools) + 1))
        opens_reasoning = exchange.format.opens_reasoning(prompt)
        return RequestPlan(request, _token_types(exchange), longest, opens_reasoning, api, history, asked.omitted)

    def generate(self, plan: RequestPlan, entry: ScriptEntry, streamed: bool) -> tuple[list[TimedDelta], str | None]:
        limit = {"max_tokens": entry.limit}
        # Only a whole reply lists its tokens, so it also verifies the stream.
        key = entry, json.dumps(plan.body())
        if not streamed or key not in self._verified:
            reply = self.chat(plan, limit | {"logprobs": True, "top_logprobs": 1}, entry)
            self.check_position(entry, dig(reply.body, "usage", "prompt_tokens"))
            self.verify(entry, reply)
            self._verified.add(key)
            if not streamed:
                return [(entry.fed(entry.limit), delta_of(dig(reply.body, "choices", 0) or {}))], reply.error
        reply = self.chat(plan, limit | {"stream": True, "timings_per_token": True}, entry)
        deltas, generated = [], entry.limit
        for event in reversed(reply.objects):  # Of one token's events, the last has the count.
            generated = dig(event, "timings", "predicted_n") or generated
            if delta := delta_of(dig(event, "choices", 0) or {}):
                deltas.append((entry.fed(generated), delta))
        return deltas[::-1], reply.error

    def _passes_switches(self, api: Api) -> bool:
        """Test whether the thinking switch changes the prompt of this API. Older builds drop the switch there."""
        if (key := (self._template, api)) not in self._switch_works:
            request = conversation(api, QUESTION) | {api.limit_key: 1}
            prompts = set()
            for state in ("on", "off"):
                self.server.post(api, request | {_SWITCHES: THINKING[state]})
                prompts.add(self._saved_ids())
            self._switch_works[key] = len(prompts) > 1
        return self._switch_works[key]

    def _prompt(self, request: Object) -> str:
        key = self._template, json.dumps(request)
        if key not in self._prompts:
            self._prompts[key] = self.server.post("/apply-template", request)
        if error := self._prompts[key].error:
            raise request_refused(error)
        return text_at(self._prompts[key].body, "prompt") or ""

    def verify(self, entry: ScriptEntry, reply: HttpReply) -> None:
        """Raise a Refusal if the server's grammar forced the model to write something other than the script."""
        is_listed = "choices" in reply.body and not reply.error
        emitted = self._listed_text(reply) if is_listed else self._saved_text(entry, reply.error)
        if emitted is None:
            return
        meant = "".join(entry.tokens)
        left_out = meant.removeprefix(emitted).strip()
        # Some grammars accept the end token as the last closer, and none accepts whitespace after the closer.
        is_closer = left_out in entry.special and not entry.is_cut
        is_unsaved = not is_listed and entry.is_cut and meant.startswith(emitted)
        if not (meant.startswith(emitted) and (not left_out or is_closer or is_unsaved)):
            raise text_forbidden(_describe_departure(emitted, meant))

    def _listed_text(self, reply: HttpReply) -> str:
        """Join the listed tokens. A hidden marker has no bytes, and the tokens of one character are merged."""
        listed = list_at(reply.body, "choices", 0, "logprobs", "content")
        tokens = (token for token in listed if token["id"] != self.model.eos)
        pieces = (bytes(token["bytes"]) or self.model.tokens[token["id"]] for token in tokens)
        return b"".join(pieces).decode(errors="replace")

    def _saved_text(self, entry: ScriptEntry, error: str | None) -> str | None:
        """Read the generated text from the saved slot, for a reply that lists no tokens. The last token is missing."""
        if (ids := self._saved_ids()) is None:
            return None
        if len(ids) < self.starts[entry]:
            raise request_refused(error)
        with suppress(IndexError):
            return b"".join(self.model.tokens[id] for id in ids[self.starts[entry] :]).decode(errors="replace")
        return None

    def _saved_ids(self) -> tuple[int, ...] | None:
        """Return the tokens of the last request: its prompt, and all but the last generated token."""
        self.server.post("/slots/0?action=save", {"filename": "slot"})
        with suppress(OSError, struct.error):
            saved = (self.server.folder / "slot").read_bytes()
            return struct.unpack_from(f"<{_SLOT_HEADER.unpack_from(saved)[2]}I", saved, _SLOT_HEADER.size)
        return None


def _token_types(exchange: Exchange) -> tuple[str, ...]:
    """Name the token type of the text's markers. If the text has both types, list the markers of each type."""
    markers: dict[str, list[str]] = {"control tokens": [], "user-defined tokens": []}
    for marker, is_control in exchange.added_tokens.items():
        if marker in exchange.text:
            markers["control tokens" if is_control else "user-defined tokens"].append(marker)
    has_both = all(markers.values())
    return tuple(f"{' '.join(found) if has_both else 'markers'} as {name}" for name, found in markers.items() if found)


def _describe_departure(emitted: str, meant: str) -> str:
    """Say where the server made the model depart from the generation."""
    same = shared_length(emitted, meant)
    wrote, instead = (repr(shortened(text[same:], 60)) if text[same:] else "the end" for text in (emitted, meant))
    place = f"after {meant[max(same - 30, 0) : same]!r}" if same else "at the start"
    return f"{place} it forced {wrote} in place of {instead}"
