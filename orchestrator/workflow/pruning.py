"""Removes old runs. Their history stays, and so does any run that could still have something running."""

import contextlib
import time

from orchestrator.agent import files
from orchestrator.journal.run import BusyError
from orchestrator.journal.store import Store
from orchestrator.model.errors import InputError

from .reading import ledger_of

STILLBORN_SECONDS = 86400  # a submit that died while it planned leaves a folder with no journal


def prune(store: Store, age: float, keep: int, *, dry_run: bool) -> list[str]:
    spared, removed = store.names()[:keep], []
    for folder in store.folders():
        whole = folder.journal.path.exists()
        with contextlib.suppress(BusyError, InputError, NotADirectoryError):
            if folder.name in spared or folder.controller():
                continue
            if not whole:
                if not dry_run and folder.path.stat().st_mtime < time.time() - STILLBORN_SECONDS:
                    files.remove(str(folder.path))
                continue
            ledger = ledger_of(folder)
            if not ledger.state.finished or ledger.state.updated > time.time() - age:
                continue
            if not dry_run:
                with folder.locked():
                    if not ledger.catch_up().finished:
                        continue
                    folder.journal.path.unlink()
                files.remove(str(folder.path))
            removed.append(folder.name)
    return removed
