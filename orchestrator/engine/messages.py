"""What other threads tell the engine's loop."""

import threading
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
    folder: str  # the run's, on the host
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
RECONNECT_SECONDS = 1  # before a fetch or a collection that lost its connection is tried again


def guarded(post: Post, action: Callable[[], object]) -> None:
    """Whatever breaks a thread stops the loop, which would otherwise wait for it for ever."""
    try:
        action()
    except BaseException as error:
        post(error)


def spawn(post: Post, action: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=guarded, args=(post, action), daemon=True)
    thread.start()
    return thread
