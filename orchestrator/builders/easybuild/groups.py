"""Sorts a request's recipes by their options. eb's configuration is global, so each set needs a resolver."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from orchestrator.model.errors import InputError, nearest
from orchestrator.model.plan import Request

Entries = list[tuple[str, tuple[str, ...]]]
_STACKS = (".yml", ".yaml")


class Group(Struct):
    words: tuple[str, ...]  # an easystack's, on top of those that all share
    recipes: list[str]  # absolute paths on this machine, and names

    @property
    def key(self) -> str:
        return " ".join(self.words)


def of_request(request: Request, earlier: Mapping[str, Entries]) -> tuple[list[Group], dict[str, Entries]]:
    """Also returns what each word of the request stood for, which serves as `earlier` once a file is gone."""
    entries = {}
    for recipe in request.recipes:
        found = (
            list(_entries(recipe, request.cwd)) if not os.path.isabs(recipe) or os.path.exists(recipe) else []
        )
        entries[recipe] = _as_before(found, earlier.get(recipe, [])) or earlier.get(recipe, [])
        if not os.path.exists(recipe) and not entries[recipe]:
            raise _no_such_file(recipe)
    groups: dict[tuple[str, ...], Group] = {}
    for recipe, words in (entry for found in entries.values() for entry in found):
        groups.setdefault(tuple(words), Group(tuple(words), [])).recipes.append(recipe)
    if not groups and request.recipes:
        raise InputError(f"there are no easyconfigs in {', '.join(request.recipes)}")
    return list(groups.values()) or [Group((), [])], entries


def _as_before(found: Entries, earlier: Entries) -> Entries:
    """An easystack's entry that was a file is still that file when the file is gone."""
    files = {os.path.basename(recipe): recipe for recipe, _ in earlier if os.path.isabs(recipe)}
    return [(files.get(recipe, recipe), words) for recipe, words in found]


def _no_such_file(path: str) -> InputError:
    folder, name = os.path.split(path)
    return InputError(
        f"{path}: no such file or folder", nearest(name, os.listdir(folder) if os.path.isdir(folder) else ())
    )


def _entries(recipe: str, cwd: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    if not os.path.isabs(recipe):
        if recipe.lower().endswith(_STACKS):
            raise _no_such_file(os.path.join(cwd, recipe))
        yield recipe, ()
    elif os.path.isdir(recipe):
        found = [str(path) for path in files_below(Path(recipe))]
        for stack in (path for path in found if path.endswith(_STACKS) and _is_stack(Path(path))):
            yield from _entries(stack, cwd)
        if any(path.endswith(".eb") for path in found):
            yield recipe, ()
    elif recipe.lower().endswith(_STACKS):
        from . import easystack  # PyYAML is slow to import

        for name, words in easystack.read(Path(recipe)):
            places = [
                os.path.join(folder, os.path.expanduser(name)) for folder in (cwd, os.path.dirname(recipe))
            ]
            path = next(filter(os.path.isfile, places), places[-1] if "/" in name else None)
            yield (os.path.normpath(path) if path else name), words
    else:
        yield recipe, ()


def files_below(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in (".git", ".svn"))
        yield from (Path(parent, name) for name in sorted(names))


def _is_stack(path: Path) -> bool:
    """Folders hold other YAML files too."""
    return path.is_file() and bool(re.search(rb"(?m)^(\xef\xbb\xbf)?easyconfigs\s*:", path.read_bytes()))
