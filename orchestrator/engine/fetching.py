"""Gets sources ahead of the builds that need them, a few at a time."""

import threading

from msgspec.structs import replace

from orchestrator.agent import files
from orchestrator.model.attempt import Ending
from orchestrator.model.errors import HostError, InputError, UnreachableError
from orchestrator.model.protocols import Work

from .collecting import host_folder
from .messages import FetchEnded, Post
from .ports import Site

AT_ONCE = 4


def start(work: Work, site: Site, post: Post) -> None:
    def guarded() -> None:
        try:
            post(_fetch(work, site))
        except UnreachableError:
            post(FetchEnded(work, None, unreachable=True))
        except BaseException as error:
            post(error)

    threading.Thread(target=guarded, daemon=True).start()


def _fetch(attempt: Work, site: Site) -> FetchEnded:
    """Only a fetch that fails counts as an attempt, and only then do its logs stay."""
    host, builder = site.host(attempt.attempt.host), site.builder(attempt.build.target)
    scratch = attempt.directory.with_name("fetch")
    work = replace(attempt, directory=scratch, host_folder=host_folder(host, attempt.run))
    files.remove(str(scratch))
    scratch.mkdir(parents=True)
    ending = Ending()
    try:
        if builder.fetch(work, host):
            files.remove(str(scratch))
            return FetchEnded(attempt, None)
    except (InputError, HostError) as error:
        ending = Ending(reason="rejected", message=f"{error} {error.fix}".strip())
    return FetchEnded(attempt, site.diagnose(builder.logs(scratch), ending))


def keep_logs(work: Work) -> None:
    files.remove(str(work.directory))
    work.directory.with_name("fetch").rename(work.directory)
