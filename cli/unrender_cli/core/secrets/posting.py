"""Masks a generation that is to be posted. Here, unlike elsewhere, what the model wrote is masked too."""

import re
from collections.abc import Iterator
from typing import Any

from unrender_cli.core.lookup import Object, json_object, text_at
from unrender_cli.core.secrets.masking import Known, mask_private
from unrender_cli.core.secrets.names import Marks, marks
from unrender_cli.core.secrets.structures import is_credential, named_slots

_SHORTEST_PASSWORD = 4
_SCHEMA_VALUES = ("default", "const", "enum")


def credentials_in(*values: Any) -> Known:
    """The credentials in messages and tools. A call's parsed arguments show them whatever the format's markup is."""
    known = Known(shortest=_SHORTEST_PASSWORD)
    for text, is_secret in _texts(list(values)):
        if is_secret:
            known.add([text, *text.splitlines()])
        else:
            known.learn(text)
    return known


def _texts(values: list[Any]) -> Iterator[tuple[str, bool]]:
    """Each text and integer in the values, and whether its name marks it as a credential."""
    waiting: list[tuple[Any, bool]] = [(values, False)]
    while waiting:
        holder, is_all_secret = waiting.pop()
        is_schema = isinstance(holder, dict) and "type" in holder
        for key, name in named_slots(holder):
            value = holder[key]
            is_secret = is_all_secret and (not is_schema or name in _SCHEMA_VALUES)
            is_secret = is_secret or is_credential(name, value) or _is_login_code(name)
            is_secret = is_secret or (name in ("text", "value") and _fills_a_password_field(holder))
            if isinstance(value, dict | list):
                waiting.append((value, is_secret))
            elif isinstance(value, str) and (inner := json_object(value)):
                waiting.append((inner, is_secret))
            elif type(value) in (str, int):
                yield str(value), is_secret


def _is_login_code(name: str) -> bool:
    """Whether the name is of a credential where a tool takes it, though not in a server's log."""
    is_token = marks(name) is Marks.MAYBE and name.lower().endswith(("token", "pass"))
    return is_token or name.lower() in ("pin", "otp", "cvv")


def _fills_a_password_field(arguments: Object) -> bool:
    """Whether a browser's tool is told to type into a field that is named like a credential."""
    labels = (text_at(arguments, key) or "" for key in ("selector", "field", "label", "element", "id", "locator"))
    return any(marks(word) is Marks.SURELY for label in labels for word in re.findall(r"[\w-]+", label))


def masked(value: Any, known: Known) -> Any:
    """A copy of a JSON value in which each text has been through `mask_private`."""
    if isinstance(value, dict):
        return {key: masked(item, known) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item, known) for item in value]
    if type(value) is int:
        return int(mask_private(str(value), known))
    return mask_private(value, known) if isinstance(value, str) else value
