"""A job that has finished one build takes the next that fits it, and ends when there is none."""

import time

import pytest

from orchestrator.executors.slurm import following
from orchestrator.model.units import GIB


def finished(bench, **sizes):
    work = bench.start(**sizes)
    return work, bench.until(work, lambda seen: seen.ending).job


def test_a_chain_needs_one_trip_through_the_queue(slurm):
    before, job = finished(slurm)
    for _ in range(3):
        work = slurm.start()
        slurm.executor.finish(before)
        seen = slurm.until(work, lambda seen: seen.ending)
        assert seen.ending.success and seen.job == job
        before = work
    slurm.executor.finish(before)
    slurm.wait_until_idle()
    assert slurm.cluster.jobs(states="all") == {job: "COMPLETED"}


def test_a_job_takes_only_what_fits_it(slurm):
    _, job = finished(slurm)
    misfits = [
        {"cores": 2},
        {"memory": GIB},
        {"time_limit": 7200},
        {"timeout": 3600},
        {"number": 2},
        {"slurm": {"comment": "other"}},
        {"avoid_nodes": ("n1", "n2")},
    ]
    for sizes in misfits:
        work = slurm.start("false", **sizes)
        assert slurm.look(work).job not in ("", job), sizes
    assert slurm.look(slurm.start(timeout=600, memory=1 << 20)).job == job


def test_a_gpu_is_not_kept_for_a_build_that_needs_none(make_bench):
    bench = make_bench(slurm={"partition": "gpu"})
    _, job = finished(bench, gpus=1)
    assert bench.look(bench.start()).job != job


def test_a_pending_attempt_jumps_the_queue_and_its_own_job_goes(make_bench):
    bench = make_bench(slurm={"nodelist": "n1"})
    first, job = bench.running(cores=2)
    second = bench.start("sleep 600", cores=2)
    own = bench.look(second).job
    bench.open_gate()
    bench.ending(first)
    bench.executor.finish(first)
    assert bench.until(second, lambda seen: seen.state == "running").job == job
    assert bench.cluster.jobs(states="all") == {job: "RUNNING", own: "CANCELLED"}


def test_a_late_cancel_of_a_finished_attempt_spares_the_next_build(slurm):
    first, job = finished(slurm)
    second, reused = slurm.running()
    assert reused == job
    slurm.restart()
    slurm.executor.cancel(first)
    slurm.ending(first)
    slurm.executor.finish(first)
    slurm.open_gate()
    assert slurm.ending(second).success


def test_a_job_that_dies_while_waiting_loses_nothing(slurm, mocker):
    mocker.patch.object(following, "HANDOVER_SECONDS", 0.3)
    _, job = finished(slurm)
    slurm.cluster.run("scancel", "--signal=KILL", "--full", job)
    slurm.wait_until_idle()
    work = slurm.start()
    assert slurm.ending(work).success and slurm.starts(work) == 1


@pytest.mark.parametrize(("script", "reuse"), [("true", False), ("false", True)])
def test_a_job_does_not_wait_after_a_failure_or_when_reuse_is_off(make_bench, script, reuse):
    bench = make_bench(reuse_jobs=reuse)
    _, job = finished(bench, script=script)
    bench.wait_until_idle()
    assert bench.until(bench.start(), lambda seen: seen.ending).job != job


def test_only_a_young_build_is_looked_at_often(slurm, mocker):
    work, _ = slurm.running()
    call = mocker.spy(slurm.host, "call")

    def pause():
        call.reset_mock()
        slurm.look(work)
        return next(each.kwargs["poll"] for each in call.call_args_list if each.args[0] == "attempts.watch")

    clock = mocker.patch.object(following, "time").monotonic
    clock.return_value = 0
    assert pause() == following.QUICKEST_POLL
    clock.return_value = time.monotonic() + 60
    assert pause() == following.POLL_SECONDS
