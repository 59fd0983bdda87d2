"""The trouble that a log shows is reported once, with its cause, and a healthy log has none."""

import json

import pytest

from cli.generations import server_notes
from unrender_cli.core.generation import Generation, ServerEvent
from unrender_cli.core.servers import Server


def lines(*each):
    return "".join(f"{line}\n" for line in each)


def troubles(items):
    """Each topic with its words, and whether it lies with a generation."""
    found = []
    for item in items:
        if isinstance(item, ServerEvent):
            found.append((item.topic, item.words, False))
        elif isinstance(item, Generation):
            found += [(topic, words, True) for topic, words in server_notes(item).items()]
    return found


def slot(function, text, task=3):
    return f"slot {function:>12}: id  0 | task {task} | {text}"


def ollama(message, level="INFO"):
    return f"time=2026-05-11T08:30:41.120Z level={level} source=server.go:9 msg={message}"


def gin(status, path="/api/chat"):
    return f'[GIN] 2026/05/11 - 08:30:42 | {status} |  1.2s |       127.0.0.1 | POST     "{path}"'


def vllm(message, level="INFO", file="serving.py"):
    return f"(APIServer pid=7) {level} 05-11 08:30:41 [{file}:9] {message}"


def sglang(message):
    return f"[2026-05-11 08:30:41] {message}"


def uvicorn(status):
    return f'INFO:     127.0.0.1:4000 - "POST /v1/chat/completions HTTP/1.1" {status}'


def finish(rid="a", text="Hi", reason="{'type': 'stop'}"):
    out = f"{{'text': {text!r}, 'meta_info': {{'finish_reason': {reason}}}}}"
    return sglang(f"Finish: obj=GenerateReqInput(rid='{rid}'), out={out}")


LOADING = "srv    load_model: loading model '/m/rail-3b.gguf'"
LAUNCH, RELEASE = (
    slot("launch_slot_", "processing task"),
    slot("release", "stop processing: n_tokens = 9, truncated = 0"),
)
CUT_RELEASE = RELEASE.replace("truncated = 0", "truncated = 1")
TOKEN = slot("process_toke", "n_gen = 1, n_remaining = -1, next token:    70 'On'")
CANCEL = "srv          stop: cancel task, id_task = 3"
NO_MEMORY = (
    "ggml_backend_cuda_buffer_type_alloc_buffer: allocating 90 MiB on device 0: cudaMalloc failed: out of memory"
)
TOO_LONG = "request (900 tokens) exceeds the available context size (512 tokens), try increasing it"
REFUSED = f"srv    send_error: task id = 3, error: {TOO_LONG}"
RAISED = 'srv    operator(): got exception: {"error":{"code":500,"message":"%s"}}'
POSTED = "srv  log_server_r: done request: POST /v1/chat/completions 127.0.0.1 %d"
START = ollama('"llama-server completion request" media=0 prompt_len=9', "DEBUG")
PIECE = ollama('"builtin parser input" parser=harmony content=On', "TRACE")
FLAGS = vllm("non-default args: {'model': 'rail/rail-3b'}")
ARGS = sglang("server_args={'model_path': 'rail/rail-3b', 'tool_call_parser': 'qwen'}")
RECEIVE = sglang("Receive: obj=GenerateReqInput(rid='a')")
STUDIO = "2026-05-11 08:30:41  [INFO]"
RUNNING = " [rail-3b] Running chat completion on conversation with 2 messages."
HUNG_UP = " [LM STUDIO SERVER] Client disconnected. Stopping generation..."

