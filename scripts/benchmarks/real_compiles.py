"""Upstream recipes, compiled for real, beside `eb --robot` and the lower bound."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

from measuring import Row, Timing, timed

from tests.support import upstream
from tests.support.lab import BIN, Lab

SHORT = ("bzip2", "UnZip", "Autoconf", "uthash", "libtree")


def build(lab: Lab, names: list[str], *command: str | Path) -> Timing:
    upstream.place(names, lab.prefix)
    timing = timed(command, lab.env, lab.root)
    if timing.status:
        raise RuntimeError(f"exit status {timing.status} from {' '.join(map(str, command))}")
    return timing


def seconds_alone(lab: Lab, module: str) -> float:
    """What eb recorded for a build that had the whole machine."""
    (archived,) = (lab.prefix / "ebfiles_repo" / module.partition("/")[0]).glob("*.eb")
    return float(re.findall(r'"build_time": ([\d.]+)', archived.read_text())[-1])


def critical_path(builds: list[dict[str, Any]], peer: Lab) -> float:
    """Each build counts at its quickest: sharing the cores slowed ours, which must not loosen the bound."""
    ends: dict[str, float] = {}
    for each in builds:
        seconds = min(each["attempts"][-1]["elapsed"], seconds_alone(peer, each["name"]))
        ends[each["name"]] = seconds + max((ends[need] for need in each["needs"]), default=0)
    return max(ends.values())


def measure(quick: bool) -> list[Row]:
    names = list(SHORT if quick else upstream.RECIPES)
    recipes = [upstream.RECIPES[name].easyconfig for name in names]
    upstream.fetch(names)
    with tempfile.TemporaryDirectory() as folder:
        lab, peer = Lab(Path(folder, "ours")), Lab(Path(folder, "eb"))
        try:
            eb = build(peer, names, BIN / "eb", *recipes, "--robot", *upstream.EB_OPTIONS)
            ours = build(lab, names, BIN / "orchestrator", "submit", *recipes, "--", *upstream.EB_OPTIONS)
            builds = lab.json("status")["builds"]
        finally:
            lab.close()
        path = critical_path(builds, peer)

    cores = len(os.sched_getaffinity(0))
    cpu = sum(each["attempts"][-1]["cpu"] for each in builds)
    bound = max(cpu / cores, path)
    busy, eb_busy = cpu / cores / ours.seconds, eb.cpu / cores / eb.seconds
    what = f"Real compiles, {len(builds)} upstream recipes on {cores} cores"
    return [
        Row(
            what,
            f"{ours.seconds:.0f} s, cores {busy:.0%} busy",
            f"eb --robot {eb.seconds:.0f} s, cores {eb_busy:.0%} busy",
            f"{eb.seconds / ours.seconds:.2f}x",
            "faster",
            ours.seconds < eb.seconds,
        ),
        Row(
            f"{what}: distance from the lower bound",
            f"{ours.seconds:.0f} s",
            f"lower bound {bound:.0f} s (CPU time {cpu:.0f} s, critical path {path:.0f} s)",
            f"{ours.seconds / bound - 1:+.0%}",
            "within 15%",
            ours.seconds <= 1.15 * bound,
        ),
    ]
