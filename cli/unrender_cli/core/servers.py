"""The table of known servers, and what an input shows of the server that wrote it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from unrender_cli.core.lookup import load_table


class KnownServer(NamedTuple):
    """One table of servers.toml. The defaults describe a server that unrender does not know."""

    title: str = "the server"
    engine: str = ""  # Its name in `--with`, if its parsers can be run.
    engine_spellings: Sequence[str] = ()  # Other names that `--with` accepts.
    newest_release: str = ""  # The newest release that any of unrender's tables names.
    is_hosted: bool = False  # Its user is a customer, with no flags and no log.
    runs: str = ""  # The server inside it, whose errors and log lines it passes on.

    # How a bug report names it. `<version>` stands for the usual ways to write a version after a name.
    name_pattern: str = ""
    version_pattern: str = ""
    version_prefix: str = ""

    log_keywords: Sequence[str] = ()  # Its log reader is tried only on a text that holds one of these.
    logs_every_token: bool = False  # The logged text includes special tokens.
    logs_prompt_apart: bool = False  # A logged prompt may belong to another request than the logged body.

    # How a reply shows that this server sent it.
    fingerprint: str = ""  # A pattern for `system_fingerprint`, whose group is the version.
    reply_keys: Sequence[str] = ()  # Keys that only this server writes, in a reply or in a choice.
    choice_keys: Sequence[str] = ()  # Keys that only this server writes in a choice.

    # How to choose its parsers. `{}` stands for the parser's name.
    tool_flags: str = ""
    reasoning_flags: str = ""
    renderer_flags: str = ""  # Chooses the built-in code that writes the prompt.
    flags_remark: str = ""
    needs_tool_parser: bool = False  # Without `tool_flags` it parses no calls.
    refuses_tools_without_parser: bool = False  # With status 400.
    derives_parser_from_template: bool = False

    # How the proxy recognizes it, beside the `owned_by` of its models, which is the table's name.
    http_header: str = ""  # The value of the header `Server`.
    own_chat_path: str = ""

    # How `proxy --raw` and `check URL` get the generated tokens.
    token_keys: Mapping[str, Any] = {"logprobs": True}  # What is added to a chat request.
    responses_text_keys: Mapping[str, Any] = {}  # What is added to a request to the Responses API.
    unasked_keys: str = ""  # Whether a reply has such a key as "null", or it is "omitted", if it was not asked for.
    lists_tokens_in_streams: bool = True
    forced_json_prompt: str = ""  # The server adds these words to a prompt when it holds the whole reply to JSON.
    forces_calls_as_json: bool = False  # A call that `tool_choice` forces is not in the model's own format.

    @property
    def is_self_hosted(self) -> bool:
        return bool(self.name_pattern) and not self.is_hosted


SERVERS = {name: KnownServer(**keys) for name, keys in load_table(__file__, "servers.toml").items()}
_UNKNOWN = KnownServer()


def known_server(name: str | None) -> KnownServer:
    return SERVERS.get(name or "", _UNKNOWN)


def outer_servers_first() -> list[str]:
    """List the servers' names. A server that runs inside others comes last, since they show its signs too."""
    inner = {server.runs for server in SERVERS.values()}
    return sorted(SERVERS, key=inner.__contains__)


def servers_with_logs() -> list[str]:
    """List the servers that have a log reader, outer servers first."""
    return [name for name in outer_servers_first() if SERVERS[name].log_keywords]


class Server(NamedTuple):
    """What the input shows of a server. A field is None if the input does not show it."""

    name: str | None = None  # A key of `SERVERS`.
    version: str | None = None  # As `--with` takes it, such as "b9222" or "0.24.0".
    model: str | None = None
    tool_parser: str | None = None  # Empty if the server is known to have none.
    reasoning_parser: str | None = None  # Likewise.
    context_size: int | None = None
    chat_template: str | None = None
    max_context: int | None = None  # The largest context that the model has.
    template_has_tools: bool | None = None  # Whether its chat template writes the tools, as the server says.
    logging: str | None = None  # "verbose" if the log level for generated text is on, "parse only" if there is none.

    @property
    def known(self) -> KnownServer:
        return known_server(self.name)

    def completed_by(self, other: "Server") -> "Server":
        """Fill the unknown fields from `other`. The version of a different server is not taken."""
        if self.name and other.name and self.name != other.name:
            other = other._replace(version=None)
        return Server(*(theirs if ours is None else ours for ours, theirs in zip(self, other, strict=True)))  # type: ignore[arg-type]
