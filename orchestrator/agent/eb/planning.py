"""Puts the resolver's answer together."""

import importlib.util
import os
import sys
from typing import Any, Dict, List, Set, Tuple

from easybuild.tools import config, filetools, version

from .. import facts, files
from . import installed, modules, options, recipes, roots, tree
from .recipes import Node
from .session import Session, explain
from .walk import Walk


def plan(session: Session, question: Dict[str, Any]) -> Dict[str, Any]:
    options.refuse_other_work(session.options, session.given)
    session.start_hooks()
    settings = describe_site(session)
    if question.get("site_only"):
        return {"site": settings, "problems": _of_host(session, settings, question)}
    session.robot_path[bool(session.tweaking) : bool(session.tweaking)] = question["first"]
    records = tree.Records(settings["software"])
    unfinished = {*records.unfinished(), *question["running"]}
    inspector = _inspector(session, question) if question["check"] else None
    given, errors = roots.find(session, question["recipes"])
    paths = list({os.path.realpath(path): path for found in given.values() for path in found}.values())
    fallback = [folder for folder in question["fallback"] if folder not in session.robot_path]
    while True:
        recipes.skip_indexes(session.robot_path)
        walk = Walk(session, question, unfinished, inspector and inspector.inspect)
        failures = _walk(session, walk, paths)
        unresolved = _unresolved(walk)
        if not (fallback and (failures or unresolved)):
            break
        # Only now, since a longer robot path can change which toolchain a dependency gets.
        session.robot_path.extend(fallback)
        fallback = []
        recipes.forget_all()
    known = roots.known_names(session.robot_path, question["fallback"]) if unresolved else set()
    for count, each in enumerate(unresolved):
        each["hint"] = roots.nearest(each["file"], known) if count < 20 else ""
    answer = {
        "site": settings,
        "errors": errors + failures,
        "unresolved": unresolved,
        "scratch": session.scratch,
    }
    if answer["errors"]:
        return answer
    used = _connect(walk)
    answer.update(
        builds=list(walk.builds.values()),
        installed=sorted(used),
        matches={word: sorted(found) for word, found in walk.matches.items()},
        names=sorted({*walk.builds, *walk.installed}) if question["rebuild"] else [],
        elsewhere=[module for module in used if not tree.has_module(settings, module)],
        changed=installed.changed(session, records, walk, used),
        affected=installed.affected(session, [node for node in walk.builds.values() if node["rebuild"]]),
    )
    if inspector:
        from . import inputs, preflight

        answer["problems"] = preflight.of_plan(session, walk, settings, used)
        answer["capabilities"] = preflight.capabilities(walk)
        answer.update(inputs.gather(session, walk, given))
    for node in walk.builds.values():
        del node["dependencies"]
    return answer


def _inspector(session: Session, question: Dict[str, Any]) -> Any:
    from .inspection import Inspector  # a mere plan should not pay for compiling preflight

    return Inspector(session, question)


def _of_host(session: Session, settings: Dict[str, Any], question: Dict[str, Any]) -> Any:
    from . import readiness

    return readiness.of_host(session, settings, [], question.get("capabilities", []))


def describe_site(session: Session) -> Dict[str, Any]:
    option, tool = session.option, session.tool
    enabled = [name for name in (*options.PER_BUILD, "robot", "job") if option(name) not in (None, False)]
    return {
        "version": str(version.VERSION),
        "software": os.path.abspath(config.install_path("software")),
        "modules": modules.own_root(),
        "module_classes": os.path.abspath(config.install_path("mod")),
        "buildpath": os.path.abspath(config.build_path()),
        "suffix": ".lua" if option("module-syntax") == "Lua" else "",
        "locks": not option("ignore-locks") and os.path.dirname(filetools.det_lock_path("any")),
        "lock_patience": option("wait-on-lock-limit") or 0,
        "umask": option("umask"),
        "tool": {
            "name": tool.NAME,
            "version": "" if tool.lacking else str(tool.version),
            "command": tool.COMMAND,
            "variable": tool.COMMAND_ENVIRONMENT or "",
            "path": tool.cmd,
        },
        "platform": facts.describe_platform(),
        "optarch": str(option("optarch") or ""),
        "variables": session.variables,
        "shell": session.shell,
        "words": options.for_builds(session.given),
        "shaping": options.shaping(session.given),
        "compiled": _compiled(),
        "mirrors": list(option("extra-source-urls") or ()),
        "caps_at_16": bool(option("max-parallel")) and not session.options._action_taken.get("max_parallel"),
        "robot_path": [path for path in session.robot_path if not path.startswith(session.scratch)],
        "set": enabled,
        # What a configuration file may have switched on, so that a build must switch it off.
        "ambient": [
            name for name in enabled if name not in dict(session.given) or session.configured_elsewhere
        ],
        "cores": option("parallel") if "parallel" in dict(session.given) else None,
        "cap": _cap(session),
        "in_place": bool(option("module-only") or option("skip")),
        "restricted": any(
            map(option, ("group", "read-only-installdir", "group-writable-installdir", "package"))
        ),
    }