# The log, then the one trouble in it: its topic, words of its quote, and whether it lies with a generation.
EVENTS = {
    "llama.cpp: overflow": ([LAUNCH, REFUSED, CANCEL, POSTED % 400, RELEASE], "context_overflow", "900 tokens", False),
    "llama.cpp: shift": (
        [LAUNCH, slot("update_slots", "slot context shift, n_keep = 0"), CUT_RELEASE],
        "prompt_truncated",
        "shift",
        False,
    ),
    "llama.cpp: full": ([LAUNCH, CUT_RELEASE], "context_full", "truncated = 1", False),
    "llama.cpp: abort": ([LAUNCH, CANCEL, RELEASE], "disconnect", "cancel", False),
    "llama.cpp: jinja": (
        [RAISED % "tools param requires --jinja flag", POSTED % 500],
        "no_tool_parser",
        "jinja",
        False,
    ),
    "llama.cpp: template": (
        [RAISED % "Error: Jinja Exception: roles must alternate"],
        "template_error",
        "roles",
        False,
    ),
    "llama.cpp: status": ([LOADING, POSTED % 401], "error", "401", False),
    "llama.cpp: choice": (
        [LOADING, "Wrong type supplied for parameter 'tool_choice'.", LAUNCH, RELEASE],
        "tool_choice_ignored",
        "Wrong",
        False,
    ),
    "llama.cpp: quoted text": (
        [LAUNCH, RELEASE, RAISED % "Failed to parse input at pos 4: <tool_call>"],
        "parse_error",
        "pos 4",
        True,
    ),
    "llama.cpp: no memory": (
        [
            LOADING,
            NO_MEMORY,
            "llama_model_load: error loading model: no buffer",
            "main: exiting due to model loading error",
        ],
        "load_failed",
        "out of memory",
        False,
    ),
    "llama.cpp: assertion": (
        [LAUNCH, TOKEN, "/src/ggml.c:12: GGML_ASSERT(n > 0) failed", "Aborted (core dumped)"],
        "crash",
        "GGML_ASSERT",
        True,
    ),
    "llama.cpp: killed": ([LAUNCH, "Killed", LOADING], "crash", "Killed", False),
    "llama.cpp: restart": ([LAUNCH, TOKEN, LOADING], "crash", "started again", True),
    "ollama: truncated": (
        [ollama('"truncating input prompt" limit=8 prompt=20'), gin(200)],
        "prompt_truncated",
        "limit=8",
        False,
    ),
    "ollama: old messages": (
        [ollama('"truncating input messages which exceed context length"'), START, PIECE],
        "prompt_truncated",
        "messages",
        True,
    ),
    "ollama: its engine": ([START, LAUNCH, REFUSED, gin(400)], "context_overflow", "900 tokens", False),
    "ollama: runner": (
        [ollama('"llama-server terminated" error="signal: killed"', "ERROR"), gin(500)],
        "crash",
        "killed",
        False,
    ),
    "ollama: runner in a stream": (
        [START, PIECE, ollama('"stopping llama server"'), gin(200)],
        "crash",
        "runner",
        True,
    ),
    "ollama: abort": ([START, PIECE, gin(200)], "disconnect", "200", True),
    "ollama: an abort of a whole reply": (
        [START, ollama('"loading cache slot"'), PIECE, ollama('"builtin parser empty output"'), gin(500)],
        "disconnect",
        "500",
        True,
    ),
    "ollama: a parser that gave no answer": (
        [START, ollama('"loading cache slot"'), PIECE, gin(500)],
        "error",
        "500",
        True,
    ),
    "ollama: a runner, with no text": ([START, ollama('"stopping llama server"'), gin(500)], "crash", "runner", False),
    "ollama: abort in the queue": (
        [ollama('"aborting completion request due to client closing the connection"'), gin(500)],
        "disconnect",
        "aborting",
        False,
    ),
    "ollama: silent parser": ([START, PIECE, PIECE.replace("On", '""'), gin(200)], "parse_error", "parser", True),
    "ollama: refusal": ([gin(400)], "error", "400", False),
    "vllm: start": (
        [
            FLAGS,
            *(
                vllm(line, "ERROR")
                for line in ("EngineCore failed to start.", "ValueError: No available memory for the cache blocks.")
            ),
            "RuntimeError: Engine core initialization failed.",
        ],
        "load_failed",
        "No available memory",
        False,
    ),
    "vllm: every token": (
        [vllm("Error trying to handle streaming tool call.", "ERROR"), vllm("Running")] * 3,
        "parse_error",
        "streaming",
        False,
    ),
    "vllm: any parser": (
        [vllm("It went wrong.", "ERROR", "rail_tool_parser.py"), uvicorn("200 OK")],
        "parse_error",
        "wrong",
        False,
    ),
    "vllm: unknown error": (
        [vllm("Odd.", "ERROR"), vllm("KeyError: 'x'", "ERROR"), uvicorn("500 Error")],
        "error",
        "KeyError",
        False,
    ),
    "vllm: no parser": (
        [FLAGS, vllm('Request a JSON body: {"messages":[],"tools":[{}]}'), uvicorn("400 Bad")],
        "no_tool_parser",
        "400",
        False,
    ),
    "vllm: abort": (
        [vllm("Aborted request(s) chatcmpl-a-0123abcd."), vllm("Request chatcmpl-a aborted.")],
        "disconnect",
        "Aborted",
        False,
    ),
    "sglang: parser": (
        [RECEIVE, finish(), sglang("Tool call parsing error: bad"), uvicorn("200 OK")],
        "parse_error",
        "bad",
        True,
    ),
    "sglang: undefined": (
        [RECEIVE, sglang("Model attempted to call undefined function: f"), finish()],
        "unknown_tool",
        ": f",
        True,
    ),
    "sglang: refused": (
        [
            RECEIVE,
            finish(
                text="",
                reason=repr({"type": "abort", "message": "Input length (9 tokens) exceeds the limit (8 tokens)"}),
            ),
            uvicorn("400 Bad"),
        ],
        "context_overflow",
        "9 tokens",
        False,
    ),
    "sglang: crash": (
        [
            ARGS,
            sglang("Scheduler hit an exception: Traceback (most recent call last):"),
            "  File x",
            "RuntimeError: Decode out of memory. Try to lower your batch size.",
            "",
            sglang("SIGQUIT received."),
        ],
        "crash",
        "out of memory",
        False,
    ),
    "lmstudio: abort": ([STUDIO, RUNNING, STUDIO, HUNG_UP], "disconnect", "Client", False),
    "lmstudio: template": (
        [STUDIO, RUNNING, STUDIO, " [rail-3b] Error rendering prompt with jinja template: x"],
        "template_error",
        "jinja",
        False,
    ),
    "ovms: overflow": (
        ["[2026-05-11 08:30:41.5][8][llm][debug][a.cpp:9] Number of prompt tokens: 9 exceeds model max length: 8"],
        "context_overflow",
        "tokens: 9",
        False,
    ),
    "systemd": (
        [f"May 11 08:30:41 box ollama[90]: {line}" for line in (START, PIECE)]
        + ["May 11 08:30:42 box systemd[1]: ollama.service: Main process exited, code=killed, status=9/KILL"],
        "crash",
        "KILL",
        True,
    ),
    "compose": (
        [f"llm-1  | {LAUNCH}", "web-1 exited with code 139", "llm-1 exited with code 137"],
        "crash",
        "llm-1",
        False,
    ),
    "docker's two streams": (
        [
            json.dumps({"log": f"{line}\n", "stream": "stdout" if "GIN" in line else "stderr"})
            for line in (START, PIECE, gin(200))
        ],
        "disconnect",
        "200",
        True,
    ),
}

