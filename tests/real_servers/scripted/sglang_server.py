"""Starts SGLang with a scripted scheduler, which serves one request at a time."""

import os
import runpy
import sys
import time
from array import array

import msgspec
import zmq
from script import END_TOKEN, reply_to

# This runs again in each of SGLang's processes, since they import the main module.
runpy.run_path(os.environ["SCRIPTED_STUBS"])["install"]("sglang")

_STEP_SECONDS = 0.01  # Without a pause, the HTTP server gets many tokens at once.
_CONTEXT_SIZE = 4096
_PROMPT_TAIL = 5


def run_scheduler(server_args, port_args, gpu_id, tp_rank, pp_rank, dp_rank, pipe, *_, **__):
    from sglang.srt.managers import io_struct

    context = zmq.Context()
    requests, outputs = context.socket(zmq.PULL), context.socket(zmq.PUSH)
    requests.connect(port_args.scheduler_input_ipc_name)
    outputs.connect(port_args.detokenizer_ipc_name)
    size = server_args.context_length or _CONTEXT_SIZE
    limits = {"max_total_num_tokens": size, "max_req_len": size - 1, "max_req_input_len": size - 6}
    pipe.send({"status": "ready", "startup_time": None, **limits})
    while True:
        received = io_struct.sock_recv(requests)
        for request in getattr(received, "batch", [received]):
            if isinstance(request, io_struct.TokenizedGenerateReqInput):
                for output in _outputs(io_struct, request, size - 1):
                    io_struct.sock_send(outputs, output)
                    time.sleep(_STEP_SECONDS)


def _outputs(io_struct, request, max_request_length):
    """Yield one output for each token of a stream, or one for a whole reply."""
    from sglang.srt.managers.incremental_detokenize import DetokenizeHeader

    prompt, params = request.input_ids, request.sampling_params
    room = max_request_length - len(prompt)
    tokens = reply_to(prompt)[: room if params.max_new_tokens is None else min(room, params.max_new_tokens)]
    is_stopped = tokens[-1:] == [END_TOKEN]
    finish = {"type": "stop", "matched": END_TOKEN} if is_stopped else {"type": "length", "length": len(tokens)}
    header = DetokenizeHeader(
        prompt_tail_ids=array("q", prompt[-_PROMPT_TAIL:]),
        skip_special_tokens=params.skip_special_tokens,
        spaces_between_special_tokens=params.spaces_between_special_tokens,
        no_stop_trim=params.no_stop_trim,
        http_worker_ipc=None,
    )
    counts = dict.fromkeys(("cached_tokens", "retraction_count", "image_tokens", "audio_tokens", "video_tokens"), 0)
    stats = io_struct.RequestOutputStats(
        prompt_tokens=len(prompt), cached_tokens_details=None, time_stats=None, **counts
    )
    unused = {field.name: None for field in msgspec.structs.fields(io_struct.BatchTokenIDOutput) if field.required}
    steps = [[token] for token in tokens] if request.stream and tokens else [tokens]
    for number, step in enumerate(steps, 1):
        is_first, is_last = number == 1, number == len(steps)
        fields = {
            "rids": [request.rid],
            "finished_reasons": [finish if is_last else None],
            "output_ids_flat": array("q", step),
            "output_ids_offsets": [0, len(step)],
            "detokenize_headers": [header] if is_first else None,
            "request_stats": [stats] if is_first or is_last else None,
            "reasoning_tokens": [0],
            "completion_tokens": [len(tokens) if is_last else number],
        }
        yield io_struct.BatchTokenIDOutput(**unused | fields)


if __name__ == "__main__":
    from sglang.srt.entrypoints.http_server import launch_server
    from sglang.srt.server_args import prepare_server_args

    launch_server(prepare_server_args(sys.argv[1:]), run_scheduler_process_func=run_scheduler)
