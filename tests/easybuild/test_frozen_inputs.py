import shutil

import pytest

from tests.easybuild.support import log_of, with_source

PATCH = "--- a/app.txt\n+++ b/app.txt\n@@ -1 +1 @@\n-payload\n+patched\n"
EASYBLOCK = """
from easybuild.easyblocks.generic.binary import Binary
from easybuild.framework.easyblock import EasyBlock

class EB_app(Binary):
    def post_processing_step(self):
        open(self.installdir + '/by-easyblock', 'w').close()
        EasyBlock.post_processing_step(self)
"""
HOOKS = """
import os, sys
sys.path.insert(0, os.path.dirname(__file__))
import sitehelper

def post_postproc_hook(self):
    open(self.installdir + '/' + sitehelper.NAME, 'w').close()
"""


@pytest.mark.parametrize("where", ["here", "over ssh"])
def test_a_run_outlives_the_folder_that_it_came_from(lab, pool, where):
    lab.env["ORCHESTRATOR_STATE_DIR"] = str(lab.root / "état, 1")
    folder, allowed = lab.root / "scratch dir", lab.root / "allowed"
    lab.recipes = folder
    folder.mkdir()
    if where == "over ssh":
        for name in ("one", "two"):
            pool.add(name, apart=True, private=[folder])
        lab.configure(pool.host_table("one", setup=lab.setup))
    lab.recipe("base", run=[f"test -e {allowed}"])
    extra = "del easyblock\npatches = [('fix.patch', 1)]\nchecksums += [None]"
    recipe = with_source(lab, "app", b"payload\n", extra=extra, needs=["base"])
    text = recipe.read_text().replace("easyblock = 'Binary'\n", "").replace("del easyblock\n", "")
    recipe.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    files = {"app.txt": "payload\n", "fix.patch": PATCH, "app.py": EASYBLOCK, "hooks.py": HOOKS}
    for name, content in (files | {"sitehelper.py": "NAME = 'by-hook'\n"}).items():
        (folder / name).write_text(content)
    options = ["--hooks", folder / "hooks.py", f"--include-easyblocks={folder}/app.py", f"--robot={folder}"]
    lab.run("submit", recipe, "--", *options, status=1)

    shutil.rmtree(folder)
    if where == "over ssh":
        lab.configure(pool.host_table("one", setup=lab.setup).replace('ssh = "one"', 'ssh = "two"'))
    lab.run("resume", status=1)
    allowed.touch()
    lab.run("resume")
    installed = lab.prefix / "software/app/1"
    assert (installed / "app.txt").read_text() == "patched\n"
    assert (installed / "by-easyblock").exists() and (installed / "by-hook").exists()


def test_resume_says_what_changed_and_plans_again(lab):
    stack = lab.root / "stack.yml"
    stack.write_text("easyconfigs:\n- recipes/app-1.eb:\n    options: {try-software-version: 1.10}\n")
    lab.recipe("app", run=["false"])
    lab.run("submit", stack, status=1)
    stack.unlink()
    lab.recipe("extra")
    lab.recipe("app", ["extra"])

    moved = lab.run("resume", status=2, env={"EASYBUILD_PREFIX": str(lab.root / "elsewhere")})
    assert str(lab.prefix) in moved.stderr
    del lab.env["EASYBUILD_PREFIX"]  # a new shell: the run remembers
    result = lab.run("resume")
    assert "app-1.10.eb" in result.stdout + result.stderr
    builds = lab.builds("status")
    assert {name: build["state"] for name, build in builds.items()} == {
        "extra/1": "succeeded",
        "app/1.10": "succeeded",
    }
    assert "--try" not in log_of(builds["app/1.10"]) and (lab.prefix / "software/app/1.10/ok").exists()


def test_what_a_pull_request_gave_is_fetched_once(lab):
    """GitHub cannot be reached from a test, so a hook stands in for eb's download of the pull request."""
    allowed, pull = lab.root / "allowed", lab.root / "pull"
    lab.recipe("base", run=[f"test -e {allowed}"]), lab.recipe("app", ["base"])
    lab.recipes.rename(pull)
    (lab.root / "hooks.py").write_text(
        "import glob, shutil\nfrom easybuild.framework.easyconfig import tools\n"
        "from easybuild.tools.config import build_option\n"
        "def fetch(number):\n"
        f"    return glob.glob(shutil.copytree({str(pull)!r}, build_option('extra_ec_paths')[0]) + '/*')\n"
        "tools.fetch_easyconfigs_from_pr = fetch\n"
    )
    lab.run("submit", "app-1.eb", "--", "--from-pr", "7", "--hooks=hooks.py", status=1)
    shutil.rmtree(pull)
    allowed.touch()
    assert [build["state"] for build in lab.builds("resume").values()] == ["succeeded"] * 2
