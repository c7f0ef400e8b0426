"""The host's own EasyBuild: where it is, and how to run a program under its Python."""

import functools
import glob
import os
import shutil
import sys
import time
from typing import Any, Dict, Iterator, List, Optional, Tuple

from .. import Refusal, commands, files, programs

PROBE_SECONDS = 5
_NO_EASYBUILD = (
    "Install EasyBuild there, or put `eb` on its PATH with the host's `setup` lines, "
    'such as setup = "module load EasyBuild".'
)


def find_eb() -> Optional[str]:
    """Failing the PATH, the one that was installed with this program."""
    found = shutil.which("eb") or shutil.which("eb", path=os.path.dirname(sys.executable))
    return found and os.path.abspath(found)


def _pythons(eb: str) -> Iterator[str]:
    """In the order that the `eb` script tries them, then the one of a virtual environment."""
    beside = os.path.join(os.path.dirname(os.path.realpath(eb)), "python3")
    for name in (
        os.environ.get("EB_PYTHON"),
        os.environ.get("EB_INSTALLPYTHON"),
        "python3",
        "python",
        beside,
    ):
        found = name and shutil.which(name)
        if found:
            yield found


@functools.lru_cache()
def installation() -> Tuple[str, str]:
    """The `eb` script and its Python."""
    eb, host = find_eb(), os.uname().nodename
    if not eb:
        raise Refusal(f"there is no `eb` on the PATH of {host}", _NO_EASYBUILD)
    for python in _pythons(eb):
        if commands.run([python, "-c", "import easybuild.framework"], cwd="/")["status"] == 0:
            return eb, python
    raise Refusal(
        f"no Python on {host} can import the EasyBuild of {eb}", "Set EB_PYTHON to the one that can."
    )


def ask(program: str, question: Dict[str, Any], launcher: List[str]) -> Any:
    eb, python = installation()
    environment: Dict[str, Optional[str]] = {
        "EB_SCRIPT_PATH": eb,
        "PYTHONOPTIMIZE": os.environ.get("PYTHONOPTIMIZE") or "1",
        "FANCYLOGGER_IGNORE_MPI4PY": "1",
    }
    answer = programs.ask([*launcher, python], "eb." + program, question, environment)
    return dict(answer, eb=eb, python=python)


def matches(pattern: str) -> bool:
    path = os.path.expanduser(pattern)
    return os.path.exists(path) or bool(glob.glob(path))


def leave_probe(folder: str, name: str) -> Optional[str]:
    """A file for another host to look for. A dry run must not create the tree, so it may lie above it."""
    path = os.path.join(files.nearest_existing(folder), name)
    try:
        files.write(path, 0, b"")
    except OSError:
        return None
    return path


def sees_probe(path: str) -> bool:
    """The name is new, so no NFS client remembers it as absent; but its folder may be new too."""
    deadline = time.monotonic() + PROBE_SECONDS
    while not os.path.exists(path) and time.monotonic() < deadline:
        files.names(files.nearest_existing(path))
        time.sleep(0.25)
    return os.path.exists(path)
