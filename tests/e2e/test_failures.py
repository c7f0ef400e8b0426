"""Real stand-in builds fail in each way, and get their diagnosis and their retry."""

import json
import shutil
import sys

import pytest

from tests.support.gates import begun, gate, gone
from tests.support.lab import program

TEST_FAILURE = "echo 'FAILED tests/test_nn.py::test_conv - AssertionError'; exit 1"


def once(lab, name, command):
    return f"if mkdir {lab.root}/{name}.once; then {command}; exit 1; fi"


def test_each_kind_of_failure(lab):
    lab.configure('retry_wait = "0.1s"')
    cc, scratch = program("cc"), f"cd $(mktemp -d -p {lab.root})"
    final = {
        "compile": f"{scratch}; echo 'int f() {{ return x; }}' > a.c; {cc} -c a.c",
        "link": f"{scratch}; echo 'int g(); int main() {{ return g(); }}' > a.c; {cc} a.c",
        "configure": f"{scratch}; echo 'message(FATAL_ERROR no)' > CMakeLists.txt; {program('cmake')} .",
        "patch": f"{scratch}; echo a > f; printf -- '--- f\n+++ f\n@@ -1 +1 @@\n-b\n+c\n' | patch f",
        "missing-dependency": f"{sys.executable} -c 'import absent'",
        "test": TEST_FAILURE,
        "disk-full": "dd if=/dev/zero of=/dev/full count=1",
        "gpu": "echo 'RuntimeError: CUDA error: no CUDA-capable device is detected'; exit 1",
        "permission": f"{scratch}; touch f; ./f",
        "unknown": "exit 7",
    }
    for category, command in final.items():
        lab.recipe(category, run=[command])
    lab.recipe("sanity-check", extra="sanity_check_paths = {'files': ['bin/absent'], 'dirs': []}")
    lab.recipe(
        "download", run=[once(lab, "download", "echo 'curl: (22) The requested URL returned error: 503'")]
    )
    builds = lab.builds("submit", lab.recipes, status=1)
    found = {
        name[:-2]: (build["attempts"][0]["diagnosis"]["category"], len(build["attempts"]), build["state"])
        for name, build in builds.items()
    }
    expected = {category: (category, 1, "failed") for category in [*final, "sanity-check"]}
    assert found == expected | {"download": ("download", 2, "succeeded")}


def test_out_of_memory_halves_the_cores_and_the_next_run_starts_there(lab):
    lab.configure('[hosts.local]\ncores = 8\n[[rules]]\nmatch = "*"\ncores = 8')
    killed = "echo 'g++: fatal error: Killed signal terminated program cc1plus'; exit 1"
    recipe = lab.recipe("big", run=[f"if [ %(parallel)s -gt 2 ]; then {killed}; fi"])
    result = lab.run("submit", "--json", recipe)
    assert [attempt["cores"] for attempt in json.loads(result.stdout)["builds"][0]["attempts"]] == [8, 4, 2]
    assert "with 4 cores instead of 8" in result.stderr
    shutil.rmtree(lab.prefix)
    lab.run("prune", "--keep", "0")
    assert lab.json("submit", "--dry-run", recipe)["commands"][0]["cores"] == 2


def test_a_timeout_ends_the_tree(lab):
    lab.configure('[[rules]]\nmatch = "slow/*"\ntimeout = "15s"')
    builds = lab.builds("submit", lab.recipe("slow", run=[f"setsid sh -c '{gate(lab)}' & wait"]), status=1)
    assert [attempt["diagnosis"]["category"] for attempt in builds["slow/1"]["attempts"]] == ["timeout"]
    assert gone(begun(lab))


def test_triage_follows_history(lab):
    broken = lab.root / "broken"
    recipe = lab.recipe("x", run=[f"if [ -e {broken} ]; then {TEST_FAILURE}; fi"])

    def submit(status):
        shutil.rmtree(lab.prefix, ignore_errors=True)
        build = lab.builds("submit", recipe, status=status)["x/1"]
        return build["triage"], len(build["attempts"])

    broken.touch()
    assert submit(1) == ("FAILED", 1)
    assert submit(1) == ("BROKEN_TRUNK", 1)
    broken.unlink()
    assert submit(0) == (None, 1)
    broken.touch()
    assert submit(1) == ("FLAKY", 2)


def test_unstable_builds_with_one_cause_are_shown_together_and_do_not_fail_the_run(lab):
    lab.configure('[[rules]]\nmatch = "*"\nunstable = true')
    for name in ("one", "two"):
        lab.recipe(name, run=[TEST_FAILURE])
    out = lab.run("submit", lab.recipes).stdout
    assert "2 builds with one cause: UNSTABLE one/1, UNSTABLE two/1" in out
    assert "test_conv" in out


@pytest.mark.parametrize("source", ["file", "stdin"])
def test_diagnose_uses_the_sites_rules(lab, source):
    lab.configure('diagnosis_rules = ["site.toml"]')
    (lab.root / "site.toml").write_text(
        "[[rule]]\nname = 'n'\ncategory = 'license'\npatterns = ['DENIED: (.+)']"
    )
    (log := lab.root / "build é.log").write_text("starting\nDENIED: solver\nmake: *** [all] Error 1\n")
    with log.open() as stream:
        process = lab.start("diagnose", "--json", log if source == "file" else "-", stdin=stream)
        found = json.loads(process.communicate()[0])
    assert (found["category"], found["failure_lines"][0]) == ("license", "DENIED: solver")
