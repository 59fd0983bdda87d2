"""Server logs of any number of requests, as a stream of lines."""

from collections.abc import Iterator
from itertools import count
from zlib import crc32

from .files import PROMPT, REQUEST, Exchange, chat_chunk, completion, dump, exchanges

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


def llamacpp(requests: int, *, is_abridged: bool = False) -> Iterator[str]:
    """Streamed and whole requests in turn. An abridged log lacks the lines that the decoding loop repeats."""
    steps = count()
    for exchange in exchanges(requests, varied=not is_abridged):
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
    for line in vllm(requests):
        yield dump({"log": line, "stream": "stderr", "time": "2026-03-02T14:05:09.118204377Z"}) + "\n"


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
