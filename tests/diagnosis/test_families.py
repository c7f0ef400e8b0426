"""Written output of many tools, inside the step of a build that would print it."""

import io

import pytest

from orchestrator.diagnosis import diagnose, load_rules
from orchestrator.diagnosis.keywords import keywords

RULES = load_rules()

STAMP = "== 2024-01-01 10:00:00,000 easyblock.py:1"
PIP_GIVES_UP = """
  error: subprocess-exited-with-error
  \u00d7 Preparing metadata (pyproject.toml) did not run successfully.
  │ exit code: 1
  ╰─> See above for output.
  note: This error originates from a subprocess, and is likely not a problem with pip.
  cwd: /b/a
pip._internal.exceptions.InstallationSubprocessError: it exited with 1"""
MUCH_OUTPUT = "building one more object file\n" * 5000


def of(text, rules=RULES):
    found = diagnose(io.BytesIO(text.encode()), rules)
    return found.category, found.failure_lines[0]


def easybuild(step, command, output):
    return of(
        f"{STAMP} INFO Starting {step} step\n{STAMP} INFO running cmd: {command}\n"
        f'{STAMP} ERROR cmd "{command}" exited with exit code 1 and output:\n'
        f"{output}\n{STAMP} INFO Closing log\n"
    )


def rpm(section, output):
    return of(
        f"Executing({section}): /bin/sh -e\n+ ./run\n{output}\n"
        f"error: Bad exit status from /var/tmp/rpm-tmp.a ({section})\n"
    )


@pytest.mark.parametrize(
    ("line", "category"),
    [
        ("RuntimeError: Cython is required to build this", "missing-dependency"),
        ("OSError: CUDA_HOME environment variable is not set", "missing-dependency"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'README'", "recipe"),
        ("error in a setup command: use_2to3 is invalid.", "configure"),
        ("Choose a backend first", "compile"),
    ],
)
def test_pip_is_quoted_for_its_cause_and_not_its_closing_words(line, category):
    assert easybuild("extensions", "pip install .", line + PIP_GIVES_UP) == (category, line)


@pytest.mark.parametrize(
    ("section", "before", "line", "after", "category"),
    [
        ("%build", "", "tool-2: unrecognised flag: -fnew", "Usage: tool [FILE]", "compile"),
        ("%build", "", 'Caused by: a.IOException: Cannot run program "git"', "", "missing-dependency"),
        ("%build", "", "error: feature `edition2024` is required", "", "missing-dependency"),
        ("%build", "thread 'main' panicked at build.rs:3:1:", "no such target", "note: run again", "compile"),
        ("%build", "", "go: cannot find main module; see 'go help modules'", "", "recipe"),
        ("%build", "", "ERROR: modpost: \"f\" [a.ko] undefined!", "", "link"),
        ("%build", "_configtest.c:1:1: error: no", "a.c:2:1: error: yes", "", "compile"),
        ("%build", "CMake Error at a:1 (message):\n  *******", "Build elsewhere", "", "configure"),
        ("%build", "CMake Error at a:1 (b):\n  Found package configuration file:\n  /Q.cmake",
         "but it set Q_FOUND to FALSE", "", "missing-dependency"),
        ("%install", "CMake Error at a:1 (file):", 'file INSTALL cannot make "/a": Permission denied.', "",
         "permission"),
        ("%check", "", "FAIL: suite :: a/b.s (2 of 9)", "+ tool b.s\nb.s:1:1: error: CHECK", "test"),
        ("%check", "  1) Failure:", "ATest#test_b [a_test.rb:3]:", "2 runs, 1 failures", "test"),
        ("%check", "ERROR: a (unittest.loader._FailedTest.a)", "ModuleNotFoundError: No module named 'b'",
         "-" * 70 + "\nRan 1 test in 0s\nFAILED (errors=1)", "missing-dependency"),
        ("%check", "FAIL: a", "900 seconds (logidlelimit) elapsed without any output", "", "timeout"),
        ("%prep", "", "mkdir: cannot create directory 'a': File exists", "", "recipe"),
    ],
)  # fmt: skip
def test_message_in_a_section(section, before, line, after, category):
    assert rpm(section, f"{before}\n{line}\n{after}") == (category, line)


@pytest.mark.parametrize("stamp", ["Jan 02 10:00:00 ", "10:00:00 ", "[10:00:00] "])
def test_clock_times_do_not_hide_the_start_of_a_line(stamp):
    assert of(f"{stamp}FAIL: a\n") == ("test", f"{stamp}FAIL: a")


@pytest.mark.parametrize(
    ("line", "category"),
    [("b.c:1:1: error: real", "compile"), ("sh: line 1: bison: command not found", "missing-dependency")],
)
def test_an_error_that_the_build_went_far_beyond_was_tolerated(line, category):
    output = f"probe.c:1:1: error: tolerated\n{MUCH_OUTPUT}{line}\nmake: *** [all] Error 1"
    assert easybuild("build", "make", output) == (category, line)


@pytest.mark.parametrize(
    "first", ["a.c:1:1: error: first\nmake: *** [a.o] Error 1", "FAILED: a.o\na.c:1:1: error: first"]
)
def test_an_error_that_failed_its_job_stays_the_cause_while_other_jobs_finish(first):
    output = f"{first}\n{MUCH_OUTPUT}b.c:1:1: error: second\nmake: *** [all] Error 1"
    assert easybuild("build", "make", output) == ("compile", "a.c:1:1: error: first")


def test_a_site_rule_can_match_a_compiler_option(tmp_path):
    path = tmp_path / "site.toml"
    path.write_text("[[rule]]\nname = 'a'\ncategory = 'recipe'\npatterns = ['error=shadow']\n")
    assert of("cc -Werror=shadow\n", load_rules([path])) == ("recipe", "cc -Werror=shadow")


@pytest.mark.parametrize(
    ("pattern", "words"),
    [("errors? x", [b"error"]), ("abcd*ef", [b"abc"]), (r"ab\.cd|xyz+", [b"ab.cd", b"xyz"])],
)
def test_keywords_leave_out_optional_characters(pattern, words):
    assert keywords(pattern) == words
