"""Files on a host. Whatever others may read appears whole, by rename or by link."""

import contextlib
import errno
import hashlib
import json
import os
import re
import shutil
import stat
import time
from typing import Any, Dict, List, Optional


def unique() -> str:
    return os.urandom(6).hex()


def read(path: str, offset: int, size: int) -> bytes:
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(size)
    except FileNotFoundError:
        return b""


def write(path: str, offset: int, data: bytes, mode: int = 0o644) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, mode | 0o600), "wb") as file:
        file.seek(offset)
        file.write(data)


def read_many(paths: List[str]) -> bytes:
    """Each file behind a line with its size."""
    contents = (read(path, 0, -1) for path in paths)
    return b"".join(b"%d\n" % len(content) + content for content in contents)


def write_many(root: str, entries: List[List[Any]], data: bytes) -> None:
    os.makedirs(root, exist_ok=True)
    offset = 0
    for name, size, mode in entries:
        write(os.path.join(root, name), 0, data[offset : offset + size], mode)
        offset += size


def settle(draft: str, path: str) -> None:
    """Give an upload its name. A folder that is there already stays: names tell contents apart."""
    try:
        os.rename(draft, path)
    except OSError:
        if not os.path.exists(path):
            raise
        remove(draft)


def private_folder(path: str) -> None:
    os.makedirs(path, mode=0o700, exist_ok=True)


def existing(paths: List[str]) -> List[str]:
    return [path for path in paths if os.path.exists(path)]


def names(folder: str) -> List[str]:
    """Listing also makes an NFS client forget which names it thought were missing."""
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def walk(folder: str) -> List[str]:
    """The regular files below a folder, relative to it. No links: a build could point one anywhere."""
    paths = (os.path.join(parent, name) for parent, _, found in os.walk(folder) for name in found)
    return sorted(os.path.relpath(path, folder) for path in paths if stat.S_ISREG(os.lstat(path).st_mode))


def remove(path: str) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)
        return
    shutil.rmtree(path, ignore_errors=True)
    if os.path.exists(path):
        # Installations and buildroots hold read-only folders.
        os.chmod(path, stat.S_IRWXU)
        for name in names(path):
            remove(os.path.join(path, name))
        os.rmdir(path)


def remove_stale(folder: str, pattern: str, seconds: float) -> None:
    """What a killed controller left in the folder: names that match, unchanged for that long."""
    for path in (os.path.join(folder, name) for name in names(folder) if re.fullmatch(pattern, name)):
        with contextlib.suppress(OSError):
            if os.lstat(path).st_mtime < time.time() - seconds:
                remove(path)


def remove_if_empty(folder: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)


def nearest_existing(path: str) -> str:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return path


def free_space(path: str) -> int:
    return shutil.disk_usage(nearest_existing(path)).free


def full(path: str) -> bool:
    return free_space(path) < 1 << 16


def writable(path: str) -> bool:
    """Whether the folder could be made, if need be, and written."""
    folder = nearest_existing(path)
    return os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)


def sha256(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def load(path: str) -> Optional[Dict[str, Any]]:
    text = read(path, 0, -1)
    return json.loads(text) if text else None


def _draft(path: str, data: bytes) -> str:
    draft = f"{path}.{unique()}.new"
    try:
        with open(draft, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        remove(draft)
        raise
    return draft


def replace(path: str, data: bytes) -> None:
    os.rename(_draft(path, data), path)


def save(path: str, record: Dict[str, Any]) -> None:
    replace(path, json.dumps(record).encode())


def link_once(source: str, path: str) -> bool:
    """Whether this call gave `source` the name. NFS can report failure for a link that it made."""
    try:
        os.link(source, path)
    except OSError as error:
        if os.path.exists(path) and os.path.samefile(source, path):
            return True
        if error.errno != errno.EEXIST:
            raise
        return False
    return True


def save_once(path: str, record: Dict[str, Any]) -> bool:
    """Of all who try, on any host, exactly one succeeds."""
    draft = _draft(path, json.dumps(record).encode())
    try:
        return link_once(draft, path)
    finally:
        remove(draft)


def sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
