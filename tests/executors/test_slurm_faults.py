"""What befalls jobs on a real Slurm loses nothing, and no attempt runs twice."""

import signal
import sys
import time
from pathlib import Path

import pytest

from orchestrator.executors.slurm import following, queue
from orchestrator.model.units import MIB
from tests.support.lab import wait_for
from tests.support.slurm import LIMITS_MEMORY

PREEMPTING = """\
PartitionName=cpu Nodes=n1 Default=YES PriorityTier=1
PartitionName=urgent Nodes=n1 PriorityTier=2
PartitionName=other Nodes=n2,g1"""
FORGET = '"$real" "$@" | grep -v "|zlib.*"; exit 0'  # as squeue does, minutes after a job's end


def test_a_pending_job_shows_why_and_goes_when_canceled(slurm):
    blocker = slurm.cluster.block()
    work = slurm.start()
    seen = slurm.until(work, lambda seen: seen.note == "pending: Resources")
    assert (seen.state, slurm.cluster.jobs()[seen.job]) == ("queued", "PENDING")
    slurm.restart()
    slurm.executor.cancel(work)
    assert list(slurm.cluster.jobs()) == [blocker]
    assert slurm.ending(work).reason == "canceled" and not slurm.starts(work)


def test_an_administrator_cancels_a_running_and_a_pending_job(slurm):
    running, job = slurm.running()
    pending = slurm.start(slurm={"begin": "now+1hour"})
    slurm.cluster.run("scancel", *slurm.cluster.jobs())
    ending = slurm.ending(running)
    assert (ending.reason, ending.message) == ("canceled", f"Slurm job {job} was canceled from outside")
    assert "CANCELLED AT" in (running.directory / "slurm.log").read_text()
    ending = slurm.ending(pending)
    assert ending.reason == "canceled" and "before the build started" in ending.message
    slurm.restart()
    assert slurm.ending(pending) == ending


@pytest.mark.parametrize("purged", [pytest.param(False, marks=pytest.mark.soak), True])
def test_a_job_killed_for_memory(make_bench, mocker, purged):
    bench = make_bench(LIMITS_MEMORY)
    work = bench.start(
        f"{sys.executable} -c 'import time; x = b\"x\" * 99**4; time.sleep(600)'", memory=80 * MIB
    )
    bench.wait_until_idle()
    if purged:
        bench.cluster.intercept("squeue", FORGET)
        bench.restart()
        mocker.patch.object(following, "STALE_SECONDS", 0.5)
    ending = bench.ending(work)
    assert ending.reason == "out-of-memory" and ending.node in ("n1", "n2")


def test_a_kill_by_the_jobs_cgroup_shows_only_in_its_state(slurm):
    # Making cgroups takes privileges. The compiler dies, the build fails, and Slurm knows why.
    slurm.cluster.intercept("squeue", '"$real" "$@" | sed s/COMPLETED/OUT_OF_MEMORY/; exit')
    ending = slurm.ending(slurm.start("exit 2"))
    assert (ending.reason, ending.exit_code) == ("out-of-memory", 2)


def test_accounting_tells_of_a_purged_job(slurm):
    work = slurm.start("exit 2")
    slurm.wait_until_idle()
    ((job, name),) = slurm.cluster.jobs("%j", states="all").items()
    slurm.cluster.intercept("squeue", FORGET)
    slurm.cluster.intercept("sacct", f"echo '{job}|OUT_OF_MEMORY|n1|00:00:01|{name}'; exit")
    assert slurm.ending(work).reason == "out-of-memory"


def test_a_purged_record_changes_no_outcome(slurm):
    good, bad = slurm.start(), slurm.start("exit 2")
    wait_for(lambda: all(Path(work.host_directory, "exit.json").exists() for work in (good, bad)), "both")
    lost = slurm.start(slurm={"begin": "now+1hour"})
    slurm.cluster.intercept("squeue", FORGET)
    assert slurm.ending(good).success
    assert (slurm.ending(bad).success, slurm.ending(bad).reason) == (False, "")
    assert slurm.ending(lost).reason == "lost"


