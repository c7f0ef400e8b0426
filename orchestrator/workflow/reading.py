"""Stored runs as the user sees them. Nothing here connects to a host, or loads what would."""

from collections import Counter
from datetime import UTC, datetime

import msgspec

from orchestrator.engine.ledger import Ledger
from orchestrator.journal.run import Live, RunFolder
from orchestrator.journal.store import Store
from orchestrator.model.errors import InputError
from orchestrator.model.plan import build_key
from orchestrator.model.state import STATUSES, AttemptState, BuildState, RunState
from orchestrator.model.views import AttemptView, BuildView, RunSummary, RunView

from .names import pick


class _Cached(msgspec.Struct):
    journal_size: int
    summary: RunSummary


def ledger_of(folder: RunFolder) -> Ledger:
    """With a `folder` of its own, since that keeps its place in the journal."""
    ledger = Ledger(RunFolder(folder.path))
    ledger.catch_up()
    return ledger


def builds_named(state: RunState, word: str, target: str | None = None) -> list[BuildState]:
    """One build, on each of its targets. `TARGET:NAME` picks one of them."""
    prefix, colon, rest = word.partition(":")
    if colon and prefix in state.targets:
        target, word = prefix, rest
    builds = [build for build in state.builds.values() if target in (None, build.build.target)]
    name = pick(word, [build.build.name for build in builds], f"in run {state.run}")
    return [build for build in builds if build.build.name == name]


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


def _outcome(outcome: str, folder: RunFolder) -> str:
    return "running" if outcome == "unfinished" and folder.controller() else outcome


def run_view(ledger: Ledger) -> RunView:
    state, folder = ledger.state, ledger.folder
    outcome = _outcome(state.outcome, folder)
    live = Live() if state.finished else folder.live()
    if outcome != "running":
        live.notes = {key: note for key, note in live.notes.items() if "held" in note}
    return RunView(
        run=state.run,
        state=outcome,
        started=_moment(state.created),
        updated=_moment(state.updated),
        recipes=state.request.recipes,
        builds=tuple(
            _build_view(ledger, build, live.notes.get(key, "")) for key, build in state.builds.items()
        ),
        hosts=live.hosts,
    )


def _build_view(ledger: Ledger, build: BuildState, note: str) -> BuildView:
    value, known = build.build, ledger.state.builds
    # After a resume, what the run built earlier counts as installed.
    built_here = tuple(name for name in value.uses if build_key(value.target, name) in known)
    attempts = tuple(_attempt_view(ledger, build, attempt) for attempt in build.attempts)
    failures = [attempt.triage for attempt in attempts if attempt.triage]
    return BuildView(
        name=value.name,
        target=value.target,
        state=build.status,
        needs=value.needs + built_here,
        triage=failures[-1] if failures and (build.status == "failed" or failures[-1] == "FLAKY") else None,
        note=build.note if build.finished else note or build.note,
        attempts=attempts,
        recipe=value.recipe,
    )


def _attempt_view(ledger: Ledger, build: BuildState, state: AttemptState) -> AttemptView:
    attempt, ending, last = state.attempt, state.ending, build.attempts[-1]
    directory = ledger.folder.attempt(build.build, attempt.number)
    passed_later = last.ending and last.ending.success and last.attempt.digest == attempt.digest
    flaky = passed_later and state.triage and state.diagnosis and state.diagnosis.category == "test"
    return AttemptView(
        number=attempt.number,
        host=attempt.host,
        started=_moment(state.started),
        ended=_moment(state.ended) if state.ended else None,
        exit_code=ending.exit_code if ending else None,
        success=bool(ending and ending.success),
        directory=directory,
        log=f"{directory}/{ledger.state.targets[build.build.target].plan.log_name}",
        diagnosis=state.diagnosis,
        triage="FLAKY" if flaky else state.triage,
        retry=state.retry.why if state.retry else None,
        cores=attempt.grant.cores,
        memory=attempt.grant.memory,
        gpus=attempt.grant.gpus,
        job=state.job or None,
        node=ending.node or None if ending else None,
        elapsed=round(ending.elapsed, 3) if ending else None,
        cpu=round(ending.cpu, 3) if ending else None,
        peak_memory=ending.peak_memory if ending else None,
        kept=bool(ending and ending.kept),
    )


def summaries(store: Store) -> list[RunSummary]:
    """Newest first."""
    return [_summary(RunFolder(store.path / "runs" / name)) for name in store.names()]


def _summary(folder: RunFolder) -> RunSummary:
    """A journal only grows, so its size tells whether the last summary still holds."""
    status = folder.journal.path.stat()
    try:
        cached = msgspec.json.decode((folder.path / "summary.json").read_bytes(), type=_Cached)
    except (OSError, msgspec.DecodeError):
        cached = None
    if cached is None or cached.journal_size != status.st_size:
        try:
            state = ledger_of(folder).state
        except InputError:
            return RunSummary(folder.name, "damaged", _moment(status.st_mtime), (), {})
        found = Counter(build.status for build in state.builds.values())
        counts = {name: found[name] for name in STATUSES if found[name]}
        summary = RunSummary(
            folder.name, state.outcome, _moment(state.created), state.request.recipes, counts
        )
        folder.cache("summary.json", cached := _Cached(status.st_size, summary))
    return msgspec.structs.replace(cached.summary, state=_outcome(cached.summary.state, folder))
