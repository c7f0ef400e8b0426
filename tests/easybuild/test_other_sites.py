"""The same work under an old EasyBuild and Python, and under Environment Modules."""

import pytest

from tests.easybuild.support import OWN, TOOLS, contents, kinds, licensed, log_of, problems, with_source


def tool(path):
    assert (TOOLS / path).exists(), f"{path} is not installed: run scripts/test, which installs it"
    return TOOLS / path


def easybuild_4(lab, pool):
    pool.add("old")
    site = {name: value for name, value in lab.site.items() if name != "EASYBUILD_EXTRA_SOURCE_URLS"}
    exports = "".join(f"export {name}='{value}'\n" for name, value in site.items())
    lab.configure(pool.host_table("old", setup=f"{exports}export PATH='{tool('py36/bin')}':$PATH"))
    return "4.9.4"


def environment_modules(lab, _):
    del lab.env["LMOD_CMD"]
    lab.env |= {
        "MODULES_CMD": str(tool("envmod/libexec/modulecmd.tcl")),
        "EASYBUILD_MODULES_TOOL": "EnvironmentModules",
        "EASYBUILD_MODULE_SYNTAX": "Tcl",
    }
    return "Environment Modules"


@pytest.mark.parametrize("site", [easybuild_4, environment_modules])
def test_plan_check_fetch_build_and_rebuild(lab, pool, web, site):
    named = site(lab, pool)
    assert named in lab.run("hosts", "--json").stdout
    web.scripts = {"base.txt": [("drop", b"payload"), b"payload"]}
    with_source(lab, "base", urls=[web.url])
    top = lab.recipe("top", ["base"])
    assert "Starting sanitycheck step" in log_of(lab.builds("submit", top)["top/1"], "easybuild.log")
    assert lab.json("plan", top)["installed"] == ["top/1"]

    before = contents(lab.prefix / "software/top"), contents(lab.prefix / "modules")
    lab.recipe("top", ["base"], run=["echo 'error: the cause'; false"])
    build = lab.builds("submit", top, "--rebuild", "top", status=1)["top/1"]
    assert "the cause" in log_of(build, "easybuild.log")
    assert (contents(lab.prefix / "software/top"), contents(lab.prefix / "modules")) == before

    next((lab.prefix / "modules/all/base").iterdir()).unlink()
    found = problems(lab, lab.recipe("app", ["top"]), status=1)
    assert kinds(found) == {("app/1", "missing-dependency", True)} and "--rebuild base/1" in found[0]["fix"]


def test_easybuild_4_with_hooks_and_an_easyblock_from_this_machine(lab, pool):
    easybuild_4(lab, pool)
    (lab.root / "hooks.py").write_text("def parse_hook(ec):\n    ec['versionsuffix'] = '-hooked'\n")
    words = licensed(lab, "2"), "--", OWN, "--hooks=hooks.py", "--module-naming-scheme=HierarchicalMNS", "-r"
    assert kinds(problems(lab, *words, status=1)) == {("Core/licensed/2-hooked", "license", True)}
    (build,) = lab.builds("submit", *words, "--accept-eula-for=Acme", env={"EASYBUILD_HIDDEN": "1"}).values()
    assert build["name"] == "Core/licensed/2-hooked"  # this shell's variables are not the host's
