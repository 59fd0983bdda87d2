"""Splits a stream of server-sent events, or of lines of JSON, into frames while it arrives."""

from typing import NamedTuple

from unrender_cli.core.lookup import Object, decode

DONE = b"[DONE]"


class Frame(NamedTuple):
    """An event, or the lines between two events."""

    size: int  # In bytes.
    payload: bytes | None
    event: Object | None  # The payload, if it is a JSON object.


class FrameFinder:
    """Remembers how much of an incomplete frame it has read, so that the cost is linear."""

    def __init__(self) -> None:
        self._line_start = self._searched = self._data_lines = 0

    def first_in(self, data: bytearray, is_end: bool = False) -> Frame | None:
        """Return the first frame once it is complete. The caller must then remove that frame from `data`."""
        while (end := data.find(b"\n", self._searched) + 1 or len(data) * is_end) > self._line_start:
            line, is_first = data[self._line_start : end], self._line_start == 0
            self._line_start = self._searched = end
            self._data_lines += (has_data := line.startswith((b"data:", b"{")))
            is_last = not line.strip() or (is_first and line.startswith(b":")) or (is_end and end == len(data))
            if is_last or (has_data and self._data_lines == 1):  # Some servers leave out the blank lines.
                frame = read_frame(bytes(data[:end]))
                if frame.event is not None or is_last or frame.payload == DONE or line.startswith(b"{"):
                    self._line_start = self._searched = self._data_lines = 0
                    return frame
        self._searched = len(data)
        return None


def read_frame(data: bytes) -> Frame:
    lines = [line[5:] for line in data.split(b"\n") if line.startswith(b"data:")]
    payload = b"\n".join(lines).strip() if lines else None
    if data.startswith(b"{") or (not lines and data.startswith(b"error:")):  # Older builds of llama.cpp write "error:".
        payload = data
    try:
        value = decode(payload.decode(errors="surrogateescape")) if payload else None
    except (ValueError, RecursionError):
        value = None
    return Frame(len(data), payload, value if isinstance(value, dict) else None)
