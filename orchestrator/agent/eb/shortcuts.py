"""Cheaper ways for EasyBuild to get the same results while it only reads recipes."""

import copy
import functools
import importlib
import logging
import marshal
import os
import sys
from types import ModuleType
from typing import Any, Dict

_UNUSED_LIBRARIES = ("pkg_resources", "rich")  # optional to eb, and a third of its start-up


def replace_everywhere(function: Any, replacement: Any) -> None:
    """EasyBuild's modules import functions by name."""
    called: str = function.__name__
    for name, module in list(sys.modules.items()):
        if name.startswith("easybuild.") and vars(module).get(called) is function:
            setattr(module, called, replacement)


def import_easybuild() -> None:
    importlib.import_module("easybuild")  # old installations make it a namespace with pkg_resources
    absent: Dict[str, Any] = {name: None for name in _UNUSED_LIBRARIES if name not in sys.modules}
    sys.modules.update(absent)
    importlib.import_module("easybuild.tools.options")
    for name in absent:
        del sys.modules[name]  # hooks may want them


def take() -> None:
    from easybuild.base.exceptions import LoggedException
    from easybuild.framework.easyconfig import easyconfig
    from easybuild.tools.module_naming_scheme import utilities

    logging.disable(logging.CRITICAL)
    for level in ("debug", "info"):
        setattr(logging.Logger, level, lambda *_, **__: None)
    # To log where an error was made, eb reads the source of every frame. Each absent source raises one.
    LoggedException.__init__ = lambda self, message, *_, **__: Exception.__init__(self, message)
    for pure in (easyconfig.is_local_var_name, utilities.is_valid_module_name):
        replace_everywhere(pure, functools.lru_cache(maxsize=None)(pure))
    _copy_plain_data_in_c()
    if not sys.flags.optimize and not os.environ.get("PYTHONOPTIMIZE"):
        _ignore_assertions()


def make_easyblocks_harmless() -> None:
    """An easyblock's constructor opens a log, and joins the installation's group."""
    from easybuild.base import fancylogger
    from easybuild.framework import easyblock

    fancylogger.logToFile = lambda *_, **__: None
    easyblock.get_log_filename = lambda *_, **__: os.devnull
    easyblock.use_group = lambda _: None


def _copy_plain_data_in_c() -> None:
    """Each recipe starts from deep copies of all defaults, all constants and its toolchain."""
    deepcopy, copiers = copy.deepcopy, getattr(copy, "_deepcopy_dispatch", {})

    def quick(value: Any, memo: Any, slow: Any) -> Any:
        try:
            return marshal.loads(marshal.dumps(value))
        except ValueError:
            return slow(value, memo)  # it holds objects

    def copy_of(value: Any, memo: Any = None) -> Any:
        if isinstance(value, dict) and type(value).__name__ == "DeprecatedDict":
            constants: Dict[Any, Any] = dict.__new__(type(value))
            dict.update(constants, deepcopy(dict(dict.items(value))))
            return constants
        return deepcopy(value, memo)

    for kind in copiers.keys() & {dict, list}:
        copiers[kind] = functools.partial(quick, slow=copiers[kind])
    vars(copy)["deepcopy"] = copy_of


def _ignore_assertions() -> None:
    """As under eb's `python -O`, which we avoid because pip compiles no bytecode for it."""
    from easybuild.framework.easyconfig.format import pyheaderconfigobj
    from easybuild.tools import hooks

    def run(text: Any, names: Dict[str, Any], path: str = "<string>") -> None:
        exec(compile(text, path, "exec", optimize=1), names)

    def load_source(name: str, path: str) -> ModuleType:
        module = ModuleType(name)
        module.__file__ = path
        with open(path, "rb") as file:
            run(file.read(), vars(module), path)
        return module

    pyheaderconfigobj.exec = run
    hooks.load_source = load_source
