import random

import pytest

from orchestrator.model import events
from orchestrator.model.attempt import Record
from orchestrator.model.resources import Rule
from orchestrator.model.state import RunState
from orchestrator.model.units import GIB
from orchestrator.policy.transitions import apply
from tests.support.runs import Play, host, planned, random_graph

TEN = {f"b{number}": [] for number in range(10)}


def test_the_longest_chain_starts_first():
    play = Play({"alone": [], "root": [], "middle": ["root"], "top": ["middle"]}, jobs=1)
    assert list(play.start()) == ["root"]


def test_ready_builds_share_a_small_host_and_a_lone_one_gets_it_all():
    play = Play({"base": [], "left": ["base"], "right": ["base"]}, {"a": host(2)})
    assert play.start()["base"].grant.cores == 2
    play.succeed("base")
    assert [start.grant.cores for start in play.start().values()] == [1, 1]


@pytest.mark.parametrize(
    ("capacity", "jobs", "at_once"),
    [
        (host(2), None, 2),
        (host(2), 6, 6),
        (host(64), 3, 3),
        (host(2, jobs=4), None, 4),
        (host(64, jobs=2), 6, 2),
    ],
)
def test_how_many_run_at_once(capacity, jobs, at_once):
    assert len(Play(TEN, {"a": capacity}, jobs=jobs).start()) == at_once


@pytest.mark.parametrize(
    ("capacity", "options", "parallelism"),
    [
        (host(2, whole=True), {}, [2, 2]),
        (host(2), {}, [1, 1]),
        (host(2, memory=4, whole=True), {}, [1, 1]),
        (host(2, whole=True), {"jobs": 3}, [1, 1, 1]),
        (host(2, whole=True), {"rules": [Rule("b0", cores=1)]}, [1, 1]),
    ],
)
def test_a_build_on_one_core_borrows_a_second_where_that_harms_nobody(capacity, options, parallelism):
    assert [
        start.grant.cores for start in Play(TEN, {"a": capacity}, **options).start().values()
    ] == parallelism


def test_memory_limits_builds_before_cores_do():
    assert len(Play(TEN, {"a": host(64, memory=4)}).start()) == 2
    assert len(Play(TEN, {"a": host(2, memory=20)}, rules=[Rule(memory=8 * GIB)], jobs=6).start()) == 2


def test_a_giant_gets_only_the_cores_that_memory_can_feed():
    grant = Play({"PyTorch": []}, {"a": host(128, memory=32)}).start()["PyTorch"].grant
    assert 4 <= grant.cores <= 8
    assert grant.memory <= 32 * GIB


def test_the_critical_path_gets_the_most_cores():
    starts = Play({"LLVM": [], "Rust": ["LLVM"], **TEN}, {"a": host(128, memory=512)}).start()
    assert starts["LLVM"].grant.cores > 4 * starts["b0"].grant.cores


def test_idle_hosts_shorten_a_giant_that_is_not_on_the_critical_path():
    needs = {"R-bundle-CRAN": [], "R-bundle-Bioconductor": ["R-bundle-CRAN"], "TensorFlow": []}

    def share(hosts):
        return Play(needs, hosts)["TensorFlow"].demand.cores

    assert share({name: host(128, memory=512) for name in "abcde"}) == 128
    assert share({"a": host(8)}) < 8


def test_each_gpu_build_has_its_own_devices_and_others_do_not_wait():
    needs = {"gpu1": [], "gpu2": [], "gpu3": [], "top": ["gpu1", "gpu2", "gpu3"], "plain": []}
    starts = Play(needs, {"a": host(gpus=2), "b": host()}, rules=[Rule("gpu*", gpus=1)]).start()
    assert sorted(gpu.device for start in starts.values() for gpu in start.grant.devices) == ["0", "1"]
    assert starts["plain"].grant.hide_gpus
    assert len(starts) == 3


def test_builds_spread_over_hosts():
    starts = Play({"x": [], "y": [], "z": []}, {name: host() for name in "abc"}).start()
    assert {start.host for start in starts.values()} == set("abc")


