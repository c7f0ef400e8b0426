"""One build's eb command, and all else that its task on the host must know."""

import os
from pathlib import Path
from typing import Any

from orchestrator.model.plan import Build, TargetPlan
from orchestrator.model.protocols import Job, Work

_CHECK_ONLY = ["--module-only", "--rebuild"]  # with --force, eb would skip the sanity check
_WORTH_COMPILING = 8  # builds


def inputs_on_host(work: Work, state: Path) -> str:
    """Attempts that lie beside the run's own copy read that, so their commands still work afterwards."""
    details = work.plan.details
    if (
        details["local"]
        and details["host"] == work.attempt.host
        and Path(work.host_folder).is_relative_to(state)
    ):
        return str(work.inputs / details["generation"])
    return f"{work.host_folder}/inputs-{details['generation']}"


def settings_of(work: Work) -> dict[str, Any]:
    settings: dict[str, Any] = work.plan.details["groups"][work.build.details["group"]]
    return settings


def variables(plan: TargetPlan, settings: dict[str, Any], host: str) -> dict[str, str]:
    """The submitting shell's, which mean nothing on another host."""
    return dict(settings["variables"]) if host == plan.details["host"] else {}


def job(work: Work, builds: dict[str, Build], inputs: str) -> Job:
    build, settings = work.build, settings_of(work)
    details, name = build.details, build.name
    frozen = f"{inputs}/{details['group']}"
    words = _words(work, settings, frozen)
    check_words = _CHECK_ONLY if work.attempt.check_only else []
    hooks = settings["rooted_hooks"]
    spec = {key: settings[key] for key in ("software", "modules", "tool", "umask", "eb", "lock_patience")} | {
        "module": name,
        # The wrappers of one software all write the same .modulerc.
        "lock": f"{os.path.dirname(name)}/.modulerc" if details.get("wrapper") else name,
        "installdir": details["installdir"],
        "module_files": _module_files(build, settings),
        "wrapper": details.get("wrapper", False),
        "eb_lock": settings["locks"]
        and f"{settings['locks']}/{details['installdir'].replace('/', '_')}.lock",
        "dead_owners": work.attempt.dead_owners,
        "awaits": _awaited(build, builds, work.plan),
        "rebuild": build.rebuild,
        "in_place": bool(settings["in_place"] or details.get("in_place") or details.get("wrapper")),
        "keepable": not (settings["restricted"] or settings["in_place"] or details.get("restricted")),
        "bytecode": not settings["compiled"]
        and len(builds) >= _WORTH_COMPILING
        and f"{work.host_folder}/bytecode",
        "words": words,
        "check_words": check_words,
        "folders": [inputs, work.host_folder],
        "build_folder": _own_build_folder(work, settings),
        "variables": variables(work.plan, settings, work.attempt.host),
        "originals": {f"{frozen}/site/hooks/{os.path.basename(hooks[0])}": hooks} if hooks else {},
        "load": details["load"],
        "load_paths": [os.path.normpath(f"{settings['modules']}/{path}") for path in details["load_paths"]],
        "record": details["record"] | {"digest": build.digest, "origin": build.recipe},
    }
    return Job("eb.task", ("eb", *words, *check_words), spec)


def _words(work: Work, settings: dict[str, Any], frozen: str) -> list[str]:
    build, enabled = work.build, settings["set"]
    wanted = {
        "robot": False,  # each build makes one module
        "job": False,
        "force": build.rebuild and build.requested and "force" in enabled,
        "hidden": build.details.get("hidden", False),
        "set-default-module": build.requested and "set-default-module" in enabled,
    }
    wanted["rebuild"] = build.rebuild and not wanted["force"]
    switches = [
        f"--{name}" if on else f"--disable-{name}"
        for name, on in wanted.items()
        if on or name in settings["ambient"]
    ]
    return [
        f"{frozen}/{build.details.get('frozen') or os.path.basename(build.recipe)}",
        *settings["words"],
        *(
            f"--{option}=" + ",".join(f"{frozen}/site/{option}/{name}" for name in names)
            for option, names in settings["site_files"].items()
        ),
        "--robot-paths=" + ":".join([f"{frozen}/robot", *settings["robot_path"]]),
        "--ignore-index",
        *switches,
        f"--parallel={work.attempt.grant.cores}",
        *(
            [f"--max-parallel={work.attempt.grant.cores}"]
            if settings["caps_at_16"] and work.attempt.grant.cores > 16
            else []
        ),
        f"--tmp-logdir={work.host_directory}/logs",
    ]


def _own_build_folder(work: Work, settings: dict[str, Any]) -> list[str] | None:
    """Two targets with one build path would build the same module in the same folder, at the same time."""
    private = os.path.dirname(settings["buildpath"]) == os.path.dirname(settings["software"])
    return None if work.plan.details["alone"] or private else [settings["buildpath"], work.plan.target]


def _module_files(build: Build, settings: dict[str, Any]) -> list[str]:
    """All that eb may write for this module. Its own file comes first."""
    file = build.name + settings["suffix"]
    folders = [
        settings["modules"],
        *(f"{settings['module_classes']}/{link}" for link in build.details.get("links", ())),
    ]
    paths = [f"{folder}/{file}" for folder in folders]
    if build.details.get("wrapper"):
        paths += [
            f"{os.path.dirname(path)}/{name}" for path in paths for name in (".modulerc", ".modulerc.lua")
        ]
    return paths


def _awaited(build: Build, builds: dict[str, Build], plan: TargetPlan) -> dict[str, str | None]:
    """The modules of its tree that it will load, each with its installation where that is known."""
    groups = plan.details["groups"]
    tree = groups[build.details["group"]]["modules"]
    awaited: dict[str, str | None] = {}
    seen, todo = {build.name}, [build]
    while todo:
        current = todo.pop()
        settings = groups[current.details["group"]]
        if settings["modules"] == tree:
            awaited |= dict.fromkeys(set(current.uses) - set(settings["elsewhere"]))
            awaited[current.name] = current.details["installdir"]
        todo += [builds[name] for name in current.needs if name in builds and name not in seen]
        seen.update(current.needs)
    del awaited[build.name]
    return awaited
