"""A lock with an owner, made of hard links because those are atomic on NFS and Lustre too.

A lock is a folder of numbered turns. Whoever links the next number holds it, and may do so only when the
last turn is released or its owner is proven dead. Turns are never removed, so no number is given twice.
"""

import os
from typing import Any, Container, Dict, Optional, Tuple

from . import files, processes


class Lock:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._turn = 0

    def _path(self, turn: int) -> str:
        return os.path.join(self.folder, str(turn))

    def _last(self) -> Tuple[int, Optional[Dict[str, Any]]]:
        names = files.names(self.folder)
        turn = max((int(name) for name in names if name.isdigit()), default=0)
        return turn, None if f"{turn}.released" in names else files.load(self._path(turn))

    def owner(self) -> Optional[Dict[str, Any]]:
        """Who has it and has not released it, dead or alive."""
        return self._last()[1]

    def holder(self) -> Optional[Dict[str, Any]]:
        """The owner, unless proven dead."""
        owner = self.owner()
        return owner if owner and processes.alive(owner) is not False else None

    def acquire(self, me: Dict[str, Any], dead: Container[str] = ()) -> bool:
        """`dead` has the tokens of owners who are known to be dead by other means than looking."""
        os.makedirs(self.folder, exist_ok=True)
        turn, owner = self._last()
        if owner:
            alive = processes.alive(owner)
            if alive or (alive is None and owner["token"] not in dead):
                return False
            if not processes.end_family(owner, grace=0, patience=5):
                return False
        if not files.save_once(self._path(turn + 1), me):
            return False
        self._turn = turn + 1
        return True

    def held(self) -> bool:
        """False once it was taken from us, which only the user's order can do."""
        return self._turn > 0 and not os.path.exists(self._path(self._turn + 1))

    def release(self) -> None:
        if self._turn:
            files.link_once(self._path(self._turn), self._path(self._turn) + ".released")
            self._turn = 0
