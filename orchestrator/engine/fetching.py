"""Gets sources ahead of the builds that need them, a few at a time."""

import time
from pathlib import Path

from msgspec.structs import replace

from orchestrator.agent import files
from orchestrator.model.attempt import Ending
from orchestrator.model.errors import HostError, InputError, UnreachableError
from orchestrator.model.protocols import Work

from .messages import RECONNECT_SECONDS, FetchEnded
from .ports import Site

AT_ONCE = 4


def fetch(attempt: Work, site: Site) -> FetchEnded:
    """Only a fetch that fails counts as an attempt, and only then do its logs stay."""
    host, builder = site.host(attempt.attempt.host), site.builder(attempt.build.target)
    scratch = _scratch(attempt)
    work = replace(attempt, directory=scratch)
    files.remove(str(scratch))
    scratch.mkdir(parents=True)
    ending = Ending()
    try:
        if builder.fetch(work, host):
            files.remove(str(scratch))
            return FetchEnded(attempt, None)
    except UnreachableError:
        time.sleep(RECONNECT_SECONDS)
        return FetchEnded(attempt, None, unreachable=True)
    except (InputError, HostError) as error:
        ending = Ending(reason="rejected", message=error.in_full)
    return FetchEnded(attempt, site.diagnose(builder.logs(scratch), ending))


def keep_logs(work: Work) -> None:
    files.remove(str(work.directory))
    _scratch(work).rename(work.directory)


def _scratch(work: Work) -> Path:
    return work.directory.with_name("fetch")
