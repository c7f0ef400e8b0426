"""What every format says about a run: its outcome, its failures by cause and its critical path."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from orchestrator.model.diagnosis import Diagnosis
from orchestrator.model.state import STATUSES, Status
from orchestrator.model.units import counted
from orchestrator.model.views import AttemptView, BuildView, RunView
from orchestrator.planning import critical_path
from orchestrator.reports.logs import Excerpt
from orchestrator.reports.sharing import has_failed, shared

TRIAGE_MEANINGS = {
    "FAILED": "History does not show it to be flaky or broken before",
    "FLAKY": "The same inputs have also passed",
    "BROKEN_TRUNK": "It failed in the same way in the baseline",
    "UNSTABLE": "A rule marks it as unstable, so it does not fail the run",
}
_NO_DIAGNOSIS = Diagnosis("unknown", False, "The build failed with no diagnosis")


class Failure(NamedTuple):
    """Builds that failed for one cause. Here, as in all of `Summary`, a build is its place in the run."""

    builds: list[int]
    diagnosis: Diagnosis
    blocks: int


class Summary:
    def __init__(self, run: RunView) -> None:
        self.run, self._excerpts = shared(run)
        self.builds = self.run.builds
        # A long compile records nothing for hours, and has still been running all that time.
        self._now = max(run.updated, datetime.now(UTC)) if run.state == "running" else run.updated
        numbers = {(build.target, build.name): number for number, build in enumerate(self.builds)}
        self.needs = [
            [numbers[build.target, need] for need in build.needs if (build.target, need) in numbers]
            for build in self.builds
        ]
        self.targets: dict[str, list[int]] = {}
        for number, build in enumerate(self.builds):
            self.targets.setdefault(build.target, []).append(number)
        self.attempts = [attempt for build in self.builds for attempt in build.attempts]

    def excerpt(self, attempt: AttemptView) -> Excerpt | None:
        return self._excerpts.get(attempt.directory)

    def end(self, attempt: AttemptView) -> datetime:
        return max(attempt.ended or self._now, attempt.started)

    def attempt_seconds(self, attempt: AttemptView) -> float:
        """Without time in a queue, where that is known."""
        return attempt.elapsed or (self.end(attempt) - attempt.started).total_seconds()

    @cached_property
    def seconds(self) -> list[float]:
        return [sum(map(self.attempt_seconds, build.attempts)) for build in self.builds]

    @property
    def elapsed(self) -> float:
        return max(0, (self._now - self.run.started).total_seconds())

    @property
    def started(self) -> str:
        return f"{self.run.started.astimezone(UTC):%Y-%m-%d %H:%M} UTC"

    @property
    def recipes(self) -> list[str]:
        """Without their folders, which say little to anyone else."""
        return [recipe.rstrip("/").rpartition("/")[2] or recipe for recipe in self.run.recipes]

    @cached_property
    def counts(self) -> dict[Status, int]:
        counts = Counter(build.state for build in self.builds)
        return {state: counts[state] for state in STATUSES if counts[state]}

    @property
    def headline(self) -> str:
        total, succeeded = len(self.builds), self.counts.get("succeeded", 0)
        if not total:
            return "Nothing to build"
        if succeeded == total:
            return f"All {total:,} builds succeeded" if total > 1 else "The build succeeded"
        if self.run.state == "failed" and "failed" in self.counts:
            return (
                f"{self.counts['failed']:,} of {total:,} builds failed" if total > 1 else "The build failed"
            )
        progress = f"{succeeded:,} of {counted(total, 'build')} succeeded"
        return progress if self.run.state == "succeeded" else f"{self.run.state.capitalize()}: {progress}"

    @cached_property
    def failures(self) -> list[Failure]:
        """The cause that costs the most builds comes first."""
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for number, build in enumerate(self.builds):
            if build.state == "failed":
                groups[diagnosis_of(build).cause or number].append(number)
        # Each cause is one bit, which a blocked build inherits from what it needs.
        causes = {number: 1 << bit for bit, group in enumerate(groups.values()) for number in group}
        blocked: Counter[int] = Counter()
        for number, build in enumerate(self.builds):
            if build.state == "blocked":
                causes[number] = 0
                for need in self.needs[number]:
                    causes[number] |= causes.get(need, 0)
                blocked.update(bit.start() for bit in re.finditer("1", bin(causes[number])[::-1]))
        failures = [
            Failure(group, diagnosis_of(self.builds[group[0]]), blocked[bit])
            for bit, group in enumerate(groups.values())
        ]
        return sorted(failures, key=lambda failure: -len(failure.builds) - failure.blocks)

    @cached_property
    def recovered(self) -> list[int]:
        """The builds that succeeded after an attempt had failed."""
        return [
            number
            for number, build in enumerate(self.builds)
            if build.state == "succeeded" and any(map(has_failed, build.attempts))
        ]

    @cached_property
    def critical_paths(self) -> dict[str, list[int]]:
        """For each target, the chain of builds that took longest."""
        paths = {}
        for target, numbers in self.targets.items():
            needs = {str(number): [str(need) for need in self.needs[number]] for number in numbers}
            path = map(int, critical_path(needs, lambda number: self.seconds[int(number)]))
            paths[target] = [number for number in path if self.builds[number].attempts]
        return paths

    @cached_property
    def longest_path(self) -> list[int]:
        return max(self.critical_paths.values(), key=self.total_seconds, default=[])

    def total_seconds(self, numbers: list[int]) -> float:
        return sum(self.seconds[number] for number in numbers)


def diagnosis_of(build: BuildView) -> Diagnosis:
    return (build.attempts[-1].diagnosis if build.attempts else None) or _NO_DIAGNOSIS


def where(attempt: AttemptView) -> str:
    node = f", node {attempt.node}" if attempt.node and attempt.job else ""
    return attempt.host + node + (f", job {attempt.job}" if attempt.job else "")


def outcome(attempt: AttemptView) -> str:
    if attempt.ended is None:
        return "running"
    if attempt.success:
        return "succeeded"
    return "canceled" if attempt.diagnosis and attempt.diagnosis.category == "canceled" else "failed"
