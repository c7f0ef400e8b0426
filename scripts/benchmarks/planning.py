"""Planning and preflight of upstream recipes, as whole processes, beside `eb --missing`."""

import random
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from measuring import Row, timed

from tests.easybuild.support import BUNDLE, UPSTREAM, install
from tests.support.lab import BIN, Lab
from tests.support.sshd import SshPool

REPEATS = 3  # of what takes seconds; the best counts, for both sides


def _recipes(*patterns: str) -> list[str]:
    return sorted(path.name for pattern in patterns for path in UPSTREAM.glob(f"?/*/{pattern}"))


def _ours(lab: Lab, words: Sequence[str], repeats: int, status: int = 0) -> float:
    def once() -> float:
        shutil.rmtree(lab.state, ignore_errors=True)  # nothing cached
        timing = timed([BIN / "orchestrator", *words], lab.env, lab.root)
        assert timing.status == status, f"orchestrator {words[0]} exited {timing.status}"
        return timing.seconds

    return min(once() for _ in range(repeats))


def _peer(lab: Lab, recipes: Sequence[str], repeats: int) -> tuple[float, set[str]]:
    """Its time, and the modules that it calls missing."""
    listing = lab.root / "missing"
    command = ["sh", "-c", 'exec "$@" > missing', "sh", BIN / "eb", "--missing", "--ignore-osdeps", *recipes]
    timings = [timed(command, lab.env, lab.root) for _ in range(repeats)]
    if any(timing.status for timing in timings):
        raise subprocess.CalledProcessError(timings[0].status, "eb --missing")
    return min(timing.seconds for timing in timings), set(re.findall(r"(?m)^\* (\S+)", listing.read_text()))


def _row(what: str, ours: float, peer: float, target: float) -> Row:
    ratio = peer / ours
    return Row(
        what, f"{ours:.2f} s", f"eb --missing {peer:.2f} s", f"{ratio:.1f}x", f"{target:g}x", ratio >= target
    )


def _plan(lab: Lab, what: str, recipes: Sequence[str], target: float, repeats: int) -> tuple[Row, float]:
    peer, missing = _peer(lab, recipes, repeats)
    planned = set(lab.builds("plan", *recipes))
    assert planned == missing, f"the plans differ in {sorted(planned ^ missing)}"
    ours = _ours(lab, ["plan", *recipes], REPEATS)
    return _row(f"Plan {what} ({len(planned):,} builds)", ours, peer, target), peer


def _half_installed(lab: Lab, recipes: Sequence[str], others: Sequence[str]) -> int:
    """Install the first half of the plan, and all of other toolchain generations. Returns how many."""
    order = list(lab.builds("plan", *recipes))
    modules = {*order[: len(order) // 2], *(set(lab.builds("plan", *others)) - set(order))}
    for module in modules:
        install(lab, module)
    return len(modules)


def measure(quick: bool) -> list[Row]:
    generation = _recipes("*-foss-2023a*.eb")
    some = random.Random(1).sample(generation, 3 if quick else 100)
    repeats = 1 if quick else REPEATS
    with tempfile.TemporaryDirectory() as folder, SshPool(Path(folder, "ssh")) as pool:
        lab = Lab(folder)
        row, peer = _plan(lab, "the PyTorch CUDA bundle", [BUNDLE], 2, repeats)
        rows = [row]

        checked = _ours(lab, ["submit", "--dry-run", BUNDLE], repeats, status=1)  # its licences block it
        figures = f"{checked:.2f} s", f"eb --missing {peer:.2f} s", f"{checked / peer:.1f}x as long"
        rows.append(Row("Preflight of that plan", *figures, "at most 3x as long", checked <= 3 * peer))

        row, peer = _plan(lab, f"{len(some)} foss-2023a recipes", some, 5, 1)
        pool.add("far")
        lab.configure(pool.host_table("far", setup=lab.setup))
        rows += [row, _row("The same over SSH", _ours(lab, ["plan", *some], repeats), peer, 5)]
        (lab.root / "orchestrator.toml").unlink()

        if not quick:
            rows.append(_plan(lab, f"all {len(generation)} foss-2023a recipes", generation, 15, 1)[0])
        others = [BUNDLE] if quick else _recipes("*-foss-2022a.eb", "*-foss-2023b.eb", "*-foss-2024a.eb")
        count = _half_installed(lab, some, others)
        rows.append(_plan(lab, f"the {len(some)} with {count:,} modules installed", some, 5, 1)[0])
        lab.close()
    return rows
