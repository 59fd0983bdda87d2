"""For logs that repeat the bodies and stream events that went over the wire."""

from unrender_cli.core.generation import Generation
from unrender_cli.core.lookup import json_object
from unrender_cli.inputs.api_shapes import api_of
from unrender_cli.inputs.captures import bodies
from unrender_cli.inputs.logs.base import LogContext, LogReader
from unrender_cli.inputs.logs.unclaimed import Unclaimed, UnclaimedRequests
from unrender_cli.inputs.pending import Pending


class BodyReader(LogReader[Pending]):
    VERBATIM = True

    def __init__(self, context: LogContext, first_lines: str) -> None:
        super().__init__(context, first_lines)
        self.requests = UnclaimedRequests()
        self.prompt: Unclaimed[str] = Unclaimed()
        self._bodies = bodies.Reader(kind=context.kind)

    def replies_in(self, body: str) -> list[Generation]:
        """The replies that this body or event ends."""
        event = json_object(body)
        replies = list(self._bodies.take(event, self.source())) if api_of(event) else []
        if not replies:
            return []
        prompt = self.prompt.claim()
        replies = [self._with_context(reply, prompt) for reply in replies]
        self.requests.drop_one()
        self.start_next_request()
        self.recover()
        return replies

    def _with_context(self, reply: Generation, prompt: str | None) -> Generation:
        server = self.server._replace(model=reply.server.model or self.server.model)
        reply = self.requests.add_to(reply).with_request(prompt=reply.request.prompt or prompt)
        return reply._replace(server=server, time=self.time() or reply.time)

    def close_all(self) -> None:
        super().close_all()
        self.done += self._bodies.finish()
