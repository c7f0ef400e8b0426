"""The files that a plan depends on, laid out as a run freezes them:

robot/NAME-VERSION.eb   every recipe that the robot found
builds/MODULE/          one build's recipe, with its patches and the sources that lay beside it
given/NUMBER/           a recipe that was asked for, before any --try option
site/OPTION/            hooks, included easyblocks and the like
"""

import base64
import glob
import os
import sys
from typing import Any, Dict, List

from .. import files
from . import options, recipes, tree
from .session import Session, listed
from .walk import Walk

LARGEST_SENT = 4 << 20


def gather(session: Session, walk: Walk, given: Dict[str, List[str]]) -> Dict[str, Any]:
    layout = {"robot/" + name: path for name, path in walk.consulted.items()}
    for module, node in walk.builds.items():
        folder = "builds/" + tree.flat(module)
        node["frozen"] = f"{folder}/{os.path.basename(node['origin'])}"
        layout[node["frozen"]] = node["path"]
        for file in node["files"]:
            place = "robot/" + file["elsewhere"] if file["elsewhere"] else folder
            file["frozen"] = os.path.normpath(f"{place}/{file['name']}")
            layout[file["frozen"]] = file["path"]
    numbers = {path: number for number, path in enumerate(path for found in given.values() for path in found)}
    names = {path: f"given/{number}/{os.path.basename(path)}" for path, number in numbers.items()}
    layout.update((name, path) for path, name in names.items())
    shaping = _site_files(session)
    layout.update(
        (f"site/{option}/{os.path.basename(path)}", path) for option in shaping for path in shaping[option]
    )
    layout.update(_imported_by_hooks(session))
    large = {file["path"]: file["hash"] for node in walk.builds.values() for file in node["files"]}
    hooks = shaping.get("hooks", [""])[0]
    return {
        # Hooks that look for files beside themselves work best where they are, while they stay the same.
        "rooted_hooks": [hooks, files.sha256(hooks)]
        if hooks and b"__file__" in files.read(hooks, 0, -1)
        else None,
        "shaping_files": sorted(name for name in layout if name.startswith("site/")),
        "layout": layout,
        "files": {path: _describe(session, path, large) for path in set(layout.values())},
        "given": {word: [names[path] for path in found] for word, found in given.items()},
        "site_files": {
            option: [os.path.basename(path) for path in paths] for option, paths in shaping.items()
        },
    }


def _describe(session: Session, path: str, hashes: Dict[str, str]) -> Dict[str, Any]:
    described: Dict[str, Any] = {
        "hash": hashes.get(path) or files.sha256(path),
        "temporary": path.startswith(session.scratch),
        "tweaked": path.startswith(tuple(session.tweaked_paths or ())),
    }
    if described["temporary"] or os.path.getsize(path) <= LARGEST_SENT:
        described["data"] = base64.b64encode(
            recipes.content(path) if path.endswith(".eb") else files.read(path, 0, -1)
        ).decode()
    return described


def _site_files(session: Session) -> Dict[str, List[str]]:
    found = {}
    for option in options.INPUTS:
        patterns = (os.path.expanduser(pattern) for pattern in listed(session.option(option)))
        paths = [path for pattern in patterns for path in sorted(glob.glob(pattern)) or [pattern]]
        if option == "include-easyblocks":
            # eb links each one that it uses, those of pull requests too, into a package.
            packages = [path for path in sys.path if os.path.basename(path).startswith("included-easyblocks")]
            links = (glob.glob(glob.escape(package) + "/**/*.py", recursive=True) for package in packages)
            paths = [os.readlink(link) for each in links for link in sorted(each) if os.path.islink(link)]
        by_name = {os.path.basename(path): path for path in reversed(paths) if os.path.isfile(path)}
        if by_name:
            found[option] = [os.path.abspath(path) for path in reversed(list(by_name.values()))]
    return found


def _imported_by_hooks(session: Session) -> Dict[str, str]:
    """Modules that lie beside the hooks."""
    if not session.option("hooks"):
        return {}
    folder = os.path.dirname(os.path.abspath(session.option("hooks"))) + "/"
    found = {}
    for name, module in list(sys.modules.items()):
        path = os.path.abspath(vars(module).get("__file__") or "/") if module else ""
        stem = folder + name.replace(".", "/")
        if path in (stem + ".py", stem + "/__init__.py"):
            found["site/hooks/" + path[len(folder) :]] = path
    return found
