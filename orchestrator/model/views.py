"""The JSON documents of the command line, which the Python API and the reports use too."""

from datetime import datetime

from msgspec import Struct

from .attempt import Triage
from .diagnosis import Diagnosis
from .plan import Problem
from .resources import Gpu
from .state import Status


class AttemptView(Struct, frozen=True):
    number: int
    host: str
    started: datetime
    ended: datetime | None
    exit_code: int | None
    success: bool
    directory: str
    log: str  # the live log; it has `.gz` added once the attempt is over
    diagnosis: Diagnosis | None
    triage: Triage | None
    retry: str | None  # what was changed for the next attempt
    cores: int
    memory: int
    gpus: int
    job: str | None  # Slurm's
    node: str | None
    elapsed: float | None  # without time in a queue
    cpu: float | None
    peak_memory: int | None
    kept: bool = False  # it failed only its sanity check, and its installation is still there


class BuildView(Struct, frozen=True):
    name: str
    target: str
    state: Status
    needs: tuple[str, ...]
    triage: Triage | None
    note: str  # its step, or why it waits, is held, is blocked or is not retried
    attempts: tuple[AttemptView, ...]
    recipe: str = ""


class RunView(Struct, frozen=True):
    run: str
    state: str  # running, unfinished, succeeded, failed or canceled
    started: datetime
    updated: datetime
    recipes: tuple[str, ...]
    builds: tuple[BuildView, ...]  # each after those that it needs
    hosts: dict[str, str]  # those in trouble, and why


class RunSummary(Struct, frozen=True):
    run: str
    state: str
    started: datetime
    recipes: tuple[str, ...]
    counts: dict[Status, int]


class PlannedBuild(Struct, frozen=True):
    name: str
    target: str
    recipe: str
    needs: tuple[str, ...]
    uses: tuple[str, ...]  # installed already
    requested: bool
    rebuild: bool
    critical: bool  # on its target's critical path


class Preview(Struct, frozen=True):
    """How a build would be started."""

    build: str
    target: str
    host: str
    cores: int
    memory: int
    gpus: int
    command: tuple[str, ...]
    scheduler: tuple[str, ...]
    downloads: tuple[str, ...]


class PlanView(Struct, frozen=True, omit_defaults=True):
    builds: tuple[PlannedBuild, ...]  # each after those that it needs
    installed: tuple[str, ...]
    critical_path: tuple[str, ...]  # the longest of any target
    changed: tuple[str, ...]
    affected: dict[str, tuple[str, ...]]
    notes: tuple[str, ...]
    why: tuple[str, ...] | None = None
    problems: tuple[Problem, ...] | None = None
    commands: tuple[Preview, ...] | None = None
    estimated_seconds: float | None = None


class HostView(Struct, frozen=True):
    name: str
    reachable: bool | None  # None for an on-demand host, which is not allocated just to be looked at
    hostname: str = ""
    os: str = ""
    arch: str = ""
    cpu: str = ""
    cores: int = 0
    memory: int = 0
    free_disk: int = 0  # in its work folder
    python: str = ""
    gpus: tuple[Gpu, ...] = ()
    tools: dict[str, str] = {}  # versions
    problems: tuple[Problem, ...] = ()
