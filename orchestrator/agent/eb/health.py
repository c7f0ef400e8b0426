"""Modules that count as installed, but do not load or have lost their installation."""

import collections
import os
import re
from typing import Any, Dict, List, NamedTuple, Set, Tuple

from . import installed, loading, workers
from .session import Session
from .walk import Walk

_STRING = r'"[^"\\\n]*"'
_VALUE = rf"(?:{_STRING}|root|pathJoin\(root, {_STRING}\))"
_HELP = re.compile(r"^(?:help|whatis)\(\[==\[.*?\]==\]\)$", re.S | re.M)
_GUARDED = re.compile(rf"^if not \( isloaded\({_STRING}\) \) then\n    load\({_STRING}\)\nend$", re.M)
# What eb writes by itself. A Lua module with nothing else loads if its dependencies do.
_PLAIN_LINE = re.compile(
    rf"|--[^\[].*|local root = {_STRING}|(?:conflict|depends_on|load)\({_STRING}\)"
    rf"|(?:setenv|prepend_path|append_path)\({_STRING}, {_VALUE}\)"
)
_AT_ONCE = 30


class _Module(NamedTuple):
    loads: List[str]
    plain: bool
    lost: str  # its installation, if that is gone


class Health:
    def __init__(self, session: Session, walk: Walk, site: Dict[str, Any]) -> None:
        self._tool = session.tool
        self._walk = walk
        self._site = site
        self._read: Dict[str, _Module] = {}

    def _module(self, name: str) -> _Module:
        if name not in self._read:
            path = self._tool.file_of(name)
            text = installed.text_of(path) if path else ""
            listed = [each["module"] for each in self._walk.installed.get(name, {}).get("dependencies", ())]
            loads = [
                next((full for full in listed if full.endswith("/" + short)), short)
                for short in installed.loads(text)
            ]
            lines = _GUARDED.sub("", _HELP.sub("", text)).splitlines()
            plain = bool(path and path.endswith(".lua")) and all(map(_PLAIN_LINE.fullmatch, lines))
            root = installed.root(text) if "EBROOT" in text else ""
            self._read[name] = _Module(loads, plain, "" if not root or _holds_files(root) else root)
        return self._read[name]

    def _closure(self, name: str) -> Set[str]:
        seen, todo = {name}, [name]
        while todo:
            new = set(self._module(todo.pop()).loads) - seen
            seen |= new
            todo += new
        return seen

    def awaited(self, name: str) -> Set[str]:
        """The builds of this plan without which an installed module does not load."""
        return {each for each in self._closure(name) if each in self._walk.builds}

    def broken(self, names: Set[str]) -> Dict[str, Tuple[str, str]]:
        """For each that does not work: the module to rebuild, and why."""
        found, doubtful = {}, {}
        for name in sorted(names):
            closure = self._closure(name)
            if not closure.isdisjoint(self._walk.builds):
                continue  # this run mends it, or another run is at work on it
            lost = sorted(each for each in closure if self._module(each).lost)
            if lost:
                whose = "its installation" if lost[0] == name else f"it loads {lost[0]}, whose installation"
                found[name] = lost[0], f"{whose} {self._module(lost[0]).lost} is gone"
            elif not self._tool.lacking and not all(self._module(each).plain for each in closure):
                doubtful[name] = closure
        for name, why in self._load(doubtful).items():
            absent = sorted(
                each for each in doubtful[name] if not self._tool.exist([each])[0] and each in why
            )
            found[name] = (absent or [name])[0], f"it does not load: {why}"
        return found

    def _how(self, name: str) -> Tuple[Tuple[str, ...], List[str]]:
        node = self._walk.installed.get(name, {})
        paths = (
            os.path.normpath(os.path.join(self._site["modules"], path)) for path in node.get("load_paths", ())
        )
        return tuple(paths), node.get("load", [name])

    def _failure(self, names: List[str]) -> str:
        load = list(collections.OrderedDict.fromkeys(each for name in names for each in self._how(name)[1]))
        return loading.failure(self._site["tool"], list(self._how(names[0])[0]), load)

    def _load(self, closures: Dict[str, Set[str]]) -> Dict[str, str]:
        """Starting the tool is slow, so modules are tried together, and apart only if that fails."""
        batches: List[Tuple[List[str], Dict[str, str]]] = []
        for name in sorted(closures, key=lambda name: -len(closures[name])):
            versions = {os.path.basename(os.path.dirname(each)): each for each in closures[name]}
            for batch, taken in batches:
                agree = all(taken.get(software, each) == each for software, each in versions.items())
                if agree and len(batch) < _AT_ONCE and self._how(batch[0])[0] == self._how(name)[0]:
                    batch.append(name)
                    taken.update(versions)
                    break
            else:
                batches.append(([name], versions))
        queue = collections.deque(batch for batch, _ in batches)
        failures = {}
        for batch, why in workers.drain(self._failure, queue, workers.usable_cores(), least=2):
            if why and len(batch) == 1:
                failures[batch[0]] = why
            elif why:
                queue.extend((batch[: len(batch) // 2], batch[len(batch) // 2 :]))
        return failures


def _holds_files(folder: str) -> bool:
    try:
        return bool(os.listdir(folder))
    except OSError as error:
        return isinstance(error, PermissionError)
