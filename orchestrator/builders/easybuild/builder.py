"""EasyBuild as the engine sees it."""

import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.model.attempt import Ending
from orchestrator.model.plan import Build, Problem, Request, TargetPlan
from orchestrator.model.protocols import Earlier, Host, Job, Work
from orchestrator.model.resources import Platform
from orchestrator.model.settings import TargetSettings

from . import fetching, hosts, jobs
from .frozen import Snapshot
from .planner import LOG, Planner

_STEP = re.compile(r"^== (?!building and installing|creating build dir)([a-z][^\n]*?)\.\.\.$", re.MULTILINE)
_SHORTER = {
    "taking care of extensions": "extensions",
    "fetching files and verifying checksums": "fetching files",
}


class EasyBuildBuilder:
    def __init__(self, target: TargetSettings, state: Path, local: Callable[[], Host]) -> None:
        self._target = target
        self._state = state
        self._cache = state / "cache"
        self._local = local
        self._snapshots: dict[str, Snapshot] = {}
        self._indexed: tuple[TargetPlan, dict[str, Build]] | None = None
        self._platform: Platform | None = None
        self._shipping: dict[str, threading.Lock] = {}

    def plan(
        self, request: Request, host: Host, launcher: Sequence[str], *, check: bool, earlier: Earlier | None
    ) -> TargetPlan:
        plan, snapshot = Planner(self._target, self._cache, host, launcher).plan(
            request, check=check, earlier=earlier
        )
        self._snapshots[plan.details["generation"]] = snapshot
        return plan

    def survey(self, host: Host) -> tuple[dict[str, str], list[Problem]]:
        return hosts.survey(self._target, host)

    def check_host(
        self, plan: TargetPlan, host: Host, platform: Platform, peer: Host | None
    ) -> list[Problem]:
        # A login node may plan for compute nodes of another kind, and it is those that others must match.
        if host.name == plan.details["host"] and host.facts().platform == plan.platform:
            self._platform = platform
        return hosts.check(replace(plan, platform=self._platform or plan.platform), host, platform, peer)

    def freeze(self, plan: TargetPlan, host: Host, inputs: Path) -> None:
        generation = plan.details["generation"]
        self._snapshots.pop(generation).write(host, inputs / generation)

    def fetch(self, work: Work, host: Host) -> bool:
        return fetching.fetch(work, host, self._local, self._cache / "sources")

    def job(self, work: Work) -> Job:
        indexed = self._indexed
        if not indexed or indexed[0] is not work.plan:
            indexed = self._indexed = work.plan, {build.name: build for build in work.plan.builds}
        return jobs.job(work, indexed[1], jobs.inputs_on_host(work, self._state))

    def ship(self, work: Work, host: Host) -> None:
        folder = jobs.inputs_on_host(work, self._state)
        with self._shipping.setdefault(host.name, threading.Lock()):
            if not host.call("files.existing", paths=[folder]):
                host.call("files.private_folder", path=work.host_folder)
                host.upload(work.inputs / work.plan.details["generation"], folder)

    def step(self, text: str) -> str:
        steps: list[str] = _STEP.findall(text)
        return _SHORTER.get(steps[-1], steps[-1]) if steps else ""

    def accept(self, work: Work, ending: Ending) -> Ending:
        """The task has verified the installation where it lies."""
        return ending

    def logs(self, directory: Path) -> list[Path]:
        names = ("easybuild.log", "failed-command.log", LOG)
        paths = (directory / f"{name}{ending}" for name in names for ending in ("", ".gz"))
        return [path for path in paths if path.is_file()]
