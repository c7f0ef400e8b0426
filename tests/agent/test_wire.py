"""Seeded property tests of the agent's stream."""

import io
import random

import pytest

from orchestrator.agent import wire
from orchestrator.model.errors import UnreachableError
from orchestrator.transports.connection import Connection
from orchestrator.transports.process import ProcessStream, shell_failure

SEEDS = range(200)
PIECES = ["orc1", "\0", "\n", "\r", '"', "\\", "é", "日本", "\U0001f600", "\udc80", "{", " ", "x" * 300]


def value(chance, depth=0):
    text = "".join(chance.choices(PIECES, k=chance.randrange(5)))
    plain = [None, True, chance.randrange(-(2**70), 2**70), chance.random(), text]
    if depth == 3 or chance.random() < 0.6:
        return chance.choice(plain)
    items = [value(chance, depth + 1) for _ in range(chance.randrange(4))]
    return chance.choice([items, {f"{text}{number}": item for number, item in enumerate(items)}])


def frames(chance):
    def data():
        return chance.choice([b"", chance.randbytes(chance.randrange(3000)), wire.head({"id": 1}, b"inner")])

    return [({"id": number, "result": value(chance)}, data()) for number in range(chance.randrange(1, 8))]


def encoded(sent):
    return [wire.head(message, data) + data for message, data in sent]


def received(stream, chance):
    """All that is read, in pieces of any size, until the stream breaks. Nothing else may be raised."""
    source, found = io.BytesIO(stream), []
    with pytest.raises(wire.BrokenStream):
        while True:
            found.append(wire.read_frame(lambda size: source.read(min(size, chance.choice([1, 7, size])))))
    return found


def test_frames_arrive_as_sent_however_they_are_split():
    for chance in map(random.Random, SEEDS):
        sent = frames(chance)
        assert received(b"".join(encoded(sent)), chance) == sent


def test_a_stream_cut_anywhere_gives_its_whole_frames_and_no_more():
    for chance in map(random.Random, SEEDS):
        sent = frames(chance)
        parts, whole = encoded(sent), chance.randrange(len(sent))
        stream = b"".join(parts[:whole]) + parts[whole][: chance.randrange(len(parts[whole]))]
        assert received(stream, chance) == sent[:whole]


def test_foreign_output_between_frames_ends_the_stream():
    for chance in map(random.Random, SEEDS):
        sent = frames(chance)
        parts, whole = encoded(sent), chance.randrange(len(sent))
        parts.insert(whole, chance.choice([b"\n", b"You have mail.\n", chance.randbytes(40)]))
        assert received(b"".join(parts), chance) == sent[:whole]


def test_damage_never_reaches_back_to_earlier_frames():
    for chance in map(random.Random, SEEDS):
        sent = frames(chance)
        parts, whole = encoded(sent), chance.randrange(len(sent))
        damaged = bytearray(parts[whole])
        damaged[chance.randrange(min(60, len(damaged)))] ^= 1 << chance.randrange(8)
        parts[whole] = bytes(damaged)
        assert received(b"".join(parts), chance)[:whole] == sent[:whole]


@pytest.mark.parametrize("text", [b"[]", b"\xff", b"", b"[" * 100_000], ids=range(4))
def test_a_frame_that_holds_no_object_is_refused(text):
    header = b"orc1" + len(text).to_bytes(4, "big") + bytes(4)
    assert received(header + text, random.Random(0)) == []


def test_a_huge_length_is_refused_before_anything_is_read():
    source = io.BytesIO(b"orc1" + b"\xff" * 8 + b"rest")
    with pytest.raises(wire.BrokenStream):
        wire.read_frame(source.read)
    assert source.read() == b"rest"


def test_any_banner_is_skipped_and_any_bytes_travel(tmp_path):
    for chance in map(random.Random, range(3)):
        (tmp_path / "banner").write_bytes(b"".join(encoded(frames(chance))) + chance.randbytes(200_000))
        shell = ProcessStream(["sh", "-c", 'cat "$0"; exec bash -s', tmp_path / "banner"], shell_failure)
        connection = Connection(shell, "python=python3", silence=60)
        for number, part in enumerate(encoded(frames(chance))):
            place = {"path": str(tmp_path / f"{number}"), "offset": 0}
            connection.result(connection.send("files.write", place | {"data": part}), 60)
            assert connection.result(connection.send("files.read", place | {"size": len(part)}), 60) == part
        connection.close()
        with pytest.raises(UnreachableError):
            connection.result(connection.send("files.unique", {}), 60)
