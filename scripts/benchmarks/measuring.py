"""What the benchmarks share: timing a whole process, and one row of the result."""

import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Row(NamedTuple):
    what: str
    ours: str
    peer: str  # its name and its figure
    ratio: str
    target: str
    met: bool


class Timing(NamedTuple):
    seconds: float
    cpu: float
    peak_memory: int
    status: int


def timed(
    command: Sequence[str | os.PathLike[str]],
    env: Mapping[str, str] | None = None,
    cwd: os.PathLike[str] | None = None,
) -> Timing:
    """Memory comes from GNU time: a child of this large process would start out at our own size."""
    quiet = subprocess.DEVNULL
    with tempfile.NamedTemporaryFile() as peak:
        began = time.perf_counter()
        measured = ["/usr/bin/time", "--quiet", "--format=%M", f"--output={peak.name}", *command]
        process = subprocess.Popen(measured, env=env, cwd=cwd, stdin=quiet, stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        return Timing(seconds, usage.ru_utime + usage.ru_stime, int(peak.read()) * 1024, process.returncode)
