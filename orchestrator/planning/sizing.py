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
_BUSY = 0.75  # how much of the hosts may be spent on making up for wrong guesses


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
    total = sum(capacity.cores for capacity in capacities) or 1
    cores = _hedged(needs, wanted, _allot(needs, wanted, total), total)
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


def _hedged(
    needs: Mapping[str, Sequence[str]], wanted: Mapping[str, Demand], cores: dict[str, int], total: int
) -> dict[str, int]:
    """Any long build may prove to be the longest, so capacity that would lie idle shortens them all."""
    seconds = {name: wanted[name].profile.seconds(cores[name]) for name in needs}
    longest = max(chains_from(needs, seconds).values(), default=0)
    for turn in range(1, _ROUNDS):
        parallel_seconds = longest * 0.7**turn
        more = {
            name: min(
                demand.max_cores, max(cores[name], math.ceil(demand.profile.parallel / parallel_seconds))
            )
            for name, demand in wanted.items()
        }
        spent = sum(wanted[name].profile.seconds(count) * count for name, count in more.items())
        if spent > _BUSY * total * longest:
            break
        cores = more
    return cores
