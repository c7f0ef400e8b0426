"""The state folder: runs, and the history that outlives them."""

import contextlib
import os
import time
from collections.abc import Container
from pathlib import Path

import msgspec

from orchestrator.agent import files
from orchestrator.model.attempt import Record
from orchestrator.model.errors import InputError, nearest
from orchestrator.model.units import some

from .lines import Lines
from .run import JOURNAL, RunFolder

_RECORDS = msgspec.json.Decoder(Record)


def default_path() -> Path:
    if given := os.environ.get("ORCHESTRATOR_STATE_DIR"):
        return Path(given).expanduser().absolute()
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser().absolute() / "orchestrator"


class Store:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or default_path()

    def private(self, name: str) -> Path:
        """Logs hold whole environments, so every folder of ours is closed to others."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.path / name).mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot keep state in {self.path}: {error.strerror}",
                "Set ORCHESTRATOR_STATE_DIR to a folder that you can write.",
            ) from None
        return self.path / name

    def new_run(self) -> RunFolder:
        """Names sort by age."""
        while True:
            now = time.time()
            name = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}-{int(now % 1 * 0x10000):04x}"
            with contextlib.suppress(FileExistsError):
                (path := self.private("runs") / name).mkdir(mode=0o700)
                return RunFolder(path)

    def folders(self) -> list[RunFolder]:
        """Newest first, with those whose submit died before it had a plan."""
        return [RunFolder(self.path / "runs" / name) for name in files.names(str(self.path / "runs"))[::-1]]

    def names(self) -> list[str]:
        """Newest first."""
        folder = self.path / "runs"
        return [
            name for name in files.names(str(folder))[::-1] if os.path.exists(f"{folder}/{name}/{JOURNAL}")
        ]

    def run(self, word: str | None) -> RunFolder:
        """By its name or a unique part of it; else the newest."""
        names = self.names()
        if not names:
            raise InputError(
                f"There are no runs in {self.path}", "Start one with: orchestrator submit RECIPE"
            )
        found = names[:1] if word is None else [name for name in names if word in name]
        if len(found) > 1:
            raise InputError(f'"{word}" fits several runs: {some(found)}', "Give more of the name.")
        if not found:
            raise InputError(
                f'There is no run "{word}"', nearest(word or "", names) or "See: orchestrator runs"
            )
        return RunFolder(self.path / "runs" / found[0])


class History:
    """Every finished attempt, by software, oldest first. Each run writes a file of its own.

    It only improves estimates and labels, so a damaged line is passed over.
    """

    def __init__(self, store: Store, software: Container[str], run: str = "") -> None:
        self._store = store
        self._own: Lines[Record] = Lines(store.path / "history" / f"{run}.jsonl", _RECORDS)
        self.records: dict[str, list[Record]] = {}
        for path in (store.path / "history").glob("*.jsonl"):
            lines = self._own if path == self._own.path else Lines[Record](path, _RECORDS)
            for record in lines.read(skip_damage=True):
                if record.software in software:
                    self.records.setdefault(record.software, []).append(record)
        for records in self.records.values():
            records.sort(key=lambda record: record.ended)

    def add(self, record: Record) -> None:
        self._store.private("history")
        self._own.append([record], sync=False)
        self.records.setdefault(record.software, []).append(record)
