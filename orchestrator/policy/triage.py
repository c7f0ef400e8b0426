"""Whether a failure is new, flaky or already known."""

from collections.abc import Sequence

from orchestrator.model.attempt import Record, Triage
from orchestrator.model.resources import Rule


def triage(failure: Record, history: Sequence[Record], rule: Rule, baseline: str | None) -> Triage:
    """`history` is oldest first. With no `baseline`, the previous run of this build is the baseline."""
    if rule.unstable:
        return "UNSTABLE"
    own = [record for record in history if (record.target, record.name) == (failure.target, failure.name)]
    if any(record.success and not record.partial and record.digest == failure.digest for record in own):
        return "FLAKY"
    others = [record for record in own if record.run != failure.run and baseline in (None, record.run)]
    before = others[-1].diagnosis if others else None
    return (
        "BROKEN_TRUNK" if before and failure.diagnosis and failure.diagnosis.same_cause(before) else "FAILED"
    )
