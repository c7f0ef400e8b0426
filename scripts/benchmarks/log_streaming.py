"""A large live log on its way from an SSH host, against `ssh HOST cat`. Both sides connect anew."""

import os
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from measuring import Row

from tests.support.lab import Lab, wait_for
from tests.support.sshd import SshPool

LIVE_LOG = "console.log"
MEGABYTE = 1 << 20
TURNS = 5  # the median counts: writing a gigabyte alone can vary twofold


def _grow(log: Path, megabytes: int) -> None:
    chance = random.Random(0)
    line = "[{}/9000] g++ -O2 -fPIC -Iinclude -o build/unit{:x}.o -c src/unit{:x}.cpp\n"
    lines = (line.format(*(chance.randrange(9000) for _ in range(3))) for _ in range(20_000))
    block = "".join(lines).encode()[:MEGABYTE]
    with log.open("ab") as file:
        for _ in range(megabytes):
            file.write(block)


def _cat(pool: SshPool, log: Path, copy: Path) -> float:
    os.sync()
    began = time.perf_counter()
    with copy.open("wb") as output:
        subprocess.run(["ssh", "-F", pool.config, "gpu", "cat", log], stdout=output, check=True)
    seconds = time.perf_counter() - began
    copy.unlink()
    return seconds


def _race(lab: Lab, pool: SshPool, kind: str, megabytes: int) -> tuple[float, float, int]:
    """Our seconds, ssh's seconds, and the controller's peak memory up to its exit, with the log packed."""
    server = pool.add("gpu")
    lab.configure(pool.host_table("gpu", setup=lab.setup, transport=kind) + '[targets.gpu]\nhosts = ["gpu"]')
    gate = f"touch {lab.root}/waiting; until [ -e {lab.root}/go ]; do sleep 1; done"
    controller = lab.start("submit", lab.recipe("noisy", run=[gate]), stdout=subprocess.DEVNULL)
    wait_for((lab.root / "waiting").exists, "the build")
    (there,) = server.workdir.rglob(LIVE_LOG)
    (here,) = wait_for(lambda: list(lab.state.rglob(LIVE_LOG)), "the log's first lines")

    # The controller is stopped while the log grows, so that only the transfer is timed.
    controller.send_signal(signal.SIGSTOP)
    server.cut()
    _grow(there, megabytes)
    theirs = _cat(pool, there, lab.root / "copy")
    os.sync()
    size, began = there.stat().st_size, time.perf_counter()
    controller.send_signal(signal.SIGCONT)
    wait_for(lambda: here.stat().st_size >= size, "the log", seconds=900)
    ours = time.perf_counter() - began

    (lab.root / "go").touch()
    peak, status = 0, Path(f"/proc/{controller.pid}/status")
    while controller.poll() is None:
        fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
        peak = max(peak, int(fields.get("VmHWM", "0").split()[0]) * 1024)
        time.sleep(0.02)
    assert controller.returncode == 0, controller.stderr.read()
    return ours, theirs, peak


def _one(kind: str, megabytes: int) -> tuple[float, float, int]:
    with tempfile.TemporaryDirectory() as root, SshPool(Path(root, "ssh")) as pool:
        lab = Lab(root)
        try:
            return _race(lab, pool, kind, megabytes)
        finally:
            lab.close()


def measure(quick: bool) -> list[Row]:
    megabytes, rows = 100 if quick else 1024, []
    for kind in ("paramiko", "openssh"):
        turns = [_one(kind, megabytes) for _ in range(1 if quick else TURNS)]
        ours, theirs, _ = sorted(turns, key=lambda turn: turn[1] / turn[0])[len(turns) // 2]
        ratios = [turn[1] / turn[0] for turn in turns]
        peak = max(turn[2] for turn in turns)
        rows.append(
            Row(
                what=f"A {megabytes} MB live log arrives through {kind}",
                ours=f"{megabytes / ours:.0f} MB/s, controller {peak / MEGABYTE:.0f} MB",
                peer=f"`ssh HOST cat` {megabytes / theirs:.0f} MB/s",
                ratio=f"{theirs / ours:.0%}; single turns {min(ratios):.0%} to {max(ratios):.0%}",
                target="70%, under 200 MB",
                met=theirs / ours >= 0.7 and peak < 200e6,
            )
        )
    return rows
