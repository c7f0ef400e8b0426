"""The real loop and its threads, at awkward moments."""

import errno
import random
import threading
import time

import pytest
from msgspec.structs import replace

from orchestrator.engine import collecting, hosts, loop
from orchestrator.engine.driver import Driver
from orchestrator.journal.run import BusyError, Order, RunFolder
from orchestrator.model import events
from orchestrator.model.attempt import Ending
from orchestrator.model.errors import HostError, InputError, UnreachableError
from orchestrator.model.resources import Rule
from tests.core.scripted import FAILURE, SUCCESS, Site
from tests.support.lab import wait_for
from tests.support.runs import planned, random_graph

ONE = {"x": []}


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "TICK_SECONDS", 0.01)
    sites = []

    def make(*words, **options):
        sites.append(Site(tmp_path, *words, **options))
        return sites[-1]

    yield make
    for site in sites:
        site.stop()


def failing(error, times=1_000_000):
    left = iter(range(times))

    def call(*_):
        if next(left, None) is not None:
            raise error

    return call


def test_a_run_keeps_its_logs_and_leaves_nothing_on_the_host(make):
    site = make({"x": [], "y": ["x"], "z": ["y"]}, script={"y": [FAILURE]}).start()
    assert site.result() == "failed"
    assert [site[name].status for name in "xyz"] == ["succeeded", "failed", "blocked"]
    assert site.log("y", 1) == "console.log of 1"
    assert not site.machines["a"].endings


def test_one_unreadable_result_does_not_cost_the_others(make):
    def refuse(source):
        if source.endswith("a.log"):
            raise HostError("Permission denied")

    site = make(ONE, script={"x": [FAILURE]})
    site.machines["a"].before["download"] = refuse
    site.start().result()
    assert site.log("x", 1, "b.log") == "results/b.log of 1"
    assert "Permission denied" in site.log("x", 1, "backend.log")


def test_logs_that_never_stop_coming_do_not_hold_up_an_ended_build(make):
    slow, gate = [f"slow{number}" for number in range(6)], threading.Event()
    site = make({name: [] for name in [*slow, "x"]}, script={name: [None] for name in [*slow, "x"]}, jobs=7)
    site.machines["a"].before["download"] = lambda source: (
        site["x"].attempts[0].attempt.token in source or gate.wait()
    )
    try:
        site.start().running(*slow, "x")
        site.end("x")
        site.until(lambda: site["x"].status == "succeeded")
    finally:
        gate.set()


def test_an_attempt_is_adopted_where_it_runs_after_the_workdir_has_changed(make):
    site = make(ONE, script={"x": [None]}).start()
    site.running("x")
    site.stop()
    site.machines["a"].workdir = "/two"
    site.end("x")
    assert site.start().result() == "succeeded"
    assert site.launched == [("x", "a")]


def test_an_ending_found_on_resume_is_judged_knowing_its_host(make, monkeypatch):
    site = make(ONE, script={"x": [None]})
    site.capacities["a"] = replace(site.capacities["a"], queue=True)
    site.start().running("x")
    site.stop()
    site.end("x", Ending(reason="timeout", elapsed=1e9))
    react = Driver._react
    monkeypatch.setattr(Driver, "_react", lambda *words: (react(*words), time.sleep(0.1)))
    assert site.start().result() == "succeeded"


def test_a_cancel_that_crosses_a_failed_launch(make):
    site = make({"x": [], "y": []}, script={"y": [None]})
    machine = site.machines["a"]
    machine.before["ship"] = failing(UnreachableError("cut"), 1)

    def diagnose(logs, ending):
        # The driver is about to give the attempts back.
        del site.diagnose
        site.folder.send(Order(cancel=("t:x",)))
        site.until(lambda: site["x"].canceling)
        site.ticks(2)
        return site.diagnose(logs, ending)

    site.diagnose = diagnose
    site.start().running("y")
    site.end("y")
    assert site.result() == "canceled"


def test_a_build_that_never_reached_its_host_is_canceled_without_it(make):
    site = make(ONE)

    def ship():
        site.folder.send(Order(cancel=("t:x",)))
        site.until(lambda: site["x"].canceling)
        site.ticks(2)
        site.machines["a"].up = False

    site.machines["a"].before["ship"] = ship
    assert site.start().result() == "canceled"


def test_a_cancel_that_the_host_could_not_do_is_repeated(make):
    site = make(ONE, script={"x": [None]}).start()
    site.running("x")
    site.machines["a"].before["cancel"] = failing(HostError("No space left on device"), 2)
    site.folder.send(Order(cancel=("t:x",)))
    assert site.result() == "canceled"


def test_orders_that_a_controller_never_read_do_not_reach_the_next(make):
    site = make(ONE)
    with site.folder.locked():
        site.folder.send(Order(cancel=("t:x",)))
    assert site.start().result() == "succeeded"


