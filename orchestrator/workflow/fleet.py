"""The configured hosts and targets as living objects, each made when it is first needed."""

import contextlib
import os
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from orchestrator.config import LOCAL
from orchestrator.executors.detached import DetachedExecutor
from orchestrator.journal.store import Store
from orchestrator.model.attempt import Ending
from orchestrator.model.diagnosis import Diagnosis
from orchestrator.model.errors import InputError, RefusedError
from orchestrator.model.plan import Problem, TargetPlan
from orchestrator.model.protocols import Builder, Executor, Transport
from orchestrator.model.resources import Capacity
from orchestrator.model.settings import Config, HostSettings, TargetSettings
from orchestrator.transports.host import AgentHost
from orchestrator.transports.process import LocalTransport

from .leases import Lease, OnDemandTransport

if TYPE_CHECKING:
    from orchestrator.diagnosis import Rules

T = TypeVar("T")
REMOTE_WORKDIR = "~/.local/state/orchestrator/work"


class Fleet:
    def __init__(
        self, config: Config, targets: Mapping[str, TargetSettings], store: Store, owner: str
    ) -> None:
        """On-demand hosts are leased in the name of `owner`, which is the run if there is one."""
        self.config = config
        self.targets = targets
        self._store = store
        self._owner = owner
        self._made: dict[tuple[str, ...], Any] = {}
        self._turns: dict[tuple[str, ...], threading.Lock] = {}
        self._hosts: list[AgentHost] = []
        self._releases: Counter[str] = Counter()
        self._ending = False
        self._peers: dict[str, list[str]] = {}  # by target: the hosts that are known to be fit

    def _turn(self, *key: str) -> threading.Lock:
        return self._turns.setdefault(key, threading.Lock())

    def _once(self, key: tuple[str, ...], make: Callable[[], T]) -> T:
        with self._turn(*key):
            if key not in self._made:
                self._made[key] = make()
            made: T = self._made[key]
            return made

    def settings(self, name: str) -> HostSettings:
        if name not in self.config.hosts:
            raise InputError(
                f'The run uses the host "{name}", which the configuration no longer has',
                f"Put [hosts.{name}] back, or name the old configuration with --config.",
            )
        return self.config.hosts[name]

    def host(self, name: str) -> AgentHost:
        return self._once((name, "host"), lambda: self._open(self.settings(name)))

    def local(self) -> AgentHost:
        """This machine as it is, whatever the configuration calls `local`."""
        return self._once(("", "host"), lambda: self._open(HostSettings(LOCAL)))

    def _open(self, settings: HostSettings) -> AgentHost:
        def connect(destination: str | None) -> Transport:
            if destination is None:
                return LocalTransport()
            from orchestrator.transports.ssh import ssh_transport

            return ssh_transport(destination, settings.ssh_config, settings.transport)

        transport: Transport
        if settings.allocate:
            releases = self._releases[settings.name]
            transport = OnDemandTransport(lambda: self._obtain(settings, releases), settings.ssh, connect)
            self._store.private("leases")
        else:
            transport = connect(settings.ssh)
        is_local = not (settings.ssh or settings.allocate)
        host = AgentHost(
            settings.name,
            transport,
            is_local=is_local,
            workdir=settings.workdir or (str(self._store.path / "work") if is_local else REMOTE_WORKDIR),
            setup=settings.setup,
            offline=settings.offline,
            silence=settings.silence,
        )
        self._hosts.append(host)
        return host

    def _obtain(self, settings: HostSettings, releases: int) -> str:
        """A thread that is late must not allocate a machine that nobody will release."""
        with self._turn(settings.name, "lease"):
            if self._ending or releases != self._releases[settings.name]:
                raise RefusedError("it has been released")
            return self._lease(settings.name).obtain(settings, os.path.dirname(self.config.path or ""))

    def _lease(self, name: str) -> Lease:
        return Lease(self._store.path / "leases" / self._owner / name)

    def executor(self, name: str) -> Executor:
        def make() -> Executor:
            settings = self.settings(name)
            if settings.slurm is None:
                return DetachedExecutor(self.host(name), settings)
            from orchestrator.executors.slurm import SlurmExecutor

            return SlurmExecutor(self.host(name), settings, self._store.path)

        return self._once((name, "executor"), make)

    def builder(self, target: str) -> Builder:
        def make() -> Builder:
            settings = self.targets[target]
            if settings.rpm:
                from orchestrator.builders.rpm import RpmBuilder

                return RpmBuilder(settings, self._store.path, self.local)
            from orchestrator.builders.easybuild import EasyBuildBuilder

            return EasyBuildBuilder(settings, self._store.path, self.local)

        return self._once(("", "builder", target), make)

    def capacity(self, name: str) -> Capacity:
        return self._once((name, "capacity"), self.executor(name).capacity)

    def planned_on(self, target: str, name: str) -> None:
        self._peers[target] = [name]

    def admit(self, plan: TargetPlan, name: str) -> list[Problem]:
        return self._once((name, "problems", plan.target), lambda: self._check(plan, name))

    def _check(self, plan: TargetPlan, name: str) -> list[Problem]:
        host, peers = self.host(name), self._peers.setdefault(plan.target, [])
        peer = next((self.host(other) for other in peers if other != name and name not in peers), None)
        problems = self.builder(plan.target).check_host(plan, host, self.executor(name).platform(), peer)
        if not (facts := host.facts()).workdir_writable:
            message = f"the work folder {facts.workdir} on {name} cannot be written"
            problems.append(Problem(None, "permission", True, message, f"Set hosts.{name}.workdir."))
        if not peers and not any(problem.blocking for problem in problems):
            peers.append(name)
        return [replace(problem, target=plan.target) for problem in problems]

    def dormant(self, name: str) -> bool:
        return self.settings(name).allocate is not None and not self._lease(name).held()

    def release(self, name: str) -> None:
        """The next use of the name allocates a new machine, of which nothing is known."""
        self.host(name).close()
        for peers in self._peers.values():
            peers[:] = [other for other in peers if other != name]
        with self._turn(name, "lease"):
            self._releases[name] += 1
            for key in [key for key in list(self._made) if key[0] == name]:
                self._made.pop(key, None)
            self._lease(name).release()

    def stop_allocating(self) -> list[str]:
        """Returns the on-demand hosts that are allocated, or may be about to be."""
        self._ending = True
        on_demand = [name for name, host in self.config.hosts.items() if host.allocate]
        return [name for name in on_demand if self._turn(name, "lease").locked() or not self.dormant(name)]

    def rules(self) -> "Rules":
        from orchestrator.diagnosis import load_rules

        return self._once(
            ("", "rules"), lambda: load_rules([Path(path) for path in self.config.diagnosis_rules])
        )

    def diagnose(self, logs: Sequence[Path], ending: Ending) -> Diagnosis:
        from .endings import explain

        return explain(logs, ending, self.rules())

    def close(self) -> None:
        threads = [threading.Thread(target=host.close, daemon=True) for host in self._hosts]
        with contextlib.suppress(RuntimeError):  # the interpreter is ending
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join(2)
