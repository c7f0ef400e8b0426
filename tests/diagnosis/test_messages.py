"""Short written logs, for tools and hardware that the tests cannot run."""

import io

import pytest

from orchestrator.diagnosis import diagnose, known, load_rules

RULES = load_rules()

STAMP = "== 2024-01-01 10:00:00,000 easyblock.py:1"
CRASH = f"{STAMP} ERROR EasyBuild crashed with an error (at easybuild/base/exceptions.py:126 in __init__):"


def of(text, **options):
    return diagnose(io.BytesIO(text.encode()), RULES, **options)


@pytest.mark.parametrize(
    ("log", "category", "transient", "captures"),
    [
        ("No matching package to install: 'a-devel >= 2'", "missing-dependency", False, ["a-devel >= 2"]),
        ("DEBUG util.py:461:  No match for argument: cmake(A)", "missing-dependency", False, ["cmake(A)"]),
        ("  - nothing provides libb.so.1 needed by a-1.x86_64", "missing-dependency", False, ["libb.so.1"]),
        ("Error: Failed to download metadata for repo 'base': Cannot", "download", True, ["base"]),
        ("curl: (22) The requested URL returned error: 404", "download", False, []),
        ("curl: (22) The requested URL returned error: 503", "download", True, []),
        ("curl: (6) Could not resolve host: example.org", "download", True, []),
        ("RuntimeError: CUDA error: uncorrectable ECC error encountered", "gpu", True, []),
        ("nvcc fatal   : Unsupported gpu architecture 'compute_90'", "gpu", False, ["compute_90"]),
        ("ssh: connect to host gpu1 port 22: No route to host", "connection", True, []),
        ("mkdir: cannot create directory '/sw/a': Permission denied", "permission", False, ["a"]),
        ("The End User License Agreement (EULA) for A is currently not accepted!", "license", False, ["A"]),
        ("a.f:3:9:\n\n 3 | x\n   | 1\nError: Bad name at (1)", "compile", False, ["a.f: Bad name at (1)"]),
        ("/b/a.cu(12): error: expected a type", "compile", False, ["a.cu: expected a type"]),
        ("a.f90(7): error #6404: No type.", "compile", False, ["a.f90: No type."]),
        ("error[E0425]: no `x`\n --> src/main.rs:2:5\n", "compile", False, ["main.rs: no `x`"]),
        ("ld.lld: error: undefined symbol: f(int)", "link", False, ["f(int)"]),
        ('meson.build:9:0: ERROR: Dependency "glib" not found', "missing-dependency", False, ["glib"]),
        ("configure: error: bad value for --with-a", "configure", False, ["bad value for --with-a"]),
        ("ERROR: dependencies 'a', 'b' are not available for", "missing-dependency", False, ["a", "b"]),
        ("Can't locate A/B.pm in @INC (you may need", "missing-dependency", False, ["A/B.pm"]),
        ("ERROR: No matching distribution found for a>=2", "missing-dependency", False, ["a>=2"]),
        ("--- FAIL: TestA (0.00s)\nFAIL", "test", False, ["TestA"]),
        ("test a::b ... FAILED\ntest result: FAILED.", "test", False, ["a::b"]),
        ("FAIL: a\nerror: *** JOB 1 ON n CANCELLED AT 1 DUE TO TIME LIMIT ***", "timeout", True, []),
        ("*** JOB 1 ON n CANCELLED AT 1 ***\nDetected 1 oom_kill event", "out-of-memory", True, []),
        ("FAILED a.py::test_a\n !! Copr timeout => sending INT\nCopr build error", "timeout", True, []),
        ("make: *** [Makefile:2: all] Error 1", "unknown", False, []),
        ("RuntimeError: it did not work", "unknown", False, []),
        ("checking for error.h... no\n-- Could NOT find MPI\n0 errors\ngcc -Werror", "none", False, []),
    ],
)  # fmt: skip
def test_message(log, category, transient, captures):
    found = of(log)
    assert (found.category, found.transient, list(found.failure_captures)) == (category, transient, captures)