def test_a_controller_that_was_taken_over_stops_although_it_has_nothing_to_record(make):
    site = make(ONE, script={"x": [None]}).start()
    site.running("x")
    (site.folder.path / "lock" / "2").write_text("{}")
    with pytest.raises(BusyError, match="taken over"):
        site.result()


def test_a_job_that_cannot_be_made_fails_its_build_and_not_the_host(make):
    site = make(ONE)
    site.job = failing(InputError("bad option"))
    assert site.start().result() == "failed"
    assert site["x"].attempts[0].ending.reason == "rejected"


def test_a_silent_host_holds_its_build_until_it_is_given_up_or_declared_dead(make):
    site = make(ONE, "ab", script={"x": [None]})
    site.config = replace(site.config, give_up_after=0.1)
    site.start().running("x")
    silent = site["x"].attempts[0].attempt
    site.machines[silent.host].up = False
    assert site.result() == "unfinished"
    assert len(site.launched) == 1
    assert site.start(order=Order(dead=(silent.host,))).result() == "succeeded"
    assert site["x"].attempts[1].attempt.dead_owners == (silent.token,)


@pytest.mark.parametrize(("allowed", "attempts"), [(("a",), 1), (None, 2)])
def test_an_isolated_build_leaves_a_silent_host_only_for_one_that_can_take_it(
    make, monkeypatch, allowed, attempts
):
    monkeypatch.setattr(loop, "MOVE_AFTER_SECONDS", 0)
    site = make(ONE, "ab", script={"x": [None]}, isolated=True, rules=[Rule(hosts=allowed)]).start()
    site.running("x")
    machine = site.machines[site["x"].attempts[0].attempt.host]
    machine.up = False
    site.until(lambda: site.notices)
    if attempts == 1:
        site.ticks(5)
        assert site["x"].status == "running"
        site.end("x")
        machine.up = True
    assert site.result() == "succeeded"
    assert len(site["x"].attempts) == attempts


def test_a_run_that_stops_for_want_of_a_fitting_host_says_so(make):
    site = make(ONE, rules=[Rule(gpus=1)]).start()
    assert site.result() == "unfinished"
    assert site.notices == ["no host that answers can take x"]


def test_a_faulty_on_demand_machine_is_replaced_although_a_later_build_ended_well_on_it(make):
    site = make({"x": [], "y": []}, on_demand="a", script={"x": [None], "y": [None]}).start()
    site.running("x", "y")
    site.end("x", Ending(reason="disk-full"))
    site.until(lambda: site["x"].status == "waiting")
    site.ticks(2)
    site.end("y")
    assert site.result() == "succeeded"
    assert site.released == ["a"]


def test_an_on_demand_machine_is_kept_while_it_fetches(make):
    def fetch(*_):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(hosts, "IDLE_SECONDS", 0)
            site.ticks(3)
        return True

    site = make(ONE, on_demand="a", downloads="x")
    site.fetch = fetch
    assert site.start().result() == "succeeded"
    assert not site.released


def test_a_release_that_breaks_does_not_hang_the_run(make):
    site = make(ONE, on_demand="a", script={"x": [Ending(reason="disk-full")]})
    site.release = failing(OSError(errno.EROFS, "Read-only file system"))
    with pytest.raises(OSError, match="Read-only"):
        site.start().result()


@pytest.mark.parametrize("step", ["fetch", "accept"])
def test_a_step_that_keeps_losing_its_connection_does_not_spin(make, step):
    site, calls = make(ONE, downloads="x"), []
    setattr(site, step, lambda *_: (calls.append(time.monotonic()), failing(UnreachableError("cut"))()))
    site.start().until(lambda: len(calls) >= 2)
    assert calls[1] - calls[0] > 0.2


def test_a_crash_at_a_failed_fetch_leaves_no_words_in_the_next_attempts_log(make):
    def fetch(work, _):
        (work.directory / "console.log").write_text("404")
        return False

    site = make(ONE, downloads="x")
    site.fetch = fetch
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "orchestrator.journal.lines.Lines.append", lambda _, news: news and failing(OSError())()
        )
        with pytest.raises(OSError):
            site.start().result()
    del site.fetch
    assert site.start().result() == "succeeded"
    assert site.log("x", 1) == "console.log of 1"


