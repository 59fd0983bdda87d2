"""What the logs of servers written in Python have in common."""

import re
from collections.abc import Callable

from unrender_cli.core.generation import ServerEvent
from unrender_cli.core.lookup import PYTHON_STRING
from unrender_cli.inputs.events import reworded

EXCEPTION = r"(?=[\w.]*?(?:Error|Exception): )"  # Before the line that ends a traceback.
_HIDDEN_TOKENS = 4  # A reply may have this many tokens that leave no text; every other has at least a byte.


def most_tokens(text: str) -> int:
    """The most tokens that a reply with this text can have."""
    return len(text.encode(errors="replace")) + _HIDDEN_TOKENS


def settings_in(arguments: str) -> dict[str, str]:
    """The plain values of a printed dict or dataclass, as text. None is empty."""
    pairs = re.findall(rf"(?:'(\w++)': |\b(\w++)=)({PYTHON_STRING}|\w++)|{PYTHON_STRING}", arguments)
    # Reversed, since a nested object may repeat a name.
    return {key or name: "" if value == "None" else value.strip("'\"") for key, name, value in reversed(pairs)}


def with_exception(lines: list[str], find_event: Callable[[str], ServerEvent | None]) -> tuple[ServerEvent | None, str]:
    """Give a record's event if it is a known one, and its first line with the exception that ends its traceback."""
    head = lines[0].removesuffix("Traceback (most recent call last):").strip()
    exception = next((line for line in reversed(lines[1:]) if re.match(EXCEPTION, line)), None)
    event = find_event(head)
    if exception is None:
        return event, head
    if not (event and event.topic == "load_failed"):
        event = find_event(exception) or event
    words = f"{head} … {exception}"
    return event and reworded(event, words), words
