"""On-demand hosts. A lease is on disk before `allocate` runs, so a crash cannot lose a machine."""

import contextlib
import fcntl
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from orchestrator.agent import files, processes
from orchestrator.journal.store import Store
from orchestrator.model.errors import HostError, OrchestratorError, RefusedError
from orchestrator.model.protocols import Stream, Transport
from orchestrator.model.settings import HostSettings

from .reading import ledger_of

COMMAND_SECONDS = 1800


class Lease:
    """A folder: `lease.json`, what `allocate` printed, and `ready` once it has exited 0."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._output = folder / "output"

    def held(self) -> bool:
        return (self._folder / "lease.json").exists()

    def terms(self) -> dict[str, str]:
        return files.load(str(self._folder / "lease.json")) or {}

    def obtain(self, settings: HostSettings, cwd: str) -> str:
        """The last line that `allocate` printed, now or for an earlier controller."""
        if self.held() and not self._ready():
            self.release()
        if not self.held():
            self._folder.mkdir(parents=True, exist_ok=True)
            terms = {"host": settings.name, "id": files.unique(), "release": settings.release, "cwd": cwd}
            files.save(str(self._folder / "lease.json"), terms | {"owner": processes.identity()})
            with self._output.open("wb") as output:
                # The command inherits the lock and the file, and finishes its work even if we die.
                fcntl.flock(output, fcntl.LOCK_EX)
                script = 'bash -c "$1" && : > "$2"'
                said = self._run(
                    ["-c", script, "-", settings.allocate or "", str(self._folder / "ready")], output.fileno()
                )
                fcntl.flock(output, fcntl.LOCK_UN)
            if said is not None:
                raise RefusedError(
                    f"`allocate` failed: {said}", f"Try the command of hosts.{settings.name} by hand."
                )
        return self._address()

    def _ready(self) -> bool:
        """Waits for an `allocate` that outlived its controller."""
        deadline = time.monotonic() + COMMAND_SECONDS
        with self._output.open("ab") as output:
            while not (self._folder / "ready").exists() and time.monotonic() < deadline:
                try:
                    fcntl.flock(output, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    time.sleep(0.1)
        return (self._folder / "ready").exists()

    def _printed(self) -> str:
        return files.read(str(self._output), 0, 65536).decode(errors="replace").strip()

    def _address(self) -> str:
        return self._printed().rpartition("\n")[2].strip()

    def release(self) -> None:
        if not self.held():
            return
        allocated, terms = self._ready(), self.terms()
        said = self._run(["-c", terms["release"]], subprocess.DEVNULL)
        # An allocation that failed may have left nothing to release.
        if said is not None and allocated:
            raise HostError(
                f"{terms['host']} is still allocated, because `release` failed: {said}",
                "The next submit or resume tries again.",
            )
        files.remove(str(self._folder))
        files.remove_if_empty(str(self._folder.parent))

    def _run(self, words: list[str], output: int) -> str | None:
        """What went wrong, if anything."""
        terms = self.terms()
        variables = {
            "ORCHESTRATOR_HOST": terms["host"],
            "ORCHESTRATOR_LEASE": terms["id"],
            "ORCHESTRATOR_ADDRESS": self._address(),
            "ORCHESTRATOR_ALLOCATION": self._printed(),
        }
        with (self._folder / "errors").open("wb") as errors:
            try:
                status = subprocess.run(
                    ["bash", *words],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    env=os.environ | variables,
                    cwd=files.nearest_existing(terms["cwd"]),
                    start_new_session=True,
                    timeout=COMMAND_SECONDS,
                ).returncode
            except subprocess.TimeoutExpired:
                return f"no end in {COMMAND_SECONDS // 60} minutes"
        said = (self._folder / "errors").read_text("utf-8", "replace").strip().rpartition("\n")[2]
        return (said or f"exit status {status}") if status else None


class OnDemandTransport:
    def __init__(
        self, obtain: Callable[[], str], ssh: str | None, connect: Callable[[str | None], Transport]
    ) -> None:
        self._obtain = obtain
        self._ssh = ssh
        self._connect = connect

    def open(self) -> Stream:
        address, ssh = self._obtain(), self._ssh
        return self._connect(ssh.replace("{address}", address) if ssh else address or None).open()

    def login_renewed(self) -> bool:
        return False


def release_abandoned(store: Store, notice: Callable[[str], None]) -> None:
    """Those whose holder has died, or has let go, and that no run will come back for."""
    for terms in (store.path / "leases").glob("*/*/lease.json"):
        lease, run = Lease(terms.parent), terms.parent.parent.name
        owner = (files.load(str(terms)) or {}).get("owner")
        with contextlib.suppress(FileNotFoundError):
            if owner and processes.alive(owner) is False:
                try:
                    if run not in store.names() or ledger_of(store.run(run)).state.finished:
                        lease.release()
                except OrchestratorError as error:
                    notice(error.message)
