"""Real EasyBuild on this machine, through the command."""

import json
import os
import signal
import stat
from pathlib import Path

import pytest

from tests.support.gates import begun, gate, gone, states
from tests.support.lab import read_log, wait_for

COMPILE_ERROR = "echo 'solver.c:8:5: error: tolerance undeclared'; exit 1"


def test_a_failure_blocks_only_what_needs_it_and_resume_takes_the_fix(lab):
    lab.recipe("left")
    lab.recipe("right", run=[COMPILE_ERROR])
    ended = lab.run("submit", lab.recipe("top", ["left", "right"]), status=1).stdout
    builds = lab.builds("status", status=1)
    assert states(builds) == {"left": "succeeded", "right": "failed", "top": "blocked"}
    (failure,) = builds["right/1"]["attempts"]
    assert failure["diagnosis"]["category"] == "compile"
    assert not Path(failure["directory"], "success").exists()
    assert "tolerance" in read_log(f"{failure['directory']}/failed-command.log")
    assert "command=eb " in Path(failure["directory"], "build.info").read_text()
    for expected in (
        "error: tolerance undeclared",
        f"{failure['directory']}/console.log.gz",
        "orchestrator resume",
    ):
        assert expected in ended
    assert "\x1b" not in ended

    lab.recipe("right")
    resumed = lab.run("resume", "--json")
    builds = {build["name"]: build for build in json.loads(resumed.stdout)["builds"]}
    assert "right/1 has changed" in resumed.stderr
    assert {name: len(build["attempts"]) for name, build in builds.items()} == {
        "left/1": 1,
        "right/1": 2,
        "top/1": 1,
    }
    assert all(Path(build["attempts"][-1]["directory"], "success").exists() for build in builds.values())
    assert "FAILED" in lab.run("logs", "rig", "--attempt", "1").stdout
    assert "COMPLETED" in lab.run("logs", "rig").stdout
    assert lab.json("runs")["runs"][0]["counts"] == {"succeeded": 3}
    assert not list((lab.state / "work").iterdir())
    assert all(stat.S_IMODE(path.stat().st_mode) == 0o700 for path in (lab.state, lab.state / "runs"))
    assert "Nothing to build" in lab.run("submit", lab.recipes).stdout


def test_ten_builds_a_cap_of_two_and_one_fails(lab):
    trace = lab.root / "trace"
    for number in range(10):
        lab.recipe(
            f"b{number}", run=[f"echo 1 >> {trace}; sleep 0.5; echo -1 >> {trace}; test {number} != 3"]
        )
    builds = lab.builds("submit", lab.recipes, "--jobs", "2", status=1)
    steps = [int(line) for line in trace.read_text().split()]
    assert max(sum(steps[:length]) for length in range(len(steps))) <= 2
    assert sorted(states(builds).values()) == ["failed"] + ["succeeded"] * 9


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGHUP])
def test_an_interrupt_leaves_builds_running_and_resume_adopts_them(lab, how):
    controller = lab.start("submit", lab.recipe("slow", run=[gate(lab)]))
    build = begun(lab)
    assert "already has a controller" in lab.run("resume", status=3).stderr
    assert lab.json("status", status=3)["state"] == "running"
    controller.send_signal(how)
    out, _ = controller.communicate()
    assert controller.returncode == 130
    assert "orchestrator resume" in out
    assert "orchestrator cancel" in out
    assert not gone(build)
    assert lab.json("status", status=3)["state"] == "unfinished"
    resumed = lab.start("resume", "--json")
    resumed.stderr.readline()
    (lab.root / "gate").touch()
    assert len(json.loads(resumed.communicate()[0])["builds"][0]["attempts"]) == 1
    assert resumed.returncode == 0


