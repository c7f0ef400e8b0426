"""Plays a run through the real policy, with durations in place of builds."""

import heapq
from collections.abc import Callable, Mapping

from orchestrator.model import events
from orchestrator.model.attempt import Attempt, Ending
from orchestrator.model.resources import Capacity
from orchestrator.model.state import RunState

from .placing import Start, decide
from .transitions import apply


def simulate(
    planned: events.Planned,
    capacities: Mapping[str, Capacity],
    seconds: Callable[[Start], float] = lambda start: start.grant.expected,
) -> RunState:
    """The state once nothing more can run. Its clock starts at 0, so `updated` is the time that it took."""
    state = RunState()
    apply(state, planned)
    state.updated = now = 0.0
    for key in [key for target in state.targets.values() for _, key in target.unfetched]:
        apply(state, events.Fetched(now, key))
    endings: list[tuple[float, str]] = []
    while True:
        for start in decide(state, capacities, now):
            apply(state, events.AttemptStarted(now, start.key, Attempt(1, "", start.host, start.grant, "")))
            heapq.heappush(endings, (now + seconds(start), start.key))
        if not endings:
            return state
        now = endings[0][0]
        while endings and endings[0][0] == now:
            apply(state, events.AttemptEnded(now, heapq.heappop(endings)[1], Ending(success=True)))
