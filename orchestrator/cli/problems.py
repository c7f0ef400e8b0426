"""Preflight's findings."""

from collections.abc import Sequence

from orchestrator.model.plan import Problem
from orchestrator.model.units import some

from .terminal import Page


def show_problems(page: Page, problems: Sequence[Problem]) -> None:
    """Blockers last, where they are seen. Builds with the same problem stand together."""
    several_targets = len({problem.target for problem in problems}) > 1
    groups: dict[tuple[bool, str, str, str], list[str]] = {}
    for problem in sorted(problems, key=lambda problem: (problem.blocking, problem.category)):
        name = ":".join(filter(None, [problem.target if several_targets else "", problem.build]))
        groups.setdefault((problem.blocking, problem.category, problem.message, problem.fix), []).append(name)
    for (blocking, category, message, fix), names in groups.items():
        heading = f"{'Blocker' if blocking else 'Warning'} ({category}) {some(list(filter(None, names)), 12)}"
        page.prose(heading.rstrip(), style="red" if blocking else "yellow")
        page.prose(message, "  ")
        page.prose(fix, "  ", label="Fix: ")
        page.line()