@pytest.mark.parametrize("controller_lives", [True, False])
def test_cancel_ends_the_whole_process_tree(lab, controller_lives):
    lab.recipe("slow", run=[f"setsid sh -c '{gate(lab)}' & wait"])
    controller = lab.start("submit", lab.recipe("top", ["slow"]))
    escaped = begun(lab)
    if not controller_lives:
        controller.kill()
    assert states(lab.builds("cancel")) == {"slow": "canceled", "top": "canceled"}
    assert gone(escaped)
    assert controller.wait() == (1 if controller_lives else -signal.SIGKILL)
    assert lab.json("status", status=1)["state"] == "canceled"


def test_canceling_one_build_lets_the_others_go_on(lab):
    lab.recipe("slow", run=[gate(lab)])
    lab.recipe("top", ["slow"])
    lab.recipe("other")
    controller = lab.start("submit", lab.recipes, "--jobs", "2")
    begun(lab)
    lab.run("cancel", "--build", "slow")
    assert controller.wait() == 1
    assert states(lab.builds("status", status=1)) == {
        "slow": "canceled",
        "top": "blocked",
        "other": "succeeded",
    }


def test_detach_then_watch_and_follow_from_other_shells(lab):
    lab.configure('stall_after = "1s"')
    started = lab.json("submit", lab.recipe("slow", run=[gate(lab)]), "--detach")
    watcher, follower = lab.start("status", "--watch"), lab.start("logs", "slow", "--follow")
    begun(lab)
    wait_for(lambda: "no output for" in lab.builds("status", status=3)["slow/1"]["note"], "the stall warning")
    (lab.root / "gate").touch()
    assert "succeeded slow/1" in watcher.communicate()[0]
    assert watcher.returncode == 0
    assert follower.communicate()[0] == lab.run("logs", "slow").stdout
    assert "may have stalled" in (lab.state / "runs" / started["run"] / "controller.log").read_text()


def test_a_killed_supervisor_costs_one_attempt(lab):
    controller = lab.start("submit", "--json", lab.recipe("slow", run=[gate(lab)]))
    orphan = begun(lab)
    os.kill(json.loads(next(lab.state.glob("work/*/*/*/claim")).read_text())["pid"], signal.SIGKILL)
    wait_for(lambda: gone(orphan), "the orphan's end")
    (lab.root / "gate").touch()
    attempts = json.loads(controller.communicate()[0])["builds"][0]["attempts"]
    assert [attempt["success"] for attempt in attempts] == [False, True]


def test_two_targets_fail_apart_and_resume_redoes_one_pair(lab):
    lab.configure(
        "".join(f'[targets.{name}.easybuild]\nprefix = "{lab.root}/{name}"\n' for name in ("a100", "h100"))
    )
    recipe = lab.recipe("x", run=[f"case %(installdir)s in */h100/*) test -e {lab.root}/fixed;; esac"])
    assert "--target" in lab.run("submit", recipe, status=2).stderr
    lab.run("submit", recipe, "--target", "a100", "--target", "h100", status=1)
    table = [line.split() for line in lab.run("status", status=1).stdout.splitlines()[:2]]
    assert table == [["BUILD", "a100", "h100"], ["x/1", "succeeded", "failed"]]
    assert "FAILED" in lab.run("logs", "h100:x").stdout
    (lab.root / "fixed").touch()
    assert {build["target"]: len(build["attempts"]) for build in lab.json("resume")["builds"]} == {
        "a100": 1,
        "h100": 2,
    }


def test_a_rule_that_no_host_meets_stops_all_or_only_what_it_affects(lab):
    lab.configure('[[rules]]\nmatch = "huge/*"\ncores = 9999\n[[rules]]\nmatch = "Typo"\ncores = 1')
    lab.recipe("huge")
    lab.recipe("top", ["huge"])
    lab.recipe("other")
    problems = lab.json("submit", lab.recipes, status=1)["problems"]
    assert [(problem["build"], problem["blocking"]) for problem in problems] == [
        ("huge/1", True),
        (None, False),
    ]
    assert lab.json("runs") == {"runs": []}
    builds = lab.builds("submit", lab.recipes, "--skip-blocked", status=1)
    assert states(builds) == {"huge": "blocked", "top": "blocked", "other": "succeeded"}
