"""How a run stands: its builds, its failures by cause, and the next command."""

import os
import shlex
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from orchestrator.model.diagnosis import Diagnosis
from orchestrator.model.state import STATUSES, Status
from orchestrator.model.units import duration_text, some
from orchestrator.model.views import BuildView, RunView

from .terminal import COLOURS, Page

LISTED = 60  # beyond this many builds, only those that run or have failed
_LABELS = {
    "BROKEN_TRUNK": "it failed in this way in an earlier run too",
    "FLAKY": "the same inputs have also passed",
    "UNSTABLE": "a rule expects it to fail at times",
}


def tally(counts: Mapping[Status, int]) -> str:
    return ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts.get(status))


def show_builds(page: Page, run: RunView, *, everything: bool) -> None:
    targets = list(dict.fromkeys(build.target for build in run.builds))
    by_name: dict[str, dict[str, BuildView]] = {}
    for build in run.builds:
        by_name.setdefault(build.name, {})[build.target] = build
    shown = {
        name: builds
        for name, builds in by_name.items()
        if everything
        or len(by_name) <= LISTED
        or any(each.state in ("running", "failed") for each in builds.values())
    }
    if len(targets) > 1:
        rows = [["BUILD", *targets]]
        rows += [[name, *(_cell(builds.get(target)) for target in targets)] for name, builds in shown.items()]
    else:
        rows = [["BUILD", "STATE", "HOST", "TIME", ""]]
        rows += [_row(build) for builds in shown.values() for build in builds.values()]
    if shown:
        page.table(rows, heading=True)
    if len(shown) < len(by_name):
        page.line(f"{len(by_name) - len(shown):,} builds are not listed; --all lists them.", "dim")


def _cell(build: BuildView | None) -> str:
    if build is None:
        return "-"
    return f"running ({build.note})" if build.state == "running" and build.note else build.state


def _row(build: BuildView) -> list[str]:
    if not build.attempts:
        return [build.name, build.state, "", "", build.note]
    last = build.attempts[-1]
    seconds = last.elapsed if last.ended else time.time() - last.started.timestamp()
    note = last.diagnosis.category if last.diagnosis and build.state == "failed" else build.note
    remarks = [
        note,
        build.triage not in (None, "FAILED") and build.triage,
        last.number > 1 and f"attempt {last.number}",
    ]
    return [
        build.name,
        build.state,
        last.host,
        duration_text(seconds or 0),
        ", ".join(map(str, filter(None, remarks))),
    ]


def show_diagnosis(page: Page, diagnosis: Diagnosis, indent: str = "") -> None:
    step = f", in the {diagnosis.step} step" if diagnosis.step else ""
    page.prose(f"{diagnosis.summary} ({diagnosis.category}{step})", indent, "bold")
    for line in diagnosis.failure_lines:
        page.line(f"{indent}  | {line}")
    page.prose(diagnosis.advice, indent)


def show_ending(page: Page, run: RunView) -> None:
    several = len({build.target for build in run.builds}) > 1

    def name(build: BuildView) -> str:
        return f"{build.target}:{build.name}" if several else build.name

    groups: dict[object, list[BuildView]] = {}
    for build in run.builds:
        if build.state == "failed" and (diagnosis := build.attempts[-1].diagnosis):
            groups.setdefault(diagnosis.cause or name(build), []).append(build)
    for builds in groups.values():
        page.line()
        together = f"{len(builds)} builds with one cause: " if len(builds) > 1 else ""
        page.prose(
            together + ", ".join(f"{build.triage or 'FAILED'} {name(build)}" for build in builds), style="red"
        )
        if diagnosis := builds[0].attempts[-1].diagnosis:
            show_diagnosis(page, diagnosis, "  ")
        for label, meaning in _LABELS.items():
            if any(build.triage == label for build in builds):
                page.prose(f"{label}: {meaning}.", "  ", "dim")
        page.prose(builds[0].note and f"Not retried: {builds[0].note}.", "  ", "dim")
        for build in builds[:5]:
            if os.path.isabs(build.recipe):
                page.line(f"  Recipe: {build.recipe}")
            log = build.attempts[-1].log
            page.line(f"  Log: {log if os.path.exists(log) else log + '.gz'}")
    if blocked := [name(build) for build in run.builds if build.state == "blocked"]:
        page.line()
        page.prose(some(blocked, 10), style="yellow", label="Blocked: ")
    for host, trouble in run.hosts.items():
        page.prose(f"{host} is {trouble}", style="yellow")
    page.line()
    if run.builds:
        counts = tally(Counter(build.state for build in run.builds))
        until = time.time() if run.state in ("running", "unfinished") else run.updated.timestamp()
        took = duration_text(until - run.started.timestamp())
        page.prose(
            f"Run {run.run} {'is ' * (run.state in ('running', 'unfinished'))}{run.state}: {counts} ({took})",
            "",
            COLOURS[run.state],
        )
    else:
        page.prose("Nothing to build: all that was asked for is there already.", "", "green")
    if run.state == "unfinished":
        page.prose("It has no controller: no build starts, and running ones are shown as last seen.", "  ")
    failed = [name(builds[0]) for builds in groups.values()]
    show_commands(page, _next_commands(run, failed))


def show_commands(page: Page, commands: Sequence[tuple[str, str]]) -> None:
    """Each is a purpose, and the words after `orchestrator`."""
    widest = max((len(purpose) for purpose, _ in commands), default=0)
    rows = [f"  {purpose:<{widest}} orchestrator {words}" for purpose, words in commands]
    if 0 < page.width < max(map(len, rows), default=0):
        rows = [f"  {purpose}\n    orchestrator {words}" for purpose, words in commands]
    for row in rows:
        page.line(row)


def _next_commands(run: RunView, failed: list[str]) -> list[tuple[str, str]]:
    commands = []
    if failed:
        commands.append(("Read the log:", f"logs {shlex.quote(failed[0])} --run {run.run}"))
    if run.state == "running":
        return [*commands, ("Follow it:", f"status {run.run} --watch")]
    if run.state != "succeeded":
        commands.append(("After a fix:" if run.state == "failed" else "Go on:", f"resume {run.run}"))
    if any(build.state == "failed" and build.attempts[-1].kept for build in run.builds):
        commands.append(("Redo only the check:", f"resume {run.run} --recheck"))
    if run.state == "failed":
        commands.append(("Share it:", f"report {run.run} --output run.html"))
    held = {
        build.attempts[-1].host for build in run.builds if build.state == "running" and "held" in build.note
    }
    commands += [(f"If {host} is dead:", f"resume {run.run} --take-over {host}") for host in sorted(held)]
    return commands
