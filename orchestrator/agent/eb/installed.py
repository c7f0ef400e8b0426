"""What module files and our records say about installed modules."""

import os
import re
from typing import Dict, List, Set

from easybuild.framework.easyconfig import easyconfig

from .. import files
from . import recipes, tree
from .recipes import Node
from .session import Session
from .walk import Walk

_LOADS = re.compile(
    r'^\s*(?:(?:depends_on|load|always_load|prereq)\("([^"]+)"\)'
    r"|(?:depends-on|module load|prereq) +(\S+)\s*$)",
    re.M,
)
_ROOT = re.compile(r'^(?:local root = "(/[^"]+)"|set root +"?(/.+?)"?\s*$)', re.M)


def text_of(path: str) -> str:
    return os.fsdecode(files.read(path, 0, -1))


def loads(text: str) -> List[str]:
    return [lua or tcl for lua, tcl in _LOADS.findall(text)]


def root(text: str) -> str:
    found = _ROOT.search(text)
    return (found.group(1) or found.group(2)) if found else ""


def affected(session: Session, rebuilt: List[Node]) -> Dict[str, List[str]]:
    """For each rebuild, the installed modules that load it, directly or through others."""
    if not any(node["exists"] for node in rebuilt):
        return {}
    listing = session.tool.listing()
    # In a hierarchy, module files use only the last two parts of a name.
    by_short_name: Dict[str, List[str]] = {}
    wrapped: Dict[str, List[str]] = {}
    for name in listing:
        short = "/".join(name.split("/")[-2:])
        by_short_name.setdefault(short, []).append(name)
        # Java/11 is a wrapper for some Java/11.0.2.
        for end in (end for end, letter in enumerate(short) if letter == "."):
            wrapped.setdefault(short[:end], []).append(name)
    users: Dict[str, Set[str]] = {}
    for name, path in listing.items():
        text = text_of(path)
        for short in loads(text):
            for loaded in (
                [short]
                if short in listing
                else _closest(name, by_short_name.get(short) or wrapped.get(short, []))
            ):
                users.setdefault(loaded, set()).add(name)
        for opened in re.findall(r'"MODULEPATH", .*"([^"/][^"]*)"\)\)|module use .*"([^"]+)" \]', text):
            below = (opened[0] or opened[1]).rstrip("/") + "/"
            users.setdefault(name, set()).update(other for other in listing if other.startswith(below))
    found = {node["module"]: reach(node["module"], users) for node in rebuilt if node["exists"]}
    return {module: sorted(names) for module, names in found.items() if names}


def _closest(user: str, candidates: List[str]) -> List[str]:
    shared = {name: len(set(name.split("/")[:-2]) & set(user.split("/")[:-2])) for name in candidates}
    return [name for name in candidates if shared[name] == max(shared.values())]


def reach(start: str, edges: Dict[str, Set[str]]) -> Set[str]:
    seen, todo = {start}, [start]
    while todo:
        new = edges.get(todo.pop(), set()) - seen
        seen |= new
        todo += new
    return seen - {start}


def changed(session: Session, records: tree.Records, walk: Walk, used: Set[str]) -> List[str]:
    """Our records and module files name each module's dependencies, so no recipe is parsed for this."""
    found = []
    seen, todo = set(used), list(used) if records.any() else []
    while todo:
        module = todo.pop()
        built = records.built(module)
        file = session.tool.file_of(module)
        if built and file and os.path.getmtime(file) > os.path.getmtime(records.built_path(module)):
            built = {}  # someone has built it again, without us
        below = built.get("dependencies") or (loads(text_of(file)) if file else [])
        todo += [name for name in below if name not in seen]
        seen.update(below)
        if "hash" not in built or module in walk.builds:
            continue
        node = walk.installed.get(module)
        path = node["path"] if node else easyconfig.robot_find_easyconfig(built["name"], built["version"])
        path = path or walk.beside(f"{built['name']}-{built['version']}.eb")
        if not path and os.path.isfile(built["origin"]):
            path = built["origin"]
        if path and (recipes.hash_of(path) != built["hash"] or _patch_differs(path, built["patches"])):
            found.append(module)
    return sorted(found)


def _patch_differs(recipe: str, patches: Dict[str, str]) -> bool:
    paths = {os.path.join(os.path.dirname(recipe), name): digest for name, digest in patches.items()}
    return any(os.path.isfile(path) and files.sha256(path) != digest for path, digest in paths.items())