@pytest.mark.soak  # Slurm looks at time limits twice a minute
def test_a_time_limit_ends_a_build_and_is_not_held_against_one_that_inherited_the_job(slurm):
    first = slurm.start()
    slurm.ending(first)
    (heir, reused), (own, job) = slurm.running(), slurm.running()
    for each in (reused, job):
        slurm.cluster.run("scontrol", "update", f"JobId={each}", "EndTime=now+1")
    assert slurm.ending(own).reason == "timeout"
    ending = slurm.ending(heir)
    assert ending.reason == "lost" and "too little time left" in ending.message


@pytest.mark.parametrize("mode", [pytest.param("CANCEL", marks=pytest.mark.soak), "REQUEUE"])
def test_a_preempted_job_is_lost_and_leaves_the_queue(make_bench, mode):
    bench = make_bench(
        {"partitions": PREEMPTING, "PreemptType": "preempt/partition_prio", "PreemptMode": mode}
    )
    work, job = bench.running(cores=2)
    bench.cluster.run("scontrol", "update", f"JobId={job}", "Requeue=1")
    bench.cluster.run("sbatch", "-p", "urgent", "-c2", "-o/dev/null", "--wrap=true")
    ending = bench.ending(work)
    assert ending.reason == "lost" and ending.message.endswith(("was preempted", "was requeued"))
    bench.wait_until_idle()
    assert bench.starts(work) == 1


def test_a_requeued_job_that_starts_again_does_not_build_again(slurm):
    work, job = slurm.running()
    slurm.cluster.run("scontrol", "update", f"JobId={job}", "Requeue=1")
    slurm.cluster.run("scontrol", "requeue", job)
    wait_for(lambda: slurm.cluster.jobs()[job] == "PENDING", "the requeue")
    slurm.cluster.run("scontrol", "update", f"JobId={job}", "StartTime=now")
    slurm.wait_until_idle()
    assert slurm.ending(work).reason == "lost"
    assert slurm.starts(work) == 1


def test_a_failed_node_holds_its_build_until_it_is_back(slurm, mocker):
    mocker.patch.object(following, "STALE_SECONDS", 0)
    work, job = slurm.running()
    node = slurm.cluster.jobs("%N")[job]
    slurm.cluster.crash_node(node)
    assert slurm.until(work, lambda seen: "no sign of life" in seen.note).state == "running"
    slurm.cluster.fail_node(node)
    seen = slurm.until(work, lambda seen: seen.held)
    assert seen.state == "running" and f"node {node} does not respond" in seen.note
    assert not (slurm.root / "recovered").exists()
    slurm.cluster.start_node(node, rebooted=True)
    ending = slurm.ending(work)
    assert (ending.reason, ending.node) == ("lost", node) and "node that failed" in ending.message
    assert (slurm.root / "recovered").exists()


@pytest.mark.parametrize("isolated", [False, True])
def test_a_build_on_a_failed_node_ends_at_once_if_isolated_or_canceled(slurm, mocker, isolated):
    mocker.patch.object(following, "STALE_SECONDS", 0.5)
    work, job = slurm.running(isolated=isolated)
    slurm.cluster.fail_node(slurm.cluster.jobs("%N")[job])
    if not isolated:
        slurm.until(work, lambda seen: seen.held)
        slurm.executor.cancel(work)
    assert slurm.ending(work).reason == ("lost" if isolated else "canceled")


def test_a_build_that_slurm_has_forgotten_goes_on(slurm):
    work, _ = slurm.running()
    slurm.cluster.intercept("squeue", FORGET)
    assert "making sure" in slurm.until(work, lambda seen: seen.note).note
    slurm.open_gate()
    assert slurm.ending(work).success and not (slurm.root / "recovered").exists()


def test_another_job_with_our_jobs_id_is_left_alone(slurm):
    # Slurm counts again from its last saved state after a crash.
    work = slurm.start(slurm={"begin": "now+1hour"})
    (job,) = slurm.cluster.jobs()
    slurm.cluster.run("scontrol", "update", f"JobId={job}", "JobName=thesis")
    assert slurm.ending(work).reason == "lost"
    slurm.executor.cancel(work)
    assert slurm.cluster.jobs() == {job: "PENDING"}


