import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.lab import read_log

SOAK = [pytest.param(seed, marks=[pytest.mark.soak, pytest.mark.timeout(900)]) for seed in range(1, 9)]


@pytest.mark.parametrize("seed", [0, *SOAK])
def test_the_controller_may_die_around_every_journal_write_and_launch(lab, seed):
    runs, points = lab.root / "runs", lab.root / "points"
    needs = {"base": [], "top": ["base"]} | (
        {"left": ["base"], "right": [], "last": ["left", "right"]} if seed else {}
    )
    for name, its in needs.items():
        lab.recipe(name, its, run=[f"echo {name} >> {runs}"])
    points.touch()
    status = -signal.SIGKILL
    while status == -signal.SIGKILL:
        words = ["resume"] if list(lab.state.glob("runs/*/journal.jsonl")) else ["submit", lab.recipes]
        command = [sys.executable, Path(__file__).with_name("dying_controller.py"), points, str(seed), *words]
        status = subprocess.run(command, env=lab.env, cwd=lab.root).returncode
    assert status == 0
    assert sorted(runs.read_text().split()) == sorted(needs)
    for build in lab.builds("status").values():
        (attempt,) = build["attempts"]
        assert Path(attempt["directory"], "success").exists()
        assert read_log(attempt["log"]).count("COMPLETED: Installation") == 1
        assert not list(Path(attempt["directory"]).glob("*.log"))
    assert not list((lab.state / "work").iterdir())
    if not seed:
        moments = ["create", "Planned", "RunEnded"]
        moments += [
            f"{what} local:{name}/1"
            for what in ("AttemptStarted", "launch", "AttemptEnded")
            for name in needs
        ]
        expected = {f"{side} {moment}" for side in ("before", "after") for moment in moments}
        assert expected <= set(points.read_text().splitlines())
