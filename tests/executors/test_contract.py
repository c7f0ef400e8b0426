"""What the engine may rely on, whichever executor it has and wherever that is."""

import fcntl
import threading
from pathlib import Path

import pytest


@pytest.fixture(params=["detached", "detached-ssh", "slurm", "slurm-ssh"])
def bench(request, make_bench):
    return make_bench(detached="detached" in request.param, ssh="ssh" in request.param)


def test_a_host_says_what_it_has(bench):
    capacity = bench.executor.capacity()
    assert capacity.cores >= 1 and 0 < capacity.usable_memory <= capacity.memory
    assert capacity.queue == bool(bench.cluster) == bool(bench.executor.describe(bench.grant()))
    assert bench.executor.platform() == bench.host.facts().platform
    assert bench.executor.launcher() == []
    assert bench.executor.check({"zlib": bench.grant()}) == {}


def test_an_attempt_from_launch_to_finish(bench):
    work = bench.work("echo made", gated=True)
    assert bench.look(work).state == "absent"
    bench.launch(work)
    running = bench.until(work, lambda seen: seen.state == "running" and seen.log_size)
    assert running.ending is None and bool(running.job) == bool(bench.cluster)
    bench.open_gate()
    ending = bench.ending(work)
    assert (ending.success, ending.exit_code, ending.reason) == (True, 0, "")
    assert ending.node and ending.elapsed > 0 and bench.log(work).endswith("\nmade\n")
    assert bench.look(work).ending == ending
    for _ in range(2):
        bench.executor.finish(work)
    assert not Path(work.host_directory).exists()
    bench.wait_until_idle()


def test_failures_and_timeouts_are_told_apart(bench):
    failed, slow = bench.start("exit 16"), bench.start("sleep 600", timeout=0.3)
    ending = bench.ending(failed)
    assert (ending.success, ending.exit_code, ending.reason) == (False, 16, "")
    assert not Path(failed.host_directory, "success").exists()
    assert bench.ending(slow).reason == "timeout"
    bench.wait_until_idle()


def test_an_attempt_outlives_its_controller_and_runs_once(bench):
    work = bench.work(gated=True)
    for _ in range(2):
        bench.launch(bench.launch(work))
        bench.restart()
    bench.until(work, lambda seen: seen.state == "running")
    bench.restart()
    bench.open_gate()
    assert bench.ending(work).success
    bench.launch(work)
    assert bench.ending(work).success and bench.starts(work) == 1
    if bench.cluster:
        assert len(bench.cluster.jobs(states="all")) == 1


def test_an_attempt_that_was_only_staged_asks_to_be_launched(bench):
    work = bench.work()
    bench.executor._directories.stage(work, bench._jobs[work.attempt.token], batch=bool(bench.cluster))
    bench.restart()
    bench.until(work, lambda seen: seen.state == "staged")
    assert bench.ending(bench.launch(work)).success


def test_cancel_ends_everything_that_the_attempt_started(bench):
    work = bench.start("setsid flock held sh -c 'echo holding; sleep 600' & wait")
    bench.until(work, lambda seen: seen.log_size and "\nholding\n" in bench.log(work))
    bench.restart()
    for _ in range(2):
        bench.executor.cancel(work)
    assert bench.ending(work).reason == "canceled"
    with (bench.root / "held").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert not (bench.cluster and bench.cluster.jobs())


def test_a_late_or_early_cancel_harms_nothing(bench):
    never, done = bench.work(), bench.start()
    bench.executor.cancel(never)
    assert bench.look(never).state == "absent"
    assert bench.ending(done).success
    bench.executor.cancel(done)
    assert bench.ending(done).success


def test_a_killed_supervisor_is_lost_and_tidied_up_after(bench):
    work = bench.start("kill -KILL $PPID; sleep 1")
    ending = bench.ending(work)
    assert (ending.success, ending.reason) == (False, "lost")
    assert (bench.root / "recovered").exists()


def test_an_interrupt_ends_the_wait_of_an_idle_host(bench):
    assert bench.executor.observe([], 0) == {}
    threading.Timer(0.1, bench.executor.interrupt).start()
    assert bench.executor.observe([], 3600) == {}
