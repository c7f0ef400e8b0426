"""Who a process is, whether it still lives, and how to end all that it started."""

import contextlib
import os
import signal
import time
from typing import Any, Dict, Iterator, List, NamedTuple, Optional

# Every descendant inherits this, so they are found even after their supervisor has died.
MARK = "ORCHESTRATOR_ATTEMPT"


class Process(NamedTuple):
    pid: int
    parent: int
    start: int
    resident: int


def _text(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _process(pid: int) -> Optional[Process]:
    fields = _text(f"/proc/{pid}/stat").rpartition(")")[2].split()
    if not fields or fields[0] in "ZX":
        return None
    return Process(pid, int(fields[1]), int(fields[19]), int(fields[21]) * os.sysconf("SC_PAGESIZE"))


def _everyone() -> Iterator[Process]:
    found = (_process(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return (process for process in found if process)


def identity() -> Dict[str, Any]:
    me = _process(os.getpid())
    return {
        "host": os.uname().nodename,
        "machine": _text("/etc/machine-id").strip(),
        "boot": _text("/proc/sys/kernel/random/boot_id").strip(),
        "pids": os.readlink("/proc/self/ns/pid"),
        "uid": os.getuid(),
        "pid": os.getpid(),
        "start": me.start if me else 0,
    }


def alive(owner: Dict[str, Any]) -> Optional[bool]:
    """None when this machine cannot know."""
    me = identity()
    if owner["boot"] != me["boot"]:
        rebooted = (owner["host"], owner["machine"]) == (me["host"], me["machine"])
        return False if rebooted else None
    if owner["pids"] != me["pids"]:
        return None  # another container on this kernel
    if owner["uid"] != me["uid"] and not os.path.exists("/proc/1") and _exists(owner["pid"]):
        return None  # /proc hides other users' processes
    return _lives(owner["pid"], owner["start"])


def _lives(pid: int, start: int) -> bool:
    process = _process(pid)
    return process is not None and process.start == start


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def family(owner: Dict[str, Any], marked: bool = True) -> List[Process]:
    """What a supervisor started and is still alive, also after the supervisor's own death.

    `marked=False` is cheaper, and enough while the supervisor lives and adopts orphans.
    """
    me = identity()
    if (owner["boot"], owner["pids"]) != (me["boot"], me["pids"]):
        return []
    everyone = {process.pid: process for process in _everyone() if process.start >= owner["start"]}
    namesake = everyone.pop(owner["pid"], None)
    everyone.pop(me["pid"], None)
    lives = namesake is not None and namesake.start == owner["start"]
    mark = "\0{}={}\0".format(MARK, owner["token"])
    children: Dict[int, List[Process]] = {}
    for process in everyone.values():
        children.setdefault(process.parent, []).append(process)
    todo = [
        process
        for process in everyone.values()
        if (lives and process.parent == owner["pid"])
        or (marked and mark in "\0" + _text(f"/proc/{process.pid}/environ"))
    ]
    found: Dict[int, Process] = {}
    while todo:
        process = todo.pop()
        if process.pid not in found:
            found[process.pid] = process
            todo.extend(children.get(process.pid, ()))
    return list(found.values())


def send(pid: int, start: int, how: int) -> None:
    """Only to the very process that was seen, never to a later one with its number."""
    if _lives(pid, start):
        with contextlib.suppress(OSError):
            os.kill(pid, how)


def end_family(owner: Dict[str, Any], grace: float, patience: float = 30) -> bool:
    """Ask, then force. Whether all are gone."""
    began = time.monotonic()
    members = family(owner)
    if grace:
        for member in members:
            send(member.pid, member.start, signal.SIGTERM)
            send(member.pid, member.start, signal.SIGCONT)
    while members and time.monotonic() < began + grace + patience:
        if time.monotonic() >= began + grace:
            for member in members:
                send(member.pid, member.start, signal.SIGKILL)
        time.sleep(0.02)
        members = [member for member in members if _lives(member.pid, member.start)] or family(owner)
    return not members


def kernel_oom_kills() -> int:
    return next(
        (int(line.split()[1]) for line in _text("/proc/vmstat").splitlines() if line.startswith("oom_kill ")),
        0,
    )
