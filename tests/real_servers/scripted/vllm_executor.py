"""Takes the place of vLLM's workers. The scheduler, with its limits and its grammars, is the real one."""

import time
from concurrent.futures import Future

from script import END_TOKEN, reply_to
from vllm.v1.executor.abstract import Executor
from vllm.v1.kv_cache_layout import KVCacheLayout
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes

_STEP_SECONDS = 0.01  # Without a pause, the front end gets many tokens at once.
_ANSWERS = {
    "get_kv_cache_layer_configs": {},
    "get_supported_tasks": ("generate",),
    "get_supported_kv_cache_layouts": [layout.name for layout in KVCacheLayout],
    "compile_or_warm_up_model": CompilationTimes(0, 0),
}


class ScriptedExecutor(Executor):
    def _init_executor(self):
        self._replies = {}

    def check_health(self):
        pass

    def collective_rpc(self, method, timeout=None, args=(), kwargs=None, non_block=False):
        return _result([_ANSWERS.get(method)], non_block)

    def execute_model(self, scheduler_output, non_block=False):
        for request_id in scheduler_output.finished_req_ids:
            self._replies.pop(request_id, None)
        for request in scheduler_output.scheduled_new_reqs:
            self._replies[request.req_id] = iter(reply_to(request.prompt_token_ids))
        running = list(scheduler_output.num_scheduled_tokens)
        tokens = [[next(self._replies[request_id], END_TOKEN)] for request_id in running]
        time.sleep(_STEP_SECONDS)
        return _result(ModelRunnerOutput(req_ids=running, sampled_token_ids=tokens), non_block)


def _result(value, non_block):
    if not non_block:
        return value
    future = Future()
    future.set_result(value)
    return future
