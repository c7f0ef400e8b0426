"""What the engine calls to plan, start and judge RPM builds."""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.model.attempt import Ending
from orchestrator.model.errors import HostError
from orchestrator.model.plan import Problem, Request, TargetPlan
from orchestrator.model.protocols import Earlier, Host, Job, Work
from orchestrator.model.resources import Platform
from orchestrator.model.settings import RpmSettings, TargetSettings

from . import jobs, preflight, recipes, specs
from .inputs import downloads, fetch, file_hash, freeze
from .order import BOOTSTRAP
from .planning import LOG_NAME, Planner
from .repository import BuiltPackage, Published, Repository


class _Contents(Struct):
    packages: tuple[BuiltPackage, ...]


class RpmBuilder:
    def __init__(self, target: TargetSettings, state: Path, local: Callable[[], Host]) -> None:
        self._target = target.name
        self._settings = target.rpm or RpmSettings()
        self._state = state
        self._local = local
        path = Path(self._settings.repo or state / "repos" / target.name).absolute()
        self._repository = Repository(path, target.name, local)

    def plan(
        self, request: Request, host: Host, launcher: Sequence[str], *, check: bool, earlier: Earlier | None
    ) -> TargetPlan:
        settings, cache = jobs.host_settings(self._settings), self._state / "cache" / "rpm"
        found = recipes.find(
            request.recipes, request.cwd, cache, {self._state, self._repository.path}, earlier
        )
        planner = Planner(
            self._target,
            self._settings,
            cache,
            earlier,
            lambda variants: specs.read(variants, self._settings, host, launcher),
        )
        published = self._repository.published()
        plan = planner.plan(request, specs.variants(found, request, strict=not earlier), published)
        if not check or not plan.builds:
            return plan
        problems = [
            *preflight.repository(plan, self._repository.path, published),
            *preflight.sources(plan),
            *preflight.requirements(plan, planner.unmet, planner.unmet_base, settings, host),
        ]
        return replace(plan, problems=tuple(replace(each, target=self._target) for each in problems))

    def survey(self, host: Host) -> tuple[dict[str, str], list[Problem]]:
        return self._survey(host, versions=True)

    def _survey(self, host: Host, *, versions: bool) -> tuple[dict[str, str], list[Problem]]:
        answer = host.call("rpm.tools.survey", deadline=300, chroot=self._settings.chroot, versions=versions)
        return answer["tools"], [
            Problem(None, category, True, f"{host.name} {message}", fix, self._target)
            for category, message, fix in answer["faults"]
        ]

    def check_host(
        self, plan: TargetPlan, host: Host, platform: Platform, peer: Host | None
    ) -> list[Problem]:
        problems = self._survey(host, versions=False)[1]
        if platform.arch != plan.details["arch"]:
            message = f"{host.name} is {platform.arch}, and this target builds for {plan.details['arch']}"
            problems.append(
                Problem(None, "recipe", True, message, "Give it a target of its own.", self._target)
            )
        return problems

    def freeze(self, plan: TargetPlan, host: Host, inputs: Path) -> None:
        for build in plan.builds:
            freeze(build, inputs)

    def fetch(self, work: Work, host: Host) -> bool:
        if failure := fetch(work, self._local(), host):
            work.directory.mkdir(parents=True, exist_ok=True)
            with (work.directory / LOG_NAME).open("a", encoding="utf-8") as log:
                print(failure, file=log)
        return not failure

    def job(self, work: Work) -> Job:
        return jobs.job(work, self._settings)

    def ship(self, work: Work, host: Host) -> None:
        directory = work.host_directory
        for folder in (work.host_folder, directory):
            host.call("files.private_folder", path=folder)
        files = {f"{directory}/sources": work.inputs / work.attempt.digest}
        files |= {f"{directory}/sources/{name}": path for name, path in downloads(work).items()}
        there = host.call("files.existing", paths=[*files, f"{directory}/repo"])
        for destination, source in files.items():
            if destination not in there:
                host.upload(source, destination)
        if f"{directory}/repo" not in there:
            self._repository.ship(work, host, f"{directory}/repo")

    def step(self, text: str) -> str:
        return jobs.step(text)

    def accept(self, work: Work, ending: Ending) -> Ending:
        if not ending.success:
            return ending if ending.reason else replace(ending, lacks=jobs.lacks(self.logs(work.directory)))
        try:
            packages = _collected(work.directory)
        except (OSError, ValueError) as error:
            return replace(
                ending, success=False, reason="unverified", message=f"its results are damaged: {error}"
            )
        name = work.build.name
        platform = work.plan.details["platform"]
        record = Published(
            name, work.attempt.digest, work.attempt.token, platform, name.endswith(BOOTSTRAP), packages
        )
        try:
            self._repository.publish(record, work.directory)
        except HostError as error:
            message = f"it was built, in {work.directory}, and could not be published: {error}"
            return replace(ending, success=False, reason="unverified", message=message)
        provides = (
            each.partition(" ")[0] for built in record.binaries for each in (*built.provides, *built.files)
        )
        return replace(ending, provides=tuple(dict.fromkeys(provides)))

    def logs(self, directory: Path) -> list[Path]:
        names = (name + packed for name in (LOG_NAME, "build.log", "root.log") for packed in ("", ".gz"))
        return [directory / name for name in names if (directory / name).exists()]


def _collected(directory: Path) -> tuple[BuiltPackage, ...]:
    packages = msgspec.json.decode((directory / "contents.json").read_bytes(), type=_Contents).packages
    for package in packages:
        if "/" in package.file or file_hash(directory / package.file) != package.sha256:
            raise ValueError(f"{package.file} is not the file that was built")
    return packages
