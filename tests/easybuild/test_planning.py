import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.easybuild.support import BUNDLE, install

FFTW = "FFTW.MPI-3.3.10-gompi-2023a.eb"
XML = "libxslt-1.1.38-GCCcore-12.3.0.eb"
HOOKS = """
def parse_hook(ec):
    assert False, "eb runs without assertions"
    if ec.name == 'libxslt':
        ec['dependencies'].append(('bzip2', '1.0.8'))
"""


def graph(lab, *words, env=None):
    return {name: sorted(build["needs"]) for name, build in lab.builds("plan", *words, env=env).items()}


def robots_graph(lab, recipes, options):
    command = [sys.executable, "-O", Path(__file__).with_name("robot.py"), *recipes, *options]
    result = subprocess.run(command, env=lab.env, cwd=lab.root, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def agree_on_a_partly_installed_tree(lab, recipes, options, seed):
    whole = lab.builds("plan", *recipes, "--", *options)
    for module in random.Random(seed).sample(list(whole)[:-1], len(whole) // 3):
        install(lab, module)
    ours = graph(lab, *recipes, "--", *options)
    assert 1 < len(ours) < len(whole)
    assert ours == robots_graph(lab, recipes, options)


SITES = {
    "hierarchy": ([XML], ["--module-naming-scheme=HierarchicalMNS"]),
    "hidden and filtered": (
        [XML],
        ["--hide-deps=zlib,M4", "--filter-deps=XZ,flex", "--hide-toolchains=GCCcore"],
    ),
    "hooks": ([XML], ["--hooks=hooks.py"]),
    "minimal toolchains": ([FFTW], ["--minimal-toolchains", "--filter-deps=Perl,Autotools,UCX,UCC,PMIx"]),
    "another toolchain": ([XML], ["--try-toolchain-version=12.2.0"]),
}
MORE_SITES = {
    "plain": ([BUNDLE], []),
    "two generations": ([FFTW, "HDF5-1.14.3-gompi-2023b.eb"], ["--use-existing-modules"]),
    "hierarchy": (["SciPy-bundle-2023.07-gfbf-2023a.eb"], ["--module-naming-scheme=CategorizedHMNS"]),
    "another version": ([FFTW], ["--try-amend=versionsuffix=-x", "--hidden"]),
    "several recipes": ([FFTW, "zlib-1.2.13-GCCcore-12.3.0.eb", XML], ["--add-system-to-minimal-toolchains"]),
}


@pytest.mark.parametrize("site", SITES)
def test_the_plan_is_the_robots(lab, site):
    (lab.root / "hooks.py").write_text(HOOKS)
    agree_on_a_partly_installed_tree(lab, *SITES[site], seed=1)


@pytest.mark.soak
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("site", MORE_SITES)
def test_the_plan_is_the_robots_on_large_graphs(lab, site, seed):
    agree_on_a_partly_installed_tree(lab, *MORE_SITES[site], seed)


def test_the_pytorch_bundle_needs_no_modules_tool_and_no_settings(lab):
    for name in ("LMOD_CMD", "EASYBUILD_ALLOW_USE_AS_ROOT_AND_ACCEPT_CONSEQUENCES"):
        del lab.env[name]
    lab.env["PATH"] = "/usr/bin:/bin"
    whole = graph(lab, BUNDLE)
    assert (len(whole), sum(map(len, whole.values()))) == (127, 515)
    assert not lab.prefix.exists()
    assert not list((lab.root / "tmp").iterdir())

    wanted = {"PyTorch", "SentencePiece", "tensorboard", "PyTorch-bundle"}
    for module in whole:
        if module.split("/")[0] not in wanted:
            install(lab, module)
    plan = lab.json("plan", BUNDLE)
    assert {build["name"].split("/")[0] for build in plan["builds"]} == wanted
    assert "CUDA/11.7.0" in plan["installed"]


def test_aliases_and_external_modules_count_as_eb_counts_them(lab):
    install(lab, "Java/11.0.2")
    (lab.prefix / "modules/all/Java/.modulerc.lua").write_text('module_version("Java/11.0.2", "11")\n')
    (lab.prefix / "modules/all/.modulerc.lua").write_text('module_alias("jre/8", "Java/11.0.2")\n')
    needs = "dependencies = [('Java', '11'), ('jre', '8'), ('cray/1', EXTERNAL_MODULE)]"
    recipe = lab.recipe("app", extra=needs)
    assert graph(lab, recipe) == robots_graph(lab, [recipe], []) == {"app/1": []}


def test_all_that_cannot_be_resolved_is_reported_together(lab):
    lab.recipe("left", ["ghost"])
    lab.recipe("right", ["ghost", "phantom", "broken"])
    (lab.recipes / "broken-1.eb").write_text("name = 'broken'\neasyblock = 'Bundle'\nversion = (\n")
    said = lab.run(
        "plan", lab.recipe("top", ["left", "right"]), "zlib-1.2.13-GCCcore-12.3.O.eb", status=2
    ).stderr
    said = " ".join(said.split())
    assert "ghost/1 (needed by left/1, right/1)" in said
    assert "phantom/1 (needed by right/1)" in said
    assert "broken-1.eb (needed by right/1)" in said
    assert "Did you mean zlib-1.2.13-GCCcore-12.3.0.eb?" in said


def test_a_hidden_recipe_listed_as_an_ordinary_dependency(lab):
    lab.recipe("shy", extra="hidden = True")
    said = lab.run("plan", lab.recipe("top", ["shy"]), status=2).stderr
    assert "shy-1.eb" in said and "top-1.eb" in said and "hiddendependencies" in said


def test_a_cycle_is_printed(lab):
    lab.recipe("hen", ["egg"])
    said = lab.run("plan", lab.recipe("egg", ["hen"]), status=2).stderr
    assert "cycle" in said and "hen/1" in said and "egg/1" in said


def test_two_modules_may_not_share_an_installation(lab):
    lab.recipe("base")
    lab.recipe("left", ["base"])
    right = lab.recipe("right", ["base"], extra="hiddendependencies = [('base', '1')]")
    said = lab.run("plan", lab.recipes / "left-1.eb", right, status=2).stderr
    assert "base/.1 and base/1 would both be installed" in said


def test_the_robot_path_wins_over_a_recipes_own_folder(lab):
    site = lab.root / "site"
    site.mkdir()
    lab.recipe("base").rename(site / "base-1.eb")
    lab.recipe("base", ["unwanted"])
    lab.recipe("beside")
    builds = lab.builds("plan", lab.recipe("top", ["base", "beside"]), "--", "-r", "site")
    assert set(builds) == {"base/1", "beside/1", "top/1"}
    assert builds["base/1"]["recipe"] == str(site / "base-1.eb")


@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("--paralel=2", "Did you mean --parallel?"),
        ("--job", "slurm"),
        ("-D", "--dry-run"),
        ("--hooks=absent.py", "absent.py"),
    ],
)
def test_options_that_cannot_work_are_refused(lab, word, said):
    assert said in lab.run("plan", lab.recipe("app"), "--", word, status=2).stderr


