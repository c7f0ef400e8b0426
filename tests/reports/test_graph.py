import itertools
import json
import re
import subprocess
from xml.etree import ElementTree

import networkx
import pytest

from orchestrator.model.errors import InputError
from orchestrator.reports.figure import Node, figure
from orchestrator.reports.graph import write_graph
from orchestrator.reports.layout import BOX_HEIGHT
from tests.reports.views import plan, planned, random_needs
from tests.support.lab import program

SVG = "{http://www.w3.org/2000/svg}"
SMALL = plan(
    planned("base/1", uses=["CUDA/11.7.0"], critical=True),
    planned("side/1", rebuild=True),
    planned("middle/1", ["base/1"], critical=True),
    planned("top/1", ["base/1", "middle/1", "side/1"], uses=["CUDA/11.7.0"], critical=True, requested=True),
)


def boxes(path):
    groups = ElementTree.parse(path).iter(f"{SVG}g")
    return {
        title.text.rpartition(" (")[0]: set(group.get("class").split()) - {"box"}
        for group in groups
        if (title := group.find(f"{SVG}title")) is not None
    }


def through_graphviz(path):
    """The nodes by name, and each edge's attributes, as Graphviz itself reads them."""
    done = subprocess.run([program("dot"), "-Tjson0", path], capture_output=True, check=True)
    assert not done.stderr
    graph = json.loads(done.stdout)
    names = {each["_gvid"]: each["name"] for each in graph["objects"]}
    nodes = {each["name"]: each for each in graph["objects"] if "pos" in each}
    return nodes, {(names[edge["tail"]], names[edge["head"]]): edge for edge in graph.get("edges", [])}


def test_svg_tells_the_kinds_apart_without_graphviz(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    write_graph(SMALL, tmp_path / "plan.SVG")
    assert boxes(tmp_path / "plan.SVG") == {
        "CUDA/11.7.0": {"installed"},
        "base/1": {"missing", "critical"},
        "side/1": {"rebuild"},
        "middle/1": {"missing", "critical"},
        "top/1": {"missing", "requested", "critical"},
    }
    edges = [edge.get("class") for edge in ElementTree.parse(tmp_path / "plan.SVG").iter(f"{SVG}path")]
    assert edges == [None, None, "critical", "critical"]


def test_dot_has_no_redundant_edges(tmp_path):
    write_graph(SMALL, tmp_path / "plan.dot")
    nodes, edges = through_graphviz(tmp_path / "plan.dot")
    assert {edge: "penwidth" in attributes for edge, attributes in edges.items()} == {
        ("CUDA/11.7.0", "base/1"): False,
        ("base/1", "middle/1"): True,
        ("middle/1", "top/1"): True,
        ("side/1", "top/1"): False,
    }
    assert [name for name, node in nodes.items() if "dashed" in node["style"]] == ["CUDA/11.7.0"]


def test_names_stay_text_and_targets_stay_apart(tmp_path):
    name = 'é"; x -> y [<script>&\\'
    both = plan(*(planned(name, target=target) for target in ("a", '<b>"')))
    write_graph(both, tmp_path / "plan.svg")
    write_graph(both, tmp_path / "plan.dot")
    assert list(boxes(tmp_path / "plan.svg")) == [name]
    nodes, edges = through_graphviz(tmp_path / "plan.dot")
    assert len(nodes) == 2 and not edges


@pytest.mark.parametrize("installed", [[], ["zlib/1.3"]])
def test_nothing_to_build(tmp_path, installed):
    write_graph(plan(installed=installed), tmp_path / "plan.svg")
    assert boxes(tmp_path / "plan.svg") == {name: {"installed"} for name in installed}


@pytest.mark.parametrize(("name", "fix"), [("plan.png", ".svg"), ("plan", ".dot"), ("no/plan.svg", "folder")])
def test_a_bad_path_names_the_fix(tmp_path, name, fix):
    with pytest.raises(InputError) as raised:
        write_graph(SMALL, tmp_path / name)
    assert name in raised.value.message and fix in raised.value.fix
    assert not list(tmp_path.iterdir())


def test_the_toolchain_shows_only_where_it_tells_boxes_apart():
    names = ["zlib/1.3", "zlib/1.3-GCCcore-13.2.0", "PyTorch/1.13.1-foss-2022a-CUDA-11.7.0", "foo-devel"]
    drawn = figure("", [Node(name, (), "missing", False) for name in names])
    assert [box.subtitle for box in drawn.boxes] == ["1.3", "1.3-GCCcore-13.2.0", "1.13.1", ""]


@pytest.mark.parametrize(("count", "seed"), [(1, 0), (2, 0), (30, 1), (127, 2), (127, 3), (450, 4)])
def test_layout_of_random_graphs(count, seed):
    needs = random_needs(count, seed)
    drawn = figure("", [Node(name, each, "missing", False) for name, each in needs.items()])
    names = list(needs)
    whole = networkx.DiGraph((need, name) for name in needs for need in needs[name])
    assert {(names[a], names[b]) for a, b in drawn.edges} == set(networkx.transitive_reduction(whole).edges)

    layout = drawn.layout()
    assert count > 127 or layout.width < 1800
    spans = sorted((y, x, x + box.width) for (x, y), box in zip(layout.corners, drawn.boxes, strict=True))
    assert all(left >= 0 and right <= layout.width + 1 for _, left, right in spans)
    assert all(a[0] + BOX_HEIGHT < b[0] or a[2] < b[1] for a, b in itertools.pairwise(spans))
    for (source, end), path in layout.paths.items():
        assert layout.corners[source][1] < layout.corners[end][1]
        for x, y in re.findall(r"(\d+) (\d+)V", path):  # where a line passes through a row
            assert not any(top == int(y) and left <= int(x) <= right for top, left, right in spans)
