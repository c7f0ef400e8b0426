"""The call to mock. Debian has no mock, so a script stands in for it and only our side is tested here."""

import json
import sys

import pytest

from tests.rpm.shop import Shop, rpmbuild

STAND_IN = """#!{python}
import json, pathlib, shutil, sys
here, words = pathlib.Path(__file__).parent, sys.argv[1:]
with (here / "calls").open("a") as calls:
    print(json.dumps(words), file=calls)
if words[1] != "lab-1-x86_64":
    sys.exit("ERROR: Could not find required config file: /etc/mock/%s.cfg" % words[1])
if "--debug-config-expanded" in words:
    print("config_opts['dnf.conf'] = ('[main]\\\\nbest=1\\\\n'\\n '[base]\\\\nbaseurl={base}\\\\n')")
if "--resultdir" in words:
    for package in here.rglob("*.rpm"):
        shutil.copy(package, words[words.index("--resultdir") + 1])
"""


@pytest.fixture
def mocked(tmp_path, base_repo):
    program = tmp_path / "bin" / "mock"
    program.parent.mkdir()
    program.write_text(STAND_IN.format(python=sys.executable, base=base_repo.as_uri()))
    program.chmod(0o755)
    shop = Shop(tmp_path, setup=f"PATH='{program.parent}':$PATH")
    shop.settings["chroot"] = "lab-1-x86_64"
    yield shop
    shop.host.close()


def test_one_call_builds_and_another_removes_its_roots(mocked):
    spec = mocked.spec("foo", "%bcond_with cuda")
    rpmbuild(spec, mocked.root / "bin/top")
    ending, log = mocked.attempt(mocked.plan(rpm_with=("cuda",)), "foo")
    assert ending.success, log
    build, scrub = map(json.loads, (mocked.root / "bin/calls").read_text().splitlines())
    assert build[:4] == scrub[:4] and "--scrub=chroot" in scrub
    assert build[build.index("--with") + 1] == "cuda" and "--enable-network" not in build
    assert build[build.index("--addrepo") + 1].endswith(f"/{build[3]}/repo")
    assert mocked.plan(rpm_with=("cuda",)).installed == ("foo",)


def test_preflight_reads_the_chroots_configuration(mocked):
    mocked.spec("foo", "BuildRequires: gcc absent")
    assert [each.message for each in mocked.plan(check=True).problems] == ["Nothing provides absent"]
    assert mocked.builder.survey(mocked.host)[1] == []
    mocked.settings["chroot"] = "other-1-x86_64"
    (problem,) = mocked.builder.survey(mocked.host)[1]
    assert problem.blocking and "no usable mock configuration other-1-x86_64" in problem.message
