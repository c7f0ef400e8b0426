"""Plain functions of a dependency graph, given as each name's needs. Needs outside it are ignored."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import networkx

Needs = Mapping[str, Sequence[str]]


class CycleError(Exception):
    def __init__(self, cycle: list[str]) -> None:
        super().__init__(" -> ".join([*cycle, cycle[0]]))


def _graph(needs: Needs) -> "networkx.DiGraph[str]":
    """Edges run from a need to what needs it."""
    graph: networkx.DiGraph[str] = networkx.DiGraph()
    graph.add_nodes_from(needs)
    graph.add_edges_from((need, name) for name, its in needs.items() for need in its if need in needs)
    return graph


def order(needs: Needs) -> list[str]:
    """Each name after its needs, and the same order for the same graph."""
    graph = _graph(needs)
    try:
        return [name for layer in networkx.topological_generations(graph) for name in sorted(layer)]
    except networkx.NetworkXUnfeasible:
        raise CycleError([name for name, *_ in networkx.find_cycle(graph.reverse())]) from None


def chains_from(ordered: Needs, weight: Mapping[str, float]) -> dict[str, float]:
    """The heaviest chain that starts with each name. `ordered` is in build order."""
    lengths = dict.fromkeys(ordered, 0.0)
    for name in reversed(lengths):
        length = lengths[name] = lengths[name] + weight[name]
        for need in ordered[name]:
            if lengths.get(need, length) < length:
                lengths[need] = length
    return lengths


def chains_to(ordered: Needs, weight: Mapping[str, float]) -> dict[str, float]:
    """The heaviest chain that ends with each name. `ordered` is in build order."""
    lengths: dict[str, float] = {}
    for name, its in ordered.items():
        lengths[name] = weight[name] + max([lengths.get(need, 0) for need in its], default=0)
    return lengths


def critical_path(needs: Needs, weight: Callable[[str], float]) -> list[str]:
    """The heaviest chain, first build first."""
    ordered = {name: needs[name] for name in order(needs)}
    lengths = chains_to(ordered, {name: weight(name) for name in ordered})
    path: list[str] = []
    choices = list(reversed(ordered))
    while choices:
        path.append(max(choices, key=lengths.__getitem__))
        choices = [need for need in needs[path[-1]] if need in needs]
    return path[::-1]


def why(needs: Needs, requested: Iterable[str], name: str) -> list[str]:
    """The shortest chain from something requested down to `name`."""
    paths: dict[str, list[str]] = networkx.single_source_shortest_path(_graph(needs), name)
    return min((paths[root] for root in requested if root in paths), key=len, default=[name])[::-1]
