"""An attempt's directory on its host, which is the whole protocol between controller and supervisor.

job.json      what to run                claim      the one supervisor that may run it
cancel        the controller's wish      note       why it is waiting
beat          touched while it lives     active     touched when the build writes output
results/      what is collected          success    written only when earned
exit.json     published last
"""

import contextlib
import errno
import importlib
import os
import signal
import subprocess
import sys
import threading
import time
from typing import Any, Dict, List, Optional

from . import files, loader, processes

_changed = threading.Event()
POLL_SECONDS = 0.25


def stage(directory: str, job: Dict[str, Any]) -> str:
    """Returns a stamp for `start`, so that a start delayed on a frozen connection cannot run a later copy."""
    files.private_folder(os.path.dirname(directory))
    files.private_folder(directory)
    path = os.path.join(directory, "job.json")
    if not os.path.exists(path):
        files.replace(os.path.join(directory, "supervisor.py"), loader.own_program("supervisor"))
        files.save_once(path, dict(job, stamp=files.unique()))
    return str(job_of(directory)["stamp"])


def job_of(directory: str) -> Dict[str, Any]:
    return files.load(os.path.join(directory, "job.json")) or {}


def start(directory: str, stamp: str) -> None:
    """Start a detached supervisor, and wait until some supervisor holds the claim."""
    claim = os.path.join(directory, "claim")
    if job_of(directory).get("stamp") != stamp or os.path.exists(claim):
        return
    complaints = os.path.join(directory, "supervisor.log")
    with open(complaints, "ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", os.path.join(directory, "supervisor.py"), directory],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    threading.Thread(target=_report_end, args=(process,), daemon=True).start()
    while not os.path.exists(claim):
        if process.poll() is not None and not os.path.exists(claim):
            if files.full(directory):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), directory)
            said = files.read(complaints, 0, -1).decode(errors="replace").strip().splitlines()
            raise OSError(
                "the supervisor did not start: " + (said[-1] if said else f"exit status {process.poll()}")
            )
        time.sleep(0.005)


def _report_end(process: "subprocess.Popen[bytes]") -> None:
    process.wait()
    _changed.set()


def interrupt() -> None:
    _changed.set()


def watch(known: Dict[str, Any], wait: float, poll: float = POLL_SECONDS) -> Dict[str, Any]:
    """Look at each directory until one differs from what is `known` of it, then return those that differ."""
    deadline = time.monotonic() + wait
    woken = False
    while True:
        seen = {directory: _look(directory, before) for directory, before in known.items()}
        news = {directory: now for directory, now in seen.items() if now != known[directory]}
        left = deadline - time.monotonic()
        if news or woken or left <= 0:
            return news
        woken = _changed.wait(min(left, max(poll, len(known) / 200)))
        if woken:
            _changed.clear()


def _look(directory: str, before: Optional[Dict[str, Any]]) -> Dict[str, Any]:
    names = files.names(directory)
    if "job.json" not in names:
        return {"state": "absent"}
    if "claim" not in names:
        return {"state": "staged"}
    claim = (before or {}).get("claim") or files.load(os.path.join(directory, "claim")) or {}
    if "pid" not in claim:
        withdrawn = {"reason": "canceled", "message": "withdrawn before it started"}
        return {"state": "ended", "ending": claim.get("ending", withdrawn)}
    over = "exit.json" in names
    alive = None if over else processes.alive(claim)
    if alive is False:
        over = reap(directory, "its host was restarted" if _rebooted(claim) else "its supervisor was killed")

    def stat(name: str) -> os.stat_result:
        return os.stat(os.path.join(directory, name))

    seen: Dict[str, Any] = {"state": "ended" if over else "running", "claim": claim, "alive": alive}
    with contextlib.suppress(FileNotFoundError):
        # Opening, unlike stat, makes NFS ask the server for the size.
        with open(os.path.join(directory, claim["log"]), "rb") as log:
            seen["log_size"] = os.fstat(log.fileno()).st_size
        if "note" in names:
            seen["note"] = files.read(os.path.join(directory, "note"), 0, 500).decode(errors="replace")
        if "active" in names:
            seen["active"] = stat("active").st_mtime
        if alive is None and "beat" in names:
            seen["beat"] = stat("beat").st_mtime
    if over:
        ending = (before or {}).get("ending") or files.load(os.path.join(directory, "exit.json")) or {}
        seen["ending"] = dict(ending, success=os.path.exists(os.path.join(directory, "success")))
        if seen["ending"]["success"]:
            # It was earned, even if the supervisor could not write its own exit record afterwards.
            seen["ending"].update(reason="", message="", exit_code=0)
        seen["ending"].setdefault("ago", max(0, time.time() - stat("exit.json").st_mtime))
    return seen


def _rebooted(claim: Dict[str, Any]) -> bool:
    return bool(claim["boot"] != processes.identity()["boot"])


def reap(directory: str, why: str) -> bool:
    """Finish for a supervisor that is known to be dead. False while something that it started lives on."""
    claim = files.load(os.path.join(directory, "claim")) or {}
    with contextlib.suppress(OSError):
        # A change to the directory makes NFS show an ending that another node has just published.
        files.link_once(os.path.join(directory, "claim"), os.path.join(directory, "reaped"))
    if os.path.exists(os.path.join(directory, "exit.json")):
        return True
    if not processes.end_family(claim, grace=0, patience=2):
        return False
    job = job_of(directory)
    if not task_of(job).recover(directory, job):
        return False
    publish(directory, {"reason": "lost", "message": why, "node": claim["node"]})
    return True


def task_of(job: Dict[str, Any]) -> Any:
    """A module with `run(supervision)` and `recover(directory, job)`; see `supervisor`."""
    return importlib.import_module("." + job["task"], __package__)


def publish(directory: str, ending: Dict[str, Any]) -> None:
    path = os.path.join(directory, "exit.json")
    try:
        files.save_once(path, ending)
    except OSError:
        # The disk is full: the supervisor wrote this record beforehand.
        files.link_once(os.path.join(directory, "no-room.json"), path)


def withdraw(directory: str, ending: Optional[Dict[str, Any]] = None) -> bool:
    """Take the claim, so that the attempt can never start. False if a supervisor has it."""
    job = os.path.join(directory, "job.json")
    if ending and os.path.exists(job):
        return files.save_once(os.path.join(directory, "claim"), {"ending": ending})
    return not os.path.exists(job) or files.link_once(job, os.path.join(directory, "claim"))


def cancel(directory: str) -> None:
    if not withdraw(directory):
        files.link_once(os.path.join(directory, "job.json"), os.path.join(directory, "cancel"))
        claim = files.load(os.path.join(directory, "claim")) or {}
        if "pid" in claim and processes.alive(claim):
            processes.send(claim["pid"], claim["start"], signal.SIGUSR1)
    _changed.set()


def hand_over(finished: str, following: str) -> bool:
    """Tell the batch job that ran `finished` what to run next. False if it had stopped waiting."""
    mailbox = finished + ".next"
    with contextlib.suppress(FileExistsError):
        os.symlink(following, mailbox)
    return os.readlink(mailbox) == following


def discard(directory: str) -> None:
    """The job goes first: without it no late supervisor can win a claim that is being removed."""
    files.remove(os.path.join(directory, "job.json"))
    files.remove(directory)


def leftovers(folder: str) -> List[str]:
    return [
        name for name in files.names(folder) if os.path.exists(os.path.join(folder, name, "supervisor.py"))
    ]
