"""Reads spec files with rpm's own parser, under a Python that has rpm's bindings."""

import importlib
import json
import os
import re
import signal
import tempfile
from typing import Any, Callable, Dict, List, Optional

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
# Nor do these, which start a shell each time that a spec says %make_build or %cmake_build.
_COSTLY = {"_smp_build_ncpus": "1", "_make_output_sync": "-O"}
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


def _parse(rpm: Any, spec: Dict[str, Any], macros: Dict[str, Optional[str]], folder: str) -> Dict[str, Any]:
    signal.alarm(PARSE_SECONDS)
    rpm.reloadConfig()  # so that no spec sees another's macros or Lua state
    _define(rpm, {**macros, **spec["macros"], "_sourcedir": folder, "_specdir": folder})
    os.chdir(folder)
    for name, text in spec["files"].items():
        with open(name, "wb") as file:
            file.write(text.encode("latin-1"))
    start = os.lseek(2, 0, os.SEEK_END)
    try:
        return _describe(rpm, spec["name"])
    except ValueError as error:
        said = os.pread(2, 1 << 16, start).decode(errors="replace").replace(folder + "/", "")
        return {"error": " ".join(re.findall(r"^error: (.*)", said, re.MULTILINE)[:3]) or str(error)}
    finally:
        for name in spec["files"]:
            os.unlink(name)


def _in_children(parse: Callable[[int, str], Any], shares: List[List[int]]) -> Dict[int, Any]:
    """A process for each share of the numbers. One that dies leaves the rest of its share unanswered."""
    with tempfile.TemporaryDirectory(prefix="orchestrator-specs-") as root:
        folders = [tempfile.mkdtemp(dir=root) for _ in shares]
        for share, folder in zip(shares, folders):
            if not os.fork():
                try:
                    os.dup2(os.open(folder + ".said", os.O_RDWR | os.O_CREAT, 0o600), 2)
                    os.dup2(2, 1)
                    with open(folder + ".json", "w", 1, encoding="utf-8", errors="replace") as answers:
                        for number in share:
                            answers.write(
                                json.dumps([number, parse(number, folder)], ensure_ascii=False) + "\n"
                            )
                finally:
                    os._exit(0)
        for _ in shares:
            os.wait()
        lines = (line for folder in folders for line in files.read(folder + ".json", 0, -1).splitlines())
        return dict(map(json.loads, lines))


def _read_all(question: Dict[str, Any]) -> Dict[str, Any]:
    rpm = importlib.import_module("rpm")
    unknown = {name: value for name, value in _STAND_INS.items() if not rpm.expandMacro(f"%{{?{name}:1}}")}
    specs, macros = question["specs"], {**unknown, **_COSTLY, **question["macros"]}

    def parse(number: int, folder: str) -> Dict[str, Any]:
        return _parse(rpm, specs[number], macros, folder)

    numbers = list(range(len(specs)))
    parsers = min(MAX_PARSERS, len(os.sched_getaffinity(0)), len(specs))
    found = _in_children(parse, [numbers[first::parsers] for first in range(parsers)])
    for number in set(numbers) - set(found):
        found[number] = {"error": f"rpm crashed on it, or took over {PARSE_SECONDS} seconds"}
        found.update(_in_children(parse, [[number]]))
    return {"arch": os.uname().machine, "specs": [found[number] for number in numbers]}


def main() -> None:
    programs.answer(_read_all)
