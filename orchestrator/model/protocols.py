"""The three choices that meet in the engine: what is built, how it is started, and where."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct

from .attempt import Attempt, Ending
from .plan import Build, Problem, Request, TargetPlan
from .resources import Capacity, Grant, HostFacts, Platform


class Stream(Protocol):
    """The standard input and output of a `bash -s` on some host."""

    def read(self, size: int) -> bytes:
        """At least one byte, or none once the stream has ended."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None:
        """Safe from any thread; unblocks the reader and the writer."""

    def failure(self) -> Exception:
        """Why the stream ended before the agent greeted us."""


class Transport(Protocol):
    def open(self) -> Stream: ...

    def login_renewed(self) -> bool:
        """Whether a refused login would work now, found out without trying one."""


class Host(Protocol):
    """The agent on one host. Safe to share between threads."""

    name: str
    is_local: bool
    offline: bool  # it cannot download

    def call(self, function: str, /, *, deadline: float = ..., **arguments: Any) -> Any:
        """Run `module.function` of the agent package. It may be repeated after a lost connection.

        An argument named `data` and the result may be bytes; all else is JSON.
        Raises UnreachableError, HostError, or InputError for the agent's `Refusal`.
        """

    def notify(self, function: str) -> None:
        """A call that neither connects nor waits."""

    def facts(self) -> HostFacts: ...

    def shell_prelude(self) -> str:
        """Bash lines that apply the host's set-up and leave a Python 3 in `$python`."""

    def upload(self, source: Path, destination: str) -> None:
        """Copy a file or a folder, which appears there whole or not at all."""

    def download(self, source: str, destination: Path) -> int:
        """Append what the host's file has beyond the local one's size, and return how much that was."""


class Work(Struct, frozen=True):
    """One attempt, with the places that belong to it."""

    run: str
    plan: TargetPlan
    build: Build
    attempt: Attempt
    inputs: Path  # here: the run's frozen inputs for this target
    directory: Path  # here: the attempt's logs and results
    host_folder: str  # on the host: shared by the run's attempts, removed when the run ends

    @property
    def host_directory(self) -> str:
        return f"{self.host_folder}/{self.attempt.token}"


class Job(Struct, frozen=True):
    """What the supervisor runs: the agent module `task`, with `spec` as its input."""

    task: str
    command: tuple[str, ...]  # the main command, for people
    spec: dict[str, Any]


class Earlier(Struct, frozen=True):
    """What planning again must know about the run so far."""

    plan: TargetPlan
    inputs: Path
    succeeded: frozenset[str]
    running: frozenset[str]


class Builder(Protocol):
    """Knows one kind of recipe, for one target."""

    def plan(
        self, request: Request, host: Host, launcher: Sequence[str], *, check: bool, earlier: Earlier | None
    ) -> TargetPlan:
        """Resolve on `host`, through the command prefix `launcher`. `check` adds the preflight problems."""

    def survey(self, host: Host) -> tuple[dict[str, str], list[Problem]]:
        """The build tools that `host` has, with their versions, and what it lacks."""

    def check_host(
        self, plan: TargetPlan, host: Host, platform: Platform, peer: Host | None
    ) -> list[Problem]:
        """Why `host` cannot build for this plan. `peer` is a host that can."""

    def freeze(self, plan: TargetPlan, host: Host, inputs: Path) -> None:
        """Copy the inputs of a checked plan into the run. Those of earlier plans stay."""

    def fetch(self, work: Work, host: Host) -> bool:
        """Get the build's `downloads`. On failure the live log in `work.directory` says why."""

    def job(self, work: Work) -> Job:
        """No I/O: the dry run shows the command too."""

    def ship(self, work: Work, host: Host) -> None:
        """Put on the host what the job reads. Repeatable."""

    def step(self, text: str) -> str:
        """The last step that this piece of a live log begins, or nothing."""

    def accept(self, work: Work, ending: Ending) -> Ending:
        """Look at the collected results of any attempt, and publish those of a good one. Repeatable."""

    def logs(self, directory: Path) -> list[Path]:
        """The files to diagnose a failed attempt from."""


class Observation(Struct, frozen=True):
    # absent: no directory. staged: nobody has claimed it, and nobody is about to. queued: somebody is.
    state: Literal["absent", "staged", "queued", "running", "ended"]
    log_size: int = 0
    active: float = 0  # changes whenever the build writes output other than the live log
    note: str = ""
    job: str = ""
    held: bool = False  # its node is silent, and only the user can say that it is dead
    ending: Ending | None = None


class Executor(Protocol):
    """Starts and watches attempts on one host. Every verb is safe to repeat."""

    def capacity(self) -> Capacity: ...

    def platform(self) -> Platform:
        """That of the machines where builds run."""

    def launcher(self) -> list[str]:
        """A command prefix that runs a short program on such a machine."""

    def check(self, grants: Mapping[str, Grant]) -> dict[str, str]:
        """Why a grant would be refused, by the same keys."""

    def describe(self, grant: Grant) -> list[str]:
        """The scheduler's command for this grant, if there is a scheduler."""

    def launch(self, work: Work, job: Job) -> None:
        """Raises InputError when the request itself is refused."""

    def observe(self, works: Sequence[Work], wait: float) -> dict[str, Observation]:
        """By token. Returns when something changes, at `interrupt`, or after `wait` seconds."""

    def interrupt(self) -> None: ...

    def cancel(self, work: Work) -> None: ...

    def finish(self, work: Work) -> None:
        """The attempt is collected and recorded, and all that its end set free here is launched.

        Leave nothing of it on the host.
        """
