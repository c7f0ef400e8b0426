"""RPM runs through the real command."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.rpm.shop import write_spec
from tests.support.buildroot import ROOT
from tests.support.lab import read_log, wait_for
from tests.support.sshd import SshPool

EXAMPLE = ["tally-report", "tally", "tally-samples", "tally-rpm-macros", "libtally"]


def target(base_repo, more=""):
    return f'[targets.lab.rpm]\nrepo = "repo"\nrepos = ["{base_repo.as_uri()}"]\nhost_repos = false\n{more}\n'


@pytest.fixture
def here(lab, base_repo):
    def configure(more=""):
        lab.configure(f'[hosts.here]\nworkdir = "{lab.root}/work"\njobs = 3\n' + target(base_repo, more))

    configure()
    return configure


def states(builds):
    return {name: build["state"] for name, build in builds.items()}


def install_and_run(lab, base_repo, package):
    root = lab.root / "installed"
    root.mkdir()
    dnf = [
        "dnf",
        "-y",
        "--noplugins",
        f"--installroot={root}",
        "--releasever=1",
        "--setopt=reposdir=/dev/null",
    ]
    dnf += [f"--config={lab.root}/repo/lab.repo", f"--repofrompath=base,{base_repo.as_uri()}"]
    subprocess.run(["unshare", "--map-root-user", *dnf, "install", package], check=True, env=lab.env)
    return subprocess.check_output(["bwrap", "--unshare-all", "--ro-bind", root, "/", f"/usr/bin/{package}"])


def test_five_specs_in_the_wrong_order_on_two_hosts_with_a_failure_and_a_resume(lab, base_repo):
    shutil.copytree(ROOT / "recipes/rpm", lab.recipes, dirs_exist_ok=True)
    specs = [lab.recipes / name / f"{name}.spec" for name in EXAMPLE]
    source = lab.recipes / "tally/main.c"
    good = source.read_text()
    source.write_text("int broken = undeclared;\n" + good)
    with SshPool(lab.root / "ssh") as pool:
        tables = ""
        for name in ("one", "two"):
            pool.add(name)
            tables += pool.host_table(name, jobs=1)
        lab.configure(tables + target(base_repo))
        first = lab.builds("submit", *specs, status=1)
        assert states(first) == dict.fromkeys(EXAMPLE, "succeeded") | {
            "tally": "failed",
            "tally-report": "blocked",
        }
        assert {each["host"] for build in first.values() for each in build["attempts"]} == {"one", "two"}
        (failure,) = first["tally"]["attempts"]
        assert failure["diagnosis"]["category"] == "compile"
        assert "undeclared" in failure["diagnosis"]["failure_lines"][0]
        assert not Path(failure["directory"], "success").exists()
        assert not list(lab.root.glob("repo/*-tally"))
        shown = "".join(lab.run(*words, status=None).stdout for words in (["status"], ["logs", "tally"]))
        assert not re.search(r"(?i)easybuild|easyconfig|\bmodule|\beb\b", shown)

        source.write_text(good)
        second = lab.builds("resume")
        assert {name: len(build["attempts"]) for name, build in second.items()} == dict.fromkeys(
            EXAMPLE, 1
        ) | {"tally": 2}
        assert lab.json("plan", lab.recipes)["builds"] == []
        assert [path for name in ("one", "two") for path in pool[name].workdir.rglob("*")] == []

    results = Path(second["libtally"]["attempts"][0]["directory"])
    names = {path.name for path in results.iterdir()}
    assert names >= {"builder-live.log.gz", "backend.log.gz", "build.info", "results.json", "success"}
    packages = json.loads((results / "results.json").read_text())["packages"]
    assert len(packages) == 3
    assert {"{name}-{version}-{release}.{arch}.rpm".format(**package) for package in packages} < names
    assert install_and_run(lab, base_repo, "tally-report") == b"order.txt: 2 lines, 19 words\n"


def test_a_build_waits_for_what_only_a_build_can_reveal(lab, here):
    install = "%install\nmkdir -p %{buildroot}/usr/bin; touch %{buildroot}/usr/bin/tool"
    write_spec(lab.recipes, "first")
    write_spec(lab.recipes, "maker", "BuildRequires: first", install, "/usr/bin/*")
    write_spec(lab.recipes, "user", "BuildRequires: /usr/bin/tool")
    write_spec(lab.recipes, "hopeless", "BuildRequires: pkgconfig(never)")
    builds = lab.builds("submit", lab.recipes, "--jobs", 4, status=1)
    assert states(builds) == dict.fromkeys(["first", "maker", "user"], "succeeded") | {"hopeless": "failed"}
    (attempt,) = builds["hopeless"]["attempts"]
    assert attempt["diagnosis"]["category"] == "missing-dependency"
    assert attempt["diagnosis"]["failure_captures"] == ["pkgconfig(never)"]


def test_a_declared_bootstrap_pass_breaks_a_cycle(lab, here):
    head = "%bcond_with bootstrap\n%bcond_with extra\n%if %{without bootstrap}\nBuildRequires: b\n%endif"
    write_spec(lab.recipes, "a", head, "%build\necho pass=%{with bootstrap}%{with extra}")
    write_spec(lab.recipes, "b", "BuildRequires: a")
    refusal = lab.run("submit", lab.recipes, status=2).stderr
    assert re.search("a -> b -> a|b -> a -> b", refusal)
    here(re.search(r"bootstrap = \{.*\}", refusal)[0])
    builds = lab.builds("submit", lab.recipes, "--with", "extra")
    logs = {
        name: read_log(Path(build["attempts"][0]["directory"], "builder-live.log"))
        for name, build in builds.items()
    }
    assert "pass=11" in logs["a~bootstrap"] and "pass=01" in logs["a"]


def test_a_killed_run_resumes_without_its_recipes(lab, here):
    wait = "%build\necho waiting; until [ -e /tmp/go ]; do sleep 0.1; done"
    write_spec(lab.recipes, "first", body=wait)
    spec = write_spec(lab.recipes, "second", "BuildRequires: first\nSource0: a.txt", "%build\ncat %{SOURCE0}")
    spec.with_name("a.txt").write_text("text")
    process = lab.start("submit", lab.recipes)
    log = wait_for(lambda: next(lab.root.glob("work/*/*/*/builder-live.log"), None), "the build")
    wait_for(lambda: "\nwaiting" in log.read_text(), "its %build")
    process.kill()
    process.wait()
    shutil.rmtree(lab.recipes)
    (log.parent / "tmp/go").touch()
    builds = lab.builds("resume")
    assert [(build["state"], len(build["attempts"])) for build in builds.values()] == [("succeeded", 1)] * 2


def test_a_timeout_ends_all_that_runs_in_the_buildroot(lab, here):
    here('[[rules]]\nmatch = "slow"\ntimeout = "8s"\nmax_timeout = "8s"')
    write_spec(lab.recipes, "slow", body="%build\ntrap '' TERM; setsid sleep 987.654 & sleep 987.654")
    attempt = lab.builds("submit", lab.recipes, status=1)["slow"]["attempts"][-1]
    assert attempt["diagnosis"]["category"] == "timeout"
    assert subprocess.run(["pgrep", "-f", "^sleep 987.654"]).returncode == 1


def test_planning_needs_no_configuration_and_a_dry_run_builds_nothing(lab, base_repo):
    builds = lab.builds("plan", ROOT / "recipes/rpm")
    assert builds["tally-report"]["needs"] == ["tally", "tally-samples"]
    lab.configure(f'[hosts.here]\nworkdir = "{lab.root}/work"\n' + target(base_repo))
    assert "rpmbuild -ba" in lab.run("submit", "--dry-run", ROOT / "recipes/rpm").stdout
    assert not (lab.root / "repo").exists()
