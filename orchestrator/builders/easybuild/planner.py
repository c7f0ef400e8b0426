"""From a request to a target's plan."""

import contextlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from orchestrator.model.errors import InputError
from orchestrator.model.plan import Problem, Request, TargetPlan
from orchestrator.model.protocols import Earlier, Host
from orchestrator.model.resources import Platform
from orchestrator.model.settings import TargetSettings

from . import groups, merging, options
from .frozen import Snapshot
from .resolving import Resolution
from .staging import Stage
from .thawing import Thaw

LOG = "console.log"
_GROUPS_AT_ONCE = 4
_MOST_HASHES = 50_000


class Planner:
    def __init__(self, target: TargetSettings, cache: Path, host: Host, launcher: Sequence[str]) -> None:
        self._target = target
        self._host = host
        self._launcher = launcher
        self._hashes_file = cache / f"hashes-{host.name.replace('/', '_')}.json"

    def plan(self, request: Request, *, check: bool, earlier: Earlier | None) -> tuple[TargetPlan, Snapshot]:
        host = self._host
        found, entries = groups.of_request(request, earlier.plan.details["entries"] if earlier else {})
        paths = [recipe for group in found for recipe in group.recipes if os.path.isabs(recipe)]
        # A compute node does not see this machine's temporary folders.
        stage = Stage(host, direct=host.is_local and not self._launcher)
        resolutions = []
        with tempfile.TemporaryDirectory(prefix="orchestrator-") as scratch:
            for group in found:
                resolution = Resolution(group, stage, Thaw(earlier, group.key, host, stage, Path(scratch)))
                words = options.from_table(self._target.easybuild)
                resolution.prepare(request, words, _folders(paths), earlier, local=host.is_local)
                resolutions.append(resolution)
            try:
                self._resolve(resolutions, stage, check=check)
            finally:
                stage.remove()
        merging.refuse_unclear_rebuilds(resolutions, request.rebuild)
        if earlier:
            _refuse_another_tree(earlier, resolutions)
        snapshot = Snapshot()
        for number, resolution in enumerate(resolutions if check else ()):
            files, manifest = resolution.frozen()
            snapshot.files.update((f"{number}/{name}", file) for name, file in files.items())
            snapshot.manifests[resolution.group.key] = [number, msgspec.to_builtins(manifest)]
        return self._assemble(
            resolutions,
            {
                "entries": entries,
                "generation": snapshot.generation(),
                "local": host.is_local,
                "alone": len(request.targets) < 2,
            },
        ), snapshot

    def _resolve(self, resolutions: list[Resolution], stage: Stage, *, check: bool) -> None:
        hashes = self._known_hashes() if check else {}
        extra = {"check": check, "hashes": hashes}
        todo = resolutions
        while todo:
            stage.send()
            if len(todo) == 1:
                todo[0].ask(self._host, self._launcher, extra)
            else:
                from concurrent.futures import ThreadPoolExecutor

                with ThreadPoolExecutor(_GROUPS_AT_ONCE) as pool:
                    list(pool.map(lambda each: each.ask(self._host, self._launcher, extra), todo))
            merging.refuse_unresolved(resolutions)
            self._keep_hashes(
                hashes, [node.get("hashes", {}) for each in todo for node in each.answer["builds"]]
            )
            wanted = {each: list(each.wanted_from_here()) for each in todo}
            added = stage.add(path for paths in wanted.values() for path in paths)
            todo = [each for each in todo if added and wanted[each]]

    def _known_hashes(self) -> dict[str, Any]:
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads(self._hashes_file.read_bytes()))
        return {}

    def _keep_hashes(self, hashes: dict[str, Any], new: list[dict[str, Any]]) -> None:
        if not any(new):
            return
        for each in new:
            hashes.update(each)
        draft = self._hashes_file.with_suffix(f".{os.urandom(4).hex()}")
        with contextlib.suppress(OSError):  # it is only a cache
            for folder in reversed(draft.parents[:2]):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft.write_text(json.dumps(dict(list(hashes.items())[-_MOST_HASHES:])))
            draft.rename(self._hashes_file)

    def _assemble(self, resolutions: list[Resolution], details: dict[str, Any]) -> TargetPlan:
        name, chosen = self._target.name, merging.choose(resolutions)
        answers = [each.answer for each in resolutions]
        problems = [
            (resolutions[number], problem)
            for number, node in chosen.values()
            for problem in node.get("problems", ())
        ]
        problems += [(each, problem) for each in resolutions for problem in each.answer.get("problems", ())]
        return TargetPlan(
            target=name,
            builds=tuple(merging.build_of(name, choice, resolutions, chosen) for choice in chosen.values()),
            log_name=LOG,
            installed=tuple(
                sorted({module for each in answers for module in each["installed"]} - chosen.keys())
            ),
            problems=tuple(dict.fromkeys(_problem(name, each, problem) for each, problem in problems)),
            changed=tuple(sorted({module for each in answers for module in each["changed"]} - chosen.keys())),
            affected={module: tuple(users) for each in answers for module, users in each["affected"].items()},
            platform=msgspec.convert(answers[0]["site"]["platform"], Platform),
            details=details
            | {"host": self._host.name, "groups": [self._settings(each) for each in resolutions]},
        )

    def _settings(self, resolution: Resolution) -> dict[str, Any]:
        """What the builds of one group share."""
        answer = resolution.answer
        settings = {key: value for key, value in answer["site"].items() if key not in ("platform", "shaping")}
        return settings | {
            "eb": [answer["eb"], answer["python"]],
            "variables": settings["variables"] if self._host.is_local else {},
            "shell": settings["shell"] if self._host.is_local and not self._launcher else {},
            "robot_path": [path for path in settings["robot_path"] if resolution.lasting(path)],
            "capabilities": answer.get("capabilities", []),
            "elsewhere": answer["elsewhere"],
            "site_files": answer.get("site_files", {}),
            "rooted_hooks": answer.get("rooted_hooks"),
        }


def _folders(paths: Sequence[str]) -> list[str]:
    """Where a dependency may lie that the robot path lacks."""
    folders = []
    for path in paths:
        if os.path.isdir(path):
            folders += [
                path,
                *(str(each.parent) for each in groups.files_below(Path(path)) if each.suffix == ".eb"),
            ]
        else:
            folders.append(os.path.dirname(path))
    return list(dict.fromkeys(folders))


def _problem(target: str, resolution: Resolution, found: dict[str, Any]) -> Problem:
    texts = {key: resolution.plain(found[key]) for key in ("message", "fix")}
    return msgspec.convert(found | texts | {"target": target}, Problem)


def _refuse_another_tree(earlier: Earlier, resolutions: Sequence[Resolution]) -> None:
    before = [(group["software"], group["modules"]) for group in earlier.plan.details["groups"]]
    now = [(each.answer["site"]["software"], each.answer["site"]["modules"]) for each in resolutions]
    if not set(before) & set(now):
        old, new = next((old, new) for old, new in zip(before[0], now[0], strict=True) if old != new)
        raise InputError(
            f"this run installs into {old}, but EasyBuild is now set to {new}",
            "Resume it with the settings that it began with, or submit a new run.",
        )
