"""One living agent: starts it over a stream, and matches its replies to calls from any thread."""

import contextlib
import copy
import functools
import itertools
import os
import shlex
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from orchestrator import agent
from orchestrator.agent import loader, wire
from orchestrator.model.errors import HostError, InputError, SilentError, UnreachableError
from orchestrator.model.protocols import Stream

GREETING_SECONDS = 60  # `module load` on a busy login node is slow
_SHORTEST_SILENCE = 2  # the agent ticks once a second


@functools.cache
def agent_sources() -> dict[str, str]:
    root = Path(agent.__file__).parent
    return {str(path.relative_to(root)): path.read_text("utf-8") for path in root.rglob("*.py")}


class Connection:
    def __init__(self, stream: Stream, prelude: str, silence: float) -> None:
        self._stream = stream
        self._patience = max(silence, GREETING_SECONDS)
        self._quiet = 0  # in seconds that we were awake for: Ctrl-Z here is not silence there
        self._ids = itertools.count(1)
        self._pending: dict[int, Future[tuple[dict[str, Any], bytes]]] = {}
        self._writing = threading.Lock()
        self._closed = threading.Event()
        self._why: UnreachableError | None = None
        threading.Thread(target=self._watch, daemon=True).start()
        self._greet(prelude)
        self._patience = max(silence, _SHORTEST_SILENCE)
        threading.Thread(target=self._listen, daemon=True).start()

    def _greet(self, prelude: str) -> None:
        """The script goes over standard input, so no login shell ever parses it."""
        marker = os.urandom(8).hex()
        boot = shlex.quote(f"print('{marker}',flush=True);{loader.BOOT}")
        seen = b""
        with contextlib.suppress(wire.BrokenStream, OSError, EOFError, ValueError):
            self._stream.write(f'{{\n{prelude}\nexec "$python" -I -S -c {boot}\n}}\n'.encode())
            while not seen.endswith(f"{marker}\n".encode()) and (data := self._stream.read(65536)):
                seen = seen[-100:] + data
            if data:
                self._stream.write(loader.for_boot(loader.program(agent_sources(), "server")))
                wire.read_frame(self._read)  # its first tick
                return
        failure = self._why or self._stream.failure()
        self.close()
        raise failure

    @property
    def open(self) -> bool:
        return not self._closed.is_set()

    def _watch(self) -> None:
        """The agent ticks every second. Keepalives alone do not notice a frozen peer."""
        while not self._closed.wait(1):
            self._quiet += 1
            if self._quiet > self._patience:
                self.close(SilentError(f"silent for {self._patience:g} seconds"))

    def _read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._quiet = 0
        return data

    def _listen(self) -> None:
        try:
            while True:
                reply, data = wire.read_frame(self._read)
                if future := self._pending.pop(reply.get("id", 0), None):
                    future.set_result((reply, data))
        except (wire.BrokenStream, OSError, EOFError, ValueError) as error:
            self.close(UnreachableError(str(error)) if str(error) else None)

    def send(self, function: str, arguments: dict[str, Any]) -> "Future[tuple[dict[str, Any], bytes]]":
        number = next(self._ids)
        future = self._pending[number] = Future()
        plain = {name: value for name, value in arguments.items() if name != "data"}
        data = arguments.get("data", b"")
        request = {"id": number, "function": function, "arguments": plain, "data": "data" in arguments}
        try:
            with self._writing:
                self._stream.write(wire.head(request, data) + data)
        except (OSError, EOFError, ValueError):
            self.close()
        if not self.open:
            self._fail_pending()
        return future

    def result(self, future: "Future[tuple[dict[str, Any], bytes]]", deadline: float) -> Any:
        try:
            reply, data = future.result(deadline)
        except TimeoutError:
            silent = SilentError(f"no answer in {deadline:g} seconds")
            self.close(silent)
            raise silent from None
        if "refusal" in reply:
            raise InputError(reply["refusal"], reply["fix"])
        if "error" in reply:
            raise HostError(reply["error"])
        return data if reply.get("data") else reply["result"]

    def close(self, why: UnreachableError | None = None) -> None:
        if self.open:
            self._why = why or UnreachableError("the connection was closed")
            self._closed.set()
            self._fail_pending()
            self._stream.close()

    def _fail_pending(self) -> None:
        for number in list(self._pending):
            if future := self._pending.pop(number, None):
                future.set_exception(copy.copy(self._why))
