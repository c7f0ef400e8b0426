"""The program that fetches one build's sources through EasyBuild.

Each file comes into a private folder, is verified, and only then gets its name in the source path.
"""

import ast
import collections
import contextlib
import logging
import os
import time
from typing import Any, Dict, List, Optional

from .. import files
from . import session, shortcuts, workers

AT_ONCE = 4
# `obtain_file` is a method of easyblocks, and needs no more of a recipe than this.
_RECIPE = """\
easyblock = 'Toolchain'
name = 'fetch'
version = homepage = description = '0'
toolchain = SYSTEM
"""


def main() -> None:
    session.serve(_fetch)


def _fetch(question: Dict[str, Any], scratch: str) -> Dict[str, Any]:
    shortcuts.import_easybuild()
    session.Session(question, scratch)
    fetcher = _Fetcher(question, scratch)
    queue = collections.deque(range(len(question["downloads"])))
    results = [result for _, result in workers.drain(fetcher.fetch, queue, AT_ONCE, least=2)]
    # The diagnosis takes the last error for the cause, and one that may pass must not hide one that cannot.
    results.sort(key=lambda result: (not result["done"], "HTTP response code 4" in result["log"]))
    return {
        "done": all(result["done"] for result in results),
        "log": "".join(result["log"] for result in results),
        "targets": {result["place"]: result["target"] for result in results if not result["done"]},
    }


class _Lines(logging.Handler):
    """What EasyBuild says about downloads, in the form of its own log."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self.lines: List[str] = []

    def say(self, level: str, message: str) -> None:
        self.lines.append(f"== {time.strftime('%Y-%m-%d %H:%M:%S')},000 fetcher.py:1 {level} {message}\n")

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelname == "WARNING" or record.funcName == "download_file":
            self.say(record.levelname, record.getMessage())


class _Fetcher:
    def __init__(self, question: Dict[str, Any], scratch: str) -> None:
        from easybuild.framework import easyblock
        from easybuild.framework.easyconfig import easyconfig
        from easybuild.tools import config

        self._question = question
        self._log = _Lines()
        config.update_build_option("hooks", None)
        with contextlib.suppress(KeyError):  # early 4.9 releases have no such option
            config.update_build_option("extra_source_urls", tuple(question["mirrors"]))
        shortcuts.make_easyblocks_harmless()
        os.mkdir(os.path.join(scratch, "recipe"))
        path = os.path.join(scratch, "recipe", "fetch-0.eb")
        files.write(path, 0, _RECIPE.encode())
        self._block = easyblock.EasyBlock(easyconfig.EasyConfig(path, validate=False))
        logging.getLogger().addHandler(self._log)
        _refuse_short_downloads()

    def fetch(self, number: int) -> Dict[str, Any]:
        from easybuild.tools import config

        download = self._question["downloads"][number]
        usual = config.source_paths_data() if download["data"] else config.source_paths()
        root = self._question.get("into") or usual[0]
        target = os.path.join(root, download["place"])
        self._log.lines = []
        self._log.say("INFO", "Starting fetch step")
        try:
            others = [] if "into" in self._question else [download["found"]]
            done = any([self._sound(path, download) for path in (*others, target)])  # noqa: C419
            if not done and not self._question.get("only_look"):
                self._download(download, root, target)
                done = True
        except Exception as error:
            self._log.say("ERROR", "EasyBuild encountered an error: " + session.explain(error))
            done = False
        return {"done": done, "log": "".join(self._log.lines), "place": download["place"], "target": target}

    def _sound(self, path: Optional[str], download: Dict[str, Any]) -> bool:
        """A corrupt file is set aside."""
        from .sources import verifies

        if not path or not os.path.isfile(path):
            return False
        if verifies(path, ast.literal_eval(download["checksum"])):
            return True
        aside = f"{path}.corrupt-{files.unique()}"
        os.rename(path, aside)
        self._log.say("WARNING", f"Set {path} aside as {aside}: it does not match the recipe")
        return False

    def _download(self, download: Dict[str, Any], root: str, target: str) -> None:
        from easybuild.framework import easyblock
        from easybuild.tools.build_log import EasyBuildError

        from .sources import verifies

        private = os.path.join(root, f".fetching-{files.unique()}")
        easyblock.source_paths = lambda: [private]
        checksum = ast.literal_eval(download["checksum"])
        try:
            # A cached file that was set aside has used up one of the two tries.
            for _ in range(1 if download["found"] else 2):
                files.remove(private)
                os.makedirs(private)
                path = self._obtain(ast.literal_eval(download["request"]))
                if verifies(path, checksum):
                    os.makedirs(os.path.dirname(target), exist_ok=True)
                    os.rename(path, target)
                    return
                found = files.sha256(path)
                self._log.say("WARNING", f"What came for {download['name']} has the SHA256 {found}")
            raise EasyBuildError("Checksum verification for %s using %s failed.", target, checksum)
        finally:
            files.remove(private)

    def _obtain(self, request: Dict[str, Any]) -> str:
        from easybuild.tools.build_log import EasyBuildError

        filename = request.pop("filename")
        # With force_download eb does not take a file that it finds on the robot path.
        obtain = getattr(self._block, "obtain_file_raise_on_failure", self._block.obtain_file)
        try:
            path = obtain(filename, force_download=True, **request)
        except EasyBuildError:
            # PyPI now has underscores in file names, and eb tries those too.
            name, dash, rest = filename.rpartition("-")
            if "-" not in name or "download_filename" in request or "pypi" not in str(request.get("urls")):
                raise
            path = obtain(
                filename,
                force_download=True,
                download_filename=name.replace("-", "_") + dash + rest,
                **request,
            )
        if not path:
            raise EasyBuildError(
                "Couldn't find file %s anywhere, and downloading it didn't work either",
                os.path.basename(filename),
            )
        return str(path)


def _refuse_short_downloads() -> None:
    """eb takes a connection that closes early for the end of the file. As an OSError, it tries again."""
    from easybuild.tools import filetools

    write = filetools.write_file

    def write_file(path: str, data: Any, *arguments: Any, **more: Any) -> None:
        if not hasattr(data, "getcode"):
            write(path, data, *arguments, **more)
            return
        with open(path, "wb") as file:
            try:
                for block in iter(lambda: data.read(1 << 20), b""):
                    file.write(block)
            except (
                Exception
            ) as error:  # also those of http.client, which eb would take for a fault of its own
                raise OSError(f"the connection was lost: {error}") from None
        if more.get("size") and os.path.getsize(path) < more["size"]:
            raise OSError(f"the connection was closed after {os.path.getsize(path)} of {more['size']} bytes")

    filetools.write_file = write_file
