"""Gives a finding the next step and the fix for the server and the model in the input, from remedies.toml."""

import re
import shlex
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from typing import Any

from unrender import Format
from unrender_cli.checks import launch
from unrender_cli.checks.findings import Finding
from unrender_cli.core.lookup import dig, load_table
from unrender_cli.core.servers import Server
from unrender_cli.parsing.parsed import Parsed, format_of

_LIMIT_KEYS = ("max_completion_tokens", "max_output_tokens", "n_predict", "max_tokens")
_MIN_TOKENS = 4096
_REPLY_TOKENS = 1024
_CHARACTERS_PER_TOKEN = 3
# The kinds that a server's parser causes, so `unrender diff` can reproduce them.
_REPRODUCIBLE = (
    "wrong-parser",
    "leaked-call",
    "leaked-markup",
    "dropped-call",
    "changed-value",
    "extra-call",
    "changed-text",
)


def with_remedy(finding: Finding, server: Server, parsed: Parsed | None = None) -> Finding:
    from unrender_cli.checks.releases import with_release

    facts = Facts(finding, server, parsed)
    return with_release(_with_row(finding, server, parsed, facts), server, parsed, facts.format)


def _with_row(finding: Finding, server: Server, parsed: Parsed | None, facts: "Facts") -> Finding:
    """Apply the first row of remedies.toml that fits, and whose placeholders the input can fill."""
    fault = finding.fault
    is_reproducible = fault.kind in _REPRODUCIBLE or (parsed and "parse_error" in parsed.events)
    if parsed and is_reproducible and not fault.is_note:
        finding = replace(finding, reproduce=_diff_command(parsed))
    for row in _rows(fault.remedy, server.name):
        if "when" in row and not re.search(row["when"], finding.quote or ""):
            continue
        try:
            if "needs" in row:
                facts[row["needs"]]
            step, fix = (row.get(key, "").format_map(facts) for key in ("step", "fix"))
        except KeyError:
            continue
        step = step.replace("…", fault.next_step) or fault.next_step
        return replace(finding, fault=replace(fault, next_step=step), fix=fix or None)
    return finding


def how_to_show(part: str, server: str | None) -> str:
    """Say how to make the server log a part that the input lacks."""
    how: str = _rows(part, server)[0]["how"]
    return how


@cache
def _rows(remedy: str, server: str | None) -> list[dict[str, Any]]:
    return [row for row in _table()[remedy] if server in row.get("servers", [server])] if remedy else []


@cache
def _table() -> dict[str, Any]:
    return load_table(__file__, "remedies.toml")


class Facts:
    """The values of the placeholders in remedies.toml. A value that the input does not show raises KeyError."""

    def __init__(self, finding: Finding, server: Server, parsed: Parsed | None) -> None:
        self._finding, self._server, self._parsed = finding, server, parsed
        self._request = parsed.generation.request.body if parsed else None

    def __getitem__(self, name: str) -> object:
        if not (value := getattr(self, name)):
            raise KeyError(name)
        return value

    @property
    def server(self) -> str:
        return self._server.known.title

    @property
    def model(self) -> str | None:
        return _shell_word(self._server.model)

    @cached_property
    def _format(self) -> Format | None:
        """The format of the text. The model's name decides only if it fits the text, or the text has no format."""
        parsed, named = self._parsed, format_of(self._server.model)
        if parsed is None or parsed.reads(named) or parsed.result.format.name == "plain":
            return named
        return parsed.result.format if not (parsed.is_unmarked and parsed.calls) else None

    @property
    def format(self) -> str | None:
        return self._format.name if self._format and self._format.builtin else None

    @cached_property
    def _launch(self) -> launch.Launch:
        model = self._parsed.pipeline.model if self._parsed else None
        reasons = "sometimes" if self.reasoning else launch.reasons_of(model, self._format)
        return launch.launch_flags(self._format, self._server.name, self._server.model, reasons)

    @property
    def tool_flags(self) -> str | None:
        flags = self._launch.tools
        has_reasoning = self._parsed and self._parsed.result.message.get("reasoning_content")
        if flags and has_reasoning and self._server.reasoning_parser == "" and self.reasoning_flags:
            return f"{flags} {self.reasoning_flags}"
        return flags

    @property
    def reasoning_flags(self) -> str | None:
        flags = self._launch.reasoning
        return None if flags and flags.split()[-1] == self._server.reasoning_parser else flags

    @property
    def reasoning(self) -> bool:
        """Whether the generation has reasoning."""
        return bool(self._parsed and self._parsed.result.message.get("reasoning_content"))

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        """The sizes of the prompt and the context in tokens, or 0 if unknown."""
        event = self._finding.event
        prompt, context = (event.prompt_tokens, event.context_size) if event else (None, None)
        return prompt or 0, context or self._server.context_size or 0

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
        if fits := re.search(r"estimated maximum model length is (\d{1,9})", self._finding.quote or ""):
            return int(fits[1])
        return self._sizes[1] // 2 if self._sizes[1] >= 2 * _MIN_TOKENS else 0

    @property
    def limit_key(self) -> str:
        return next((key for key in _LIMIT_KEYS if dig(self._request, key)), "max_tokens")

    @property
    def higher_limit(self) -> int:
        """Four times what was used, within half of the context."""
        limit = dig(self._request, self.limit_key) or dig(self._request, "options", "num_predict")
        written = len(self._parsed.text) // _CHARACTERS_PER_TOKEN if self._parsed else 0
        used = limit if isinstance(limit, int) and limit > 0 else written
        higher = _power_of_two(max(4 * used, _MIN_TOKENS))
        higher = min(higher, self._sizes[1] // 2) if self._sizes[1] else higher
        return higher if higher > used else 0

    @property
    def is_native(self) -> bool:
        """Whether the request went to Ollama's own API."""
        return bool(dig(self._request, "options"))

    @property
    def is_streamed(self) -> bool:
        fields = self._parsed.generation.fields_shown if self._parsed else ()
        # Only the logged deltas of a stream show arguments without the calls' names.
        return bool(dig(self._request, "stream")) or ("arguments" in fields and "tool_calls" not in fields)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@lru_cache(maxsize=256)
def _shell_word(name: str | None) -> str | None:
    """Quote a name for the shell. Return None if it looks like an option or has control characters."""
    return shlex.quote(name) if name and name.isprintable() and not name.startswith("-") and len(name) < 300 else None


def _diff_command(parsed: Parsed) -> str | None:
    generation, server, options = parsed.generation, parsed.generation.server, parsed.pipeline.options
    if not server.known.engine or not parsed.text or parsed.input_warnings or generation.source.file == "<proxy>":
        return None
    engine, file = server.known.engine, generation.source.file
    has_template = (
        server.known.derives_parser_from_template
        and not server.chat_template
        and (server.model or "").endswith(".gguf")
    )
    values = {
        "--input": options.kind,
        "--tools": options.tools,
        "--id": generation.id,
        "--with": f"{engine}=={server.version}" if server.version else engine,
        "--tool-parser": server.tool_parser,
        "--reasoning-parser": server.reasoning_parser if server.known.reasoning_flags else None,
        "--template": options.template or (server.model if has_template else None),
    }
    given = [f"{option} {word}" for option, value in values.items() if (word := _shell_word(value))]
    return " ".join(["unrender diff", "-" if file == "<stdin>" else _shell_word(file) or "-", *given])
