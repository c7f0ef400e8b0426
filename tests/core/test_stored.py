"""What a release has stored opens in every later one. Never edit these runs: add one for each new format.

In each, `solver` failed to compile, was fixed and resumed, and the run was canceled during `slow`.
"""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from orchestrator.journal.store import History, Store
from orchestrator.model.events import FORMAT_VERSION
from tests.support.gates import states


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def store(request, lab):
    shutil.copytree(Path(__file__).with_name("stored") / f"format-{request.param}", lab.state)
    return Store(lab.state)


def holds(read, stored):
    """Whether nothing that was stored has been dropped or changed. New fields may have joined it."""
    if isinstance(stored, dict):
        return all(name in read and holds(read[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def test_every_field_of_the_journal_and_the_history_is_read(store):
    folder = store.run(None)
    records = History(store, {"base", "solver"}).records
    history = store.path / "history" / f"{folder.name}.jsonl"
    for values, path in [
        (folder.events(), folder.journal.path),
        (records["base"] + records["solver"], history),
    ]:
        stored = [json.loads(line) for line in path.read_text().splitlines()]
        assert holds(msgspec.to_builtins(list(values)), stored)


def test_the_commands_show_it(lab, store):
    builds = lab.builds("status", status=1)
    assert states(builds) == {
        "base": "succeeded",
        "solver": "succeeded",
        "slow": "canceled",
        "top": "canceled",
    }
    failed, passed = builds["solver/1"]["attempts"]
    assert (failed["diagnosis"]["category"], passed["success"]) == ("compile", True)
    assert "tolerance undeclared" in lab.run("logs", "solver", "--attempt", "1").stdout
    assert store.names()[0] in lab.run("runs").stdout
    lab.run("report", "--output", lab.root / "run.html", status=None)
    assert "solver/1" in (lab.root / "run.html").read_text()
