"""Every reading command on stored runs of growing size, and a controller that is only waiting."""

import json
import os
import random
import tempfile
import time
from pathlib import Path

from measuring import Row, Timing, timed

from orchestrator.diagnosis import known
from orchestrator.engine.ledger import Ledger
from orchestrator.journal.store import Store
from orchestrator.model import events
from orchestrator.model.units import MIB
from tests.support.gates import begun, gate
from tests.support.lab import BIN, Lab
from tests.support.runs import Play, host, random_graph

COMMANDS = {
    "runs": ["runs"],
    "runs --json": ["runs", "--json"],
    "status": ["status"],
    "status --all": ["status", "--all"],
    "status --json": ["status", "--json"],
    "logs": ["logs", "n0"],
    "report html": ["report", "--format", "html"],
    "report markdown": ["report", "--format", "markdown"],
    "report junit": ["report", "--format", "junit"],
    "cancel": ["cancel"],
}


def store_run(state: Path, size: int) -> None:
    """The real policy's events for a run in which a few of the last builds fail."""
    play = Play(random_graph(random.Random(size), size), {name: host(128, 512) for name in "abcd"})
    while started := play.start():
        play.now += 60
        for name in started:
            play.record(events.AttemptSeen(play.now, f"t:{name}"))
            if int(name[1:]) >= 0.98 * size:
                failure = known("compile", "Compilation failed", lines=["a.c:1: error"], captures=[name])
                play.record(events.AttemptEnded(play.now, f"t:{name}", events.Ending(), failure, "FAILED"))
            else:
                play.succeed(name, elapsed=60, cpu=100, peak_memory=MIB)
    folder = Store(state).new_run()
    with folder.locked():
        folder.create(play.events[0])
        Ledger(folder).catch_up()
        folder.append(play.events[1:])


def best(lab: Lab, *command: str) -> Timing:
    return min(timed([BIN / command[0], *command[1:]], lab.env, lab.root) for _ in range(3))


def reading(root: Path, sizes: tuple[int, int, int]) -> list[Row]:
    labs = [Lab(root / str(size)) for size in sizes]
    for lab, size in zip(labs, sizes, strict=True):
        store_run(lab.state, size)
    peer, rows = best(labs[0], "eb", "--version").seconds, []
    for name in ("--help", "runs", "status", "status --json"):
        ours = best(labs[0], "orchestrator", *name.split()).seconds
        figures = f"{ours:.2f} s", f"`eb --version` {peer:.2f} s", f"{ours / peer:.2f} of it"
        rows.append(Row(f"`{name}`, {sizes[0]} builds", *figures, "under 0.5", ours < peer / 2))
    for name, words in COMMANDS.items():
        large, huge = (best(lab, "orchestrator", *words) for lab in labs[1:])
        growth = huge.seconds / large.seconds, huge.peak_memory / large.peak_memory
        rows.append(
            Row(
                f"`{name}`, {sizes[2]:,} builds",
                f"{huge.seconds:.2f} s, {huge.peak_memory // MIB} MB",
                f"at {sizes[1]:,}: {large.seconds:.2f} s, {large.peak_memory // MIB} MB",
                "{:.1f}x time, {:.1f}x memory".format(*growth),
                "10x at most",
                max(growth) <= 10,
            )
        )
    return rows


def waiting(root: Path, size: int, seconds: float) -> tuple[dict[str, Timing], float, int]:
    """Real recipes that all need one waiting build. Returns commands' times, our CPU share and memory."""
    lab = Lab(root / f"waiting-{size}")
    lab.recipe("base", run=[gate(lab)])
    for name, needs in random_graph(random.Random(size), size - 1).items():
        lab.recipe(name, ["base", *needs])
    words = {"plan": ["plan"], "plan --json": ["plan", "--json"], "submit --dry-run": ["submit", "--dry-run"]}
    times = {name: timed([BIN / "orchestrator", *each, lab.recipes], lab.env) for name, each in words.items()}
    assert not any(timing.status for timing in times.values())
    controller = lab.start("submit", lab.recipes)
    try:
        controller.stdout.readline()
        begun(lab)
        time.sleep(2)
        family = [controller.pid, *_children(controller.pid)]
        before = _cpu_seconds(family)
        time.sleep(seconds)
        share = (_cpu_seconds(family) - before) / seconds
        status = Path(f"/proc/{controller.pid}/status").read_text()
        assert json.loads(lab.run("cancel", "--json").stdout)["state"] == "canceled"
    finally:
        lab.close()
    return times, share, int(status.partition("VmHWM:")[2].split()[0]) * 1024


def _children(pid: int) -> list[int]:
    return [
        int(word)
        for task in Path(f"/proc/{pid}/task").iterdir()
        for word in (task / "children").read_text().split()
    ]


def _cpu_seconds(pids: list[int]) -> float:
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def measure(quick: bool) -> list[Row]:
    large = 200 if quick else 2000
    with tempfile.TemporaryDirectory() as folder:
        rows = reading(Path(folder), (127, large, 10 * large))
        times, share, memory = waiting(Path(folder), large, 5 if quick else 20)
        later, _, later_memory = waiting(Path(folder), 10 * large, 1)
    for name, first in times.items():
        growth = later[name].seconds / first.seconds
        figures = (
            f"{later[name].seconds:.1f} s",
            f"at {large:,}: {first.seconds:.1f} s",
            f"{growth:.1f}x time",
        )
        rows.append(Row(f"`{name}`, {10 * large:,} stand-ins", *figures, "10x at most", growth <= 10))
    what, growth = f"A waiting controller and its agent, {large:,} builds", later_memory / memory
    return [
        *rows,
        Row(what, f"{share:.1%} of a core", "", "", "under 2%", share < 0.02),
        Row(
            "That controller's peak memory", f"{memory // MIB} MB", "", "", "under 200 MB", memory < 200 * MIB
        ),
        Row(
            f"The same at {10 * large:,}",
            f"{later_memory // MIB} MB",
            "",
            f"{growth:.1f}x",
            "10x at most",
            growth <= 10,
        ),
    ]
