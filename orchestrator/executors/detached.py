"""Runs each attempt as a process of the host that outlives the connection."""

from collections.abc import Mapping, Sequence

import msgspec

from orchestrator.model.protocols import Host, Job, Observation, Work
from orchestrator.model.resources import Capacity, Gpu, Grant, Platform
from orchestrator.model.settings import HostSettings

from .directories import Directories, observation


class DetachedExecutor:
    def __init__(self, host: Host, settings: HostSettings) -> None:
        self._host = host
        self._settings = settings
        self._directories = Directories(host)

    def capacity(self) -> Capacity:
        facts, settings = self._host.facts(), self._settings
        # What others use now is not ours; but much of that may be our own builds, about to be adopted.
        usable = int(0.9 * max(facts.free_memory, facts.memory // 2))
        return Capacity(
            cores=settings.cores or facts.cores,
            memory=settings.memory or facts.memory,
            usable_memory=settings.memory or usable,
            gpus=msgspec.convert(self._host.call("facts.gpus")["gpus"], tuple[Gpu, ...]),
            jobs=settings.jobs,
            whole=settings.cores is None,
            disposable=settings.allocate is not None,
        )

    def platform(self) -> Platform:
        return self._host.facts().platform

    def launcher(self) -> list[str]:
        return []

    def check(self, grants: Mapping[str, Grant]) -> dict[str, str]:
        return {}

    def describe(self, grant: Grant) -> list[str]:
        return []

    def launch(self, work: Work, job: Job) -> None:
        stamp = self._directories.stage(work, job, batch=False)
        self._host.call("attempts.start", directory=work.host_directory, stamp=stamp)

    def observe(self, works: Sequence[Work], wait: float) -> dict[str, Observation]:
        return {token: observation(seen) for token, seen in self._directories.watch(works, wait).items()}

    def interrupt(self) -> None:
        self._directories.interrupt()

    def cancel(self, work: Work) -> None:
        self._host.call("attempts.cancel", directory=work.host_directory)

    def finish(self, work: Work) -> None:
        self._host.call("attempts.discard", deadline=1800, directory=work.host_directory)
