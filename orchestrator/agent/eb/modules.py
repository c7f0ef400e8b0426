"""A modules tool for planning. It looks at files, and starts the real tool only where they leave doubt."""

import glob
import os
from typing import Any, Dict, List, Optional

from easybuild.tools import config, modules
from easybuild.tools.build_log import EasyBuildError

from .. import files
from . import tree

_RC_NAMES = (".modulerc", ".modulerc.lua", ".version")


def own_root() -> str:
    root: str = os.path.join(config.install_path("mod"), config.build_option("suffix_modules_path"))
    return os.path.normpath(root)


def search_path() -> List[str]:
    return [path for path in os.environ.get("MODULEPATH", "").split(":") if os.path.isdir(path)]


class _Names(List[str]):
    """eb asks for each dependency whether it is among thousands."""

    def __init__(self, names: Dict[str, str]) -> None:
        super().__init__(sorted(names))
        self._names = names

    def __contains__(self, name: object) -> bool:
        return name in self._names


class _FromFiles:
    """Mixed into the site's ModulesTool class."""

    COMMAND: str
    cmd: str
    lacking = ""  # why the real tool cannot be used

    def prepare(self) -> None:
        self._paths = search_path()
        self._lua = isinstance(self, modules.Lmod)
        self._listed: Optional[List[str]] = None
        self._known: Dict[Any, bool] = {}
        self._rc: Dict[str, bytes] = {}
        home = os.path.dirname(os.path.dirname(os.path.realpath(self.cmd)))
        variables = ("MODULERCFILE", "LMOD_MODULERCFILE", "LMOD_MODULERC")
        places = [path for name in variables for path in os.environ.get(name, "").split(":") if path]
        places += [os.path.expanduser("~/" + name) for name in _RC_NAMES]
        places += [home + "/etc", home + "/../etc", "/etc/lmod", "/etc/environment-modules"]
        found = [path for place in places for path in (*glob.glob(glob.escape(place) + "/*rc*"), place)]
        self._global_rc = b"".join(files.read(path, 0, -1) for path in found if _readable(path))

    def __deepcopy__(self, _: Any) -> "_FromFiles":
        return self  # every toolchain refers to it

    def check_module_path(self) -> None:
        """As eb does, but without creating the folder."""
        root = own_root()
        if os.path.isdir(root):
            others = [path for path in os.environ.get("MODULEPATH", "").split(":") if path and path != root]
            os.environ["MODULEPATH"] = ":".join([root, *others])
        self.mod_paths = search_path()

    def _is_module(self, path: str) -> bool:
        if path.endswith(".lua"):
            return self._lua and _readable(path)
        return tree.is_tcl_module(path)

    def file_of(self, name: str) -> Optional[str]:
        paths = (os.path.join(folder, name + suffix) for folder in self._paths for suffix in (".lua", ""))
        return next((path for path in paths if self._is_module(path)), None)

    def _may_be_alias(self, name: str) -> bool:
        """Whether a folder, or a file that can define names, could give this one a meaning."""
        parts = name.split("/")
        software, version = os.fsencode(os.path.dirname(name).rpartition("/")[2]), os.fsencode(parts[-1])
        for root in self._paths:
            if os.path.isdir(os.path.join(root, name)):
                return True
            for depth in range(len(parts)):
                folder = os.path.join(root, *parts[:depth])
                if folder not in self._rc:
                    paths = (os.path.join(folder, rc) for rc in _RC_NAMES)
                    self._rc[folder] = b"".join(files.read(path, 0, -1) for path in paths if _readable(path))
                if version in self._rc[folder] and (depth == len(parts) - 1 or software in self._rc[folder]):
                    return True
        named = software in self._global_rc and version in self._global_rc
        return bool(self._paths) and (named or parts[-1] in ("default", "latest"))

    def _exists(self, name: str, maybe_partial: bool) -> bool:
        real: Any = super()
        if self.file_of(name):
            return True
        if not self._may_be_alias(name):
            return False
        wrapped = real.module_wrapper_exists(name)
        if wrapped and self.file_of(wrapped):
            return True
        return not self.lacking and bool(real.exist([name], maybe_partial=maybe_partial)[0])

    def exist(self, mod_names: List[str], skip_avail: bool = False, maybe_partial: bool = True) -> List[bool]:
        for name in mod_names:
            if (name, maybe_partial) not in self._known:
                self._known[name, maybe_partial] = self._exists(name, maybe_partial)
        return [self._known[name, maybe_partial] for name in mod_names]

    def available(self, mod_name: Optional[str] = None) -> List[str]:
        real: Any = super()
        if mod_name and self._paths and not self.lacking:
            return list(real.available(mod_name))
        if self._listed is None:
            self._listed = _Names(self.listing())
        return [name for name in self._listed if name.startswith(mod_name)] if mod_name else self._listed

    def listing(self) -> Dict[str, str]:
        """Every module's file, by its name."""
        found: Dict[str, str] = {}
        for root in reversed(self._paths):
            for folder, _, names in os.walk(root):
                for path in (os.path.join(folder, name) for name in names if name not in _RC_NAMES):
                    if self._is_module(path):
                        name = path[len(root) :].lstrip("/")
                        found[name[:-4] if name.endswith(".lua") else name] = path
        return found


class _Absent:
    def check_cmd_avail(self) -> None:
        pass

    def check_module_function(self, *_: Any, **__: Any) -> None:
        pass

    def set_and_check_version(self) -> None:
        self.version = "99"

    def list(self) -> List[str]:
        return []


def _readable(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def planning_tool() -> Any:
    real = modules.avail_modules_tools().get(config.get_modules_tool(), modules.Lmod)
    try:
        tool = type("Planning", (_FromFiles, real), {})()
    except EasyBuildError as error:
        tool = type("Planning", (_Absent, _FromFiles, real), {"lacking": error.msg})()
    tool.prepare()
    return tool
