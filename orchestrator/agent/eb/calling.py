"""The eb call itself: the command that the controller made, fitted to this host."""

import contextlib
import os
import re
import tempfile
from typing import Any, Dict, Iterator, List, Optional

from .. import Refusal, files
from ..supervisor import Stop, Supervision
from . import options, site


def call_eb(supervision: Supervision, words: List[str]) -> int:
    spec = supervision.spec
    try:
        eb, python = spec["eb"] if site.find_eb() == spec["eb"][0] else site.installation()[:2]
    except Refusal as refusal:
        raise Stop("rejected", f"{refusal}. {refusal.fix}") from None
    environment: Dict[str, Optional[str]] = {
        **dict.fromkeys(options.used_up_variables(os.environ)),
        "EB_PYTHON": python,
        "EASYBUILD_IGNORE_LOCKS": "1",  # we hold eb's lock already
        "EASYBUILD_OUTPUT_STYLE": "basic",
        "EASYBUILD_COLOR": "never",
        "PYTHONUNBUFFERED": "1",
    }
    if spec["bytecode"]:  # eb hides PYTHON* variables from the commands that it runs
        environment.update(PYTHONPYCACHEPREFIX=spec["bytecode"], PYTHONDONTWRITEBYTECODE=None)
    for frozen, (original, digest) in spec["originals"].items():
        if os.path.isfile(original) and files.sha256(original) == digest:
            words = [word.replace(frozen, original) for word in words]
    with _plainly_named(words + _build_path(spec), spec["folders"]) as plain:
        return supervision.execute([eb, *plain], environment, cwd=supervision.directory)


def _build_path(spec: Dict[str, Any]) -> List[str]:
    """A variable may name another folder on each host, or in each job."""
    if not spec["build_folder"]:
        return []
    planned, own = spec["build_folder"]
    given = any(word.startswith("--buildpath") for word in spec["words"])
    return [
        "--buildpath="
        + os.path.join(planned if given else os.environ.get("EASYBUILD_BUILDPATH", planned), own)
    ]


@contextlib.contextmanager
def _plainly_named(words: List[str], folders: List[str]) -> Iterator[List[str]]:
    """eb puts the paths of patches into shell commands unquoted, and splits options at commas and colons."""
    odd = [folder for folder in folders if not re.fullmatch(r"[\w./@+-]+", folder)]
    with contextlib.ExitStack() as stack:
        for folder in odd:
            link = (
                stack.enter_context(tempfile.TemporaryDirectory(prefix="orchestrator-", dir="/tmp")) + "/run"
            )
            os.symlink(folder, link)
            words = [word.replace(folder, link) for word in words]
        yield words


def read_by_eb() -> int:
    """EasyBuild 5 keeps a command's output in memory until it ends, but the kernel counts what eb reads."""
    children = files.read(f"/proc/self/task/{os.getpid()}/children", 0, -1).split()[:1]
    counts = [files.read(f"/proc/{int(pid)}/io", 0, 100).split() for pid in children]
    return sum(int(words[1]) for words in counts if words)
