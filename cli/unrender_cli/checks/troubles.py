"""Findings on what a server says itself: its errors and warnings, in a log or to a client."""

import re

from unrender_cli.checks.findings import FAULTS, Fault, Finding
from unrender_cli.core.generation import Generation, Server
from unrender_cli.inputs.troubles import trouble_in

# Each topic of an `Incident`, with its fault and what to say where the server gives no figures.
TOPICS: dict[str, tuple[Fault, str]] = {
    "prompt_truncated": (FAULTS["prompt-truncated"], "part of the prompt was dropped"),
    "context_overflow": (FAULTS["context-overflow"], "the request does not fit the context"),
    "context_full": (
        FAULTS["context-overflow.during_reply"],
        "the prompt and the reply do not fit the context together",
    ),
    "no_tool_parser": (FAULTS["no-tool-parser"], "a request with tools was refused"),
    "no_tool_support": (FAULTS["tools-not-in-prompt"], "the template has no place for tools"),
    "tool_choice_ignored": (FAULTS["tool-choice.not_understood"], "it takes only auto, none and required"),
    "template_error": (FAULTS["template-error"], "the messages could not be rendered"),
    "broken_history": (FAULTS["broken-history.arguments_not_json"], "the server could not render the request"),
    "unknown_tool": (FAULTS["tool-not-offered"], "the server dropped the call"),
    "parse_error": (FAULTS["server-error.parse_not_shown"], "the parser raised an error"),
    "load_failed": (FAULTS["load-failed"], "nothing was generated"),
    "crash": (FAULTS["crash"], "it stopped in the middle of its work"),
    "disconnect": (FAULTS["disconnect"], "the server aborted the request"),
    "stream": (FAULTS["broken-stream"], "the deltas are not numbered as clients expect"),
    "error": (FAULTS["server-error"], "the client got an error"),
}
_NO_MEMORY = (
    r"(?i)out of memory|OutOfMemory|OOM.kill|(?:available|more system|insufficient|free|enough) memory|bad_alloc"
    r"|(?:failed|unable) to allocate"
)
# An HTTP status as a client reports it, or as a server's access log has it.
_STATUS = r'(?i:status(?: code)?:?|code:|HTTP(?:/[\d.]+)?"?|\[GIN\][^|]{0,40}\||done request: \S+ \S+ \S+) (\d{3})\b'
_NOT_THE_REQUESTS_FAULT = ("408", "429", "499")
_REFUSAL = r"(?i)does not support thinking|model \S+ (?:not found|does not exist)|invalid api.key"


def troubles_of(generation: Generation) -> dict[str, str]:
    """Its `server_notes`, with an error that is a known one under its own topic."""
    notes = generation.server_notes
    known = trouble_in(notes["error"]) if "error" in notes else None
    if known is None:
        return notes
    return {known.topic: notes["error"]} | {topic: words for topic, words in notes.items() if topic != "error"}


def explained(topic: str, words: str, origin: Server) -> Finding:
    """The finding for a server's words on that topic."""
    fault, detail = TOPICS.get(topic, TOPICS["error"])
    known = trouble_in(words, origin.name)
    if known and known.prompt_tokens:
        context = known.context_size or origin.context_size
        detail = f"the prompt has {known.prompt_tokens:,} tokens" + (
            f", and the context {context:,}" if context else ""
        )
    elif known and known.tool:
        detail = f"the server dropped a call to {known.tool}"
    if topic in ("crash", "load_failed") and re.search(_NO_MEMORY, words):
        fault = FAULTS["crash.out_of_memory"] if topic == "crash" else FAULTS["load-failed.out_of_memory"]
    elif topic == "no_tool_support" and "does not support tools" in words:
        fault = FAULTS["no-tool-support"]
    elif topic == "parse_error" and "Invalid diff" in words:  # llama.cpp, when a parse takes back what it streamed.
        fault = FAULTS["server-error.in_stream"]
    elif topic == "error":
        fault = _cause_of_error(words, origin)
    return Finding(fault, detail, words)


def _cause_of_error(words: str, origin: Server) -> Fault:
    status = found[1] if (found := re.search(_STATUS, words)) else ""
    if re.search(_REFUSAL, words):
        return FAULTS["server-error.bad_request"]
    if status == "500" and "[GIN]" in words:  # Ollama logs that for a client that left, too.
        return FAULTS["server-error.or_client_left"]
    if status == "400" and origin.name == "vllm" and origin.tool_parser == "" and "chat/completions" in words:
        return FAULTS["no-tool-parser.unconfirmed"]
    return (
        FAULTS["server-error.refused"]
        if status[:1] == "4" and status not in _NOT_THE_REQUESTS_FAULT
        else FAULTS["server-error"]
    )
