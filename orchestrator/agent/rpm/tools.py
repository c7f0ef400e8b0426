"""Whether a host can build RPMs."""

import re
import shutil
from typing import Any, Dict, List, Optional

from .. import commands
from . import sandbox

_PACKAGES = {"bwrap": "bubblewrap"}


def survey(chroot: Optional[str], versions: bool) -> Dict[str, Any]:
    """`tools` with their versions, and `faults` as category, message and fix."""
    tools: Dict[str, str] = {}
    faults: List[List[str]] = []
    for name in ("rpm", "mock") if chroot else ("rpm", "dnf", "bwrap"):
        if not shutil.which(name):
            other = ", or leave `chroot` out for an unprivileged buildroot" if name == "mock" else ""
            fix = f"Install {_PACKAGES.get(name, name)} there{other}."
            faults.append(["missing-dependency", f"has no {name}", fix])
        elif versions:
            number = re.search(r"\d+(\.\d+)+", commands.run([name, "--version"], timeout=60)["out"])
            tools[name] = number.group() if number else "unknown"
    if faults:
        return {"tools": tools, "faults": faults}
    answer = commands.run(
        ["mock", "-r", chroot, "--print-root-path"] if chroot else sandbox.PROBE, timeout=60
    )
    said = " ".join((answer["err"] or answer["out"]).split())[:400]
    if answer["status"] == 0:
        pass
    elif not chroot:
        fix = "Ask its administrator to allow unprivileged user namespaces, or set `chroot` to use mock."
        faults.append(["permission", f"cannot make a sandbox: {said}", fix])
    elif "config" in said.lower():
        fix = "Correct `chroot`: `mock --list-chroots` on that host shows the choices."
        faults.append(["recipe", f"has no usable mock configuration {chroot}: {said}", fix])
    else:
        fix = "Use an account other than root that is in the group mock, or leave `chroot` out."
        faults.append(["permission", f"cannot run mock: {said}", fix])
    return {"tools": tools, "faults": faults}
