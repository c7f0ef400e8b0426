"""What is free on one host during one decision."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from orchestrator.model.resources import Capacity, Gpu, Grant
from orchestrator.model.state import BuildState, HostRecord, RunState

from . import grants

QUEUE_JOBS = 50


class Room:
    def __init__(self, state: RunState, name: str, capacity: Capacity, now: float) -> None:
        record = state.hosts.get(name) or HostRecord()
        self.name = name
        self.capacity = capacity
        self.set_aside = record.set_aside(now) and not (capacity.queue or capacity.disposable)
        self._hide_gpus = state.wants_gpus
        # A number of jobs that the user gave is allowed even where the cores are all taken.
        self._jobs = capacity.jobs or state.request.jobs
        self._slots = self._jobs or (QUEUE_JOBS if capacity.queue else capacity.cores)
        self._count = len(record.running)
        self._cores, self._memory = capacity.cores, capacity.usable_memory
        self._unruled = capacity.cores  # cores that no rule has promised to a build
        self._gpus = list(capacity.gpus)
        self._endings: list[tuple[float, int, int]] = []  # seconds from now, cores, memory
        self._hold: tuple[float, int, int] | None = None  # for how long, and what may be used beyond that
        self._taken: list[tuple[BuildState, int, tuple[Gpu, ...]]] = []
        for build in [] if capacity.queue else [state.builds[key] for key in record.running]:
            attempt = build.attempts[-1]
            given, age = attempt.attempt.grant, now - attempt.started
            self._gpus = [gpu for gpu in self._gpus if gpu not in given.devices]
            self._use(build, given.cores - given.borrowed, given.memory, max(given.expected - age, age / 10))

    @property
    def open(self) -> bool:
        return self._count < self._slots and (self.capacity.queue or self._cores > 0 or bool(self._jobs))

    def _use(self, build: BuildState, cores: int, memory: int, seconds: float) -> None:
        self._cores -= cores
        self._memory -= memory
        self._unruled -= cores if build.demand.rule.cores else 0
        self._endings.append((seconds, cores, memory))

    def _memory_for(self, build: BuildState, cores: int) -> int:
        memory = grants.expected_memory(build, cores)
        if self._jobs and not build.demand.profile.known and not grants.promised_memory(build):
            return min(memory, self.capacity.usable_memory // self._jobs)
        return min(memory, self.capacity.usable_memory)

    def _range(self, build: BuildState) -> tuple[int, int]:
        """The fewest cores worth starting with, and its share."""
        most = grants.most_cores(build)
        if build.demand.fixed:
            return most, most
        # More than half a host only if no other build wants it: most builds leave their cores idle for long.
        share = min(build.demand.cores, most, max(1, self.capacity.cores // 2))
        while share > 1 and not self._fits(build, share, self.capacity.usable_memory // 2):
            share -= 1
        profile = build.demand.profile
        bearable = 1.02 * profile.seconds(share) + 60 - profile.serial
        return max(1, math.ceil(profile.parallel / bearable)), share

    def _fits(self, build: BuildState, cores: int, memory: int) -> bool:
        too_large = cores > 1 and not build.demand.fixed and not grants.promised_memory(build)
        if too_large and build.demand.profile.memory(cores) > self.capacity.usable_memory:
            return False
        return self._memory_for(build, cores) <= memory

    def offer(self, build: BuildState) -> int:
        """The cores that the build could start with now, or 0."""
        if not self.open:
            return 0
        if self.capacity.queue:
            return grants.queue_grant(build, self.capacity).cores
        if (build.demand.rule.gpus or 0) > len(self._gpus):
            return 0
        fewest, share = self._range(build)
        free, memory = self._cores, self._memory
        if self._hold and build.demand.profile.seconds(share) > self._hold[0]:
            free, memory = min(free, self._hold[1]), min(memory, self._hold[2])
        if free < min(fewest, self.capacity.cores):
            if not self._may_crowd(build, fewest):
                return 0
            free = fewest = min(share, max(1, self._unruled // self._slots))
        cores = share if build.demand.fixed else min(share, free)
        while cores > fewest and not build.demand.fixed and not self._fits(build, cores, memory):
            cores -= 1
        return cores if self._fits(build, cores, memory) else 0

    def _may_crowd(self, build: BuildState, cores: int) -> bool:
        if not self._jobs:
            return False
        if build.demand.rule.cores:
            return self._jobs > self.capacity.cores and cores <= self._unruled
        return self._jobs > self.capacity.cores or (self._unruled > 0 and not self._hold)

    @property
    def appeal(self) -> tuple[float, ...]:
        """Between equal offers: no queue, then the least busy, then GPUs left to those that need them."""
        idle = 0 if self.capacity.queue else self._cores / self.capacity.cores
        return not self.capacity.queue, idle, -self._count, -len(self._gpus)

    def take(self, build: BuildState, cores: int, rivals: int) -> None:
        """Where all the `rivals` that are ready too could start beside it, it leaves them room."""
        if not self.capacity.queue and rivals < self._cores:
            cores = min(cores, max(self._range(build)[0], self._cores - 2 * rivals))
        wanted = 0 if self.capacity.queue else build.demand.rule.gpus or 0
        self._taken.append((build, cores, tuple(self._gpus[:wanted])))
        self._count += 1
        if self.capacity.queue:
            return
        del self._gpus[:wanted]
        memory, seconds = self._memory_for(build, cores), build.demand.profile.seconds(cores)
        self._use(build, cores, memory, seconds)
        if self._hold and seconds > self._hold[0]:
            self._hold = self._hold[0], self._hold[1] - cores, self._hold[2] - memory

    def could_hold(self, build: BuildState) -> bool:
        """Nothing is held back for a build that waits for a GPU."""
        enough_gpus = (build.demand.rule.gpus or 0) <= len(self._gpus)
        return self._hold is None and not self.capacity.queue and enough_gpus

    def first_fit(self, build: BuildState) -> tuple[float, int, int]:
        """How soon the build should fit, and the cores and memory that it would leave free."""
        fewest = self._range(build)[0]
        wait, cores, memory = 0.0, self._cores - fewest, self._memory - self._memory_for(build, fewest)
        for seconds, its_cores, its_memory in sorted(self._endings):
            if cores >= 0 and memory >= 0:
                break
            wait, cores, memory = seconds, cores + its_cores, memory + its_memory
        return wait, cores, memory

    def hold_for(self, build: BuildState) -> None:
        self._hold = self.first_fit(build)

    def grants(self) -> Iterator[tuple[str, Grant]]:
        if self.capacity.queue:
            yield from (
                (build.build.key, grants.queue_grant(build, self.capacity)) for build, *_ in self._taken
            )
            return
        cores = self._with_spare_cores()
        for (build, _, devices), count in zip(self._taken, cores, strict=True):
            grant = grants.grant(
                build, count, self._memory_for(build, count), devices, hide_gpus=self._hide_gpus
            )
            yield build.build.key, self._lend(build, grant) if count == 1 else grant

    def _lend(self, build: BuildState, grant: Grant) -> Grant:
        """Parallelism cannot change in mid-build: with one job, a long build ends up alone on an idle host.

        It may run two jobs, if memory would allow that for every core and no rule's cores are at stake.
        """
        capacity, memory = self.capacity, self._memory_for(build, 2)
        unpromised = capacity.whole and self._unruled == capacity.cores >= max(2, self._slots)
        room = memory - grant.memory <= self._memory and memory * capacity.cores <= capacity.usable_memory
        if not (unpromised and room and grants.most_cores(build) > 1):
            return grant
        self._memory -= memory - grant.memory
        return replace(grant, cores=2, borrowed=1, memory=memory)

    def _with_spare_cores(self) -> list[int]:
        """Cores that no ready build wants go, one by one, where they save the most on the longest chain."""
        cores = [count for _, count, _ in self._taken]

        def gain(index: int) -> float:
            build, count = self._taken[index][0], cores[index]
            profile = build.demand.profile
            memory = self._memory + self._memory_for(build, count)
            saved = profile.seconds(count) - profile.seconds(count + 1)
            worth_it = saved > 0.002 * profile.seconds(count) and count < grants.most_cores(build)
            return saved * build.demand.priority if worth_it and self._fits(build, count + 1, memory) else 0

        while self._cores > 0 and cores and not self._hold:
            best = max(range(len(cores)), key=gain)
            if not gain(best):
                break
            build = self._taken[best][0]
            self._memory -= self._memory_for(build, cores[best] + 1) - self._memory_for(build, cores[best])
            self._cores -= 1
            cores[best] += 1
        return cores
