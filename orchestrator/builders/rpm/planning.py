"""From recipes and the repository to the builds of one target."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.model.errors import InputError, nearest
from orchestrator.model.plan import Build, Request, TargetPlan
from orchestrator.model.protocols import Earlier
from orchestrator.model.settings import RpmSettings
from orchestrator.model.units import some

from . import inputs, specs
from .order import BOOTSTRAP, Order, Source, arrange
from .repository import Published
from .specs import Spec, Variant
from .unpacking import without_password

LOG_NAME = "builder-live.log"


class Candidate(Struct, frozen=True):
    """A build, before it is known whether it is needed and what it waits for."""

    build: Build
    variant: Variant
    spec: Spec


class Planner:
    def __init__(
        self,
        target: str,
        settings: RpmSettings,
        cache: Path,
        earlier: Earlier | None,
        read: Callable[[Sequence[Variant]], tuple[list[Spec], str]],
    ) -> None:
        self._target = target
        self._settings = settings
        self._cache = cache
        self._earlier = earlier
        self._before = {build.name: build for build in earlier.plan.builds} if earlier else {}
        self._read = read
        self._notes: list[str] = []
        self._arch = ""
        self.unmet: dict[str, list[str]] = {}  # for each build, what other repositories must provide
        self.unmet_base: list[str] = []

    def plan(
        self, request: Request, variants: list[Variant], published: Mapping[str, Published]
    ) -> TargetPlan:
        candidates = self._candidates(variants)
        forced = self._forced(request, candidates)
        firsts = self._first_passes(candidates)

        def current(candidate: Candidate) -> bool:
            record = published.get(candidate.build.name)
            return record is not None and record.digest == candidate.build.digest

        running = self._earlier.running if self._earlier else frozenset()
        kept = forced | running
        wanted = {name for name, each in candidates.items() if name in kept or not current(each)}
        sources = [
            Source(name, record.binaries)
            for name, record in published.items()
            if name not in wanted and not record.bootstrap
        ]
        sources += [
            _source(candidates[name], published.get(name), firsts.get(name)) for name in sorted(wanted)
        ]
        order = arrange(sources, self._settings.base_packages)
        passes = {name: each for name, each in firsts.items() if each.build.name in order.needs}
        todo = {
            each.build.name: each
            for each in passes.values()
            if each.build.name in running or not current(each)
        }
        todo |= {name: each for name, each in candidates.items() if name in wanted}
        self._explain_cycle(order)
        self.unmet = {name: order.needs[name].unmet for name in todo}
        self.unmet_base = order.resolver.unmet_base()
        builds = []
        for name, candidate in todo.items():
            reached = sorted(order.needs[name].certain)
            needs = tuple(other for other in reached if other in todo)
            uses = tuple(other for other in reached if other not in todo)
            builds.append(
                replace(candidate.build, needs=needs, uses=uses, rebuild=name in published and name in wanted)
            )
        outdated = (name for name in wanted if not current(candidates[name]))
        used = {name for build in builds for name in build.uses}
        return TargetPlan(
            target=self._target,
            builds=tuple(builds),
            log_name=LOG_NAME,
            installed=tuple(sorted((candidates.keys() | used) - todo.keys())),
            affected=_affected(order, candidates, wanted),
            notes=tuple(self._notes),
            isolated=True,
            details={
                "arch": self._arch,
                "platform": self._platform,
                "origins": list(request.recipes),
                "outdated": {name: published[name].folder if name in published else "" for name in outdated},
                "first_passes": {name: each.build.digest for name, each in passes.items()},
            },
        )

    @property
    def _platform(self) -> str:
        return self._settings.chroot or self._arch

    def _candidates(self, variants: list[Variant]) -> dict[str, Candidate]:
        read, self._arch = self._read(variants)
        namesakes = defaultdict(list)
        for variant, spec in zip(variants, read, strict=True):
            if spec.wrong_arch:
                self._notes.append(f"{spec.name} is left out: its spec excludes {self._platform}.")
            else:
                namesakes[spec.name].append(self._candidate(spec.name, variant, spec))
        return {name: self._only(found) for name, found in namesakes.items()}

    def _only(self, namesakes: list[Candidate]) -> Candidate:
        """A spec outranks a source RPM that happens to lie in the same folder."""
        meant = [each for each in namesakes if not each.variant.recipe.leftover] or namesakes
        name = meant[0].build.name
        if len({each.build.digest for each in meant}) > 1:
            labels = some([each.build.recipe for each in meant])
            raise InputError(f"{name} has more than one recipe: {labels}", "Give only one of them.")
        if len(meant) < len(namesakes):
            self._notes.append(f"{name} is built from {meant[0].build.recipe}, not from the source RPM.")
        return meant[0]

    def _candidate(self, name: str, variant: Variant, spec: Spec) -> Candidate:
        before = self._before.get(name)
        frozen = self._earlier.inputs / before.digest if self._earlier and before else None
        try:
            found = inputs.gather(variant, spec, self._cache, frozen)
        except OSError as error:
            message = f"Cannot read {error.filename}, a source of {name}: {error.strerror}"
            raise InputError(message, "Make it readable.") from None
        recipe = [found.hashes, variant.switches, self._settings.macros, self._platform]
        build = Build(
            name=name,
            target=self._target,
            recipe=variant.recipe.label,
            requested=name == spec.name,
            software=spec.name,
            digest=hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest(),
            inputs=found.hashes,
            downloads=tuple(map(without_password, found.urls.values())),
            details={
                "origin": variant.recipe.origin,
                "spec": variant.recipe.spec.name,
                "switches": [word for sense, switch in variant.switches for word in (f"--{sense}", switch)],
                "packages": [package.name for package in spec.packages],
                "generates": b"%generate_buildrequires" in variant.text,
                "paths": found.paths,
                "urls": found.urls,
                "checksums": found.checksums,
                "missing": found.missing,
            },
        )
        return Candidate(build, variant, spec)

    def _forced(self, request: Request, candidates: Mapping[str, Candidate]) -> frozenset[str]:
        if self._earlier:
            return frozenset(request.rebuild) - self._earlier.succeeded
        for name in request.rebuild:
            if name not in candidates:
                fix = nearest(name, candidates) or "Give the name of a source package among the recipes."
                raise InputError(f"--rebuild {name}: no recipe has that name", fix)
        return frozenset(request.rebuild)

    def _first_passes(self, candidates: Mapping[str, Candidate]) -> dict[str, Candidate]:
        variants = {}
        for name in sorted(self._settings.bootstrap.keys() & candidates.keys()):
            switch = specs.parse_switch(self._settings.bootstrap[name])
            if not specs.knows(candidates[name].variant.text, switch[1]):
                message = f"{name} has no switch {switch[1]} for its bootstrap pass"
                raise InputError(
                    message, f"Add a %bcond to {candidates[name].build.recipe}, or correct `bootstrap`."
                )
            variants[name] = candidates[name].variant.switched(switch)
        read = self._read(list(variants.values()))[0] if variants else []
        return {
            name: self._candidate(name + BOOTSTRAP, variant, spec)
            for (name, variant), spec in zip(variants.items(), read, strict=True)
        }

    def _explain_cycle(self, order: Order) -> None:
        stubborn = [name for name in order.cyclic if name.endswith(BOOTSTRAP)]
        if stubborn:
            self._notes.append(
                f"The switch of {some(stubborn)} must turn off the BuildRequires on the cycle."
            )
        elif order.cyclic:
            self._notes.append(
                "To break a cycle, put one package's BuildRequires under `%if %{without bootstrap}`, "
                f"and declare its first pass in [targets.{self._target}.rpm]: "
                f'bootstrap = {{ "{order.cyclic[0]}" = "bootstrap" }}'
            )


def _affected(
    order: Order, candidates: Mapping[str, Candidate], wanted: set[str]
) -> dict[str, tuple[str, ...]]:
    """For each build, the unchanged packages that were built against its last version."""
    users = defaultdict(list)
    for name in sorted(candidates.keys() - wanted) if wanted else ():
        for used in order.resolver.sources_for(candidates[name].spec.build_requires) & wanted:
            users[used].append(name)
    return {name: tuple(found) for name, found in users.items()}


def _source(candidate: Candidate, previous: Published | None, first: Candidate | None) -> Source:
    return Source(
        candidate.build.name,
        candidate.spec.packages,
        candidate.spec.build_requires,
        previous.binaries if previous else (),
        first.spec.build_requires if first else None,
    )
