"""Two versions of one software among what a single build loads."""

from typing import Dict, FrozenSet, List, Set, Tuple

from .problems import Problem, problem
from .recipes import Node

# The software's name, its version, and the module that lists it.
Loaded = FrozenSet[Tuple[str, str, str]]


class Conflicts:
    def __init__(self, nodes: Dict[str, Node]) -> None:
        self._nodes = nodes
        versions: Dict[str, Set[str]] = {}
        for node in nodes.values():
            versions.setdefault(node["name"], set()).add(node["version"])
            for each in node["dependencies"]:
                if "wanted" in each:
                    versions.setdefault(each["wanted"]["name"], set()).add(each["version"])
        self._contested = {name for name, found in versions.items() if len(found) > 1}
        self._loads: Dict[str, Loaded] = {}

    def _through(self, node: Node, build_only: bool) -> Loaded:
        found: Set[Tuple[str, str, str]] = set()
        for each in node["dependencies"]:
            if each["build_only"] == build_only and "wanted" in each:
                found |= self._loads.get(each["module"], frozenset())
                # A wrapper such as Java/11 only stands for the version that it depends on.
                known = self._nodes.get(each["module"])
                if each["wanted"]["name"] in self._contested and not (known and known["wrapper"]):
                    found.add((each["wanted"]["name"], each["version"], node["module"]))
        return frozenset({entry[:2]: entry for entry in sorted(found, reverse=True)}.values())

    def _fill(self, start: str) -> None:
        """Depth first, without recursion: chains can be long."""
        entered, stack = set(), [start]
        while stack:
            module = stack[-1]
            if module in self._loads or module not in self._nodes:
                stack.pop()
            elif module in entered:
                self._loads[stack.pop()] = self._through(self._nodes[module], build_only=False)
            else:
                entered.add(module)
                stack += [
                    each["module"]
                    for each in self._nodes[module]["dependencies"]
                    if each["module"] not in entered
                ]

    def of(self, node: Node) -> List[Problem]:
        if not self._contested or node["wrapper"]:
            return []
        module = node["module"]
        self._fill(module)
        loaded = self._loads[module] | {(node["name"], node["version"], "")}
        planned = [
            each["module"]
            for each in node["dependencies"]
            if self._nodes.get(each["module"], {}).get("build")
        ]
        reported_below = {name for each in planned for name in _clashes(self._loads.get(each, frozenset()))}
        at_run_time = _clashes(loaded)
        # A recipe that iterates lists each version as a build dependency, and loads one at a time.
        building = frozenset() if node["iterates"] else self._through(node, build_only=True)
        clashes = {**_clashes(self._loads[module] | building), **at_run_time}
        return [
            problem(
                module,
                "recipe",
                f"{'it' if name in at_run_time else 'its build'} would load conflicting versions: {text}",
                f"Make its dependencies agree on one version of {name}.",
                blocking=name in at_run_time,
            )
            for name, text in sorted(clashes.items())
            if name not in reported_below
        ]


def _clashes(loaded: Loaded) -> Dict[str, str]:
    by_name: Dict[str, Dict[str, str]] = {}
    for name, version, user in sorted(loaded):
        by_name.setdefault(name, {})[version] = f"{name}/{version} " + (f"for {user}" if user else "itself")
    return {name: ", ".join(versions.values()) for name, versions in by_name.items() if len(versions) > 1}