def test_small_builds_do_not_starve_a_large_one():
    needs = {"first": [], "big": ["first"], "after": ["big"], "last": ["after"], **TEN}
    play = Play(needs, {"a": host(2)}, rules=[Rule("big", cores=2)])
    other = next(name for name in play.start() if name != "first")
    play.now = 100
    play.succeed("first")
    assert play.start() == {}
    play.succeed(other)
    assert list(play.start()) == ["big"]


def test_later_rules_win_and_each_build_gets_its_own_request_on_a_queue():
    rules = [
        Rule(slurm={"account": "x"}),
        Rule("Py*", cores=8),
        Rule("PyTorch", cores=32, gpus=1, slurm={"partition": "gpu"}),
    ]
    starts = Play({"zlib": [], "PyTorch": []}, {"a": host(64, 512, 4, queue=True)}, rules=rules).start()
    small, large = starts["zlib"].grant, starts["PyTorch"].grant
    assert (small.cores, small.gpus, small.slurm) == (4, 0, {"account": "x"})
    assert (large.cores, large.gpus, large.slurm) == (32, 1, {"account": "x", "partition": "gpu"})
    assert large.memory > 10 * small.memory


def test_history_sizes_a_request_with_a_margin():
    record = Record("r", "t", "x", "x", "d", "a", 0, True, 8, 0, elapsed=1000, cpu=6000, peak_memory=40 * GIB)
    grant = Play({"x": []}, {"a": host(8, 512, queue=True)}, history={"x": [record]}).start()["x"].grant
    assert grant.cores == 8
    assert 48 * GIB < grant.memory <= 64 * GIB
    assert 2000 < grant.time_limit < 6000


def test_targets_share_hosts_fairly():
    starts = Play(TEN, {"a": host(4)}, targets=("one", "two")).start()
    assert sorted(key[:3] for key in starts) == ["one", "one", "two", "two"]


def test_a_host_that_keeps_failing_is_set_aside():
    play = Play({**TEN, "late": ["b9"]}, {"a": host(3), "b": host(8)})
    for name, start in play.start().items():
        if start.host == "a":
            play.fail(name, "connection", reason="lost")
    for name in [name for name in TEN if play[name].status == "running"]:
        play.succeed(name)
    assert {start.host for start in play.start().values()} <= {"b"}
    assert play.state.hosts["a"].set_aside(play.now)


@pytest.mark.parametrize("seed", range(40))
def test_any_run_keeps_within_its_hosts_and_ends(seed):
    chance = random.Random(seed)
    needs = random_graph(chance, 40)
    hosts = {
        name: host(chance.choice([4, 16, 128]), chance.choice([16, 256]), 2, whole=True)
        for name in "abc"[: 1 + seed % 3]
    }
    rules = [Rule("n1*", cores=4), Rule("n2*", memory=12 * GIB), Rule("*3", gpus=1)]
    play = Play(needs, hosts, rules=rules)
    while not play.state.finished:
        for name in play.start():
            assert all(play[need].status == "succeeded" for need in needs[name])
        for name, capacity in hosts.items():
            keys = play.state.hosts[name].running if name in play.state.hosts else ()
            grants = [play[key].attempts[-1].attempt.grant for key in keys]
            devices = [gpu for grant in grants for gpu in grant.devices]
            assert sum(grant.cores - grant.borrowed for grant in grants) <= capacity.cores
            assert sum(grant.memory for grant in grants) <= capacity.usable_memory
            assert len(devices) == len(set(devices))
        running = sorted(name for name in needs if play[name].status == "running")
        play.now += 100
        assert play.now < 100_000
        if (luck := chance.random()) < 0.02:
            left = {name: its for name, its in needs.items() if play[name].status != "succeeded"}
            play.record(planned(left, hosts, rules))
        elif luck < 0.04:
            play.record(events.CancelRequested(play.now, (f"t:{chance.choice(list(needs))}",)))
        elif running and luck < 0.25:
            play.fail(chance.choice(running), chance.choice(["compile", "out-of-memory", "download", "gpu"]))
        elif running:
            play.succeed(chance.choice(running))
    for name, its in needs.items():
        if play[name].status != "canceled":
            assert (play[name].status == "blocked") == any(play[need].status != "succeeded" for need in its)
    replayed = RunState()
    for event in play.events:
        apply(replayed, event)
    assert replayed == play.state