def test_a_sites_wrapper_around_eb_counts(lab):
    wrapper = lab.root / "bin" / "eb"
    wrapper.parent.mkdir()
    real = Path(sys.executable).with_name("eb")
    wrapper.write_text(f'#!/bin/sh\nexport EASYBUILD_FILTER_DEPS=left\nexec {real} --hide-deps=right "$@"\n')
    wrapper.chmod(0o755)
    lab.env["PATH"] = f"{wrapper.parent}:{lab.env['PATH']}"
    lab.recipe("right")
    builds = lab.builds("submit", lab.recipe("top", ["left", "right"]))
    assert {name: build["state"] for name, build in builds.items()} == {
        "right/.1": "succeeded",
        "top/1": "succeeded",
    }


def test_a_fault_in_a_recipe_is_given_its_own_line(lab):
    for name, line in {"syntax": "version = (", "unknown": "version = NOBODY"}.items():
        (lab.recipes / f"{name}-1.eb").write_text(f"name = '{name}'\neasyblock = 'Bundle'\n{line}\n")
    said = " ".join(lab.run("plan", lab.recipes, status=2).stderr.split())
    assert re.findall(r"line \d+", said) == ["line 3", "line 3"] and "<string>" not in said


def test_a_bare_name_suggests_that_software(lab):
    assert re.search(
        r"Did you mean PyTorch-\d", " ".join(lab.run("plan", "PyTorch", status=2).stderr.split())
    )
