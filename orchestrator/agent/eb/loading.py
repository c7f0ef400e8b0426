"""Loads modules as a user's fresh shell would."""

import os
import re
import shutil
from typing import Any, Dict, List, Optional

from .. import commands

_LOADED_STATE = (
    *("LOADEDMODULES", "_LMFILES_", "_ModuleTable", "__LMOD_", "__MODULES_", "MODULES_LM"),
    *("LMOD_FAMILY_", "MODULES_FAMILY_", "EBROOT", "EBVERSION", "EBDEVEL"),
)
_PLAIN = {
    "LMOD_IGNORE_CACHE": "1",  # a cache does not know a new module yet
    "LMOD_EXTENDED_DEFAULT": "no",
    "LMOD_REDIRECT": "no",
    "LMOD_COLORIZE": "no",
    "MODULES_IGNORE_CACHE": "1",
    "MODULES_EXTENDED_DEFAULT": "0",
    "MODULES_REDIRECT_OUTPUT": "0",
    "MODULES_COLOR": "never",
}
SECONDS = 600


def command(tool: Dict[str, Any]) -> str:
    """`tool` describes the planning host's, and this may be another host."""
    return shutil.which(tool["command"]) or os.environ.get(tool["variable"]) or str(tool["path"])


def failure(tool: Dict[str, Any], paths: List[str], names: List[str]) -> str:
    """Why the modules do not load, in this order and with `paths` searched first; nothing if they do."""
    changes: Dict[str, Optional[str]] = {name: None for name in os.environ if name.startswith(_LOADED_STATE)}
    changes.update(_PLAIN)
    changes["MODULEPATH"] = ":".join(filter(None, [*paths, os.environ.get("MODULEPATH")]))
    answer = commands.run([command(tool), "python", "load", *names], environment=changes, timeout=SECONDS)
    if answer["status"] == 0 and "LOADEDMODULES" in answer["out"] and not _failed(answer):
        return ""
    said = re.split(r"While processing the following|Please check the spelling", answer["err"])[0]
    return " ".join(said.split())[:400] or "the modules tool loaded nothing, and did not say why"


def _failed(answer: Dict[str, Any]) -> bool:
    return "_mlstatus = False" in answer["out"] or "Lmod has detected the following error" in answer["err"]
