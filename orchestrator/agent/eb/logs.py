"""Finds EasyBuild's logs of one attempt, and keeps them."""

import contextlib
import glob
import os
import re
import shutil
from typing import List, Optional

from .. import files

FOLDER = "logs"  # eb's --tmp-logdir, in the attempt's directory
_TAIL = 1 << 18
_MAIN_LOG = re.compile(r"easybuild-\w{8}\.log")
_TEMPORARY = re.compile(r"Using (/.*/eb-\w+) as temporary directory")
_KEPT = re.compile(
    r"Results of the build can be found in the log file\(s\) (/.+?\.log(\.\w+)?)(?:, /|$)", re.M
)
_FAILED_OUTPUT = re.compile(r"->\s+(/.*/run-shell-cmd-output/[^/\n]+)/out\.txt")
_STEP = re.compile(r"^== (?!\.\.\.|FAILED|Results|Summary)([a-z][^\n]*?)\.\.\.$", re.M)


def _tail(path: str) -> str:
    size = os.path.getsize(path) if os.path.exists(path) else 0
    return files.read(path, max(0, size - _TAIL), _TAIL).decode(errors="replace")


class Logs:
    def __init__(self, directory: str, console: str) -> None:
        self._folder = os.path.join(directory, FOLDER)
        self._console = os.path.join(directory, console)
        self._results = os.path.join(directory, "results")

    def _main(self) -> Optional[str]:
        names = [name for name in files.names(self._folder) if _MAIN_LOG.fullmatch(name)]
        return os.path.join(self._folder, names[0]) if names else None

    def temporary_folder(self) -> Optional[str]:
        """The site decides where eb makes it."""
        main = self._main()
        found = _TEMPORARY.search(files.read(main, 0, _TAIL).decode(errors="replace")) if main else None
        return found.group(1) if found else None

    def _command_outputs(self) -> List[str]:
        folder = self.temporary_folder()
        if not folder:
            return []
        patterns = ("/run-shell-cmd-output/*/out.txt", "/easybuild-run_cmd*.log")  # EasyBuild 5 and 4
        return [path for pattern in patterns for path in glob.glob(glob.escape(folder) + pattern)]

    def size(self) -> int:
        return sum(os.path.getsize(path) for path in filter(None, [self._main(), *self._command_outputs()]))

    def only_the_check_failed(self) -> bool:
        text = _tail(self._console)
        return _STEP.findall(text)[-1:] == ["sanity checking"] and "== FAILED: Installation ended" in text

    def collect(self, failed: bool) -> None:
        """After a success eb has moved its log into the installation."""
        text = _tail(self._console)
        main, moved = self._main(), _KEPT.search(text)
        if main:
            self._keep(main, "easybuild.log")
        elif moved:
            self._keep(moved.group(1), "easybuild.log" + (moved.group(2) or ""))
        for folder in _FAILED_OUTPUT.findall(text)[-1:] if failed else ():
            self._keep(folder + "/out.txt", "failed-command.log")
            self._keep(folder + "/err.txt", "failed-command-errors.log")

    def _keep(self, path: str, name: str) -> None:
        kept = os.path.join(self._results, name)
        with contextlib.suppress(OSError):  # a log that cannot be kept must not change the outcome
            os.makedirs(self._results, exist_ok=True)
            try:
                files.link_once(path, kept)
            except OSError:
                shutil.copyfile(path, kept)
