"""Who must be built before whom, from what the source packages require and provide."""

import graphlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from .requirements import Provided, Range, Requirement, can_be_met, parse

BOOTSTRAP = "~bootstrap"
_PKG_CONFIG = re.compile(r"/pkgconfig/([^/]+)\.pc$")
_CMAKE = re.compile(r"/cmake/([^/]+)/?$")


class Package(Struct, frozen=True):
    """A binary package, as its spec declares it or as it was built."""

    name: str
    provides: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    files: tuple[str, ...] = ()


class Source(Struct, frozen=True):
    name: str
    packages: tuple[Package, ...]
    build_requires: tuple[str, ...] | None = None  # None for one that is published and stays
    previous: tuple[Package, ...] = ()  # from its last published build
    first_pass: tuple[str, ...] | None = None  # the build requirements of a declared bootstrap pass


class Needs(Struct):
    """What one build's requirements reach."""

    certain: set[str]  # source packages
    possible: set[str]  # one alternative of several, so not worth a cycle
    unmet: list[str]  # requirements that some other repository has to meet

    @property
    def sources(self) -> set[str]:
        return self.certain | self.possible


class _Provider(NamedTuple):
    source: str
    package: str


def _foreseen(source: Source) -> Iterator[tuple[str, str]]:
    """Packages, and the provides that rpm's generators will give them when they are built.

    A build that only waited for these once they were missed could take an older one from the distribution.
    """
    for package in source.packages:
        if package.name.startswith("python3-"):
            project = re.sub(r"[-_.]+", "-", package.name.removeprefix("python3-")).lower()
            yield package.name, f"python3dist({project})"
        for path in package.files:
            for kind, pattern in (("pkgconfig", _PKG_CONFIG), ("cmake", _CMAKE)):
                if found := pattern.search(path):
                    yield package.name, f"{kind}({found[1]})"
    names = {package.name for package in source.packages}
    for package in source.previous:
        for provide in (*package.provides, *package.files) if package.name in names else ():
            if generated(name := provide.partition(" ")[0]):
                yield package.name, name


def generated(name: str) -> bool:
    """Whether it is the kind of name that a package gets from its files rather than from its spec."""
    return bool(re.search(r"^/|\.so\b|\((?![a-z0-9]+-(?:32|64)\))", name))


class Resolver:
    def __init__(self, sources: Iterable[Source], base_packages: Sequence[str]) -> None:
        self._sources = {source.name: source for source in sources}
        self._base = base_packages
        self._provided: Provided[_Provider] = Provided()
        self._requires: dict[_Provider, tuple[str, ...]] = {}
        self._reach = cache(lambda text: self._resolve(parse(text)))
        self._met = cache(
            lambda text: can_be_met(parse(text), lambda each: bool(self._provided.providers(each)))
        )
        self._settled = cache(self._needed_by_its_build)
        for source in self._sources.values():
            self._index(source)

    def _index(self, source: Source) -> None:
        declared = set()
        for package in source.packages:
            provider = _Provider(source.name, package.name)
            self._requires[provider] = package.requires
            for provide in (*package.provides, *package.files):
                self._provided.add(provide, provider)
                declared.add(provide.partition(" ")[0])
        for name, provide in _foreseen(source) if source.build_requires is not None else ():
            if provide not in declared:
                self._provided.add(provide, _Provider(source.name, name))

    def _resolve(self, requirement: Requirement) -> dict[_Provider, bool]:
        """The packages that it may bring in, and whether it surely does."""
        if isinstance(requirement, Range):
            found = self._provided.providers(requirement)
            return _one_of([each for each in found if each.package == requirement.name] or found)
        if requirement.operator in ("with", "without"):
            first, *others = (set(self._resolve(operand)) for operand in requirement.operands)
            both = (
                first.intersection(*others) if requirement.operator == "with" else first.difference(*others)
            )
            return _one_of(sorted(both))
        reached: dict[_Provider, bool] = {}
        for operand in requirement.wanted:
            for provider, sure in self._resolve(operand).items():
                reached[provider] = reached.get(provider, False) or (sure and requirement.operator == "and")
        return reached

    def _needed_by_its_build(self, name: str) -> set[_Provider]:
        """Whoever waits for this source need not wait for these too, which keeps long chains linear."""
        source = self._sources[name]
        if source.first_pass is not None:
            return set()
        reached = (item for text in source.build_requires or () for item in self._reach(text).items())
        return {provider for provider, sure in reached if sure and provider.source != name}

    def sources_for(self, requirements: Iterable[str]) -> set[str]:
        return {provider.source for text in requirements for provider in self._reach(text)}

    def unmet_base(self) -> list[str]:
        return [text for text in self._base if not self._reach(text)]

    def needs(self, source: Source, build_requires: Sequence[str], *, own_exists: bool) -> Needs:
        """Follow the requirements, and those of the packages that meet them."""

        def exists(wanted: Range) -> bool:
            return any(own_exists or each.source != source.name for each in self._provided.providers(wanted))

        needs = Needs(set(), set(), [])
        seen: dict[_Provider, bool] = {}
        nothing: set[_Provider] = set()
        todo = [(text, False, nothing) for text in self._base]
        todo += [(text, True, nothing) for text in reversed(build_requires)]
        while todo:
            text, required, settled = todo.pop()
            reached = self._reach(text)
            own = any(provider.source == source.name for provider in reached)
            if required and not (can_be_met(parse(text), exists) if own else self._met(text)):
                needs.unmet.append(text)
            for provider, sure in reached.items():
                certain = required and sure
                if provider in settled or seen.get(provider) in (True, certain):
                    continue
                seen[provider] = certain
                (needs.certain if certain else needs.possible).add(provider.source)
                if provider.source != source.name:
                    known = self._settled(provider.source)
                    todo += [(each, certain, known) for each in self._requires[provider]]
        return needs


