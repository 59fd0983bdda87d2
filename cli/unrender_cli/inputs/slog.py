"""Values as Go's `slog` writes them, which is how Ollama logs."""

import re

VALUE = r'(?:"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"|(?!")[^ \n]*+)'
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5}|U0010[0-9a-f]{4}|.)")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


def unquoted(value: str) -> str:
    """A byte that is no whole character becomes a lone surrogate."""
    if not value.startswith('"'):
        return value
    return _ESCAPE.sub(_unescaped, value[1:-1]) if "\\" in value else value[1:-1]


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return _CONTROLS.get(code, code)
    return bytes.fromhex(code[1:]).decode(errors="surrogateescape") if code[0] == "x" else chr(int(code[1:], 16))


def fields_of(line: str) -> dict[str, str]:
    return {key: unquoted(value) for key, value in re.findall(rf" ([\w.]++)=({VALUE})", line)}


def seconds_of(duration: str) -> float:
    """A duration as Go prints it, such as `1m4.2s`."""
    parts = re.findall(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(h|ms|m|s)", duration)
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)
