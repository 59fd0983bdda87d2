"""Server logs of any number of requests, as a stream of lines, and the time that a llama.cpp log takes."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from zlib import crc32

from . import texts
from .files import PROMPT, REQUEST, Exchange, chat_chunk, completion, dump, exchanges
from .programs import UNRENDER, Program, prints
from .report import Rows, best_of, ratio, table
from .run import BenchmarkRun

ONE_REGEX = r"""
import re, sys
search = re.compile(rb"task (\d+) \| n_decoded = (\d+)").search
def count(lines):
    tokens = 0
    for line in lines:
        if search(line):
            tokens += 1
    return tokens
print(count(open(sys.argv[1], "rb")))
"""

# What llama-server writes with -v between one token and the next.
_DECODING = """\
{clock} D srv  update_slots: run slots completed
{clock} D que    start_loop: waiting for new tasks
{clock} D que    start_loop: processing new tasks
{clock} D que    start_loop: processing task, id = {step}
{clock} D que    start_loop: update slots
{clock} D srv  update_slots: posting NEXT_RESPONSE
{clock} D que          post: new task, id = {step}, front = 0
{clock} D slot update_batch: {slot} slot decode token, id={token}, n_ctx = 32768, n_tokens = {used}, truncated = 0
{clock} D srv  update_slots: decoding batch, n_tokens = 1
{clock} D set_adapters_lora: adapters = (nil)
{clock} D adapters_lora_are_same: adapters = (nil)
{clock} D set_embeddings: value = 0
{clock} D res          send: sending result for task id = {task}
{clock} D res          send: task id = {task} pushed to result queue
"""


def log(run: BenchmarkRun) -> None:
    def row(name: str, requests: list[Exchange], wrap: Callable[[Iterable[str]], Iterable[str]]) -> list[object]:
        path = run.write("server.log", wrap(_llamacpp_tasks(requests)))
        tokens = sum(len(exchange.tokens) + 1 for exchange in requests)
        parse = Program([UNRENDER, "parse", path], prints(lambda: (exchange.message for exchange in requests)))
        loop = Program([sys.executable, "-c", ONE_REGEX, path], lambda output: int(output) == tokens)
        ours, floor = best_of([parse.run, loop.run], min(run.repeats, 3), 10)
        size = f"{path.stat().st_size / 1e6:.0f} MB"
        return [name, f"{len(requests):,}", size, ours, floor, ratio(ours, floor, at_most=4)]

    def rows() -> Rows:
        usual = list(exchanges(run.scaled(400), varied=True))
        yield row("As written", usual, iter)
        yield row("Coloured", usual, _coloured)
        yield row("From a router", usual, _routed)
        yield row("Wrapped by Docker", usual, _in_docker)
        yield row("Short replies", list(_short_exchanges(run.scaled(6000))), iter)

    method = "Verbose logs in which every other request is streamed. A short reply is one call, of about 20 tokens."
    table(
        "A llama.cpp log",
        method,
        ["Log", "Requests", "Size", "unrender", "One regex a line", "Ours ÷ regex (≤ 4)"],
        rows(),
    )


def _short_exchanges(requests: int) -> Iterator[Exchange]:
    name = texts.TOOLS[0]["function"]["name"]
    for number in range(requests):
        arguments = f'{{"path": "{number}"}}'
        call = {"type": "function", "function": {"name": name, "arguments": arguments}}
        text = f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        yield Exchange(number, "hermes", message, text, texts.tokens("hermes", text))


def _coloured(records: Iterable[str]) -> Iterator[str]:
    """The reset code follows the newline, as in build b9222."""
    for record in records:
        yield (
            re.sub(r"(?m)^([\d.]{12,}) ([DI] .*\n)", "\x1b[34m\\1\x1b[0m \x1b[33m\\2", record).replace(
                "\n\x1b[34m", "\n\x1b[0m\x1b[34m"
            )
            + "\x1b[0m"
        )


def _routed(records: Iterable[str]) -> Iterator[str]:
    """The router marks its child's lines, and logs each chunk again as it passes it on."""
    for record in records:
        yield "".join(f"[51234] {line}\n" for line in record.split("\n")[:-1]) + record * ("streamed chunk" in record)


def _in_docker(records: Iterable[str]) -> Iterator[str]:
    for record in records:
        for line in record.split("\n")[:-1]:
            yield f'{{"log":{dump(line + chr(10))},"stream":"stderr","time":"2026-03-02T14:05:09.118204377Z"}}\n'


def llamacpp(requests: int, *, is_abridged: bool = False) -> Iterator[str]:
    """Streamed and whole requests in turn. An abridged log lacks the lines that the decoding loop repeats."""
    return _llamacpp_tasks(exchanges(requests, varied=not is_abridged), is_abridged)


def _llamacpp_tasks(requests: Iterable[Exchange], is_abridged: bool = False) -> Iterator[str]:
    steps = count()
    for exchange in requests:
        yield from _llamacpp_task(exchange, steps, is_abridged)


