import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from orchestrator.agent import processes
from tests.easybuild.support import contents, install, kinds, loads, log_of
from tests.support.gates import begun, gate
from tests.support.lab import wait_for


def kill_supervisor_and_build(lab):
    (claim,) = lab.state.rglob("claim")
    owner = json.loads(claim.read_text())
    for pid in [owner["pid"], *(member.pid for member in processes.family(owner))]:
        os.kill(pid, signal.SIGKILL)


def eb_locks(lab):
    return list((lab.prefix / "software/.locks").glob("*"))


def installation(lab):
    return contents(lab.prefix / "software/app"), contents(lab.prefix / "modules/all")


def test_a_failure_keeps_its_logs_and_leaves_nothing_half_installed(lab):
    recipe = lab.recipe("app", run=["touch %(installdir)s/half", "echo the cause >&2; exit 3"])
    build = lab.builds("submit", recipe, status=1)["app/1"]
    assert log_of(build, "failed-command.log").strip() == "the cause"
    assert "the cause" in log_of(build, "easybuild.log") and "postprocessing" in log_of(build)
    assert not (lab.prefix / "software/app/1").exists() and not eb_locks(lab)


def test_success_needs_a_module_that_loads(lab):
    hooks = (
        "def module_write_hook(self, path, text):\n    return text if '/eb-' in path else text + 'oops('\n"
    )
    (lab.root / "hooks.py").write_text(hooks)
    build = lab.builds("submit", lab.recipe("app"), "--", "--hooks=hooks.py", status=1)["app/1"]
    (attempt,) = build["attempts"]
    assert attempt["exit_code"] == 0 and not Path(attempt["directory"], "success").exists()
    assert "does not load" in log_of(build)
    assert not os.path.lexists(lab.prefix / "modules/all/app/1.lua")
    assert not os.path.lexists(lab.prefix / "modules/base/app/1.lua")


@pytest.mark.parametrize("ending", ["failure", "cancel", "kill"])
def test_a_rebuild_that_does_not_end_well_changes_nothing(lab, ending):
    install(lab, "app/1")
    (lab.prefix / "software/app/1/precious").write_text("old")
    before = installation(lab)
    recipe = lab.recipe("app", run=[gate(lab), "false"])
    words = {"failure": ["--", "--force"], "cancel": ["--rebuild", "app"], "kill": ["--", "--rebuild"]}[
        ending
    ]
    controller = lab.start("submit", recipe, *words)
    begun(lab)
    assert not (lab.prefix / "software/app/1/precious").exists()
    if ending == "failure":
        (lab.root / "gate").touch()
    elif ending == "kill":
        controller.kill()
        kill_supervisor_and_build(lab)
    if ending != "failure":
        lab.run("cancel", status=None)
    controller.communicate()
    assert installation(lab) == before and loads(lab, "app/1") and not eb_locks(lab)


def test_another_run_undoes_what_a_dead_one_began(lab):
    install(lab, "app/1")
    before = installation(lab)
    controller = lab.start("submit", lab.recipe("app", run=[gate(lab)]), "--rebuild", "app/1")
    begun(lab)
    controller.kill()
    kill_supervisor_and_build(lab)
    assert len(eb_locks(lab)) == 1
    build = lab.builds(
        "submit", lab.recipes / "app-1.eb", env={"ORCHESTRATOR_STATE_DIR": str(lab.root / "other")}
    )
    assert "installed meanwhile" in log_of(build["app/1"])
    assert installation(lab) == before and not eb_locks(lab)


def test_a_rebuild_comes_before_what_loads_it_and_names_what_it_affects(lab):
    lab.recipe("base"), lab.recipe("middle", ["base"])
    install(lab, "base/1"), install(lab, "middle/1", ["base/1"]), install(lab, "unrelated/1")
    install(lab, "stranger/1", ["middle/1"])
    (lab.prefix / "software/base/1/stale").touch()
    top = lab.recipe("top", ["middle"])
    said = lab.run("submit", "--dry-run", top, "--rebuild", "base").stdout
    assert "stranger/1" in said and "unrelated/1" not in said
    assert "Did you mean base" in lab.run("submit", top, "--rebuild", "bsae", status=2).stderr

    builds = lab.builds("submit", top, "--rebuild", "base")
    assert list(builds) == ["base/1", "top/1"]
    assert builds["base/1"]["attempts"][0]["ended"] <= builds["top/1"]["attempts"][0]["started"]
    assert sorted(os.listdir(lab.prefix / "software/base")) == ["1"]
    assert not (lab.prefix / "software/base/1/stale").exists() and loads(lab, "top/1")

    assert not lab.json("plan", top).get("changed")
    lab.recipe("base", run=["true"])
    assert lab.json("plan", top)["changed"] == ["base/1"]


def test_two_runs_build_one_module_once(lab):
    count = lab.root / "count"
    recipe = lab.recipe("app", run=[f"echo once >> {count}", gate(lab)])
    first = lab.start("submit", recipe)
    begun(lab)
    second = lab.start("submit", recipe)
    wait_for(
        lambda: any("waiting for run" in path.read_text() for path in lab.state.rglob("note")), "the wait"
    )
    (lab.root / "gate").touch()
    first.communicate(), second.communicate()
    assert (first.returncode, second.returncode, count.read_text()) == (0, 0, "once\n")


