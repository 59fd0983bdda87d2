"""Runs `check URL` from start to end."""

from collections.abc import Sequence
from dataclasses import dataclass

from unrender_cli.core import stdio
from unrender_cli.live.builtin import BuiltinRun
from unrender_cli.live.endpoint import UnavailableError
from unrender_cli.live.session import Session
from unrender_cli.live.user_requests import RequestsRun, read_requests


@dataclass(frozen=True)
class LiveOptions:
    model: str | None = None
    requests: Sequence[str] = ()
    repeat: int = 1
    as_chat: bool = False


def run(session: Session, options: LiveOptions) -> None:
    """If the run ends early, the report says why."""
    requests = read_requests(session.pipeline, options.requests) if options.requests else None
    try:
        session.connect()
        if requests:
            RequestsRun(session, options.model, options.repeat, options.as_chat).run(requests)
        else:
            BuiltinRun(session, session.choose_model(options.model)).run()
    except UnavailableError as error:
        stdio.flush()
        stdio.say(f"unrender: error: {session.endpoint.origin}: {error}")
        session.run.stopped = str(error).partition(". ")[0]
    except KeyboardInterrupt:
        session.run.stopped = "it was stopped with Ctrl-C"
        raise
