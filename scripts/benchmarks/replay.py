"""Time to a finished stack: the PyTorch bundle's graph, with stand-ins that wait instead of compiling.

The stand-ins have numbers for names, so what we know about real packages can neither help nor mislead us.
"""

import json
import math
import os
import random
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from measuring import Row, timed

from tests.support.lab import BIN, Lab
from tests.support.slurm import Cluster
from tests.support.sshd import SshPool

BUNDLE = "PyTorch-bundle-1.13.1-foss-2022a-CUDA-11.7.0.eb"
AT_ONCE = 6
SIX_CORES = "PartitionName=all Nodes=n1,n2,g1 Default=YES"
TARGET = '[targets.site]\nhosts = ["host"]\n'


class StandIn(NamedTuple):
    needs: list[str]
    wait: float


Graph = dict[str, StandIn]


def bundle_graph(root: Path, quick: bool, seed: int = 1) -> Graph:
    builds = Lab(root / "plan").json("plan", BUNDLE)["builds"][: 12 if quick else None]
    names = {build["name"]: f"m{number:03}" for number, build in enumerate(builds)}
    chance, median = random.Random(seed), 0.3 if quick else 3
    # Drawn in the order of the real names, so the waits do not depend on the plan's order.
    waits = {name: round(chance.lognormvariate(math.log(median), 0.7), 2) for name in sorted(names)}
    return {names[b["name"]]: StandIn([names[need] for need in b["needs"]], waits[b["name"]]) for b in builds}


@contextmanager
def site(root: Path, graph: Graph) -> Iterator[Lab]:
    """An empty tree, which must be complete afterwards."""
    with closing(Lab(root)) as lab:
        for name, stand_in in graph.items():
            needs = f"builddependencies = {[(need, '1') for need in stand_in.needs]!r}"
            lab.recipe(name, run=[f"sleep {stand_in.wait}"], extra=needs)
        yield lab
        if missing := [name for name in graph if not list((lab.prefix / "modules/all" / name).glob("1*"))]:
            raise RuntimeError(f"{root.name} did not build {', '.join(missing)}")


def run(lab: Lab, *command: str | Path) -> float:
    timing = timed(command, lab.env, lab.root)
    if timing.status:
        raise RuntimeError(f"exit status {timing.status} from {command[0]} in {lab.root.name}")
    return timing.seconds


def eb(lab: Lab, *options: str) -> float:
    return run(lab, BIN / "eb", *sorted(lab.recipes.iterdir()), f"--robot={lab.recipes}", *options)


def ours(lab: Lab) -> float:
    return run(lab, BIN / "orchestrator", "submit", lab.recipes, "--jobs", str(AT_ONCE))


def ours_over_ssh(lab: Lab) -> float:
    with SshPool(lab.root / "ssh") as pool:
        pool.add("host")
        lab.configure(pool.host_table("host", setup=lab.setup) + TARGET)
        return ours(lab)


@contextmanager
def slurm(lab: Lab) -> Iterator[Cluster]:
    """With the scheduler's default settings."""
    with Cluster(partitions=SIX_CORES, SchedulerParameters=None) as cluster:
        lab.env |= cluster.env
        yield cluster


def ours_on_slurm(lab: Lab) -> float:
    with slurm(lab):
        lab.configure(f"[hosts.host.slurm]\n{TARGET}")
        return ours(lab)


def eb_job(lab: Lab) -> float:
    # eb passes few variables on to its jobs.
    variables = " ".join(f"{name}={json.dumps(lab.env[name])}" for name in ("PATH", "HOME", "LMOD_CMD"))
    with slurm(lab) as cluster:
        began = time.perf_counter()
        eb(lab, "--job", "--job-backend=Slurm", "--job-cores=1", f"--job-eb-cmd=env {variables} eb")
        while cluster.jobs():
            if set(cluster.jobs("%r").values()) == {"DependencyNeverSatisfied"}:
                break
            time.sleep(0.5)
        return time.perf_counter() - began


def build_time(lab: Lab, name: str) -> float:
    """What eb recorded for one build, which leaves out its start-up."""
    archived = (lab.prefix / "ebfiles_repo" / name / f"{name}-1.eb").read_text()
    return float(re.findall(r'"build_time": ([\d.]+)', archived)[-1])


def start_up(root: Path) -> float:
    def once(number: int) -> float:
        with site(root / f"start-up-{number}", {"m": StandIn([], 0)}) as lab:
            return eb(lab) - build_time(lab, "m")

    return min(map(once, range(3)))


def lower_bound(graph: Graph, seconds: dict[str, float]) -> float:
    ends: dict[str, float] = {}
    for name, stand_in in graph.items():
        ends[name] = seconds[name] + max((ends[need] for need in stand_in.needs), default=0)
    return max(*ends.values(), sum(seconds.values()) / AT_ONCE)


def faster(what: str, seconds: float, peer: str, peer_seconds: float, target: float) -> Row:
    ratio = peer_seconds / seconds
    return Row(
        what,
        f"{seconds:.0f} s",
        f"{peer} {peer_seconds:.0f} s",
        f"{ratio:.2f}x",
        f"{target}x",
        ratio >= target,
    )


def measure(quick: bool) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        graph = bundle_graph(root, quick)

        def replay(build: Callable[[Lab], float]) -> float:
            with site(root / build.__name__, graph) as lab:
                return build(lab)

        overhead = start_up(root)
        with site(root / "robot", graph) as lab:
            robot = eb(lab)
            bound = lower_bound(graph, {name: build_time(lab, name) + overhead for name in graph})
        here, over_ssh, on_slurm, jobs = map(replay, (ours, ours_over_ssh, ours_on_slurm, eb_job))

    edges = sum(len(stand_in.needs) for stand_in in graph.values())
    what = f"Replay of {len(graph)} modules and {edges} edges, {AT_ONCE} at once"
    return [
        faster(f"{what}, on this machine", here, "eb --robot", robot, 3.5),
        faster(f"{what}, over SSH", over_ssh, "eb --robot", robot, 3.5),
        faster(f"{what}, on Slurm", on_slurm, "eb --job", jobs, 1.5),
        Row(
            f"{what}, on {len(os.sched_getaffinity(0))} cores: distance from the lower bound",
            f"{here:.0f} s",
            f"lower bound {bound:.0f} s",
            f"{here / bound - 1:+.0%}",
            "within 15%",
            here <= 1.15 * bound,
        ),
    ]
