"""Lays a run's attempts along one axis of time, in lanes for each host."""

import heapq
from typing import NamedTuple

from orchestrator.model.units import duration_text
from orchestrator.reports.summary import Summary, outcome

_LONG_PAUSE = 600  # seconds


class Bar(NamedTuple):
    build: int
    attempt: int
    lane: int
    start: float  # seconds along the axis
    length: float
    queued: float  # how much of its length was spent in a queue
    outcome: str


class Timeline(NamedTuple):
    length: float
    pauses: list[tuple[float, str]]  # where a long wait was cut out, and how long it was
    hosts: dict[str, list[Bar]]


def timeline(summary: Summary) -> Timeline:
    """Long spells with nothing running are cut out, or a run resumed a week later would show nothing."""
    attempts = [
        (number, attempt) for number, build in enumerate(summary.builds) for attempt in build.attempts
    ]
    attempts.sort(key=lambda pair: pair[1].started)
    hosts: dict[str, list[Bar]] = {host: [] for host in sorted({attempt.host for _, attempt in attempts})}
    lanes = {host: _Lanes() for host in hosts}
    pauses = []
    origin = attempts[0][1].started.timestamp() if attempts else 0
    reached = 0.0
    for number, attempt in attempts:
        start = attempt.started.timestamp() - origin
        if (pause := start - reached) > _LONG_PAUSE:
            pauses.append((reached, duration_text(pause)))
            origin, start = origin + pause, reached
        length = (summary.end(attempt) - attempt.started).total_seconds()
        queued = max(0, length - summary.attempt_seconds(attempt)) if attempt.job else 0
        lane = lanes[attempt.host].take(start, start + length)
        times = round(start, 2), round(length, 2), round(queued, 2)
        hosts[attempt.host].append(Bar(number, attempt.number, lane, *times, outcome(attempt)))
        reached = max(reached, start + length)
    return Timeline(max(reached, 1), pauses, hosts)


class _Lanes:
    def __init__(self) -> None:
        self._busy: list[tuple[float, int]] = []
        self._free: list[int] = []

    def take(self, start: float, end: float) -> int:
        """The topmost lane that is free."""
        while self._busy and self._busy[0][0] <= start:
            heapq.heappush(self._free, heapq.heappop(self._busy)[1])
        lane = heapq.heappop(self._free) if self._free else len(self._busy)
        heapq.heappush(self._busy, (end, lane))
        return lane
