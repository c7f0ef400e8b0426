"""Names the secrets of this host's environment that a failed build has printed.

A build may print a token bare, and then only its host can tell that it is one. Reports and events hide the
values listed here. The list holds nothing that is not in the logs beside it.
"""

import os
import re
import shlex
from typing import Dict, List, Set

from . import files

FILE_NAME = "printed-secrets"

# Generous on purpose: the controller has the last word on which names mean a secret.
_NAME = re.compile(r"token|secret|pass|cred|key|auth|cookie|jwt|webhook|_(pwd?|pat)(_|\d|$)", re.IGNORECASE)
_SHORTEST = 4
_BLOCK_BYTES = 1 << 20


def record(live_log: str, results: str, environment: Dict[str, str]) -> None:
    names = {
        os.fsencode(line): name
        for name, value in environment.items()
        if _NAME.search(name)
        for line in value.splitlines()
        if len(line) >= _SHORTEST
    }
    if not names:
        return
    logs = [live_log] + [os.path.join(results, name) for name in files.walk(results)]
    printed = {value for log in logs for value in _found(log, list(names))}
    if printed:
        lines = (f"export {names[value]}={shlex.quote(os.fsdecode(value))}\n" for value in sorted(printed))
        files.replace(os.path.join(results, FILE_NAME), os.fsencode("".join(lines)))


def _found(path: str, values: List[bytes]) -> Set[bytes]:
    found: Set[bytes] = set()
    overlap, text = max(map(len, values)), b""
    with open(path, "rb") as log:
        for block in iter(lambda: log.read(_BLOCK_BYTES), b""):
            text = text[-overlap:] + block
            found.update(value for value in values if value in text)
    return found
