"""The real command, which kills itself just before or after a journal write or a launch.

Usage: dying_controller.py POINTS_FILE SEED WORD...
Each life dies at a point where no earlier one has. With a seed other than 0 it passes some by chance.
"""

import os
import random
import signal
import sys
from pathlib import Path

from orchestrator.cli.main import main
from orchestrator.executors.detached import DetachedExecutor
from orchestrator.journal.run import RunFolder

POINTS, SEED = Path(sys.argv.pop(1)), int(sys.argv.pop(1))
PASSED = POINTS.read_text().splitlines()
CHANCE = random.Random(SEED + len(PASSED))


def reach(point):
    if point not in PASSED and (not SEED or CHANCE.random() < 0.5):
        with POINTS.open("a") as file:
            print(point, file=file)
        os.kill(os.getpid(), signal.SIGKILL)


def surround(owner, method, describe):
    real = getattr(owner, method)

    def deadly(self, subject, *more):
        reach(f"before {describe(subject)}")
        real(self, subject, *more)
        reach(f"after {describe(subject)}")

    setattr(owner, method, deadly)


surround(RunFolder, "create", lambda _: "create")
surround(
    RunFolder, "append", lambda events: f"{type(events[0]).__name__} {getattr(events[0], 'key', '')}".strip()
)
surround(DetachedExecutor, "launch", lambda work: f"launch {work.build.key}")
main()
