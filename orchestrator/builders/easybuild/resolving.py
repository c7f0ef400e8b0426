"""Asks the host's EasyBuild about each option group of a request."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.model.errors import InputError
from orchestrator.model.plan import Request
from orchestrator.model.protocols import Earlier, Host

from . import options
from .frozen import File, Manifest, Origin
from .groups import Group
from .staging import Stage
from .thawing import Thaw

PLANNING_SECONDS = 6 * 3600  # on Slurm it may wait in the queue


class Resolution:
    """One group's question and answer. `agent/eb/planning.py` says what the answer holds."""

    def __init__(self, group: Group, stage: Stage, thaw: Thaw) -> None:
        self.group = group
        self.answer: dict[str, Any] = {}
        self.question: dict[str, Any] = {}
        self._stage = stage
        self._thaw = thaw
        self._asked: dict[str, list[str]] = {}

    def prepare(
        self,
        request: Request,
        target_words: list[str],
        folders: Sequence[str],
        earlier: Earlier | None,
        *,
        local: bool,
    ) -> None:
        stage, thaw = self._stage, self._thaw
        self._asked = {
            recipe: thaw.recipes(recipe) or [stage.recipe(recipe)] for recipe in self.group.recipes
        }
        if not self.group.recipes:
            self._asked = {"": thaw.recipes("")}
        beside_configuration = os.path.dirname(os.path.join(request.cwd, request.config or ""))
        # As in eb, an easystack's options win over the command line's.
        parts = [
            (beside_configuration, target_words),
            (request.cwd, [*options.joined(request.options), *self.group.words]),
        ]
        self.question = {
            "words": [
                [base if local else "~", thaw.words(stage.words(words, base))] for base, words in parts
            ],
            "cwd": request.cwd if local else "~",
            "defaults": request.environment if local else {},
            "shell": earlier.plan.details["groups"][0]["shell"] if earlier and local else {},
            "recipes": [path for paths in self._asked.values() for path in paths],
            "first": thaw.first(),
            "fallback": [*map(stage.there, folders), *thaw.last()],
            "spare": thaw.spare(),
            "spare_site_files": thaw.site_files(),
            "rebuild": request.rebuild,
            "running": sorted(earlier.running) if earlier else [],
            "succeeded": sorted(earlier.succeeded) if earlier else [],
        }

    def ask(self, host: Host, launcher: Sequence[str], extra: Mapping[str, Any]) -> None:
        try:
            self.answer = host.call(
                "eb.site.ask",
                deadline=PLANNING_SECONDS,
                program="resolver",
                question={**self.question, **extra, "host": host.name},
                launcher=list(launcher),
            )
        except InputError as error:
            raise InputError(self._stage.plain(error.message), error.fix) from None

    def wanted_from_here(self) -> Iterator[Path]:
        """Where eb would look, beside a recipe of this machine, for the files that the host lacks."""
        for node in self.answer.get("builds", ()):
            if recipe := self._stage.here(node["origin"]):
                folder, name = Path(recipe).parent, node["name"]
                for place in (folder, folder / name, folder / name[0].lower() / name):
                    for lacking in node.get("lacking", ()):
                        yield from (
                            Path(os.path.normpath(place / part / lacking)) for part in ("", "extensions")
                        )

    def shown(self, path: str) -> str:
        origin = self._thaw.origin(path)
        if origin and origin.path:
            return origin.path
        return (
            os.path.basename(path)
            if origin or path.startswith(self.answer["scratch"])
            else self._stage.plain(path)
        )

    def plain(self, text: str) -> str:
        return self._stage.plain(text)

    def lasting(self, folder: str) -> bool:
        """Whether a folder of the robot path is the site's own, rather than one made for this question."""
        return (
            folder not in (*self.question["first"], *self.question["fallback"])
            and self.plain(folder) == folder
        )

    def _source(self, path: str) -> Origin:
        here = self._stage.here(path)
        return Origin(here or path, local=here is not None)

    def frozen(self) -> tuple[dict[str, File], Manifest]:
        layout, described = self.answer["layout"], self.answer["files"]
        files = {
            name: File(described[path]["hash"], described[path].get("data"), self._source(path))
            for name, path in layout.items()
        }
        files["robot/.keep"] = File("", "", Origin("", False))  # eb reads the first folder that exists whole
        origins = {
            name: Origin("", False)
            if described[path]["temporary"]
            else self._thaw.origin(path) or self._source(path)
            for name, path in layout.items()
            if not described[path]["tweaked"]  # those are made again
        }
        given = self.answer["given"]
        asked = {
            recipe: [name for path in paths or [""] for name in given.get(path, ())]
            for recipe, paths in self._asked.items()
        }
        return files, Manifest(origins, asked, self.answer["site_files"])
