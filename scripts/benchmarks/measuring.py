"""What the benchmarks share: timing a whole process, and one row of the result."""

import os
import subprocess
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
    began = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, env=env, cwd=cwd, stdin=quiet, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    cpu = usage.ru_utime + usage.ru_stime
    return Timing(time.perf_counter() - began, cpu, usage.ru_maxrss * 1024, process.returncode)
