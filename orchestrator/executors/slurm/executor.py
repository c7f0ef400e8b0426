"""The executor's verbs. A job that has finished one build takes the next that fits it."""

import contextlib
import math
import os
import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from orchestrator.agent.attempts import POLL_SECONDS
from orchestrator.executors.directories import Directories
from orchestrator.model.attempt import Ending
from orchestrator.model.errors import HostError, InputError
from orchestrator.model.protocols import Host, Job, Observation, Work
from orchestrator.model.resources import Capacity, Grant, Platform
from orchestrator.model.settings import HostSettings

from . import output
from .client import Client, Reply
from .compute import ComputeNodes
from .following import Follower, output_path
from .queue import Queue
from .requests import Partitions, Request, refusal, shorter

_DISMISSED = "-"
_FIXED_OPTIONS = ("--no-requeue", "--export=ALL", "--open-mode=append")


class _Allocation(NamedTuple):
    request: Request
    ends: float  # at the earliest


class SlurmExecutor:
    def __init__(self, host: Host, settings: HostSettings, state: Path) -> None:
        self._host = host
        self._settings = settings
        self._state = state
        self._options = settings.slurm or {}
        self._client = Client(host, self._options.get("clusters", ""))
        self._queue = Queue(self._client)
        self._directories = Directories(host)
        self._followers: dict[str, Follower] = {}
        self._allocations: dict[str, _Allocation] = {}  # by job id
        self._offered: set[str] = set()  # finished attempts whose jobs have been told what follows
        self._accepted: dict[Request, Request] = {}

    @cached_property
    def _partitions(self) -> Partitions:
        return Partitions(self._client, self._options)

    @cached_property
    def _compute(self) -> ComputeNodes:
        return ComputeNodes(self._host, self._client, self._partitions, self._state / "cache")

    @cached_property
    def _platform(self) -> Platform:
        on_login = self._settings.resolve_on == "login"
        return self._host.facts().platform if on_login else self._compute.platform()

    def capacity(self) -> Capacity:
        return self._partitions.capacity(self._host.facts(), self._settings.jobs)

    def platform(self) -> Platform:
        return self._platform

    def launcher(self) -> list[str]:
        needed = self._settings.resolve_on == "compute" or self._platform != self._host.facts().platform
        return self._compute.launcher() if needed else []

    def describe(self, grant: Grant) -> list[str]:
        request = self._partitions.request(grant)
        return ["sbatch", *self._accepted.get(request, request).words(), *_FIXED_OPTIONS]

    def check(self, grants: Mapping[str, Grant]) -> dict[str, str]:
        requests = {key: self._partitions.request(grant) for key, grant in grants.items()}
        distinct = {requests[key]: grant for key, grant in grants.items()}

        def rehearse(request: Request) -> str:
            return self._negotiate(request, distinct[request], self._client.rehearse)[2]

        with ThreadPoolExecutor(4) as pool:
            refusals = dict(zip(distinct, pool.map(rehearse, distinct), strict=True))
        return {key: refusals[request] for key, request in requests.items() if refusals[request]}

    def _negotiate(
        self, request: Request, grant: Grant, send: Callable[[list[str]], Reply]
    ) -> tuple[Request, Reply, str]:
        """Send a request, giving up only what was our own idea. The last part says why Slurm refuses it."""
        if objection := self._partitions.objection(request):
            return request, Reply(1, "", objection), objection
        asked = self._accepted.get(request, request)
        while (reply := send(asked.words())).refused:
            if minutes := shorter(asked, grant, reply.err):
                asked = asked._replace(minutes=minutes)
            elif asked.avoid:
                asked = asked._replace(avoid=())
            else:
                return asked, reply, reply.complaint + self._partitions.hint(asked)
        self._accepted[request] = asked
        return asked, reply, ""

    def _follower(self, work: Work) -> Follower:
        token = work.attempt.token
        if token not in self._followers:
            self._followers[token] = Follower(work, self._host, self._client, self._queue)
        return self._followers[token]

    def _look_at(self, follower: Follower) -> None:
        directory = follower.work.host_directory
        follower.see(self._host.call("attempts.watch", known={directory: None}, wait=0)[directory])

    def launch(self, work: Work, job: Job) -> None:
        self._directories.stage(work, job, batch=True)
        if not self._settings.reuse_jobs:
            self._hand_over(work, _DISMISSED)
        follower = self._follower(work)
        self._look_at(follower)
        self._queue.open()
        follower.launched = True
        taken = follower.job or follower.in_handover or self._queue.named(follower.name)
        if taken or not follower.unclaimed:
            return
        if not any(self._inherit(finished, follower) for finished in self._finished()):
            self._submit(follower)

    def _submit(self, follower: Follower) -> None:
        work = follower.work
        follower.submitted("")  # should the connection break now, the job is looked for by name
        if self._queue.trouble:
            return
        request = self._partitions.request(work.attempt.grant)
        supervisor = shlex.join([f"{work.host_directory}/supervisor.py", work.host_directory])
        script = f'#!/usr/bin/env bash\n{self._host.shell_prelude()}\nexec "$python" -I -S {supervisor}\n'
        log = output_path(work.host_folder.replace("%", "%%"), "%j")
        naming = [f"--job-name={follower.name}", f"--output={log}", *_FIXED_OPTIONS]

        def send(words: list[str]) -> Reply:
            receipt = f"{work.host_directory}/sbatch.{os.urandom(6).hex()}"
            return self._client.submit([*words, *naming], script, receipt)

        began = time.monotonic()
        asked, reply, why = self._negotiate(request, work.attempt.grant, send)
        number = output.job_id(reply.out) if reply.status == 0 else ""
        if not number and (why or reply.status == 0 or time.monotonic() > began + 2):
            # A site's wrapper can talk, or fail after the real sbatch has worked. And if Slurm is down,
            # the listing finds that out before every other sbatch blocks on it.
            self._queue.refresh()
            number = next((job.id for job in self._queue.named(follower.name)), "")
        if why and not number and not self._queue.trouble:
            raise refusal(asked, why)
        follower.submitted(number, "" if number else f"sbatch will be tried again: {reply.complaint}")
        if number:
            self._allocations[number] = _Allocation(asked, began + 60 * asked.minutes)

    def _finished(self) -> Iterator[Follower]:
        """The attempts whose jobs wait for another."""
        for token, follower in self._followers.items():
            if follower.ending and follower.ending.success and token not in self._offered:
                yield follower

    def _inherit(self, finished: Follower, following: Follower) -> bool:
        """Give `following` to the job that ran `finished`, if it fits."""
        job, attempt = finished.claim["job"], following.work.attempt
        allocation = self._allocations.get(job)
        if not allocation or finished.claim["node"] in attempt.grant.avoid_nodes:
            return False
        wanted = self._partitions.request(attempt.grant)
        wanted = self._accepted.get(wanted, wanted)
        needed = 60 * wanted.minutes
        if attempt.grant.timeout:
            needed = min(needed, int(attempt.grant.timeout) + 60)
        elif attempt.number == 1:
            needed = needed * 2 // 3  # a guess has a wide margin; a retry gets all of it
        if not allocation.request.suits(wanted) or allocation.ends < time.monotonic() + needed:
            return False
        self._offered.add(finished.work.attempt.token)
        if not self._hand_over(finished.work, following.work.host_directory):
            return False
        following.heir, following.handed = job, time.monotonic()
        return True

    def _hand_over(self, finished: Work, following: str) -> bool:
        with contextlib.suppress(HostError):  # the run's folder may be gone, which ends the job too
            directory = finished.host_directory
            return bool(self._host.call("attempts.hand_over", finished=directory, following=following))
        return False

    def observe(self, works: Sequence[Work], wait: float) -> dict[str, Observation]:
        followers = [self._follower(work) for work in works]
        wait = max(0, min(wait, self._due(followers) - time.monotonic()))
        poll = min((follower.poll() for follower in followers), default=POLL_SECONDS)
        seen = self._directories.watch(works, wait, poll)
        for follower in followers:
            follower.see(seen[follower.work.attempt.token])
        if followers and (self._due(followers) <= time.monotonic() or self._queue.listed == -math.inf):
            self._queue.refresh()
            self._update_allocations()
            for follower in followers:
                self._unblock(follower)
        for follower in followers:
            if follower.launched and follower.jobless:
                self._submit_again(follower)
        return {follower.work.attempt.token: follower.observe() for follower in followers}

    def _submit_again(self, follower: Follower) -> None:
        try:
            self._submit(follower)
        except InputError as error:
            follower.withdraw(Ending(reason="rejected", message=f"{error.message} {error.fix}"))

    def _due(self, followers: Sequence[Follower]) -> float:
        return max(self._queue.not_before, min((follower.due() for follower in followers), default=math.inf))

    def _update_allocations(self) -> None:
        """A pending job's time has not begun to run."""
        for number, allocation in list(self._allocations.items()):
            if (job := self._queue.jobs.get(number)) and job.final:
                del self._allocations[number]
            elif job:
                self._allocations[number] = allocation._replace(ends=self._queue.listed + job.left)

    def _unblock(self, follower: Follower) -> None:
        """Unless the site denies it outright, a job over the time limit of its QOS would wait for ever."""
        grant = follower.work.attempt.grant
        for job in self._queue.named(follower.name):
            if job.state != "PENDING" or "MaxWall" not in job.reason or self._queue.trouble:
                continue
            request = self._partitions.request(grant)
            if minutes := shorter(request._replace(minutes=int(min(job.left / 60, 1e9))), grant, job.reason):
                self._client.run("scontrol", "update", f"JobId={job.id}", f"TimeLimit={minutes}")
                self._accepted[request] = request._replace(minutes=minutes)
                follower.changed()

    def interrupt(self) -> None:
        self._directories.interrupt()

    def cancel(self, work: Work) -> None:
        self._host.call("attempts.cancel", directory=work.host_directory)
        follower = self._follower(work)
        if not follower.canceled:
            follower.canceled = True
            follower.changed()
        self._look_at(follower)
        self._queue.open()
        follower.release()
        # The job of an attempt that has ended may be running another by now.
        if follower.seen["state"] == "running":
            follower.end_claimant()

    def finish(self, work: Work) -> None:
        follower = self._follower(work)
        if follower in self._finished():
            for other in self._followers.values():
                if other.unclaimed and not other.in_handover and self._inherit(follower, other):
                    break
        if not follower.ending or follower.ending.success:
            self._hand_over(work, _DISMISSED)
        del self._followers[work.attempt.token]
        self._offered.discard(work.attempt.token)
        self._host.call("attempts.discard", deadline=1800, directory=work.host_directory)
