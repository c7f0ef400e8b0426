"""`apply`: the one place where a run's state changes."""

import bisect
from collections.abc import Iterable

from msgspec.structs import replace

from orchestrator.model import events
from orchestrator.model.plan import build_key
from orchestrator.model.state import AttemptState, BuildState, HostRecord, RunState, Status, TargetState

_BUILT_BY_ANOTHER = "someone else built it meanwhile"


def apply(state: RunState, event: events.Event) -> None:
    state.updated = event.at
    match event:
        case events.AttemptStarted():
            _start(state, state.builds[event.key], event)
        case events.AttemptSeen():
            attempt = state.builds[event.key].attempts[-1]
            attempt.seen, attempt.job = event.at, event.job
        case events.AttemptEnded():
            _end(state, state.builds[event.key], event)
        case events.Fetched():
            build = state.builds[event.key]
            _dequeue(state, build)
            build.fetched = True
            _enqueue(state, build)
        case events.Planned():
            _plan(state, event)
        case events.CancelRequested():
            _cancel(state, [state.builds[key] for key in event.keys])
        case events.GaveUp():
            _stop(state, state.builds[event.key], "failed", event.verdict)
        case events.RunCreated():
            state.run, state.created = event.run, event.at
        case events.RunEnded():
            state.ended = True


def satisfies(provides: Iterable[str], lacks: Iterable[str]) -> bool:
    """By name only: the next attempt finds out whether the version fits. Anything may satisfy `(a or b)`."""
    names = {capability.partition(" ")[0] for capability in provides}
    return any(lack.startswith("(") or lack.partition(" ")[0] in names for lack in lacks)


def _enqueue(state: RunState, build: BuildState) -> None:
    target = state.targets[build.build.target]
    if build.status != "waiting":
        return
    if build.retry and build.retry.awaits:
        target.awaiting.add(build.build.key)
    elif not build.fetched:
        bisect.insort(target.unfetched, build.rank)
    elif not build.unmet:
        bisect.insort(target.ready, build.rank)


def _dequeue(state: RunState, build: BuildState) -> None:
    target, rank = state.targets[build.build.target], build.rank
    target.awaiting.discard(build.build.key)
    for queue in (target.ready, target.unfetched):
        place = bisect.bisect_left(queue, rank)
        if queue[place : place + 1] == [rank]:
            del queue[place]


def _start(state: RunState, build: BuildState, event: events.AttemptStarted) -> None:
    _dequeue(state, build)
    target = state.targets[build.build.target]
    host = state.hosts.setdefault(event.attempt.host, HostRecord())
    if len(host.running) == 1:
        state.builds[next(iter(host.running))].attempts[-1].crowded = True
    build.attempts.append(
        AttemptState(event.attempt, event.at, crowded=bool(host.running), progress=len(target.succeeded))
    )
    build.status, build.note = "running", ""
    host.running.add(event.key)
    target.running += 1


def _end(state: RunState, build: BuildState, event: events.AttemptEnded) -> None:
    attempt, target = build.attempts[-1], state.targets[build.build.target]
    attempt.ended = max(attempt.started, event.at - event.ending.ago)
    attempt.ending, attempt.diagnosis = event.ending, event.diagnosis
    attempt.triage, attempt.retry = event.triage, event.retry
    host = state.hosts[attempt.attempt.host]
    host.running.discard(event.key)
    host.faults, host.last_fault = (host.faults + 1, event.at) if attempt.host_fault else (0, 0)
    target.running -= 1
    build.status, build.retry = "waiting", event.retry
    if event.retry and (cause := _failed_need(state, build)):
        _stop(state, build, "blocked", f"needs {cause.build.name}")
    elif event.retry:
        build.note = event.retry.why
        _enqueue(state, build)
    elif event.ending.success:
        _succeed(state, build, event)
    elif build.canceling or event.ending.reason == "canceled":
        _stop(state, build, "canceled", event.ending.message)
    else:
        _stop(state, build, "failed", event.verdict)


def _needs(state: RunState, build: BuildState) -> list[BuildState]:
    """Those that have not succeeded."""
    needs = (state.builds.get(build_key(build.build.target, name)) for name in build.build.needs)
    return [need for need in needs if need and need.status != "succeeded"]


def _failed_need(state: RunState, build: BuildState) -> BuildState | None:
    """A new plan can give a running build a need, which may fail before the attempt ends."""
    return next((need for need in _needs(state, build) if need.finished), None)


