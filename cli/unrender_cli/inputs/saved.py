"""Unpacks and decodes the bytes of a file. For a file that is not text, the error says what the file is."""

import codecs
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from itertools import chain
from typing import IO, Any

from unrender_cli.inputs.blocks import ENDLESS, READ_SIZE, UnreadableError

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
# For each compression: its first bytes, its name, the module that opens it, and that module's error class.
_COMPRESSIONS = (
    (b"\x1f\x8b", "gzip", "gzip", "BadGzipFile"),
    (b"\xfd7z", "xz", "lzma", "LZMAError"),
    (b"\x28\xb5\x2f\xfd", "zstd", _ZSTD, "ZstdError"),
    (tuple(b"BZh%d" % level for level in range(1, 10)), "bzip2", "bz2", ""),
)
# For each kind of file that is not text: where its signature stands, the signature, and the advice.
_NO_TEXT = (
    (0, b"%PDF-", "a PDF file: save it as plain text"),
    (0, b"{\\rtf", "rich text (RTF): save it as plain text"),
    (0, b"PAR1\x15", "a Parquet file: export it as JSON Lines"),
    (0, (b"7z\xbc\xaf", b"Rar!\x1a"), "a 7z or RAR archive: unpack it"),
    (257, (b"ustar\0", b"ustar  \0"), "a tar archive: unpack it"),
)
# Where the encoding changes, as when PowerShell's >> and another shell write to one file.
_UTF16_IN_UTF8 = rb"(?:\xff\xfe)?(?:[ -~]\0){8}"
_UTF8_IN_UTF16 = rb"(?<=\n\0)[ -~]{16,}+\r?\n(?!\0)"


def members(path: str, chunks: Iterator[bytes]) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Yield the name and the bytes of each file in a zip archive. Any other file is one member with an empty name."""
    head = _head(chunks)
    if not head.startswith(b"PK\x03\x04"):
        yield "", chain([head], chunks)
        return
    import zipfile

    try:
        with zipfile.ZipFile(path if os.path.isfile(path) else io.BytesIO(b"".join([head, *chunks]))) as archive:
            if "[Content_Types].xml" in archive.namelist():
                raise UnreadableError("this is an Office document: save it as text or CSV")
            for name in sorted(archive.namelist()):
                if not re.search(r"(?:^|/)(?:\.|__MACOSX/|$)", name):
                    yield name, _unpacked(archive.open(name), "zip", zipfile.BadZipFile)
    except (zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise UnreadableError(f"this zip archive cannot be unpacked ({error})") from None


def decode(chunks: Iterator[bytes]) -> Iterator[str]:
    """Decode plain or compressed bytes. Bytes that are not UTF-8 become lone surrogates."""
    head = _head(chunks)
    for magic, compression, module_name, error_name in _COMPRESSIONS:
        if head.startswith(magic):
            module = import_module(module_name)
            packed = io.BufferedReader(_Stream(chain([head], chunks)))
            chunks = _unpacked(module.open(packed), compression, getattr(module, error_name, OSError))
            head = _head(chunks)
    if head.startswith(bytes(4)):
        head = _skip_nul_bytes(head, chunks)
    for offset, magic, what in _NO_TEXT:
        if head.startswith(magic, offset):
            raise UnreadableError(f"this is {what}")
    encoding = json.detect_encoding(head)
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
    try:
        for chunk in chain([head], chunks):
            change = _change_of_encoding(chunk, encoding)
            text = decoder.decode(chunk[:change])
            if chunk is head and "\0" in text[:1024]:
                raise UnreadableError("this is a binary file, not text")
            if text or not chunk:  # An empty text means that a pipe has gone quiet.
                yield text
            if change is not None:
                raise UnreadableError(
                    "the encoding changes here between UTF-8 and UTF-16, as when PowerShell's >> adds to a file, "
                    "so the rest was not read: save the rest in a separate file"
                )
        yield from filter(None, [decoder.decode(b"", final=True)])
    except UnicodeDecodeError as error:
        raise UnreadableError(f"this is a binary file, or broken {error.encoding} text") from None


def _change_of_encoding(chunk: bytes, encoding: str) -> int | None:
    if b"\0" not in chunk or encoding.startswith("utf-32"):
        return None
    found = re.search(_UTF8_IN_UTF16 if encoding.startswith("utf-16") else _UTF16_IN_UTF8, chunk)
    return found.start() if found else None


def _head(chunks: Iterator[bytes]) -> bytes:
    """Read enough bytes to tell the compression or the encoding."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= 4:
            break
    return head


def _skip_nul_bytes(head: bytes, chunks: Iterator[bytes]) -> bytes:
    """A log that is truncated while its writer has it open starts with as many NULs as it had bytes."""
    size = 0
    for chunk in chain([head], chunks):
        if chunk != bytes(len(chunk)):
            return chunk.lstrip(b"\0")
        if (size := size + len(chunk)) > ENDLESS:
            break
    raise UnreadableError("this is a binary file of NUL bytes, not text")


def _unpacked(file: IO[bytes], compression: str, own_error: type[Exception]) -> Iterator[bytes]:
    try:
        with file:
            yield from iter(partial(file.read1, READ_SIZE), b"")  # type: ignore[attr-defined]
    except EOFError:
        raise UnreadableError(f"the {compression} data ends early") from None
    except BrokenPipeError:
        raise
    except (own_error, zlib.error) as error:
        raise UnreadableError(f"the {compression} data is broken ({error})") from None


class _Stream(io.RawIOBase):
    """Wraps chunks of bytes in a file object, which a decompressor needs."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size
