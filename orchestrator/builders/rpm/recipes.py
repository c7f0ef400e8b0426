"""From the words that the user typed to spec files on this machine."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from orchestrator.model.errors import InputError
from orchestrator.model.protocols import Earlier

from . import unpacking

_GIT = re.compile(r"[^/]*://|[^/@]+@[^/:]+:")


class Recipe(Struct, frozen=True):
    label: str  # what the user knows it as
    origin: str  # the word that led to it
    spec: Path
    within: Path | None = None  # a checkout or an unpacked package, which may not lead to other files of ours
    leftover: bool = False  # a source RPM that was only found in a folder

    def may_use(self, path: Path) -> bool:
        return self.within is None or path.resolve().is_relative_to(self.within.resolve())


def find(
    words: tuple[str, ...], cwd: str, cache: Path, skip: set[Path], earlier: Earlier | None
) -> list[Recipe]:
    """Folders in `skip` are ours. With `earlier`, what has gone is taken from the run's frozen inputs."""
    recipes: dict[Path, Recipe] = {}
    for word in words:
        try:
            found = list(_from_git(word, cache) if _GIT.match(word) else _from_path(word, cwd, cache, skip))
        except unpacking.Gone:
            found = list(_frozen(word, earlier)) if earlier else []
            if not earlier or not (found or word in earlier.plan.details["origins"]):
                raise
        for recipe in found:
            recipes.setdefault(recipe.spec, recipe)
    return list(recipes.values())


def _frozen(word: str, earlier: Earlier) -> Iterator[Recipe]:
    for build in earlier.plan.builds:
        spec = earlier.inputs / build.digest / build.details["spec"]
        if build.details["origin"] == word and build.name == build.software and spec.exists():
            yield Recipe(build.recipe, word, spec)


def _inode(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _below(folder: Path, skip: set[Path]) -> Iterator[Path]:
    visited = {_inode(path) for path in (folder, *skip) if os.path.exists(path)}
    for parent, folders, names in os.walk(folder, followlinks=True):
        inodes = {_inode(f"{parent}/{name}"): name for name in folders if not name.startswith(".")}
        folders[:] = sorted(name for inode, name in inodes.items() if inode not in visited)
        visited.update(inodes)
        for name in sorted(names):
            if name.endswith((".spec", ".src.rpm")) and not name.startswith("."):
                yield Path(parent, name)


def _from_path(word: str, cwd: str, cache: Path, skip: set[Path]) -> Iterator[Recipe]:
    given = Path(cwd, word)
    if not given.exists():
        raise unpacking.Gone(f"{word} does not exist", "Give a .spec, a .src.rpm, a folder or a git URL.")
    paths = list(_below(given, skip)) if given.is_dir() else [given]
    if not paths:
        raise unpacking.Gone(f"{word} holds no .spec or .src.rpm file", "Give the folder that has them.")
    for path in paths:
        if path.suffix == ".spec":
            yield Recipe(str(path), word, path)
        elif path.name.endswith(".src.rpm"):
            spec = unpacking.source_rpm(path, cache)
            yield Recipe(str(path), word, spec, spec.parent, leftover=path != given)
        else:
            raise InputError(f"{path} is not a .spec or a .src.rpm", "Give the source package or its spec.")


def _from_git(word: str, cache: Path) -> Iterator[Recipe]:
    tree, label = unpacking.checkout(word, cache)
    specs = [path for path in _below(tree, set()) if path.suffix == ".spec"]
    if not specs:
        raise InputError(f"{label} holds no .spec file", "Give a commit that has one.")
    for spec in specs:
        recipe = Recipe(f"{label}:{spec.relative_to(tree)}", word, spec, tree)
        if not recipe.may_use(spec):
            raise InputError(
                f"{spec.name} in {label} is a link to a file outside it", "Commit the file itself."
            )
        yield recipe
