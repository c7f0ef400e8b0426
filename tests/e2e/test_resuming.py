"""`resume` and `cancel` when hosts, files or other commands get in the way."""

import subprocess
import sys

from tests.support.gates import begun, gate, states
from tests.support.lab import wait_for

# Runs a command, and reports the most memory that its own process held.
MEASURED = (
    "import sys; from orchestrator.cli.main import run; run(sys.argv[1:]); "
    "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0], file=sys.stderr)"
)


def test_with_no_host_in_reach_what_has_succeeded_stays_so(lab):
    lab.configure(f'[hosts.local]\nsetup = "test ! -e {lab.root}/down"')
    lab.recipe("base")
    lab.run("submit", lab.recipe("top", ["base"], run=[f"test -e {lab.root}/fixed"]), status=1)
    (lab.root / "down").touch()
    assert states(lab.builds("resume", status=3)) == {"base": "succeeded", "top": "waiting"}
    (lab.root / "down").unlink()
    (lab.root / "fixed").touch()
    assert [len(build["attempts"]) for build in lab.builds("resume").values()] == [1, 2]


def test_cancel_stops_a_resume_that_is_still_planning(lab):
    lab.run("submit", lab.recipe("x", run=["false"]), status=1)
    lab.configure(f"[hosts.local]\nsetup = '{gate(lab)}'")
    controller = lab.start("resume")
    begun(lab)
    cancel = lab.start("cancel")
    wait_for(lambda: list(lab.state.glob("runs/*/requests/*.json")), "the order")
    (lab.root / "gate").touch()
    assert (cancel.wait(), controller.wait()) == (0, 1)
    build = lab.builds("status", status=1)["x/1"]
    assert (build["state"], len(build["attempts"])) == ("canceled", 1)


def test_a_huge_log_is_followed_stored_and_diagnosed_in_constant_memory(lab):
    size = 300 << 20
    flood = f"yes $(printf %0999d) | head -c {size} >> /proc/$PPID/fd/1"
    recipe = lab.recipe("x", run=[f"{gate(lab)}; {flood}; false"])

    def start(*words):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": lab.env, "cwd": lab.root}
        return subprocess.Popen([sys.executable, "-c", MEASURED, *words], **options)

    with start("submit", recipe) as controller:
        try:
            begun(lab)
        finally:
            (lab.root / "gate").touch()
        with start("logs", "x", "--follow") as follower:
            assert sum(map(len, iter(lambda: follower.stdout.read(1 << 20), b""))) > size
            assert all(int(each.communicate()[1].split()[-1]) < 200 << 10 for each in (follower, controller))
    assert lab.builds("status", status=1)["x/1"]["attempts"][0]["diagnosis"]
    assert [log.stat().st_size < size / 10 for log in lab.state.rglob("console.log*")] == [True]
