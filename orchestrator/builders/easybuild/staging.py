"""Shows the resolver files that are on this machine."""

import contextlib
import glob
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from orchestrator.model.errors import OrchestratorError
from orchestrator.model.protocols import Host

from . import options
from .groups import files_below

_FOLDERS = ("robot", "robot-paths")
_FILES = (
    *("configfiles", "external-modules-metadata", "hooks", "modules-footer", "modules-header"),
    *("include-easyblocks", "include-module-naming-schemes", "include-toolchains"),
)
_BELONGING = (".eb", ".patch", ".diff", "checksums.json")


class Stage:
    """A folder on the host that mirrors paths of this machine, unless the resolver sees them directly."""

    def __init__(self, host: Host, *, direct: bool) -> None:
        self._host = host
        self._root = "" if direct else f"{host.facts().workdir}/plan-{os.urandom(6).hex()}"
        self._wanted: set[Path] = set()
        self._folders: set[Path] = set()
        self._sent: set[Path] = set()

    def there(self, path: str | Path) -> str:
        return f"{self._root}{path}"

    def here(self, path: str) -> str | None:
        """The file on this machine that a path of the host stands for."""
        return path[len(self._root) :] if path.startswith(f"{self._root}/") else None

    def plain(self, text: str) -> str:
        return text.replace(self._root, "") if self._root else text

    def add(self, paths: Iterable[Path]) -> bool:
        """Whether any is new to the host."""
        before = len(self._wanted)
        if self._root:
            self._wanted.update(path for path in paths if path.is_file())
        return len(self._wanted) > before

    def recipe(self, recipe: str) -> str:
        """Only recipes and patches travel: the folder may be a home directory."""
        if not os.path.isabs(recipe):
            return recipe
        path = Path(recipe)
        folder = path if path.is_dir() else path.parent
        if self._root and folder.is_dir() and (path == folder or folder not in self._folders):
            self._folders.add(folder)
            found = files_below(folder) if path == folder else folder.iterdir()
            self.add(each for each in found if each.name.endswith(_BELONGING))
        self.add([path])
        return self.there(recipe)

    def words(self, words: Sequence[str], base: str) -> list[str]:
        """A path in an option is the host's, unless it is relative or only this machine has it."""
        return [self._word(word, base) for word in words] if self._root else list(words)

    def _word(self, word: str, base: str) -> str:
        name, value = options.split(word)
        if name not in (*_FOLDERS, *_FILES) or not value:
            return word
        separator = options.separator(name)
        return f"--{name}=" + separator.join(self._path(name, path, base) for path in value.split(separator))

    def _path(self, option: str, given: str, base: str) -> str:
        pattern = os.path.normpath(os.path.join(base, os.path.expanduser(given)))
        found = [Path(path) for path in ([pattern] if os.path.exists(pattern) else glob.glob(pattern))]
        anchored = given.startswith(("/", "~"))
        if not given or not found or (anchored and self._host.call("eb.site.matches", pattern=given)):
            return given
        if option in _FOLDERS:
            return self.recipe(pattern)
        self.add(found)
        if option == "hooks":
            self.add(_imported(found[0]))
        return self.there(pattern)

    def send(self) -> None:
        new = self._wanted - self._sent
        if new and not self._sent:
            workdir = os.path.dirname(self._root)
            self._host.call("files.private_folder", path=workdir)
            self._host.call("files.remove_stale", folder=workdir, pattern="plan-[0-9a-f]{12}", seconds=86400)
            self._host.call("files.private_folder", path=self._root)
            with tempfile.TemporaryDirectory() as mirror:
                for path in new:
                    link = Path(mirror + str(path))
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(path)
                for top in Path(mirror).iterdir():
                    self._host.upload(top, f"{self._root}/{top.name}")
        else:
            for path in new:
                self._host.upload(path, self.there(path))
        self._sent |= new

    def remove(self) -> None:
        if self._root and self._wanted:
            with contextlib.suppress(OrchestratorError):
                self._host.call("files.remove", path=self._root)


def _imported(hooks: Path) -> Iterator[Path]:
    """The modules beside the hooks, and the files there, that they name."""
    seen, todo = {hooks}, [hooks]
    while todo:
        text = todo.pop().read_text(errors="replace")
        words = set(re.findall(r"""(?m)^\s*(?:from|import)\s+(\w+)""", text))
        quoted = set(re.findall(r"""['"]([\w.-]+)['"]""", text)) if "__file__" in text else set()
        found = {hooks.with_name(f"{word}.py") for word in words} | {hooks.parent / name for name in quoted}
        found |= {path for word in words for path in (hooks.parent / word).rglob("*.py")}
        for path in filter(Path.is_file, found - seen):
            seen.add(path)
            todo += [path] if path.suffix == ".py" else []
            yield path
