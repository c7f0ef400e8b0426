"""The Python interface. It returns what `--json` prints, as typed values, and prints nothing."""

import os
from collections.abc import Sequence

from orchestrator.engine.ports import Watcher
from orchestrator.journal.store import Store
from orchestrator.model.errors import InputError, OrchestratorError, UnreachableError
from orchestrator.model.views import PlanView, RunSummary, RunView
from orchestrator.workflow import planning, reading, requests, running
from orchestrator.workflow.running import BlockedError

__all__ = [
    "BlockedError",
    "InputError",
    "OrchestratorError",
    "PlanView",
    "RunSummary",
    "RunView",
    "UnreachableError",
    "cancel",
    "plan",
    "resume",
    "runs",
    "status",
    "submit",
]

Name = str | os.PathLike[str]


def plan(
    *recipes: Name,
    check: bool = False,
    targets: Sequence[str] = (),
    options: Sequence[str] = (),
    rebuild: Sequence[str] = (),
    rpm_with: Sequence[str] = (),
    rpm_without: Sequence[str] = (),
    config: Name | None = None,
) -> PlanView:
    """`check` makes it a dry run, with problems and commands. `options` are EasyBuild's own."""
    request = requests.request(recipes, targets, options, rebuild, rpm_with, rpm_without, config)
    return planning.plan(request, Store(), Watcher().notice, check=check)


def submit(
    *recipes: Name,
    targets: Sequence[str] = (),
    options: Sequence[str] = (),
    rebuild: Sequence[str] = (),
    rpm_with: Sequence[str] = (),
    rpm_without: Sequence[str] = (),
    config: Name | None = None,
    jobs: int | None = None,
    skip_blocked: bool = False,
) -> RunView:
    """Returns when the run ends, however it ends. Raises BlockedError if preflight stops it."""
    request = requests.request(
        recipes, targets, options, rebuild, rpm_with, rpm_without, config, jobs, skip_blocked
    )
    return running.submit(request, Store(), Watcher())


def resume(
    run: str | None = None,
    *,
    options: Sequence[str] = (),
    jobs: int | None = None,
    recheck: bool = False,
    skip_blocked: bool = False,
) -> RunView:
    """`options` add to the run's EasyBuild options. Raises BlockedError if preflight stops it."""
    store = Store()
    return running.resume(
        store.run(run),
        store,
        Watcher(),
        options=requests.words(options),
        jobs=requests.job_limit(jobs),
        recheck=recheck,
        skip_blocked=skip_blocked,
    )


def cancel(run: str | None = None, *, build: str | None = None) -> RunView:
    store = Store()
    return running.cancel(store.run(run), store, Watcher(), build, None)[0]


def status(run: str | None = None) -> RunView:
    return reading.run_view(reading.ledger_of(Store().run(run)))


def runs() -> list[RunSummary]:
    return reading.summaries(Store())
