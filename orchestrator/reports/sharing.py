"""Makes a run fit to share: its logs cut to excerpts, and its secrets taken out."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.model.diagnosis import Diagnosis
from orchestrator.model.views import AttemptView, BuildView, RunView
from orchestrator.reports.logs import Excerpt, excerpt, secrets_in_logs
from orchestrator.reports.redaction import redactions

EXCERPT_LIMIT = 1000

_LINE_CHARACTERS = 400
_SECRETS_AT_ONCE = 5000


class Shared(NamedTuple):
    run: RunView
    excerpts: dict[str, Excerpt]  # by the attempt's directory


def has_failed(attempt: AttemptView) -> bool:
    return attempt.ended is not None and not attempt.success


def shared(run: RunView) -> Shared:
    failed = _failed_attempts(run)
    excerpts = {each.directory: found for each in islice(failed, EXCERPT_LIMIT) if (found := excerpt(each))}
    # Names are left as they are: they are what ties the parts of a report together.
    texts = (*_free_text(run), *(each.text for each in excerpts.values()))
    clean = _cleaned(texts, [attempt.directory for attempt in failed])
    return Shared(
        replace(
            run,
            recipes=tuple(clean[recipe] for recipe in run.recipes),
            hosts={host: clean[trouble] for host, trouble in run.hosts.items()},
            builds=tuple(_clean_build(build, clean) for build in run.builds),
        ),
        {key: each._replace(text=_clipped(clean[each.text])) for key, each in excerpts.items()},
    )


def shared_diagnosis(found: Diagnosis, directory: str) -> Diagnosis:
    """Without its secrets, among them those that only the logs in the attempt's directory give away."""
    return _clean_diagnosis(found, _cleaned(_diagnosis_text(found), [directory]))


def _cleaned(texts: Iterable[str], directories: list[str]) -> dict[str, str]:
    clean = {text: text for text in texts}
    for secrets in _batches_of_secrets(directories):
        hidden = redactions(clean.values(), secrets)
        clean = {text: hidden[so_far] for text, so_far in clean.items()}
    return clean


def _failed_attempts(run: RunView) -> list[AttemptView]:
    """In the order that they deserve an excerpt: one for each cause, then last attempts, then the rest."""
    causes = set()
    ranked = []
    for build in run.builds:
        for attempt in filter(has_failed, build.attempts):
            rank = 2
            if build.state == "failed" and attempt is build.attempts[-1]:
                cause = attempt.diagnosis and attempt.diagnosis.cause
                rank = 1 if cause and cause in causes else 0
                causes.add(cause)
            ranked.append((rank, attempt))
    return [attempt for _, attempt in sorted(ranked, key=lambda pair: pair[0])]


def _batches_of_secrets(directories: list[str]) -> Iterator[set[str]]:
    """Nearly always one batch. A log with millions of secrets must still fit in memory."""
    batch: set[str] = set()
    for directory in directories:
        for secrets in secrets_in_logs(directory):
            batch |= secrets
            if len(batch) >= _SECRETS_AT_ONCE:
                yield batch
                batch = set()
    yield batch


def _free_text(run: RunView) -> Iterator[str]:
    yield from (*run.recipes, *run.hosts.values())
    for build in run.builds:
        yield build.note
        for attempt in build.attempts:
            yield attempt.retry or ""
            if attempt.diagnosis:
                yield from _diagnosis_text(attempt.diagnosis)


def _diagnosis_text(found: Diagnosis) -> Iterator[str]:
    yield from (found.summary, found.advice, found.step)
    yield from (*found.failure_lines, *found.failure_captures, *found.failure_context)


def _clean_build(build: BuildView, clean: Mapping[str, str]) -> BuildView:
    attempts = tuple(
        replace(
            attempt,
            retry=clean[attempt.retry or ""],
            diagnosis=attempt.diagnosis and _clean_diagnosis(attempt.diagnosis, clean),
        )
        for attempt in build.attempts
    )
    return replace(build, note=clean[build.note], attempts=attempts)


def _clean_diagnosis(found: Diagnosis, clean: Mapping[str, str]) -> Diagnosis:
    return replace(
        found,
        summary=clean[found.summary],
        advice=clean[found.advice],
        step=clean[found.step],
        failure_lines=tuple(clean[text] for text in found.failure_lines),
        failure_captures=tuple(clean[text] for text in found.failure_captures),
        failure_context=tuple(clean[text] for text in found.failure_context),
    )


def _clipped(text: str) -> str:
    lines = text.split("\n")
    return "\n".join(line[:_LINE_CHARACTERS] + "…" * (len(line) > _LINE_CHARACTERS) for line in lines)
