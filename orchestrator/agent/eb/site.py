"""The host's own EasyBuild: where it is, and how to run a program under its Python."""

import glob
import json
import os
import shutil
import sys
import tempfile
import threading
import time
from typing import Any, Dict, Iterator, List, NamedTuple, Optional

from .. import Refusal, commands, files, programs
from .problems import host_label

PROBE_SECONDS = 5
_NO_EASYBUILD = (
    "Install EasyBuild there, or put `eb` on its PATH with the host's `setup` lines, "
    'such as setup = "module load EasyBuild".'
)
# eb imports this while it reads its options.
_SPY = """\
import json, os, sys
from easybuild.tools.environment import ORIG_OS_ENVIRON
print("\\norchestrator-spy:" + json.dumps([sys.executable, sys.argv[1:], dict(ORIG_OS_ENVIRON)]), flush=True)
os._exit(0)
"""


class Installation(NamedTuple):
    eb: str
    python: str
    # What a site's wrapper script adds before it calls the real eb.
    words: List[str]
    variables: Dict[str, str]


_found: List[Installation] = []
_finding = threading.Lock()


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


def _behind_wrapper(eb: str) -> Optional[Installation]:
    with tempfile.TemporaryDirectory() as folder:
        files.write(folder + "/spy.py", 0, _SPY.encode())
        ours = [f"--include-module-naming-schemes={folder}/spy.py", "--tmpdir=" + folder]
        answer = commands.run([eb, *ours], environment={"TMPDIR": folder}, cwd="/", timeout=300)
    _, spied, text = answer["out"].rpartition("\norchestrator-spy:")
    if not spied:
        return None
    python, words, variables = json.loads(text.partition("\n")[0])
    own = ("PWD", "OLDPWD", "SHLVL", "TMPDIR", "_", "PYTHONOPTIMIZE")
    changed = {
        name: value for name, value in variables.items() if os.environ.get(name) != value and name not in own
    }
    return Installation(eb, python, [word for word in words if word not in ours], changed)


def _look(host: str) -> Installation:
    eb = find_eb()
    if not eb:
        raise Refusal(f"there is no `eb` on the PATH of {host}", _NO_EASYBUILD)
    wrapped = None if b"EASYBUILD_MAIN=" in files.read(eb, 0, 1 << 16) else _behind_wrapper(eb)
    if wrapped:
        return wrapped
    for python in _pythons(eb):
        if commands.run([python, "-c", "import easybuild.framework"], cwd="/")["status"] == 0:
            return Installation(eb, python, [], {})
    raise Refusal(
        f"no Python on {host} can import the EasyBuild of {eb}", "Set EB_PYTHON to the one that can."
    )


def installation(name: str = "") -> Installation:
    with _finding:
        if not _found:
            _found.append(_look(host_label(name)))
        return _found[0]


def ask(program: str, question: Dict[str, Any], launcher: List[str]) -> Any:
    found = installation(question.get("host", ""))
    environment: Dict[str, Optional[str]] = {"EB_SCRIPT_PATH": found.eb, "FANCYLOGGER_IGNORE_MPI4PY": "1"}
    environment.update(found.variables)
    question = dict(question, wrapper_words=found.words, wrapper_variables=list(found.variables))
    answer = programs.ask([*launcher, found.python], "eb." + program, question, environment, cwd="/")
    return dict(answer, eb=found.eb, python=found.python)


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
