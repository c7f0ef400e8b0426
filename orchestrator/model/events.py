"""The journal's lines. Stored runs hold these, so a change here needs a new format version."""

from msgspec import Struct

from .attempt import Attempt, Ending, Retry, Triage
from .diagnosis import Diagnosis
from .plan import Request, TargetPlan
from .resources import Demand

FORMAT_VERSION = 1


class _Event(Struct, frozen=True, tag=True, tag_field="event", omit_defaults=True):
    at: float


class RunCreated(_Event, frozen=True):
    version: int
    run: str


class Planned(_Event, frozen=True):
    """Starts each `submit` and `resume`: failed and canceled builds wait again."""

    request: Request
    plans: tuple[TargetPlan, ...]
    demands: dict[str, Demand]
    hosts: dict[str, tuple[str, ...]]  # by target
    recheck: bool = False


class Fetched(_Event, frozen=True):
    key: str


class AttemptStarted(_Event, frozen=True):
    """The intent, synced before anything runs."""

    key: str
    attempt: Attempt


class AttemptSeen(_Event, frozen=True):
    """Its supervisor holds the claim: from now on the attempt must never be launched again."""

    key: str
    job: str = ""


class AttemptEnded(_Event, frozen=True):
    key: str
    ending: Ending
    diagnosis: Diagnosis | None = None
    triage: Triage | None = None
    retry: Retry | None = None
    verdict: str = ""  # why there is no retry


class CancelRequested(_Event, frozen=True):
    keys: tuple[str, ...]


class GaveUp(_Event, frozen=True):
    """A build that was waiting to retry has nothing left to wait for."""

    key: str
    verdict: str


class RunEnded(_Event, frozen=True):
    state: str


Event = (
    RunCreated
    | Planned
    | Fetched
    | AttemptStarted
    | AttemptSeen
    | AttemptEnded
    | CancelRequested
    | GaveUp
    | RunEnded
)
