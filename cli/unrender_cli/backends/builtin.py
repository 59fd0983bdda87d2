"""The two parsers that need no process: this version of unrender, and the parse that the input recorded."""

from unrender import Parser, Result
from unrender.message import Message
from unrender_cli.backends.contract import Backend, Case, Failure, Outcome
from unrender_cli.core.generation import Generation
from unrender_cli.inputs.kinds import KINDS


class Ours(Backend):
    name = "unrender"

    def __init__(self, *, is_default_reference: bool = False) -> None:
        self.is_default_reference = is_default_reference

    def parse(self, case: Case, chunks: list[str] | None = None) -> Outcome:
        if chunks is None:
            result = case.result
        else:
            parser = case.pipeline.parser(Parser, case.generation, case.found)
            events = [event for chunk in chunks for event in parser.feed(chunk)]
            result = Result.from_events([*events, *parser.finish(case.generation.finish)], case.found.format)
        return Outcome(self.name, chunks is not None, Message.read(result.message), names=(result.format.name,))


class Recorded(Backend):
    name = "recorded"
    runs = False

    def parse(self, case: Case, chunks: list[str] | None = None) -> Outcome:
        return recorded_outcome(self.name, case.generation)


def recorded_outcome(name: str, generation: Generation) -> Outcome:
    """Return a saved record's message, or else the server's parse."""
    if generation.recorded_message is not None:
        return Outcome(name, message=Message.read(generation.recorded_message))
    notes, names = generation.server_notes, tuple(filter(None, [server_of(generation)]))
    if error := notes.get("parse_error") or notes.get("error"):
        return Outcome.failed(name, False, Failure.EXCEPTION, error, names)
    if (message := generation.server_message) is not None:
        return Outcome(
            name, message=Message.read(message), names=names, fields=generation.server_fields, from_server=True
        )
    return Outcome(name, failure=Failure.UNSUPPORTED, error="the input records no parse")


def server_of(generation: Generation) -> str | None:
    """Name the server whose log the generation comes from."""
    kind = KINDS.get(generation.first_kind)
    return generation.first_kind if kind and kind.module.startswith("logs.") else None
