"""Spec files, and the RPM builder driven one step at a time."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from orchestrator.builders.rpm import RpmBuilder
from orchestrator.executors.detached import DetachedExecutor
from orchestrator.model.attempt import Attempt, Ending
from orchestrator.model.plan import Request
from orchestrator.model.protocols import Work
from orchestrator.model.resources import Grant
from orchestrator.model.settings import HostSettings, RpmSettings, TargetSettings
from orchestrator.transports.host import AgentHost
from orchestrator.transports.process import LocalTransport


def write_spec(folder, name, head="", body="", files="", version="1"):
    """`head` goes into the preamble, `body` holds further sections, and `files` ends the main %files."""
    path = Path(folder, name, f"{name}.spec")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"Name: {name}\nVersion: {version}\nRelease: 1\nSummary: s\nLicense: MIT\n{head}\n"
        f"%description\nd\n{body}\n%files\n{files}\n"
    )
    return path


def subpackage(suffix, head="", files=""):
    return f"%package {suffix}\nSummary: s\n{head}\n%description {suffix}\nd\n%files {suffix}\n{files}\n"


def rpmbuild(spec, output, stage="-bb", *options):
    """With this machine's own rpmbuild. Returns the packages."""
    macros = {"_topdir": output, "_dbpath": f"{output}/db", "_sourcedir": spec.parent}
    defines = [f"--define={name} {value}" for name, value in macros.items()]
    subprocess.run(["rpmbuild", "--quiet", "--nodeps", stage, *defines, *options, spec], check=True)
    return sorted(Path(output).rglob("*.rpm"))


class Shop:
    def __init__(self, root, setup=""):
        self.root = Path(root)
        self.specs = self.root / "specs"
        self.repo = self.root / "repo"
        self.inputs = self.root / "inputs"
        setup = f"export XDG_CACHE_HOME='{self.root}/cache'\n{setup}"
        self.host = AgentHost("here", LocalTransport(), is_local=True, workdir=f"{root}/work", setup=setup)
        self.settings = {"repo": str(self.repo), "host_repos": False}

    @property
    def builder(self):
        target = TargetSettings("lab", ("here",), rpm=RpmSettings(**self.settings))
        return RpmBuilder(target, self.root / "state", lambda: self.host)

    def spec(self, name, *parts, **more):
        return write_spec(self.specs, name, *parts, **more)

    def plan(self, *recipes, check=False, earlier=None, **request):
        request = Request(tuple(map(str, recipes or [self.specs])), str(self.root), **request)
        return self.builder.plan(request, self.host, [], check=check, earlier=earlier)

    def needs(self, *recipes, **request):
        return {build.name: set(build.needs) for build in self.plan(*recipes, **request).builds}

    def work(self, plan, name):
        self.builder.freeze(plan, self.host, self.inputs)
        build = next(build for build in plan.builds if build.name == name)
        attempt = Attempt(1, os.urandom(6).hex(), "here", Grant(cores=3, memory=1 << 30), build.digest)
        directory = self.root / "attempts" / attempt.token
        directory.mkdir(parents=True)
        return Work("run", plan, build, attempt, self.inputs, directory, f"{self.root}/work/run")

    def attempt(self, plan, name):
        """A whole attempt. Returns its ending and its log."""
        work, builder = self.work(plan, name), self.builder
        executor = DetachedExecutor(self.host, HostSettings("here"))
        assert builder.fetch(work, self.host)
        builder.ship(work, self.host)
        executor.launch(work, builder.job(work))
        while not (ending := executor.observe([work], 5)[work.attempt.token].ending):
            pass
        for path in [
            *Path(work.host_directory, "results").iterdir(),
            Path(work.host_directory, plan.log_name),
        ]:
            path.rename(work.directory / path.name)
        executor.finish(work)
        return builder.accept(work, ending), (work.directory / plan.log_name).read_text()

    def made(self, plan, name):
        """An attempt's results, made quickly: by the host's rpmbuild, with no buildroot."""
        work = self.work(plan, name)
        spec = self.inputs / work.build.digest / work.build.details["spec"]
        with tempfile.TemporaryDirectory() as top:  # specs do not expect a space in it
            for path in rpmbuild(spec, top, "-ba", *work.build.details["switches"]):
                shutil.move(path, work.directory)
        self.host.call("rpm.task.record", results=str(work.directory))
        return work

    def publish(self, *names, **request):
        plan = self.plan(**request)
        for name in names:
            assert self.builder.accept(self.made(plan, name), Ending(success=True)).success
