"""Any reply of a server, as the proxy strips it and reads it. Stripping must never fail, since the client waits."""

from library.judge import ROOT
from unrender_cli.core.generation import Source
from unrender_cli.inputs.captures.exchange import Ending, events_in, read_exchange
from unrender_cli.live.raw_text import with_raw_text
from unrender_cli.proxy.raw import Stripper

LISTED = b'[{"id":7,"token":"Hi","bytes":[72,105]},{"id":8,"token":"\\ufffd","bytes":[]}]'


def seeds():
    yield from (path.read_bytes() for path in (ROOT / "samples/inputs").glob("*.sse"))
    yield b'{"model":"m","message":{"content":"Hi"},"done":true,"done_reason":"stop","logprobs":%s}\n' % LISTED
    yield b'data: {"choices":[{"delta":{},"finish_reason":"stop","logprobs":{"content":%s}}]}\n\n' % LISTED
    yield b'{"choices":[{"message":{},"finish_reason":"stop","token_ids":[1,2]}],"prompt_token_ids":[3]}'


def stripped(data, size, is_stream):
    stripper = Stripper(["logprobs", "return_token_ids"], is_stream, None)
    return b"".join(stripper.feed(data[at : at + size]) for at in range(0, len(data), size)) + stripper.finish()


def run(data):
    for is_stream in (False, True):
        whole = stripped(data, len(data) + 1, is_stream)
        assert whole == stripped(data, 37, is_stream)
        assert whole == data or b"logprobs" in data or b"token_ids" in data or b"\\u" in data
    events = list(events_in(data.decode(errors="surrogateescape")))
    ending = Ending("cut" if len(data) % 3 == 0 else None, len(data) % 2 == 0)
    for generation in read_exchange({"stop": "Hi"}, events, "proxy", Source("-", 1), ending, ()):
        with_raw_text(generation, events, lambda ids: "x" * len(ids))
