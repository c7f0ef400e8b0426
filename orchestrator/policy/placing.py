"""`decide`: which ready builds start now, where, and with how many cores."""

import heapq
import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from orchestrator.model.resources import Capacity, Grant
from orchestrator.model.state import BuildState, RunState, TargetState

from . import grants
from .room import Room


class Start(NamedTuple):
    key: str
    host: str
    grant: Grant


def decide(
    state: RunState,
    capacities: Mapping[str, Capacity],
    now: float,
    refused: Collection[tuple[str, str]] = (),
) -> list[Start]:
    """`capacities` has the hosts that answer. `refused` pairs a target with a host that it may not use."""
    running = sum(target.running for target in state.targets.values())
    slots = (state.request.jobs or math.inf) - running
    if slots <= 0 or not any(target.ready for target in state.targets.values()):
        return []
    rooms = {name: Room(state, name, capacity, now) for name, capacity in capacities.items()}
    # Targets take turns, the one with the fewest running builds first.
    turns = [
        (target.running, name, _placements(state, target, _usable(target, rooms, refused), now))
        for name, target in state.targets.items()
    ]
    heapq.heapify(turns)
    while turns and slots:
        count, name, placements = heapq.heappop(turns)
        if next(placements, None):
            slots -= 1
            heapq.heappush(turns, (count + 1, name, placements))
    starts = [Start(key, name, grant) for name, room in rooms.items() for key, grant in room.grants()]
    return sorted(starts, key=lambda start: state.builds[start.key].rank)


def _usable(
    target: TargetState, rooms: Mapping[str, Room], refused: Collection[tuple[str, str]]
) -> list[Room]:
    answering = [rooms[name] for name in target.hosts if name in rooms]
    return [room for room in answering if (target.plan.target, room.name) not in refused]


def _placements(state: RunState, target: TargetState, rooms: list[Room], now: float) -> Iterator[BuildState]:
    """Takes room for each ready build that fits, longest chain first."""
    for place, (_, key) in enumerate(target.ready, 1):
        if not any(room.open for room in rooms):
            return
        build = state.builds[key]
        if grants.changes(build).not_before > now:
            continue
        fitting = _fitting(build, rooms)
        offers = [(cores, room) for room in fitting if (cores := room.offer(build))]
        if offers:
            cores, room = max(offers, key=lambda offer: (offer[0], offer[1].appeal))
            room.take(build, cores, len(target.ready) - place)
            yield build
        elif holders := [room for room in fitting if room.could_hold(build)]:
            # Or small builds would slip past it for ever.
            min(holders, key=lambda room: room.first_fit(build)[0]).hold_for(build)


def _fitting(build: BuildState, rooms: list[Room]) -> list[Room]:
    rule, retry = build.demand.rule, grants.changes(build)
    able = [
        room
        for room in rooms
        if (rule.hosts is None or room.name in rule.hosts) and not grants.shortfall(rule, room.capacity)
    ]
    large = [room for room in able if room.capacity.memory >= grants.promised_memory(build)] or able
    sound = [room for room in large if not room.set_aside] or large
    return [room for room in sound if room.name not in retry.avoid_hosts] or sound
