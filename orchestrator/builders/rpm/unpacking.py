"""Recipes that are not plain files yet: source RPMs and git commits. Each is unpacked into the cache."""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from orchestrator.model.errors import InputError

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_CPIO_HEADER = 110


class Gone(InputError):
    """A recipe is not where the user said."""


def short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]


def identity(path: Path) -> str:
    """Differs once the file has been written to, even if its time was set back."""
    status = path.stat()
    return short_hash(f"{path} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")


def without_password(url: str) -> str:
    return re.sub(r"\b(https?|ftp)://[^/@\s]*@", r"\1://", url)


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder that appears whole or not at all. If someone else is first, theirs stays."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".new-") as scratch:
        draft = Path(scratch, "folder")
        draft.mkdir()
        yield draft
        try:
            draft.rename(path)
        except OSError:
            if not path.exists():
                raise


def _need(program: str, package: str) -> None:
    if not shutil.which(program):
        raise InputError(f"This machine has no {program}", f"Install {package}.")


def source_rpm(path: Path, cache: Path) -> Path:
    """The spec file, with the package's sources beside it."""
    folder = cache / "srpms" / identity(path)
    if not folder.exists():
        _need("rpm2cpio", "rpm")
        reading = subprocess.Popen(["rpm2cpio", path], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        with new_folder(folder) as draft, reading:
            assert reading.stdout
            try:
                _extract(reading.stdout, draft)
            except ValueError:
                raise InputError(f"{path} is damaged, or not an RPM", "Fetch or make it again.") from None
    specs = sorted(folder.glob("*.spec"), key=lambda spec: spec.stem != path.name.rsplit("-", 2)[0])
    if not specs:
        raise InputError(f"{path} holds no spec file", "Give a source RPM, as `rpmbuild -bs` makes.")
    return specs[0]


def _extract(archive: IO[bytes], folder: Path) -> None:
    """A source RPM's payload is a flat cpio archive. The `cpio` program is often not installed."""
    while True:
        header = archive.read(_CPIO_HEADER)
        mode, size, name_size = (int(header[start : start + 8], 16) for start in (14, 54, 94))
        name = os.fsdecode(archive.read(name_size + -(_CPIO_HEADER + name_size) % 4).rstrip(b"\0"))
        if name == "TRAILER!!!":
            return
        with open(
            os.open(folder / Path(name).name, os.O_WRONLY | os.O_CREAT, mode & 0o111 | 0o644), "wb"
        ) as file:
            for start in range(0, size, 1 << 20):
                file.write(archive.read(min(1 << 20, size - start)))
        archive.read(-size % 4)


def checkout(word: str, cache: Path) -> tuple[Path, str]:
    """The files of `URL#COMMIT`, and a name for them that has the full commit and no password."""
    url, _, revision = word.partition("#")
    shown = without_password(url)
    if not revision or revision.startswith("-"):
        raise InputError(
            f"{shown} names no commit", f"Write it as {shown}#COMMIT; a tag or a branch works too."
        )
    trees = cache / "git" / short_hash(url)
    commit = revision
    if not (_COMMIT.fullmatch(commit) and (trees / commit).exists()):
        _need("git", "git")
        trees.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=trees, prefix=".git-") as store:
            commit = _fetch(url, revision, store)
            with new_folder(trees / commit) as draft:
                _git(store, f"--work-tree={draft}", "read-tree", "--reset", "-u", commit)
    return trees / commit, f"{shown}#{commit}"


def _fetch(url: str, revision: str, store: str) -> str:
    _git(store, "init", "--bare")
    with contextlib.suppress(Gone):
        _git(store, "fetch", "--depth=1", "--", url, revision)
        return _git(store, "rev-parse", "--verify", "FETCH_HEAD^{commit}")
    # A server gives out one commit only by its full name, and not every server does.
    _git(store, "fetch", "--tags", "--", url, "+refs/heads/*:refs/heads/*")
    try:
        return _git(store, "rev-parse", "--verify", revision + "^{commit}")
    except Gone:
        raise Gone(f"{without_password(url)} has no commit {revision}", "Push it, or correct it.") from None


def _git(store: str, *words: str) -> str:
    done = subprocess.run(
        ["git", f"--git-dir={store}", "-c", "core.autocrlf=false", *words],
        env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        said = without_password(" ".join(done.stderr.split()))
        raise Gone(
            f"git {words[0]} failed: {said}", "Check the URL, and that git reaches it without a prompt."
        )
    return done.stdout.strip()
