"""Builds a package without privileges: dnf fills a private root, and rpmbuild runs inside it."""

import contextlib
import glob
import os
import pathlib
import re
import shutil
from typing import Any, Dict, Iterable, List, Set, Tuple

from .. import commands, files
from ..supervisor import Stop, Supervision
from . import dnf, sandbox

MAX_ROUNDS = 10
_READ_SPEC = r'{ rpmspec -P "$@" && rpmspec -q --srpm --qf "[@requires %{requirenevrs}\n]" "$@"; } >spec.txt'
_WANTING = """Name: build-requirements
Version: {}
Release: 1
Summary: What this build needs
License: none
BuildArch: noarch
{}%description
%files
"""
_REQUIREMENTS_WRITTEN = 11  # rpmbuild's status after it has generated them
# Packages' scripts inherit dnf's environment, so it gets no more of the host's than it needs.
_FOR_DNF = re.compile(r"PATH|LD_LIBRARY_PATH|SSL_CERT_\w+|\w+_(?:proxy|PROXY)")
_OUR_REPOSITORY = "priority=1\nmodule_hotfixes=1\n"


class Buildroot:
    def __init__(self, supervision: Supervision) -> None:
        self._run = supervision
        self._spec = supervision.spec
        self._root = supervision.path("root")
        self._home = supervision.path("home")
        self._scratch = supervision.path("dnf")
        ours = dnf.section("built", pathlib.Path(supervision.path("repo")).as_uri(), _OUR_REPOSITORY)
        self._dnf = dnf.command(self._scratch, self._root, self._spec["settings"], ours)
        self._inside = sandbox.as_builder(self._root, supervision.directory, supervision.job)
        files.write(os.path.join(self._home, ".rpmmacros"), 0, dnf.MACROS)

    def build(self) -> None:
        self._run.say("step: buildroot")
        readable = self._start()
        self._furnish()
        self._run.say("step: build requirements")
        self._satisfy()
        # An older rpm in the buildroot cannot read the host rpm's database; dnf has done the check.
        self._check(self._rpmbuild("-ba", *([] if readable else ["--nodeps"])))
        for path in self._products("SRPMS") + self._products("RPMS"):
            os.rename(path, os.path.join(self._run.results, os.path.basename(path)))

    def _start(self) -> bool:
        """Install the base packages, or copy them from an earlier build. Whether rpm inside can list them."""
        folder = os.path.dirname(self._run.directory)
        saved = os.path.join(folder, self._spec["base"])
        ours = set(_shipped(self._run)["names"])
        names = (files.load(os.path.join(saved, "contents.json")) or {}).get("names")
        copy = [*sandbox.as_root(self._run.path("copying"), folder, []), "cp", "-a", "--reflink=auto"]
        if names and ours.isdisjoint(names):
            self._check(self._run.execute([*copy, os.path.join(saved, "root"), self._root]))
            return True
        for name in ("proc", "sys", "dev", "tmp", "var/tmp", sandbox.HOME[1:]):
            os.makedirs(os.path.join(self._root, name))
        self._install(self._spec["settings"]["base_packages"])
        names = commands.run([*self._inside, "rpm", "-qa", "--qf", "%{name}\n"], timeout=120)["out"].split()
        if names and ours.isdisjoint(names) and self._spec["keep_base"] and not os.path.exists(saved):
            draft = self._run.path("base")
            os.mkdir(draft)
            self._check(self._run.execute([*copy, self._root, os.path.join(draft, "root")]))
            files.save(os.path.join(draft, "contents.json"), {"names": names})
            files.settle(draft, saved)
        return bool(names)

    def _furnish(self) -> None:
        """Give the builder a name, and the means to look up hosts."""
        etc = os.path.join(os.path.realpath(self._root), "etc")
        lines = {
            "passwd": f"{sandbox.USER}:x:{sandbox.UID}:{sandbox.UID}::{sandbox.HOME}:/bin/bash\n",
            "group": f"{sandbox.USER}:x:{sandbox.UID}:\n",
            "hosts": "127.0.0.1 localhost\n::1 localhost\n",
        }
        if os.path.realpath(etc) != etc or not os.path.isdir(etc):
            return
        for name, line in lines.items():
            if not os.path.islink(os.path.join(etc, name)):
                with open(os.path.join(etc, name), "a") as file:
                    file.write(line)
        for name in ("hosts", "resolv.conf") if self._spec["settings"]["network"] else ():
            files.remove(os.path.join(etc, name))
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile("/etc/" + name, os.path.join(etc, name))

    def _satisfy(self) -> None:
        """Installed packages bring macros and generators, which can ask for more."""
        installed: Set[str] = set()
        for _ in range(MAX_ROUNDS):
            wanted, generates = self._declared()
            if generates and not _new(wanted, installed):
                wanted = self._generated()
            new = _new(wanted, installed)
            if not new:
                return
            installed.update(new)
            self._require(sorted(installed))
        self._run.say(f"error: the build requirements still grow after {MAX_ROUNDS} rounds")
        raise Stop()

    def _declared(self) -> Tuple[List[str], bool]:
        """The spec's requirements as the buildroot reads it, and whether it generates more."""
        self._check(
            self._run.execute([*self._inside, "sh", "-c", _READ_SPEC, "sh", *self._spec["arguments"]])
        )
        text = files.read(os.path.join(self._home, "spec.txt"), 0, 1 << 26).decode(errors="replace")
        generates = re.search(r"^%generate_buildrequires\b", text, re.MULTILINE)
        return re.findall(r"^@requires (.*)", text, re.MULTILINE), bool(generates)

    def _generated(self) -> List[str]:
        status = self._rpmbuild("-br", "--nodeps")
        self._check(0 if status == _REQUIREMENTS_WRITTEN else status)
        wanted: List[str] = []
        for path in self._products("SRPMS"):
            wanted += commands.run(["rpm", "-qp", "--nosignature", "--requires", path])["out"].splitlines()
            files.remove(path)
        return wanted

    def _require(self, requirements: List[str]) -> None:
        """Through a package that needs them: `dnf install` misreads `(a if b)` and `python3dist(a[b])`."""
        lines = "".join("Requires: {}\n".format(line.replace("%", "%%")) for line in requirements)
        text = _WANTING.format(len(requirements), lines)
        files.replace(os.path.join(self._home, "needs.spec"), text.encode())
        self._check(
            self._run.execute([*self._inside, "rpmbuild", "--quiet", "-bb", "--nodeps", "needs.spec"])
        )
        for path in self._products("RPMS"):
            self._install([path], *excluding(self._run))
            files.remove(path)

    def _install(self, requirements: List[str], *options: str) -> None:
        mounts = ["--dev", self._root + "/dev", "--proc", self._root + "/proc"]
        as_root = sandbox.as_root(self._run.path("installing"), self._root, mounts)
        environment = dict.fromkeys(name for name in os.environ if not _FOR_DNF.fullmatch(name))
        environment.update(HOME=self._scratch, LC_ALL="C.UTF-8")
        command = [*as_root, *self._dnf, "--assumeyes", *options, "install", "--", *requirements]
        self._check(self._run.execute(command, environment))

    def _rpmbuild(self, *options: str) -> int:
        return self._run.execute([*self._inside, "rpmbuild", *options, *self._spec["arguments"]])

    def _products(self, kind: str) -> List[str]:
        """Only real files of the build's own: a link could lead anywhere on the host."""
        folder = os.path.join(os.path.realpath(self._home), "rpmbuild", kind)
        found = glob.glob(glob.escape(folder) + "/**/*.rpm", recursive=True)
        return [path for path in sorted(found) if os.path.realpath(path) == path and os.path.isfile(path)]

    @staticmethod
    def _check(status: int) -> None:
        if status:
            raise Stop()


def _shipped(supervision: Supervision) -> Dict[str, Any]:
    return files.load(supervision.path("repo/contents.json")) or {}


def excluding(supervision: Supervision) -> List[str]:
    """dnf's option that keeps out other repositories' copies of packages that the run has yet to build."""
    coming = _shipped(supervision)["coming"]
    return ["--exclude=" + ",".join(coming)] if coming else []


def _new(requirements: Iterable[str], installed: Set[str]) -> List[str]:
    return [line for line in requirements if line not in installed and not line.startswith("rpmlib(")]