def test_a_full_state_folder_stops_the_controller_and_loses_nothing(make):
    site = make(ONE)
    site.machines["a"].before["download"] = failing(OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(OSError, match="No space"):
        site.start().result()
    site.machines["a"].before.clear()
    assert site.start().result() == "succeeded"
    assert (site.launched, site.log("x", 1)) == ([("x", "a")], "console.log of 1")


def test_a_log_that_cannot_be_gzipped_stays_and_takes_no_more_room(tmp_path, monkeypatch):
    (tmp_path / "console.log").write_text("words")
    monkeypatch.setattr("os.fdatasync", failing(OSError(errno.ENOSPC, "")))
    with pytest.raises(OSError):
        collecting.pack(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["console.log"]


def test_a_build_that_leaves_the_plan_and_comes_back_keeps_its_logs(make):
    site = make(ONE, script={"x": [FAILURE]}).start()
    site.result()
    site.start(planned({"y": []}, site.capacities)).result()
    assert site.start(planned(ONE, site.capacities)).result() == "succeeded"
    assert [site.log("x", number) for number in (1, 2)] == ["console.log of 1", "console.log of 2"]


def test_a_running_build_whose_new_dependency_failed_is_blocked_when_it_ends(make):
    site = make({"x": [], "top": ["x"]}, script={"x": [None], "new": [FAILURE]}).start()
    site.running("x")
    site.stop()
    site.start(planned({"new": [], "x": ["new"], "top": ["x"]}, site.capacities, digest="edited", jobs=2))
    site.until(lambda: site["new"].status == "failed")
    site.end("x", FAILURE)
    assert site.result() == "failed"
    assert (site["x"].status, site["top"].status) == ("blocked", "blocked")


def test_builds_that_wait_in_vain_and_need_each_other_are_each_closed_once(make):
    lacking = Ending(exit_code=1, lacks=("z",))
    site = make(
        {"x": [], "y": [], "slow": []}, script={"x": [lacking], "y": [lacking], "slow": [None]}, jobs=3
    )
    site.start().running("slow")
    site.until(lambda: len(site.state.targets["t"].awaiting) == 2)
    site.stop()
    site.end("slow")
    assert site.start(planned({"x": [], "y": ["x"], "slow": []}, site.capacities)).result() == "failed"
    assert (site["x"].status, site["y"].status) == ("failed", "blocked")


def test_output_alone_does_not_make_the_loop_place_builds_again(make, monkeypatch, mocker):
    site = make(ONE, script={"x": [None]}).start()
    site.running("x")
    monkeypatch.setattr(loop, "TICK_SECONDS", 1)
    site.ticks(1)
    decide, before = mocker.spy(loop, "decide"), site._ticks
    files = site.machines["a"].files
    for _ in range(15):
        files[next(iter(files))] += b"more"
        time.sleep(0.02)
    assert decide.call_count <= site._ticks - before + 1


def test_the_end_of_a_run_is_recorded_once(make):
    site = make(ONE).start()
    site.result()
    site.start().result()
    assert sum(isinstance(event, events.RunEnded) for event in RunFolder(site.folder.path).events()) == 1


def test_an_ending_may_quote_a_name_that_is_not_utf8(make):
    site = make(ONE, script={"x": [Ending(exit_code=1, message="cannot remove caf\udce9")]}).start()
    assert site.result() == "failed"
    assert site["x"].attempts[0].ending.message == "cannot remove caf?"


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(2, 30))]
)
def test_random_outages_cancels_and_restarts_lose_nothing_and_run_nothing_twice(make, monkeypatch, seed):
    monkeypatch.setattr("orchestrator.engine.driver.LONGEST_PAUSE", 0.01)
    monkeypatch.setattr("orchestrator.engine.messages.RECONNECT_SECONDS", 0.01)
    chance = random.Random(seed)
    needs = random_graph(chance, 40)
    script = {name: [chance.choice([None, None, FAILURE, Ending(reason="lost")])] for name in needs}
    site = make(needs, "abc", script=script, downloads=list(needs)[::4]).start()

    def finish_some(share):
        for machine in site.machines.values():
            for directory, ending in list(machine.endings.items()):
                if ending is None and chance.random() < share:
                    machine.endings[directory] = SUCCESS

    def resume():
        site.stop()
        assert isinstance(site.outcome.exception(), KeyboardInterrupt | None)
        left = [name for name in needs if site[name].status != "succeeded"]
        site.start(
            planned({name: [need for need in needs[name] if need in left] for name in left}, site.capacities)
        )

    for _ in range(100):
        time.sleep(0.005)
        finish_some(0.2)
        chance.choice(list(site.machines.values())).up = chance.random() < 0.7
        if (roll := chance.random()) < 0.1:
            resume()
        elif roll < 0.2:
            site.folder.send(Order(cancel=(f"t:{chance.choice(list(needs))}",)))
    for machine in site.machines.values():
        machine.up = True
    for _ in needs:
        resume()
        wait_for(lambda: finish_some(1) or site.outcome.done(), "the run's end")
        if site.result() == "succeeded":
            break
    assert len(site.tokens) == len(set(site.tokens))
    for name in needs:
        *earlier, last = site[name].attempts
        assert last.ending.success and not any(attempt.ending.success for attempt in earlier)
        assert site.log(name, last.attempt.number) == f"console.log of {last.attempt.number}"
