"""The models for llama.cpp and Ollama: a scripted model, and a small real model."""

import re
import subprocess
from contextlib import closing
from functools import cache
from itertools import pairwise

from platformdirs import user_cache_path

from real_servers import CONTEXT_SIZE, MARKERS
from unrender_cli.backends import open_backend
from unrender_cli.backends.servers.scripted_model import ScriptedModel
from unrender_cli.core.options import Settings

RELEASES = {"llamacpp": "llama.cpp==b9222", "ollama": "ollama==0.24.0"}
REAL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_END = "<|im_end|>"
_MARKER = re.compile(rf"({'|'.join(MARKERS)}|<\|\w+\|>)")
_TOKEN = re.compile(r".{2,5}(?:.\Z)?|.", re.DOTALL)


@cache
def binary(server):
    with closing(open_backend(RELEASES[server], Settings())) as backend:
        return backend.binary


class _ChainedModel(ScriptedModel):
    context_size = CONTEXT_SIZE


def write_scripted_model(path, replies, template):
    """Write a model whose next token depends only on the last token, so that a fix may change the prompt's length.

    `replies` maps the end of a prompt to the reply. The key "" is for all other prompts. No token may occur twice.
    """
    import gguf

    markers = {marker for text in replies.values() for marker in _MARKER.findall(text)}
    special = dict.fromkeys([*MARKERS, *sorted(markers), *filter(None, replies)], False)
    model, following = _ChainedModel(special, "<|im_start|>", _END, template), {}
    for cue, text in replies.items():
        parts = ([part] if part in special else _TOKEN.findall(part) for part in _MARKER.split(text))
        tokens = [cue, *(token for part in parts for token in part), _END]
        for token, after in pairwise(tokens):
            assert following.setdefault(token and model.id_of(token), model.id_of(after)) == model.id_of(after), token
    model.write(path)
    tensors = {tensor.name: tensor.data for tensor in gguf.GGUFReader(path, "r+").tensors}
    tensors["position_embd.weight"][:] = 0
    next_tokens = [following.get(token, following[""]) for token in range(len(model.tokens))]
    tensors["token_embd.weight"][:] = tensors["output.weight"][next_tokens]


def real_model(start_ollama):
    """Return the real model's GGUF file. On the first use, Ollama converts the model, since that needs no torch."""
    from huggingface_hub import snapshot_download

    folder = user_cache_path("unrender-tests", appauthor=False, ensure_exists=True)
    if not (path := folder / "SmolLM2-360M-Instruct-Q8_0.gguf").exists():
        with start_ollama() as ollama:
            files = ollama.log.with_name("weights")
            snapshot_download(REAL_MODEL, local_dir=files, allow_patterns=["*.json", "model.safetensors"])
            ollama.create(f"FROM {files}")
            blob = re.search(r"(?m)^FROM (.+)", ollama.run("show", ollama.model, "--modelfile"))[1]
            quantize, unfinished = binary("llamacpp").with_name("llama-quantize"), path.with_suffix(".part")
            subprocess.run([quantize, blob, unfinished, "Q8_0"], check=True, capture_output=True)
            unfinished.rename(path)
    return path
