"""A GGUF model of under a megabyte that outputs given texts, so that a server's parser can be run without weights.

It is a GPT-2 whose only input is the position: what it says after n tokens is entry n of its script, whatever those
tokens were. The texts follow each other in the script, and a request picks one by the length of its prompt.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from unrender_cli.core import extras

_BITS = 16  # Of a token's id. The hidden state holds them and their negation, which layer norm leaves as it is.
_WIDTH = 2 * _BITS
_LEAD = 400  # The scripted token's lead in logits. Only a grammar can overcome it.
_CONTEXT_STEP = 256  # Servers round the context up to a multiple of this, and each position needs its entry.


class ScriptedModel:
    """`special` maps each marker to True for a control token, or False for a user-defined token."""

    def __init__(self, special: Mapping[str, bool], bos: str, eos: str, chat_template: str | None = None) -> None:
        self._special = {**special, bos: True, eos: True}
        self._chat_template = chat_template
        # With no merge to build any other token, a prompt has one token for each byte or marker.
        self.tokens = [bytes([byte]) for byte in range(256)]
        self._ids = {token: id for id, token in enumerate(self.tokens)}
        for marker in self._special:
            self.id_of(marker)
        self._bos, self.eos = self.id_of(bos), self.id_of(eos)
        self._script: list[int] = []

    def id_of(self, text: str) -> int:
        token = text.encode()
        if token not in self._ids:
            self._ids[token] = len(self.tokens)
            self.tokens.append(token)
        return self._ids[token]

    def add(self, tokens: Sequence[str], earliest: int = 0) -> int:
        """Add a text, and return the length of the prompt that it answers, which is at least `earliest`."""
        self._script += [self.eos] * (earliest - len(self._script))
        start = len(self._script)
        self._script += [*map(self.id_of, tokens), self.eos]
        return start

    @property
    def context_size(self) -> int:
        return (len(self._script) // _CONTEXT_STEP + 2) * _CONTEXT_STEP

    def write(self, path: Path) -> None:
        with extras.importing("engines", "running llama.cpp or Ollama"):
            import gguf
            import numpy
            from gguf.vocab import bytes_to_unicode
        writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[gguf.MODEL_ARCH.GPT2])
        writer.add_name("scripted")  # llama.cpp gives some real models' names a meaning.
        writer.add_file_type(gguf.LlamaFileType.ALL_F32)
        writer.add_block_count(1)
        writer.add_head_count(1)
        writer.add_embedding_length(_WIDTH)
        writer.add_feed_forward_length(_WIDTH)
        writer.add_context_length(self.context_size)
        writer.add_layer_norm_eps(1e-6)

        letters = bytes_to_unicode()
        spelled = ["".join(letters[byte] for byte in token) for token in self.tokens]
        types = [gguf.TokenType.NORMAL] * len(spelled)
        for marker, is_control in self._special.items():
            spelled[self.id_of(marker)] = marker
            types[self.id_of(marker)] = gguf.TokenType.CONTROL if is_control else gguf.TokenType.USER_DEFINED
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list(spelled)
        writer.add_token_types(types)
        writer.add_token_merges([f"{letters[0xFE]} {letters[0xFF]}"])  # One is required. UTF-8 has neither byte.
        writer.add_bos_token_id(self._bos)
        writer.add_eos_token_id(self.eos)
        writer.add_add_bos_token(False)
        if self._chat_template:
            writer.add_chat_template(self._chat_template)

        bits = (numpy.arange(len(spelled))[:, None] >> numpy.arange(_BITS) & 1) * 2 - 1
        states = numpy.hstack([bits, -bits])
        next_tokens = (self._script[1:] + [self.eos] * self.context_size)[: self.context_size]
        tensors = {
            "token_embd.weight": states * 0,
            "position_embd.weight": states[next_tokens],
            "output.weight": states * _LEAD / 4,
        }
        for norm in ("blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"):
            tensors |= {f"{norm}.weight": numpy.ones(_WIDTH), f"{norm}.bias": numpy.zeros(_WIDTH)}
        for layer in ("attn_qkv", "attn_output", "ffn_up", "ffn_down"):  # The one block adds nothing.
            weight = numpy.zeros((_WIDTH * (3 if layer == "attn_qkv" else 1), _WIDTH))
            tensors |= {f"blk.0.{layer}.weight": weight, f"blk.0.{layer}.bias": weight[:, 0]}
        for name, tensor in tensors.items():
            writer.add_tensor(name, tensor.astype(numpy.float32))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
