"""Short commands on a host. They end with the connection, unlike builds."""

import contextlib
import os
import signal
import subprocess
from typing import Any, Dict, List, Optional, Set

_running: Set[int] = set()


def run(
    argv: List[str],
    data: bytes = b"",
    environment: Optional[Dict[str, Optional[str]]] = None,
    cwd: Optional[str] = None,
    timeout: Optional[float] = None,
) -> Dict[str, Any]:
    """`status` is None after a timeout, and 127 when there is no such program."""
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=changed_environment(environment or {}),
            cwd=cwd,
            start_new_session=True,
        )
    except (FileNotFoundError, PermissionError) as error:
        return {"status": 127, "out": "", "err": str(error)}
    _running.add(process.pid)
    try:
        out, err = process.communicate(data, timeout)
    except subprocess.TimeoutExpired:
        _end(process.pid, signal.SIGKILL)
        return {"status": None, "out": "", "err": f"{argv[0]} gave no answer in {timeout:g} seconds"}
    finally:
        _running.discard(process.pid)
    return {
        "status": process.returncode,
        "out": out.decode(errors="replace"),
        "err": err.decode(errors="replace"),
    }


def changed_environment(changes: Dict[str, Optional[str]]) -> Dict[str, str]:
    """Ours, with None removing a variable."""
    merged: Dict[str, Optional[str]] = dict(os.environ)
    merged.update(changes)
    return {name: value for name, value in merged.items() if value is not None}


def variables(prefix: str) -> List[str]:
    return [name for name in os.environ if name.startswith(prefix)]


def end_all() -> None:
    for group in list(_running):
        _end(group, signal.SIGTERM)


def _end(group: int, how: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, how)
