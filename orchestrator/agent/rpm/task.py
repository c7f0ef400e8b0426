"""One attempt at a source package, under the supervisor."""

import json
import os
from typing import Any, Dict, List

from .. import commands, files
from ..supervisor import Stop, Supervision
from .buildroot import Buildroot, excluding

_HEADER = (
    r"%{name}\n%{epochnum}\n%{version}\n%{release}\n%|sourcerpm?{%{arch}}:{src}|\n"
    r"[P%{providenevrs}\n][R%{requirenevrs}\n][F%{filenames}\n]"
)


def run(supervision: Supervision) -> None:
    if supervision.spec["mock"]:
        # The second, empty value is how mock is told that the first is a list.
        options = [
            f"--config-opts={dnf}_builddep_opts={value}"
            for option in excluding(supervision)
            for dnf in ("dnf", "dnf5")
            for value in (option, "")
        ]
        try:
            if supervision.execute(supervision.spec["mock"] + options):
                raise Stop()
        finally:
            recover(supervision.directory, supervision.job)
    else:
        Buildroot(supervision).build()
    record(supervision.results)


def recover(directory: str, job: Dict[str, Any]) -> bool:
    """mock keeps its roots outside the attempt's directory, and leaves them when it is stopped."""
    if job["spec"]["mock"]:
        commands.run(job["spec"]["scrub"], timeout=600)
    return True


def record(results: str) -> None:
    """Copr's `results.json`, and what the controller needs to publish the packages and to order by them."""
    described = [_describe(results, name) for name in files.walk(results) if name.endswith(".rpm")]
    if all(package["arch"] == "src" for package in described):
        raise Stop("unverified", "the build made no binary package; the spec may lack a %files section")
    fields = ("name", "epoch", "version", "release", "arch")
    summary = {"packages": [{field: package[field] for field in fields} for package in described]}
    files.replace(os.path.join(results, "results.json"), json.dumps(summary, indent=4).encode() + b"\n")
    files.save(os.path.join(results, "contents.json"), {"packages": described})


def _describe(results: str, file: str) -> Dict[str, Any]:
    path = os.path.join(results, file)
    answer = commands.run(["rpm", "-qp", "--nosignature", "--qf", _HEADER, path])
    if answer["status"]:
        raise Stop("unverified", f"rpm cannot read {file}: {answer['err'].strip()}")
    name, epoch, version, release, arch, *lines = answer["out"].splitlines()

    def marked(letter: str) -> List[str]:
        return [line[1:] for line in lines if line.startswith(letter)]

    return {
        "name": name,
        "epoch": int(epoch) or None,
        "version": version,
        "release": release,
        "arch": arch,
        "file": file,
        "sha256": files.sha256(path),
        "provides": marked("P"),
        "requires": [line for line in marked("R") if not line.startswith("rpmlib(")],
        # The paths that a repository's primary index lists, and so those that packages are meant to require.
        "files": [line for line in marked("F") if "bin/" in line or line.startswith("/etc/")],
    }
