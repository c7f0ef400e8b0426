"""What is asked of a real Slurm, and what it is known to refuse before anything is submitted."""

import json

import pytest
from msgspec.structs import replace

from orchestrator.executors.slurm import compute
from orchestrator.model.errors import HostError, InputError
from orchestrator.model.units import GIB, MIB

GUESSED = ("cores", "memory")


def asked(bench, **sizes):
    return dict(word[2:].partition("=")[::2] for word in bench.executor.describe(bench.grant(**sizes))[1:])


def test_a_job_gets_what_its_grant_says(make_bench):
    bench = make_bench(slurm={"partition": "cpu", "comment": "it's $(text)"}, jobs=7)
    capacity = bench.executor.capacity()
    assert (capacity.cores, capacity.memory, len(capacity.gpus), capacity.jobs) == (2, 4000 * MIB, 2, 7)
    rule = {"partition": "gpu"}
    work, job = bench.running("echo on $CUDA_VISIBLE_DEVICES", cores=2, gpus=2, timeout=3000, slurm=rule)
    assert bench.cluster.jobs("%P %c %m %l %k")[job] == "gpu 2 200M 1:00:00 it's $(text)"
    bench.open_gate()
    assert bench.ending(work).node == "g1"
    assert bench.log(work).endswith("\non 0,1\n")


def test_only_guesses_are_lowered_to_fit_a_partition(make_bench):
    bench = make_bench(slurm={"partition": "short"})
    assert bench.executor.capacity().usable_memory == 1000 * MIB
    guess = {"cores": 2, "memory": 3 * GIB, "time_limit": 86400, "guessed": GUESSED}
    assert asked(bench, **guess).items() >= {"cpus-per-task": "1", "mem": "1000M", "time": "30"}.items()
    assert asked(bench, timeout=1500)["time"] == "30"
    refused = bench.executor.check(
        {
            "guess": bench.grant(**guess),
            "cores": bench.grant(cores=2),
            "memory": bench.grant(memory=3 * GIB),
            "time": bench.grant(timeout=7200),
            "option": bench.grant(slurm={"time": "1-0"}),
        }
    )
    assert refused == {
        "cores": "allocation failure: Requested node configuration is not available",
        "memory": "partition short allows 1000 MiB of memory, not 3 GiB",
        "time": "partition short allows 30m00s, not 2h00m",
        "option": "partition short allows 30m00s, not 24h00m",
    }
    assert bench.ending(bench.start(**guess)).success


def test_the_users_options_replace_our_guesses_and_a_rule_wins(make_bench):
    bench = make_bench(slurm={"time": "12:00:00", "mem-per-cpu": "100M", "gres": "tmp:1", "exclude": "n1"})
    guessed = asked(bench, guessed=GUESSED, avoid_nodes=("n2",))
    assert (guessed["time"], guessed["mem-per-cpu"], guessed["exclude"]) == ("12:00:00", "100M", "n1,n2")
    assert "mem" not in guessed
    ruled = asked(bench, timeout=60000, gpus=1)
    assert (ruled["time"], ruled["mem"], ruled["gres"]) == ("1050", "200M", "tmp:1,gpu:1")
    assert "mem-per-cpu" not in ruled
    assert asked(bench, gpus=1, slurm={"gres": "gpu:a100:1"})["gres"] == "gpu:a100:1"


@pytest.mark.parametrize(
    ("sizes", "why"),
    [
        ({"gpus": 1}, "nodes with 1 GPU are in partition gpu"),
        ({"slurm": {"partition": "gone"}}, "invalid partition specified: gone"),
        ({"slurm": {"partiton": "cpu"}}, "unrecognized option '--partiton=cpu'"),
        ({"slurm": {"array": "1-9"}}, "array is set by the orchestrator itself"),
    ],
)
def test_a_refusal_names_its_cause_and_submits_nothing(slurm, sizes, why):
    assert why in slurm.executor.check({"a": slurm.grant(**sizes)})["a"]
    with pytest.raises(InputError, match=why):
        slurm.start(**sizes)
    assert not slurm.cluster.jobs()


def test_each_distinct_request_is_tested_once(slurm):
    slurm.cluster.intercept("sbatch")
    assert slurm.executor.check({str(n): slurm.grant(cores=1 + n % 2, expected=n) for n in range(2000)}) == {}
    assert len(slurm.cluster.calls("sbatch")) == 2


def test_a_guessed_time_shrinks_to_a_limit_that_no_partition_shows(slurm):
    # What Slurm says under a QOS, which needs an accounting database.
    slurm.cluster.intercept(
        "sbatch",
        """[[ $* =~ --time=([0-9]+) ]] && ((BASH_REMATCH[1] > 130)) && {
        echo "sbatch: error: QOSMaxWallDurationPerJobLimit
        sbatch: error: Batch job submission failed: Job violates accounting/QOS policy (job submit limit," \\
        "user's size and/or time limits)" >&2; exit 1; }""",
    )
    _, job = slurm.running(time_limit=4 * 3600)
    assert slurm.cluster.jobs("%l")[job] == "2:00:00"
    assert "QOSMaxWall" in slurm.executor.check({"a": slurm.grant(timeout=3 * 3600)})["a"]


