"""Whole runs through the command, with real EasyBuild on a real Slurm."""

import sys
from pathlib import Path

import pytest

from orchestrator.config import load
from tests.support.lab import read_log, wait_for
from tests.support.slurm import LIMITS_MEMORY, Cluster

JOB = "$SLURM_JOB_ID $SLURM_JOB_PARTITION $SLURM_CPUS_PER_TASK gpu=$CUDA_VISIBLE_DEVICES"
WHERE = f"echo {JOB} > %(installdir)s/job"
GPU_RULE = '[[rules]]\nmatch = "torch/*"\ncores = 2\nmemory = "2G"\ngpus = 1\ntimeout = "50h"\n'
ON_GPUS = 'slurm = { partition = "gpu" }\n'


def job_of(tree, name):
    return (tree / "software" / name / "1" / "job").read_text().split()


@pytest.mark.parametrize("ssh", [False, True], ids=["login-node", "over-ssh"])
def test_each_build_gets_its_own_request_and_a_chain_shares_a_job(lab, cluster, configure, ssh):
    configure(GPU_RULE + ON_GPUS, ssh=ssh)
    lab.recipe("zlib", run=[WHERE])
    lab.recipe("python", ["zlib"], [WHERE])
    builds = lab.builds("submit", lab.recipe("torch", ["python"], [WHERE]))
    assert all(Path(build["attempts"][0]["directory"], "success").exists() for build in builds.values())
    assert job_of(lab.prefix, "torch")[1:] == ["gpu", "2", "gpu=0"]
    assert job_of(lab.prefix, "zlib")[1:] == ["cpu", "1", "gpu="]
    assert job_of(lab.prefix, "python") == job_of(lab.prefix, "zlib")
    wait_for(lambda: not cluster.jobs(), "an empty queue", seconds=15)


def test_the_dry_run_shows_each_request_and_names_one_that_cannot_be_met(lab, cluster, configure):
    lab.recipe("zlib")
    torch = lab.recipe("torch", ["zlib"])
    configure(GPU_RULE + ON_GPUS)
    shown = " ".join(lab.run("submit", "--dry-run", torch).stdout.split())
    assert "--cpus-per-task=2 --time=3150 --mem=2048M --partition=gpu --gres=gpu:1" in shown
    assert "--cpus-per-task=1 --time=240" in shown
    configure(GPU_RULE)
    (problem,) = lab.json("submit", torch, status=1)["problems"]
    assert problem["build"] == "torch/1" and "nodes with 1 GPU are in partition gpu" in problem["message"]
    assert not cluster.jobs() and not (lab.prefix / "software").exists()


def test_the_graph_is_resolved_as_the_compute_nodes_see_it(lab, configure):
    configure(resolve_on="compute")
    lab.recipe("zlib")
    on_nodes = "import os as _os\ndependencies = [('zlib', '1')] if 'SLURMD_NODENAME' in _os.environ else []"
    assert list(lab.builds("plan", lab.recipe("torch", extra=on_nodes))) == ["zlib/1", "torch/1"]


def test_status_tells_why_a_job_waits_and_cancel_leaves_none(lab, cluster, configure):
    configure(jobs=2, resolve_on="login")
    blocker = cluster.block()
    controller = lab.start("submit", *(lab.recipe(name) for name in "abc"))
    wait_for(lambda: "pending: Resources" in lab.run("status", status=None).stdout, "the reason")
    ours = set(cluster.jobs()) - {blocker}
    assert len(ours) == 2 and f"job {min(ours, key=int)}: " in lab.run("status", status=3).stdout
    controller.kill()
    controller.wait()
    lab.run("cancel", status=None)
    assert list(cluster.jobs()) == [blocker]
    assert {build["state"] for build in lab.builds("status", status=1).values()} == {"canceled"}


def test_two_targets_and_a_resume_of_the_one_that_failed(lab, configure):
    trees = {name: lab.root / name for name in ("a100", "h100")}
    configure(
        "".join(
            f'[targets.{name}]\nhosts = ["cluster"]\n[targets.{name}.easybuild]\nprefix = "{tree}"\n'
            for name, tree in trees.items()
        )
    )
    broken = lab.root / "broken"
    broken.touch()
    fail = f"if [[ %(installdir)s = */h100/* && -e {broken} ]]; then echo 'x.c:1:1: error: no'; exit 1; fi"
    recipe = lab.recipe("zlib", run=[fail])
    first = lab.json("submit", recipe, "--target", "a100", "--target", "h100", status=1)["builds"]
    assert {build["target"]: build["state"] for build in first} == {"a100": "succeeded", "h100": "failed"}
    (failed,) = next(build["attempts"] for build in first if build["target"] == "h100")
    assert failed["diagnosis"]["failure_lines"][0] == "x.c:1:1: error: no"
    broken.unlink()
    second = lab.json("resume")["builds"]
    assert {build["target"]: len(build["attempts"]) for build in second} == {"a100": 1, "h100": 2}


@pytest.mark.soak  # the kill shows only after two missed beats
def test_a_job_killed_for_memory_is_retried_with_more(lab, configure):
    hungry = f"{sys.executable} -c 'import time; x = b\"x\" * 300 * 2**20; time.sleep(2.5)'"
    with Cluster(**LIMITS_MEMORY) as strict:
        configure('[[rules]]\nmemory = "300M"\nmax_memory = "1G"\n', on=strict, resolve_on="login")
        first, second = lab.builds("submit", lab.recipe("llvm", run=[hungry]))["llvm/1"]["attempts"]
        assert list(strict.jobs("%m", states="all").values()) in (["300M", "600M"], ["600M", "300M"])
    assert first["diagnosis"]["category"] == "out-of-memory"
    assert "exceeded memory limit" in read_log(Path(first["directory"], "slurm.log"))
    assert Path(second["directory"], "success").exists()


@pytest.mark.soak  # a beat must be missing for a minute and a half
def test_a_failed_node_holds_its_build_until_the_user_takes_it_over(lab, cluster, configure):
    configure()
    text = (lab.root / "orchestrator.toml").read_text()
    lab.configure(f'give_up_after = "1s"\n{text}')
    began = lab.root / "began"
    controller = lab.start(
        "submit", lab.recipe("slow", run=[f"[ -e {began} ] || {{ touch {began}; sleep 600; }}"])
    )
    wait_for(began.exists, "the build")
    (node,) = cluster.jobs("%N").values()
    cluster.fail_node(node)
    out, err = controller.communicate()
    assert controller.returncode == 3 and "--take-over cluster" in out + err
    attempts = lab.builds("resume", "--take-over", "cluster")["slow/1"]["attempts"]
    assert len(attempts) == 2 and (lab.prefix / "software/slow/1/ok").exists()


def test_the_example_configuration_loads():
    config = load(str(Path(__file__).parents[2] / "configs" / "cluster.toml"))
    assert config.hosts["cluster"].slurm == {"partition": "build", "account": "software"}
    assert set(config.targets) == {"a100", "h100"}
