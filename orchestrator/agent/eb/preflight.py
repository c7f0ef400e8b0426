"""Preflight of what only the whole plan shows."""

import collections
import os
from typing import Any, Dict, List, Set

from easybuild.tools import systemtools

from . import installed, readiness, tree, workers
from .conflicts import Conflicts
from .health import Health
from .problems import Problem, problem
from .recipes import Node
from .session import Session
from .walk import Walk


def of_plan(session: Session, walk: Walk, site: Dict[str, Any], used: Set[str]) -> List[Problem]:
    builds = [node for _, node in sorted(walk.builds.items())]
    problems = _of_installed(session, walk, site, used)
    if builds:
        problems += readiness.of_host(session, site, builds, capabilities(walk))
    if not session.option("ignore-osdeps"):
        problems += _of_os_packages(builds, session.host)
    conflicts = Conflicts({**_without_recipes(session, walk), **walk.installed, **walk.builds})
    fetched = {download["place"] for node in builds for download in node["downloads"]}
    for node in builds:
        # A recipe may take its source from one that is built before it.
        node["problems"] = [each for each in node["problems"] if each.get("unless_fetched") not in fetched]
        problems += _of_external_modules(node, walk) + conflicts.of(node) + _of_lock(node, site)
    return problems


def _without_recipes(session: Session, walk: Walk) -> Dict[str, Node]:
    """For an installed module whose recipe is not at hand, its file tells what it loads."""
    known = {**walk.installed, **walk.builds}
    todo = [each["module"] for node in known.values() for each in node["dependencies"] if "wanted" in each]
    found: Dict[str, Node] = {}
    while todo:
        module = todo.pop()
        path = (
            module not in known
            and module not in found
            and module.count("/") == 1
            and session.tool.file_of(module)
        )
        if path:
            loads = [name for name in installed.loads(installed.text_of(path)) if session.tool.file_of(name)]
            found[module] = dict(_by_name(module), dependencies=[_by_name(name) for name in loads])
            todo += loads
    return found


def _by_name(module: str) -> Dict[str, Any]:
    name, _, version = module.rpartition("/")
    described = {"module": module, "name": name, "version": version.lstrip("."), "wanted": {"name": name}}
    return dict(described, build_only=False, wrapper=False)


def capabilities(walk: Walk) -> List[str]:
    return sorted({each for node in walk.builds.values() for each in node["capabilities"]})


def _of_installed(session: Session, walk: Walk, site: Dict[str, Any], used: Set[str]) -> List[Problem]:
    nodes = walk.builds.values()
    external = {each["module"] for node in nodes for each in node["dependencies"] if each.get("external")}
    health = Health(session, walk, site)
    problems = _order_around_gaps(walk, {name: health.awaited(name) for name in used})
    for name, (culprit, why) in sorted(health.broken(used - external).items()):
        fix = f"Add --rebuild {culprit}."
        users = sorted(node["module"] for node in nodes if name in node["uses"])
        problems += [
            problem(user, "missing-dependency", f"it needs {name}, which counts as installed, but {why}", fix)
            for user in users
        ]
        if name in walk.requested:
            problems.append(
                problem(name, "missing-dependency", f"{name} counts as installed, but {why}", fix)
            )
    return problems


def _order_around_gaps(walk: Walk, awaited: Dict[str, Set[str]]) -> List[Problem]:
    """A build must wait for what its installed dependencies load, if this plan builds that."""
    problems = []
    needs = {module: set(node["needs"]) for module, node in walk.builds.items()}
    for module, node in sorted(walk.builds.items()):
        gaps = {gap: name for name in node["uses"] for gap in awaited[name] - needs[module]}
        for gap, name in sorted(gaps.items()):
            if gap == module or module in installed.reach(gap, needs):
                message = (
                    f"it needs {name}, which does not load until {gap} is built, and that needs this first"
                )
                problems.append(
                    problem(module, "missing-dependency", message, f"Build {gap} without {name}.")
                )
            else:
                needs[module].add(gap)
        node["needs"] = sorted(needs[module])
    return problems


def _of_os_packages(builds: List[Node], host: str) -> List[Problem]:
    def any_installed(names: List[str]) -> bool:
        return any(systemtools.check_os_dependency(name) for name in names)

    queue = collections.deque({tuple(names) for node in builds for names in node["os_packages"]})
    present = dict(workers.drain(any_installed, queue, workers.usable_cores(), least=3))
    return [
        problem(
            node["module"],
            "missing-dependency",
            f"the OS package {' or '.join(names)} is not installed",
            f"Have it installed on {host}.",
        )
        for node in builds
        for names in node["os_packages"]
        if not present[tuple(names)]
    ]


def _of_external_modules(node: Node, walk: Walk) -> List[Problem]:
    return [
        problem(
            node["module"],
            "missing-dependency",
            f"the external module {each['module']} is not available, and EasyBuild cannot build it",
            "Run `module use FOLDER` first, in this shell or in the host's `setup` lines.",
            blocking=len(node["load"]) == 1,  # in a hierarchy, loading the toolchain may bring it into view
        )
        for each in node["dependencies"]
        if each.get("external") and not each["installed"] and each["module"] not in walk.builds
    ]


def _of_lock(node: Node, site: Dict[str, Any]) -> List[Problem]:
    path = site["locks"] and os.path.join(site["locks"], node["installdir"].replace("/", "_") + ".lock")
    if not path or not os.path.exists(path) or os.path.exists(os.path.join(path, tree.EB_LOCK_OWNER)):
        return []
    return [
        problem(
            node["module"],
            "lock",
            f"another eb holds the lock {path}",
            "Wait for it to end. If you know that it is dead, remove that folder.",
            blocking=not site["lock_patience"],
        )
    ]
