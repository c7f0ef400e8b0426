"""The project as users get it: installed by pip, away from the checkout, by someone who is not root."""

import importlib.metadata
import json
import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.lab import Lab

CHECKOUT = Path(__file__).parents[2]
DISTRIBUTION = "hpc-build-orchestrator"


class User:
    """Runs commands in a lab: as `nobody` when the tests run as root."""

    def __init__(self, root):
        self.lab = Lab(root)
        self.venv = root / "venv"
        self.env = self.lab.env | {"PATH": f"{self.venv}/bin:/usr/bin:/bin"}
        for name in (
            "EASYBUILD_ALLOW_USE_AS_ROOT_AND_ACCEPT_CONSEQUENCES",
            "ORCHESTRATOR_STATE_DIR",
            "PYTHONPATH",
        ):
            self.env.pop(name, None)
        self.account = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            self.env |= {"USER": "nobody", "LOGNAME": "nobody"}

    def take_ownership(self):
        if self.account:
            owner = f"{self.account['user']}:{self.account['group']}"
            subprocess.run(["chown", "-R", owner, self.lab.root], check=True)

    def run(self, *words, status=0, env=None):
        env = self.env | (env or {})
        done = subprocess.run(
            words, cwd=self.lab.root, env=env, capture_output=True, text=True, **self.account
        )
        assert done.returncode == status, f"{words}: exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done.stdout


@pytest.fixture
def user():
    # pytest's own temporary folders are closed to other users.
    with tempfile.TemporaryDirectory(prefix="installed-", dir="/tmp") as root:
        user = User(Path(root))
        yield user
        user.lab.close()


def required(distribution):
    requirements = map(Requirement, distribution.requires or ())
    return [each.name for each in requirements if not each.marker or each.marker.evaluate({"extra": ""})]


def files_of(distribution):
    # An older pip installs EasyBuild without a wheel, and Python 3.11 cannot read the list that it leaves.
    listed = distribution.read_text("installed-files.txt")
    names = [f"any.egg-info/{line}" for line in listed.splitlines()] if listed else distribution.files
    return [Path(os.path.normpath(distribution.locate_file(name))) for name in names]


def copy_packages(names, prefix):
    """Stands in for the package index: copies these packages from ours, with all that they declare."""
    waiting, seen = list(names), set()
    while waiting:
        distribution = importlib.metadata.distribution(waiting.pop())
        if distribution.name in seen:
            continue
        seen.add(distribution.name)
        waiting += required(distribution)
        for source in files_of(distribution):
            # Upstream's thousands of recipes play no part here.
            if source.suffix not in (".eb", ".patch") and source.is_file():
                copy = prefix / source.relative_to(sys.prefix)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, copy)


def site_packages(prefix):
    return sysconfig.get_path("purelib", "venv", {"base": prefix})


def install(user, form, offline):
    source, tools = user.lab.root / "source", user.lab.root / "tools"
    shutil.copytree(
        CHECKOUT, source, ignore=shutil.ignore_patterns(".git", ".venv", ".*cache", "__pycache__")
    )
    copy_packages(["pip", "hatchling"] if offline else ["pip"], tools)
    user.take_ownership()
    user.run(os.path.realpath(sys.executable), "-m", "venv", "--without-pip", user.venv)

    def pip(*words):
        alone = ("--no-index", "--no-deps", "--no-build-isolation") if offline else ()
        user.run("python", "-m", "pip", *words, *alone, env={"PYTHONPATH": site_packages(tools)})

    if form == "wheel":
        pip("wheel", "--no-deps", "--wheel-dir=dist", source)
        pip("install", *user.lab.root.glob("dist/*.whl"))
    else:
        git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost")
        for words in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
            user.run(*git, *words)
        pip("install", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    if offline:
        (ours,) = importlib.metadata.distributions(name=DISTRIBUTION, path=[site_packages(user.venv)])
        copy_packages(required(ours), user.venv)
        user.take_ownership()


def package_files(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in files}


@pytest.mark.parametrize(
    "offline", [True, pytest.param(False, marks=pytest.mark.soak)], ids=["offline", "index"]
)
@pytest.mark.parametrize("form", ["wheel", "git"])
def test_builds_diagnoses_and_reports(user, form, offline):
    lab = user.lab
    lab.recipe("base")
    lab.recipe("broken", needs=["base"], run=["echo 'int main( {' > bad.c && cc bad.c"])
    install(user, form, offline)
    installed = Path(site_packages(user.venv), "orchestrator")
    assert package_files(installed) == package_files(CHECKOUT / "orchestrator")

    run = json.loads(user.run("orchestrator", "submit", "--json", "recipes", status=1))

    base, broken = run["builds"]
    assert (base["state"], broken["state"]) == ("succeeded", "failed")
    assert (lab.prefix / "software/base/1/ok").stat().st_uid != 0
    (attempt,) = broken["attempts"]
    assert Path(attempt["directory"]).is_relative_to(lab.root / "home/.local/state/orchestrator")
    assert attempt["diagnosis"]["category"] == "compile"

    (lab.root / "make.log").write_text("ld: final link failed: No space left on device\n")
    user.take_ownership()
    diagnosis = json.loads(user.run("orchestrator", "diagnose", "--json", "make.log"))
    assert diagnosis["category"] == "disk-full"

    user.run("orchestrator", "report", "--format", "html", "--output", "report.html")
    report = (lab.root / "report.html").read_text()
    assert "broken/1" in report and "bad.c" in report
