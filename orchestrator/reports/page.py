"""The HTML report: one file that holds its own data, style and script, and may load nothing else."""

import base64
import hashlib
from datetime import UTC
from importlib.resources import files
from typing import Any

import msgspec

from orchestrator.model.units import duration_text, size_text
from orchestrator.model.views import AttemptView
from orchestrator.reports.figure import Figure, Node, figure
from orchestrator.reports.summary import TRIAGE_MEANINGS, Summary, outcome, where
from orchestrator.reports.templating import fill
from orchestrator.reports.timeline import timeline

DRAWN_LIMIT = 250  # builds of one target; more lines than that cannot be followed, so tiles take over

_SCRIPTS = ("common.js", "details.js", "lists.js", "graph.js", "timeline.js", "main.js")


def write(summary: Summary) -> str:
    folder = files("orchestrator.reports") / "templates"
    script = "\n".join((folder / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    critical = {number for path in summary.critical_paths.values() for number in path}
    figures = {
        target: _figure(summary, target, critical)
        for target, numbers in summary.targets.items()
        if len(numbers) <= DRAWN_LIMIT
    }
    return fill(
        "report.html",
        summary=summary,
        figures=figures,
        data=_data(summary, critical),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _figure(summary: Summary, target: str, critical: set[int]) -> Figure:
    builds = ((number, summary.builds[number]) for number in summary.targets[target])
    return figure(
        target, [Node(each.name, each.needs, each.state, number in critical) for number, each in builds]
    )


def _data(summary: Summary, critical: set[int]) -> dict[str, Any]:
    builds = [
        _without_blanks(
            name=build.name,
            target=build.target,
            state=build.state,
            triage=build.triage,
            note=build.note,
            needs=summary.needs[number],
            critical=number in critical,
            seconds=round(summary.seconds[number], 3),
            attempts=[_attempt(summary, attempt) for attempt in build.attempts],
        )
        for number, build in enumerate(summary.builds)
    ]
    return {
        "builds": builds,
        "failures": [{"builds": each.builds, "blocks": each.blocks} for each in summary.failures],
        "timeline": timeline(summary)._asdict(),
        "triage": TRIAGE_MEANINGS,
    }


def _attempt(summary: Summary, attempt: AttemptView) -> dict[str, Any]:
    excerpt = summary.excerpt(attempt)
    return _without_blanks(
        number=attempt.number,
        outcome=outcome(attempt),
        where=where(attempt),
        started=f"{attempt.started.astimezone(UTC):%Y-%m-%d %H:%M:%S}",
        took=duration_text(summary.attempt_seconds(attempt)),
        exit=attempt.exit_code,
        cores=attempt.cores,
        gpus=attempt.gpus,
        memory=attempt.memory and size_text(attempt.memory),
        peak=attempt.peak_memory and size_text(attempt.peak_memory),
        cpu=attempt.cpu and duration_text(attempt.cpu),
        retry=attempt.retry,
        diagnosis=attempt.diagnosis and msgspec.structs.asdict(attempt.diagnosis),
        excerpt=excerpt and excerpt._asdict(),
    )


def _without_blanks(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}
