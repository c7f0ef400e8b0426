"""A stream over a child process: this machine's own shell, or the system's ssh."""

import contextlib
import fcntl
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence

from orchestrator.model.errors import RefusedError
from orchestrator.model.protocols import Stream

SHELL = ("bash", "-s")
_PIPE_SIZE = 1 << 20


class Complaints:
    """Drains standard error, which would block the stream if left unread, and keeps its end."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._tail = b""
        self._thread = threading.Thread(target=self._drain, args=(read,), daemon=True)
        self._thread.start()

    def _drain(self, read: Callable[[int], bytes]) -> None:
        with contextlib.suppress(OSError, ValueError):
            while data := read(65536):
                self._tail = (self._tail + data)[-4000:]

    def text(self) -> str:
        self._thread.join(1)
        return self._tail.decode(errors="replace").strip()


def setup_failure(complaints: str) -> RefusedError:
    said = " ".join(complaints.splitlines()[-4:]) or "it ended without a word"
    return RefusedError(
        f"the shell could not start the agent: {said}",
        "Check the host's `setup` lines, and that it has bash and Python 3.6 or newer.",
    )


class ProcessStream:
    def __init__(self, argv: Sequence[str], explain: Callable[[int, str], Exception]) -> None:
        # Its own session keeps Ctrl-C away from it, and keeps ssh from prompting on the terminal.
        self._process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._input, self._output = self._process.stdin, self._process.stdout
        with contextlib.suppress(OSError):
            fcntl.fcntl(self._output, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        self._complaints = Complaints(self._process.stderr.read)
        self._explain = explain

    def read(self, size: int) -> bytes:
        return self._output.read(min(size, _PIPE_SIZE))

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._input.write(rest) :]

    def close(self) -> None:
        self._input.close()
        try:
            self._process.wait(0.2)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def failure(self) -> Exception:
        self.close()
        return self._explain(self._process.returncode, self._complaints.text())


class LocalTransport:
    def open(self) -> Stream:
        return ProcessStream(SHELL, lambda _, complaints: setup_failure(complaints))

    def login_renewed(self) -> bool:
        return False
