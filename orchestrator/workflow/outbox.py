"""Sends `build.start`, `build.end` and `run.end` to the user's listener, at least once and in order.

The journal is the queue. A thread reads it, and a file says how many of its lines have been dealt with.
"""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from orchestrator.agent import files
from orchestrator.engine.ledger import Ledger
from orchestrator.journal.run import RunFolder
from orchestrator.model import events
from orchestrator.model.settings import Config

SEND_SECONDS = 10
LAST_CALL_SECONDS = 5


@contextlib.contextmanager
def delivering(folder: RunFolder, config: Config, notice: Callable[[str], None]) -> Iterator[None]:
    if not (config.events.webhook or config.events.command):
        yield
        return
    closing = threading.Event()
    listeners = {
        "webhook": _post if config.events.webhook else None,
        "command": _pipe if config.events.command else None,
    }
    couriers = [_Courier(folder, name, send, config, closing) for name, send in listeners.items() if send]
    try:
        yield
        closing.set()
        for courier in couriers:
            if trouble := courier.finish():
                waiting = f"events are waiting for the {courier.name} ({trouble})"
                notice(f"{waiting}; resume {folder.name} to send them")
    finally:
        closing.set()
        for courier in couriers:
            courier.given_up = True


class _Courier:
    def __init__(
        self,
        folder: RunFolder,
        name: str,
        send: Callable[[Config, bytes], None],
        config: Config,
        closing: threading.Event,
    ) -> None:
        self.name = name
        self.given_up = False  # the run may have another controller by now
        self._ledger = Ledger(RunFolder(folder.path))
        self._send = send
        self._config = config
        self._closing = closing
        self._trouble = ""
        mark = files.read(str(folder.path / f"delivered-{name}"), 0, 20)
        self._done = int(mark) if mark.isdigit() else 0
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        last_round = False
        while not last_round:
            last_round = self._closing.wait(0.2)
            for event in self._ledger.news():
                line = self._ledger.folder.journal.count
                if line > self._done and (message := _message(self._ledger, event)):
                    self._deliver(msgspec.json.encode({"id": f"{self._ledger.state.run}:{line}"} | message))
                    if self.given_up:
                        return
                    self._done = line
                    self._ledger.folder.cache(f"delivered-{self.name}", line)

    def _deliver(self, body: bytes) -> None:
        import tenacity

        def remember(attempt: tenacity.RetryCallState) -> None:
            self._trouble = str(attempt.outcome and attempt.outcome.exception())

        def sleep(seconds: float) -> None:
            # The end of the run cuts a long wait short.
            self._closing.wait(seconds)
            time.sleep(0.5)

        tenacity.Retrying(wait=tenacity.wait_exponential(0.25, 60), after=remember, sleep=sleep)(
            lambda: self.given_up or self._send(self._config, body)
        )

    def finish(self) -> str:
        """Waits for as long as events go out. Returns why some did not."""
        before = -1
        while self._thread.is_alive() and before != self._done:
            before = self._done
            self._thread.join(LAST_CALL_SECONDS)
        return (self._trouble or "it does not answer") if self._thread.is_alive() else ""


def _message(ledger: Ledger, event: events.Event) -> dict[str, Any] | None:
    from orchestrator.reports.sharing import shared_diagnosis

    state = ledger.state
    common = {
        "run": state.run,
        "time": datetime.fromtimestamp(event.at, UTC).isoformat().replace("+00:00", "Z"),
    }
    if isinstance(event, events.RunEnded):
        return {"event": "run.end", **common, "state": event.state}
    if not isinstance(event, events.AttemptStarted | events.AttemptEnded):
        return None
    build = state.builds[event.key]
    attempt = build.attempts[-1].attempt
    message: dict[str, Any] = {
        "event": "build.start",
        **common,
        "build": build.build.name,
        "target": build.build.target,
        "attempt": attempt.number,
        "host": attempt.host,
        "state": build.status,
    }
    if isinstance(event, events.AttemptEnded):
        directory = ledger.folder.attempt(build.build, attempt.number)
        message |= {
            "event": "build.end",
            "success": event.ending.success,
            "exit_code": event.ending.exit_code,
            "directory": directory,
            "diagnosis": event.diagnosis and shared_diagnosis(event.diagnosis, directory),
            "triage": event.triage,
        }
    return message


def _post(config: Config, body: bytes) -> None:
    import urllib.request

    request = urllib.request.Request(config.events.webhook or "", body, {"Content-Type": "application/json"})
    urllib.request.urlopen(request, timeout=SEND_SECONDS).close()


def _pipe(config: Config, body: bytes) -> None:
    quiet = subprocess.DEVNULL
    command, cwd = ["bash", "-c", config.events.command or ""], os.path.dirname(config.path or "")
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd=cwd, start_new_session=True
    ) as process:
        try:
            process.communicate(body + b"\n", 6 * SEND_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise OSError(f"exit status {process.returncode}")
