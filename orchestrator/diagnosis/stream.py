"""Any log as blocks of bounded size, free of compression, colours and carriage returns."""

import re
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

BLOCK_BYTES = 1 << 19

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_FORMAT = zlib.MAX_WBITS | 16
_INFLATE_BYTES = 1 << 16
_TERMINAL_CODE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|\(B)")


def blocks(stream: BinaryIO) -> Iterator[bytes]:
    """Each block ends where a line does, unless that line is longer than a block."""
    for block in _regroup(_content(stream)):
        if b"\x1b" in block:
            block = _TERMINAL_CODE.sub(b"", block)
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield block


def _content(stream: BinaryIO) -> Iterator[bytes]:
    start = stream.read(1) + stream.read(1)  # a pipe may give one byte at a time
    if start == _GZIP_MAGIC:
        return _inflate(chain([start], iter(partial(stream.read, _INFLATE_BYTES), b"")))
    return chain([start], iter(partial(stream.read, BLOCK_BYTES), b""))


def _inflate(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Unlike the gzip module, gives all that can be read of a file whose writer was killed."""
    inflater = zlib.decompressobj(_GZIP_FORMAT)
    try:
        for chunk in chunks:
            while chunk:
                yield inflater.decompress(chunk, BLOCK_BYTES)
                chunk = inflater.unconsumed_tail
                if inflater.eof:
                    chunk, inflater = inflater.unused_data, zlib.decompressobj(_GZIP_FORMAT)
        yield inflater.flush()
    except zlib.error:
        return


def _regroup(chunks: Iterable[bytes]) -> Iterator[bytes]:
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        if len(pending) >= BLOCK_BYTES:
            end = pending.rfind(b"\n") + 1 or len(pending)
            yield bytes(memoryview(pending)[:end])
            del pending[:end]
    yield bytes(pending)
