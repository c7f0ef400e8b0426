"""The run's hosts as the loop knows them: which answer, which are awaited, and which are allocated."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.model.errors import InputError, OrchestratorError, RefusedError
from orchestrator.model.protocols import Work
from orchestrator.model.resources import Capacity
from orchestrator.model.state import HostRecord, RunState
from orchestrator.policy import grants

from . import messages
from .driver import Driver
from .ports import Site, Watcher

FIRST_CONTACT_SECONDS = 30
IDLE_SECONDS = 15  # how long an on-demand host is kept with nothing to do
TIDY_SECONDS = 30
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
        used += [name for name in state.hosts if name in site.config.hosts]
        self.names = list(dict.fromkeys(used))
        self.drivers: dict[str, Driver] = {}
        self.capacities: dict[str, Capacity] = {}  # of those that answer and take work
        self.known: dict[str, Capacity] = {}
        self.refused: set[tuple[str, str]] = set()
        self.outages: dict[str, Outage] = {}
        self._awaited: set[str] = set()  # neither answered nor failed yet
        self._releasing: dict[str, threading.Thread] = {}
        self._busy_at: dict[str, float] = {}
        self._duds: dict[str, int] = {}
        self._allocated_at: dict[str, float] = {}

    def driver(self, name: str) -> Driver:
        """Not started yet, if it is new."""
        if name not in self.drivers:
            targets = self._state.targets.values()
            plans = [target.plan for target in targets if name in target.hosts and target.unfinished]
            self.drivers[name] = Driver(
                name, self._site, self._state.run, plans, self._post, self._ended_work
            )
            self._awaited.add(name)
            self._allocated_at[name] = time.time()
        return self.drivers[name]

    def start(self) -> None:
        for name in self.names:
            if name in self.drivers or not self._site.dormant(name):
                self.driver(name).start()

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
        self._awaited.discard(name)
        self._busy_at[name] = time.time()
        if self.outages.pop(name, None):
            self._watcher.notice(f"{name} answers again")
        for target, problem in message.blockers.items():
            if (target, name) not in self.refused:
                self.refused.add((target, name))
                self._watcher.notice(f"{name} is not used for {target}: {problem.message}. {problem.fix}")

    def failed(self, message: messages.HostDown) -> None:
        name, error = message.host, message.error
        if name not in self.drivers:
            return
        self.capacities.pop(name, None)
        self._awaited.discard(name)
        if name not in self.outages:
            self._watcher.notice(f"{name} is out of reach: {error.message}. {error.fix}".strip())
        self.outages.setdefault(name, Outage(time.time(), error)).error = error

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
        return self._site.config.hosts[name].allocate is not None

    def _unplaced(self, name: str, now: float) -> int:
        """How many builds wait for room that this host could give."""
        count = 0
        for target in self._state.targets.values():
            if name in target.hosts:
                fetchable = any(host in self.capacities for host in target.hosts)
                for _, key in target.ready if fetchable else target.ready + target.unfetched:
                    build = self._state.builds[key]
                    allowed = name in (build.demand.rule.hosts or (name,))
                    count += allowed and grants.changes(build).not_before <= now
        return count

    def allocate(self, now: float) -> None:
        """One on-demand host for each build that has found no room, less those on their way."""
        dormant = [name for name in self.names if name not in self.drivers and name not in self._releasing]
        running = sum(target.running for target in self._state.targets.values())
        slots = (self._state.request.jobs or math.inf) - running
        for name in dormant:
            coming = sum(self._on_demand(each) and each not in self.known for each in self.drivers)
            if self._duds.get(name, 0) >= ALLOCATIONS or min(slots, self._unplaced(name, now)) <= coming:
                continue
            self._watcher.notice(f"allocating {name}")
            self.outages.pop(name, None)
            self._duds[name] = self._duds.get(name, 0) + 1
            self.driver(name).start()

    def release_unwanted(self, now: float) -> None:
        for name in [name for name in self.drivers if self._on_demand(name)]:
            record = self._state.hosts.get(name) or HostRecord()
            faulty = record.last_fault > self._allocated_at[name] or any(
                host == name for _, host in self.refused
            )
            if faulty:
                self.capacities.pop(name, None)
            if record.running:
                self._busy_at[name], self._duds[name] = now, 0
            elif faulty or (name in self.outages and self.hopeless(name, now)):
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
                self._post(messages.Released(name, f"{error.message}. {error.fix}"))

        self._releasing[name] = threading.Thread(target=release, daemon=True)
        self._releasing[name].start()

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
