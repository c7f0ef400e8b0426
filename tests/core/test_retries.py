import pytest
from msgspec.structs import replace

from orchestrator.diagnosis import known
from orchestrator.model.attempt import Record, Retry
from orchestrator.model.events import Fetched
from orchestrator.model.resources import Rule
from orchestrator.model.units import GIB
from orchestrator.policy.triage import triage
from tests.support.runs import Play, host, planned

ONE = {"x": []}


def attempts(play, category, **ending):
    """Fails `x` until it is given up, and returns where and how each attempt ran."""
    starts = []
    while play["x"].status == "waiting":
        play.now += 10_000
        starts.append(play.start()["x"])
        play.fail("x", category, **ending)
    return starts


@pytest.mark.parametrize("category", ["compile", "link", "patch", "recipe", "license", "test"])
def test_never_retried(category):
    assert len(attempts(Play(ONE), category, transient=True)) == 1


def test_lack_of_memory_halves_the_cores_down_to_one():
    starts = attempts(Play(ONE, rules=[Rule(cores=8)]), "out-of-memory")
    assert [start.grant.cores for start in starts] == [8, 4, 2, 1]


def test_on_one_core_it_moves_to_a_larger_host():
    play = Play(ONE, {"small": host(1, 8), "large": host(1, 256, gpus=1)})
    assert [start.host for start in attempts(play, "out-of-memory")] == ["small", "large"]


def test_on_a_queue_memory_doubles_up_to_the_users_limit():
    play = Play(ONE, {"a": host(queue=True)}, rules=[Rule(cores=2, memory=4 * GIB, max_memory=12 * GIB)])
    grants = [start.grant for start in attempts(play, "out-of-memory", reason="out-of-memory")]
    assert [(grant.cores, grant.memory // GIB) for grant in grants] == [(2, 4), (2, 8), (2, 12), (1, 12)]


def test_downloads_back_off_and_a_404_does_not():
    play = Play(ONE)
    play.start()
    assert play.fail("x", "download").not_before == 10
    assert play.start() == {}
    play.now = 10
    play.start()
    assert play.fail("x", "download").not_before == 30
    assert len(attempts(play, "download")) == 3
    assert len(attempts(Play(ONE), "download", transient=False)) == 1


def test_budget_and_wait_survive_a_resume_and_a_failed_build_gets_new_ones():
    play = Play(ONE)
    play.start()
    play.fail("x", "download")
    play.record(planned(ONE, play.hosts))
    assert play.start() == {}
    assert len(attempts(play, "download")) == 4
    play.record(planned(ONE, play.hosts))
    assert len(attempts(play, "download")) == 5


@pytest.mark.parametrize("category", ["disk-full", "gpu"])
def test_a_bad_host_is_left_for_another(category):
    assert sorted(start.host for start in attempts(Play(ONE, {"a": host(), "b": host()}), category)) == [
        "a",
        "b",
    ]
    assert len(attempts(Play(ONE), category)) == 1


def test_a_bad_host_is_not_tried_over_and_over_while_the_other_is_out_of_reach():
    play = Play(ONE, {"a": host(), "b": host()})
    del play.hosts["b"]
    assert len(attempts(play, "disk-full")) == 2


def test_an_isolated_build_is_tried_on_three_hosts_at_most():
    play = Play(ONE, {name: host() for name in "abcde"}, isolated=True)
    assert len({start.host for start in attempts(play, "disk-full")}) == 3


def test_a_timeout_grows_only_within_the_users_limit():
    assert len(attempts(Play(ONE, rules=[Rule(timeout=100)]), "timeout")) == 1
    starts = attempts(Play(ONE, rules=[Rule(timeout=100, max_timeout=300)]), "timeout")
    assert [start.grant.timeout for start in starts] == [100, 200, 300]


def test_our_own_guess_of_a_queues_time_limit_grows():
    play = Play(ONE, {"a": host(queue=True)})
    limit = play.start()["x"].grant.time_limit
    assert play.fail("x", "timeout", elapsed=limit).time_limit > limit


def test_tests_are_retried_by_rule_or_when_flaky_but_never_twice_for_one_failure():
    assert len(attempts(Play(ONE, rules=[Rule(retry_tests=3)]), "test")) == 4
    assert len(attempts(Play(ONE, rules=[Rule(retry_tests=3)]), "test", captures=["test_a"])) == 2
    assert len(attempts(Play(ONE), "test", triage="FLAKY")) == 2
    assert len(attempts(Play(ONE, rules=[Rule(retry_tests=0)]), "test", triage="FLAKY")) == 1


def test_an_attempt_of_an_outdated_recipe_is_tried_again():
    play = Play(ONE)
    play.start()
    play.record(planned(ONE, play.hosts, digest="edited"))
    assert isinstance(play.fail("x", "compile"), Retry)


def test_a_late_need_waits_for_its_provider():
    play = Play({"x": [], "other": [], "provider": []}, isolated=True)
    play.start()
    play.fail("x", "missing-dependency", lacks=("pkgconfig(foo) >= 1",))
    play.succeed("other", provides=("other = 1",))
    assert play.start() == {}
    play.succeed("provider", provides=("pkgconfig(foo) = 1.2",))
    assert list(play.start()) == ["x"]


def test_what_a_retry_changed_outlasts_a_late_need_and_a_second_fetch():
    play = Play({"x": [], "provider": []}, rules=[Rule(match="x", cores=4)], isolated=True)
    play.start()
    play.fail("x", "out-of-memory")
    play.start()
    play.fail("x", "missing-dependency", lacks=("foo",))
    play.succeed("provider", provides=("foo",))
    play.record(Fetched(0, "t:x"))
    assert play.start()["x"].grant.cores == 2


def test_lost_attempts_do_not_use_up_the_waits_for_a_service():
    play = Play(ONE)
    for _ in range(4):
        play.start()
        play.fail("x", "connection", reason="lost")
    assert len(attempts(play, "connection")) == 5


def record(run, captures=None, digest="d"):
    diagnosis = None if captures is None else known("test", "", captures=captures)
    return Record(run, "t", "x", "x", digest, "a", 0, captures is None, 1, 0, 0, 0, 0, diagnosis=diagnosis)


@pytest.mark.parametrize(
    ("history", "captures", "baseline", "expected"),
    [
        ([], ["a"], None, "FAILED"),
        ([record("1")], ["a"], None, "FLAKY"),
        ([record("1", digest="old")], ["a"], None, "FAILED"),
        ([replace(record("1"), target="other")], ["a"], None, "FAILED"),
        ([record("1", ["a"])], ["a"], None, "BROKEN_TRUNK"),
        ([record("1", ["b"])], ["a"], None, "FAILED"),
        ([record("1", [])], [], None, "FAILED"),
        ([record("now", ["a"])], ["a"], None, "FAILED"),
        ([record("1", ["a"]), record("2", ["b"])], ["a"], None, "FAILED"),
        ([record("1", ["a"]), record("2", ["b"])], ["a"], "1", "BROKEN_TRUNK"),
    ],
)
def test_triage(history, captures, baseline, expected):
    assert triage(record("now", captures), history, Rule(), baseline) == expected
