"""What we keep in a software tree, under `.orchestrator`: for each module a lock, and what we built."""

import contextlib
import os
from typing import Any, Dict, Iterator, List, Optional

from .. import files

FOLDER = ".orchestrator"
EB_LOCK_OWNER = "orchestrator"  # a folder in those of eb's locks that we made
_UNDO = ".undo"


def flat(module: str) -> str:
    return module.replace("/", "@")


class Records:
    def __init__(self, software: str) -> None:
        self._software = software
        self._root = os.path.join(software, FOLDER)

    def any(self) -> bool:
        return os.path.isdir(self._root)

    def lock_folder(self, module: str) -> str:
        return os.path.join(self._root, flat(module))

    def built_path(self, module: str) -> str:
        return os.path.join(self.lock_folder(module), "built.json")

    def built(self, module: str) -> Dict[str, Any]:
        """Our last installation of it that succeeded, or that was `kept`."""
        return _load(self.built_path(module)) or {}

    def undo_path(self, module: str) -> str:
        return os.path.join(self._root, _UNDO, flat(module))

    def unfinished(self) -> List[str]:
        """Modules that an attempt is writing, or was writing when it died."""
        with contextlib.suppress(PermissionError):
            names = files.names(os.path.join(self._root, _UNDO))
            return [name.replace("@", "/") for name in names]
        return []

    @contextlib.contextmanager
    def shared(self) -> Iterator[None]:
        """Whoever may write to the tree must be able to take its locks, whatever our umask is."""
        before = os.umask(~os.stat(self._software).st_mode & 0o077)
        try:
            yield
        finally:
            os.umask(before)


def _load(path: str) -> Optional[Dict[str, Any]]:
    try:
        return files.load(path)
    except PermissionError:
        return None


def is_tcl_module(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK) and files.read(path, 0, 8) == b"#%Module"


def has_module(site: Dict[str, Any], module: str) -> bool:
    """As a file, or as a version that `.modulerc` defines. Listing gets past NFS's memory of absent names."""
    folder = site["modules"]
    for part in os.path.dirname(module).split("/"):
        if not os.path.isdir(os.path.join(folder, part)):
            files.names(folder)
        folder = os.path.join(folder, part)
    names, version = files.names(folder), os.path.basename(module)
    if version + ".lua" in names and site["tool"]["name"] == "Lmod":
        return True
    if version in names and is_tcl_module(os.path.join(folder, version)):
        return True
    rc = b"\n".join(files.read(os.path.join(folder, name), 0, -1) for name in (".modulerc", ".modulerc.lua"))
    endings = (os.fsencode(f'"{version}")'), os.fsencode(f" {version}"))
    return any(line.lstrip().startswith(b"module") and line.endswith(endings) for line in rc.splitlines())
