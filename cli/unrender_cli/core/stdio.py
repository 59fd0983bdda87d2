"""Standard output and standard error. Whatever passes through here is valid UTF-8 and cannot act on a terminal."""

import os
import re
import sys
from contextlib import suppress
from typing import Any

import orjson

from unrender.text.json_text import dumps

# Control characters except tab and newline, line separators, overrides of the writing direction, and surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Those of the above that JSON does not escape, in UTF-8.
_BARE_IN_JSON = re.compile(b"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")


def printable(text: str) -> str:
    """Escape the characters that a terminal would act on. Tabs and newlines stay."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def to_utf8(text: str) -> bytes:
    """Encode text. A lone surrogate, which is also what an invalid byte is read as, becomes U+FFFD."""
    try:
        return text.encode()
    except UnicodeEncodeError:  # Two chunks may each have held half of a pair.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def to_json(value: Any) -> bytes:
    try:
        data = orjson.dumps(value)
    except orjson.JSONEncodeError:  # A lone surrogate, a number whose digits it would change, or deep nesting.
        data = to_utf8(dumps(value, compact=True))
    if data.isascii() and b"\x7f" not in data:
        return data
    return _BARE_IN_JSON.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), data)


def open_output() -> None:
    """Make standard output UTF-8 and buffered, whatever the locale and PYTHONUNBUFFERED say."""
    if not sys.stdout:
        print("unrender: error: standard output is closed", file=sys.stderr)
        sys.exit(2)
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: SIM115
    sys.stdout = open(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False)  # noqa: SIM115


def discard_output() -> None:
    """Send both outputs to the null device, so that Python's last flush cannot fail again after an error."""
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def as_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else to_json(value).decode()


def write(data: bytes) -> None:
    """Add to standard output, which is flushed before the input is waited for and when the command ends."""
    sys.stdout.buffer.write(data)


def write_json(value: Any) -> None:
    sys.stdout.buffer.write(to_json(value) + b"\n")


def flush() -> None:
    sys.stdout.flush()


def say(message: str) -> None:
    """Write a message to standard error. On a terminal, its lines are wrapped at spaces."""
    lines = printable(message).split("\n")
    if sys.stderr.isatty():
        from unrender_cli.core.wrapping import wrapped

        with suppress(OSError):  # On Windows, the null device is a terminal that has no size.
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            lines = [wrapped(line, width) for line in lines]
    sys.stderr.write("\n".join(lines) + "\n")


def default_output(in_a_pipe: str) -> str:
    return "pretty" if sys.stdout.isatty() else in_a_pipe


def shortened(text: str, limit: int = 200) -> str:
    """Shorten a long text to its start and its end."""
    return text if len(text) <= limit else f"{text[: limit * 3 // 4]}…{text[-(limit // 4) :]}"
