"""What the engine needs from its caller."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from orchestrator.journal.run import Live
from orchestrator.model.attempt import Ending
from orchestrator.model.diagnosis import Diagnosis
from orchestrator.model.events import Event
from orchestrator.model.plan import Problem, TargetPlan
from orchestrator.model.protocols import Builder, Executor, Host
from orchestrator.model.resources import Capacity
from orchestrator.model.settings import Config
from orchestrator.model.state import RunState


class Site(Protocol):
    config: Config

    def host(self, name: str) -> Host: ...

    def executor(self, name: str) -> Executor: ...

    def builder(self, target: str) -> Builder: ...

    def capacity(self, name: str) -> Capacity: ...

    def admit(self, plan: TargetPlan, name: str) -> list[Problem]:
        """What keeps a host from building for a plan."""

    def dormant(self, name: str) -> bool:
        """Whether it is an on-demand host that is not allocated. Any call to it allocates it."""

    def release(self, name: str) -> None: ...

    def diagnose(self, logs: Sequence[Path], ending: Ending) -> Diagnosis: ...


class Watcher:
    """Called on the engine's thread. This one shows nothing."""

    def began(self, state: RunState) -> None:
        """The run is stored, and nothing has been launched yet."""

    def recorded(self, state: RunState, event: Event) -> None: ...

    def notice(self, text: str) -> None: ...

    def tick(self, state: RunState, live: Live) -> None: ...
