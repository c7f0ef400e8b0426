"""What an attempt is given on a host, once its cores are chosen."""

import math

from msgspec.structs import replace

from orchestrator.model.attempt import Retry
from orchestrator.model.resources import Capacity, Gpu, Grant, Rule
from orchestrator.model.state import BuildState
from orchestrator.model.units import GIB, counted, size_text

_NO_CHANGES = Retry("")
QUEUE_CORES = 4
QUEUE_SECONDS = 4 * 3600


def changes(build: BuildState) -> Retry:
    return build.retry or _NO_CHANGES


def shortfall(rule: Rule, capacity: Capacity) -> str:
    """Why a host can never meet a rule, or nothing."""
    if (rule.cores or 0) > capacity.cores:
        return f"has {counted(capacity.cores, 'core')}"
    if (rule.memory or 0) > capacity.memory:
        return f"has {size_text(capacity.memory)} of memory"
    if (rule.gpus or 0) > len(capacity.gpus):
        return f"has {counted(len(capacity.gpus), 'GPU')}"
    return ""


def most_cores(build: BuildState) -> int:
    return min(build.demand.max_cores, changes(build).cores or build.demand.max_cores)


def promised_memory(build: BuildState) -> int:
    """What a rule, or an earlier lack of memory, calls for whatever the cores."""
    demand = build.demand
    learned = min(demand.min_memory, demand.rule.max_memory or demand.min_memory)
    return max(demand.rule.memory or 0, learned, changes(build).memory or 0)


def expected_memory(build: BuildState, cores: int) -> int:
    rule, guess = build.demand.rule, build.demand.profile.memory(cores)
    return promised_memory(build) or min(guess, rule.max_memory or guess)


def grant(
    build: BuildState, cores: int, memory: int, devices: tuple[Gpu, ...] = (), *, hide_gpus: bool = False
) -> Grant:
    rule, retry = build.demand.rule, changes(build)
    timeout = retry.timeout or rule.timeout
    expected = build.demand.profile.seconds(cores)
    guess = retry.time_limit or (
        _rounded(3 * expected + 1800, 900) if build.demand.profile.known else QUEUE_SECONDS
    )
    return Grant(
        cores=cores,
        memory=memory,
        gpus=rule.gpus or 0,
        devices=devices,
        hide_gpus=not devices and (hide_gpus or rule.gpus == 0),
        timeout=timeout,
        expected=expected,
        time_limit=timeout or min(guess, rule.max_timeout or guess),
        slurm=rule.slurm,
        avoid_nodes=retry.avoid_nodes,
    )


def _rounded(guess: float, unit: int) -> int:
    """Up to 1, 2, 3, 4, 6, 8, 12... units: builds that ask for the same can share a job, and one check."""
    step = unit * 2 ** max(0, int(math.log2(max(1, guess / unit))) - 1)
    return int(math.ceil(guess / step) * step)


def queue_grant(build: BuildState, capacity: Capacity) -> Grant:
    """A small request leaves the queue sooner, so a build gets only the cores that it keeps half busy."""
    profile = build.demand.profile
    if build.demand.fixed:
        cores = most_cores(build)
    elif profile.known:
        cores = min(most_cores(build), capacity.cores, profile.cores_wasting(1))
    else:
        cores = max(1, min(most_cores(build), QUEUE_CORES, capacity.cores // 2))
    while not build.demand.fixed and profile.known and cores > 1:
        if profile.memory(cores) <= (promised_memory(build) or capacity.usable_memory):
            break
        cores -= 1
    # A queue kills what passes its request, so a guess gets at least its cores' share of a node.
    share = cores * min(4 * GIB, capacity.usable_memory // capacity.cores)
    rule, guess = build.demand.rule, max(share, _rounded(max(GIB, expected_memory(build, cores)), GIB))
    memory = promised_memory(build) or min(guess, rule.max_memory or guess, capacity.usable_memory)
    sizes = {"cores": build.demand.fixed, "memory": memory == rule.memory}
    return replace(
        grant(build, cores, memory), guessed=tuple(size for size, firm in sizes.items() if not firm)
    )
