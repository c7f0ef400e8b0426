"""A host as the rest of the program sees it: calls and file copies that outlive a dropped connection."""

import contextlib
import os
import re
import shlex
import sys
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from orchestrator.model.errors import HostError, RefusedError, SilentError, UnreachableError
from orchestrator.model.protocols import Transport
from orchestrator.model.resources import HostFacts

from .connection import Connection
from .process import SetupError

T = TypeVar("T")
CHUNK = 2 << 20
CHUNKS_IN_FLIGHT = 4
TRIES = 3

# A command over SSH gets no login shell, so `module` and the site's EasyBuild settings would be missing.
_SITE_PROFILE = """\
if ! type module >/dev/null 2>&1 && [ -r /etc/profile ]; then
  orchestrator_path=$PATH; . /etc/profile </dev/null >/dev/null 2>&1; PATH=$orchestrator_path:$PATH
fi"""
# Below sshd, a `bash -c` that takes itself for the first shell reads ~/.bashrc again, undoing the set-up.
_NESTED = "export SHLVL=2"
# Python 3.6 takes file names for ASCII in the C locale, and when ssh brings a locale that the host lacks.
_FIND_PYTHON = """\
if [ "$(locale charmap 2>/dev/null)" != UTF-8 ]; then unset LC_ALL; export LANG=C LC_CTYPE=C.UTF-8; fi
python=$(type -P python3 /usr/libexec/platform-python "${EB_PYTHON:-}" | head -n 1)
[ -n "$python" ] || { echo "python3 was not found" >&2; exit 97; }"""


class AgentHost:
    def __init__(
        self,
        name: str,
        transport: Transport,
        *,
        is_local: bool,
        workdir: str,
        setup: str = "",
        offline: bool = False,
        silence: float = 30,
    ) -> None:
        self.name = name
        self.is_local = is_local
        self.offline = offline
        self._transport = transport
        self._workdir = workdir
        self._setup = setup.replace("\r\n", "\n")
        self._silence = silence
        self._connecting = threading.Lock()
        self._connection: Connection | None = None
        self._refusal: RefusedError | None = None
        self._facts: HostFacts | None = None
        self._retired = False

    def shell_prelude(self) -> str:
        lines = [] if self.is_local else [_NESTED]
        if not self.is_local and (not self._setup or re.search(r"\b(module|ml)\s", self._setup)):
            lines.append(_SITE_PROFILE)
        if self._setup:
            lines.append(f"eval {shlex.quote(self._setup)} </dev/null >&2 || exit 97")
        lines.append(f"python={shlex.quote(sys.executable)}" if self.is_local else _FIND_PYTHON)
        return "\n".join(lines)

    def _connect(self) -> Connection:
        with self._connecting:
            if self._connection and self._connection.open:
                return self._connection
            if self._retired:
                raise RefusedError("the connection was closed")
            if self._refusal and not self._transport.login_renewed():
                raise self._refusal.with_traceback(None)
            try:
                self._refusal = None
                self._connection = Connection(self._transport.open(), self.shell_prelude(), self._silence)
            except RefusedError as refusal:
                # Set-up that has worked may again, as when a rebooted host has yet to mount its software.
                if not (isinstance(refusal, SetupError) and self._connection):
                    self._refusal = refusal
                raise
            return self._connection

    def _persist(self, action: Callable[[Connection], T]) -> T:
        try:
            return action(self._connect())
        except UnreachableError as error:
            if not _worth_another_try(error):
                raise
        import tenacity  # slow to import, and most commands never lose a connection

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(_worth_another_try),
            wait=tenacity.wait_exponential(0.3) + tenacity.wait_random(0, 0.5),
            stop=tenacity.stop_after_attempt(TRIES) | tenacity.stop_after_delay(5),
            reraise=True,
        )(lambda: action(self._connect()))

    def call(self, function: str, /, *, deadline: float = 120, **arguments: Any) -> Any:
        return self._persist(
            lambda connection: connection.result(connection.send(function, arguments), deadline)
        )

    def notify(self, function: str) -> None:
        """A call that neither connects nor waits."""
        if (connection := self._connection) and connection.open:
            threading.Thread(target=connection.send, args=(function, {}), daemon=True).start()

    def facts(self) -> HostFacts:
        if self._facts is None:
            self._facts = msgspec.convert(self.call("facts.probe", workdir=self._workdir), HostFacts)
        return self._facts

    def download(self, source: str, destination: Path) -> int:
        before = destination.stat().st_size if destination.exists() else 0
        return self._persist(lambda connection: _append(connection, source, destination)) - before

    def upload(self, source: Path, destination: str) -> None:
        draft = f"{destination}.{os.urandom(6).hex()}.new"
        try:
            if source.is_dir():
                self._upload_folder(source, draft)
            else:
                self._upload_file(source, draft)
            self.call("files.settle", draft=draft, path=destination)
        except HostError:
            with contextlib.suppress(HostError):
                self.call("files.remove", path=draft)
            raise

    def _upload_file(self, source: Path, destination: str) -> None:
        status = source.stat()
        with source.open("rb") as file:
            for offset in range(0, status.st_size or 1, 4 * CHUNK):
                data = file.read(4 * CHUNK)
                self.call(
                    "files.write", path=destination, offset=offset, data=data, mode=status.st_mode & 0o755
                )

    def _upload_folder(self, source: Path, destination: str) -> None:
        """Small files travel in batches: a run has thousands."""
        entries: list[tuple[str, int, int]] = []
        batch = bytearray()
        for path in source.rglob("*"):
            name = str(path.relative_to(source))
            if not path.is_file():
                continue
            if (status := path.stat()).st_size > CHUNK:
                self._upload_file(path, f"{destination}/{name}")
                continue
            data = path.read_bytes()
            entries.append((name, len(data), status.st_mode & 0o755))
            batch += data
            if len(batch) > CHUNK:
                self.call("files.write_many", root=destination, entries=entries, data=bytes(batch))
                entries, batch = [], bytearray()
        self.call("files.write_many", root=destination, entries=entries, data=bytes(batch))

    def disconnect(self) -> None:
        """The next call may reach another machine under this name."""
        self._facts = self._refusal = None
        if self._connection:
            self._connection.close()

    def close(self) -> None:
        self._retired = True
        self.disconnect()


def _worth_another_try(error: BaseException) -> bool:
    return isinstance(error, UnreachableError) and not isinstance(error, RefusedError | SilentError)


def _append(connection: Connection, source: str, destination: Path) -> int:
    """The local file's size is the only bookmark, so a copy continues after any crash. Returns that size."""
    with destination.open("ab") as file:
        offset = file.tell()
        depth = 1  # most calls fetch a few new lines; only a full chunk is worth a pipeline
        asked: deque[Any] = deque()
        while True:
            while len(asked) < depth:
                asked.append(connection.send("files.read", {"path": source, "offset": offset, "size": CHUNK}))
                offset += CHUNK
            data = connection.result(asked.popleft(), 600)
            file.write(data)
            if len(data) < CHUNK:
                return file.tell()
            depth = CHUNKS_IN_FLIGHT
