"""Logs that compilers, build tools and test runners really print."""

import io
import os
import subprocess
import sys

import pytest

from orchestrator.diagnosis import diagnose, load_rules

RULES = load_rules()

MAKEFILE = "all:\n\tgcc -Wall -c $(CURDIR)/a.c\n\tgcc -o a a.o $(LIBS)\n"
MAIN = "int main(void) { return 0; }\n"
PROJECT = "cmake_minimum_required(VERSION 3.10)\nproject(a NONE)\n"
PYTEST = f"{sys.executable} -m pytest -p no:cacheprovider"

# name: (files, command, category, part of the decisive line, captures)
CASES = {
    "undeclared name": (
        {"Makefile": MAKEFILE, "a.c": "int main(void) { int unused; return x + y; }\n"},
        "make",
        "compile",
        "'x' undeclared",
        ("a.c: 'x' undeclared (first use in this function)",),
    ),
    "missing header": (
        {"Makefile": MAKEFILE, "a.c": "#include <absent/thing.h>\n"},
        "make",
        "compile",
        "fatal error: absent/thing.h",
        ("absent/thing.h",),
    ),
    "undefined symbols": (
        {"Makefile": MAKEFILE, "a.c": "int f(void), g(void); int main(void) { return f() + g(); }\n"},
        "make",
        "link",
        "undefined reference to `f'",
        ("f", "g"),
    ),
    "missing library": (
        {"Makefile": MAKEFILE, "a.c": MAIN},
        "make LIBS=-labsent",
        "link",
        "cannot find -labsent",
        ("-labsent",),
    ),
    "ignored error before the real one": (
        {"Makefile": "all:\n\t-gcc -c probe.c\n\tabsent-tool\n", "probe.c": "#include <absent.h>\n"},
        "make",
        "missing-dependency",
        "absent-tool",
        ("absent-tool",),
    ),
    "message that no rule knows": (
        {"Makefile": "all:\n\t@echo starting; echo the flux is sideways; exit 3\n"},
        "make",
        "unknown",
        "the flux is sideways",
        (),
    ),
    "no makefile": ({}, "make", "recipe", "no makefile found", ()),
    "full disk": ({"a.c": MAIN}, "cp a.c /dev/full", "disk-full", "No space left", ()),
    "killed compiler": (
        {"a.c": MAIN, "cc1": "#!/bin/sh\nkill -9 $$\n"},
        "chmod +x cc1; gcc -B. -c a.c",
        "out-of-memory",
        "Killed signal",
        (),
    ),
    "memory limit": (
        {},
        f"ulimit -v 500000; {sys.executable} -c 'bytearray(1 << 32)'",
        "out-of-memory",
        "MemoryError",
        (),
    ),
    "cmake package": (
        {"CMakeLists.txt": PROJECT + "find_package(Optional)\nfind_package(Needed REQUIRED)\n"},
        "cmake .",
        "missing-dependency",
        '"Needed"',
        ("Needed",),
    ),
    "cmake message": (
        {"CMakeLists.txt": PROJECT + 'message(FATAL_ERROR "Choose one backend")\n'},
        "cmake .",
        "configure",
        "Choose one backend",
        ("Choose one backend",),
    ),
    "ctest": (
        {"CMakeLists.txt": PROJECT + "enable_testing()\nadd_test(good true)\nadd_test(bad false)\n"},
        "cmake . && ctest",
        "test",
        "bad",
        ("bad",),
    ),
    "pytest": (
        {"test_a.py": "def test_a(): print('a.c:1:1: error: x'); assert 0\ndef test_b(): open('absent')\n"},
        PYTEST,
        "test",
        "test_a.py::test_a",
        ("test_a.py::test_a", "test_a.py::test_b"),
    ),
    "pytest import": ({"test_a.py": "import absent\n"}, PYTEST, "missing-dependency", "absent", ("absent",)),
    "unittest": (
        {"test_a.py": "import unittest\nclass T(unittest.TestCase):\n  def test_a(self): self.fail()\n"},
        f"{sys.executable} -m unittest",
        "test",
        "FAIL: test_a",
        ("test_a (test_a.T.test_a)",),
    ),
    "patch": (
        {"a.c": MAIN, "fix.patch": "--- a.c\n+++ a.c\n@@ -1 +1 @@\n-old\n+new\n"},
        "patch -p0 < fix.patch",
        "patch",
        "Hunk #1 FAILED",
        ("a.c",),
    ),
    "error page saved as an archive": (
        {"a.tar.gz": "<html>"},
        "tar xzf a.tar.gz",
        "download",
        "not in gzip format",
        (),
    ),
}


def run(folder, files, command):
    for name, text in files.items():
        (folder / name).write_text(text)
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(
        ["bash", "-c", command], cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    return diagnose(io.BytesIO(result.stdout), RULES), result.stdout.decode()


@pytest.mark.parametrize("case", CASES)
def test_names_the_cause(tmp_path, case):
    files, command, category, line, captures = CASES[case]
    found, log = run(tmp_path, files, command)
    assert (found.category, found.failure_captures) == (category, captures), log
    assert line in found.failure_lines[0]
    assert all(quoted in log for quoted in found.failure_lines)


def test_warnings_are_no_failure(tmp_path):
    source = 'int main(void) { char *error = "error: No space left on device"; return 0; }\n'
    found, log = run(tmp_path, {"Makefile": MAKEFILE, "a.c": source}, "make")
    assert "No space left" in log
    assert found.category == "none"
