"""`plan`, and how a plan, its problems and its commands are shown."""

import shlex
from argparse import Namespace
from pathlib import Path

from orchestrator.journal.store import Store
from orchestrator.model.plan import Request
from orchestrator.model.units import counted, duration_text, size_text, some
from orchestrator.model.views import PlanView
from orchestrator.workflow import planning, requests

from . import terminal
from .problems import show_problems
from .terminal import Page


def request_of(given: Namespace) -> Request:
    return requests.request(
        given.recipes,
        targets=given.target,
        options=given.options,
        rebuild=given.rebuild,
        rpm_with=given.rpm_with,
        rpm_without=given.rpm_without,
        config=given.config,
        jobs=getattr(given, "jobs", None),
        baseline=getattr(given, "baseline", None),
        skip_blocked=getattr(given, "skip_blocked", False),
    )


def plan(given: Namespace) -> int:
    view = planning.plan(request_of(given), Store(), terminal.notice, check=False, why=given.why)
    if given.graph:
        from orchestrator.reports.graph import write_graph

        write_graph(view, Path(given.graph).expanduser())
    if given.json:
        terminal.print_json(view)
    elif view.why:
        _show_why(Page(), view.why, view)
    else:
        _show_plan(Page(), view)
    if given.graph and not given.json:
        Page().line(f"Wrote the graph to {given.graph}")
    return 0


def dry_run(given: Namespace) -> int:
    request = request_of(given)
    terminal.announce("Planning and checking...")
    view = planning.plan(request, Store(), terminal.notice, check=True)
    problems = view.problems or ()
    if given.json:
        terminal.print_json(view)
    else:
        page = Page()
        show_problems(page, problems)
        _show_commands(page, view)
        _show_remarks(page, view)
        # Hundreds of commands push the report off the screen.
        blockers = [f"{each.build or each.target} ({each.category})" for each in problems if each.blocking]
        if blockers and view.commands:
            recap = f"{some(list(dict.fromkeys(blockers)), 10)}. The fixes are above the commands."
            page.prose(recap, style="red", label="Blockers: ")
        page.prose(_tally(view), style="bold")
    return int(any(problem.blocking for problem in problems))


def _several_targets(view: PlanView) -> bool:
    return len({build.target for build in view.builds}) > 1


def _show_why(page: Page, chain: tuple[str, ...], view: PlanView) -> None:
    for depth, name in enumerate(chain):
        remark = " (installed)" if name in view.installed else "" if depth else " (requested)"
        page.line(f"{'  ' * min(depth, 12)}{'needs ' if depth else ''}{name}{remark}")


def _show_plan(page: Page, view: PlanView) -> None:
    if view.installed:
        page.line(f"Installed already: {len(view.installed):,}", "bold")
        page.prose(some(view.installed, 200), "  ", "dim")
        page.line()
    if view.builds:
        page.line("To build, in order (* is on the critical path)", "bold")
        several = _several_targets(view)
        rows = [
            (
                f"{number:>{len(str(len(view.builds)))}} {'*' if build.critical else ' '} {build.name}",
                build.target if several else "",
                "rebuild" if build.rebuild else "requested" if build.requested else "",
            )
            for number, build in enumerate(view.builds, 1)
        ]
        page.table(rows, indent="  ")
        page.line()
        page.line(f"Critical path: {counted(len(view.critical_path), 'build')}", "bold")
        page.prose(" -> ".join(view.critical_path), "  ")
        page.line()
    _show_remarks(page, view)
    page.line(
        f"{counted(len(view.builds), 'build')} missing." if view.builds else "Nothing to build.", "bold"
    )


def _show_remarks(page: Page, view: PlanView) -> None:
    remarks = [
        f"{name} was built from an earlier recipe. To renew it: --rebuild {name}" for name in view.changed
    ]
    remarks += [
        f"Rebuilding {name} affects what depends on it: {some(others, 100)}"
        for name, others in view.affected.items()
        if others
    ]
    for remark in (*remarks, *view.notes):
        page.prose(remark, style="yellow")
    if remarks or view.notes:
        page.line()


def _show_commands(page: Page, view: PlanView) -> None:
    several = _several_targets(view)
    for preview in view.commands or ():
        gpus = f", {counted(preview.gpus, 'GPU')}" if preview.gpus else ""
        where = f"{preview.target} on {preview.host}" if several else f"on {preview.host}"
        resources = f"{where}: {counted(preview.cores, 'core')}, {size_text(preview.memory)}{gpus}"
        page.stream.write(f"{page.paint(preview.build, 'bold')}  {page.paint(resources, 'dim')}\n")
        if preview.downloads:
            page.prose(some(preview.downloads, 10), "  ", label="would fetch ")
        for command in filter(None, (preview.scheduler, preview.command)):
            page.line(f"  $ {shlex.join(command)}")
    if view.commands:
        page.line()


def _tally(view: PlanView) -> str:
    problems = view.problems or ()
    blockers = sum(problem.blocking for problem in problems)
    if not view.builds and not problems:
        return "Nothing to build."
    downloads = {name for preview in view.commands or () for name in preview.downloads}
    return (
        f"{counted(len(view.builds), 'build')}, {counted(len(downloads), 'source')} to fetch, "
        f"{counted(blockers, 'blocker')}, {counted(len(problems) - blockers, 'warning')}. "
        f"Estimated time: {duration_text(view.estimated_seconds or 0)} (a guess for builds with no history)."
    )
