"""From the recipes that were asked for, through their dependencies, to the installed modules."""

import collections
import os
from typing import Any, Callable, Deque, Dict, List, NamedTuple, Optional, Set

from . import recipes, workers
from .recipes import Node
from .session import Session


class Visit(NamedTuple):
    path: str
    module: Optional[str] = None  # with `hidden` and `wanted`: the dependency that it was found for
    hidden: Optional[bool] = None
    wanted: Optional[Dict[str, Any]] = None
    building: bool = True


class Walk:
    """`builds` is the answer. `installed` has the recipes of installed modules that had to be read."""

    def __init__(
        self,
        session: Session,
        question: Dict[str, Any],
        unfinished: Set[str],
        inspect: Optional[Callable[[Any, Node], Dict[str, Any]]],
    ) -> None:
        self._session = session
        self._inspect = inspect
        self._unfinished = unfinished
        self._forced = bool(session.option("force") or session.option("rebuild"))
        self._succeeded = set(question["succeeded"])
        self._rebuild = set(question["rebuild"])
        self._fallback = question["fallback"]
        self._queue: Deque[Visit] = collections.deque()
        self._queued: Dict[str, bool] = {}
        self._reported: Set[str] = set()
        self.builds: Dict[str, Node] = {}
        self.installed: Dict[str, Node] = {}
        self.requested: Set[str] = set()
        self.matches: Dict[str, Set[str]] = {word: set() for word in self._rebuild}
        self.consulted: Dict[str, str] = {}
        self.unreadable: Dict[str, str] = {}
        self.misnamed: Dict[str, Node] = {}

    def _visit(self, visit: Visit) -> Dict[str, Any]:
        """Runs in a worker."""
        try:
            nodes = []
            for parsed in recipes.parse(visit.path, visit.hidden, visit.wanted):
                node = recipes.describe(self._session, parsed)
                self._judge(node, visit)
                if node["build"] and self._inspect:
                    node.update(self._inspect(parsed["ec"], node))
                    recipes.forget(visit.path)
                nodes.append(node)
            result: Dict[str, Any] = {"nodes": nodes}
        except (Exception, SystemExit) as error:  # a recipe is code
            result = {"error": recipes.failure(error, visit.path)}
        found = recipes.found_by_robot() if self._inspect else {}
        result["consulted"] = {name: path for name, path in found.items() if name not in self._reported}
        self._reported.update(result["consulted"])
        return result

    def _judge(self, node: Node, visit: Visit) -> None:
        module, root = node["module"], visit.module is None
        node["exists"] = (
            self._session.tool.exist([module], maybe_partial=False)[0] if root else not visit.building
        )
        names = {module, node["name"], f"{node['name']}/{node['version']}", os.path.basename(node["path"])}
        node["named"] = sorted(word for word in self._rebuild if word in names)
        again = (bool(node["named"]) or (root and self._forced)) and module not in self._succeeded
        there = node["exists"] or module in self._unfinished or self._session.tool.exist([module])[0]
        node["rebuild"] = again and (there or root)
        node["build"] = again or not node["exists"] or (root and module in self._unfinished)

    def missing(self, dependency: Dict[str, Any]) -> bool:
        absent = not dependency["installed"] or dependency["module"] in self._unfinished
        return absent and not dependency.get("external")

    def run(self, paths: List[str]) -> None:
        self._queue.extend(Visit(path) for path in paths)
        roots_left = len(paths)
        held: List[Node] = []
        for visit, result in workers.drain(self._visit, self._queue, workers.usable_cores()):
            self.consulted.update(result["consulted"])
            if "error" in result and visit.building:
                self.unreadable[visit.path] = result["error"]
            for node in result.get("nodes", ()):
                if self._take(visit, node):
                    held.append(node)
            roots_left -= visit.module is None
            # A recipe that was asked for stands in for the robot's, so dependencies wait until all are known.
            while held and not roots_left:
                self._follow(held.pop())

    def _take(self, visit: Visit, node: Node) -> bool:
        module = node["module"]
        if visit.module is None:
            if module in self.requested:
                first = self.builds.get(module)
                if first and first["hash"] != node["hash"]:
                    self.unreadable[node["origin"]] = (
                        f"it makes the module {module}, as {first['origin']} does"
                    )
                return False
            self.requested.add(module)
            self._queued[module] = node["build"]
        elif visit.module != module:
            if visit.building:
                self.misnamed[visit.module] = node
            return False
        for word in node["named"]:
            self.matches[word].add(module)
        (self.builds if node["build"] else self.installed)[module] = node
        return True

    def beside(self, name: str) -> Optional[str]:
        """An installed module's recipe may lie with those that were asked for."""
        return next(filter(os.path.isfile, (os.path.join(folder, name) for folder in self._fallback)), None)

    def _follow(self, node: Node) -> None:
        for dependency in node["dependencies"]:
            module = dependency["module"]
            building = node["build"] and self.missing(dependency)
            # Conflicts, and waiting for rebuilds, reach through what installed modules load.
            matters = (self._inspect or self._forced) and (node["build"] or not dependency["build_only"])
            wanted = building or self._rebuild or (matters and self.builds)
            if not wanted or dependency.get("external") or self._queued.get(module, -1) >= building:
                continue
            path = dependency["path"] or (None if building else self.beside(dependency["file"]))
            if path:
                self._queued[module] = building
                self._queue.append(Visit(path, module, dependency["hidden"], dependency["wanted"], building))
