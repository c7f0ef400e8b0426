"""`status`, `runs`, `report` and `prune`: the commands that work on stored runs."""

import contextlib
import os
import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import Literal

from orchestrator.engine.ledger import Ledger
from orchestrator.journal.store import Store
from orchestrator.model.errors import InputError
from orchestrator.model.state import exit_status
from orchestrator.model.units import counted, parse_duration, some
from orchestrator.workflow import reading

from . import terminal
from .summary import show_builds, show_ending, tally
from .terminal import Page

_FORMATS: dict[str, Literal["html", "markdown", "junit"]] = {
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".xml": "junit",
}


def status(given: Namespace) -> int:
    ledger = reading.ledger_of(Store().run(given.run))
    if given.watch:
        _watch(ledger, Page(sys.stderr if given.json else sys.stdout))
    view = reading.run_view(ledger)
    if given.json:
        terminal.print_json(view)
    else:
        page = Page()
        show_builds(page, view, everything=given.all)
        show_ending(page, view)
    return exit_status(view.state)


def _watch(ledger: Ledger, page: Page) -> None:
    """Until the run has no controller: then nothing more would be recorded."""
    from .progress import Progress

    with contextlib.closing(Progress(page, live=True, must_be_read=True)) as progress:
        driven = bool(ledger.folder.controller())
        if driven:
            progress.began(ledger.state)
        while driven:
            progress.tick(ledger.state, ledger.folder.live())
            time.sleep(0.5)
            driven = bool(ledger.folder.controller())
            for event in ledger.news():
                progress.recorded(ledger.state, event)


def runs(given: Namespace) -> int:
    summaries = reading.summaries(Store())
    if given.json:
        terminal.print_json({"runs": summaries})
    elif summaries:
        rows = [
            (
                run.run,
                run.state,
                run.started.astimezone().strftime("%Y-%m-%d %H:%M"),
                tally(run.counts) or "none",
                some([os.path.basename(recipe) for recipe in run.recipes], 2),
            )
            for run in summaries
        ]
        Page().table([("RUN", "STATE", "STARTED", "BUILDS", "RECIPES"), *rows], heading=True)
    else:
        Page().line("No runs yet. Start one with: orchestrator submit RECIPE")
    return 0


def report(given: Namespace) -> int:
    from orchestrator.reports.report import render

    output = Path(given.output).expanduser() if given.output not in (None, "-") else None
    kind = given.format or (output and _FORMATS.get(output.suffix.lower()))
    if not kind:
        raise InputError(
            "Name the report's format", "Add --format html, --format markdown or --format junit."
        )
    text = render(reading.run_view(reading.ledger_of(Store().run(given.run))), kind).encode(errors="replace")
    if output is None:
        sys.stdout.buffer.write(text)
        return 0
    try:
        output.write_bytes(text)
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}", "Give --output another path.") from None
    Page().line(f"Wrote {output}")
    return 0


def prune(given: Namespace) -> int:
    from orchestrator.workflow.pruning import prune

    try:
        age = parse_duration(given.older_than or ("30d" if given.keep is None else "0s"))
    except ValueError as error:
        raise InputError(f"--older-than: {error}") from None
    if (given.keep or 0) < 0:
        raise InputError("--keep cannot be negative", "Give the number of runs to spare.")
    names = prune(Store(), age, given.keep or 0, dry_run=given.dry_run)
    if given.json:
        terminal.print_json({"removed": names})
    else:
        verb = "Would remove" if given.dry_run else "Removed"
        Page().prose(f"{verb} {counted(len(names), 'run')}{': ' * bool(names)}{some(names, 20)}")
    return 0
