"""One host's thread: launches its attempts, watches them, collects them and cleans up after them."""

import contextlib
import queue
import random
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from dataclasses import dataclass
from typing import Literal

from orchestrator.model.attempt import Ending
from orchestrator.model.errors import HostError, InputError, OrchestratorError, UnreachableError
from orchestrator.model.plan import TargetPlan
from orchestrator.model.protocols import Observation, Work

from . import collecting, messages
from .ports import Site

WATCH_SECONDS = 5
LONGEST_PAUSE = 30

# launch: not known to be started. discard: recorded as ended, perhaps while it still runs.
Phase = Literal["launch", "watch", "collected", "discard", "finish"]
Order = Callable[[], object]  # made on the loop's thread, and called on the driver's


@dataclass
class _Tracked:
    work: Work
    phase: Phase
    seen: bool = False
    canceling: bool = False
    untouched: bool = False  # nothing of it has been sent to the host
    cancel_sent: bool = False
    launches: int = 0
    failure: Ending | None = None  # why it could not be launched
    last: Observation | None = None
    pulled: int = 0
    step: str = ""
    output_at: float = 0
    pull: futures.Future[None] | None = None


class Driver:
    def __init__(
        self,
        name: str,
        site: Site,
        run: str,
        plans: Sequence[TargetPlan],
        post: messages.Post,
        ended_work: Callable[[str], Work | None],
    ) -> None:
        self.name = name
        self._site = site
        self._run = run
        self._plans = plans
        self._post = post
        self._ended_work = ended_work
        self._host = site.host(name)
        self._executor = site.executor(name)
        self._batch: list[Order] = []
        self._orders: queue.SimpleQueue[list[Order]] = queue.SimpleQueue()
        self._leaving = False
        self._announcement: messages.HostUp | None = None
        self._tracked: dict[str, _Tracked] = {}
        self._folders: set[str] = set()  # the run's; several if the host's workdir was changed
        # A large log must hold up neither the host's other attempts nor their ends.
        self._pulls = futures.ThreadPoolExecutor(4, thread_name_prefix=name)
        self._collections = futures.ThreadPoolExecutor(4, thread_name_prefix=name)
        self._stopped = threading.Event()

    def start(self) -> None:
        self.flush()
        self._thread = messages.spawn(self._post, self._serve)

    def take(self, work: Work, *, fresh: bool, seen: bool = False, canceling: bool = False) -> None:
        """One that is not `fresh` is looked at before anything else is done about it."""
        tracked = _Tracked(work, "launch" if fresh else "watch", seen, canceling, untouched=fresh)
        self._batch.append(lambda: self._tracked.setdefault(work.attempt.token, tracked))

    def cancel(self, token: str) -> None:
        def cancel() -> None:
            if tracked := self._tracked.get(token):
                tracked.canceling = True

        self._batch.append(cancel)

    def drop(self, token: str) -> None:
        """The attempt's end is in the journal."""

        def drop() -> None:
            if tracked := self._tracked.get(token):
                tracked.phase = "finish" if tracked.phase == "collected" else "discard"

        self._batch.append(drop)

    def flush(self) -> None:
        """Hands over the orders together, so that what an end set free is launched before its `finish`."""
        if self._batch:
            self._orders.put(self._batch)
            self._batch = []
            self._executor.interrupt()

    def leave(self) -> None:
        """End once no attempt is left, and take the run's folder off the host."""
        self._batch.append(lambda: setattr(self, "_leaving", True))
        self.flush()

    def join(self, deadline: float) -> None:
        self._thread.join(max(0, deadline - time.monotonic()))

    def stop(self) -> None:
        self._stopped.set()
        self._executor.interrupt()
        for pool in (self._pulls, self._collections):
            pool.shutdown(wait=False, cancel_futures=True)

    def _serve(self) -> None:
        pause, up = 0.0, False
        while not self._stopped.wait(pause * random.uniform(0.7, 1)):
            try:
                if not up:
                    self._arrive()
                self._round()
                pause, up = 0, True
            except OrchestratorError as error:
                if self._leaving or self._stopped.is_set():
                    return
                self._post(messages.HostDown(self.name, error))
                self._return_untouched()
                pause, up = min(LONGEST_PAUSE, 2 * pause or 0.5), False

    def _arrive(self) -> None:
        # With the host's name, because several hosts may share a work folder.
        folder = f"{self._host.facts().workdir}/{self._run}/{self.name}"
        self._folders.add(folder)
        capacity = self._site.capacity(self.name)
        blockers = {
            plan.target: problem
            for plan in self._plans
            for problem in self._site.admit(plan, self.name)
            if problem.blocking
        }
        for token in self._host.call("attempts.leftovers", folder=folder):
            if work := self._ended_work(token):
                self._tracked.setdefault(token, _Tracked(work, "discard"))
        self._announcement = messages.HostUp(self.name, folder, capacity, blockers)

    def _return_untouched(self) -> None:
        """The host has never heard of these, so they need not wait for it."""
        self._take_orders()
        for token, tracked in list(self._tracked.items()):
            if tracked.untouched:
                ending = Ending(reason="lost", message=f"{self.name} went out of reach before it started")
                self._post(messages.Ended(tracked.work, ending, self._site.diagnose([], ending)))
                del self._tracked[token]

    def _take_orders(self) -> None:
        while not self._orders.empty():
            for order in self._orders.get():
                order()

    def _round(self) -> None:
        self._take_orders()
        for tracked in self._tracked.values():
            self._folders.add(tracked.work.host_folder)
            if tracked.phase == "launch":
                self._launch(tracked)
            unwanted = tracked.phase == "watch" and (tracked.canceling or tracked.failure)
            if (unwanted or tracked.phase == "discard") and not tracked.cancel_sent:
                with contextlib.suppress(HostError):  # the next round asks again
                    self._executor.cancel(tracked.work)
                    tracked.cancel_sent, tracked.last = True, None
        for token in [token for token, tracked in self._tracked.items() if tracked.phase == "finish"]:
            with contextlib.suppress(HostError):
                self._executor.finish(self._tracked[token].work)
            del self._tracked[token]
        if self._leaving and not self._tracked:
            for folder in self._folders:
                self._host.call("files.remove", path=folder, deadline=600)
                self._host.call("files.remove_if_empty", folder=folder.rpartition("/")[0])
            self._stopped.set()
        else:
            self._observe([each for each in self._tracked.values() if each.phase in ("watch", "discard")])

    def _observe(self, watched: list[_Tracked]) -> None:
        hurry = self._announcement or not self._orders.empty() or any(each.last is None for each in watched)
        seen = self._executor.observe([tracked.work for tracked in watched], 0 if hurry else WATCH_SECONDS)
        # Only a host that can be watched is up, and the loop must know it before it judges an ending there.
        if self._announcement:
            self._post(self._announcement)
            self._announcement = None
        for tracked in watched:
            self._react(tracked, seen[tracked.work.attempt.token])

    def _launch(self, tracked: _Tracked) -> None:
        work, builder = tracked.work, self._site.builder(tracked.work.build.target)
        # Whatever happens now, look before launching again.
        tracked.phase, tracked.last = "watch", None
        if tracked.canceling:
            return
        try:
            job = builder.job(work)
            collecting.describe(work, job, self._host.facts().hostname)
            builder.ship(work, self._host)
            tracked.untouched = False
            self._executor.launch(work, job)
        except InputError as error:
            tracked.failure = Ending(reason="rejected", message=error.in_full)
        except HostError as error:
            full = "No space left" in error.message or "quota" in error.message
            tracked.failure = Ending(reason="disk-full" if full else "lost", message=error.message)
        tracked.launches += 1

    def _react(self, tracked: _Tracked, now: Observation) -> None:
        before, tracked.last = tracked.last, now
        if tracked.phase == "discard":
            tracked.phase = "discard" if now.state in ("queued", "running") else "finish"
        elif now.ending:
            self._collect(tracked, now.ending if now.ending.success else tracked.failure or now.ending)
        elif now.state in ("absent", "staged"):
            self._unstarted(tracked)
        else:
            if now.state == "running":
                self._see(tracked, now)
            if before is None or _output(before) != _output(now):
                tracked.output_at = time.time()
            if now != before:
                self._report(tracked, now)
            if now.log_size > tracked.pulled and (tracked.pull is None or tracked.pull.done()):
                tracked.pull = self._submit(self._pulls, lambda: self._pull(tracked))

    def _see(self, tracked: _Tracked, now: Observation) -> None:
        if not tracked.seen:
            tracked.seen = True
            self._post(messages.Seen(tracked.work, now.job))

    def _unstarted(self, tracked: _Tracked) -> None:
        if tracked.failure or tracked.canceling:
            self._collect(tracked, tracked.failure or Ending(reason="canceled", message="before it started"))
        elif tracked.seen or tracked.launches >= 3:
            self._collect(tracked, Ending(reason="lost", message=f"its directory on {self.name} is gone"))
        else:
            (tracked.work.directory / tracked.work.plan.log_name).unlink(missing_ok=True)
            tracked.phase, tracked.pulled = "launch", 0

    def _report(self, tracked: _Tracked, now: Observation) -> None:
        working = now.state == "running" and not now.note
        note = ": ".join(filter(None, [now.job and f"job {now.job}", now.note or tracked.step]))
        self._post(messages.Progress(tracked.work, note, now.held, tracked.output_at if working else None))

    def _submit(self, pool: futures.Executor, action: Callable[[], None]) -> futures.Future[None] | None:
        with contextlib.suppress(RuntimeError):  # stopped meanwhile
            return pool.submit(messages.guarded, self._post, action)
        return None

    def _pull(self, tracked: _Tracked) -> None:
        with contextlib.suppress(OrchestratorError):  # the next look finds the same trouble
            while (now := tracked.last) and now.log_size > tracked.pulled and tracked.phase == "watch":
                text = collecting.pull_log(tracked.work, self._host)
                tracked.pulled = now.log_size
                if step := self._site.builder(tracked.work.build.target).step(text):
                    tracked.step = step
                    self._report(tracked, tracked.last or now)

    def _collect(self, tracked: _Tracked, ending: Ending) -> None:
        def watch_again() -> None:
            if tracked.phase == "collected":
                tracked.phase, tracked.last = "watch", None

        def collect() -> None:
            if tracked.pull and not tracked.pull.cancel():
                tracked.pull.result()
            try:
                self._post(collecting.collect(tracked.work, ending, self._site))
            except UnreachableError:
                self._stopped.wait(messages.RECONNECT_SECONDS)
                self._orders.put([watch_again])
                self._executor.interrupt()

        if tracked.last and tracked.last.job:
            self._see(tracked, tracked.last)
        tracked.phase = "collected"
        self._submit(self._collections, collect)


def _output(seen: Observation) -> tuple[int, float, str]:
    return seen.log_size, seen.active, seen.note