def _llamacpp_task(exchange: Exchange, steps: Iterator[int], is_abridged: bool) -> Iterator[str]:
    task, is_streamed = next(steps), exchange.number % 2 == 0 and not is_abridged
    clock, slot = _clock(task), f"id  {exchange.number % 4} | task {task} |"
    request = f"D srv  log_server_r: request:  {dump(REQUEST | {'stream': is_streamed})}"
    yield f"{clock} I srv  params_from_: Chat format: peg-native\n"
    yield f"{clock} D srv  params_from_: Generation prompt: '<|im_start|>assistant\n'\n"
    yield f"{clock} D res  add_waiting_: add task {task} to waiting list. current waiting = 0 (before add)\n"
    yield f"{clock} I slot launch_slot_: {slot} processing task, is_child = 0\n"
    deltas, is_grammar_waiting = exchange.deltas() if is_streamed else [], True
    for decoded, piece in enumerate([*exchange.tokens, ""], 1):
        step, token = next(steps), crc32(piece.encode()) % 150_000
        clock = _clock(step)
        is_grammar_waiting &= piece != "<tool_call>"
        if not is_abridged:
            yield _DECODING.format(clock=clock, step=step, slot=slot, token=token, used=400 + decoded, task=task)
            if is_grammar_waiting:
                yield f"{clock} D Grammar still awaiting trigger after token {token} (`{piece}`)\n"
        if not piece:
            yield f"{clock} D slot process_toke: {slot} stopped by EOS\n"
        counts = f"n_decoded = {decoded}, n_remaining = -1"
        yield f"{clock} D slot process_toke: {slot} {counts}, next token: {token:5} '{piece}'\n"
        if is_streamed and decoded == 1:
            yield f"{clock} {request}\n"
        for delta in deltas[decoded - 1] if is_streamed else ():
            yield f"{clock} D srv    operator(): http: streamed chunk: {chat_chunk(exchange, delta)}\n"
    yield f"{clock} I slot      release: {slot} stop processing: n_tokens = {400 + decoded}, truncated = 0\n"
    yield f"{clock} D Parsed message: {dump(exchange.message)}\n"
    if is_streamed:
        for event in (chat_chunk(exchange, {}, "tool_calls"), "data: [DONE]\n\n"):
            yield f"{clock} D srv    operator(): http: streamed chunk: {event}\n"
    yield f"{clock} D res  remove_waiti: remove task {task} from waiting list. current waiting = 1 (before remove)\n"
    if not is_streamed:
        yield f"{clock} {request}\n{clock} D srv  log_server_r: response: {dump(completion(exchange))}\n"


def _clock(step: int) -> str:
    seconds, microseconds = divmod(step * 21_347, 1_000_000)
    return f"{seconds // 60}.{seconds % 60:02}.{microseconds // 1000:03}.{microseconds % 1000:03}"


def ollama(requests: int) -> Iterator[str]:
    head = "time=2026-03-02T14:05:09.118Z level=TRACE source=routes.go:2411"
    for exchange in exchanges(requests):
        yield f'{head} msg="completion request" prompt={dump(PROMPT)}\n'
        for piece in exchange.tokens:
            value = piece if piece.isalnum() else dump(piece)
            yield f'{head} msg="builtin parser input" parser=qwen3 content={value}\n'
        yield f'{head} msg="builtin parser output" parser=qwen3 content="" thinking="" toolCalls=[] done=true\n'
        yield '[GIN] 2026/03/02 - 14:05:10 | 200 |  1.204513s |       127.0.0.1 | POST     "/api/chat"\n'


def vllm(requests: int) -> Iterator[str]:
    head = "(APIServer pid=41) INFO 03-02 14:05:09 [request_logger.py:101]"
    for exchange in exchanges(requests):
        response = f"{head} Generated response {exchange.id}"
        yield f"{head.replace('INFO', 'DEBUG')} Request {exchange.number} JSON body: {dump(REQUEST)}\n"
        yield f"{response} (streaming complete): output: {exchange.text!r}, finish_reason: streaming_complete\n"


def docker(requests: int) -> Iterator[str]:
    return _in_docker(vllm(requests))


def sglang(requests: int) -> Iterator[str]:
    for exchange in exchanges(requests):
        given = f"obj=GenerateReqInput(rid={exchange.id!r}, text={PROMPT!r}, stream=False)"
        facts = {"finish_reason": {"type": "stop"}, "completion_tokens": len(exchange.tokens)}
        yield f"[2026-03-02 14:05:09] Receive OpenAI: obj={REQUEST!r}\n"
        yield f"[2026-03-02 14:05:10] Finish: {given}, out={ {'text': exchange.text, 'meta_info': facts}!r}\n"


def ovms(requests: int) -> Iterator[str]:
    head = "[2026-03-02 14:05:09.118][63][llm_calculator][trace][servable.cpp:200]"
    for exchange in exchanges(requests):
        yield f"{head} Request body: {dump(REQUEST)}\n"
        yield f"{head} Raw model output: {exchange.text}<|im_end|>\n"
        yield f"{head} Complete unary response: {dump(completion(exchange))}\n"


def lmstudio(requests: int) -> Iterator[str]:
    for exchange in exchanges(requests):
        for side, text in (("input", PROMPT), ("output", exchange.text)):
            yield f"timestamp: 3/2/2026, 2:05:09 PM\ntype: llm.prediction.{side}\nmodelIdentifier: coder-7b\n"
            yield f"{side}:\n{text}\n\n\n"