def test_a_guessed_time_shrinks_while_such_a_limit_keeps_its_job_pending(slurm):
    over = r"/|PENDING||0:00|[34]:00:00|/s/[^|]*$/QOSMaxWallDurationPerJobLimit/"
    slurm.cluster.intercept("squeue", f'"$real" "$@" | sed "{over}"; exit')
    work = slurm.start(time_limit=4 * 3600, slurm={"begin": "now+1hour"})
    job = slurm.until(work, lambda seen: seen.note == "pending: BeginTime").job
    assert slurm.cluster.jobs("%l")[job] == "2:00:00"


def test_no_memory_is_guessed_where_slurm_ignores_it(slurm):
    assert "mem" not in asked(slurm, guessed=GUESSED)


def test_nodes_that_declare_no_memory_are_asked_for_none(make_bench):
    bench = make_bench({"memory": 1})
    assert bench.executor.capacity().usable_memory > GIB
    assert bench.ending(bench.start(memory=GIB)).success


def test_a_bad_node_is_avoided_while_there_is_another(slurm):
    assert slurm.ending(slurm.start("false", avoid_nodes=("n1",))).node == "n2"
    assert slurm.ending(slurm.start(avoid_nodes=("n1", "n2"))).success


def test_defaults_and_an_enclosing_job_do_not_leak(make_bench):
    inherited = {"SBATCH_PARTITION": "gpu", "SBATCH_ARRAY_INX": "1-3", "SQUEUE_PARTITION": "gpu"}
    inherited |= {"SLURM_MEM_PER_CPU": "9", "CUDA_VISIBLE_DEVICES": "7", "MINE": "kept"}
    exports = " ".join(f"{name}={value}" for name, value in inherited.items())
    bench = make_bench(setup=f'[ -n "$SLURMD_NODENAME" ] || export {exports}')
    work = bench.start("echo $SLURM_JOB_PARTITION $MINE $SLURM_MEM_PER_CPU $CUDA_VISIBLE_DEVICES; false")
    assert bench.ending(work).reason == ""
    assert bench.log(work).endswith("\ncpu kept\n")
    assert len(bench.cluster.jobs(states="all")) == 1


def test_a_host_without_slurm_or_without_its_controller_says_so(slurm):
    slurm.cluster.intercept("sinfo", "exit 127")
    with pytest.raises(InputError, match="sinfo was not found"):
        slurm.executor.capacity()
    slurm.cluster.intercept("sinfo", "echo 'Unable to contact slurm controller' >&2; exit 1")
    with pytest.raises(HostError, match="Slurm does not answer on login: Unable to contact"):
        slurm.executor.capacity()


def test_other_cpus_on_the_nodes_move_planning_there(make_bench, tmp_path):
    # Under linux32 the kernel names another architecture.
    python = tmp_path / "node" / "python3"
    python.parent.mkdir()
    python.write_text('#!/bin/sh\nPATH=${PATH#*:} exec linux32 python3 "$@"\n')
    python.chmod(0o755)
    on_nodes = f'[ -z "$SLURMD_NODENAME" ] || export PATH={python.parent}:$PATH TREE=node'
    bench = make_bench(ssh=True, setup=on_nodes, slurm={"partition": "gpu", "mail-type": "NONE"})
    platform = bench.executor.platform()
    assert platform == replace(bench.host.facts().platform, arch=platform.arch) != bench.host.facts().platform
    argv = [*bench.executor.launcher(), "sh", "-c", "echo $SLURMD_NODENAME $TREE; cat"]
    assert bench.host.call("commands.run", argv=argv, data=b"input")["out"] == "g1 node\ninput"
    bench.restart()
    assert bench.executor.platform() == platform
    assert len(bench.cluster.jobs(states="all")) == 2


@pytest.mark.parametrize(("place", "jobs"), [("login", 0), ("compute", 1)])
def test_the_user_may_say_where_to_resolve(make_bench, place, jobs):
    bench = make_bench(resolve_on=place)
    bench.executor.platform()
    assert ("srun" in bench.executor.launcher()) == (place == "compute")
    assert len(bench.cluster.jobs(states="all")) == jobs


def test_a_full_cluster_does_not_hold_up_planning(slurm, mocker):
    mocker.patch.object(compute, "PROBE_WAIT", 1)
    blocker = slurm.cluster.block()
    assert slurm.executor.platform() == slurm.host.facts().platform
    assert list(slurm.cluster.jobs()) == [blocker]
    (cached,) = (slurm.root / "state" / "cache").iterdir()
    assert json.loads(cached.read_text())["platform"]["arch"] == slurm.host.facts().platform.arch
    cached.write_text("{")
    slurm.restart()
    slurm.cluster.intercept("scontrol", '"$real" "$@" | sed "s/Arch=[^ ]*/Arch=riscv64/"; exit')
    assert slurm.executor.platform().arch == "riscv64"
    assert "srun" in slurm.executor.launcher()
