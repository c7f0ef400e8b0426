"""A stream over a child process: this machine's own shell, or the system's ssh."""

import contextlib
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Callable, Sequence

from orchestrator.model.errors import RefusedError, UnreachableError
from orchestrator.model.protocols import Stream

SHELL = ("bash", "-s")
_BUFFER_SIZE = 1 << 20


class SetupError(RefusedError):
    """The login was accepted, and the agent did not start."""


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


def last_words(complaints: str) -> str:
    """Lmod follows its error with a screenful of hints, so a line that says "error" comes first."""
    lines = [line.strip() for line in complaints.splitlines() if line.strip()]
    errors = [number for number, line in enumerate(lines) if "error" in line.lower()]
    return " ".join(lines[errors[-1] :][:3] if errors else lines[-3:])


def shell_failure(status: int, complaints: str) -> UnreachableError:
    """Why the shell ended before the agent's greeting. A negative status means that it had no say."""
    if status < 0:
        return UnreachableError("the connection was closed")
    return SetupError(
        f"the shell could not start the agent: {last_words(complaints) or f'exit status {status}'}",
        "Check the host's `setup` lines, and that it has bash and Python 3.6 or newer.",
    )


class ProcessStream:
    def __init__(self, argv: Sequence[str], explain: Callable[[int, str], Exception]) -> None:
        # Not pipes: ssh hands its ends to a ControlMaster, and only a socket can be shut against that.
        self.socket, theirs = socket.socketpair()
        with theirs:
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_SIZE)
            # Its own session keeps Ctrl-C away from it, and keeps ssh from prompting on the terminal.
            self._process = subprocess.Popen(
                argv,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        assert self._process.stderr
        self._complaints = Complaints(self._process.stderr.read)
        self._explain = explain

    def read(self, size: int) -> bytes:
        return self.socket.recv(min(size, _BUFFER_SIZE))

    def write(self, data: bytes) -> None:
        self.socket.sendall(data)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        try:
            self._process.wait(0.2)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self.socket.close()

    def failure(self) -> Exception:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self.close()
        return self._explain(self._process.returncode, self._complaints.text())


class LocalTransport:
    def open(self) -> Stream:
        return ProcessStream(SHELL, shell_failure)

    def login_renewed(self) -> bool:
        return False
