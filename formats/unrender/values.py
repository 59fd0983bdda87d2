"""Reads one value outside a generation, with the same repairs as for a call's arguments."""

from collections.abc import Iterator
from contextlib import contextmanager

from unrender.diagnostics import Diagnostic
from unrender.engine.faults import Broken, Incomplete
from unrender.engine.grammar.dialects import Dialect
from unrender.engine.values.nested import JSON, as_arguments, read_complete
from unrender.errors import UnrenderError


class MalformedValueError(UnrenderError):
    """A value cannot be read. `is_cut` says that the text ends inside the value."""

    is_cut = False


def read_value(text: str, string_delimiter: str = "") -> str:
    """Convert a JSON or Python literal to JSON, or with `string_delimiter` a literal of Gemma."""
    with _as_public_error():
        return read_complete(text, Dialect(delimiter=string_delimiter) if string_delimiter else JSON)[0]


def read_arguments(text: str) -> tuple[str, list[Diagnostic]]:
    """Convert a call's arguments to one JSON object, with a diagnostic for each repair."""
    with _as_public_error():
        value, diagnostics = read_complete(text)
        if value.startswith("{"):
            return value, diagnostics
        try:
            arguments, diagnostics = as_arguments(value)
        except Incomplete as fault:  # The string around the arguments is complete, so the text was not cut.
            raise Broken(fault.reason) from None
    unwrapped = Diagnostic("nonstandard-form", "note", "the arguments are not written as an object", 0, len(text))
    return arguments, [unwrapped, *diagnostics]


@contextmanager
def _as_public_error() -> Iterator[None]:
    try:
        yield
    except Broken as fault:
        error = MalformedValueError(fault.reason)
        error.is_cut = isinstance(fault, Incomplete)
        raise error from None