def _succeed(state: RunState, build: BuildState, event: events.AttemptEnded) -> None:
    target = state.targets[build.build.target]
    build.status = "succeeded"
    build.note = _BUILT_BY_ANOTHER if event.ending.skipped else ""
    target.unfinished -= 1
    target.succeeded.append(event.key)
    for key in state.dependents.get(event.key, ()):
        dependent = state.builds[key]
        dependent.unmet -= 1
        if not dependent.unmet and dependent.fetched:
            _enqueue(state, dependent)
    for waiting in [state.builds[key] for key in target.awaiting]:
        if waiting.retry and satisfies(event.ending.provides, waiting.retry.awaits):
            target.awaiting.remove(waiting.build.key)
            waiting.retry, waiting.note = replace(waiting.retry, awaits=()), ""
            _enqueue(state, waiting)


def _close(state: RunState, build: BuildState, status: Status, note: str) -> None:
    _dequeue(state, build)
    build.status, build.note = status, note
    state.targets[build.build.target].unfinished -= 1


def _stop(state: RunState, build: BuildState, status: Status, note: str) -> None:
    _close(state, build, status, note)
    _block_dependents(state, build)


def _block_dependents(state: RunState, cause: BuildState) -> None:
    todo = list(state.dependents.get(cause.build.key, ()))
    while todo:
        build = state.builds[key := todo.pop()]
        if build.status == "waiting":
            _close(state, build, "blocked", f"needs {cause.build.name}")
            todo.extend(state.dependents.get(key, ()))


def _cancel(state: RunState, builds: list[BuildState]) -> None:
    waiting = [build for build in builds if build.status == "waiting"]
    for build in builds:
        build.canceling = build.status == "running"
    for build in waiting:
        _close(state, build, "canceled", "")
    for build in waiting:
        _block_dependents(state, build)


def _plan(state: RunState, event: events.Planned) -> None:
    earlier = state.dropped | state.builds
    planned = {build.key: build for plan in event.plans for build in plan.builds}
    installed = {build_key(plan.target, name) for plan in event.plans for name in plan.installed}
    state.request, state.ended = event.request, False
    state.builds, state.dropped = {}, {}
    for key, build in earlier.items():
        if key in planned:
            continue
        if key in installed and build.status not in ("succeeded", "running"):
            build.status, build.note = "succeeded", _BUILT_BY_ANOTHER
        (state.builds if build.status in ("succeeded", "running") else state.dropped)[key] = build
    for key, value in planned.items():
        state.builds[key] = _renewed(BuildState(value, event.demands[key]), earlier.get(key), event.recheck)
    succeeded = {name: target.succeeded for name, target in state.targets.items()}
    state.targets = {
        plan.target: TargetState(plan, event.hosts[plan.target], succeeded=succeeded.get(plan.target, []))
        for plan in event.plans
    }
    state.wants_gpus = any(demand.rule.gpus for demand in event.demands.values())
    for host in state.hosts.values():
        host.faults = 0
    _link(state)
    _block_problems(state)


def _renewed(build: BuildState, old: BuildState | None, recheck: bool) -> BuildState:
    build.fetched = not build.build.downloads
    if old is None:
        return build
    build.attempts = old.attempts
    if old.finished:
        build.budget_from = len(old.attempts)
        ending = old.attempts[-1].ending if old.attempts else None
        build.check_only = recheck and ending is not None and ending.kept
    else:
        # Its budget and its wait survive the restart, unless the user has changed the recipe.
        build.status, build.canceling, build.check_only = old.status, old.canceling, old.check_only
        build.budget_from = old.budget_from
        if old.build.digest == build.build.digest:
            build.retry, build.note = old.retry, old.note
    return build


def _link(state: RunState) -> None:
    state.dependents = {}
    for key, build in state.builds.items():
        if build.status == "succeeded":
            continue
        target = state.targets[build.build.target]
        target.unfinished += 1
        target.running += build.status == "running"
        needs = _needs(state, build)
        build.unmet = len(needs)
        for need in needs:
            state.dependents.setdefault(need.build.key, []).append(key)
        _enqueue(state, build)


def _block_problems(state: RunState) -> None:
    """A plan with blockers is journaled only when the user asked to build around them."""
    for target in state.targets.values():
        for problem in target.plan.problems:
            names = [problem.build] if problem.build else [build.name for build in target.plan.builds]
            for name in names if problem.blocking else ():
                build = state.builds.get(build_key(target.plan.target, name))
                if build and build.status == "waiting":
                    _stop(state, build, "blocked", problem.message)
