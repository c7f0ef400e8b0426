"""The loop that drives a run. `resume` is this same loop, after the journal has been replayed."""

import os
import queue
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from orchestrator.agent import files
from orchestrator.journal.run import Order
from orchestrator.journal.store import History
from orchestrator.model import events
from orchestrator.model.attempt import Attempt, Ending
from orchestrator.model.protocols import Work
from orchestrator.model.resources import Grant
from orchestrator.model.state import BuildState
from orchestrator.model.units import some
from orchestrator.policy import grants
from orchestrator.policy.placing import decide
from orchestrator.policy.retries import nothing_provides

from . import collecting, fetching, messages, verdicts
from .board import Board
from .hosts import Hosts
from .ledger import Ledger
from .ports import Site, Watcher

TICK_SECONDS = 0.5
MOVE_AFTER_SECONDS = 10  # an isolated attempt leaves a host that is out of reach for this long
DEAD_AFTER_SECONDS = 5  # a host that the user calls dead has this long to prove otherwise


class Engine:
    def __init__(self, ledger: Ledger, site: Site, history: History, watcher: Watcher) -> None:
        self._ledger = ledger
        self._state = ledger.state
        self._site = site
        self._history = history
        self._watcher = watcher
        self._inbox: queue.SimpleQueue[messages.Message] = queue.SimpleQueue()
        self._ended = {
            attempt.attempt.token: (build, attempt.attempt)
            for build in self._state.builds.values()
            for attempt in build.attempts
            if attempt.ending
        }
        self._hosts = Hosts(site, self._state, self._inbox.put, watcher, self._ended_work)
        self._packer = ThreadPoolExecutor(1)
        self._fetching: dict[str, str] = {}  # the host, by build
        self._board = Board(ledger, watcher, site.config.stall_after)
        self._declared_dead: dict[str, float] = {}
        self._moved_at = time.time()

    def run(self, order: Order) -> None:
        """Until the run has ended or can go no further. With an order to cancel, it starts nothing."""
        try:
            self._adopt()
            self._obey(order)
            self._hosts.start()
            self._loop(order.canceled(self._state) if order.cancel or order.cancel_all else None)
            if self._state.finished and not self._state.ended:
                self._record(events.RunEnded(time.time(), self._state.outcome))
            self._show(time.time())
            self._hosts.leave()
            self._packer.shutdown()
        finally:
            self._hosts.stop()
            self._packer.shutdown(wait=False, cancel_futures=True)

    def _loop(self, stopping: Collection[str] | None) -> None:
        next_tick = 0.0
        while not self._state.finished:
            news = list(self._messages(max(0, next_tick - time.monotonic())))
            for message in news:
                self._handle(message)
            now, ticking = time.time(), time.monotonic() >= next_tick
            if ticking:
                next_tick = time.monotonic() + TICK_SECONDS
                self._tick(now)
            elif all(isinstance(message, messages.Progress) for message in news):
                continue
            self._hosts.release_unwanted(now, self._fetching.values())
            if stopping is None and not self._hosts.gathering(now):
                self._launch(now)
                self._fetch(now)
            self._hosts.flush()
            if ticking and not (self._can_go_on(now) if stopping is None else self._can_stop(stopping, now)):
                return

    def _messages(self, wait: float) -> Iterator[messages.Message]:
        try:
            yield self._inbox.get(timeout=wait)
        except queue.Empty:
            return
        for _ in range(self._inbox.qsize()):
            yield self._inbox.get()

    def _record(self, *news: events.Event) -> None:
        self._ledger.record(*news)
        for event in news:
            self._watcher.recorded(self._state, event)

    def _ended_work(self, token: str) -> Work | None:
        return self._ledger.work(*self._ended[token]) if token in self._ended else None

    def _adopt(self) -> None:
        for build in self._state.builds.values():
            for attempt in build.attempts:
                directory = self._ledger.folder.attempt(build.build, attempt.attempt.number)
                if attempt.ending is None:
                    driver = self._hosts.driver(attempt.attempt.host)
                    work, seen = self._ledger.work(build, attempt.attempt), attempt.seen is not None
                    driver.take(work, fresh=False, seen=seen, canceling=build.canceling)
                elif os.path.exists(f"{directory}/{collecting.BACKEND_LOG}"):
                    self._packer.submit(collecting.pack, Path(directory))

    def _current(self, work: Work) -> bool:
        """False for news of an attempt that has been given up meanwhile."""
        build = self._state.builds[work.build.key]
        return build.status == "running" and build.attempts[-1].attempt.token == work.attempt.token

    def _handle(self, message: messages.Message) -> None:
        match message:
            case BaseException():
                raise message
            case messages.HostUp():
                self._hosts.arrived(message)
            case messages.HostDown():
                self._hosts.failed(message)
            case messages.Released():
                self._hosts.released(message)
            case messages.FetchEnded():
                self._fetched(message)
            case messages.Seen() if self._current(message.work):
                self._record(events.AttemptSeen(time.time(), message.work.build.key, message.job))
            case messages.Progress() if self._current(message.work):
                self._board.update(message)
            case messages.Ended() if self._current(message.work):
                self._end(message)

    def _attempt(self, build: BuildState, host: str, grant: Grant) -> Attempt:
        lost = [each.attempt.token for each in build.attempts if each.ending and each.ending.reason == "lost"]
        return Attempt(
            len(build.attempts) + 1,
            files.unique(),
            host,
            grant,
            build.build.digest,
            build.check_only,
            tuple(lost),
            self._hosts.folders[host],
        )

    def _launch(self, now: float) -> None:
        state, hosts = self._state, self._hosts
        started = [
            events.AttemptStarted(now, key, self._attempt(state.builds[key], host, grant))
            for key, host, grant in decide(state, hosts.capacities, now, hosts.refused)
        ]
        if started:
            self._record(*started)
        for event in started:
            work = self._ledger.work(state.builds[event.key], event.attempt)
            hosts.drivers[event.attempt.host].take(work, fresh=True)
        hosts.allocate(now)

    def _fetch(self, now: float) -> None:
        for name, target in self._state.targets.items():
            host = next((host for host in target.hosts if self._hosts.usable(name, host)), None)
            for _, key in target.unfetched:
                if host is None or len(self._fetching) >= fetching.AT_ONCE:
                    break
                build = self._state.builds[key]
                if key not in self._fetching and grants.changes(build).not_before <= now:
                    self._start_fetch(build, host)

    def _start_fetch(self, build: BuildState, host: str) -> None:
        self._fetching[build.build.key] = host
        work = self._ledger.work(build, self._attempt(build, host, Grant(cores=1, memory=0)))
        messages.spawn(self._inbox.put, lambda: self._inbox.put(fetching.fetch(work, self._site)))

    def _fetched(self, message: messages.FetchEnded) -> None:
        work, key = message.work, message.work.build.key
        del self._fetching[key]
        if message.unreachable or self._state.builds[key].status != "waiting":
            return
        if message.diagnosis is None:
            self._hosts.served(work.attempt.host)
            self._record(events.Fetched(time.time(), key))
            return
        # Seen, so that after a crash between these lines it counts as lost and is never launched.
        self._record(
            events.AttemptStarted(time.time(), key, work.attempt), events.AttemptSeen(time.time(), key)
        )
        fetching.keep_logs(work)
        self._end(messages.Ended(work, Ending(), message.diagnosis))

    def _end(self, ended: messages.Ended) -> None:
        work, wait = ended.work, self._site.config.retry_wait
        event, record = verdicts.judge(
            self._state, ended, self._history, self._hosts.known, time.time(), wait
        )
        collecting.log(work.directory, verdicts.account(event))
        collecting.mark(work.directory, ended.ending)
        if ended.ending.reason not in ("canceled", "lost"):
            self._history.add(record)
        self._record(event)
        self._board.forget(event.key)
        self._hosts.served(work.attempt.host, fault=self._state.builds[event.key].attempts[-1].host_fault)
        self._packer.submit(collecting.pack, work.directory)
        if driver := self._hosts.drivers.get(work.attempt.host):
            driver.drop(work.attempt.token)

    def _abandon(self, key: str, why: str) -> None:
        build = self._state.builds[key]
        ending = Ending(reason="lost", message=why)
        work = self._ledger.work(build, build.attempts[-1].attempt)
        self._end(messages.Ended(work, ending, self._site.diagnose([], ending)))

    def _obey(self, order: Order) -> None:
        builds = self._state.builds
        if keys := order.canceled(self._state):
            self._record(events.CancelRequested(time.time(), keys))
        for attempt in [builds[key].attempts[-1].attempt for key in keys if builds[key].canceling]:
            self._hosts.drivers[attempt.host].cancel(attempt.token)
        self._declared_dead |= dict.fromkeys(order.dead, time.time())

    def _tick(self, now: float) -> None:
        self._ledger.folder.check_ours()
        for order in self._ledger.folder.orders():
            self._obey(order)
        self._take_over(now)
        self._move_isolated(now)
        self._stop_awaiting(now)
        self._show(now)

    def _take_over(self, now: float) -> None:
        """The user's word counts only for what is really silent."""
        hosts = self._hosts
        for name, since in list(self._declared_dead.items()):
            silent = name in hosts.outages or (name not in hosts.known and now > since + DEAD_AFTER_SECONDS)
            dead = hosts.running(name) if silent else hosts.running(name) & self._board.held()
            if dead or not hosts.running(name):
                del self._declared_dead[name]
                for key in list(dead):
                    self._abandon(key, f"{name} was declared dead")
            elif now > since + self._site.config.hosts[name].silence + DEAD_AFTER_SECONDS:
                del self._declared_dead[name]
                self._watcher.notice(f"{name} answers, so its builds stay there")

    def _move_isolated(self, now: float) -> None:
        for name, outage in self._hosts.outages.items():
            for key in list(self._hosts.running(name)):
                build = self._state.builds[key]
                due = now >= outage.since + min(MOVE_AFTER_SECONDS, self._site.config.hosts[name].silence)
                if (
                    due
                    and self._state.targets[build.build.target].plan.isolated
                    and self._hosts.could_take(build)
                ):
                    self._abandon(key, f"{name} went out of reach")

    def _stop_awaiting(self, now: float) -> None:
        for target in self._state.targets.values():
            while target.awaiting and not (target.running or target.ready or target.unfetched):
                key = min(target.awaiting)
                lacks = grants.changes(self._state.builds[key]).awaits
                self._record(events.GaveUp(now, key, nothing_provides(lacks)))

    def _watched(self) -> set[str]:
        """The running builds whose end we would see."""
        hosts = self._hosts
        answering = (name for name in hosts.drivers if name not in hosts.outages)
        return {key for name in answering for key in hosts.running(name)} - self._board.held()

    def _can_stop(self, keys: Collection[str], now: float) -> bool:
        left = {key for key in keys if not self._state.builds[key].finished}
        return bool(left) and bool(left & self._watched() or self._hosts.worth_waiting(now))

    def _can_go_on(self, now: float) -> bool:
        if self._watched() or self._fetching or not self._inbox.empty():
            self._moved_at = now
            return True
        if self._board.held() and now < self._moved_at + self._site.config.give_up_after:
            return True
        targets = self._state.targets.values()
        queued = [self._state.builds[key] for each in targets for _, key in each.ready + each.unfetched]
        if any(grants.changes(build).not_before > now for build in queued) or self._hosts.worth_waiting(now):
            return True
        if queued:
            self._watcher.notice(
                f"no host that answers can take {some([each.build.name for each in queued])}"
            )
        return False

    def _show(self, now: float) -> None:
        notes = dict.fromkeys(self._fetching, "fetching sources")
        for name in self._hosts.outages:
            notes |= dict.fromkeys(self._hosts.running(name), f"held: {name} is out of reach")
        self._board.show(now, notes, self._hosts.troubles(now))