def test_easybuild_4_blames_the_failed_command_and_not_its_echo():
    found = of(
        f"{STAMP} INFO Starting fetch step\n"
        f"{CRASH} Couldn't find file checksums.json anywhere\n"
        f"{STAMP} INFO Starting build step\n"
        f"{STAMP} INFO running cmd: ./probe\n"
        f'{STAMP} INFO cmd "./probe" exited with exit code 0 and output:\nprobe.c:1:1: error: harmless\n'
        f"{STAMP} INFO running cmd: make\n"
        f'{CRASH} cmd "make" exited with exit code 2 and output:\n'
        "a.c:1:1: error: the whole message\nmake: *** [all] Error 1\n"
        f'{STAMP} WARNING build failed (first 300 chars): cmd "make" exited with exit code 2 and output:\n'
        "a.c:1:1: error: the who\n"
    )
    assert found.failure_lines[0] == "a.c:1:1: error: the whole message"
    assert (found.category, found.step, found.failure_context) == ("compile", "build", ("./probe", "make"))


@pytest.mark.parametrize("output_first", [True, False], ids=["5.0", "5.1"])
def test_early_easybuild_5_gives_output_a_record_of_its_own(output_first):
    def ran(command, status, output):
        records = [
            f"{STAMP} {status}: {command}\n",
            f"{STAMP} INFO Output of '{command} ...' shell command (stdout + stderr):\n{output}\n",
        ]
        start = f"{STAMP} INFO Running shell command '{command}' in /b\n"
        return start + "".join(records[::-1] if output_first else records)

    above = ", see output above" if output_first else ""
    found = of(
        ran("./probe", "INFO Shell command completed successfully", "probe.c:1:1: error: harmless")
        + ran("make", f"WARNING Shell command FAILED (exit code 2{above})", "the flux is sideways")
        + f"{CRASH} shell command 'make ...' failed with exit code 2 in build step for a-1.eb\n"
    )
    assert (found.failure_lines[0], found.step) == ("the flux is sideways", "build")
    assert found.failure_context == ("./probe", "make")


def test_an_error_of_an_easyblock_is_quoted_under_its_step():
    found = of(f"{STAMP} INFO Starting configure step\n{CRASH} Pick one of A and B\n")
    assert found.category == "configure"
    assert found.failure_lines[0].endswith("Pick one of A and B")


def test_generated_requirements_that_were_installed_are_no_cause():
    found = of(
        "Executing(%generate_buildrequires): /bin/sh -e\nerror: Failed build dependencies:\n"
        "\tpython3dist(a) is needed by b-1.noarch\nWrote: /b/b-1.buildreqs.nosrc.rpm\n"
        "Executing(%check): /bin/sh -e\n+ python3 -m unittest\nFAIL: test_a (T)\n- 1\n+ 2\n"
        "FAILED (failures=1)\nerror: Bad exit status from /var/tmp/rpm-tmp.a (%check)\n"
    )
    assert (found.category, found.failure_captures) == ("test", ("test_a (T)",))


def test_captures_leave_out_what_differs_between_runs():
    first, second = (
        of(f"/usr/bin/ld: /tmp/eb-{run}/cc{run}.o: bad reloc at 0x7f00{run}") for run in ("a1b2c3", "d4e5f6")
    )
    assert first.same_cause(second)


@pytest.mark.parametrize("log", ["", "all is well\n", "== COMPLETED: Installation ended successfully\n"])
def test_a_known_failure_is_never_none(log):
    assert of(log).category == "none"
    assert of(log, failed=True).category == "unknown"


def test_known_endings_get_the_standard_advice():
    assert known("timeout", "Stopped after 2h").transient
    found = known("download", "Gone", lines="abcd", transient=False)
    assert (found.transient, len(found.failure_lines), bool(found.advice)) == (False, 3, True)
