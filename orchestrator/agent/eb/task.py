"""One attempt at one module: lock it, call eb, verify the result, or put back what was there."""

import contextlib
import os
import subprocess
import time
from typing import Any, Dict, Iterator, Optional

from .. import files, locks, processes
from ..supervisor import Stop, Supervision
from . import calling, loading, options, tree, undo
from .logs import Logs

NFS_SECONDS = 120


def run(supervision: Supervision) -> None:
    spec = supervision.spec
    options.adopt(spec["variables"])
    records = tree.Records(spec["software"])
    with _umask(spec["umask"]):
        os.makedirs(spec["software"], exist_ok=True)
    lock = locks.Lock(records.lock_folder(spec["lock"]))
    _await_dependencies(supervision, records)
    _take(supervision, lock, records)
    supervision.entitled = lock.held
    try:
        _tidy(spec, records)  # after an owner that died
        with _eb_lock(supervision, records, lock):
            supervision.note("")
            supervision.start_clock()
            if _needed(supervision, records):
                _install(supervision, records, lock)
            else:
                supervision.say(f"{spec['module']} was installed meanwhile")
                _verify(supervision)
                supervision.ending.update(skipped=True, exit_code=0)
    finally:
        lock.release()


def recover(directory: str, job: Dict[str, Any]) -> bool:
    spec = job["spec"]
    records = tree.Records(spec["software"])
    lock = locks.Lock(records.lock_folder(spec["lock"]))
    logs = Logs(directory, job["log"])
    logs.collect(failed=True)
    _remove_temporary(logs)
    owner = lock.owner()
    # An earlier call may have died holding the lock. Any other owner has tidied up on taking it.
    if not owner or owner.get("recovers", owner["token"]) != job["token"]:
        return True
    me = dict(processes.identity(), token=files.unique(), run=job["run"], recovers=job["token"])
    if not lock.acquire(me, dead=[owner["token"]]):
        return False
    try:
        _tidy(spec, records)
    finally:
        lock.release()
    return True


@contextlib.contextmanager
def _umask(octal: Optional[str]) -> Iterator[None]:
    before = os.umask(int(octal, 8)) if octal else None
    try:
        yield
    finally:
        if before is not None:
            os.umask(before)


def _take(supervision: Supervision, lock: locks.Lock, records: tree.Records) -> None:
    while True:
        with records.shared():
            if lock.acquire(supervision.me, supervision.spec["dead_owners"]):
                return
        owner = lock.owner()
        if owner:
            supervision.note(f"waiting for run {owner['run']}, which is building it on {owner['host']}")
        supervision.pause(0.25)


def _await_dependencies(supervision: Supervision, records: tree.Records) -> None:
    """Another host's module can take a minute to show over NFS, and another run may be rebuilding one."""
    spec = supervision.spec
    deadline = time.monotonic() + NFS_SECONDS

    def absent(module: str, installdir: Optional[str]) -> bool:
        if installdir and not os.path.exists(installdir):
            files.names(files.nearest_existing(installdir))
        return not tree.has_module(spec, module) or not os.path.exists(installdir or "/")

    waiting = spec["awaits"]
    while True:
        unfinished = set(records.unfinished())
        busy = [name for name in waiting if name in unfinished and _being_built(records, name)]
        waiting = {name: path for name, path in waiting.items() if name in busy or absent(name, path)}
        if busy:
            deadline = time.monotonic() + NFS_SECONDS
        if not waiting or time.monotonic() > deadline:
            return  # eb says what is missing
        supervision.note(
            f"waiting for {min(busy or waiting)} to " + ("be rebuilt" if busy else "appear here")
        )
        supervision.pause(0.5)


def _being_built(records: tree.Records, module: str) -> bool:
    return locks.Lock(records.lock_folder(module)).holder() is not None


def _tidy(spec: Dict[str, Any], records: tree.Records) -> None:
    undo.roll_back(records.undo_path(spec["module"]))
    _remove_own_eb_lock(spec)


def _remove_own_eb_lock(spec: Dict[str, Any]) -> None:
    if spec["eb_lock"] and os.path.exists(
        os.path.join(spec["eb_lock"], tree.EB_LOCK_OWNER, tree.flat(spec["module"]))
    ):
        # One step, so that a kill cannot leave it without its owner.
        gone = f"{spec['eb_lock'][:-5]}.gone"
        files.remove(gone)
        os.rename(spec["eb_lock"], gone)
        files.remove(gone)


