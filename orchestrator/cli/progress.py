"""A run as it goes: one plain line for each event, and below them, on a terminal, the live view."""

import contextlib
import time
from collections import Counter
from typing import TYPE_CHECKING

from orchestrator.engine.ports import Watcher
from orchestrator.journal.run import Live
from orchestrator.model import events
from orchestrator.model.state import BuildState, RunState
from orchestrator.model.units import counted, duration_text, some

from .problems import show_problems
from .terminal import Page, clean

if TYPE_CHECKING:
    from .live import LiveView

_MARGIN = len("00:00:00 succeeded ")
_STYLES = {
    "succeeded": "green",
    "failed": "red",
    "canceled": "magenta",
    "retrying": "yellow",
    "note": "yellow",
}


class Progress(Watcher):
    def __init__(self, page: Page, *, live: bool, must_be_read: bool = False) -> None:
        self.page = page
        self.run: str | None = None
        self._wants_live = live and page.interactive
        self._live: LiveView | None = None
        # A reader who has gone away must not end the run.
        self._tolerant = contextlib.suppress(*[] if must_be_read else [OSError])

    def began(self, state: RunState) -> None:
        self.run = state.run
        plans = [target.plan for target in state.targets.values()]
        problems = tuple(
            problem for plan in plans for problem in plan.problems if not state.finished or problem.blocking
        )
        counts = Counter(build.status for build in state.builds.values())
        hosts = list(dict.fromkeys(host for target in state.targets.values() for host in target.hosts))
        done = f", {counts['succeeded']:,} done" if counts["succeeded"] else ""
        done += f", at most {state.request.jobs:,} at once" if state.request.jobs else ""
        with self._tolerant:
            show_problems(self.page, problems)
            self.page.prose(
                f"Run {state.run}: {counted(len(state.builds), 'build')} on {some(hosts)}{done}", "", "bold"
            )
            self.page.stream.flush()

    def recorded(self, state: RunState, event: events.Event) -> None:
        match event:
            case events.AttemptStarted() if event.attempt.grant.memory:
                grant, number = event.attempt.grant, event.attempt.number
                what = counted(grant.cores - grant.borrowed, "core") + ", and one if idle" * grant.borrowed
                what += f", {counted(grant.gpus, 'GPU')}" * bool(grant.gpus)
                what += f", attempt {number}" * (number > 1)
                self._say("started", f"{label(state, event.key)} on {event.attempt.host} ({what})", event.at)
            case events.AttemptEnded():
                self._ended(state, state.builds[event.key], event)
            case events.Fetched():
                self._say("fetched", f"the sources of {label(state, event.key)}", event.at)
            case events.GaveUp():
                self._say("failed", f"{label(state, event.key)}: {event.verdict}", event.at)

    def _ended(self, state: RunState, build: BuildState, event: events.AttemptEnded) -> None:
        name = label(state, event.key)
        took = f" in {duration_text(event.ending.elapsed)}" if event.ending.elapsed else ""
        if event.diagnosis is None:
            self._say("succeeded", f"{name}: {build.note}" if event.ending.skipped else name + took, event.at)
        elif build.status == "canceled":
            self._say("canceled", f"{name}: {event.diagnosis.summary}", event.at)
        else:
            self._say(
                "failed", f"{name}{took} ({event.diagnosis.category}): {event.diagnosis.summary}", event.at
            )
        if event.retry:
            self._say("retrying", f"{name}: {event.retry.why}", event.at)

    def notice(self, text: str) -> None:
        self._say("note", text, time.time())

    def _say(self, verb: str, text: str, at: float) -> None:
        page = self.page
        clock = page.paint(time.strftime("%H:%M:%S", time.localtime(at)), "dim")
        label = page.paint(f"{verb:<9}", _STYLES.get(verb, ""))
        # On a terminal that has the room, what does not fit goes on below the text, not below the clock.
        margin = _MARGIN if page.width >= 3 * _MARGIN else 2
        lines = page.wrapped(clean(" ".join(text.split())), " " * _MARGIN, " " * margin)
        line = f"{clock} {label} " + "\n".join(lines).lstrip()
        with self._tolerant:
            if self._live:
                self._live.print(line)
            else:
                print(line, file=page.stream, flush=True)

    def tick(self, state: RunState, live: Live) -> None:
        with self._tolerant:
            if self._wants_live and self._live is None and not state.finished:
                from .live import LiveView

                self._live = LiveView(self.page.stream)
            if self._live:
                self._live.update(state, live, lambda key: label(state, key))

    def close(self) -> None:
        if self._live:
            with self._tolerant:
                self._live.close()


def label(state: RunState, key: str) -> str:
    return key if len(state.targets) > 1 else state.builds[key].build.name
