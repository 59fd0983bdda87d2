"""Records what an input shows, to say what was checked and whether finding no fault proves anything."""

from collections import Counter

from unrender_cli.checks.prompt import shows_tools_in_prompt
from unrender_cli.checks.remedies import how_to_show_raw_text
from unrender_cli.core.generation import ServerEvent
from unrender_cli.core.servers import Server
from unrender_cli.parsing.parsed import Parsed

TEMPLATE_NOT_GIVEN = "the chat template: pass --template with the model's file, folder or Hugging Face id"
_PROXY = "record the traffic with `unrender proxy`"
_MAX_NOTES = 3
_REPORT_SHOWS_NO_FAULT = (
    "Cannot tell: this looks like a bug report, and its evidence shows no fault.{} Ask for the failing request with "
    "its complete reply, which `unrender proxy` records, and for the model's raw output: {}."
)
_PARSE_NOT_SHOWN = (
    "Cannot tell: the model's output has no fault, and this bug report does not show what the server made of it. To "
    "run the server's real parser on that output, run `unrender diff FILE --with {}`. Or ask for the failing request "
    "with its complete reply, which `unrender proxy` records."
)
_VALID_CALL = " The server sent a valid call, so if that call did not run, look at the client or the gateway."
_NO_SIGN_OF_TOOLS = (
    "Cannot tell: tools were offered, the model called none, and nothing shows that the tools reached the prompt. To "
    "find out, run `unrender check URL` on the server, pass --template, or compare `usage.prompt_tokens` of the same "
    "request with and without its tools."
)


class Coverage:
    """Counts which parts of each generation the input shows, to say what was checked and what was not."""

    def __init__(self, has_template: bool) -> None:
        self._has_template = has_template
        self._generations = self._events = 0
        self._with_calls = 0
        self._shown: Counter[str] = Counter()  # For each part, how many generations show it.
        self._server = Server()
        self._is_served = False  # A data set or a conversation has no server and no request to miss.
        self._notes: dict[str, None] = {}
        self._is_bug_report = self._has_parsed_call = self._offers_tools = self._tools_arrived = False
        self.never_served = False  # The server failed to start, so no flag would make it log a generation.

    def add(self, parsed: Parsed) -> None:
        generation, shown = parsed.generation, self._shown
        self._generations += 1
        if generation.server.name and (generation.text is None or not self._server.name):
            self._server = generation.server
        self._is_served |= generation.origin.has_server
        shown["raw"] += generation.text is not None
        shown["parse"] += parsed.sent is not None or "parse_error" in parsed.events
        shown["request"] += generation.request.body is not None
        if parsed.calls:
            self._with_calls += 1
            self._has_parsed_call |= parsed.server_found_calls
            shown["tools"] += generation.request.tools is not None
        if not self._tools_arrived:
            offers_tools = bool(generation.request.tools) and parsed.tool_choice[0] != "none"
            self._offers_tools |= offers_tools and generation.origin.has_server
            has_call = bool(parsed.calls) or parsed.server_found_calls
            self._tools_arrived = has_call or (offers_tools and (self._has_template or shows_tools_in_prompt(parsed)))

    def add_bug_report(self, server: Server) -> None:
        self._is_bug_report, self._server = True, self._server.completed_by(server)

    def doubt(self) -> str | None:
        """Say why an input without faults is still not clean."""
        if self._is_bug_report and self._shown["raw"] and not self._shown["parse"] and self._server.known.engine:
            return _PARSE_NOT_SHOWN.format(self._server.known.engine)
        if self._is_bug_report:
            shown = _VALID_CALL if self._has_parsed_call else ""
            return _REPORT_SHOWS_NO_FAULT.format(shown, how_to_show_raw_text(self._server))
        return _NO_SIGN_OF_TOOLS if self._offers_tools and not self._tools_arrived else None

    def add_event(self, event: ServerEvent) -> None:
        self._events += 1
        self._server = event.server if event.server.name else self._server
        self.never_served = event.topic == "load_failed"

    def add_note(self, note: str) -> None:
        """Add a reader's note on what the input lacks."""
        if len(self._notes) < _MAX_NOTES:
            self._notes[note] = None

    def checked(self) -> str:
        """Describe what was checked, for the sentence "No faults in ..."."""
        if not self._generations:
            return "the server's own messages" if self._events else ""
        names = {"raw": "the text", "parse": "the server's parse", "request": "the request"}
        parts = [name for part, name in names.items() if self._shown[part] == self._generations]
        count = f"{self._generations:,} generation{'s' * (self._generations != 1)}"
        if not (parts and self._is_served):
            return f"what the input shows of {count}"
        return f"{' and '.join(filter(None, [', '.join(parts[:-1]), parts[-1]]))} of {count}"

    def missing_raw_text(self) -> list[str]:
        """Say what a live server did not show, as `not_checked` does."""
        if not (missing := self._generations - self._shown["raw"]):
            return []
        if self._shown["raw"]:
            how = "the server does not return it for every reply, but its verbose log may have it"
            return [f"the model's raw output in {missing:,} of {self._generations:,} replies: {how}"]
        how = how_to_show_raw_text(self._server) if self._server.name else "check the server's verbose log"
        return [f"the model's raw output: {how}"]

    def not_checked(self) -> list[str]:
        """List what the input does not show. Each entry is what is missing, a colon, and how to get it."""
        if not self._generations:
            if self._notes or self.never_served or not self._events:
                return list(self._notes)
            return [f"the model's text: {how_to_show_raw_text(self._server)}"]
        gaps = [("tools", self._with_calls, "arguments against their schemas", "pass --tools FILE")]
        if self._is_served:
            gaps += [
                ("raw", self._generations, "the model's raw output", how_to_show_raw_text(self._server)),
                ("parse", self._generations, "the server's parse", _PROXY),
                ("request", self._generations, "the request", _PROXY),
            ]
        missing: dict[str, list[str]] = {}
        for part, total, what, how in gaps:
            if (shown := self._shown[part]) < total:
                missing.setdefault(how, []).append(f"{what} ({total - shown:,} of {total:,})" if shown else what)
        entries = [f"{' and '.join(parts)}: {how}" for how, parts in missing.items()]
        if self._shown["raw"] and not self._has_template:
            entries.append(TEMPLATE_NOT_GIVEN)
        return [*self._notes, *entries]
