"""The target's repository: what it holds, adding to it, and giving a build its view of it."""

import json
import os
import re
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Container
from pathlib import Path

import msgspec
from msgspec import Struct

from orchestrator.model.protocols import Host, Work

from .order import BOOTSTRAP, Package

_NEVER_REQUIRED = re.compile(r"-debug(info|source)$")


class BuiltPackage(Package, frozen=True):
    arch: str = ""
    file: str = ""
    sha256: str = ""


class Published(Struct, frozen=True):
    """A folder's `build.json`."""

    name: str
    digest: str
    token: str
    platform: str  # the chroot, or without one the architecture
    bootstrap: bool
    packages: tuple[BuiltPackage, ...]
    folder: str = ""

    @property
    def binaries(self) -> tuple[BuiltPackage, ...]:
        return tuple(package for package in self.packages if package.arch != "src")


class Repository:
    def __init__(self, path: Path, target: str, local: Callable[[], Host]) -> None:
        self.path = path
        self._id = re.sub(r"[^a-zA-Z0-9_.-]", "_", target)
        self._local = local
        self._uploading: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def published(self) -> dict[str, Published]:
        if not (self.path / "repodata").exists():
            return {}
        records = self._local().call("rpm.repository.published", repo=str(self.path))
        return {record.name: record for record in msgspec.convert(records, list[Published])}

    def publish(self, record: Published, results: Path) -> None:
        text = (
            f"[orchestrator-{self._id}]\nname=Packages built for {self._id}\n"
            f"baseurl={self.path.as_uri()}\nenabled=1\ngpgcheck=0\nmetadata_expire=0\n"
        )
        self._local().call(
            "rpm.repository.publish",
            deadline=7200,
            repo=str(self.path),
            results=str(results),
            record=msgspec.to_builtins(record),
            repo_file=[f"{self._id}.repo", text],
        )

    def _visible(self, work: Work) -> dict[str, Published]:
        """All that is published, except what the run is about to replace: a build should wait for that."""
        published = self.published()
        visible = {name: record for name, record in published.items() if not record.bootstrap}
        for name, folder in work.plan.details["outdated"].items():
            if name in visible and visible[name].folder != folder:
                continue  # it has been built since
            first = published.get(name + BOOTSTRAP)
            if first and first.digest == work.plan.details["first_passes"].get(name):
                visible[name] = first
            elif name != work.build.software:
                visible.pop(name, None)
        return visible

    def ship(self, work: Work, host: Host, destination: str) -> None:
        """A repository of its own for one attempt. Each package crosses to a host once in a run."""
        visible = self._visible(work)
        packages = {
            f"{record.folder}/{package.file}": package.name
            for record in visible.values()
            for package in record.binaries
            if not _NEVER_REQUIRED.search(package.name)
        }
        names, store = list(packages), f"{work.host_folder}/packages"
        with self._uploading[host.name]:
            if host.is_local:
                host.call(
                    "rpm.sources.link", deadline=3600, source=str(self.path), destination=store, names=names
                )
            else:
                there = set(host.call("files.walk", folder=store))
                for name in (name for name in names if name not in there):
                    host.upload(self.path / name, f"{store}/{name}")
        # The folder gets its name last, so that one that exists is complete.
        draft = f"{destination}.{os.urandom(6).hex()}"
        with tempfile.TemporaryDirectory(prefix="orchestrator-index-") as index:
            self._local().call(
                "rpm.repository.index", deadline=3600, repo=str(self.path), packages=names, output=index
            )
            contents = {"names": list(packages.values()), "coming": _coming(work, visible)}
            Path(index, "contents.json").write_text(json.dumps(contents))
            host.upload(Path(index), draft)
        host.call("rpm.sources.link", deadline=3600, source=store, destination=draft, names=names)
        host.call("files.settle", draft=draft, path=destination)


def _coming(work: Work, there: Container[str]) -> list[str]:
    """Packages that a build with generated requirements must wait for, and not take from the distribution."""
    if not work.build.details["generates"]:
        return []
    users = defaultdict(list)
    for build in work.plan.builds:
        for need in build.needs:
            users[need].append(build.name)
    later, todo = {work.build.software}, [work.build.name]
    while todo:
        found = set(users[todo.pop()]) - later
        later |= found
        todo += found
    earlier = (
        build for build in work.plan.builds if build.software not in later and build.software not in there
    )
    return sorted({name for build in earlier for name in build.details["packages"]})
