"""Plans each target on one of its hosts, and checks the plan against all of them."""

import importlib
import time
from collections.abc import Mapping
from concurrent import futures
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.model.errors import HostError, InputError, OrchestratorError, UnreachableError
from orchestrator.model.plan import Problem, Request, TargetPlan
from orchestrator.model.protocols import Earlier
from orchestrator.model.resources import Capacity

from . import threads
from .fleet import Fleet

STRAGGLER_SECONDS = 8  # once one host has answered; the engine takes up later ones


class Prepared(NamedTuple):
    plan: TargetPlan
    host: str  # where it was planned; empty for an earlier plan that could not be renewed
    capacities: dict[str, Capacity]  # of the hosts that answered


def prepare(
    request: Request, fleet: Fleet, *, check: bool, earlier: Mapping[str, Earlier] | None = None
) -> list[Prepared]:
    def one(target: str) -> Prepared:
        before = (earlier or {}).get(target)
        try:
            return _prepare(target, request, fleet, check, before)
        except UnreachableError:
            if before is None:
                raise
            return Prepared(_rest_of(before), "", {})

    planning = threads.each(fleet.targets, one)
    importlib.import_module("orchestrator.planning")  # networkx loads while the hosts work
    return [future.result() for future in planning.values()]


def _rest_of(earlier: Earlier) -> TargetPlan:
    """As planning again would leave it: whatever a plan lists is built."""
    plan, done = earlier.plan, earlier.succeeded
    builds = tuple(
        replace(
            build,
            needs=tuple(name for name in build.needs if name not in done),
            uses=(*build.uses, *(name for name in build.needs if name in done)),
        )
        for build in plan.builds
        if build.name not in done
    )
    installed = (*plan.installed, *(build.name for build in plan.builds if build.name in done))
    blockers = tuple(problem for problem in plan.problems if problem.blocking)
    return replace(plan, builds=builds, installed=installed, problems=blockers)


def _prepare(target: str, request: Request, fleet: Fleet, check: bool, earlier: Earlier | None) -> Prepared:
    names = fleet.targets[target].hosts
    awake = [name for name in names if not fleet.dormant(name)]
    spares = [name for name in names if name not in awake]
    while True:
        name = _first_to_answer(awake or list(names[:1]), spares, fleet)
        try:
            return _prepare_on(name, target, request, fleet, check, earlier)
        except (HostError, UnreachableError) as error:
            # One host with a full disk must not stop a pool.
            if name not in awake or len(awake) == 1:
                fix = error.fix or "See: orchestrator hosts"
                kind = HostError if isinstance(error, HostError) else UnreachableError
                raise kind(f"Cannot plan on {name}: {error.message}", fix) from None
            awake.remove(name)


def _prepare_on(
    name: str, target: str, request: Request, fleet: Fleet, check: bool, earlier: Earlier | None
) -> Prepared:
    sized = threads.each([name], fleet.capacity) if check else {}
    plan = fleet.builder(target).plan(
        request, fleet.host(name), fleet.executor(name).launcher(), check=check, earlier=earlier
    )
    plan = _ordered(plan)
    if not check:
        return Prepared(plan, name, {})
    fleet.planned_on(target, name)
    capacities, problems = {name: sized[name].result()}, list(plan.problems)
    if plan.builds:
        problems += _survey(plan, name, fleet, capacities)
    found = tuple(dict.fromkeys(replace(problem, target=target) for problem in problems))
    return Prepared(replace(plan, problems=found), name, capacities)


def _first_to_answer(names: list[str], spares: list[str], fleet: Fleet) -> str:
    """The first in the user's order, unless it keeps the others waiting."""
    calls = threads.each(names, lambda name: fleet.host(name).facts())
    for done in futures.as_completed(calls.values()):
        if not done.exception():
            break
    deadline = time.monotonic() + STRAGGLER_SECONDS / 4
    for name, call in calls.items():
        if futures.wait([call], max(0, deadline - time.monotonic())).done and not call.exception():
            return name
    if spares := [name for name in spares if name not in names]:
        return _first_to_answer(spares[:1], spares[1:], fleet)
    errors = {name: _known(call.exception()) for name, call in calls.items()}
    kind = InputError if all(isinstance(error, InputError) for error in errors.values()) else UnreachableError
    raise kind(
        "\n".join(f"Cannot use {name}: {error.message}" for name, error in errors.items()),
        "\n".join(dict.fromkeys(error.fix for error in errors.values() if error.fix))
        or "See: orchestrator hosts",
    )


def _known(error: BaseException | None) -> OrchestratorError:
    if not isinstance(error, OrchestratorError):
        raise error or AssertionError
    return error


def _ordered(plan: TargetPlan) -> TargetPlan:
    from orchestrator import planning

    builds = {build.name: build for build in plan.builds}
    try:
        names = planning.order({name: build.needs for name, build in builds.items()})
    except planning.CycleError as cycle:
        fix = "\n".join(plan.notes) or "Take one of these dependencies out of its recipe."
        raise InputError(f"These need each other in a cycle: {cycle}", fix) from None
    return replace(plan, builds=tuple(builds[name] for name in names))


def _survey(plan: TargetPlan, planner: str, fleet: Fleet, capacities: dict[str, Capacity]) -> list[Problem]:
    """Adds the capacities of the hosts that answer. One that does not is no reason to stop."""
    names = [name for name in fleet.targets[plan.target].hosts if not fleet.dormant(name)]
    calls = threads.each(names, lambda name: (fleet.capacity(name), fleet.admit(plan, name)))
    calls[planner].result()
    futures.wait(calls.values(), STRAGGLER_SECONDS)
    problems = []
    for name, call in calls.items():
        error = _known(call.exception()) if call.done() and call.exception() else None
        if call.done() and error is None:
            capacities[name], found = call.result()
            problems += found
        else:
            error = error or HostError("it has not answered yet")
            fix = error.fix or "It joins the run when it answers. See: orchestrator hosts"
            problems.append(Problem(None, "connection", False, f"{name} is out of reach: {error}", fix))
    return problems
