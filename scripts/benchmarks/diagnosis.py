#!/usr/bin/env python3
"""Times the diagnosis of generated logs against `grep -ci error`, and reports its peak memory."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

MEGABYTE = 1 << 20

# Its own process, so that the time includes starting Python and loading the rules, and the memory is its own.
DIAGNOSE = """
import re, sys
from pathlib import Path
from orchestrator.diagnosis import diagnose_files, load_rules
category = diagnose_files([Path(sys.argv[1])], load_rules()).category
print(category, re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""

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


def _timed(command: list[str]) -> tuple[float, subprocess.CompletedProcess[str]]:
    started = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True)
    return time.perf_counter() - started, result


def measure(megabytes: int) -> list[tuple[str, float, float, float]]:
    """For each case: its name, our seconds, grep's seconds, and our peak memory in MB."""
    line = min(megabytes, 100)
    cases: dict[str, Callable[[], Iterator[bytes]]] = {
        f"{megabytes} MB build log": lambda: _text(HEALTHY, megabytes),
        f"{megabytes} MB of errors": lambda: _text(ERRORS, megabytes),
        f"{megabytes} MB of binary junk": lambda: _junk(megabytes),
        f"{line} MB line": lambda: _one_line(b"x", line),
        f"{line} MB line of errors": lambda: _one_line(b"error: ", line),
        "empty file": lambda: iter(()),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "build.log")
        for name, content in cases.items():
            with log.open("wb") as stream:
                stream.writelines(content())
            grep_seconds, _ = _timed(["grep", "-ci", "error", str(log)])
            seconds, result = _timed([sys.executable, "-c", DIAGNOSE, str(log)])
            result.check_returncode()
            rows.append((name, seconds, grep_seconds, int(result.stdout.split()[1]) / 1024))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1024, help="size of the large logs")
    rows = measure(parser.parse_args().megabytes)
    print(f"{'':<26}{'diagnose':>10}{'grep':>10}{'ratio':>8}{'peak':>9}")
    for name, seconds, grep_seconds, peak in rows:
        print(
            f"{name:<26}{seconds:>8.2f} s{grep_seconds:>8.2f} s{seconds / grep_seconds:>8.1f}{peak:>6.0f} MB"
        )


if __name__ == "__main__":
    main()
