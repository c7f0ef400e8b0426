"""Hosts with `allocate` and `release`, on real sshd servers."""

import pytest

from tests.support.gates import begun, gate
from tests.support.lab import wait_for
from tests.support.sshd import SshPool


@pytest.fixture
def cloud(lab):
    """Hands out vm1, vm2... and returns its account of that."""
    account = lab.root / "account"
    account.touch()
    with SshPool(lab.root / "ssh") as pool:
        for name in ("vm1", "vm2"):
            pool.add(name)
        allocate = (
            "n=vm$(($(grep -c allocate account) + 1)); echo allocate $n >> account; "
            "while [ -e slow ]; do sleep 0.1; done; echo booting; echo $n"
        )
        release = "test ! -e stuck && echo release $ORCHESTRATOR_ADDRESS >> account"
        keys = {"ssh": "{address}", "setup": lab.setup, "allocate": allocate, "release": release}
        lab.configure(pool.host_table("vm1", **keys).replace("hosts.vm1", "hosts.cloud"))
        yield lambda: account.read_text().replace("\n", ", ").rstrip(", ")


def test_a_crash_neither_loses_the_machine_nor_takes_a_second(lab, cloud):
    assert "on demand" in lab.run("hosts").stdout
    controller = lab.start("submit", lab.recipe("slow", run=[gate(lab)]))
    begun(lab)
    controller.kill()
    assert cloud() == "allocate vm1"
    (lab.root / "gate").touch()
    assert len(lab.builds("resume")["slow/1"]["attempts"]) == 1
    assert cloud() == "allocate vm1, release vm1"


def test_a_machine_allocated_for_a_dead_command_is_released_by_the_next(lab, cloud):
    (lab.root / "slow").touch()
    planner = lab.start("plan", recipe := lab.recipe("x"))
    wait_for(cloud, "the allocation to begin")
    planner.kill()
    planner.wait()
    (lab.root / "slow").unlink()
    lab.run("plan", recipe)
    assert cloud() == "allocate vm1, release vm1, allocate vm2, release vm2"


def test_a_host_fault_moves_the_build_to_a_new_machine(lab, cloud):
    full = f"if mkdir {lab.root}/once; then dd if=/dev/zero of=/dev/full count=1; fi"
    attempts = lab.builds("submit", lab.recipe("x", run=[full]))["x/1"]["attempts"]
    assert [attempt["success"] for attempt in attempts] == [False, True]
    assert cloud() == "allocate vm1, release vm1, allocate vm2, release vm2"


def test_a_failed_release_is_reported_and_tried_again(lab, cloud):
    (lab.root / "stuck").touch()
    assert "still allocated" in lab.run("submit", lab.recipe("x")).stdout
    (lab.root / "stuck").unlink()
    lab.run("resume")
    assert cloud() == "allocate vm1, release vm1"
