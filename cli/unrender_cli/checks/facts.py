"""What the input shows about a finding's server, model and request. The rows of remedies.toml name these facts."""

import json
import re
import shlex
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from unrender import Format
from unrender_cli.checks.findings import Finding
from unrender_cli.checks.model import call_markers
from unrender_cli.core.lookup import dig
from unrender_cli.core.request import api_of_path, api_of_request
from unrender_cli.core.servers import Server
from unrender_cli.core.usage import LIMIT_KEYS, limit_of
from unrender_cli.parsing.parsed import Parsed, format_of

if TYPE_CHECKING:
    from unrender_cli.checks.families import Family
    from unrender_cli.checks.launch import Launch

_MIN_TOKENS = 4096
_REPLY_TOKENS = 1024
_CHARACTERS_PER_TOKEN = 3
_OLLAMA_NAME = r"\w[\w./-]{0,200}:[\w.-]{1,80}|[a-z0-9][a-z0-9._/-]{0,200}"  # A log may show the model's title instead.


class Facts:
    """Each property is a fact. Its value is false if the input does not show the fact."""

    def __init__(
        self, server: Server, parsed: Parsed | None = None, finding: Finding | None = None, api: str | None = None
    ) -> None:
        self.server_name, self._api = server.name, api
        self._server, self._parsed, self._finding = server, parsed, finding
        self._request = parsed.generation.request.body if parsed else None
        self._quote = (finding and finding.quote) or ""

    def __getitem__(self, name: str) -> object:
        return getattr(self, name)

    @property
    def usual_step(self) -> str:
        return self._finding.fault.next_step if self._finding else ""

    # The server

    @property
    def server(self) -> str:
        return self._server.known.title

    @property
    def is_hosted(self) -> bool:
        return self._server.known.is_hosted

    @property
    def is_newest(self) -> bool:
        """Whether unrender knows of no newer release."""
        from unrender_cli.checks.releases import version_of

        version, newest = version_of(self._server.version), version_of(self._server.known.newest_release)
        return bool(version and newest and version >= newest)

    @property
    def is_log_verbose(self) -> bool:
        return self._server.logging == "verbose"

    @property
    def logs_no_raw_text(self) -> bool:
        return self._server.logging == "parse only"

    @property
    def reasoning_parser(self) -> str | None:
        return shell_word(self._server.reasoning_parser)

    @property
    def lacks_reasoning_parser(self) -> bool:
        return self._server.reasoning_parser == ""

    # The model

    @property
    def _model(self) -> str | None:
        return self._server.model or (self._parsed.generation.format_hint if self._parsed else None)

    @property
    def model(self) -> str | None:
        return shell_word(self._server.model)

    @property
    def ollama_model(self) -> str | None:
        return self._server.model if re.fullmatch(_OLLAMA_NAME, self._server.model or "", re.ASCII) else None

    @property
    def model_caution_if_any(self) -> str:
        """Models with the same weights share a runner, and Ollama's log names only the first (server/sched.go)."""
        is_logged = self._parsed and self._parsed.generation.origin.is_server_log
        return " If you have several models with the same weights, check the name first." if is_logged else ""

    @cached_property
    def _format(self) -> Format | None:
        """The format of the text. The model's name decides only if it fits the text, or the text has no format."""
        parsed, named = self._parsed, format_of(self._server.model)
        if parsed is None or parsed.reads(named) or parsed.result.format.name == "plain":
            return named
        if parsed.generation.text is None and parsed.server_found_calls:  # The calls no longer show their format.
            return named or parsed.result.format
        return parsed.result.format if not (parsed.is_unmarked and parsed.calls) else None

    @property
    def format(self) -> str | None:
        return self._format.name if self._format and self._format.builtin else None

    @cached_property
    def _family(self) -> "Family | None":
        from unrender_cli.checks.launch import fitting_family

        return fitting_family(self._format, self._model, None) if self._model else None

    @property
    def repository(self) -> str | None:
        """The Hugging Face repository with the official chat template of the model's family."""
        return self._family.repository if self._family else None

    @property
    def library_model(self) -> str | None:
        """A model of the same family in Ollama's library, unless the user has that model."""
        name = self._family.ollama_name if self._family else None
        return name if name and name.partition(":")[0] != (self._server.model or "").partition(":")[0] else None

    @property
    def template_fits_call(self) -> bool:
        """Whether the server's chat template writes calls with the markers that the model wrote."""
        markers = call_markers(self._format) if self._format and self._parsed and self._parsed.calls else []
        return bool(markers) and all(marker in (self._server.chat_template or "") for marker in markers)

    @property
    def always_reasons(self) -> bool:
        return self._family is not None and self._family.reasons == "always"

    # The flags

    @cached_property
    def _launch(self) -> "Launch":
        from unrender_cli.checks import launch

        model = self._parsed.pipeline.model if self._parsed else None
        reasons = "sometimes" if self._has_reasoning else launch.reasons_of(model, self._format)
        return launch.launch_flags(self._format, self._server.name, self._server.model, reasons)

    @property
    def has_right_parser(self) -> bool:
        return bool(self._launch.tools) and str(self._launch.tools).split()[-1] == self._server.tool_parser

    @property
    def has_renderer(self) -> bool:
        return bool(self._launch.renderer)

    @property
    def tool_flags(self) -> str | None:
        if not (flags := self._launch.tools) or self.has_right_parser:
            return None
        if self._has_reasoning and self.lacks_reasoning_parser and self.reasoning_flags:
            return f"{flags} {self.reasoning_flags}"
        return "\n".join(filter(None, [self._launch.renderer, flags]))

    @property
    def reasoning_flags(self) -> str | None:
        flags = self._launch.reasoning
        return None if flags and flags.split()[-1] == self._server.reasoning_parser else flags

    @property
    def note(self) -> str:
        """What else the flags need, or why there are none."""
        return self._launch.note

    @property
    def note_if_any(self) -> str:
        return self.note and f" {self.note}"

    # The reply

    @property
    def stop_string(self) -> str | None:
        stop = self._parsed and self._parsed.generation.stop_string
        return json.dumps(stop, ensure_ascii=False) if stop else None

    @property
    def _has_reasoning(self) -> bool:
        return bool(self._parsed and self._parsed.message.reasoning)

    @property
    def leaked_reasoning(self) -> bool:
        parsed = self._parsed
        return bool(parsed and parsed.sent and parsed.message.reasoning and not parsed.sent.reasoning)

    @property
    def answer_is_reasoning(self) -> bool:
        """Whether the server sent a finished reply as reasoning alone, though nothing marks it as reasoning."""
        parsed = self._parsed
        if not (parsed and parsed.sent and parsed.sent.reasoning) or parsed.sent.content or parsed.server_found_calls:
            return False
        if parsed.generation.finish == "length" or self.lacks_reasoning_parser or self.always_reasons:
            return False
        if parsed.generation.text:
            return not self._has_reasoning
        return self._family is not None and self._family.reasons == "never"

    # The request

    @cached_property
    def api(self) -> str | None:
        stated = self._parsed.generation.request.api if self._parsed else self._api
        return stated or api_of_path(self._quote) or api_of_request(self._request)

    def _setting(self, name: str) -> object:
        value = dig(self._request, name)
        return (
            dig(self._request, "options", name) if value is None and self._request and self.api == "ollama" else value
        )

    @property
    def is_greedy(self) -> bool:
        return self._setting("temperature") == 0

    @property
    def has_penalty(self) -> bool:
        penalty = self._setting("presence_penalty")
        return isinstance(penalty, int | float) and penalty >= 1

    @property
    def is_call_required(self) -> bool:
        return self._parsed is not None and self._parsed.tool_choice[0] == "required"

    @property
    def keeps_special_tokens(self) -> bool:
        return self._setting("skip_special_tokens") is False

    @property
    def is_thinking_off(self) -> bool:
        request = self._request
        switches = dig(request, "think"), dig(request, "chat_template_kwargs", "enable_thinking")
        efforts = dig(request, "reasoning_effort"), dig(request, "reasoning", "effort")
        return False in switches or "none" in efforts or dig(request, "thinking", "type") == "disabled"

    @cached_property
    def _streamed(self) -> bool | None:
        if self._parsed and self._parsed.generation.request.is_streamed is not None:
            return self._parsed.generation.request.is_streamed
        if not self._request:
            return None
        return bool(self._request.get("stream", self.api == "ollama"))  # Only Ollama's own API streams by default.

    @property
    def is_streamed(self) -> bool:
        return self._streamed is True

    @property
    def is_whole(self) -> bool:
        return self._streamed is False

    # The sizes, in tokens

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        """The sizes of the prompt and the context, or 0 if unknown."""
        event = self._finding.event if self._finding else None
        prompt, context = (event.prompt_tokens, event.context_size) if event else (None, None)
        counted = self._parsed.generation.usage.prompt_tokens if self._parsed else None
        return prompt or counted or 0, context or self._server.context_size or 0

    @property
    def larger_context(self) -> int:
        prompt, context = self._sizes
        larger = (prompt or context) and _power_of_two(max(prompt + _REPLY_TOKENS, 2 * context, _MIN_TOKENS))
        larger = min(larger, self._server.max_context or larger)
        return larger if larger > max(prompt, context) else 0

    @property
    def outgrown_context(self) -> int:
        """The model's largest context, if a larger one would be needed."""
        return 0 if self.larger_context or not any(self._sizes) else self._server.max_context or 0

    @property
    def smaller_context(self) -> int:
        if fits := re.search(r"estimated maximum model length is (\d{1,9})", self._quote):
            return int(fits[1])
        return self._sizes[1] // 2 if self._sizes[1] >= 2 * _MIN_TOKENS else 0

    @property
    def context_size(self) -> int:
        return self._sizes[1]

    @property
    def has_optional_limit(self) -> bool:
        """Whether the request has a limit that it can leave out. A text completion would then get a small default."""
        return bool(limit_of(self._request)) and not dig(self._request, "prompt")

    @property
    def limit_key(self) -> str:
        usual = {"responses": "max_output_tokens", "llamacpp": "n_predict"}.get(self.api or "", "max_tokens")
        return next((key for key in LIMIT_KEYS if dig(self._request, key)), usual)

    @property
    def higher_limit(self) -> int:
        """Four times what was used, within half of the context and within the room that the prompt leaves."""
        parsed, (prompt, context) = self._parsed, self._sizes
        written = (parsed.generation.usage.limit or len(parsed.text) // _CHARACTERS_PER_TOKEN) if parsed else 0
        used = limit_of(self._request) or written
        # Some servers refuse a limit that does not fit the context, and a reply of these APIs does not show the server.
        is_risky = not context and self.api in ("anthropic", "responses")
        higher = _power_of_two(max(4 * used, _REPLY_TOKENS if is_risky else _MIN_TOKENS))
        higher = min(higher, context // 2, context - prompt - 1) if context else higher
        return higher if higher > used else 0


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@lru_cache(maxsize=256)
def shell_word(name: str | None) -> str | None:
    """Quote a name for the shell. Return None if it looks like an option or has control characters."""
    return shlex.quote(name) if name and name.isprintable() and not name.startswith("-") and len(name) < 300 else None
