"""The run's hosts as the loop knows them: which answer, which are awaited, and which are allocated."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from orchestrator.model.errors import InputError, OrchestratorError, RefusedError
from orchestrator.model.protocols import Work
from orchestrator.model.resources import Capacity
from orchestrator.model.state import BuildState, HostRecord, RunState
from orchestrator.policy import grants
from orchestrator.policy.retries import hosts_for

from . import messages
from .driver import Driver
from .ports import Site, Watcher

FIRST_CONTACT_SECONDS = 30
IDLE_SECONDS = 15  # how long an on-demand host is kept with nothing to do
TIDY_SECONDS = 30
GATHER_SECONDS = 3
ALLOCATIONS = 3  # in a row that come to nothing


@dataclass
class Outage:
    since: float
    error: OrchestratorError


class Hosts:
    def __init__(
        self,
        site: Site,
        state: RunState,
        post: messages.Post,
        watcher: Watcher,
        ended_work: Callable[[str], Work | None],
    ) -> None:
        self._site = site
        self._state = state
        self._post = post
        self._watcher = watcher
        self._ended_work = ended_work
        used = [name for target in state.targets.values() for name in target.hosts]
        self.names = [name for name in dict.fromkeys([*used, *state.hosts]) if name in site.config.hosts]
        self.drivers: dict[str, Driver] = {}
        self.capacities: dict[str, Capacity] = {}  # of those that answer and take work
        self.known: dict[str, Capacity] = {}
        self.folders: dict[str, str] = {}
        self.refused: set[tuple[str, str]] = set()
        self.outages: dict[str, Outage] = {}
        self._awaited: set[str] = set()  # neither answered nor failed yet
        self._gather_until = time.time() + GATHER_SECONDS
        self._releasing: dict[str, threading.Thread] = {}
        self._busy_at: dict[str, float] = {}
        self._duds: dict[str, int] = {}
        self._faulty: set[str] = set()  # if on demand, it takes no more work

    def driver(self, name: str) -> Driver:
        """Not started yet, if it is new."""
        if name not in self.drivers:
            targets = self._state.targets.values()
            plans = [target.plan for target in targets if name in target.hosts and target.unfinished]
            self.drivers[name] = Driver(
                name, self._site, self._state.run, plans, self._post, self._ended_work
            )
            self._awaited.add(name)
        return self.drivers[name]

    def start(self) -> None:
        for name in self.names:
            if name in self.drivers or not self._site.dormant(name):
                self.driver(name).start()

    def gathering(self, now: float) -> bool:
        """At the start, or the first host to answer would get every ready build."""
        return bool(self._awaited) and now < self._gather_until

    def flush(self) -> None:
        for driver in self.drivers.values():
            driver.flush()

    def running(self, name: str) -> set[str]:
        return (self._state.hosts.get(name) or HostRecord()).running

    def arrived(self, message: messages.HostUp) -> None:
        name = message.host
        if name not in self.drivers:
            return
        self.capacities[name] = self.known[name] = message.capacity
        self.folders[name] = message.folder
        self._awaited.discard(name)
        self._busy_at[name] = time.time()
        if self.outages.pop(name, None):
            self._watcher.notice(f"{name} answers again")
        for target, problem in message.blockers.items():
            if (target, name) not in self.refused:
                self.refused.add((target, name))
                self._faulty.add(name)
                self._watcher.notice(f"{name} is not used for {target}: {problem.message}. {problem.fix}")

    def failed(self, message: messages.HostDown) -> None:
        name, error = message.host, message.error
        if name not in self.drivers:
            return
        self.capacities.pop(name, None)
        self._awaited.discard(name)
        if name not in self.outages:
            self._watcher.notice(f"{name} is out of reach: {error.in_full}")
        self.outages.setdefault(name, Outage(time.time(), error)).error = error

    def served(self, name: str, *, fault: bool = False) -> None:
        """An attempt or a fetch has ended there."""
        self._busy_at[name], self._duds[name] = time.time(), 0
        if fault:
            self._faulty.add(name)

    def usable(self, target: str, name: str) -> bool:
        return name in self.capacities and (target, name) not in self.refused

    def could_take(self, build: BuildState) -> bool:
        """Whether a host that answers, or a new machine, could build it."""
        names = hosts_for(self._state, build, self.known)
        return any(self.usable(build.build.target, name) or self._on_demand(name) for name in names)

    def troubles(self, now: float) -> dict[str, str]:
        aside = [name for name, record in self._state.hosts.items() if record.set_aside(now)]
        troubles = dict.fromkeys(aside if len(self.names) > 1 else [], "set aside after repeated faults")
        return troubles | {name: f"out of reach: {outage.error}" for name, outage in self.outages.items()}

    def hopeless(self, name: str, now: float) -> bool:
        """Whether a host that is out of reach has had its time."""
        outage, patience = self.outages[name], self._site.config.give_up_after
        if name not in self.known:
            if isinstance(outage.error, RefusedError | InputError):
                return True
            if not self._on_demand(name):  # a new machine takes a while to boot
                patience = min(patience, FIRST_CONTACT_SECONDS)
        return now >= outage.since + patience

    def worth_waiting(self, now: float) -> bool:
        if self._awaited or self._releasing:
            return True
        return not all(self.hopeless(name, now) for name in self.outages)

    def _on_demand(self, name: str) -> bool:
        return name in self.names and self._site.config.hosts[name].allocate is not None

    def _unplaced(self, name: str, now: float) -> Iterator[BuildState]:
        """The builds that wait for room that this host could give."""
        for target in self._state.targets.values():
            if name in target.hosts:
                fetchable = any(host in self.capacities for host in target.hosts)
                for _, key in itertools.chain(target.ready, () if fetchable else target.unfetched):
                    build = self._state.builds[key]
                    if (
                        name in (build.demand.rule.hosts or (name,))
                        and grants.changes(build).not_before <= now
                    ):
                        yield build

    def allocate(self, now: float) -> None:
        """One on-demand host for each build that has found no room, less those on their way."""
        dormant = [name for name in self.names if name not in self.drivers and name not in self._releasing]
        running = sum(target.running for target in self._state.targets.values())
        slots = (self._state.request.jobs or math.inf) - running
        for name in dormant:
            coming = sum(self._on_demand(each) and each not in self.known for each in self.drivers)
            unserved = itertools.islice(self._unplaced(name, now), coming, None)
            if self._duds.get(name, 0) >= ALLOCATIONS or slots <= coming or not next(unserved, None):
                continue
            self._watcher.notice(f"allocating {name}")
            self.outages.pop(name, None)
            self._faulty.discard(name)
            self._duds[name] = self._duds.get(name, 0) + 1
            self.driver(name).start()

    def release_unwanted(self, now: float, fetching: Collection[str]) -> None:
        for name in [name for name in self.drivers if self._on_demand(name)]:
            if name in self._faulty:
                self.capacities.pop(name, None)
            if self.running(name) or name in fetching:
                continue
            if name in self._faulty or (name in self.outages and self.hopeless(name, now)):
                self._release(name, tidy=name not in self.outages)
            elif name in self.capacities and now > self._busy_at[name] + IDLE_SECONDS:
                self._release(name, tidy=True)

    def _release(self, name: str, *, tidy: bool) -> None:
        driver = self.drivers.pop(name)
        self.capacities.pop(name, None)
        self.known.pop(name, None)
        self.refused = {pair for pair in self.refused if pair[1] != name}
        if tidy:
            driver.leave()

        def release() -> None:
            driver.join(time.monotonic() + TIDY_SECONDS * tidy)
            driver.stop()
            try:
                self._site.release(name)
                self._post(messages.Released(name, ""))
            except OrchestratorError as error:
                self._post(messages.Released(name, error.in_full))

        self._releasing[name] = messages.spawn(self._post, release)

    def released(self, message: messages.Released) -> None:
        del self._releasing[message.host]
        if message.trouble:
            self._duds[message.host] = ALLOCATIONS
        self._watcher.notice(message.trouble or f"released {message.host}")

    def leave(self) -> None:
        """Clean up the hosts that have no attempt left."""
        deadline = time.monotonic() + TIDY_SECONDS
        idle = [name for name in self.drivers if not self.running(name) and name not in self.outages]
        for name in idle:
            self.drivers[name].leave()
        for name in idle:
            if name in self.known or name in self._state.hosts:
                self.drivers[name].join(deadline)
        for thread in self._releasing.values():
            thread.join()

    def stop(self) -> None:
        for driver in self.drivers.values():
            driver.stop()
