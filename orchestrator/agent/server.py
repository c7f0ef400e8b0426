"""Answers the controller's calls, each in a thread of its own, for as long as the connection lives."""

import importlib
import os
import sys
import threading
import time
from typing import Any, BinaryIO, Dict

from . import Refusal, commands, wire

TICK_SECONDS = 1.0


class _Replies:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._lock = threading.Lock()

    def send(self, message: Dict[str, Any], data: bytes = b"") -> None:
        head = wire.head(message, data)
        try:
            with self._lock:
                self._stream.write(head)
                self._stream.write(data)
                self._stream.flush()
        except OSError:
            _leave()

    def tick(self) -> None:
        """Lets the controller tell a slow call from a frozen connection."""
        while True:
            self.send({})
            time.sleep(TICK_SECONDS)


def _answer(request: Dict[str, Any], data: bytes, replies: _Replies) -> None:
    reply = {"id": request["id"]}
    arguments = dict(request["arguments"], data=data) if request["data"] else request["arguments"]
    module, _, function = request["function"].rpartition(".")
    try:
        result = getattr(importlib.import_module("." + module, __package__), function)(**arguments)
        if isinstance(result, bytes):
            replies.send(dict(reply, data=True), result)
        else:
            replies.send(dict(reply, result=result))
    except Refusal as refusal:
        replies.send(dict(reply, refusal=str(refusal), fix=refusal.fix))
    except OSError as error:
        replies.send(dict(reply, error=str(error)))
    except Exception as error:
        replies.send(dict(reply, error=f"{type(error).__name__} in {request['function']}: {error}"))


def _leave() -> None:
    commands.end_all()
    os._exit(0)


def main() -> None:
    # Only frames may reach the stream: a stray print goes to standard error.
    replies = _Replies(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    threading.Thread(target=replies.tick, daemon=True).start()
    try:
        while True:
            request, data = wire.read_frame(sys.stdin.buffer.read)
            threading.Thread(target=_answer, args=(request, data, replies), daemon=True).start()
    except (wire.BrokenStream, OSError):
        _leave()
