"""On-demand hosts whose "machine" is this one, at the moments when a command lets go of them."""

import pytest

from orchestrator.engine.ledger import Ledger
from orchestrator.engine.ports import Watcher
from orchestrator.journal.store import Store
from orchestrator.model import events
from orchestrator.model.errors import RefusedError
from orchestrator.model.settings import Config, HostSettings
from orchestrator.workflow import leases, running
from orchestrator.workflow.fleet import Fleet
from orchestrator.workflow.planning import opened
from tests.support.runs import host, planned


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "state")


@pytest.fixture
def folder(store):
    return store.new_run()


@pytest.fixture
def fleet(tmp_path, store, folder):
    (tmp_path / "account").touch()
    cloud = HostSettings("cloud", allocate="echo allocate >> account", release="echo release >> account")
    fleet = Fleet(Config(str(tmp_path / "any.toml"), {"cloud": cloud}), {}, store, folder.name)
    yield fleet
    fleet.close()


@pytest.fixture
def account(tmp_path):
    return lambda: (tmp_path / "account").read_text().split()


def test_a_thread_that_is_late_allocates_nothing(fleet, account):
    with opened(fleet, print):
        fleet.host("cloud").facts()
    with pytest.raises(RefusedError):
        fleet.host("cloud").facts()
    assert account() == ["allocate", "release"]


def test_a_controller_that_was_taken_over_leaves_the_machines_to_the_new_one(fleet, folder, account):
    with folder.locked(), running._opened(fleet, Ledger(folder), Watcher()):
        fleet.host("cloud").facts()
        (folder.path / "lock" / "2").write_text("{}")
    assert account() == ["allocate"]


def test_a_machine_goes_once_its_run_has_nothing_left_although_no_end_was_recorded(
    fleet, store, folder, account, mocker
):
    folder.create(planned({"x": []}, {"cloud": host()}))
    fleet.host("cloud").facts()
    mocker.patch("orchestrator.agent.processes.alive", return_value=False)
    leases.release_abandoned(store, print)
    assert account() == ["allocate"]
    ledger = Ledger(folder)
    with folder.locked():
        ledger.catch_up()
        ledger.record(events.CancelRequested(1, ("t:x",)))
    leases.release_abandoned(store, print)
    assert account() == ["allocate", "release"]
