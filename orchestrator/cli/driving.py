"""`submit`, `resume` and `cancel`."""

import contextlib
import os
import signal
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable

from orchestrator.engine.ports import Watcher
from orchestrator.journal.store import Store
from orchestrator.model.errors import InputError
from orchestrator.model.state import RunState, exit_status
from orchestrator.model.units import counted
from orchestrator.model.views import RunView
from orchestrator.workflow import reading, running

from . import planning, terminal
from .problems import show_problems
from .progress import Progress
from .summary import show_commands, show_ending, tally
from .terminal import Page


def submit(given: Namespace) -> int:
    if given.dry_run:
        return planning.dry_run(given)
    request = planning.request_of(given)
    return _drive(given, lambda watcher: running.submit(request, Store(), watcher))


def resume(given: Namespace) -> int:
    store = Store()
    folder = store.run(given.run)
    idle = given.run is None and _view_of(folder.name).state == "succeeded"
    status = _drive(
        given,
        lambda watcher: running.resume(
            folder,
            store,
            watcher,
            config=given.config,
            jobs=given.jobs,
            options=given.options,
            take_over=given.take_over,
            recheck=given.recheck,
            skip_blocked=given.skip_blocked,
            baseline=given.baseline,
        ),
    )
    if idle:
        _point_to_older(store)
    return status


def _point_to_older(store: Store) -> None:
    """A small run in between hides the one that the user meant."""
    for run in reading.summaries(store):
        if run.state in ("unfinished", "failed"):
            terminal.notice(f"The newest run had succeeded already. An older one is {run.state}:")
            terminal.notice(f"orchestrator resume {run.run}")
            return


def cancel(given: Namespace) -> int:
    store, page = Store(), Page(sys.stderr if given.json else sys.stdout)
    try:
        folder = store.run(given.run)
    except InputError as error:
        if given.run and given.run[0].isalpha():
            error.fix = f"To cancel one build: orchestrator cancel --build {given.run}"
        raise
    ended = _view_of(folder.name).state not in ("running", "unfinished")
    with contextlib.closing(Progress(page, live=False)) as progress:
        view, left = running.cancel(folder, store, progress, given.build, given.config)
    if given.json:
        terminal.print_json(view)
    if left:
        page.prose(
            f"Not stopped yet: {', '.join(left)}. The order stands until its host answers.", style="yellow"
        )
        page.prose(f"Try again with: orchestrator cancel {view.run}")
    elif ended:
        page.prose(f"Nothing to cancel: run {view.run} has ended already ({view.state}).")
    else:
        page.prose(f"Run {view.run} is {view.state}: {tally(Counter(each.state for each in view.builds))}")
    return 3 if left else 0


def _drive(given: Namespace, action: Callable[[Watcher], RunView]) -> int:
    page = Page(sys.stderr if given.json else sys.stdout)
    progress = Progress(page, live=not given.detach)
    terminal.announce("Planning and checking...")
    if given.detach:
        ready, told = os.pipe()
        if child := os.fork():
            os.close(told)
            return _await_start(child, ready)
        progress = _Detaching(page, told, given.json)
    try:
        with contextlib.closing(progress):
            view = action(progress)
    except running.BlockedError as blocked:
        return _blocked(given, blocked)
    except KeyboardInterrupt:
        with contextlib.suppress(OSError):
            _interrupted(given, page, progress.run)
        return 130
    with contextlib.suppress(BrokenPipeError):
        show_ending(page, view)
        if given.json:
            terminal.print_json(view)
    return exit_status(view.state)


def _blocked(given: Namespace, blocked: running.BlockedError) -> int:
    page, problems = Page(sys.stderr if given.json else sys.stdout), blocked.plan.problems or ()
    show_problems(page, problems)
    blockers = counted(sum(problem.blocking for problem in problems), "blocker")
    page.prose(
        f"Nothing was started: {blockers}. To build all that is not affected, add --skip-blocked.", "", "bold"
    )
    if given.json:
        terminal.print_json(blocked.plan)
    return blocked.exit_status


def _interrupted(given: Namespace, page: Page, run: str | None) -> None:
    if run is None:
        page.line("\nInterrupted before anything was started.")
        return
    page.line("\nInterrupted. Builds that are running keep running.", "bold")
    show_commands(page, [("To go on:", f"resume {run}"), ("To stop them:", f"cancel {run}")])
    if given.json:
        terminal.print_json(_view_of(run))


def _view_of(run: str) -> RunView:
    """Through a folder object of its own, since each reads its journal only once."""
    return reading.run_view(reading.ledger_of(Store().run(run)))


def _await_start(child: int, ready: int) -> int:
    """The child plans on this terminal, and says when it has left it. If it ends first, so do we."""
    try:
        if os.read(ready, 1):
            return 0
    except KeyboardInterrupt:
        os.kill(child, signal.SIGINT)
    return abs(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


class _Detaching(Progress):
    def __init__(self, page: Page, told: int, json: bool) -> None:
        super().__init__(page, live=False)
        self._told = told
        self._json = json

    def began(self, state: RunState) -> None:
        super().began(state)
        if state.finished:  # nothing is left to go on with, so the user gets the ending at once
            return
        self.page.line(f"It runs in the background as process {os.getpid()}.")
        show_commands(
            self.page,
            [("To follow it:", f"status {state.run} --watch"), ("To stop it:", f"cancel {state.run}")],
        )
        if self._json:
            terminal.print_json(_view_of(state.run))
        sys.stdout.flush()
        sys.stderr.flush()
        os.setsid()
        with open(os.devnull) as nothing, (Store().run(state.run).path / "controller.log").open("a") as log:
            for number, file in enumerate((nothing, log, log)):
                os.dup2(file.fileno(), number)
        self.page.plain()
        os.write(self._told, b".")
        os.close(self._told)
