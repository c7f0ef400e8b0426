"""One target's graph as it is drawn: without redundant edges, and with short labels."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from orchestrator.reports.layout import Edge, Layout, lay_out

# What follows the version in a module's name: `-GCCcore-12.3.0`, `-foss-2023a-CUDA-12.1.1`.
_TOOLCHAIN = re.compile(r"-[A-Za-z][A-Za-z-]*-\d.*")


class Node(NamedTuple):
    name: str
    needs: Sequence[str]
    kind: str  # its state, as CSS classes
    critical: bool


class Box(NamedTuple):
    node: Node
    title: str
    subtitle: str
    width: int


class Figure(NamedTuple):
    target: str
    boxes: list[Box]
    edges: dict[Edge, bool]  # whether each is on the critical path

    def layout(self) -> Layout:
        return lay_out([box.width for box in self.boxes], list(self.edges))


def figure(target: str, nodes: Sequence[Node]) -> Figure:
    """Each node comes after those that it needs."""
    numbers = {node.name: number for number, node in enumerate(nodes)}
    needs = [
        [numbers[need] for need in node.needs if numbers.get(need, number) < number]
        for number, node in enumerate(nodes)
    ]
    critical = pairwise(number for number, node in enumerate(nodes) if node.critical)
    edges = dict.fromkeys(_essential_edges(needs), False)
    edges |= {(source, end): True for source, end in critical if source in needs[end]}
    boxes = [
        Box(node, title, subtitle, round(20 + max(_text_width(title, 13), _text_width(subtitle, 10), 32)))
        for node, (title, subtitle) in zip(nodes, _labels([node.name for node in nodes]), strict=True)
    ]
    return Figure(target, boxes, edges)


def _essential_edges(needs: list[list[int]]) -> list[Edge]:
    """The transitive reduction. Ancestors are bits of an integer, which keeps 20,000 builds quick."""
    ancestors: list[int] = []
    edges = []
    for end, sources in enumerate(needs):
        reached = 0
        for source in sorted(sources, reverse=True):
            if not reached >> source & 1:
                edges.append((source, end))
                reached |= ancestors[source] | 1 << source
        ancestors.append(reached)
    return edges


def _labels(names: list[str]) -> list[tuple[str, str]]:
    """The software, and its version. The toolchain shows only where it tells two boxes apart."""
    full = [
        (title, rest) if title else (rest, "") for title, _, rest in (name.rpartition("/") for name in names)
    ]
    short = [(title, _TOOLCHAIN.sub("", version)) for title, version in full]
    uses = Counter(short)
    return [brief if uses[brief] == 1 else whole for brief, whole in zip(short, full, strict=True)]


def _text_width(text: str, size: int) -> float:
    """An estimate on the wide side, since the reader's browser picks the font."""
    ems = (
        0.34 if c in "ijlt.-/ fr" else 0.92 if c in "mwMW" else 0.72 if c.isupper() else 0.61 for c in text
    )
    return size * sum(ems)
