"""Each build's share of the hosts, and its place in the queue."""

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import asdict, replace

from orchestrator.model.attempt import Record
from orchestrator.model.plan import Build
from orchestrator.model.resources import Capacity, Demand, Rule

from .graph import chains_from, chains_to
from .profiles import after_shortage, profile

_ROUNDS = 40
_CHEAP = 0.15  # cores that waste no more than this are given even to a build with time to spare


def matches(rule: Rule, build: Build) -> bool:
    return rule.target in (None, build.target) and fnmatchcase(build.name, rule.match)


def merged_rule(rules: Sequence[Rule], build: Build) -> Rule:
    merged = Rule()
    for rule in rules:
        if matches(rule, build):
            given = {key: value for key, value in asdict(rule).items() if value is not None}
            merged = replace(merged, **given | {"slurm": merged.slurm | rule.slurm})
    return merged


def demands(
    builds: Sequence[Build],
    rules: Sequence[Rule],
    history: Mapping[str, Sequence[Record]],
    capacities: Sequence[Capacity],
) -> dict[str, Demand]:
    """For one target's builds, which are in build order. `history` is by software. The result is by name."""
    largest = max((capacity.cores for capacity in capacities), default=1)
    wanted = {
        build.name: _demand(build, merged_rule(rules, build), history.get(build.software, ()), largest)
        for build in builds
    }
    needs = {build.name: build.needs for build in builds}
    cores = _allot(needs, wanted, sum(capacity.cores for capacity in capacities) or 1)
    priorities = chains_from(needs, {name: wanted[name].profile.seconds(cores[name]) for name in needs})
    return {name: replace(wanted[name], cores=cores[name], priority=priorities[name]) for name in needs}


def _demand(build: Build, rule: Rule, records: Sequence[Record], largest: int) -> Demand:
    chosen = rule.cores or build.cores
    most = chosen or min(largest, build.max_cores or largest)
    memory = 0
    if shortage := after_shortage(build, records):
        failed, worked = shortage
        # A rule that now gives it more memory is the user's own remedy.
        if (rule.memory or 0) <= failed.memory:
            most = min(most, worked.cores if worked else max(1, failed.cores // 2))
            memory = (worked or failed).memory
    expected = profile(build, records)
    return Demand(
        rule=rule,
        profile=expected,
        cores=most if chosen else min(most, expected.cores_wasting(_CHEAP)),
        max_cores=most,
        fixed=chosen is not None,
        priority=0,
        min_memory=memory,
    )


def _allot(needs: Mapping[str, Sequence[str]], wanted: Mapping[str, Demand], total: int) -> dict[str, int]:
    """More cores shorten a build and waste more in its serial part, so they go to the longest chains.

    Shares grow round by round, the faster the longer the build's chain, and the best round is kept.
    """
    cores = {name: demand.cores for name, demand in wanted.items()}
    share = {name: float(count) for name, count in cores.items()}
    best, shortest = dict(cores), math.inf
    for _ in range(_ROUNDS):
        seconds = {name: wanted[name].profile.seconds(cores[name]) for name in needs}
        before, after = chains_to(needs, seconds), chains_from(needs, seconds)
        longest = max(after.values(), default=0)
        filled = sum(seconds[name] * cores[name] for name in needs) / total
        # Hosts are never evenly busy, so the two bounds add up in part.
        if (estimate := math.hypot(longest, 0.55 * filled)) < shortest:
            best, shortest = dict(cores), estimate
        if longest <= 0.3 * filled or estimate > 1.2 * shortest:
            break
        for name, demand in wanted.items():
            chain = before[name] + after[name] - seconds[name]
            if not demand.fixed and cores[name] < demand.max_cores and chain > 0.7 * longest:
                share[name] *= math.sqrt(1 + 1.5 * (chain / longest) ** 6)
                cores[name] = min(demand.max_cores, round(share[name]))
    return best
