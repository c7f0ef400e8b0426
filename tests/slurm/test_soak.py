"""Seeded faults during a run. Every module must get built, once, by one writer at a time."""

import random
import signal
import subprocess
import time

import pytest

from tests.support.lab import program, wait_for


class Storm:
    def __init__(self, lab, cluster, server, chance):
        self.lab, self.cluster, self.server, self.chance = lab, cluster, server, chance
        self.controller = None

    def _try(self, *words):
        """The job may have ended meanwhile."""
        subprocess.run(
            [program(words[0]), *words[1:]], env=self.lab.env | self.cluster.env, capture_output=True
        )

    def _a_job(self):
        return self.chance.choice(sorted(self.cluster.jobs()) or ["0"])

    def kill_ours(self):
        self.controller.kill()
        self.controller.communicate()
        self.controller = self.lab.start("resume")

    def cancel_a_job(self):
        self._try("scancel", self._a_job())

    def requeue_a_job(self):
        job = self._a_job()
        self._try("scontrol", "update", f"JobId={job}", "Requeue=1")
        self._try("scontrol", "requeue", job)

    def garble_sbatch(self):
        lost = '[[ $* = *--test-only* ]] || { "$real" "$@" >/dev/null; echo "Socket timed out" >&2; exit 1; }'
        self.cluster.intercept("sbatch", self.chance.choice([lost, "echo Welcome; echo 2027", ""]))

    def cut_ssh(self):
        if self.server:
            self.server.cut()

    def kill_a_supervisor(self):
        self._try("scancel", "--signal=KILL", "--batch", self._a_job())

    def restart_slurm(self):
        self.cluster.stop_controller(self.chance.choice([signal.SIGTERM, signal.SIGKILL]))
        time.sleep(self.chance.uniform(0, 12))
        self.cluster.start_controller()

    def reboot_a_node(self):
        node = self.chance.choice(["n1", "n2"])
        self.cluster.fail_node(node)
        self.cluster.start_node(node, rebooted=True)
        self._try("scontrol", "update", f"NodeName={node}", "State=RESUME")


QUICK = [Storm.kill_ours, Storm.cancel_a_job, Storm.requeue_a_job, Storm.garble_sbatch, Storm.cut_ssh]
SLOW = [Storm.kill_a_supervisor, Storm.restart_slurm, Storm.reboot_a_node]
LONG = [pytest.mark.soak, pytest.mark.timeout(1800)]


@pytest.mark.parametrize(
    ("seed", "ssh", "size", "faults"),
    [
        pytest.param(1, False, 4, QUICK, marks=pytest.mark.soak, id="short"),
        pytest.param(2, True, 4, QUICK, id="short-ssh"),
        *(pytest.param(n, n % 2, 24, 3 * QUICK + 2 * SLOW, marks=LONG, id=f"long-{n}") for n in range(3, 7)),
    ],
)
def test_a_run_survives(lab, cluster, configure, seed, ssh, size, faults):
    chance = random.Random(seed)
    storm = Storm(lab, cluster, configure(ssh=ssh, resolve_on="login"), chance)
    names = [f"m{number}" for number in range(size)]
    for number, name in enumerate(names):
        alone = f"exec 9> {lab.root}/{name}.lock; flock -n 9 || touch {lab.root}/twice; sleep {size / 8}"
        needs = chance.sample(names[:number], min(number, chance.randrange(3)))
        lab.recipe(name, needs, [f"echo $ORCHESTRATOR_ATTEMPT >> {lab.root}/starts", alone])
    storm.controller = lab.start("submit", lab.recipes)
    wait_for(cluster.jobs, "the first job")
    for fault in chance.sample(faults, len(faults)):
        time.sleep(chance.uniform(0, size / 4))
        if storm.controller.poll() is not None:
            storm.kill_ours()
        fault(storm)
    assert "Traceback" not in storm.controller.communicate()[1]
    builds = lab.builds("resume")  # a build that was canceled from outside waits for this

    assert {name: build["state"] for name, build in builds.items()} == {f"{n}/1": "succeeded" for n in names}
    assert all((lab.prefix / "software" / name / "1" / "ok").exists() for name in names)
    starts = (lab.root / "starts").read_text().split()
    assert len(starts) == len(set(starts)) and not (lab.root / "twice").exists()
    for build in builds.values():
        *failed, _ = build["attempts"]
        assert {attempt["diagnosis"]["category"] for attempt in failed} <= {"canceled", "connection"}
    wait_for(lambda: not cluster.jobs(), "an empty queue", seconds=60)
    assert not list((lab.prefix / "software" / ".locks").glob("*.lock"))
