"""The repository of finished packages, on the controller's machine.

00000007-foo/   one build's packages, and `build.json`; never changed once it has its name
repodata/       lists the newest build of each source package

Replacing `repomd.xml` is the one step that publishes. Its revision is the last build's number, so a
folder with a higher number, left by a crash, does not count yet.
"""

import contextlib
import os
import re
import tempfile
import threading
import time
from typing import Any, Dict, Iterator, List

from .. import commands, files, processes
from ..locks import Lock
from . import sources

OURS = ".orchestrator"
LOCK_SECONDS = 900
OLD_INDEX_SECONDS = 3600  # a dnf that has read the last repomd.xml may still come for its files
_FOLDER = re.compile(r"(\d{8})-(.+)")
_turns = threading.Lock()


def _repomd(repo: str) -> str:
    return files.read(os.path.join(repo, "repodata", "repomd.xml"), 0, -1).decode(errors="replace")


def _numbered(repo: str) -> List[str]:
    return [name for name in files.names(repo) if _FOLDER.fullmatch(name)]


def _revision(repo: str) -> int:
    found = re.search(r"<revision>(\d+)<", _repomd(repo))
    return int(found.group(1)) if found else 0


def _newest(repo: str, revision: int) -> List[Dict[str, Any]]:
    """A build whose files were deleted or damaged is not published any more."""
    folders = {name[9:]: name for name in _numbered(repo) if int(name[:8]) <= revision}
    records = []
    for folder in folders.values():
        with contextlib.suppress(ValueError):
            record = files.load(os.path.join(repo, folder, "build.json"))
            if record and {item["file"] for item in record["packages"]} <= set(
                files.names(os.path.join(repo, folder))
            ):
                records.append(dict(record, folder=folder))
    return records


def published(repo: str) -> List[Dict[str, Any]]:
    """The newest build of each name, bootstrap passes among them."""
    return _newest(repo, _revision(repo))


def index(repo: str, packages: List[str], output: str, revision: int = 0) -> None:
    """Write `repodata` into `output` for these files of the repository."""
    listing = os.path.join(output, "packages")
    files.write(listing, 0, "".join(name + "\n" for name in packages).encode())
    command = ["createrepo_c", "--quiet", "--no-database", "--general-compress-type=gz"]
    command += [f"--revision={revision}", f"--outputdir={output}"]
    if packages and _repomd(repo):
        command += ["--update", f"--update-md-path={repo}"]
    # Given an empty list, createrepo_c would take all that it finds.
    answer = commands.run(command + ([f"--pkglist={listing}", repo] if packages else [output]))
    files.remove(listing)
    if answer["status"]:
        raise OSError("createrepo_c failed: " + " ".join(answer["err"].split())[-400:])


def publish(repo: str, results: str, record: Dict[str, Any], repo_file: List[str]) -> None:
    """Add one attempt's packages, once however often it is asked. `repo_file` is a name and a text."""
    with _locked(repo), tempfile.TemporaryDirectory(dir=os.path.join(repo, OURS), prefix="new-") as scratch:
        folders = _numbered(repo)
        namesakes = (name for name in folders if name[9:] == record["name"])
        earlier = (files.read(os.path.join(repo, name, "build.json"), 0, -1) for name in namesakes)
        number = int(folders[-1][:8]) if folders else 0
        if not any(f'"{record["token"]}"'.encode() in text for text in earlier):
            number += 1
            draft = os.path.join(scratch, "build")
            names = [package["file"] for package in record["packages"]] + ["results.json"]
            sources.link(results, draft, names)
            files.save(os.path.join(draft, "build.json"), record)
            _sync(draft)
            os.rename(draft, os.path.join(repo, f"{number:08}-{record['name']}"))
        files.link_once(_written(scratch, repo_file[1]), os.path.join(repo, repo_file[0]))
        builds = [build for build in _newest(repo, number) if not build["bootstrap"]]
        paths = [f"{build['folder']}/{package['file']}" for build in builds for package in build["packages"]]
        index(repo, paths, scratch, number)
        _switch(repo, os.path.join(scratch, "repodata"))


def _written(folder: str, text: str) -> str:
    path = os.path.join(folder, "text")
    files.replace(path, text.encode())
    return path


def _sync(folder: str) -> None:
    for name in [*files.names(folder), "."]:
        files.sync_folder(os.path.join(folder, name))


def _switch(repo: str, new: str) -> None:
    live = os.path.join(repo, "repodata")
    os.makedirs(live, exist_ok=True)
    _sync(new)
    files.sync_folder(repo)
    wanted = _repomd(repo) + _repomd(os.path.dirname(new)) + "repomd.xml"
    for name in sorted(files.names(new), key=lambda name: name == "repomd.xml"):
        os.rename(os.path.join(new, name), os.path.join(live, name))
    files.sync_folder(live)
    for name in files.names(live):
        path = os.path.join(live, name)
        if name not in wanted and os.stat(path).st_mtime < time.time() - OLD_INDEX_SECONDS:
            files.remove(path)


@contextlib.contextmanager
def _locked(repo: str) -> Iterator[None]:
    lock = Lock(os.path.join(repo, OURS, "lock"))
    me = dict(processes.identity(), token=files.unique())
    with _turns:
        deadline = time.monotonic() + LOCK_SECONDS
        while not lock.acquire(me):
            if time.monotonic() > deadline:
                owner = lock.owner() or {}
                raise OSError(
                    f"process {owner.get('pid')} on {owner.get('host')} holds the repository's lock; "
                    f"if it is dead, remove {lock.folder}"
                )
            time.sleep(0.05)
        try:
            for name in files.names(os.path.join(repo, OURS)):
                if name.startswith("new-"):  # left by a crash
                    files.remove(os.path.join(repo, OURS, name))
            yield
        finally:
            lock.release()
