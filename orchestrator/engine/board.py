"""What each running build is doing. It is shown, and never journaled."""

from collections.abc import Mapping

from orchestrator.journal.run import Live
from orchestrator.model.units import duration_text

from .ledger import Ledger
from .messages import Progress
from .ports import Watcher


class Board:
    def __init__(self, ledger: Ledger, watcher: Watcher, stall_after: float) -> None:
        self._ledger = ledger
        self._watcher = watcher
        self._stall_after = stall_after
        self._progress: dict[str, Progress] = {}
        self._stalled: set[str] = set()
        self._shown: Live | None = None

    def update(self, progress: Progress) -> None:
        key = progress.work.build.key
        if progress.held and key not in self.held():
            self._watcher.notice(f"{progress.work.build.name} is held: {progress.note}")
        self._progress[key] = progress

    def forget(self, key: str) -> None:
        self._progress.pop(key, None)
        self._stalled.discard(key)

    def held(self) -> set[str]:
        return {key for key, progress in self._progress.items() if progress.held}

    def show(self, now: float, overriding: Mapping[str, str], hosts: dict[str, str]) -> None:
        notes = {key: self._note(key, now) for key in self._progress if key not in overriding}
        live = Live({**notes, **overriding}, hosts)
        if live != self._shown:
            self._ledger.folder.show(live)
            self._shown = live
        self._watcher.tick(self._ledger.state, live)

    def _note(self, key: str, now: float) -> str:
        progress = self._progress[key]
        silence = now - (progress.output_at or now)
        if silence < self._stall_after:
            self._stalled.discard(key)
            return progress.note
        warning = f"no output for {duration_text(silence)}"
        if key not in self._stalled:
            self._stalled.add(key)
            self._watcher.notice(f"{progress.work.build.name} may have stalled: {warning}")
        return f"{progress.note}, {warning}".lstrip(", ")