def _one_of(providers: Sequence[_Provider]) -> dict[_Provider, bool]:
    return dict.fromkeys(providers, len({provider.source for provider in providers}) == 1)


def _cycles(graph: Mapping[str, set[str]]) -> dict[str, frozenset[str]]:
    """For each name on a cycle, all that it shares one with."""
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError:
        import networkx

        components: Iterable[set[str]] = networkx.strongly_connected_components(networkx.DiGraph(graph))
        groups = [frozenset(component) for component in components]
        return {name: group for group in groups for name in group if len(group) > 1 or name in graph[name]}
    return {}


class Order(NamedTuple):
    needs: dict[str, Needs]  # for each build and bootstrap pass; `certain` has all that it waits for or uses
    cyclic: list[str]
    resolver: Resolver


def arrange(sources: Sequence[Source], base_packages: Sequence[str]) -> Order:
    resolver = Resolver(sources, base_packages)
    wanted = {source.name: source for source in sources if source.build_requires is not None}
    needs = {}
    for name, source in wanted.items():
        bootstraps = source.first_pass is not None
        found = resolver.needs(
            source, source.build_requires or (), own_exists=bootstraps or bool(source.previous)
        )
        # Without a bootstrap pass, a package that needs itself gets its last build, or the distribution's.
        found.possible.discard(name)
        if not bootstraps:
            found.certain.discard(name)
        needs[name] = found

    def cycles() -> dict[str, frozenset[str]]:
        return _cycles({name: found.certain & needs.keys() for name, found in needs.items()})

    _add_first_passes(needs, cycles(), wanted, resolver)
    loose = _cycles({name: found.sources & needs.keys() for name, found in needs.items()})
    for name, found in needs.items():
        found.certain |= found.possible - loose.get(name, frozenset())
    return Order(needs, sorted(cycles()) if loose else [], resolver)


def _add_first_passes(
    needs: dict[str, Needs],
    cycles: Mapping[str, frozenset[str]],
    sources: Mapping[str, Source],
    resolver: Resolver,
) -> None:
    """Within a cycle a first pass stands in for its package. Everyone else waits for the real one."""
    passes = {name for name in cycles if sources[name].first_pass is not None}
    for name in passes:
        source = sources[name]
        first = resolver.needs(source, source.first_pass or (), own_exists=bool(source.previous))
        first.certain.discard(name)
        first.possible.discard(name)
        needs[name + BOOTSTRAP] = first
    for name, found in needs.items() if passes else ():
        own = cycles.get(name.removesuffix(BOOTSTRAP), frozenset())
        for group in {cycles[other] for other in found.certain if other in cycles} - {own}:
            found.certain |= group & passes
        early = found.certain & own & passes
        found.certain = found.certain - early | {other + BOOTSTRAP for other in early}
        found.possible -= early