HEALTHY = {
    "a retry with less memory": [LOADING, NO_MEMORY, slot("load_model", "new slot, n_ctx = 512", -1), LAUNCH, RELEASE],
    "a restart by hand": [LAUNCH, "srv    operator(): operator(): cleaning up before exit...", LOADING],
    "a health probe": [LOADING, "srv  log_server_r: request: GET /health 127.0.0.1 503"],
    "an old build's doubt of a template": [
        LOADING,
        "Template supports tool calls but does not natively describe tools. The fallback behaviour used may produce",
        "srv  params_from_: Chat format: Hermes 2 Pro",
        LAUNCH,
        RELEASE,
    ],
    "an unloaded model": [ollama('"stopping llama server"'), gin(200), gin(404, "/api/show")],
    "a warning of vLLM": [
        FLAGS,
        vllm("Default sampling parameters have been overridden", "WARNING"),
        uvicorn("200 OK"),
    ],
    "retracted requests": [ARGS, sglang("KV cache pool is full. Retract requests.")],
    "a reply about a crash": [RECEIVE, finish(text="CUDA out of memory\nKilled")],
    "a client that leaves after the reply": [STUDIO, RUNNING, STUDIO, "Finished streaming response", STUDIO, HUNG_UP],
}


@pytest.mark.parametrize("name", EVENTS)
def test_an_event_is_reported_once_with_its_cause(name, read_input):
    log, topic, words, has_text = EVENTS[name]
    [found] = troubles(read_input(lines(*log)))
    assert (found[0], found[2]) == (topic, has_text)
    assert words in found[1]


