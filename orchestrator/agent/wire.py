"""Frames on the stream to a host: two lengths, a JSON object, and raw bytes."""

import json
import struct
from typing import Any, Callable, Dict, Tuple

_HEADER = struct.Struct(">4sII")
_MAGIC = b"orc1"
MAX_PART = 512 * 1024 * 1024


class BrokenStream(Exception):
    """The stream ended, or holds something that is not a frame."""


def head(message: Dict[str, Any], data: bytes = b"") -> bytes:
    """All of a frame but `data`, which is sent after it without being copied."""
    text = json.dumps(message, separators=(",", ":")).encode()
    return _HEADER.pack(_MAGIC, len(text), len(data)) + text


def read_frame(read: Callable[[int], bytes]) -> Tuple[Dict[str, Any], bytes]:
    magic, text_size, data_size = _HEADER.unpack(_exactly(read, _HEADER.size))
    if magic != _MAGIC or max(text_size, data_size) > MAX_PART:
        raise BrokenStream("something else wrote to the agent's stream")
    try:
        message = json.loads(_exactly(read, text_size))
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise BrokenStream("a damaged frame arrived")
    return message, _exactly(read, data_size)


def _exactly(read: Callable[[int], bytes], size: int) -> bytes:
    parts = []
    while size:
        part = read(size)
        if not part:
            raise BrokenStream("the connection was closed")
        parts.append(part)
        size -= len(part)
    return b"".join(parts)
