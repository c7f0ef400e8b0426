"""Simulated: the real policy builds every foss-2023a recipe on hosts of 128 cores, against the lower bound.

A build follows Amdahl's law, with seeded, heavy-tailed serial and parallel parts, and known giants are
within a factor of two of the packaged guesses. The policy either knows nothing more, or has the history of
one earlier build on 16 cores. The bound is the longer of the critical path with a whole host for each build
and all work spread evenly over all cores. A borrowed core counts for nothing.
"""

import json
import operator
import random
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from measuring import Row

from orchestrator.model.attempt import Record
from orchestrator.model.events import Planned
from orchestrator.model.plan import Build, Request, TargetPlan, build_key
from orchestrator.model.resources import Capacity, Profile
from orchestrator.model.units import GIB, duration_text
from orchestrator.planning import sizing
from orchestrator.planning.graph import chains_to
from orchestrator.planning.profiles import GIANTS
from orchestrator.policy.simulation import simulate
from tests.support.lab import Lab

CORES = 128
HOST = Capacity(CORES, 512 * GIB, 460 * GIB, whole=True)


def real_graph(pattern: str) -> list[Build]:
    recipes = [path.name for path in Path(sys.prefix, "easybuild/easyconfigs").glob(f"*/*/{pattern}.eb")]
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("orchestrator"), "plan", "--json", *recipes]
        planned = json.loads(subprocess.check_output(command, env=Lab(folder).env, cwd=folder))
    return [
        Build(each["name"], "t", "", tuple(each["needs"]), software=each["name"].partition("/")[0])
        for each in planned["builds"]
    ]


def truths(builds: Sequence[Build], seed: int) -> dict[str, Profile]:
    chance, found = random.Random(seed), {}
    for build in builds:
        if giant := GIANTS.get(build.software.casefold()):
            serial, parallel = (part * 2 ** chance.uniform(-1, 1) for part in (giant.serial, giant.parallel))
        else:
            serial, parallel = 30 * chance.lognormvariate(0, 1), 60 * chance.lognormvariate(0, 1.6)
        found[build.name] = Profile(serial, parallel, GIB // 2, GIB // 2)
    return found


def makespan(builds: Sequence[Build], truth: dict[str, Profile], hosts: int, *, with_history: bool) -> float:
    history: dict[str, list[Record]] = {}
    for build in builds if with_history else ():
        real = truth[build.name]
        used = real.seconds(16), real.serial + real.parallel, real.memory(16)
        record = Record("earlier", "t", build.name, build.software, "", "", 0, True, 16, 0, *used)
        history.setdefault(build.software, []).append(record)
    capacities = {f"host{number}": HOST for number in range(hosts)}
    demands = sizing.demands(builds, (), history, list(capacities.values()))
    planned = Planned(
        0,
        Request((), ""),
        (TargetPlan("t", tuple(builds), ""),),
        {build_key("t", name): demand for name, demand in demands.items()},
        {"t": tuple(capacities)},
    )
    state = simulate(
        planned,
        capacities,
        lambda start: truth[start.key[2:]].seconds(start.grant.cores - start.grant.borrowed),
    )
    assert state.outcome == "succeeded"
    return state.updated


def lower_bound(builds: Sequence[Build], truth: dict[str, Profile], hosts: int) -> float:
    fastest = {name: profile.seconds(CORES) for name, profile in truth.items()}
    chain = max(chains_to({build.name: build.needs for build in builds}, fastest).values())
    return max(chain, sum(profile.seconds(1) for profile in truth.values()) / (hosts * CORES))


def measure(quick: bool) -> list[Row]:
    builds = real_graph("Py*-foss-2023a*" if quick else "*-foss-2023a*")
    samples = [truths(builds, seed) for seed in range(101, 102 if quick else 121)]
    rows = []
    for with_history in (True, False):
        for hosts in (1, 2, 5, 10, 50):
            times = [makespan(builds, truth, hosts, with_history=with_history) for truth in samples]
            bounds = [lower_bound(builds, truth, hosts) for truth in samples]
            ours, bound, worst = sum(times), sum(bounds), max(map(operator.truediv, times, bounds))
            known = "with history" if with_history else "no history"
            what = f"Simulated: {len(builds):,} builds, {hosts} x {CORES} cores, {known}"
            peer = f"lower bound {duration_text(bound / len(samples))}"
            excess = f"+{ours / bound - 1:.0%}, at worst +{worst - 1:.0%}"
            rows.append(
                Row(what, duration_text(ours / len(samples)), peer, excess, "+15%", ours <= 1.15 * bound)
            )
    return rows
