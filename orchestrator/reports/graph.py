"""A plan as a picture: DOT for Graphviz, or an SVG that needs nothing else."""

from collections import defaultdict
from pathlib import Path

from orchestrator.model.errors import InputError
from orchestrator.model.units import counted
from orchestrator.model.views import PlannedBuild, PlanView
from orchestrator.reports.figure import Figure, Node, figure

_DOT_STYLES = {
    "missing": 'fillcolor="#dfeafe", color="#7ba3ec"',
    "rebuild": 'fillcolor="#ece2fc", color="#a583e3"',
    "installed": 'fillcolor="#ffffff", color="#98a1b0", fontcolor="#5b6575", style="rounded,filled,dashed"',
}
_DOT_CRITICAL = 'color="#d9730d", penwidth=2.5'


def write_graph(plan: PlanView, path: Path) -> None:
    writer = {".dot": _dot, ".gv": _dot, ".svg": _svg}.get(path.suffix.lower())
    if not writer:
        raise InputError(
            f"Cannot tell a graph format from the name {path}",
            "End the name in .svg, or in .dot for Graphviz.",
        )
    text = writer(_figures(plan))
    try:
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}", "Name a file in a folder that exists and is writable."
        ) from error


def _figures(plan: PlanView) -> list[Figure]:
    by_target: dict[str, list[PlannedBuild]] = defaultdict(list)
    for build in plan.builds:
        by_target[build.target].append(build)
    if not by_target:
        return [figure("", [Node(name, (), "installed", False) for name in plan.installed])]
    return [figure(target, _nodes(builds)) for target, builds in by_target.items()]


def _nodes(builds: list[PlannedBuild]) -> list[Node]:
    installed = {name for build in builds for name in build.uses} - {build.name for build in builds}
    return [Node(name, (), "installed", False) for name in sorted(installed)] + [
        Node(
            build.name,
            (*build.needs, *build.uses),
            ("rebuild" if build.rebuild else "missing") + (" requested" if build.requested else ""),
            build.critical,
        )
        for build in builds
    ]


def _caption(drawn: Figure) -> str:
    installed = sum(box.node.kind == "installed" for box in drawn.boxes)
    counts = f"{counted(len(drawn.boxes) - installed, 'build')} to do, {installed:,} installed"
    return f"{drawn.target}: {counts}" if drawn.target else counts


def _svg(figures: list[Figure]) -> str:
    from orchestrator.reports.templating import fill

    kinds = {kind for drawn in figures for box in drawn.boxes for kind in box.node.kind.split()}
    return fill(
        "plan.svg", parts=[(_caption(drawn), drawn, drawn.layout()) for drawn in figures], kinds=kinds
    )


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _dot(figures: list[Figure]) -> str:
    lines = [
        "digraph plan {",
        '  graph [nodesep=0.15, ranksep=0.35, labelloc=t, fontname="Helvetica"];',
        '  node [shape=box, style="rounded,filled", fontname="Helvetica", fontsize=11];',
        '  edge [color="#98a1b0", arrowsize=0.6];',
    ]
    for number, drawn in enumerate(figures):
        prefix = f"{drawn.target}:" if len(figures) > 1 else ""
        names = [_quoted(prefix + box.node.name) for box in drawn.boxes]
        lines += f"  subgraph cluster_{number} {{", f"    label={_quoted(_caption(drawn))}; peripheries=0;"
        for name, box in zip(names, drawn.boxes, strict=True):
            label = _quoted("\n".join(filter(None, (box.title, box.subtitle))))
            kind, *requested = box.node.kind.split()
            styles = [f"label={label}", f"class={_quoted(box.node.kind)}", _DOT_STYLES[kind]]
            styles += ["peripheries=2"] * len(requested) + [_DOT_CRITICAL] * box.node.critical
            lines.append(f"    {name} [{', '.join(styles)}];")
        for (source, end), critical in drawn.edges.items():
            lines.append(f"    {names[source]} -> {names[end]}{f' [{_DOT_CRITICAL}]' if critical else ''};")
        lines.append("  }")
    return "\n".join([*lines, "}", ""])
