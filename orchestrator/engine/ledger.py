"""A run's state, kept in step with its journal."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from orchestrator.journal.run import RunFolder
from orchestrator.model.attempt import Attempt
from orchestrator.model.events import Event
from orchestrator.model.protocols import Work
from orchestrator.model.state import BuildState, RunState
from orchestrator.policy.transitions import apply


class Ledger:
    """Readers call `catch_up`. Only the holder of the run's lock calls `record`."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.state = RunState()

    def news(self) -> Iterator[Event]:
        """Each unread event, once it has been applied."""
        journal = self.folder.journal
        for event in self.folder.events():
            try:
                apply(self.state, event)
            except (KeyError, IndexError) as error:
                raise journal.damage(
                    journal.count, f"it does not follow from the lines before ({error})"
                ) from None
            yield event
        if journal.count < 2:
            raise journal.damage(journal.count + 1, "the plan is missing")

    def catch_up(self) -> RunState:
        for _ in self.news():
            pass
        return self.state

    def record(self, *events: Event) -> None:
        self.folder.append(events)
        for event in events:
            apply(self.state, event)

    def work(self, build: BuildState, attempt: Attempt) -> Work:
        target = build.build.target
        return Work(
            run=self.state.run,
            plan=self.state.targets[target].plan,
            build=replace(build.build, digest=attempt.digest),
            attempt=attempt,
            inputs=self.folder.inputs(target),
            directory=Path(self.folder.attempt(build.build, attempt.number)),
            host_folder=attempt.folder,
        )