@pytest.mark.parametrize("name", HEALTHY)
def test_what_is_no_trouble(name, read_input):
    items = read_input(lines(*HEALTHY[name]))
    assert troubles(items) == []
    assert all(item.origin.input_kind != "text" for item in items if isinstance(item, Generation))


def test_each_refused_request_counts(read_input):
    assert len(troubles(read_input(lines(RAISED % "tools param requires --jinja flag") * 3))) == 3


def test_a_reply_that_quotes_a_crash_is_none(read_input):
    text = "It said:\nKilled\nCUDA error: out of memory\nand stopped."
    log = [
        line
        for count, character in enumerate(text, 1)
        for line in (
            slot("process_toke", f"n_gen = {count}, n_remaining = -1, next token:    70 '{character}'"),
            f"srv  update_chat_: Parsing chat message: {text[:count]}",
            f"Parsing input with format Generic: {text[:count]}",
        )
    ]
    [generation] = read_input(lines(*log))
    assert (generation.raw, server_notes(generation)) == (text, {})


@pytest.mark.parametrize(
    ("log", "server"),
    [
        (
            [
                "build: 6191 (b3be333)",
                LOADING,
                slot("init", "new slot, n_ctx_slot = 512", -1),
                "main: chat template, chat_template: {{ a }}\n{{ b }}\n, example_format: ''",
                TOKEN,
            ],
            Server("llamacpp", "b6191", "rail-3b.gguf", context_size=512, chat_template="{{ a }}\n{{ b }}"),
        ),
        ([LOADING, "build: 131 (b3be333)", LOADING, TOKEN], Server("llamacpp", None, "rail-3b.gguf")),
        (
            [
                ollama('"Listening on [::]:1 (version 0.31.2)"'),
                ollama('"finished setting up" runner.name=registry.ollama.ai/library/rail:3b runner.num_ctx=64'),
                START,
                PIECE,
            ],
            Server("ollama", "0.31.2", "rail:3b", "harmony", context_size=64),
        ),
        (
            [
                vllm("vLLM API server version 0.11.0"),
                FLAGS,
                vllm("Generated response cmpl-a: output: 'On', finish_reason: stop"),
            ],
            Server("vllm", "0.11.0", "rail/rail-3b", "", ""),
        ),
        (
            [
                sglang("server_args=ServerArgs(model_path='m', tool_call_parser='auto', reasoning_parser=None)"),
                finish(),
            ],
            Server("sglang", None, "m", None, ""),
        ),
    ],
    ids=["llama.cpp", "a packaged build's false number", "ollama", "vllm", "sglang"],
)
def test_the_server_is_described(log, server, read_input):
    [generation] = read_input(lines(*log))
    assert generation.server == server


@pytest.mark.parametrize(("reply", "lacks_tools"), [("Sorry", True), ("find_train", False)])
def test_a_template_without_tools_counts_only_if_the_model_did_not_know_them(reply, lacks_tools, read_input):
    request = json.dumps({"messages": [{}], "tools": [{"type": "function", "function": {"name": "find_train"}}]})
    log = [LOADING, f"request: {request}", "supports_tools: false", "res  add_waiting_: add task 3 to waiting list"]
    [generation] = read_input(lines(*log, TOKEN.replace("On", reply)))
    assert ("no_tool_support" in server_notes(generation)) == lacks_tools
    assert generation.request.body == json.loads(request)
