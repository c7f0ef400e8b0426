"""Reads spec files with rpm's own parser, under a Python that has rpm's bindings."""

import importlib
import json
import os
import re
import signal
import tempfile
from typing import Any, Dict, List, Optional

from .. import Refusal, files, programs

MAX_PARSERS = 8
PARSE_SECONDS = 120
_NO_BINDINGS = "no Python here can import rpm"
_FIND_PYTHON = f"""
for python in /usr/bin/python3 /usr/libexec/platform-python python3; do
  "$python" -I -c 'import rpm' </dev/null 2>/dev/null && exec "$python" -I "$@"
done
echo {_NO_BINDINGS} >&2; exit 97
"""
# Fedora's specs use these everywhere, and their values have no bearing on the order.
_STAND_INS = {"autorelease": "1", "autochangelog": "%{nil}"}
_PATH = re.compile(r'(?:^|\s)"?(/[^\s"*?\[{%]+)"?(?=\s|$)')


def read(launcher: List[str], specs: List[Dict[str, Any]], macros: Dict[str, Optional[str]]) -> Any:
    """Each spec has a `name`, `macros`, and `files` as Latin-1 text, itself among them."""
    question = {"specs": specs, "macros": macros}
    try:
        return programs.ask([*launcher, "sh", "-c", _FIND_PYTHON, "sh"], "rpm.specs", question)
    except OSError as error:
        if _NO_BINDINGS not in str(error):
            raise
        raise Refusal(
            f"{os.uname().nodename} cannot read spec files: {_NO_BINDINGS}",
            "Install python3-rpm and rpm-build there (on Debian, python3-rpm and rpm).",
        ) from None


def _define(rpm: Any, macros: Dict[str, Optional[str]]) -> None:
    for name, value in macros.items():
        if value is None:
            rpm.delMacro(name)
        else:
            rpm.addMacro(name, value or "%{nil}")


def _tag(header: Any, name: str) -> List[str]:
    return [line for line in header.format(f"[%{{{name}}}\n]").splitlines() if line != "(none)"]


def _requirements(header: Any) -> List[str]:
    return [line for line in _tag(header, "requirenevrs") if not line.startswith("rpmlib(")]


def _listed_files(package: Any) -> List[str]:
    lines = (getattr(package, "fileList", None) or "").splitlines()
    return [path for line in lines if "%exclude" not in line for path in _PATH.findall(line)]


def _describe(rpm: Any, path: str) -> Dict[str, Any]:
    arch = rpm.expandMacro("%{_target_cpu}")
    spec = rpm.spec(path)
    header = spec.sourceHeader
    only, never = _tag(header, "exclusivearch"), _tag(header, "excludearch")
    return {
        "name": header.format("%{name}"),
        "version": header.format("%{version}"),
        "sources": [source[0] for source in spec.sources],
        "build_requires": _requirements(header),
        "wrong_arch": arch in never or bool(only and not {arch, "noarch"} & set(only)),
        "packages": [
            {
                "name": package.header.format("%{name}"),
                "provides": _tag(package.header, "providenevrs"),
                "requires": _requirements(package.header),
                "files": _listed_files(package),
            }
            for package in spec.packages
        ],
    }


def _parse(rpm: Any, spec: Dict[str, Any], folder: str, number: int, answers: int) -> None:
    """In a process of its own, so that no spec sees another's macros or Lua state."""
    signal.alarm(PARSE_SECONDS)
    for name, text in spec["files"].items():
        files.write(os.path.join(folder, name), 0, text.encode("latin-1"))
    os.chdir(folder)
    said = os.open(".said", os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
    os.dup2(said, 1)
    os.dup2(said, 2)
    _define(rpm, dict(spec["macros"], _sourcedir=folder, _specdir=folder))
    try:
        answer = _describe(rpm, spec["name"])
    except ValueError as error:
        text = os.pread(said, 1 << 16, 0).decode(errors="replace").replace(folder + "/", "")
        answer = {"error": " ".join(re.findall(r"^error: (.*)", text, re.MULTILINE)[:3]) or str(error)}
    for name in spec["files"]:
        files.remove(os.path.join(folder, name))
    os.write(answers, json.dumps([number, answer], ensure_ascii=False).encode(errors="replace") + b"\n")


def _read_all(question: Dict[str, Any]) -> Dict[str, Any]:
    rpm = importlib.import_module("rpm")
    unknown = {name: value for name, value in _STAND_INS.items() if not rpm.expandMacro(f"%{{?{name}:1}}")}
    _define(rpm, {**unknown, **question["macros"]})
    specs = question["specs"]
    with tempfile.TemporaryDirectory(prefix="orchestrator-specs-") as root:
        path = os.path.join(root, "answers")
        answers = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        idle = [os.path.join(root, str(slot)) for slot in range(min(MAX_PARSERS, os.cpu_count() or 1) + 1)]
        busy: Dict[int, str] = {}
        for number, spec in enumerate(specs):
            folder = idle.pop() if idle else busy.pop(os.wait()[0])
            child = os.fork()
            if not child:
                try:
                    _parse(rpm, spec, folder, number, answers)
                finally:
                    os._exit(0)
            busy[child] = folder
        for child in busy:
            os.waitpid(child, 0)
        found = dict(json.loads(line) for line in files.read(path, 0, -1).splitlines())
    silent = {"error": f"rpm crashed on it, or took over {PARSE_SECONDS} seconds"}
    return {"arch": os.uname().machine, "specs": [found.get(number, silent) for number in range(len(specs))]}


def main() -> None:
    programs.answer(_read_all)
