"""Our jobs as Slurm last listed them. One squeue serves every attempt."""

import math
import time

from orchestrator.model.errors import HostError

from .client import Client
from .output import JobRecord

LONGEST_PAUSE = 60


def pause_after(age: float, shortest: float) -> float:
    """The longer that something has stayed as it is, the less often it is asked about."""
    return min(max(age / 2, shortest), LONGEST_PAUSE)


class Queue:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.jobs: dict[str, JobRecord] = {}
        self._names: dict[str, list[JobRecord]] = {}
        self.listed = -math.inf  # when the listing was asked for: it knows nothing of what came later
        self.not_before = -math.inf
        self.trouble = ""
        self._troubled_since = 0.0

    def refresh(self) -> None:
        asked = time.monotonic()
        if asked < self.not_before:
            return
        try:
            self.jobs = self._client.jobs()
        except HostError as error:
            self._troubled_since = self._troubled_since if self.trouble else asked
            self.trouble = error.message
            self.not_before = time.monotonic() + pause_after(asked - self._troubled_since, 2)
            return
        self.listed, self.trouble, self._names = asked, "", {}
        for job in self.jobs.values():
            # A submission that Slurm refused is listed too.
            if job.state != "FAILED" or job.node:
                self._names.setdefault(job.name, []).append(job)

    def open(self) -> None:
        """The first listing, which has the jobs of an earlier controller."""
        if self.listed == -math.inf:
            self.refresh()

    def find(self, job: str, name: str) -> JobRecord | None:
        """A controller that has crashed can give a job's id to another."""
        record = self.jobs.get(job)
        return record if record and record.name == name else None

    def cancel(self, job: str, name: str) -> bool:
        """Whether Slurm heard it. scancel loads every job to match a name, so only a stranger is matched."""
        if self.trouble:
            return False
        reply = self._client.run(
            "scancel", "--quiet", *([] if self.find(job, name) else [f"--name={name}"]), job
        )
        return reply.status == 0 or reply.refused

    def named(self, name: str) -> list[JobRecord]:
        """Those that are not over come first."""
        return sorted(self._names.get(name, ()), key=lambda job: job.final)
