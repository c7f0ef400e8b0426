"""Gives prepared plans their resources, checks the rules against the hosts, and previews the result."""

import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.journal.store import History
from orchestrator.model.attempt import Attempt
from orchestrator.model.events import Planned
from orchestrator.model.plan import Build, Problem, Request, build_key
from orchestrator.model.protocols import Work
from orchestrator.model.resources import Capacity, Demand, Rule
from orchestrator.model.state import BuildState
from orchestrator.model.units import counted, size_text, some
from orchestrator.model.views import Preview
from orchestrator.planning import sizing
from orchestrator.policy import grants
from orchestrator.policy.simulation import simulate

from .fleet import Fleet
from .preparing import Prepared

# Stands for hosts that were not asked.
_USUAL_HOST = Capacity(cores=16, memory=1 << 36, usable_memory=1 << 36)


def demands_of(prepared: Prepared, rules: Sequence[Rule], history: History) -> dict[str, Demand]:
    capacities = list(prepared.capacities.values()) or [_USUAL_HOST]
    return sizing.demands(prepared.plan.builds, rules, history.records, capacities)


def schedule(request: Request, prepared: Sequence[Prepared], fleet: Fleet, history: History) -> Planned:
    plans = []
    demands: dict[str, Demand] = {}
    for each in prepared:
        own = demands_of(each, fleet.config.rules, history)
        problems = (
            *each.plan.problems,
            *_unmet_rules(each, own, fleet),
            *_refused_requests(each, own, fleet),
        )
        plans.append(replace(each.plan, problems=problems))
        demands |= {build_key(each.plan.target, name): demand for name, demand in own.items()}
    if any(plan.builds for plan in plans):
        idle = tuple(_idle_rules(fleet, prepared))
        plans[0] = replace(plans[0], problems=plans[0].problems + idle)
    hosts = {name: target.hosts for name, target in fleet.targets.items()}
    return Planned(time.time(), request, tuple(plans), demands, hosts)


def _allowed(rule: Rule, names: Sequence[str]) -> list[str]:
    return [name for name in names if rule.hosts is None or name in rule.hosts]


def _unmet_rules(prepared: Prepared, demands: dict[str, Demand], fleet: Fleet) -> list[Problem]:
    problems, target = [], prepared.plan.target
    for name, demand in demands.items():
        rule, hosts = demand.rule, _allowed(demand.rule, fleet.targets[target].hosts)
        lacks = {
            host: grants.shortfall(rule, prepared.capacities[host])
            for host in hosts
            if host in prepared.capacities
        }
        if not all(lacks.values()) or (hosts and not lacks):
            continue
        asks = [
            rule.cores and counted(rule.cores, "core"),
            rule.memory and f"{size_text(rule.memory)} of memory",
            rule.gpus and counted(rule.gpus, "GPU"),
            rule.hosts and f"one of {some(rule.hosts)}",
        ]
        have = some([f"{host} {lack}" for host, lack in lacks.items()]) or f"{target} has none of them"
        message = (
            f"no host can meet its rule, which asks for {', '.join(map(str, filter(None, asks)))}: {have}"
        )
        gpu, memory = (any(word in lack for lack in lacks.values()) for word in ("GPU", "memory"))
        fix = f'Ask for less in the rule "{rule.match}", or add a host that has it.'
        # A host that has not answered might meet it.
        certain = len(lacks) == len(hosts)
        problems.append(
            Problem(
                name, "gpu" if gpu else "out-of-memory" if memory else "recipe", certain, message, fix, target
            )
        )
    return problems


def _refused_requests(prepared: Prepared, demands: dict[str, Demand], fleet: Fleet) -> list[Problem]:
    """What the scheduler says that it would never run."""
    refusals: dict[str, dict[str, str]] = {}
    hosts = fleet.targets[prepared.plan.target].hosts
    for host, capacity in prepared.capacities.items():
        if capacity.queue:
            asked = {
                build.name: grants.queue_grant(BuildState(build, demands[build.name]), capacity)
                for build in prepared.plan.builds
                if _allowed(demands[build.name].rule, [host])
                and not grants.shortfall(demands[build.name].rule, capacity)
            }
            for name, why in fleet.executor(host).check(asked).items():
                refusals.setdefault(name, {})[host] = why
    return [
        Problem(
            name,
            "recipe",
            len(whys) == len(_allowed(demands[name].rule, hosts)),
            "; ".join(f"{host} would refuse its job: {why}" for host, why in whys.items()),
            "Change its rule, or the host's slurm table.",
            prepared.plan.target,
        )
        for name, whys in refusals.items()
    ]


def _glob_for(match: str, builds: Sequence[Build]) -> str:
    """For the software that the rule seems to mean, else for any."""
    meant = next((each for each in builds if each.name.casefold().startswith(match.casefold())), builds[0])
    software, slash, _ = meant.name.partition("/")
    return f"{software}{slash}*"


def _idle_rules(fleet: Fleet, prepared: Sequence[Prepared]) -> list[Problem]:
    builds = [build for each in prepared for build in each.plan.builds]
    builds += [Build(name, each.plan.target, "") for each in prepared for name in each.plan.installed]
    return [
        Problem(
            None,
            "recipe",
            False,
            f'the rule "{rule.match}" matches no build of this plan',
            f'It is a glob on the whole name, as in "{_glob_for(rule.match, builds)}". '
            "A rule for another stack can stay.",
            prepared[0].plan.target,
        )
        for rule in fleet.config.rules
        if rule.target in (None, *fleet.targets) and not any(sizing.matches(rule, build) for build in builds)
    ]


def preview(planned: Planned, prepared: Sequence[Prepared], fleet: Fleet) -> tuple[list[Preview], float]:
    """How each build would be started, and the seconds that all would take, if none failed."""
    capacities = {name: capacity for each in prepared for name, capacity in each.capacities.items()}
    unblocked = replace(planned, plans=tuple(replace(plan, problems=()) for plan in planned.plans))
    state = simulate(unblocked, capacities)
    previews = []
    for each in prepared:
        for build in each.plan.builds:
            known = state.builds[build.key]
            if known.attempts:
                attempt = known.attempts[0].attempt
            else:
                attempt = Attempt(1, "", each.host, grants.queue_grant(known, capacities[each.host]), "")
            attempt, grant = replace(attempt, token="ATTEMPT", digest=build.digest), attempt.grant
            folder = f"{fleet.host(attempt.host).facts().workdir}/RUN/{attempt.host}"
            job = fleet.builder(build.target).job(
                Work("RUN", each.plan, build, attempt, Path(), Path(), folder)
            )
            scheduler = tuple(fleet.executor(attempt.host).describe(grant))
            resources = grant.cores, grant.memory, grant.gpus
            previews.append(
                Preview(
                    build.name,
                    build.target,
                    attempt.host,
                    *resources,
                    job.command,
                    scheduler,
                    build.downloads,
                )
            )
    return previews, state.updated
