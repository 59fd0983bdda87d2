"""Reads the chat template from the metadata at the start of a GGUF file.

The `gguf` package builds an array for each token of the vocabulary, which takes seconds, and needs the whole file.
"""

import os
import struct
from typing import Any, BinaryIO

from unrender import UnrenderError

_MAGIC = b"GGUF"
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_CONTROL, _USER_DEFINED = 3, 4  # Types of token. A server leaves control tokens out of its text.
_MAX_METADATA_BYTES = 128 << 20
_MAX_ENTRIES = 1 << 22


def is_gguf(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def read_config(path: str) -> dict[str, Any]:
    """Read the templates and the special tokens, in the shape of tokenizer_config.json."""
    with open(path, "rb") as file:
        try:
            metadata = _Reader(file).metadata()
        except (ValueError, RecursionError) as error:
            raise UnrenderError(f"{path}: cannot read the GGUF metadata: {error}") from None
    config: dict[str, Any] = {
        "chat_template": metadata.get("tokenizer.chat_template.tool_use", metadata.get("tokenizer.chat_template"))
    }
    vocabulary = metadata.get("tokenizer.ggml.tokens")
    for name in ("bos_token", "eos_token"):
        number = metadata.get(f"tokenizer.ggml.{name}_id")
        if isinstance(vocabulary, list) and isinstance(number, int) and 0 <= number < len(vocabulary):
            config[name] = vocabulary[number]
    kinds = metadata.get("tokenizer.ggml.token_type")
    if isinstance(vocabulary, list) and isinstance(kinds, tuple):
        config["added_tokens_decoder"] = {
            number: {"content": token, "special": kind == _CONTROL}
            for number, (token, kind) in enumerate(zip(vocabulary, kinds, strict=False))
            if kind in (_CONTROL, _USER_DEFINED)
        }
    return config


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._order = "<"
        self._bytes_left, self._entries_left = _MAX_METADATA_BYTES, _MAX_ENTRIES

    def metadata(self) -> dict[str, Any]:
        self._bytes(len(_MAGIC))
        version = self._bytes(4)
        self._order = "<" if version[0] else ">"
        if version.strip(b"\0") not in (b"\2", b"\3"):
            raise ValueError("only GGUF versions 2 and 3 are supported")
        self._number("Q")  # The number of tensors.
        return {self._value(_STRING): self._value(self._number("I")) for _ in self._entries()}

    def _value(self, kind: int) -> Any:
        if kind == _STRING:
            return self._bytes(self._number("Q")).decode(errors="replace")
        if kind in _NUMBERS:
            return self._number(_NUMBERS[kind])
        if kind != _ARRAY:
            raise ValueError(f"a value has the unknown type {kind}")
        kind = self._number("I")
        if kind in _NUMBERS:
            count, code = len(self._entries()), _NUMBERS[kind]
            return struct.unpack(f"{self._order}{count}{code}", self._bytes(count * struct.calcsize(code)))
        return [self._value(kind) for _ in self._entries()]

    def _entries(self) -> range:
        count = self._number("Q")
        self._entries_left -= count
        if self._entries_left < 0:
            raise ValueError(f"it has over {_MAX_ENTRIES:,} entries")
        return range(count)

    def _number(self, code: str) -> Any:
        return struct.unpack(self._order + code, self._bytes(struct.calcsize(code)))[0]

    def _bytes(self, size: int) -> bytes:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise ValueError(f"it is larger than {_MAX_METADATA_BYTES >> 20} MiB")
        if len(data := self._file.read(size)) < size:
            raise ValueError("the file is truncated")
        return data
