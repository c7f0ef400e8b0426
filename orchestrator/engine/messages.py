"""What other threads tell the engine's loop."""

from collections.abc import Callable

from msgspec import Struct

from orchestrator.model.attempt import Ending
from orchestrator.model.diagnosis import Diagnosis
from orchestrator.model.errors import OrchestratorError
from orchestrator.model.plan import Problem
from orchestrator.model.protocols import Work
from orchestrator.model.resources import Capacity


class HostUp(Struct):
    host: str
    capacity: Capacity
    blockers: dict[str, Problem]  # by target


class HostDown(Struct):
    host: str
    error: OrchestratorError


class Seen(Struct):
    work: Work
    job: str


class Progress(Struct):
    work: Work
    note: str
    held: bool
    output_at: float | None  # when it last wrote anything; None while it is only waiting


class Ended(Struct):
    work: Work
    ending: Ending
    diagnosis: Diagnosis | None


class FetchEnded(Struct):
    work: Work
    diagnosis: Diagnosis | None
    unreachable: bool = False


class Released(Struct):
    host: str
    trouble: str


Message = HostUp | HostDown | Seen | Progress | Ended | FetchEnded | Released | BaseException
Post = Callable[[Message], None]