@contextlib.contextmanager
def _eb_lock(supervision: Supervision, records: tree.Records, lock: locks.Lock) -> Iterator[None]:
    """eb's locks name no owner, so we make this one for it: then we know for sure whose it is."""
    spec, path = supervision.spec, supervision.spec["eb_lock"]
    began = time.monotonic()
    while path and not _make_eb_lock(path, spec["module"], records):
        if 0 <= spec["lock_patience"] <= time.monotonic() - began:
            supervision.say(f"ERROR: Lock {path} already exists, aborting! Another eb made it.")
            raise Stop()
        supervision.note(f"waiting for another eb to release {path}")
        supervision.pause(1)
    try:
        yield
    finally:
        if lock.held():
            _remove_own_eb_lock(spec)


def _make_eb_lock(path: str, module: str, records: tree.Records) -> bool:
    with records.shared():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        try:
            os.mkdir(path)
        except FileExistsError:
            return False
        os.makedirs(os.path.join(path, tree.EB_LOCK_OWNER, tree.flat(module)))
    return True


def _needed(supervision: Supervision, records: tree.Records) -> bool:
    spec = supervision.spec
    if not tree.has_module(spec, spec["module"]):
        return True
    built = records.built(spec["module"])
    done = (built.get("run"), built.get("digest")) == (supervision.job["run"], spec["record"]["digest"])
    return bool(spec["rebuild"]) and not done


def _install(supervision: Supervision, records: tree.Records, lock: locks.Lock) -> None:
    spec = supervision.spec
    module, installdir = spec["module"], spec["installdir"]
    undo_path, logs = records.undo_path(module), Logs(supervision.directory, supervision.job["log"])
    had_module = tree.has_module(spec, module)
    was_kept = not had_module and os.path.isdir(installdir) and bool(records.built(module).get("kept"))
    check_only = bool(spec["check_words"]) and was_kept
    fresh = was_kept or not (had_module or os.path.lexists(installdir))
    supervision.activity = lambda: logs.size() + calling.read_by_eb()
    with records.shared():
        undo.record(undo_path, spec)
    try:
        if not check_only:
            undo.set_aside(spec, copy=spec["in_place"])
        status = calling.call_eb(supervision, spec["words"] + (spec["check_words"] if check_only else []))
        if status:
            raise Stop()
        if check_only:
            # --module-only leaves out the step that does this.
            with _umask(spec["umask"]):
                subprocess.run(["chmod", "-R", "go-w,+rX", installdir], check=False)
        _verify(supervision)
    except BaseException as error:
        logs.collect(failed=True)
        if getattr(error, "reason", "") not in ("", "unverified"):
            _remove_temporary(logs)
        if lock.held():
            whole = getattr(error, "reason", "") == "unverified" or logs.only_the_check_failed()
            keep = check_only or (fresh and spec["keepable"] and whole and os.path.isdir(installdir))
            undo.roll_back(undo_path, keep_installation=keep)
            if keep:
                _note_built(records, module, {"kept": True})
                supervision.ending["kept"] = True
            elif had_module:
                supervision.say(f"{module} is as it was before this attempt")
        raise
    logs.collect(failed=False)
    if not lock.held():
        raise Stop("lost", "its lock was given to another attempt")
    undo.commit(undo_path, installdir)
    _note_built(records, module, dict(spec["record"], run=supervision.job["run"]))


def _note_built(records: tree.Records, module: str, record: Dict[str, Any]) -> None:
    with records.shared():
        os.makedirs(records.lock_folder(module), exist_ok=True)
        files.save(records.built_path(module), record)


def _remove_temporary(logs: Logs) -> None:
    """After a failure of the build itself it stays, with eb's scripts for debugging the failed command."""
    folder = logs.temporary_folder()
    if folder:
        with contextlib.suppress(OSError):
            files.remove(folder)


def _verify(supervision: Supervision) -> None:
    spec = supervision.spec
    if not os.path.isdir(spec["installdir"]):
        raise Stop("unverified", f"the installation {spec['installdir']} does not exist")
    if not tree.has_module(spec, spec["module"]):
        raise Stop("unverified", f"there is no module {spec['module']} in {spec['modules']}")
    failure = loading.failure(spec["tool"], spec["load_paths"], spec["load"])
    if failure:
        raise Stop("unverified", f"the module {spec['module']} does not load: {failure}")