def test_a_lock_that_another_eb_made_stays_and_is_named(lab):
    lab.configure("retry_wait = '0.01s'\n")
    lock = lab.prefix / "software/.locks" / f"{lab.prefix}/software/top/1.lock".replace("/", "_")
    theirs = lab.prefix / "software/top/1/theirs"
    lab.recipe("base", run=[f"mkdir -p {lock} {theirs}"])
    build = lab.builds("submit", lab.recipe("top", ["base"]), status=1)["top/1"]
    diagnosis = build["attempts"][-1]["diagnosis"]
    assert diagnosis["category"] == "lock" and str(lock) in diagnosis["failure_lines"][0]
    assert kinds(lab.json("resume", status=1)["problems"]) == {("top/1", "lock", True)}
    assert lock.is_dir() and theirs.is_dir()


def test_only_the_check_is_redone_after_a_wrong_sanity_path(lab):
    count = lab.root / "count"
    run = [f"echo built >> {count}"]
    lab.run("submit", lab.recipe("app", run=run, extra="sanity_check_paths['files'] = ['typo']"), status=1)
    lab.run("resume", "--recheck", status=1)
    assert not loads(lab, "app/1")
    lab.recipe("app", run=run)
    build = lab.builds("resume", "--recheck")["app/1"]
    assert count.read_text() == "built\n" and loads(lab, "app/1")
    assert "file 'ok' found: OK" in log_of(build)


def test_a_dependency_may_take_a_while_to_appear(lab):
    """As over NFS: the module that another host built is not visible yet."""
    away, module = lab.root / "away", install(lab, "base/1")
    lab.recipe("first", run=[f"mv {module} {away}"])
    controller = lab.start("submit", lab.recipe("top", ["base", "first"]))
    wait_for(
        lambda: any("base/1 to appear" in path.read_text() for path in lab.state.rglob("note")), "the wait"
    )
    away.rename(module)
    controller.communicate()
    assert controller.returncode == 0


def test_a_hierarchy_with_a_wrapper_module(lab):
    compiler = "moduleclass = 'compiler'\nname = 'GCCcore'"
    lab.recipe("GCCcore", version="12", extra=compiler)
    lab.recipe("Jdk", version="11.0.2")
    (lab.recipes / "Jdk-11.eb").write_text(
        "easyblock = 'ModuleRC'\nname = 'Jdk'\nversion = '11'\nhomepage = description = 'wrapper'\n"
        "toolchain = SYSTEM\ndependencies = [('Jdk', '11.0.2')]\n"
    )
    needs = "dependencies = [('Jdk', '11', '', SYSTEM)]\ntoolchain = {'name': 'GCCcore', 'version': '12'}"
    recipe = lab.recipe("app", extra=needs)
    options = ("--", "--module-naming-scheme=HierarchicalMNS", "--disable-rpath")
    builds = lab.builds("submit", recipe, *options)
    assert set(builds) == {"Core/GCCcore/12", "Core/Jdk/11", "Core/Jdk/11.0.2", "Compiler/GCCcore/12/app/1"}
    assert lab.json("submit", "--dry-run", recipe, *options)["problems"] == []
    said = lab.run("submit", "--dry-run", recipe, "--rebuild", "Jdk/11.0.2", *options).stdout
    assert said.count("Core/Jdk/11.0.2") and "Compiler/GCCcore/12/app/1" in said


def test_a_build_waits_for_what_an_installed_module_has_lost(lab):
    install(lab, "middle/1", ["base/1"])
    recipes = lab.recipe("base"), lab.recipe("top", ["middle"])
    assert lab.builds("submit", "--dry-run", *recipes)["top/1"]["needs"] == ["base/1"]


def test_a_configuration_file_that_would_have_each_eb_do_more(lab):
    """Its paths are relative, and resume comes from a shell that has lost the site's modules."""
    (lab.root / "eb.cfg").write_text(
        "[config]\ninstallpath = relative\n[basic]\nrobot = recipes\nrebuild = True\n"
        "[override]\nhidden = True\nread-only-installdir = True\n"
    )
    install(lab, "site/1")
    lab.recipe("base", run=[f"test -e {lab.root}/allowed"]), lab.recipe("top", ["base", "site"])
    lab.env["EASYBUILD_CONFIGFILES"] = "eb.cfg"
    lab.run("submit", "top-1.eb", status=1, env={"MODULEPATH": str(lab.prefix / "modules/all")})
    (lab.root / "allowed").touch()
    del lab.env["LMOD_CMD"], lab.env["EASYBUILD_CONFIGFILES"]
    builds = lab.builds("resume")
    assert set(builds) == {"base/1", "top/.1"} and "resolving dependencies" not in log_of(builds["top/.1"])
    assert (lab.root / "relative/modules/all/top/.1.lua").exists()


def test_two_targets_never_build_in_one_folder(lab):
    lab.env["EASYBUILD_BUILDPATH"] = str(lab.root / "scratch")
    lab.configure("".join(f'[targets.{name}.easybuild]\ninstallpath = "{name}"\n' for name in "ab"))
    recipe = lab.recipe("app", run=["echo %(builddir)s > %(installdir)s/where"])
    lab.run("submit", recipe, "--target", "a", "--target", "b")
    for name in "ab":
        assert (
            (lab.root / name / "software/app/1/where").read_text().startswith(f"{lab.root}/scratch/{name}/")
        )


def test_the_command_of_an_attempt_can_be_pasted(lab):
    recipe = lab.recipe("app", run=[f"test -e {lab.root}/allowed"])
    info = log_of(lab.builds("submit", recipe, status=1)["app/1"], "build.info")
    (lab.root / "allowed").touch()
    subprocess.run(re.search("(?m)^command=(.*)", info)[1], shell=True, env=lab.env, check=True)
    assert loads(lab, "app/1")
