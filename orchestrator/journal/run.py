"""One run's folder.

journal.jsonl   all that has happened         lock/        the one controller
inputs/         frozen recipes, by target     builds/      logs and results, by target, build and attempt
live.json       steps and notes, for show     requests/    orders for the controller, from other shells
"""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from orchestrator.agent import files, processes
from orchestrator.agent.locks import Lock
from orchestrator.model.errors import InputError, UnreachableError
from orchestrator.model.events import FORMAT_VERSION, Event, Planned, RunCreated
from orchestrator.model.plan import Build
from orchestrator.model.state import RunState

from .lines import Lines

JOURNAL = "journal.jsonl"
_EVENTS = msgspec.json.Decoder(Event)


class Live(msgspec.Struct):
    notes: dict[str, str] = {}  # by build key
    hosts: dict[str, str] = {}  # those in trouble


class Order(msgspec.Struct, frozen=True):
    cancel: tuple[str, ...] = ()  # build keys
    cancel_all: bool = False  # also the builds that a plan in the making will add
    dead: tuple[str, ...] = ()  # hosts

    def canceled(self, state: RunState) -> tuple[str, ...]:
        """The keys of the builds that it has yet to stop."""
        keys = state.builds if self.cancel_all else self.cancel
        return tuple(key for key in keys if key in state.builds and not state.builds[key].finished)


class BusyError(UnreachableError):
    """Another controller has the run."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name
        self.journal: Lines[Event] = Lines(path / JOURNAL, _EVENTS)
        self._lock = Lock(str(path / "lock"))
        self._token = ""

    def events(self) -> Iterator[Event]:
        """Those not read yet."""
        for event in self.journal.read():
            if (self.journal.count == 1) != isinstance(event, RunCreated):
                raise self.journal.damage(self.journal.count, "a run starts once, on the first line")
            if isinstance(event, RunCreated) and event.version != FORMAT_VERSION:
                raise InputError(
                    f"Run {self.name} is stored in format {event.version}, and this release reads "
                    f"{FORMAT_VERSION}",
                    "Upgrade orchestrator.",
                )
            yield event

    def create(self, planned: Planned) -> None:
        """A run exists once its journal does, and that appears whole."""
        draft: Lines[Event] = Lines(self.path / f"{JOURNAL}.new", _EVENTS)
        draft.append([RunCreated(planned.at, FORMAT_VERSION, self.name), planned])
        draft.path.rename(self.journal.path)
        files.sync_folder(str(self.path))
        files.sync_folder(str(self.path.parent))

    def ours(self) -> bool:
        """Whether this object has the lock, and nobody has taken it over."""
        return self._lock.held()

    def check_ours(self) -> None:
        if not self.ours():
            raise BusyError(f"Another controller has taken over run {self.name}")

    def append(self, events: Sequence[Event]) -> None:
        self.check_ours()
        self.journal.append(events)

    def controller(self) -> dict[str, Any] | None:
        """Unless it has let go or is proven dead."""
        return self._lock.holder()

    @contextlib.contextmanager
    def locked(self, dead_hosts: Sequence[str] = ()) -> Iterator[None]:
        owner = self._lock.owner()
        dead = [owner["token"]] if owner and owner["host"] in dead_hosts else []
        self._token = files.unique()
        if not self._lock.acquire(dict(processes.identity(), token=self._token), dead):
            raise self._busy(self._lock.owner() or {"host": "another machine", "pid": "unknown", "boot": ""})
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                self._lock.release()

    def _busy(self, owner: dict[str, Any]) -> BusyError:
        fix = f"Follow it with: orchestrator status {self.name} --watch"
        if owner["boot"] != processes.identity()["boot"]:
            fix += f"\nIf that process is gone: orchestrator resume {self.name} --take-over {owner['host']}"
        return BusyError(
            f"Run {self.name} already has a controller: process {owner['pid']} on {owner['host']}", fix
        )

    def inputs(self, target: str) -> Path:
        return self.path / "inputs" / target

    def attempt(self, build: Build, number: int | str) -> str:
        # Text, not a Path: a status makes tens of thousands.
        name = quote(build.name, safe="/+@,=").replace("../", "%2E%2E/")
        return f"{self.path}/builds/{build.target}/{name}/attempt-{number}"

    def live(self) -> Live:
        try:
            return msgspec.json.decode((self.path / "live.json").read_bytes(), type=Live)
        except (OSError, msgspec.DecodeError):
            return Live()

    def show(self, live: Live) -> None:
        self.cache("live.json", live)

    def cache(self, name: str, value: object) -> None:
        """For what may be lost without harm."""
        draft = self.path / f"{name}.{os.getpid()}.new"
        with contextlib.suppress(OSError, UnicodeEncodeError):
            draft.write_bytes(msgspec.json.encode(value))
            draft.rename(self.path / name)

    def send(self, order: Order) -> Path | None:
        """To the present controller alone: the next may have been started to undo it.

        The file that is returned goes once the order has been obeyed.
        """
        if not (controller := self.controller()):
            return None
        path = self.path / "requests" / f"{controller['token']}-{files.unique()}.json"
        files.private_folder(str(path.parent))
        files.replace(str(path), msgspec.json.encode(order))
        return path

    def orders(self) -> Iterator[Order]:
        """Each is removed once the caller has dealt with it."""
        for path in sorted((self.path / "requests").glob(f"{self._token}-*.json")):
            yield msgspec.json.decode(path.read_bytes(), type=Order)
            path.unlink()