def _compiled() -> bool:
    """Whether eb finds, or can keep, bytecode for `python -O`. If not, it compiles itself at every start."""
    cache = importlib.util.cache_from_source(filetools.__file__, optimization=1)
    return os.path.exists(cache) or (not sys.dont_write_bytecode and files.writable(os.path.dirname(cache)))


def _cap(session: Session) -> Any:
    """The site's limits. eb's own default of 16 is none: we count cores and memory ourselves."""
    chosen = session.options._action_taken.get("max_parallel")
    limits = [session.option("parallel"), session.option("max-parallel") if chosen else None]
    return min((int(limit) for limit in limits if limit), default=None)


def _walk(session: Session, walk: Walk, paths: List[str]) -> List[str]:
    if session.tweaking:
        try:
            paths = roots.tweaked(session, paths)
        except Exception as error:
            return ["the --try options cannot be applied: " + explain(error)]
    with recipes.remembering_absence():
        walk.run(paths)
    failures = [
        f"{path}{_needed_by(walk, 'path', path)}: {why}" for path, why in sorted(walk.unreadable.items())
    ]
    for module, node in sorted(walk.misnamed.items()):
        users = ", ".join(sorted(user["origin"] for user in _users(walk, "module", module)))
        fix = f" List it under hiddendependencies there, or pass --hide-deps={node['name']}."
        hidden = os.path.basename(node["module"]).startswith(".")
        failures.append(
            f"{node['origin']} makes {node['module']}, but {users} needs {module}." + fix * hidden
        )
    owners: Dict[str, Node] = {}
    for _, node in sorted(walk.builds.items()):
        first = owners.setdefault(node["installdir"], node)
        if first is not node and not node["in_place"]:
            failures.append(
                f"{first['module']} and {node['module']} would both be installed in {node['installdir']}"
            )
    return failures


def _users(walk: Walk, key: str, value: str) -> List[Node]:
    return [
        node for node in walk.builds.values() if any(each.get(key) == value for each in node["dependencies"])
    ]


def _needed_by(walk: Walk, key: str, value: str) -> str:
    users = sorted(node["module"] for node in _users(walk, key, value))
    return f" (needed by {', '.join(users)})" if users else ""


def _unresolved(walk: Walk) -> List[Dict[str, Any]]:
    found: Dict[Tuple[str, str], List[str]] = {}
    for node in walk.builds.values():
        for each in node["dependencies"]:
            if (
                walk.missing(each)
                and not each["path"]
                and not each["installed"]
                and each["module"] not in walk.builds
            ):
                found.setdefault((each["module"], each["file"]), []).append(node["module"])
    return [
        {"module": module, "file": file, "users": sorted(users)}
        for (module, file), users in sorted(found.items())
    ]


def _connect(walk: Walk) -> Set[str]:
    """Give each build its `needs` and `uses`, and return the installed modules that matter."""
    used = {module for module in walk.requested if module not in walk.builds}
    rebuilding = any(node["rebuild"] for node in walk.builds.values())
    for module, node in walk.builds.items():
        listed = {each["module"]: each for each in node["dependencies"]}
        node["requested"], node["direct"] = module in walk.requested, sorted(listed)
        node["uses"] = sorted(
            name for name, each in listed.items() if each["installed"] and name not in walk.builds
        )
        needs = {
            name for name, each in listed.items() if name not in node["uses"] and not each.get("external")
        }
        needs.update(name for name in listed if name in walk.builds)
        node["needs"] = sorted(
            needs | (_rebuilt_behind(walk, node["uses"]) - {module} if rebuilding else set())
        )
        used.update(node["uses"])
    return used


def _rebuilt_behind(walk: Walk, names: List[str]) -> Set[str]:
    """While a module is rebuilt, the installed ones that load it do not work either."""
    seen, todo = set(names), list(names)
    while todo:
        for each in walk.installed.get(todo.pop(), {}).get("dependencies", ()):
            if not each["build_only"] and each["module"] not in seen:
                seen.add(each["module"])
                todo += [] if each["module"] in walk.builds else [each["module"]]
    return seen & set(walk.builds)
