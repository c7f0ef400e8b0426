"""Upstream's own recipes, unmodified, compiled for real."""

import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.support import upstream


def in_clean_shell(lab, module, command):
    script = f'eval "$("$LMOD_CMD" bash load {module})" && {command}'
    env = {"PATH": "/usr/bin:/bin", "MODULEPATH": str(lab.prefix / "modules" / "all")} | lab.site
    return subprocess.check_output(["bash", "-c", script], env=env, cwd=lab.root, text=True)


def test_unzip_is_built_after_the_bzip2_that_it_needs(lab):
    upstream.place(["bzip2", "UnZip"], lab.prefix)
    request = ("UnZip-6.0.eb", "--", "--filter-deps=binutils")

    builds = lab.builds("submit", *request)

    assert list(builds) == ["bzip2/1.0.8", "UnZip/6.0"]
    (bzip2,), (unzip,) = (build["attempts"] for build in builds.values())
    assert bzip2["ended"] <= unzip["started"]
    assert all(Path(attempt["directory"], "success").exists() for attempt in (bzip2, unzip))
    with zipfile.ZipFile(lab.root / "sample.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("greeting", "packed with bzip2")
    path, text = in_clean_shell(lab, "UnZip/6.0", "command -v unzip && unzip -p sample.zip").splitlines()
    assert path == str(lab.prefix / "software/UnZip/6.0/bin/unzip")
    assert text == "packed with bzip2"
    assert lab.json("plan", *request)["builds"] == []


@pytest.mark.soak
@pytest.mark.timeout(3600)
def test_every_upstream_recipe_passes_preflight_and_builds(lab):
    upstream.place(upstream.RECIPES, lab.prefix)
    recipes = upstream.RECIPES.values()

    builds = lab.builds("submit", *(recipe.easyconfig for recipe in recipes), "--", *upstream.EB_OPTIONS)

    assert {name: build["state"] for name, build in builds.items()} == {
        f"{recipe.name}/{recipe.version}": "succeeded" for recipe in recipes
    }
    assert in_clean_shell(lab, "tmux/3.3a", "tmux -V") == "tmux 3.3a\n"
