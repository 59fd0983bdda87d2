"""The two parsers that need no process: this version of unrender, and the parse that the input recorded."""

from unrender import Parser, Result
from unrender.message import Message
from unrender_cli.backends.contract import Backend, Failure, Outcome
from unrender_cli.core.generation import Generation
from unrender_cli.parsing.parsed import Parsed


class Ours(Backend):
    name = "unrender"

    def __init__(self, *, is_default_reference: bool = False) -> None:
        self.is_default_reference = is_default_reference

    def parse(self, case: Parsed, chunks: list[str] | None = None) -> Outcome:
        if chunks is None:
            result = case.result
        else:
            parser = case.pipeline.parser(Parser, case.generation, case.detection)
            events = [event for chunk in chunks for event in parser.feed(chunk)]
            result = Result.from_events([*events, *parser.finish(case.generation.finish)], case.detection.format)
        return Outcome(self.name, chunks is not None, Message.read(result.message), names=(result.format.name,))


class Recorded(Backend):
    name = "recorded"
    runs = False

    def parse(self, case: Parsed, chunks: list[str] | None = None) -> Outcome:
        return recorded_outcome(self.name, case.generation)


def recorded_outcome(name: str, generation: Generation) -> Outcome:
    """Return a saved record's message, or else the server's parse."""
    if generation.saved.message:
        return Outcome(name, message=generation.saved.message)
    names = (generation.origin.kind,) if generation.origin.is_server_log else ()
    if error := generation.event("parse_error") or generation.client_error:
        return Outcome.failed(name, False, Failure.EXCEPTION, error.words, names)
    if reply := generation.reply:
        return Outcome(name, message=reply.message, names=names, fields=reply.fields_shown, from_server=True)
    return Outcome(name, failure=Failure.UNSUPPORTED, error="the input does not show what a server parsed")
