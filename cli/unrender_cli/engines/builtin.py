"""The two parsers that need no process: this version of unrender, and the parse that the input recorded."""

from unrender import Result
from unrender_cli.engines.contract import Case, Contender, Failure, Outcome
from unrender_cli.generation import Generation


class Ours(Contender):
    name = "unrender"

    def parse(self, case: Case, chunks: list[str] | None = None) -> Outcome:
        if chunks is None:
            result = case.result
        else:
            parser = case.pipeline.parser(case.generation, case.found)
            events = [event for chunk in chunks for event in parser.feed(chunk)]
            result = Result.from_events([*events, *parser.finish(case.generation.finish)], case.found.format)
        return Outcome(self.name, chunks is not None, result.message, names=(result.format.name,))


class Recorded(Contender):
    name = "recorded"
    runs = False

    def parse(self, case: Case, chunks: list[str] | None = None) -> Outcome:
        return recorded_outcome(self.name, case.generation)


def recorded_outcome(name: str, generation: Generation) -> Outcome:
    """A saved record's own message, or else the server's."""
    if generation.recorded_message is not None:
        return Outcome(name, message=generation.recorded_message)
    if generation.server_message is not None:
        return Outcome(name, message=generation.server_message, fields=generation.server_fields)
    return Outcome(name, failure=Failure.UNSUPPORTED, error="the input records no parse")
