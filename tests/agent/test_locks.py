import contextlib
import os
import subprocess
import sys

import pytest

from orchestrator.agent import processes
from orchestrator.agent.locks import Lock

HOLD = """
import subprocess, sys
from orchestrator.agent import locks, processes
assert locks.Lock(sys.argv[1]).acquire(dict(processes.identity(), token=sys.argv[2]))
subprocess.Popen(["cat"], env={"PATH": "/usr/bin:/bin", processes.MARK: sys.argv[2]})
print(flush=True)
sys.stdin.read()
"""
COUNT = """
import sys, time
from orchestrator.agent import locks, processes
lock = locks.Lock(sys.argv[1])
for _ in range(25):
    while not lock.acquire(dict(processes.identity(), token="t")):
        time.sleep(0.001)
    count = int(open(sys.argv[2]).read())
    time.sleep(0.001)
    with open(sys.argv[2], "w") as file:
        file.write(str(count + 1))
    lock.release()
"""
ME = processes.identity() | {"token": "me"}
FAR = ME | {"host": "far", "boot": "another", "token": "far"}


@pytest.fixture
def folder(tmp_path):
    return str(tmp_path / "lock")


@contextlib.contextmanager
def holder(folder):
    """A process with the lock. It and its child keep its standard output open."""
    command = [sys.executable, "-c", HOLD, folder, os.urandom(6).hex()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def test_one_holder_at_a_time(folder, tmp_path):
    (tmp_path / "count").write_text("0")
    racers = [subprocess.Popen([sys.executable, "-c", COUNT, folder, tmp_path / "count"]) for _ in range(4)]
    assert [racer.wait() for racer in racers] == [0] * 4
    assert (tmp_path / "count").read_text() == "100"


def test_a_living_owner_keeps_it_whatever_the_user_says(folder):
    with holder(folder) as owner:
        lock = Lock(folder)
        assert lock.holder()["pid"] == owner.pid
        assert not lock.acquire(ME, dead=[lock.owner()["token"]])


def test_a_dead_owners_children_are_ended_before_it_changes_hands(folder):
    with holder(folder) as owner:
        owner.kill()
        owner.wait()
        assert Lock(folder).holder() is None
        assert Lock(folder).acquire(ME)
        assert owner.stdout.read() == b""


def test_an_owner_on_another_host_keeps_it_until_declared_dead(folder):
    theirs, ours = Lock(folder), Lock(folder)
    assert theirs.acquire(FAR)
    assert not ours.acquire(ME, dead=["someone else"])
    assert theirs.held()
    assert ours.acquire(ME, dead=["far"])
    assert not theirs.held()
    theirs.release()
    assert ours.held()
    assert ours.owner() == ME


def test_an_owner_from_before_this_hosts_reboot_is_dead(folder):
    assert Lock(folder).acquire(ME | {"boot": "earlier"})
    assert Lock(folder).acquire(ME)


def test_a_released_lock_is_free_for_any_host(folder):
    lock = Lock(folder)
    assert lock.acquire(FAR)
    lock.release()
    assert lock.owner() is None
    assert Lock(folder).acquire(ME)
