"""Upstream easyconfigs that build on the system toolchain, and their sources.

`python -m tests.support.upstream [NAME...]` fetches sources ahead of the tests, which stay offline.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

SOURCES = Path(__file__).parents[2] / ".cache" / "sources"
# The system has these. With RPATH linking, libtree's own tests fail.
EB_OPTIONS = ("--filter-deps=binutils,M4,Bison", "--disable-rpath")
ROOT_OPTION = "--allow-use-as-root-and-accept-consequences"


class Upstream(NamedTuple):
    name: str
    version: str
    tarball: str

    @property
    def easyconfig(self):
        return f"{self.name}-{self.version}.eb"


RECIPES = {
    recipe.name: recipe
    for recipe in (
        Upstream("bzip2", "1.0.8", "bzip2-1.0.8.tar.gz"),
        Upstream("UnZip", "6.0", "unzip60.tar.gz"),
        Upstream("libevent", "2.1.12", "libevent-2.1.12-stable.tar.gz"),
        Upstream("ncurses", "6.4", "ncurses-6.4.tar.gz"),
        Upstream("tmux", "3.3a", "tmux-3.3a.tar.gz"),
        Upstream("zsh", "5.9", "zsh-5.9.tar.xz"),
        Upstream("flex", "2.6.4", "flex-2.6.4.tar.gz"),
        Upstream("Autoconf", "2.71", "autoconf-2.71.tar.gz"),
        Upstream("uthash", "2.3.0", "v2.3.0.tar.gz"),
        Upstream("libtree", "3.1.1", "v3.1.1.tar.gz"),
    )
}


def place(names, prefix):
    """Copies fetched sources to where EasyBuild looks under this prefix."""
    folder = Path(prefix, "sources")
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        tarball = SOURCES / RECIPES[name].tarball
        assert tarball.exists(), f"{tarball} is missing: run scripts/test, which fetches it"
        shutil.copy(tarball, folder)


def from_debian(recipes, scratch):
    """Debian 12 keeps these very files. apt gets lists of its own here, so root is not needed."""
    release = f"Release: {platform.freedesktop_os_release().get('VERSION_CODENAME')}"
    listing = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", release]
    mirror, *_ = subprocess.check_output(listing, text=True).split() or [None]
    if mirror is None:
        return
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (scratch / "sources.list").write_text(f"deb-src [signed-by={keyring}] {mirror} bookworm main\n")
    (scratch / "lists" / "partial").mkdir(parents=True)
    private = {
        "Etc::sourcelist": "sources.list",
        "Etc::sourceparts": "none",
        "State::lists": "lists",
        "Cache": "",
    }
    apt = ["apt-get", "-q", *(f"-oDir::{key}={scratch / path}" for key, path in private.items())]
    subprocess.run([*apt, "update"])
    packages = [recipe.name.lower() for recipe in recipes]
    if subprocess.run([*apt, "source", "--download-only", "--tar-only", *packages], cwd=scratch).returncode:
        return
    for recipe in recipes:
        for path in scratch.glob(f"{recipe.name.lower()}_{recipe.version}*.orig.tar.?z"):
            path.rename(SOURCES / recipe.tarball)


def from_authors(recipe, scratch):
    eb = Path(sys.executable).with_name("eb")
    command = [eb, "--fetch", recipe.easyconfig, f"--sourcepath={scratch}", ROOT_OPTION, *EB_OPTIONS]
    if subprocess.run(command, env=os.environ | {"EB_PYTHON": sys.executable}).returncode:
        sys.exit(f"Could not download {recipe.tarball}. Put it in {SOURCES}, then try again.")
    next(scratch.rglob(recipe.tarball)).rename(SOURCES / recipe.tarball)


def fetch(names):
    def missing():
        return [RECIPES[name] for name in names if not (SOURCES / RECIPES[name].tarball).exists()]

    SOURCES.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SOURCES) as scratch:
        if missing() and platform.freedesktop_os_release()["ID"] == "debian":
            from_debian(missing(), Path(scratch))
        for recipe in missing():
            from_authors(recipe, Path(scratch))


if __name__ == "__main__":
    fetch(sys.argv[1:] or RECIPES)
