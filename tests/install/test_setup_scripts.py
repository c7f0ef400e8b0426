"""What the scripts would install. Nothing is installed here: commands for root are only recorded."""

import subprocess
from pathlib import Path

import pytest

COMMON = Path(__file__).parents[2] / "scripts/setup/common.sh"
TABLE = """\
# group  present when       Debian   RHEL
base     absent|bash        bash     bash
base     /absent/*.h        lib-dev  lib-devel

tests    absent-server      slurmd   slurm-slurmd
other    absent             other    other
"""


@pytest.fixture
def install(tmp_path):
    (tmp_path / "scripts/setup").mkdir(parents=True)
    (tmp_path / "scripts/setup/packages.txt").write_text(TABLE)
    record = tmp_path / "record"

    def run(family, groups="base tests", root=True, works=True):
        record.write_text("")
        script = f"""
            . "$0"; ROOT=$PWD CACHE=$PWD
            family() {{ echo {family}; }}
            can_be_root() {{ {str(root).lower()}; }}
            as_root() {{ echo "$*" >>record; echo 'the mirror is down'; {str(works).lower()}; }}
            rpm() {{ false; }}
            dnf() {{ printf '%s\\n' 'baseos BaseOS enabled' 'crb CRB disabled' 'crb-source CRB disabled'; }}
            install_groups {groups}
        """
        done = subprocess.run(["bash", "-c", script, COMMON], cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stderr, record.read_text().splitlines()

    return run


def test_debian_gets_what_it_lacks_and_no_running_service(install):
    status, _, commands = install("debian")
    assert status == 0
    assert any(line.endswith("--no-remove lib-dev slurmd") for line in commands)
    assert commands[-1] == "systemctl disable slurmd.service"


def test_rhel_gets_epel_and_codeready_first(install):
    assert install("rhel")[2] == [
        "dnf -y install epel-release",
        "dnf -y --setopt=install_weak_deps=False --enablerepo=crb install lib-devel slurm-slurmd",
        "systemctl disable slurmd.service",
    ]


def test_fedora_needs_no_other_repository(install):
    assert install("fedora", "base")[2] == ["dnf -y --setopt=install_weak_deps=False install lib-devel"]


def test_root_is_not_asked_for_when_nothing_is_missing(install):
    assert install("debian", "nothing", root=False) == (0, "", [])


@pytest.mark.parametrize(
    ("family", "advice"),
    [
        ("debian", "apt-get install --no-install-recommends lib-dev slurmd"),
        ("rhel", "dnf install lib-devel slurm-slurmd"),
        ("other", "these Debian packages, then run this again: lib-dev slurmd"),
    ],
)
def test_without_root_it_says_what_to_install(install, family, advice):
    status, said, commands = install(family, root=False)
    assert (status, commands) == (1, [])
    assert advice in said


def test_a_failed_install_shows_the_cause_and_the_packages(install):
    status, said, _ = install("fedora", works=False)
    assert status == 1
    assert "the mirror is down" in said
    assert "dnf install lib-devel slurm-slurmd" in said
