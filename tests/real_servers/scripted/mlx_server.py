"""Starts mlx-lm's server with random weights and a scripted sampler."""

import json

import mlx.core as mx
from mlx.utils import tree_flatten
from mlx_lm import server
from mlx_lm.models import llama
from script import END_TOKEN, MODEL, reply_to

_real_tokenize = server.ResponseGenerator._tokenize
_last_prompt = []  # One thread tokenizes a request and then makes its sampler.


def _tokenize(*arguments):
    result = _real_tokenize(*arguments)
    _last_prompt[:] = result[0]
    return result


def _make_sampler(*_):
    tokens = iter(reply_to(_last_prompt))
    return lambda logprobs: mx.array([next(tokens, END_TOKEN)], mx.uint32)


if __name__ == "__main__":
    model = llama.Model(llama.ModelArgs.from_dict(json.loads((MODEL / "config.json").read_text())))
    mx.save_safetensors(str(MODEL / "model.safetensors"), dict(tree_flatten(model.parameters())))
    server.ResponseGenerator._tokenize, server._make_sampler = _tokenize, _make_sampler
    server.main()
