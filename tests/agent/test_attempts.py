"""An attempt's life on its host: the agent's side and the supervisor's."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.model.errors import HostError
from tests.support.lab import wait_for

GATE = "echo waiting; until [ -e go ]; do sleep .05; done"
# One leaves the session, and one hides its environment.
ESCAPERS = "setsid sleep 1001 & env -i /bin/sleep 1002 &"


def sleepers(machine):
    lines = (path.read_bytes() for path in machine.seen("/proc").glob("[0-9]*/cmdline"))
    return [line for line in lines if line.split(b"\0")[0].endswith(b"sleep")]


def test_a_good_attempt_earns_its_success_file(attempt):
    good = attempt("echo devices $CUDA_VISIBLE_DEVICES")
    assert good.look() == {"state": "staged"}
    ending = good.start().ending()
    assert (ending["success"], ending["exit_code"], ending["node"]) == (True, 0, "node1")
    assert ending["peak_memory"] > 0
    assert good.read("live.log").endswith("\ndevices 3\n")
    assert good.look()["log_size"] == (good.path / "live.log").stat().st_size
    assert good.path.stat().st_mode & 0o777 == good.path.parent.stat().st_mode & 0o777 == 0o700
    good.call("discard")
    assert good.look() == {"state": "absent"}
    assert not good.path.exists()


def test_a_failed_attempt_has_none(attempt):
    bad = attempt("exit 16").start()
    ending = bad.ending()
    assert (ending["success"], ending["exit_code"], ending["reason"]) == (False, 16, "")
    assert not (bad.path / "success").exists()


def test_a_launch_repeated_at_once_and_later_runs_once(attempt, tmp_path):
    once = attempt("echo >> runs")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: once.start(), range(4)))
    assert once.ending()["success"]
    assert once.call("stage", job=once.job) == once.stamp
    once.start()
    assert (tmp_path / "runs").read_text() == "\n"


def test_a_start_that_was_held_up_on_the_way_does_not_run_a_later_copy(attempt):
    late = attempt("true")
    late.call("discard")
    late.call("stage", job=late.job)
    assert late.start().look() == {"state": "staged"}


def test_a_withdrawn_attempt_never_starts(attempt, tmp_path, python36, machine):
    withdrawn = attempt("touch ran")
    withdrawn.call("cancel")
    subprocess.run(machine.command(python36, withdrawn.path / "supervisor.py", withdrawn.path), check=True)
    assert withdrawn.start().ending()["reason"] == "canceled"
    assert not (tmp_path / "ran").exists()


def test_it_outlives_its_agent(attempt, agent, tmp_path):
    detached = attempt(GATE).start().wait_for_line("waiting")
    agent.disconnect()
    (tmp_path / "go").touch()
    wait_for((detached.path / "exit.json").exists, "the exit record")
    assert detached.ending()["success"]


def test_watching_returns_with_the_news(attempt, agent, tmp_path):
    watched = attempt(GATE).start().wait_for_line("waiting")
    known = {watched.directory: watched.look()}
    assert agent.call("attempts.watch", known=known, wait=0.1) == {}
    with ThreadPoolExecutor(1) as threads:
        idle = threads.submit(agent.call, "attempts.watch", known=known, wait=1000)
        agent.notify("attempts.interrupt")
        assert idle.result() == {}
        news = threads.submit(agent.call, "attempts.watch", known=known, wait=1000)
        (tmp_path / "go").touch()
        assert news.result()[watched.directory]["state"] == "ended"


def test_what_a_build_leaves_behind_is_ended_before_its_exit_record(attempt, machine):
    assert attempt(f"{ESCAPERS} sleep .1").start().ending()["success"]
    assert sleepers(machine) == []


def test_cancel_ends_every_process(attempt, machine):
    canceled = attempt(f"{ESCAPERS} echo waiting; wait").start().wait_for_line("waiting")
    canceled.call("cancel")
    ending = canceled.ending()
    assert (ending["success"], ending["reason"]) == (False, "canceled")
    assert sleepers(machine) == []


def test_a_timeout_ends_even_a_build_that_ignores_the_request(attempt, machine):
    ending = attempt("trap '' TERM; sleep 1000", timeout=0.5).start().ending()
    assert (ending["success"], ending["reason"]) == (False, "timeout")
    assert sleepers(machine) == []


def test_a_killed_supervisors_processes_are_ended_and_its_task_tidies_up(attempt, machine, tmp_path):
    orphan = attempt(f"{ESCAPERS} echo waiting; wait").start().wait_for_line("waiting")
    machine.kill(orphan.supervisor)
    ending = orphan.ending()
    assert (ending["success"], ending["reason"]) == (False, "lost")
    assert "supervisor was killed" in ending["message"]
    assert sleepers(machine) == []
    assert (tmp_path / "recovered").exists()


def test_after_a_reboot_the_attempt_is_lost(attempt, machine):
    lost = attempt(GATE).start().wait_for_line("waiting")
    machine.reboot()
    ending = lost.ending()
    assert (ending["reason"], ending["message"]) == ("lost", "its host was restarted")


def test_another_host_never_takes_it_for_dead(attempt, machine, start_agent):
    elsewhere = attempt(GATE).start().wait_for_line("waiting")
    machine.power_off()
    elsewhere.agent = start_agent()
    assert (elsewhere.look()["state"], elsewhere.look()["alive"]) == ("running", None)


def test_a_process_that_took_over_the_number_is_left_alone(attempt, machine, tmp_path):
    bystander = attempt(GATE).start().wait_for_line("waiting")
    old = attempt("true")
    claim = json.loads(bystander.read("claim"))
    (old.path / "claim").write_text(json.dumps(claim | {"start": claim["start"] - 1, "token": "earlier"}))
    old.call("cancel")
    assert old.ending()["reason"] == "lost"
    (tmp_path / "go").touch()
    assert bystander.ending()["success"]


def test_a_full_work_folder_still_gets_an_exit_record(attempt, machine, tmp_path):
    cramped = attempt(f"{GATE}; head -c 100000 /dev/zero", folder="small").start().wait_for_line("waiting")
    staged = attempt("touch ran", folder="small")
    machine.fill(tmp_path / "small")
    (tmp_path / "go").touch()
    ending = cramped.ending()
    assert (ending["success"], ending["reason"]) == (False, "disk-full")
    machine.fill(tmp_path / "small")
    with pytest.raises(HostError, match="No space left"):
        attempt("true", folder="small")
    with pytest.raises(HostError, match="No space left"):
        staged.start()
    assert not (tmp_path / "ran").exists()
    machine.make_room(tmp_path / "small")
    assert staged.start().ending()["success"]


def test_a_disk_that_was_full_just_before_a_failure_is_its_reason(attempt):
    script = "cat /dev/zero > small/filler; sleep 3; rm small/filler; exit 1"
    assert attempt(script, folder="small").start().ending()["reason"] == "disk-full"


def test_a_success_on_a_full_disk_is_not_called_a_failure_too(attempt, machine, tmp_path):
    lucky = attempt(GATE, folder="small").start().wait_for_line("waiting")
    machine.fill(tmp_path / "small")
    (tmp_path / "go").touch()
    ending = lucky.ending()
    assert (ending["success"], ending.get("reason", "")) == (True, "")
