"""A failed attempt's diagnosis, from its logs and from what its supervisor or Slurm knows."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.diagnosis import Rules, diagnose_files, known
from orchestrator.model.attempt import Ending
from orchestrator.model.diagnosis import Category, Diagnosis

_CATEGORIES: dict[str, Category] = {
    "canceled": "canceled",
    "timeout": "timeout",
    "out-of-memory": "out-of-memory",
    "disk-full": "disk-full",
    "lost": "connection",
}


def explain(logs: Sequence[Path], ending: Ending, rules: Rules) -> Diagnosis:
    said = (ending.message[:1].upper() + ending.message[1:]).rstrip(".")
    lines = [ending.message] if ending.message else []
    if ending.reason == "lost":
        return known("connection", f"The attempt was lost: {ending.message}", lines=lines)
    from_logs = diagnose_files([log for log in logs if log.exists()], rules, failed=True)
    if category := _CATEGORIES.get(ending.reason):
        # eb exits the same way when it is told to stop as when configure fails: the log cannot know.
        standard = known(category, said or category, lines=lines)
        return replace(standard, step=from_logs.step, failure_context=from_logs.failure_context)
    if ending.reason and said:
        fallback: Category = "sanity-check" if ending.reason == "unverified" else "unknown"
        category = fallback if from_logs.category == "unknown" else from_logs.category
        lines = list(dict.fromkeys([*lines, *from_logs.failure_lines]))
        return known(category, said, lines=lines, captures=from_logs.failure_captures, transient=False)
    return from_logs
