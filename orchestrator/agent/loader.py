"""Makes the agent importable from memory, so that a full or read-only disk cannot keep it from starting.

A program is this file's text, then a call to `install` with the package's sources, then an entry point.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Dict, Optional

PACKAGE = "orchestrator_agent"


class _Finder:
    def __init__(self, sources: Dict[str, str]) -> None:
        self.sources = sources

    def _path(self, name: str) -> Optional[str]:
        stem = name[len(PACKAGE) + 1 :].replace(".", "/")
        paths = (stem + ".py", (stem + "/__init__.py").lstrip("/"))
        return next((path for path in paths if path in self.sources), None)

    def find_spec(self, name: str, *_: Any) -> Optional[ModuleSpec]:
        path = self._path(name) if name.partition(".")[0] == PACKAGE else None
        loader: Any = self
        return ModuleSpec(name, loader, is_package=path.endswith("__init__.py")) if path else None

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = self._path(module.__name__) or ""
        vars(module)["SOURCES"] = self.sources
        exec(compile(self.sources[path], "agent/" + path, "exec"), vars(module))


def install(sources: Dict[str, str]) -> None:
    finder: Any = _Finder(sources)
    sys.meta_path.insert(0, finder)


def program(sources: Dict[str, str], module: str) -> bytes:
    """A self-contained script that runs `main` of one agent module."""
    entry = f"\ninstall({sources!a})\nfrom {PACKAGE}.{module} import main\nmain()\n"
    return (sources["loader.py"] + entry).encode()


def own_program(module: str) -> bytes:
    """The same, made on the host from the sources that this process was loaded from."""
    return program(globals()["SOURCES"], module)


# Reads a program from standard input, and leaves the rest of the input to it.
BOOT = "import sys;i=sys.stdin.buffer;exec(i.read(int(i.readline())))"


def for_boot(text: bytes) -> bytes:
    return b"%d\n" % len(text) + text
