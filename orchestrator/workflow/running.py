"""`submit`, `resume` and `cancel`: the commands that may drive a run."""

import contextlib
import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from orchestrator import config as configuration
from orchestrator.agent import files
from orchestrator.engine.ledger import Ledger
from orchestrator.engine.loop import Engine
from orchestrator.engine.ports import Watcher
from orchestrator.journal.run import BusyError, Order, RunFolder
from orchestrator.journal.store import History, Store
from orchestrator.model.errors import InputError, nearest
from orchestrator.model.events import Planned
from orchestrator.model.plan import Request
from orchestrator.model.protocols import Earlier
from orchestrator.model.settings import Config
from orchestrator.model.state import RunState
from orchestrator.model.units import some
from orchestrator.model.views import PlanView, RunView

from . import leases, outbox
from .fleet import Fleet
from .planning import history_for, opened, plan_view
from .preparing import Prepared, prepare
from .reading import builds_named, ledger_of, run_view
from .requests import chosen_targets, named_targets

CANCEL_SECONDS = 120


class BlockedError(InputError):
    """Preflight found a blocker, and nothing was started. `plan.problems` has them all."""

    exit_status = 1

    def __init__(self, plan: PlanView) -> None:
        found = [
            f"{each.build or each.target}: {each.message}" for each in plan.problems or () if each.blocking
        ]
        super().__init__(f"Preflight stopped it: {some(found)}", "Fix that, or skip the blocked builds.")
        self.plan = plan


def submit(request: Request, store: Store, watcher: Watcher) -> RunView:
    config = configuration.load(request.config)
    targets = chosen_targets(request, config)
    baseline = request.baseline and store.run(request.baseline).name
    request = replace(request, targets=tuple(targets), config=config.path, baseline=baseline)
    leases.release_abandoned(store, watcher.notice)
    ledger = Ledger(folder := store.new_run())
    try:
        with folder.locked(), _opened(Fleet(config, targets, store, folder.name), ledger, watcher) as fleet:
            prepared = prepare(request, fleet, check=True)
            history = history_for(prepared, store, folder.name)
            folder.create(_accepted(request, prepared, fleet, history, ledger))
            watcher.began(ledger.catch_up())
            _drive(ledger, fleet, history, watcher, Order())
    finally:
        if not folder.journal.path.exists():
            files.remove(str(folder.path))
    return run_view(ledger)


def resume(
    folder: RunFolder,
    store: Store,
    watcher: Watcher,
    *,
    config: str | None = None,
    jobs: int | None = None,
    options: Sequence[str] = (),
    take_over: Sequence[str] = (),
    recheck: bool = False,
    skip_blocked: bool = False,
    baseline: str | None = None,
) -> RunView:
    ledger = ledger_of(folder)
    folder, state = ledger.folder, ledger.state
    settings = _config_of(state, config)
    order = Order(dead=_dead_hosts(take_over, settings, folder))
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(folder.locked(take_over))
        except BusyError as busy:
            if order.dead and folder.send(order):
                raise BusyError(f"{busy}. It has been told to give up {some(order.dead)}", busy.fix) from None
            raise
        ledger.catch_up()
        leases.release_abandoned(store, watcher.notice)
        fleet = stack.enter_context(_opened(_fleet_of(state, settings, store), ledger, watcher))
        request = replace(
            state.request,
            config=settings.path,
            jobs=jobs or state.request.jobs,
            options=(*state.request.options, *options),
            skip_blocked=skip_blocked or state.request.skip_blocked,
            baseline=store.run(baseline).name if baseline else state.request.baseline,
        )
        prepared: list[Prepared] = []
        if any(build.status != "succeeded" for build in state.builds.values()):
            prepared = prepare(request, fleet, check=True, earlier=_earlier(ledger))
            for line in _changes(state, prepared):
                watcher.notice(line)
        history = history_for(prepared, store, folder.name, [each.build for each in state.builds.values()])
        if prepared:
            ledger.record(replace(_accepted(request, prepared, fleet, history, ledger), recheck=recheck))
        watcher.began(state)
        _drive(ledger, fleet, history, watcher, order)
    return run_view(ledger)


def cancel(
    folder: RunFolder, store: Store, watcher: Watcher, word: str | None, config: str | None
) -> tuple[RunView, list[str]]:
    """Waits for the builds to end. Also returns the names of those whose hosts could not be reached."""
    ledger = ledger_of(folder)
    folder, state = ledger.folder, ledger.state
    keys = tuple(build.build.key for build in builds_named(state, word)) if word else ()
    order = Order(cancel=keys, cancel_all=not word)
    deadline = time.monotonic() + CANCEL_SECONDS
    while time.monotonic() < deadline and not _canceled_by_controller(ledger, order, watcher, deadline):
        if not order.canceled(ledger.catch_up()):
            break
        with contextlib.suppress(BusyError), folder.locked():
            ledger.catch_up()
            history = history_for([], store, folder.name, [each.build for each in state.builds.values()])
            with _opened(_fleet_of(state, _config_of(state, config), store), ledger, watcher) as fleet:
                _drive(ledger, fleet, history, watcher, order)
            break
    leases.release_abandoned(store, watcher.notice)
    return run_view(ledger), [state.builds[key].build.name for key in order.canceled(state)]


