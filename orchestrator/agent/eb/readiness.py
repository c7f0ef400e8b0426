"""Whether eb could build anything here: its tools, its folders and their room."""

import os
import re
from typing import Any, Dict, List

from easybuild.tools import config

from .. import files
from . import cuda
from .problems import Problem, problem, setting
from .recipes import Node
from .session import Session

NO_ROOM = 16 << 20
LITTLE_ROOM = 1 << 30
USUAL_INSTALLATION = 100 << 20
_LMOD = (
    "/usr/share/lmod/lmod/libexec/lmod",
    "/usr/share/lmod/libexec/lmod",
    "/opt/apps/lmod/lmod/libexec/lmod",
)


def of_host(
    session: Session, site: Dict[str, Any], builds: List[Node], capabilities: List[str]
) -> List[Problem]:
    host = session.host
    problems = cuda.unlike_the_gpus(capabilities, host)
    if os.getuid() == 0 and not session.option("allow-use-as-root-and-accept-consequences"):
        fix = "Build as an ordinary user, or add `-- --allow-use-as-root-and-accept-consequences`."
        problems.append(problem(None, "permission", f"EasyBuild refuses to build as root on {host}", fix))
    if session.objection:
        problems.append(problem(None, "configure", session.objection, "Run `module purge` first."))
    if session.tool.lacking:
        problems.append(_no_tool(session))
    folders = {
        "installpath": site["software"],
        "installpath-modules": site["modules"],
        "buildpath": config.build_path(),
    }
    if site["locks"]:
        folders["locks-dir"] = site["locks"]
    if session.option("repository") == "FileRepository":
        folders["repositorypath"] = os.path.join(*config.get_repositorypath())
    if any(node["downloads"] for node in builds):
        folders["sourcepath"] = config.source_paths()[0]
    closed = {
        files.nearest_existing(os.path.abspath(path)): option
        for option, path in reversed(list(folders.items()))
        if not files.writable(os.path.abspath(path))
    }
    for folder, option in sorted(closed.items()):
        option = option if folder.startswith(folders[option]) else "prefix"
        fix = f"Get write access, or choose another place: {setting(option, 'FOLDER')}."
        problems.append(problem(None, "permission", f"{folder} cannot be written on {host}", fix))
    if re.search(r"\s", site["software"]):
        message = f"the path '{site['software']}' on {host} has a space in it, which breaks most builds"
        fix = f"EasyBuild does not quote it. Choose another place: {setting('prefix', 'FOLDER')}."
        problems.append(problem(None, "configure", message, fix, blocking=False))
    if not closed:
        problems += [found for node in builds for found in _of_places(node, site)]
    return problems + _of_room(host, site["software"], os.path.abspath(config.build_path()), builds)


def _no_tool(session: Session) -> Problem:
    lmod = next(filter(os.path.exists, _LMOD), None)
    fix = "Install Lmod (the package `lmod` or `Lmod`) or Environment Modules, and start a new shell."
    if lmod and session.tool.NAME == "Lmod" and "not available" in session.tool.lacking:
        fix = f"Lmod is installed but not set up. In your shell or the host's `setup`: export LMOD_CMD={lmod}"
    why = session.tool.lacking.partition(";")[0].splitlines()[0]
    return problem(
        None, "missing-dependency", f"there is no working modules tool on {session.host}: {why}", fix
    )


def _of_places(node: Node, site: Dict[str, Any]) -> List[Problem]:
    places = [
        os.path.dirname(node["installdir"]),
        os.path.dirname(os.path.join(site["modules"], node["module"])),
    ]
    return [
        problem(
            node["module"],
            "permission",
            f"{files.nearest_existing(path)} cannot be written",
            "Get write access to it.",
        )
        for path in places
        if not files.writable(path)
    ]


def _of_room(host: str, software: str, build: str, builds: List[Node]) -> List[Problem]:
    """What a build needs cannot be known, so only a disk that is as good as full blocks."""
    wanted = {software: max(LITTLE_ROOM, USUAL_INSTALLATION * len(builds)), build: LITTLE_ROOM}
    by_device = {os.stat(files.nearest_existing(path)).st_dev: path for path in (build, software)}
    problems = []
    for path in by_device.values():
        free = files.free_space(path)
        if free < wanted[path]:
            option = "installpath" if path == software else "buildpath"
            message = f"{path} on {host} has only {free >> 20} MiB of disk space left"
            message += "" if free < NO_ROOM else f", and the builds may take {wanted[path] >> 20}"
            fix = f"Free some, or choose another disk: {setting(option, 'FOLDER')}."
            problems.append(problem(None, "disk-full", message, fix, blocking=free < NO_ROOM))
    return problems
