"""One attempt, from sbatch to its ending. Its directory says what happened, and Slurm says why.

Nothing here needs to survive the controller: a job is found again by its name, or by the claim.
"""

import math
import re
import time
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from orchestrator.agent.attempts import POLL_SECONDS
from orchestrator.executors.directories import observation
from orchestrator.model.attempt import Ending
from orchestrator.model.protocols import Host, Observation, Work

from . import endings, output
from .client import Client
from .queue import LONGEST_PAUSE, Queue, pause_after

USUAL_PAUSE = 5  # the least between two listings, unless an ending waits for one
QUIET_SECONDS = 11  # two beats missed: time to ask Slurm
STALE_SECONDS = 90  # NFS may hide a beat for a minute
HANDOVER_SECONDS = 15
# How long an ending waits for Slurm's word on it. A plain failure is most likely just that.
VERDICT_SECONDS = {"": 15.0, "unverified": 15.0, "lost": 900.0, "canceled": 120.0}
QUICKEST_POLL = 0.03
_OUTPUT_SIZE = 1 << 20


def job_name(work: Work) -> str:
    return re.sub(r"[^A-Za-z0-9._+-]", "-", work.build.name)[:60] + "." + work.attempt.token


def output_path(folder: str, job: str) -> str:
    """Beside the attempts' directories, since a job can outlive its first one."""
    return f"{folder}/slurm-{job}.out"


