"""Turns an attempt's end into its history record and its line in the journal."""

from collections.abc import Mapping

from orchestrator.journal.store import History
from orchestrator.model.attempt import Record, Retry
from orchestrator.model.events import AttemptEnded
from orchestrator.model.resources import Capacity
from orchestrator.model.state import RunState
from orchestrator.policy.retries import Judge
from orchestrator.policy.triage import triage

from .messages import Ended


def judge(
    state: RunState,
    ended: Ended,
    history: History,
    capacities: Mapping[str, Capacity],
    now: float,
    wait: float,
) -> tuple[AttemptEnded, Record]:
    work, ending, diagnosis = ended.work, ended.ending, ended.diagnosis
    build = state.builds[work.build.key]
    record = Record(
        run=work.run,
        target=work.build.target,
        name=work.build.name,
        software=work.build.software,
        digest=work.attempt.digest,
        host=work.attempt.host,
        ended=now,
        success=ending.success,
        cores=work.attempt.grant.cores,
        memory=work.attempt.grant.memory,
        elapsed=ending.elapsed,
        cpu=ending.cpu,
        peak_memory=ending.peak_memory,
        partial=ending.skipped or work.attempt.check_only,
        diagnosis=diagnosis,
    )
    judge = Judge(state, build, ending, capacities, now, wait)
    label = None
    if diagnosis is None:
        outcome = judge.success()
    else:
        label = triage(
            record, history.records.get(record.software, ()), build.demand.rule, state.request.baseline
        )
        outcome = judge.failure(diagnosis, label)
    retry, verdict = (outcome, "") if isinstance(outcome, Retry) else (None, outcome)
    label = None if ending.reason == "canceled" else label
    return AttemptEnded(now, work.build.key, ending, diagnosis, label, retry, verdict), record


def account(event: AttemptEnded) -> str:
    """For the attempt's backend log."""
    if not event.diagnosis:
        return "the success file is there: the build succeeded"
    then = (
        f"trying again: {event.retry.why}" if event.retry else event.verdict and f"no retry: {event.verdict}"
    )
    cause = f"{event.diagnosis.category}: {event.diagnosis.summary}"
    return "; ".join(filter(None, [f"no success file, exit status {event.ending.exit_code}", cause, then]))