def _canceled_by_controller(ledger: Ledger, order: Order, watcher: Watcher, deadline: float) -> bool:
    """False when the run has no controller, or that one has gone."""
    controller, sent = ledger.folder.controller(), ledger.folder.send(order)
    while sent and ledger.folder.controller() == controller and time.monotonic() < deadline:
        time.sleep(0.05)
        obeyed = not sent.exists()
        for event in ledger.news():
            watcher.recorded(ledger.state, event)
        # Once the run has finished, its controller still has the end to record and hosts to release.
        if obeyed and not order.canceled(ledger.state) and not ledger.state.finished:
            return True
    return False


def _config_of(state: RunState, given: str | None) -> Config:
    """The run's own file as it is now, wherever the user stands. A run with none takes a new one's rules."""
    if given or (state.request.config and files.existing([state.request.config])):
        return configuration.load(given or state.request.config)
    return configuration.load()


def _fleet_of(state: RunState, config: Config, store: Store) -> Fleet:
    rpm = any(target.plan.isolated for target in state.targets.values())
    fleet = Fleet(config, named_targets(list(state.targets), config, rpm=rpm), store, state.run)
    for name, host in state.hosts.items():
        if host.running:
            fleet.settings(name)  # refuses a host that the configuration has lost
    return fleet


def _dead_hosts(names: Sequence[str], config: Config, folder: RunFolder) -> tuple[str, ...]:
    controller = (folder.controller() or {}).get("host")
    for name in names:
        if name not in config.hosts and name != controller:
            fix = nearest(name, config.hosts) or f"The hosts are: {some(list(config.hosts), 20)}."
            raise InputError(f'There is no host "{name}"', fix)
    return tuple(name for name in names if name in config.hosts)


def _opened(fleet: Fleet, ledger: Ledger, watcher: Watcher) -> contextlib.AbstractContextManager[Fleet]:
    def busy(name: str) -> bool:
        """After a take-over the machines are the new controller's."""
        record = ledger.state.hosts.get(name)
        return bool(record and record.running) or not ledger.folder.ours()

    return opened(fleet, watcher.notice, busy)


def _earlier(ledger: Ledger) -> dict[str, Earlier]:
    def names(target: str, status: str) -> frozenset[str]:
        builds = ledger.state.builds.values()
        return frozenset(
            each.build.name for each in builds if (each.build.target, each.status) == (target, status)
        )

    return {
        name: Earlier(
            target.plan, ledger.folder.inputs(name), names(name, "succeeded"), names(name, "running")
        )
        for name, target in ledger.state.targets.items()
    }


def _changes(state: RunState, prepared: Sequence[Prepared]) -> Iterator[str]:
    for each in prepared:
        if not each.host:
            yield f"no host of {each.plan.target} answers, so its plan stays as it was"
        for build in each.plan.builds:
            if (old := state.builds.get(build.key)) is None:
                yield f"{build.name} is new in the plan"
            elif old.build.digest != build.digest:
                before, now = old.build.inputs, build.inputs
                names = [name for name in now | before if before.get(name) != now.get(name)]
                yield f"{build.name} has changed: {some(names) or 'its options or dependencies'}"


def _accepted(
    request: Request, prepared: Sequence[Prepared], fleet: Fleet, history: History, ledger: Ledger
) -> Planned:
    """The plan to record, with its inputs frozen. Raises BlockedError."""
    from . import scheduling

    if fleet.config.diagnosis_rules:
        fleet.rules()  # a mistake in them must not wait for the first failure
    planned = scheduling.schedule(request, prepared, fleet, history)
    # What is running has got past its checks, and holds locks and disk space of its own.
    running = {
        (each.build.target, each.build.name)
        for each in ledger.state.builds.values()
        if each.status == "running"
    }
    plans = [
        replace(
            plan, problems=tuple(each for each in plan.problems if (plan.target, each.build) not in running)
        )
        for plan in planned.plans
    ]
    if not request.skip_blocked and any(problem.blocking for plan in plans for problem in plan.problems):
        raise BlockedError(plan_view(plans, history, checked=True))
    for each in prepared:
        if each.host and each.plan.builds:
            target = each.plan.target
            fleet.builder(target).freeze(each.plan, fleet.host(each.host), ledger.folder.inputs(target))
    return replace(planned, plans=tuple(plans))


def _drive(ledger: Ledger, fleet: Fleet, history: History, watcher: Watcher, order: Order) -> None:
    with outbox.delivering(ledger.folder, fleet.config, watcher.notice):
        Engine(ledger, fleet, history, watcher).run(order)