def test_a_suspended_job_is_waited_for(slurm):
    work, job = slurm.running()
    slurm.cluster.run("scontrol", "suspend", job)
    slurm.until(work, lambda seen: seen.note == "its job is suspended")
    slurm.cluster.run("scontrol", "resume", job)
    slurm.open_gate()
    assert slurm.ending(work).success


@pytest.mark.parametrize(
    "sbatch",
    [
        'echo "Welcome! Maintenance in"; echo 2027; "$real" "$@"; echo "Bye"; exit',
        '"$real" "$@" >/dev/null; exit',
        '"$real" "$@" >/dev/null; echo "sbatch: error: Socket timed out on send/recv operation" >&2; exit 1',
        '"$real" "$@" >/dev/null; echo "wrapper: cannot write its log" >&2; exit 1',
        '"$real" "$@"; kill -KILL $PPID; exit',
    ],
    ids=["banner", "silent", "timed-out", "wrapper-fails", "connection-lost"],
)
def test_a_lost_or_garbled_reply_of_sbatch_makes_no_second_job(slurm, sbatch):
    slurm.cluster.intercept("sbatch", sbatch)
    work = slurm.start(slurm={"begin": "now+1hour"})
    job = slurm.until(work, lambda seen: seen.job).job
    slurm.cluster.run("scontrol", "update", f"JobId={job}", "StartTime=now")
    assert slurm.ending(work).success
    assert list(slurm.cluster.jobs(states="all")) == [job]


def test_a_full_queue_is_waited_out(slurm, mocker):
    mocker.patch.object(following, "LONGEST_PAUSE", 0.3)
    limit = 'echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2; exit 1'
    slurm.cluster.intercept("sbatch", limit)
    work = slurm.start()
    seen = slurm.until(work, lambda seen: len(slurm.cluster.calls("sbatch")) > 1)
    assert seen.state == "queued" and "QOSMaxSubmitJobPerUserLimit" in seen.note
    slurm.cluster.intercept("sbatch")
    assert slurm.ending(work).success


@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.soak)])
def test_builds_go_on_while_the_controller_is_down(make_bench, mocker, how):
    mocker.patch.multiple(following, LONGEST_PAUSE=0.3)
    mocker.patch.multiple(queue, LONGEST_PAUSE=0.3)
    bench = make_bench({"MessageTimeout": 2})
    old, _ = bench.running()
    bench.cluster.stop_controller(how)
    new = bench.start(cores=2)
    assert "Slurm does not answer" in bench.until(new, lambda seen: "answer" in seen.note).note
    bench.open_gate()
    assert bench.ending(old).success
    bench.cluster.start_controller()
    assert bench.ending(new).success
    assert bench.starts(old) == bench.starts(new) == 1


def test_a_setup_that_fails_on_the_node_is_quoted(make_bench):
    bench = make_bench(setup='[ -z "$SLURMD_NODENAME" ] || { echo "no such module here"; false; }')
    ending = bench.ending(bench.start())
    assert ending.reason == "rejected" and ending.message.endswith("started: no such module here")


def test_a_node_that_cannot_see_the_workdir_is_named(slurm):
    slurm.cluster.intercept("sbatch", 'exec "$real" "$@" --output=/nonexistent/out')
    ending = slurm.ending(slurm.start())
    assert (
        ending.reason == "lost" and f"check that node {ending.node} sees the host's workdir" in ending.message
    )


def test_waiting_and_running_builds_share_one_rare_listing(slurm, mocker):
    mocker.patch.multiple(following, QUIET_SECONDS=15, USUAL_PAUSE=5)
    slurm.cluster.intercept("squeue")
    began = time.monotonic()
    works = [slurm.start(gated=True) for _ in range(12)]
    tokens = [work.attempt.token for work in works]
    wait_for(lambda: slurm.executor.observe(works, 0.2)[tokens[-1]].note.startswith("pending"), "a reason")
    for _ in range(20):
        slurm.executor.observe(works, 0.05)
    assert len(slurm.cluster.calls("squeue")) <= 2 + (time.monotonic() - began) / following.USUAL_PAUSE
