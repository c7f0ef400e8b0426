"""The sources and patches of one build, as its easyblock would look for them."""

import os
import re
from typing import Any, Dict, List, Optional

from easybuild.framework import easyblock
from easybuild.framework.easyconfig.easyconfig import letter_dir_for
from easybuild.tools import config, filetools
from easybuild.tools.build_log import EasyBuildError

from .shortcuts import replace_everywhere

Source = Dict[str, Any]
_URL = re.compile("(https?|ftp)://")
_ABSENT = "/absent/"


class Hashes:
    """Takes the place of eb's `compute_checksum`, so that an unchanged file is read once, ever."""

    def __init__(self, known: Dict[str, List[str]]) -> None:
        self._known = known
        self._new: Dict[str, List[str]] = {}
        self._compute = filetools.compute_checksum
        replace_everywhere(self._compute, self.of)

    def of(self, path: str, checksum_type: str = "sha256") -> Any:
        status, key = os.stat(path), f"{checksum_type}:{path}"
        stamp = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        if self._known.get(key, [""])[0] != stamp:
            self._known[key] = self._new[key] = [stamp, self._compute(path, checksum_type)]
        return self._known[key][1]

    def take_new(self) -> Dict[str, List[str]]:
        new, self._new = self._new, {}
        return new


def only_look() -> None:
    """Whatever an easyblock tries, nothing is downloaded, and no folder is made for it."""

    def refuse(*_: Any, **__: Any) -> None:
        raise EasyBuildError("it downloads files in a way of its own")

    for function in (filetools.download_file, filetools.get_source_tarball_from_git):
        replace_everywhere(function, refuse)
    easyblock.mkdir = lambda *_, **__: None
    # eb would look through all of sys.path again for every file.
    paths = easyblock.get_paths_for(subdir="easyconfigs", robot_path=config.build_option("robot_path"))
    easyblock.get_paths_for = lambda *_, **__: paths


def verifies(path: str, checksum: Any) -> bool:
    try:
        return bool(filetools.verify_checksum(path, checksum) or config.build_option("ignore_checksums"))
    except EasyBuildError:
        return False


def source_paths(block: Any) -> List[str]:
    data = "data_sources" in block.cfg and block.cfg.get_ref("data_sources")
    return list(config.source_paths_data() if data else config.source_paths())


class _Recorder:
    """Stands in for the easyblock's `obtain_file`, and downloads nothing."""

    def __init__(self, block: Any, first: List[str], last: List[str]) -> None:
        self._block = block
        self._first, self._last = first, last
        self._obtain = getattr(block, "obtain_file_raise_on_failure", block.obtain_file)
        self.sources: Dict[str, Source] = {}

    def _find(self, name: str, extension: bool, elsewhere: Optional[str]) -> Optional[str]:
        def within(folders: List[str]) -> Optional[str]:
            paths = (os.path.normpath(os.path.join(folder, name)) for folder in folders)
            return next(filter(os.path.isfile, paths), None)

        try:
            return within(self._first) or str(
                self._obtain(name, extension=extension, no_download=True, alt_location=elsewhere)
            )
        except EasyBuildError:
            return within(self._last)

    def __call__(self, filename: str, extension: bool = False, **arguments: Any) -> Optional[str]:
        block, elsewhere = self._block, arguments.get("alt_location")
        location, whole_url = elsewhere or block.name, bool(_URL.match(filename))
        name = filename.rpartition("/")[2] if whole_url else filename
        initial = letter_dir_for(location) if whole_url else location.lower()[0]
        in_extensions = extension and not arguments.get("git_config")
        place = os.path.join(initial, location, "extensions" if in_extensions else "", name)
        cached = os.path.join(source_paths(block)[0], place)
        path = (
            (cached if os.path.exists(cached) else None)
            if whole_url
            else self._find(name, extension, elsewhere)
        )
        if arguments.get("no_download") and not path:
            if arguments.get("warning_only"):
                return None
            raise EasyBuildError("Couldn't find file %s", name)
        instructions = arguments.get("download_instructions") or block.cfg["download_instructions"]
        # The components of a bundle may list one file twice, and its address once.
        earlier = self.sources.get(path or _ABSENT + place, {}).get("request", {}).get("urls", [])
        self.sources[path or _ABSENT + place] = {
            "name": name,
            "path": path,
            "place": place,
            "elsewhere": elsewhere,
            "instructions": instructions,
            "checksum": None,
            "checked": False,  # checksums.json is not
            "patch": False,
            "request": {
                "filename": filename,
                "extension": extension,
                "urls": earlier or [*(arguments.get("urls") or ()), *block.cfg["source_urls"]],
                "download_filename": arguments.get("download_filename"),
                "git_config": arguments.get("git_config"),
                "alt_location": location,
            },
        }
        return path or _ABSENT + place


def of_block(block: Any, first: List[str], last: List[str]) -> List[Source]:
    """`first` and `last` are more folders to look in. The fetch step is not run: some do more than fetch."""
    recorder, recipe = _Recorder(block, first, last), block.cfg
    block.obtain_file = recorder
    listed = recipe["sources"] or ("data_sources" in recipe and recipe["data_sources"])
    checksums = recipe["checksums"]
    if listed:
        block.fetch_sources(listed, checksums=checksums)
    if recipe["patches"] or recipe["postinstallpatches"]:
        by_position = isinstance(checksums, (list, tuple))
        block.fetch_patches(checksums=checksums[len(recipe["sources"]) :] if by_position else checksums)
    for each in block.src:
        recorder.sources[each["path"]].update(checksum=each["checksum"], checked=True)
    for each in block.patches:
        recorder.sources[each["path"]].update(checksum=each["checksum"], checked=True, patch=True)
    for extension in (
        block.collect_exts_file_info(verify_checksums=False) if recipe.get_ref("exts_list") else ()
    ):
        expected = extension.get("checksums") or extension.get("options", {}).get("checksums", [])
        paths = [extension.get("src"), *(patch["path"] for patch in extension.get("patches", ()))]
        for index, path in enumerate(paths):
            if path:
                checksum = block.get_checksum_for(expected, filename=os.path.basename(path), index=index)
                recorder.sources[path].update(checksum=checksum, checked=True, patch=index > 0)
    tests = recipe.get_ref("tests")  # scripts, which easyblocks look for as they do for patches
    for test in tests if isinstance(tests, list) else ():
        if isinstance(test, str) and not os.path.isabs(test) and "%" not in test:
            recorder.sources[str(recorder(test))]["optional"] = True
    return list(recorder.sources.values())
