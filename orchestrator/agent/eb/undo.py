"""Makes an installation all or nothing. Only the holder of the module's lock may use this.

The record is on disk before anything changes, and rolling back may be repeated from any point, so it can be
finished by whoever holds the lock next.
"""

import contextlib
import os
import subprocess
from typing import Any, Dict

from .. import files


def _aside(installdir: str) -> str:
    parent, name = os.path.split(installdir)
    return os.path.join(parent, f".{name}.before-rebuild")


def _snapshot(path: str) -> Dict[str, Any]:
    if os.path.islink(path):
        return {"link": os.readlink(path)}
    if not os.path.isfile(path):
        return {}
    status = os.stat(path)
    text = files.read(path, 0, -1).decode("latin-1")
    return {"text": text, "mode": status.st_mode & 0o7777, "group": status.st_gid, "time": status.st_mtime}


def _restore(path: str, snapshot: Dict[str, Any]) -> None:
    """In place: a draft left beside it would pass for a module. The record outlives a torn write."""
    if _snapshot(path) == snapshot:
        return
    files.remove(path)
    if "link" in snapshot:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.symlink(snapshot["link"], path)
    elif snapshot:
        files.write(path, 0, snapshot["text"].encode("latin-1"))
        with contextlib.suppress(PermissionError):
            os.chown(path, -1, snapshot["group"])
        os.chmod(path, snapshot["mode"])
        os.utime(path, (snapshot["time"], snapshot["time"]))


def record(path: str, spec: Dict[str, Any]) -> None:
    installdir = spec["installdir"]
    files.remove(_aside(installdir))
    os.makedirs(os.path.dirname(path), exist_ok=True)
    modules = [[name, _snapshot(name)] for name in spec["module_files"] if not os.path.isdir(name)]
    files.save(path, {"installdir": installdir, "existed": os.path.lexists(installdir), "modules": modules})
    files.sync_folder(os.path.dirname(path))


def set_aside(spec: Dict[str, Any], copy: bool) -> None:
    """`copy` is for builds that work on what is there."""
    installdir, aside = spec["installdir"], _aside(spec["installdir"])
    if not os.path.lexists(installdir):
        return
    if copy:
        files.remove(aside + ".new")
        subprocess.run(["cp", "-a", "--reflink=auto", installdir, aside + ".new"], check=True)
        subprocess.run(["sync", "-f", aside + ".new"], check=True)
        os.rename(aside + ".new", aside)
    else:
        # A module must never point at nothing.
        if not spec["wrapper"]:
            files.remove(spec["module_files"][0])
        os.rename(installdir, aside)
    files.sync_folder(os.path.dirname(installdir))


def roll_back(path: str, keep_installation: bool = False) -> None:
    saved = files.load(path)
    if not saved:
        return
    installdir, aside = saved["installdir"], _aside(saved["installdir"])
    replaced = os.path.lexists(aside)
    for name, snapshot in saved["modules"]:
        if not snapshot:
            files.remove(name)
    files.remove(aside + ".new")
    if not keep_installation and (replaced or not saved["existed"]):
        files.remove(installdir)
        if replaced:
            os.rename(aside, installdir)
            files.sync_folder(os.path.dirname(installdir))
    for name, snapshot in saved["modules"]:
        _restore(name, snapshot)
        if "text" in snapshot:
            with open(name, "rb") as file:
                os.fsync(file.fileno())
    commit(path, installdir)


def commit(path: str, installdir: str) -> None:
    replaced = os.path.lexists(_aside(installdir))
    if replaced:
        # After a power cut the new installation must be whole, since the old one is about to go.
        subprocess.run(["sync", "-f", _aside(installdir)], check=False)
    files.remove(path)
    if replaced:
        files.sync_folder(os.path.dirname(path))
        with contextlib.suppress(OSError):  # NFS keeps files that are in use; the next rebuild tries again
            files.remove(_aside(installdir))
