import random

import pytest

from orchestrator.engine.ledger import Ledger
from orchestrator.journal.run import BusyError, RunFolder
from orchestrator.journal.store import History, Store
from orchestrator.model import events
from orchestrator.model.attempt import Record
from orchestrator.model.errors import InputError
from tests.support.runs import Play


@pytest.fixture
def stored(tmp_path):
    play = Play({"café": [], "two": ["café"]})
    play.start()
    play.fail("café", "download")
    play.now = 99
    play.start()
    play.succeed("café")
    folder = Store(tmp_path).new_run()
    with folder.locked():
        folder.create(play.events[0])
        Ledger(folder).catch_up()
        folder.append(play.events[1:])
    return folder.path


def read(path):
    return list(Ledger(RunFolder(path)).news())


@pytest.mark.parametrize("seed", range(30))
def test_a_torn_end_is_dropped_and_written_over(stored, seed):
    chance, journal = random.Random(seed), stored / "journal.jsonl"
    whole, data = read(stored), journal.read_bytes()
    cut = chance.randrange(len(b"".join(data.splitlines(keepends=True)[:2])), len(data))
    journal.write_bytes(data[:cut] + chance.choice([b"", b"\0" * 500, b"\0" * 50 + b'"}\n']))
    kept = whole[: data[:cut].count(b"\n")]
    ledger = Ledger(RunFolder(stored))
    assert list(ledger.news()) == kept
    with ledger.folder.locked():
        ledger.record(events.RunEnded(5, "failed"))
    assert read(stored) == [*kept, events.RunEnded(5, "failed")]


@pytest.mark.parametrize("seed", range(200))
def test_damage_is_refused_with_a_message_or_does_no_harm(stored, seed):
    chance, journal = random.Random(seed), stored / "journal.jsonl"
    data = bytearray(journal.read_bytes())
    place = chance.randrange(len(data) - 300)
    data[place : place + chance.choice([1, 1, 40])] = chance.randbytes(chance.randrange(3))
    journal.write_bytes(data)
    try:
        assert len(read(stored)) == data.count(b"\n")
    except InputError as error:
        assert "damaged at line" in error.message or "format" in error.message
    assert journal.read_bytes() == data


def test_a_later_format_is_refused(stored):
    journal = stored / "journal.jsonl"
    journal.write_text(journal.read_text().replace('"version":1', '"version":99'))
    with pytest.raises(InputError, match="format 99"):
        read(stored)


def test_one_controller_at_a_time(stored):
    with RunFolder(stored).locked(), pytest.raises(BusyError, match="already has a controller"):
        RunFolder(stored).locked().__enter__()
    assert RunFolder(stored).controller() is None


def test_a_controller_on_another_machine_yields_only_on_the_users_word(stored):
    elsewhere = RunFolder(stored)
    with elsewhere.locked():
        turn = stored / "lock" / "2"
        turn.write_text(
            '{"host": "login2", "machine": "m", "boot": "b", "pids": "p", "pid": 7, "token": "t"}'
        )
        with pytest.raises(BusyError) as refusal:
            RunFolder(stored).locked().__enter__()
        assert "--take-over login2" in refusal.value.fix
        with RunFolder(stored).locked(["login2"]), pytest.raises(BusyError, match="taken over"):
            elsewhere.append([events.RunEnded(5, "failed")])


def test_history_passes_over_damaged_lines(tmp_path):
    store = Store(tmp_path)
    first, second = (Record("r", "t", "x", "x", "d", "a", at, True, 1, 0, 0, 0, 0) for at in (1, 2))
    History(store, {"x"}, "r").add(first)
    path = tmp_path / "history" / "r.jsonl"
    path.write_bytes(b'\xff\n{"run": 1}\n' + path.read_bytes() + b'{"torn')
    History(store, {"x"}, "r").add(second)
    assert History(store, {"x"}).records == {"x": [first, second]}


def test_a_name_that_is_not_utf8_is_refused_with_a_message(tmp_path):
    with pytest.raises(InputError, match=r'"caf\?", which is not UTF-8'):
        Store(tmp_path).new_run().create(Play({"caf\udce9": []}).events[0])
