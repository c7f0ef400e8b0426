"""Times the diagnosis of generated logs against `grep -ci error`, and reports its peak memory."""

import random
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from measuring import Row, timed

from tests.support.lab import BIN

MEGABYTE = 1 << 20

FAILURE = "src/solver.c:88:5: error: 'tolerance' undeclared\nmake: *** [Makefile:12: solver.o] Error 1\n"
HEALTHY = (
    "[{n}/9000] Building CXX object src/CMakeFiles/core.dir/unit{n}.cpp.o",
    "/usr/bin/g++ -DNDEBUG -I/build/include -isystem /sw/include -O2 -march=native -fPIC -Wall "
    "-Werror=return-type -std=gnu++17 -o unit{n}.cpp.o -c /build/src/unit{n}.cpp",
    "/build/src/unit{n}.cpp:{n}:9: warning: unused variable 'count' [-Wunused-variable]",
    "  {n} |     int count = size + 1;",
    "make[2]: Leaving directory '/build/src/part{n}'",
    "checking for feature{n}.h... yes",
    "== 2027-01-02 10:00:00,000 environment.py:93 INFO Environment variable V{n} set to 1",
    "test_case_{n} (suite.Tests) ... ok",
)
ERRORS = (
    "src/unit{n}.c:{n}:5: error: 'name{n}' undeclared (first use in this function)",
    "unit{n}.c:(.text+0x{n}): undefined reference to `symbol{n}'",
    "ERROR: could not process item {n}",
    "ValueError: invalid value {n}",
    "make[2]: *** [Makefile:{n}: unit{n}.o] Error 1",
)


def _text(templates: tuple[str, ...], megabytes: int) -> Iterator[bytes]:
    chance = random.Random(0)
    lines = (chance.choice(templates).format(n=chance.randrange(9000)) + "\n" for _ in range(20_000))
    text = "".join(lines).encode()
    for _ in range(max(1, megabytes * MEGABYTE // len(text))):
        yield text
    yield FAILURE.encode()


def _junk(megabytes: int) -> Iterator[bytes]:
    chance = random.Random(0)
    return (chance.randbytes(MEGABYTE) for _ in range(megabytes))


def _one_line(word: bytes, megabytes: int) -> Iterator[bytes]:
    return (word * (MEGABYTE // len(word)) for _ in range(megabytes))


def measure(quick: bool) -> list[Row]:
    megabytes = 20 if quick else 1024
    line = min(megabytes, 100)
    cases: dict[str, Callable[[], Iterator[bytes]]] = {
        f"{megabytes:,} MB build log": lambda: _text(HEALTHY, megabytes),
        f"{megabytes:,} MB of errors": lambda: _text(ERRORS, megabytes),
        f"{megabytes:,} MB of binary junk": lambda: _junk(megabytes),
        f"{line} MB line": lambda: _one_line(b"x", line),
        f"{line} MB line of errors": lambda: _one_line(b"error: ", line),
        "empty file": lambda: iter(()),
    }
    rows, grep_seconds = [], 0.0
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "build.log")
        for name, content in cases.items():
            with log.open("wb") as stream:
                stream.writelines(content())
            if not grep_seconds:
                # Into a pipe: for /dev/null grep stops at the first match.
                grep_seconds = timed(["sh", "-c", 'grep -ci error "$0" | cat', log]).seconds
            ours = timed([BIN / "orchestrator", "diagnose", log])
            assert ours.status == 0
            ratio, peak = ours.seconds / grep_seconds, ours.peak_memory / MEGABYTE
            figures = f"{ours.seconds:.1f} s, {peak:.0f} MB", f"grep on the build log {grep_seconds:.2f} s"
            target = "20x at most, under 150 MB"
            rows.append(
                Row(f"`diagnose`, {name}", *figures, f"{ratio:.1f}x", target, ratio <= 20 and peak < 150)
            )
    return rows
