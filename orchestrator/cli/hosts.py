"""`hosts` and `init`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence

from orchestrator import config
from orchestrator.journal.store import Store
from orchestrator.model.plan import Problem
from orchestrator.model.units import size_text
from orchestrator.model.views import HostView
from orchestrator.workflow.surveying import survey

from . import terminal
from .terminal import Page


def hosts(given: Namespace) -> int:
    views = survey(config.load(given.config), Store())
    if given.json:
        terminal.print_json({"hosts": views})
    else:
        _show(Page(), views)
    if any(view.reachable is False for view in views):
        return 3
    return int(any(problem.blocking for view in views for problem in view.problems))


def init(given: Namespace) -> int:
    from orchestrator.workflow.starter import write_starter

    path, views = write_starter(given.hosts, given.setup, given.config, Store())
    page = Page()
    _show(page, views)
    page.line(f"\nWrote {path}", "bold")
    if any(problem.blocking for view in views for problem in view.problems):
        page.prose("Mend the problems above, in that file or on the hosts.", "  ")
    page.line("  Check the hosts: orchestrator hosts")
    page.line("  Try a stack:     orchestrator submit RECIPE --dry-run")
    return 0


def _show(page: Page, views: Sequence[HostView]) -> None:
    heading = ("HOST", "REACHABLE", "OS", "CPU", "CORES", "MEMORY", "FREE DISK", "GPUS", "TOOLS")
    page.table([heading, *map(_row, views)], heading=True)
    troubled: dict[Problem, list[str]] = {}
    for view in views:
        for problem in view.problems:
            troubled.setdefault(problem, []).append(view.name)
    for problem, names in troubled.items():
        page.line()
        page.prose(f"{', '.join(names)}: {problem.message}", style="red" if problem.blocking else "yellow")
        page.prose(problem.fix, "  ", label="Fix: ")


def _row(view: HostView) -> tuple[str, ...]:
    if not view.reachable:
        return (view.name, "on demand" if view.reachable is None else "no", *[""] * 7)
    kinds = Counter(f"{gpu.model} ({gpu.capability or '?'}, driver {gpu.driver})" for gpu in view.gpus)
    return (
        view.name,
        "yes",
        view.os,
        view.cpu,
        str(view.cores),
        size_text(view.memory),
        size_text(view.free_disk),
        ", ".join(f"{count} x {kind}" for kind, count in kinds.items()) or "none",
        ", ".join(f"{tool} {version}" for tool, version in view.tools.items()),
    )
