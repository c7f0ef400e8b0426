"""The recipes that were asked for, as eb finds and changes them."""

import contextlib
import difflib
import os
import re
from typing import Dict, List, Set, Tuple

from easybuild.framework.easyconfig import tools, tweak
from easybuild.tools import config, filetools

from .. import Refusal, files
from . import recipes
from .session import Session, explain


def _ignored() -> List[str]:
    archive = [] if config.build_option("consider_archived_easyconfigs") else ["__archive__"]
    return [*config.build_option("ignore_dirs"), *archive]


def _all_recipes(folder: str) -> Dict[str, str]:
    if not os.path.isdir(folder):
        return {}
    index = filetools.load_index(folder, ignore_dirs=_ignored()) or filetools.create_index(folder, _ignored())
    paths = sorted(index, key=lambda path: (path.count("/"), path), reverse=True)
    return {os.path.basename(path): os.path.join(folder, path) for path in paths if path.endswith(".eb")}


def _usual_place(folder: str, name: str) -> str:
    """Where most recipes lie, so that reading an index of twenty thousand is seldom needed."""
    stems = [name[:end] for end, letter in enumerate(name) if letter == "-"]
    places = ["", *(os.path.join(top, stem) for stem in stems for top in (name[0].lower(), ""))]
    paths = (os.path.join(folder, place, name) for place in places)
    return next((path for path in paths if os.path.isfile(path)), "")


def _locate(names: List[str], robot_path: List[str]) -> Tuple[Dict[str, str], Set[str]]:
    """The first folder that has a name wins. Also returns the names seen, for suggestions."""
    found: Dict[str, str] = {}
    seen: Set[str] = set()
    for folder in robot_path:
        here = {name: _usual_place(folder, name) for name in names if name not in found}
        if not all(here.values()):
            listed = _all_recipes(folder)
            seen.update(listed)
            here = {name: path or listed.get(name, "") for name, path in here.items()}
        found.update((name, path) for name, path in here.items() if path)
    return found, seen


def nearest(name: str, choices: Set[str]) -> str:
    stem = name.casefold()[:-3] if name.endswith(".eb") else name.casefold()
    folded = {choice.casefold()[:-3]: choice for choice in choices}
    # For a software's bare name, its newest recipe.
    versions = re.compile(re.escape(stem) + ("-" if re.search(r"-\d", stem) else r"-\d+\b"))
    longer = sorted(filter(versions.match, folded), key=lambda each: list(map(int, re.findall(r"\d+", each))))
    if stem not in folded and longer:
        return f" Did you mean {folded[longer[-1]]}?"
    # Comparing with every name takes seconds. A typo leaves the beginning or the end as it is.
    likely = [choice for choice in folded if choice[:2] == stem[:2] or choice[-8:] == stem[-8:]]
    close = difflib.get_close_matches(stem, likely, n=1, cutoff=0.7)
    return f" Did you mean {folded[close[0]]}?" if close else ""


def known_names(robot_path: List[str], shallow: List[str]) -> Set[str]:
    """A folder in `shallow` may be a home directory."""
    names = (files.names(folder) if folder in shallow else _all_recipes(folder) for folder in robot_path)
    return {name for each in names for name in each if name.endswith(".eb")}


def _from_github(given: List[str]) -> List[str]:
    """eb swaps bare names for a pull request's files, and takes all of them when none is named."""
    locate, tools.locate_files = tools.locate_files, lambda paths, *_, **__: paths
    try:
        return list(tools.det_easyconfig_paths(given))
    except Exception as error:
        raise Refusal("EasyBuild could not get the recipes: " + explain(error)) from None
    finally:
        tools.locate_files = locate


def find(session: Session, given: List[str]) -> Tuple[Dict[str, List[str]], List[str]]:
    """The files that each word stands for, and what is wrong with the others."""
    names = {word: word if word.endswith(".eb") or "/" in word else word + ".eb" for word in given}
    chosen = _from_github(list(names.values()))
    if not given:
        return {"": chosen}, []
    remote = {os.path.basename(path): path for path in chosen if path not in names.values()}
    paths = {word: remote.get(name, name) for word, name in names.items()}
    paths = {word: path for word, path in paths.items() if path in chosen}  # --filter-ecs
    located, seen = _locate([path for path in paths.values() if "/" not in path], session.robot_path)
    found, errors = {}, []
    for word, path in paths.items():
        path = located.get(path, path)
        if "/" not in path:
            errors.append(f"{word}: no such file, and not on EasyBuild's robot path.{nearest(word, seen)}")
        elif not os.path.exists(path):
            errors.append(f"{word}: no such file or folder")
        else:
            found[word] = sorted(filetools.find_easyconfigs(path, config.build_option("ignore_dirs")))
    return found, errors


def tweaked(session: Session, paths: List[str]) -> List[str]:
    """What the --try-* options make of these files."""
    for folder in session.tweaked_paths:
        with contextlib.suppress(FileNotFoundError):
            filetools.remove_dir(folder)
    parsed = [each for path in paths for each in recipes.parse(path, None)]
    changed = tweak.tweak(parsed, session.build_specs, session.tool, targetdirs=session.tweaked_paths)
    return [each["spec"] for each in changed]
