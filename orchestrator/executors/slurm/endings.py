"""What the fate of a job means for its attempt. The supervisor itself sees only a signal."""

from msgspec.structs import replace

from orchestrator.model.attempt import Ending, Reason
from orchestrator.model.resources import Grant

_MEANINGS: dict[str, tuple[Reason, str]] = {
    "OUT_OF_MEMORY": ("out-of-memory", "ran out of the memory that it had asked for"),
    "TIMEOUT": ("timeout", "reached its time limit"),
    "CANCELLED": ("canceled", "was canceled from outside"),
    "PREEMPTED": ("lost", "was preempted"),
    "REQUEUED": ("lost", "was requeued"),
    "NODE_FAIL": ("lost", "was on a node that failed"),
    "BOOT_FAIL": ("lost", "was given a node that did not boot"),
    "DEADLINE": ("rejected", "could not finish before its deadline"),
}
OPEN_REASONS = ("", "lost", "unverified")  # a kill from outside can look like any of these


def fate(state: str, last_words: str) -> str:
    """The job's output wins over a plain state: a kill for memory can be listed as CANCELLED or FAILED."""
    telling = state in _MEANINGS and state != "CANCELLED"
    return state if telling and last_words != "OUT_OF_MEMORY" else last_words or state


def explained(ending: Ending, job: str, state: str, grant: Grant, *, inherited: bool) -> Ending:
    if state not in _MEANINGS or ending.reason not in OPEN_REASONS:
        return ending
    reason, what = _MEANINGS[state]
    if reason == "timeout" and inherited and ending.elapsed < 0.9 * (grant.timeout or grant.time_limit):
        reason, what = "lost", "had too little time left after earlier builds"
    return replace(ending, reason=reason, message=f"Slurm job {job} {what}")


def unstarted(job: str, state: str, node: str, said: str) -> Ending:
    """The job is over, and its supervisor never took the claim."""
    reason, what = _MEANINGS.get(state, ("lost", "ended"))
    message = f"Slurm job {job} {what} before the build started"
    if state not in _MEANINGS and said:
        reason, message = "rejected", f"{message}: {said}"
    elif state in ("FAILED", "COMPLETED"):
        message += f", and left no output: check that node {node} sees the host's workdir"
    elif reason in ("timeout", "out-of-memory"):
        reason = "rejected"  # the host's set-up alone used it all
    return Ending(reason=reason, message=message, node=node)
