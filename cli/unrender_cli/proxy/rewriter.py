"""Turns the bytes of a reply into the bytes for the client, for `--repair`. There is no I/O here."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from unrender_cli.core.lookup import Object, decode
from unrender_cli.core.stdio import to_json
from unrender_cli.parsing.repair.decision import Decision
from unrender_cli.parsing.repair.search import TOO_LONG
from unrender_cli.proxy.frames import DONE, FrameFinder, read_frame
from unrender_cli.proxy.repair_apis import Api
from unrender_cli.proxy.traffic import Body

MOST_HELD_BYTES = 16 << 20  # A server that sends an event for each token needs this for about 60,000 tokens.
_BYTES_PER_FRAME = 128  # Roughly what holding a frame costs beside its bytes.
_UNREADABLE = "the reply has a structure that --repair does not support"


class Rewriter(ABC):
    """Once there is a `decision`, all further bytes are passed on. Any error is a decision to change nothing."""

    def __init__(self, api: Api) -> None:
        self._api, self._judge = api, api.judge
        self._ready = bytearray()
        self._unread = bytearray()
        self.decision: Decision | None = None
        self.needs_keep_alives = False

    def feed(self, chunk: bytes) -> bytes:
        self._unread += chunk
        return self._step(is_end=False)

    def finish(self) -> bytes:
        return self._step(is_end=True)

    def give_up(self, reason: str) -> bytes:
        """Return all that is held, unchanged."""
        self.decision = self.decision or Decision(reason=reason)
        return self._step(is_end=False)

    def _step(self, is_end: bool) -> bytes:
        if not self.decision:
            try:
                self._advance(is_end)
            except Exception:  # The client must get its reply, whatever the server has put in it.
                self.decision = Decision(reason=_UNREADABLE)
        if self.decision:
            self._release_all()
        ready, self._ready = self._ready, bytearray()
        return bytes(ready)

    @abstractmethod
    def _advance(self, is_end: bool) -> None:
        """Read `_unread`. Move bytes to `_ready`, or set the decision."""

    def _release_all(self) -> None:
        self._ready += self._unread
        self._unread.clear()

    def _read(self, event: Object) -> bool:
        """Show an event to the judge. Return whether the event ends the reply."""
        is_last = self._api.read(event)
        for holder, key in self._api.slots(event):
            self._judge.add_content(holder[key])
        if event.get("error") or event.get("type") == "error":
            self._judge.obstacle = "the reply has an error"
        return is_last

    def _cut(self, events: list[Object], kept: int) -> str:
        """Shorten the content of the events to `kept` characters, less any whitespace at its end. Return the rest."""
        slots = [slot for event in events for slot in self._api.slots(event)]
        text = "".join(holder[key] for holder, key in slots)
        kept = len(text[:kept].rstrip())
        removed = text[kept:]
        for holder, key in slots:
            holder[key], kept = holder[key][:kept], max(kept - len(holder[key]), 0)
        return removed


class WholeRewriter(Rewriter):
    """With `passes_spaces`, the whitespace that some servers send as a keep-alive before the body is not held."""

    def __init__(self, api: Api, encoding: str = "", *, passes_spaces: bool = False) -> None:
        super().__init__(api)
        self._encoding, self._passes_spaces = encoding, passes_spaces

    def _advance(self, is_end: bool) -> None:
        if self._passes_spaces and self._unread.isspace():
            self._release_all()
        if len(self._unread) > MOST_HELD_BYTES:
            self.decision = Decision(reason=TOO_LONG)
        elif is_end:
            (copy := Body(self._encoding)).add(bytes(self._unread))
            self._read(body := decode(copy.text()))
            if (decision := self._judge.decide()).calls:
                self._cut([body], decision.start)
                self._api.put_in_whole(body, decision.calls)
                self._unread = bytearray(to_json(body))
            self.decision = decision


class _HeldFrame(NamedTuple):
    """The bytes of a frame, and the length of the content before and after that frame."""

    data: bytes
    start: int
    end: int


class StreamRewriter(Rewriter):
    """Reads server-sent events, or lines of JSON."""

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self._held: list[_HeldFrame] = []
        self._held_bytes = 0
        self._frames = FrameFinder()

    def _advance(self, is_end: bool) -> None:
        while not self.decision and (frame := self._frames.first_in(self._unread, is_end)):
            self._take(*frame)
        if not self.decision and self._held_bytes + len(self._unread) > MOST_HELD_BYTES:
            self.decision = Decision(reason=TOO_LONG)
        if is_end and not self.decision:
            self._decide()

    def _take(self, size: int, payload: bytes | None, event: Object | None) -> None:
        judge, start = self._judge, self._judge.size
        is_last = payload == DONE or (event is not None and self._read(event))
        if payload and event is None and not is_last:
            judge.obstacle = _UNREADABLE
        self._held.append(_HeldFrame(bytes(self._unread[:size]), start, judge.size))
        self._held_bytes += size + _BYTES_PER_FRAME
        del self._unread[:size]
        if is_last or judge.obstacle:
            self._decide()
        else:
            self._release(judge.hold_from)

    def _release(self, hold_from: int | None) -> None:
        """Release the frames that cannot change, given `Judge.hold_from`. None releases all frames."""
        count = 0
        for frame in self._held:
            if hold_from is not None and (frame.end > hold_from or hold_from == self._judge.size):
                break
            self._ready += frame.data
            self._held_bytes -= len(frame.data) + _BYTES_PER_FRAME
            count += 1
        del self._held[:count]
        self.needs_keep_alives = bool(self._held)

    def _release_all(self) -> None:
        self._release(None)
        super()._release_all()

    def _decide(self) -> None:
        decision = self._judge.decide()
        if decision.calls and not (self._held and self._held[0].start <= decision.start):
            decision = Decision(reason="the start of the call had already been sent to the client")
        elif decision.calls:
            self._ready += b"".join(self._repaired(decision))
            self._held.clear()
        self.decision = decision

    def _repaired(self, decision: Decision) -> Iterator[bytes]:
        api = self._api
        read = [(event, held) for held in self._held if (event := read_frame(held.data).event)]
        removed = self._cut([event for event, _ in read], decision.start - self._held[0].start)
        api.first_held = read[0][0].copy()
        events = [event for event, held in read if held.start == held.end or not api.is_empty(event)]
        yield from map(api.encode, api.put_in_stream(events, decision.calls, removed))
        if read_frame(last := self._held[-1].data).payload == DONE:
            yield last
