"""A run's own copy of its inputs. Each plan adds a generation, with a folder for each option group."""

import base64
import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

from msgspec import Struct

from orchestrator.model.errors import InputError
from orchestrator.model.protocols import Host

MANIFEST = "manifest.json"
_LARGEST_COPY = 64 << 20


class Origin(Struct, frozen=True, array_like=True):
    path: str  # empty for a file that eb fetched or made
    local: bool  # on this machine, rather than on the planning host


class Manifest(Struct):
    """How one group's frozen files came to be."""

    origins: dict[str, Origin] = {}  # by frozen name
    given: dict[str, list[str]] = {}  # the frozen names that each requested path or name stood for
    site_files: dict[str, list[str]] = {}


class File(Struct, frozen=True):
    hash: str
    data: str | None  # base64; a large file is copied from `source` instead
    source: Origin


class Snapshot:
    """What planning read, held until the run is made: the originals may change or vanish meanwhile."""

    def __init__(self) -> None:
        self.files: dict[str, File] = {}
        self.manifests: dict[str, Any] = {}

    def generation(self) -> str:
        hashes = sorted((name, file.hash) for name, file in self.files.items())
        return hashlib.sha256(json.dumps([hashes, self.manifests], sort_keys=True).encode()).hexdigest()[:10]

    def write(self, host: Host, folder: Path) -> None:
        if folder.exists():
            return
        draft = folder.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        for name, file in self.files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            if file.data is not None:
                (draft / name).write_bytes(base64.b64decode(file.data))
            elif file.source.local:
                _copy(Path(file.source.path), draft / name)
            else:
                host.download(file.source.path, draft / name)
        (draft / MANIFEST).write_text(json.dumps(self.manifests))
        draft.rename(folder)


def _copy(source: Path, copy: Path) -> None:
    """A link is enough for a big source: it outlives the folder, and eb verifies its checksum."""
    try:
        if source.stat().st_size > _LARGEST_COPY and source.stat().st_dev == copy.parent.stat().st_dev:
            try:
                return os.link(source.resolve(), copy)
            except PermissionError:
                pass  # someone else's file
        shutil.copyfile(source, copy)
    except OSError as error:
        raise InputError(f"cannot keep a copy of {source}: {error.strerror}") from None
