"""One try at a build: how it was started, how it ended and what follows."""

from typing import Literal

from msgspec import Struct

from .diagnosis import Diagnosis
from .resources import Grant

Triage = Literal["FAILED", "FLAKY", "BROKEN_TRUNK", "UNSTABLE"]

# Why an attempt ended, where that is known from outside its log.
Reason = Literal[
    "",
    "canceled",
    "timeout",
    "out-of-memory",
    "disk-full",
    "lost",  # its host or its supervisor went away
    "rejected",  # it could not be started as asked
    "unverified",  # the command exited 0, and the result does not work
]


class Attempt(Struct, frozen=True, omit_defaults=True):
    number: int
    token: str
    host: str
    grant: Grant
    digest: str
    check_only: bool = False
    # Attempts whose locks may be taken: the user or Slurm said they are dead.
    dead_owners: tuple[str, ...] = ()
    folder: str = ""  # the run's folder on the host, which a later configuration may put elsewhere


class Ending(Struct, frozen=True, omit_defaults=True):
    success: bool = False
    exit_code: int | None = None
    reason: Reason = ""
    message: str = ""
    node: str = ""
    elapsed: float = 0
    cpu: float = 0
    peak_memory: int = 0
    ago: float = 0  # how long it had been over when we saw it
    skipped: bool = False  # someone else had built it meanwhile
    kept: bool = False  # a failed attempt left its installation in place
    lacks: tuple[str, ...] = ()  # requirements that another build of the run may yet provide
    provides: tuple[str, ...] = ()


class Retry(Struct, frozen=True, omit_defaults=True):
    """What the next attempts do differently. Each retry carries over the changes of the last."""

    why: str
    not_before: float = 0
    cores: int | None = None
    memory: int | None = None
    timeout: float | None = None
    time_limit: float | None = None
    avoid_hosts: tuple[str, ...] = ()
    avoid_nodes: tuple[str, ...] = ()
    awaits: tuple[str, ...] = ()


class Record(Struct, frozen=True, omit_defaults=True):
    """A finished attempt, as history keeps it."""

    run: str
    target: str
    name: str
    software: str
    digest: str
    host: str
    ended: float
    success: bool
    cores: int
    memory: int
    elapsed: float
    cpu: float
    peak_memory: int
    partial: bool = False  # it did less than a whole build, so its time says nothing
    diagnosis: Diagnosis | None = None
