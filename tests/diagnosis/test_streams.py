"""The answer does not depend on how a log is stored, cut or padded."""

import gzip
import io
import random
import tracemalloc

import pytest

from orchestrator.diagnosis import diagnose, diagnose_files, load_rules
from orchestrator.diagnosis.stream import BLOCK_BYTES
from orchestrator.model.errors import InputError

RULES = load_rules()

FAILURE = b"CMake Error at CMakeLists.txt:3 (message):\n  Could NOT find Zlib (missing: ZLIB_LIBRARY)\n\n"
EXPECTED = diagnose(io.BytesIO(FAILURE), RULES)


def of(log):
    return diagnose(io.BytesIO(log), RULES)


class Pipe:
    """Cannot seek, and gives fewer bytes than asked for."""

    def __init__(self, content, chance):
        self._content, self._chance = io.BytesIO(content), chance

    def read(self, size):
        return self._content.read(self._chance.randint(1, min(size, 40)))


@pytest.mark.parametrize("seed", range(20))
def test_colours_line_ends_compression_and_short_reads(seed):
    chance = random.Random(seed)
    codes = [b""] * 9 + [b"\x1b[1;31m", b"\x1b[0m", b"\x1b[K", b"\x1b]8;;file:///a\x07"]
    log = b"".join(chance.choice(codes) + bytes([byte]) for byte in FAILURE)
    log = log.replace(b"\n", chance.choice([b"\n", b"\r\n"]))
    if seed % 2:
        cut = chance.randrange(len(log))
        log = gzip.compress(log[:cut]) + gzip.compress(log[cut:])
    assert diagnose(Pipe(log, chance), RULES) == EXPECTED
    assert EXPECTED.failure_captures == ("Zlib",)


@pytest.mark.parametrize("shift", range(-4, len(FAILURE) + 4, 7))
def test_a_message_across_blocks(shift):
    assert of(b"." * (BLOCK_BYTES - shift) + b"\n" + FAILURE + b"done\n" * 100) == EXPECTED


def test_a_cut_or_damaged_gzip_gives_what_can_be_read():
    packed = gzip.compress(FAILURE + random.Random(0).randbytes(200_000).hex().encode())
    assert of(packed[: len(packed) // 2]) == EXPECTED
    assert of(packed + b"trailing junk") == EXPECTED


@pytest.mark.parametrize("seed", range(30))
def test_any_bytes_get_an_answer(seed):
    chance = random.Random(seed)
    pieces = [
        *(b"\n", b"\n", b"\x1f\x8b", b"+ ", b"error: ", b"== building...\n", b"Executing(%build)", FAILURE),
        *(b"== 2024-01-01 10:00:00,000 a.py:1 ERROR ", b"Bad exit status from a (%check)", b'cmd "'),
    ]
    log = b"".join(
        chance.choice(pieces) + chance.randbytes(chance.choice([0, 0, 9, 3000])) for _ in range(60)
    )
    found = diagnose(io.BytesIO(log), RULES, failed=True)
    assert found.category != "none"
    assert len(found.failure_lines) <= 3
    assert all(len(line) <= 500 for line in found.failure_lines)


def test_a_long_line_is_clipped_around_its_error():
    found = of(b"x " * 1_000_000 + b"a.c:1:2: error: lost in the middle" + b" y" * 1_000_000)
    assert "a.c:1:2: error: lost in the middle" in found.failure_lines[0]
    assert len(found.failure_lines[0]) <= 500


def test_a_rare_message_is_found_in_a_flood_in_bounded_memory():
    flood = (b"ERROR: could not process " + b"." * 600 + b"\n") * 25_000
    stream = io.BytesIO(flood + FAILURE + flood)
    tracemalloc.start()
    found = diagnose(stream, RULES)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.failure_captures == ("Zlib",)
    assert peak < 10_000_000


def test_a_missing_log_is_bad_input(tmp_path):
    with pytest.raises(InputError, match=r"absent\.log"):
        diagnose_files([tmp_path / "absent.log"], RULES)
    assert diagnose_files([], RULES, failed=True).category == "unknown"
