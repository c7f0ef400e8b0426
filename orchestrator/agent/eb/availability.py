"""Whether a build's sources are there and sound, can be fetched, or block it."""

import os
import re
from typing import Any, Dict, List, Optional
from urllib.parse import unquote

from easybuild.framework.easyconfig.tools import get_paths_for
from easybuild.tools import config

from .. import files
from . import sources
from .problems import Problem, problem
from .session import Session
from .sources import Source

_PUBLIC_MIRROR = "easybuild.io"


class Availability:
    """Sorts the sources of one build."""

    def __init__(self, session: Session, block: Any, module: str, certain: bool) -> None:
        """Without `certain`, the easyblock or a hook may get or skip sources in a way of its own."""
        self._session = session
        self._module = module
        self._certain = certain
        self._recipe = block.cfg.path
        self._caches = [os.path.abspath(path) + "/" for path in sources.source_paths(block)]
        self.files: List[Dict[str, Any]] = []  # to freeze
        self.downloads: List[Dict[str, Any]] = []
        self.problems: List[Problem] = []
        self.lacking: List[str] = []

    def _report(self, category: str, message: str, fix: str, blocking: bool = True) -> None:
        self.problems.append(problem(self._module, category, message, fix, blocking and self._certain))

    def add(self, source: Source, hashes: sources.Hashes) -> None:
        path, name = source["path"], source["name"]
        if source["checksum"] is None and source["checked"] and config.build_option("enforce_checksums"):
            fix = "Add it to the recipe; `eb --inject-checksums` does that."
            self._report("checksum", f"{name} has no checksum, and this site enforces them", fix)
            return
        if not path:
            self.lacking.append(name)
            if not source.get("optional"):
                self._absent(source)
            return
        beside = os.path.dirname(path) == os.path.dirname(self._recipe)
        cached = self._in_source_path(source) and not (beside and source["patch"])
        if not os.access(path, os.R_OK):
            self._report("permission", f"{path} cannot be read", "Change its permissions.")
        elif source["checked"] and not sources.verifies(path, source["checksum"]):
            self._corrupt(source, cached, hashes.of(path))
        elif (source["patch"] or not cached) and not os.path.isabs(name):
            self.files.append(
                {"name": name, "path": path, "hash": hashes.of(path), "elsewhere": source["elsewhere"]}
            )

    def _in_source_path(self, source: Source) -> bool:
        """Lying somewhere below it is not enough for eb."""
        location = source["request"]["alt_location"]
        folders = rf"((./)?{re.escape(location)}/)?(extensions/|packages/)?"
        pattern = "({}){}{}".format(
            "|".join(map(re.escape, self._caches)), folders, re.escape(source["name"])
        )
        return bool(re.fullmatch(pattern, source["path"]))

    def _download(self, source: Source) -> None:
        request = {key: value for key, value in source["request"].items() if value}
        self.downloads.append(
            {
                "name": source["name"],
                "place": source["place"],
                "found": source["path"],
                "data": self._caches[0] != os.path.abspath(config.source_paths()[0]) + "/",
                # JSON would make lists of tuples, and to eb those differ.
                "request": repr(request),
                "checksum": repr(source["checksum"]),
            }
        )

    def _obtainable(self, source: Source) -> Optional[bool]:
        """None where only trying can tell."""
        request = source["request"]
        if request["git_config"] or "://" in request["filename"]:
            return True
        location, name = request["alt_location"], request["download_filename"] or request["filename"]
        mirrors = [
            f"{url}/{location.lower()[0]}/{location}"
            for url in self._session.option("extra-source-urls") or ()
        ]
        own = [url if isinstance(url, str) else url[0] for url in request["urls"]]
        if any(
            url.startswith("file://") and os.path.isfile(os.path.join(unquote(url[7:]), name))
            for url in own + mirrors
        ):
            return True
        if any(not url.startswith("file://") for url in own):
            return None if source["instructions"] or name.endswith((".patch", ".diff")) else True
        if any(not url.startswith("file://") and _PUBLIC_MIRROR not in url for url in mirrors):
            return None
        # The public mirror has free sources of EasyBuild's own recipes, and nothing else.
        upstream = self._recipe.startswith(tuple(get_paths_for(subdir="easyconfigs")))
        return (
            None
            if upstream and not source["instructions"] and any(_PUBLIC_MIRROR in url for url in mirrors)
            else False
        )

    def _absent(self, source: Source) -> None:
        name, obtainable = source["name"], self._obtainable(source)
        folder = os.path.dirname(self._caches[0] + source["place"])
        if obtainable is not False:
            self._download(source)
        if obtainable:
            return
        sure = obtainable is False
        if source["instructions"]:
            message = f"{name} is absent, and {'must' if sure else 'may have to'} be downloaded by hand"
            fix = f"{' '.join(str(source['instructions']).split())} Then put it in {folder}."
        else:
            how = "there is no address to fetch it from" if sure else "it may not be there to download"
            message = f"the {'patch' if source['patch'] else 'source'} {name} is absent, and {how}"
            fix = f"Put it beside the recipe, or in {folder}."
        self._report("patch" if source["patch"] else "download", message, fix, sure)
        if sure:
            self.problems[-1]["unless_fetched"] = source["place"]

    def _corrupt(self, source: Source, cached: bool, found: str) -> None:
        path = source["path"]
        message = f"{path} has the wrong checksum: it is {found}, and the recipe wants {_wanted(source)}"
        if cached and files.writable(os.path.dirname(path)) and self._obtainable(source) is not False:
            self._download(source)
            self._report("checksum", message, "It will be set aside and fetched once more.", blocking=False)
        else:
            self._report("checksum", message, "Replace the file. If it is the right one, correct the recipe.")


def _wanted(source: Source) -> str:
    checksum = source["checksum"]
    return str(checksum.get(source["name"], "none") if isinstance(checksum, dict) else checksum)