class Follower:
    def __init__(self, work: Work, host: Host, client: Client, queue: Queue) -> None:
        self.work = work
        self._host = host
        self._client = client
        self._queue = queue
        self.name = job_name(work)
        self.launched = False  # by this controller, which then sees to it that it gets a job
        self.job = ""  # the one submitted for it
        self.heir = ""  # a job that was handed it
        self.handed = -math.inf
        self._obstacle = ""  # why sbatch has not taken it
        self._patience = 1.0
        self.seen: dict[str, Any] = {"state": "staged"}
        self.canceled = False
        self.ending: Ending | None = None
        self._since = time.monotonic()  # the last change; only a later listing can tell anything
        self._began = self._since  # of its present state
        self._judged = -math.inf  # the listing that the notes below come from
        self._note = ""
        self._held = False
        self._ended: set[str] = set()

    @property
    def claim(self) -> dict[str, Any]:
        return dict(self.seen.get("claim", {}))

    @property
    def unclaimed(self) -> bool:
        return self.seen["state"] == "staged" and not self.canceled

    @property
    def in_handover(self) -> bool:
        return time.monotonic() < self.handed + HANDOVER_SECONDS

    def changed(self) -> None:
        self._since, self._note, self._held = time.monotonic(), "", False

    def submitted(self, job: str, obstacle: str = "") -> None:
        self.job, self._obstacle = job, obstacle
        self._patience = 1 if job else min(1.5 * self._patience, LONGEST_PAUSE)
        self.changed()

    @property
    def jobless(self) -> bool:
        """Only a listing made a while after the last try shows that sbatch has not taken it after all."""
        waited = self._queue.listed >= self._since + (self._patience if self.launched else 0)
        expected = self.job or self.in_handover or self._queue.named(self.name)
        return self.unclaimed and waited and not expected and not self._queue.trouble

    def see(self, seen: dict[str, Any]) -> None:
        if any(seen.get(key) != self.seen.get(key) for key in ("state", "beat")):
            self.changed()
        if seen["state"] != self.seen["state"]:
            self._began = time.monotonic()
        self.seen = seen

    def poll(self) -> float:
        """No other node can wake us, so a short build's directory is read often: a hundredth of its age."""
        if self.seen["state"] != "running":
            return POLL_SECONDS
        return min(max(QUICKEST_POLL, (time.monotonic() - self._began) / 100), POLL_SECONDS)

    def due(self) -> float:
        """When it wants a listing. A build that beats needs none."""
        state = self.seen["state"]
        if self.ending or state == "absent" or (self.seen.get("alive") and not self.canceled):
            return math.inf
        if state == "ended" or self.canceled:
            first, shortest = 0.05, 0.2
        elif state == "running":
            first, shortest = QUIET_SECONDS, USUAL_PAUSE
        elif self.in_handover:
            return max(self.handed + HANDOVER_SECONDS, self._queue.listed + 1)
        elif not self.job:
            return max(self._since + self._patience, self._queue.listed + min(self._patience, USUAL_PAUSE))
        else:
            first, shortest = 1, USUAL_PAUSE
        age = self._queue.listed - self._since
        if age < 0:
            return max(self._since + first, self._queue.listed + shortest)
        return self._queue.listed + pause_after(age, shortest)

    def observe(self) -> Observation:
        informed = self._queue.listed > self._since
        news = informed and self._queue.listed > self._judged
        self._judged = self._queue.listed
        self.release()
        if self.seen["state"] == "staged":
            return self._waiting(informed, news)
        seen = observation(self.seen)
        if seen.ending:
            self.ending = self.ending or self._verdict(seen.ending, news)
            if self.ending:
                return replace(seen, ending=self.ending, job=seen.job or self.job)
            return replace(seen, state="running" if seen.job else "queued", ending=None, note=self._why())
        if seen.state == "running" and news and not self.seen.get("alive"):
            self._look_for_life()
        return replace(seen, note=self._note or seen.note, held=self._held)

    def _why(self) -> str:
        return self._queue.trouble or self._note

    def release(self) -> None:
        """Once the claim is taken, the attempt's other jobs have nothing to do."""
        if self.seen["state"] in ("running", "ended"):
            listed = {job.id for job in self._queue.named(self.name) if not job.final}
            unlisted = set() if self._queue.find(self.job, self.name) else {self.job}
            for job in (listed | unlisted) - {self.claim.get("job"), ""}:
                self._end(job, self.name)

    def end_claimant(self) -> None:
        self._end(self.claim["job"], self.claim["job_name"])

    def _end(self, job: str, name: str) -> None:
        if job not in self._ended and self._queue.cancel(job, name):
            self._ended.add(job)

    def _claimant(self) -> output.JobRecord | None:
        return self._queue.find(self.claim.get("job", ""), self.claim.get("job_name", ""))

    def _waiting(self, informed: bool, news: bool) -> Observation:
        if self.in_handover:
            return Observation("queued", job=self.heir)
        if not self.job and informed:
            self.job = next((job.id for job in self._queue.named(self.name)), "")
        if not self.job:
            state: Literal["staged", "queued"] = "staged" if self.jobless else "queued"
            return Observation(state, note=self._queue.trouble or self._obstacle)
        record = self._queue.find(self.job, self.name)
        if news and (not record or record.final):
            record, said = self._autopsy(self.job, self.name)
            ending = endings.unstarted(self.job, record.state, record.node, output.complaint(said))
            self.withdraw(ending)
        elif news and record:
            reason = f": {record.reason}" if record.reason not in ("", "None") else ""
            self._note = record.state.lower().replace("running", "starting") + reason
        return Observation("queued", job=self.job, note=self._why())

    def withdraw(self, ending: Ending) -> None:
        """If a supervisor got there first after all, the next look shows it."""
        record = msgspec.to_builtins(ending)
        self._host.call("attempts.withdraw", directory=self.work.host_directory, ending=record)

    def _autopsy(self, job: str, name: str) -> tuple[output.JobRecord, str]:
        """The best that is known of a job's fate, and its output, which is kept with the results."""
        record = self._queue.find(job, name) or self._client.accounted(job, name) or output.JobRecord(job, "")
        path = output_path(self.work.host_folder, job)
        said = self._host.call("files.read", path=path, offset=0, size=_OUTPUT_SIZE)
        if said:
            self.work.directory.mkdir(parents=True, exist_ok=True)
            (self.work.directory / "slurm.log").write_bytes(said)
        text = said.decode(errors="replace")
        return record._replace(state=endings.fate(record.state, output.last_words(text))), text

    def _gone(self, record: output.JobRecord | None) -> bool:
        """Whether Slurm no longer has the job where it claimed the attempt."""
        moved = record is not None and record.state != "COMPLETING" and record.node != self.claim["node"]
        return record is None or record.final or moved

    def _look_for_life(self) -> None:
        """Its beat has stopped. A silent node may still be writing, so that alone proves nothing."""
        job, node = self.claim["job"], self.claim["node"]
        record = self._claimant()
        stale = self._queue.listed - self._since > STALE_SECONDS
        if record and not self._gone(record):
            silent = f"no sign of life from {node}, though Slurm lists the job as running" if stale else ""
            self._note = silent if record.state == "RUNNING" else f"its job is {record.state.lower()}"
            if record.state != "COMPLETING" or not self.canceled:
                return
        responds = self._client.node_responds(node)
        killed = record is not None and record.final and record.state != "NODE_FAIL" and record.node == node
        harmless = self.work.plan.isolated  # it writes only to its own directory
        if harmless or (killed and responds is not False) or (stale and (responds or self.canceled)):
            why = f"Slurm job {job} ended without a word from the build"
            self._host.call("attempts.reap", deadline=1800, directory=self.work.host_directory, why=why)
        elif responds:
            self._note = f"Slurm has lost job {job}; making sure that it has stopped on {node}"
        else:
            self._note, self._held = f"held: node {node} does not respond, and may still be building", True

    def _verdict(self, ending: Ending, news: bool) -> Ending | None:
        """The ending with its real reason, or None while Slurm may yet tell more."""
        job = self.claim.get("job", "")
        record = self._claimant()
        if ending.success and record and record.state == "PENDING" and news:
            self.end_claimant()  # requeued while it waited for another attempt
        if self.canceled and not ending.success:
            ending = replace(ending, reason="canceled", message="canceled by the user")
        if ending.success or ending.reason not in VERDICT_SECONDS or not (job or self.canceled):
            return ending
        overdue = time.monotonic() - self._since > VERDICT_SECONDS[ending.reason]
        if ending.reason == "canceled":
            left = [other for other in (record, *self._queue.named(self.name)) if other and not other.final]
            for other in left:
                self._end(other.id, other.name)
            return ending if overdue or (news and not left) else None
        if not (news or overdue):
            return None
        found, _ = self._autopsy(job, self.claim["job_name"])
        if not (overdue or found.final or self._gone(record) or found.state == "REQUEUED"):
            self._note = f"waiting for Slurm to say how job {job} ended"
            return None
        if record and not record.final:
            self.end_claimant()  # if it is being requeued, it would only find the claim taken
        inherited = self.claim.get("inherited", False)
        if not inherited and (found.state == "TIMEOUT" or not ending.elapsed):
            ending = replace(ending, elapsed=max(ending.elapsed, found.elapsed))
        return endings.explained(ending, job, found.state, self.work.attempt.grant, inherited=inherited)
