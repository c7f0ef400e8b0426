"""A run as its journal describes it. Only `policy.apply` changes it."""

from typing import Literal

from msgspec import Struct

from .attempt import Attempt, Ending, Retry, Triage
from .diagnosis import Diagnosis
from .plan import Build, Request, TargetPlan
from .resources import Demand

Status = Literal["waiting", "running", "succeeded", "failed", "blocked", "canceled"]
STATUSES: tuple[Status, ...] = ("succeeded", "running", "waiting", "failed", "blocked", "canceled")
HOST_FAULT_LIMIT = 3
SET_ASIDE_SECONDS = 3600


class AttemptState(Struct):
    attempt: Attempt
    started: float
    seen: float | None = None  # when it was first known to run; on a queue, long after `started`
    job: str = ""
    crowded: bool = False  # it shared its host with another attempt
    progress: int = 0  # how many of its target's builds had succeeded when it started
    ended: float | None = None
    ending: Ending | None = None
    diagnosis: Diagnosis | None = None
    triage: Triage | None = None
    retry: Retry | None = None

    @property
    def host_fault(self) -> bool:
        lost = self.ending is not None and self.ending.reason == "lost"
        return lost or (self.diagnosis is not None and self.diagnosis.category in ("disk-full", "gpu"))


class BuildState(Struct):
    build: Build
    demand: Demand
    status: Status = "waiting"
    attempts: list[AttemptState] = []
    budget_from: int = 0  # attempts before this index belong to an earlier order of the user's
    retry: Retry | None = None
    unmet: int = 0  # builds that it needs and that have not succeeded
    fetched: bool = False
    canceling: bool = False
    check_only: bool = False
    note: str = ""  # why it is blocked, is not retried, or succeeded with no attempt

    @property
    def finished(self) -> bool:
        return self.status not in ("waiting", "running")

    @property
    def recent(self) -> list[AttemptState]:
        return self.attempts[self.budget_from :]

    @property
    def rank(self) -> tuple[float, str]:
        """Sorts the longest chain first."""
        return -self.demand.priority, self.build.key


class HostRecord(Struct):
    running: set[str] = set()
    faults: int = 0  # in a row
    last_fault: float = 0

    def set_aside(self, now: float) -> bool:
        return self.faults >= HOST_FAULT_LIMIT and now < self.last_fault + SET_ASIDE_SECONDS


class TargetState(Struct):
    plan: TargetPlan
    hosts: tuple[str, ...]
    ready: list[tuple[float, str]] = []  # ranks, sorted
    unfetched: list[tuple[float, str]] = []
    awaiting: set[str] = set()  # builds that lack something that another build may yet provide
    running: int = 0
    unfinished: int = 0
    succeeded: list[str] = []  # keys, in the order that they succeeded


class RunState(Struct):
    run: str = ""
    created: float = 0
    updated: float = 0
    request: Request = Request((), "")
    targets: dict[str, TargetState] = {}
    builds: dict[str, BuildState] = {}  # each after those that it needs
    dropped: dict[str, BuildState] = {}  # no longer in the plan; one that comes back keeps its attempts
    dependents: dict[str, list[str]] = {}
    hosts: dict[str, HostRecord] = {}
    wants_gpus: bool = False
    ended: bool = False  # its end is in the journal

    @property
    def finished(self) -> bool:
        return not any(target.unfinished for target in self.targets.values())

    @property
    def outcome(self) -> str:
        if not self.finished:
            return "unfinished"
        statuses = {
            build.status
            for build in self.builds.values()
            if not (build.status == "failed" and build.demand.rule.unstable)
        }
        if statuses <= {"succeeded"}:
            return "succeeded"
        return "canceled" if "canceled" in statuses and "failed" not in statuses else "failed"


def exit_status(outcome: str) -> int:
    return {"succeeded": 0, "failed": 1, "canceled": 1}.get(outcome, 3)
