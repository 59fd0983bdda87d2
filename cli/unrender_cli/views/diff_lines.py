"""The JSON lines that `diff` and `bisect` write into a pipe."""

from dataclasses import asdict
from typing import Any

from unrender_cli.backends.contract import Outcome
from unrender_cli.backends.engines import Engine
from unrender_cli.core.records import place
from unrender_cli.diffing.bisection import Change
from unrender_cli.diffing.discrepancies import Discrepancy


def discrepancy_record(discrepancy: Discrepancy, strict: bool) -> dict[str, Any]:
    generation = discrepancy.case.generation
    return {
        "id": generation.id,
        "source": place(generation.source),
        "kinds": discrepancy.kinds,
        "different": discrepancy.counts(strict),
        "excuse": discrepancy.excuse,
        "differences": [asdict(difference) for difference in discrepancy.differences],
        "results": [_result(outcome) for outcome in discrepancy.outcomes],
    }


def change_record(change: Change, engine: Engine) -> dict[str, Any]:
    generation, (old, new) = change.case.generation, change.outcomes
    return {
        "id": generation.id,
        "source": place(generation.source),
        "last_old": old.parser,
        "first_new": new.parser,
        "untested": change.untested,
        "changes": engine.changes_url(old.parser, new.parser),
        "differences": [asdict(difference) for difference in change.differences],
        "results": [_result(old), _result(new)],
    }


def _result(outcome: Outcome) -> dict[str, Any]:
    fields = {
        "parser": outcome.parser,
        "streamed": outcome.streamed,
        "finishes_with_text": outcome.finishes_with_text,
        "ran": outcome.names,
        "message": outcome.message and outcome.message.to_openai(),
        "failure": outcome.failure,
        "error": outcome.error,
    }
    origin = {"id": outcome.origin.id, "source": place(outcome.origin.source)} if outcome.origin else {}
    return {key: value for key, value in fields.items() if value or key == "streamed"} | origin
