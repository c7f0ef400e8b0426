"""Makes one graph of the answers for a request's option groups."""

import hashlib
import json
import os
from collections.abc import Sequence
from typing import Any

from orchestrator.model.errors import InputError, nearest
from orchestrator.model.plan import Build

from . import options
from .resolving import Resolution

Node = dict[str, Any]
Choice = tuple[int, Node]  # with the number of its group

# Groups may differ in these without differing on a build; where it matters, its recipe or its needs differ.
_CHOOSING = (
    "accept-eula-for",
    "from-",
    "include-easyblocks-from-",
    "robot",
    "try-",
    "rebuild",
    "force",
    "hidden",
)
_DETAILS = (
    "installdir",
    "links",
    "load",
    "load_paths",
    "wrapper",
    "in_place",
    "restricted",
    "hidden",
    "frozen",
)


def refuse_unresolved(resolutions: Sequence[Resolution]) -> None:
    """One easystack entry may need what only another's options can find."""
    planned = {node["module"] for each in resolutions for node in each.answer.get("builds", ())}
    lines = [each.plain(error) for each in resolutions for error in each.answer["errors"]]
    missing = [
        gap for each in resolutions for gap in each.answer["unresolved"] if gap["module"] not in planned
    ]
    lines += [
        f"{gap['module']} (needed by {', '.join(gap['users'])}): "
        f"it is not installed, and there is no {gap['file']} on the robot path.{gap['hint']}"
        for gap in missing
    ]
    lines = list(dict.fromkeys(lines))
    fix = (
        "Put each missing recipe beside the one that needs it, or name its folder: -- --robot=FOLDER"
        if missing
        else ""
    )
    if len(lines) == 1:
        raise InputError(lines[0], fix)
    if lines:
        raise InputError(
            f"{len(lines)} recipes cannot be read or found:\n" + "\n".join(f"  {line}" for line in lines), fix
        )


def refuse_unclear_rebuilds(resolutions: Sequence[Resolution], words: Sequence[str]) -> None:
    for word in words:
        found = sorted({module for each in resolutions for module in each.answer["matches"][word]})
        if len(found) > 1:
            raise InputError(
                f"--rebuild {word} fits {', '.join(found)}", "Give the full name of each that you mean."
            )
        if not found:
            names = {name for each in resolutions for name in each.answer["names"]}
            hint = nearest(word, names | {name.split("/")[-2] for name in names if "/" in name})
            raise InputError(f"--rebuild {word}: these recipes neither are nor need such a module", hint)


def choose(resolutions: Sequence[Resolution]) -> dict[str, Choice]:
    candidates: dict[str, list[Choice]] = {}
    for number, resolution in enumerate(resolutions):
        for node in resolution.answer["builds"]:
            candidates.setdefault(node["module"], []).append((number, node))

    def preference(choice: Choice) -> tuple[bool, bool, int]:
        """An entry's own options win. For a mere dependency those of the first entry do, as in eb."""
        number, node = choice
        blocked = any(problem["blocking"] for problem in node.get("problems", ()))
        return (
            not node["requested"],
            not resolutions[number].group.words if node["requested"] else blocked,
            number,
        )

    conflicts = [
        text for module, found in candidates.items() if (text := _conflict(module, found, resolutions))
    ]
    if conflicts:
        raise InputError(
            "easystack entries disagree on what they share:\n"
            + "\n".join(f"  {line}" for line in sorted(conflicts)[:20]),
            "Give them the same options, or build the shared modules first.",
        )
    return {module: min(found, key=preference) for module, found in sorted(candidates.items())}


def _conflict(module: str, found: list[Choice], resolutions: Sequence[Resolution]) -> str:
    if len(found) == 1:
        return ""
    settings: dict[str, tuple[str, str]] = {}
    for number, node in found:
        group = resolutions[number].group
        entry = os.path.basename(group.recipes[0])
        own: dict[str, str] = {}
        for word in group.words:
            name = options.split(word)[0].removeprefix("disable-")
            if name and not name.startswith(_CHOOSING):
                own[name] = f"{own.get(name, '')} {word}".strip()
        own["its recipe"] = f"a recipe with the checksum {node['hash'][:8]}"
        own["its place"] = f"it in {node['installdir']}"
        own["its needs"] = "it on " + (", ".join(sorted({*node["direct"]})) or "nothing")
        for name, value in own.items():
            first_entry, first_value = settings.setdefault(name, (entry, value))
            if value != first_value:
                return f"{module}: {first_entry} wants {first_value}, and {entry} wants {value}"
    return ""


def build_of(
    target: str, choice: Choice, resolutions: Sequence[Resolution], planned: dict[str, Choice]
) -> Build:
    number, node = choice
    resolution = resolutions[number]
    answer, site = resolution.answer, resolution.answer["site"]
    patches = {file["name"]: file["hash"] for file in node.get("files", ())}
    shaping = {
        os.path.basename(name): answer["files"][answer["layout"][name]]["hash"]
        for name in answer.get("shaping_files", ())
    }
    inputs = {os.path.basename(node["origin"]): node["hash"]} | patches | shaping
    digest = hashlib.sha256(json.dumps([sorted(inputs.items()), site["shaping"], node["direct"]]).encode())
    recipe = resolution.shown(node["origin"])
    record = {key: node[key] for key in ("name", "version", "hash")} | {
        "patches": patches,
        "dependencies": node["direct"],
    }
    details = {key: node[key] for key in (*_DETAILS, "downloads", "own_fetch") if node.get(key)}
    return Build(
        name=node["module"],
        target=target,
        recipe=recipe,
        needs=tuple(sorted({*node["needs"], *(name for name in node["uses"] if name in planned)})),
        uses=tuple(name for name in node["uses"] if name not in planned),
        requested=node["requested"],
        rebuild=node["rebuild"],
        software=node["name"],
        digest=digest.hexdigest()[:16],
        inputs={name: value[:16] for name, value in inputs.items()},
        downloads=tuple(each["name"] for each in node.get("downloads", ())),
        cores=site["cores"],
        max_cores=min(filter(None, (node["cap"], site["cap"])), default=None),
        details=details | {"group": number, "record": record},
    )
