"""On resume, frozen copies stand in for the inputs that have vanished. Those still there are read afresh."""

import os
import shutil
from pathlib import Path

import msgspec

from orchestrator.model.protocols import Earlier, Host

from . import options
from .frozen import MANIFEST, Manifest, Origin
from .groups import files_below
from .staging import Stage

# What these fetched is frozen, and must not move under the run.
_FETCHING = ("from-pr", "from-commit", "include-easyblocks-from-pr", "include-easyblocks-from-commit")


class Thaw:
    """For one option group."""

    def __init__(self, earlier: Earlier | None, key: str, host: Host, stage: Stage, scratch: Path) -> None:
        self._stage = stage
        self._scratch = scratch
        self._folder, self._manifest = _frozen(earlier, key)
        origins = self._manifest.origins
        there = {path for each in origins.values() if not each.local for path in _with_folder(each.path)}
        existing = set(host.call("files.existing", paths=sorted(there))) if there else set()
        existing.update(
            path
            for each in origins.values()
            for path in _with_folder(each.path)
            if each.local and os.path.exists(path)
        )
        self._gone = {name for name, each in origins.items() if each.path not in existing}
        self._uprooted = {name for name in self._gone if os.path.dirname(origins[name].path) not in existing}
        self._copies: dict[str, str] = {}
        if self._gone:
            stage.add(files_below(self._folder))

    def _copy_of(self, name: str) -> str:
        return self._stage.there(self._folder / name)

    def recipes(self, recipe: str) -> list[str]:
        """What to ask for in place of a requested path or name, if it is gone."""
        names = self._manifest.given.get(recipe, [])
        return [self._copy_of(name) for name in names] if self._gone.issuperset(names) else []

    def words(self, words: list[str]) -> list[str]:
        if not self._manifest.origins:
            return words
        # eb refuses a --robot folder that does not exist.
        renamed = [
            f"--robot-paths={word[8:]}:" if word.startswith("--robot=") and self._uprooted else word
            for word in words
        ]
        return [word for word in renamed if options.split(word)[0] not in _FETCHING]

    def site_files(self) -> dict[str, list[str]]:
        """For each option such as `hooks`, the copies of those of its files that are gone."""
        names = {
            option: [f"site/{option}/{name}" for name in found]
            for option, found in self._manifest.site_files.items()
        }
        return {
            option: [self._copy_of(name) for name in found if name in self._gone]
            for option, found in names.items()
        }

    def first(self) -> list[str]:
        """Recipes whose whole folder is gone keep their rank over those of the robot path."""
        names = [name for name in self._uprooted if name.startswith("robot/") and name.endswith(".eb")]
        folder = self._scratch / os.urandom(4).hex()
        folder.mkdir()
        for name in names:
            copy = Path(shutil.copy(self._folder / name, folder))
            self._copies[self._stage.there(copy)] = name
            self._stage.add([copy])
        return [self._stage.there(folder)] if names else []

    def last(self) -> list[str]:
        return [self._copy_of("robot")] if self._gone else []

    def spare(self) -> str | None:
        return self._stage.there(self._folder) if self._gone else None

    def origin(self, path: str) -> Origin | None:
        """Where a file first came from, if this path of the host is a frozen copy."""
        name = self._copies.get(path) or path.removeprefix(self._copy_of("") + "/")
        return self._manifest.origins.get(name)


def _with_folder(path: str) -> tuple[str, ...]:
    return (path, os.path.dirname(path)) if path else ()


def _frozen(earlier: Earlier | None, key: str) -> tuple[Path, Manifest]:
    if earlier:
        generation = earlier.inputs / earlier.plan.details["generation"]
        if (generation / MANIFEST).is_file():
            manifests = msgspec.json.decode(
                (generation / MANIFEST).read_bytes(), type=dict[str, tuple[int, Manifest]]
            )
            if key in manifests:
                return generation / str(manifests[key][0]), manifests[key][1]
    return Path("/nonexistent"), Manifest()
