"""Places a dependency graph in rows that fit a page: Sugiyama's method, with a bound on the width.

A row of a software stack can hold hundreds of modules, so the usual unbounded rows give a picture several
screens wide. Here a full row spills into the next, and all that leaves one box shares a single lane.
"""

import heapq
import math
from bisect import bisect_right, insort
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

Edge = tuple[int, int]  # what is needed, and what needs it

BOX_HEIGHT = 36
LANE_LIMIT = 400  # boxes; in a bigger graph lanes would fill the page, so lines pass behind the boxes

_ROW_WIDTH = 900
_BOX_GAP = 12
_LANE_GAP = 7
_ROW_GAPS = 18, 64  # the least and the most
_SLACK = 1.2  # room beside the fullest row, in which lanes can run straight
_SWEEPS = 12


class Layout(NamedTuple):
    width: float
    height: float
    corners: list[tuple[float, float]]  # each box's top left
    paths: dict[Edge, str]  # in SVG's notation


@dataclass(eq=False)
class _Slot:
    """A box, or a lane's passage through a row."""

    width: float
    row: int
    above: list["_Slot"] = field(default_factory=list)
    below: list["_Slot"] = field(default_factory=list)
    x: float = 0


def lay_out(widths: Sequence[float], edges: Sequence[Edge]) -> Layout:
    """Boxes are numbered so that each comes after those that it needs."""
    if not widths:
        return Layout(0, 0, [], {})
    dependents: list[list[int]] = [[] for _ in widths]
    needs: list[list[int]] = [[] for _ in widths]
    for source, end in edges:
        dependents[source].append(end)
        needs[end].append(source)
    room = max(_ROW_WIDTH, 80 * math.sqrt(len(widths)))
    spans = [width + _BOX_GAP for width in widths]
    boxes = [
        _Slot(width, row) for width, row in zip(widths, _rows(spans, needs, dependents, room), strict=True)
    ]
    has_lanes = len(boxes) <= LANE_LIMIT
    lanes = [
        _lane(box, [boxes[end] for end in ends], has_lanes)
        for box, ends in zip(boxes, dependents, strict=True)
    ]

    rows: list[list[_Slot]] = [[] for _ in range(max(box.row for box in boxes) + 1)]
    for lane in lanes:
        for slot in lane:
            rows[slot.row].append(slot)
    sweeps = _SWEEPS if has_lanes else 2
    if has_lanes:
        rows = _untangled(rows)
    width = _spread(rows, sweeps, reorder=not has_lanes)
    tops = _tops(rows)
    corners = [(round(box.x - box.width / 2, 1), tops[box.row]) for box in boxes]
    paths = {(source, end): _path(lanes[source], boxes[end], tops) for source, end in edges}
    return Layout(round(width), tops[-1] + BOX_HEIGHT, corners, paths)


def _rows(spans: list[float], needs: list[list[int]], dependents: list[list[int]], room: float) -> list[int]:
    """Fills rows from the top, the longest chain first, then lowers boxes towards what needs them."""
    backwards = range(len(spans) - 1, -1, -1)
    chain = [0] * len(spans)
    for box in backwards:
        chain[box] = 1 + max((chain[end] for end in dependents[box]), default=0)
    unmet = [len(each) for each in needs]
    ready = sorted((-chain[box], box) for box in backwards if not unmet[box])
    row = [0] * len(spans)
    used: list[float] = []
    while ready:
        placed: list[int] = []
        used.append(0)
        while ready and (not placed or used[-1] + spans[ready[0][1]] <= room):
            _, box = heapq.heappop(ready)
            placed.append(box)
            row[box] = len(used) - 1
            used[-1] += spans[box]
        for end in (end for box in placed for end in dependents[box]):
            unmet[end] -= 1
            if not unmet[end]:
                heapq.heappush(ready, (-chain[end], end))

    reach = [max((row[end] for end in ends), default=0) for ends in dependents]
    for box in backwards:
        for lower in range(min((row[end] for end in dependents[box]), default=0) - 1, row[box], -1):
            # Its own lane gets shorter, which pays for making one other lane longer.
            if used[lower] + spans[box] <= room and sum(reach[need] < lower for need in needs[box]) <= 1:
                used[row[box]] -= spans[box]
                used[lower] += spans[box]
                row[box] = lower
                for need in needs[box]:
                    reach[need] = max(reach[need], lower)
                break
    numbers = {old: new for new, old in enumerate(sorted(set(row)))}
    return [numbers[each] for each in row]


def _lane(box: _Slot, ends: list[_Slot], has_lanes: bool) -> list[_Slot]:
    """The box, then its passage through each row down to the last box that needs it."""
    last = max((end.row for end in ends), default=0) if has_lanes else 0
    lane = [box, *(_Slot(0, row) for row in range(box.row + 1, last))]
    branches = [(lane[min(end.row - box.row, len(lane)) - 1], end) for end in ends]
    for upper, lower in (*pairwise(lane), *branches):
        upper.below.append(lower)
        lower.above.append(upper)
    return lane


def _mean(slots: list[_Slot], default: float) -> float:
    return sum(slot.x for slot in slots) / len(slots) if slots else default


def _number(row: list[_Slot]) -> None:
    for position, slot in enumerate(row):
        slot.x = (position + 0.5) / len(row)


def _untangled(rows: list[list[_Slot]]) -> list[list[_Slot]]:
    """Sorts each row by where its neighbours are, down and up in turn, and keeps the best order seen."""
    for row in rows:
        _number(row)
    best, fewest = rows, math.inf
    for sweep in range(2 * _SWEEPS):
        downwards = sweep % 2 == 0
        for row in rows if downwards else reversed(rows):
            row.sort(key=lambda slot: _mean(slot.above if downwards else slot.below, slot.x))
            _number(row)
        for row in rows:
            _swap_neighbours(row)
        if (crossings := sum(map(_crossings, rows))) < fewest:
            best, fewest = [list(row) for row in rows], crossings
    return best


def _swap_neighbours(row: list[_Slot]) -> None:
    for position in range(len(row) - 1):
        left, right = row[position : position + 2]
        sides = (left.above, right.above), (left.below, right.below)
        if sum((a.x > b.x) - (a.x < b.x) for ours, theirs in sides for a in ours for b in theirs) > 0:
            row[position : position + 2] = right, left
            left.x, right.x = right.x, left.x


def _crossings(row: list[_Slot]) -> int:
    ends: list[float] = []
    count = 0
    for slot in row:
        count += sum(len(ends) - bisect_right(ends, end.x) for end in slot.below)
        for end in slot.below:
            insort(ends, end.x)
    return count


def _offsets(row: list[_Slot]) -> list[float]:
    """The centres of a row that is packed tight against the left edge."""
    steps = (
        (left.width + right.width) / 2 + (_BOX_GAP if left.width or right.width else _LANE_GAP)
        for left, right in pairwise(row)
    )
    return list(accumulate(steps, initial=row[0].width / 2))


def _spread(rows: list[list[_Slot]], sweeps: int, reorder: bool) -> float:
    """Moves each slot towards its neighbours, as far as its row allows. Returns the picture's width."""
    tight = [_offsets(row)[-1] + row[-1].width / 2 for row in rows]
    width = max(tight) * _SLACK
    for row, length in zip(rows, tight, strict=True):
        for slot, offset in zip(row, _offsets(row), strict=True):
            slot.x = offset + (width - length) / 2
    for _ in range(sweeps):
        for row in (*rows, *reversed(rows)):
            if reorder:
                row.sort(key=lambda slot: _mean(slot.above + slot.below, slot.x))
            _settle(row, width)
    return width


def _settle(row: list[_Slot], width: float) -> None:
    """Slots that want the same place move as one block, to the weighted mean of their wishes."""
    offsets = _offsets(row)
    slack = width - offsets[-1] - row[-1].width / 2
    blocks: list[tuple[float, float, int]] = []  # shift, weight, slots
    for slot, offset in zip(row, offsets, strict=True):
        neighbours = slot.above + slot.below
        # A lane cares most for running straight.
        pull = neighbours if slot.width else [each for each in neighbours if not each.width] or neighbours
        shift, weight, count = _mean(pull, slot.x) - offset, 1.0 if slot.width else 3.0, 1
        while blocks and blocks[-1][0] > shift:
            other_shift, other_weight, other_count = blocks.pop()
            shift = (shift * weight + other_shift * other_weight) / (weight + other_weight)
            weight, count = weight + other_weight, count + other_count
        blocks.append((shift, weight, count))
    shifts = (min(max(shift, 0), slack) for shift, _, count in blocks for _ in range(count))
    for slot, offset, shift in zip(row, offsets, shifts, strict=True):
        slot.x = offset + shift


def _tops(rows: list[list[_Slot]]) -> list[float]:
    """Rows stand further apart where many lines run sideways between them."""
    tops = [0.0]
    for row in rows[:-1]:
        sideways = sum(abs(end.x - slot.x) for slot in row for end in slot.below)
        tops.append(tops[-1] + BOX_HEIGHT + round(sorted((*_ROW_GAPS, 0.8 * math.sqrt(sideways)))[1]))
    return tops


def _path(lane: list[_Slot], end: _Slot, tops: list[float]) -> str:
    box, *passages = lane[: end.row - lane[0].row]
    last = passages[-1] if passages else box
    # Lines enter a box side by side, in the order that they come.
    place = sum(each.x < last.x for each in end.above)
    entry = end.x + (place - (len(end.above) - 1) / 2) * min(8, (end.width - 16) / len(end.above))
    x, y = box.x, tops[box.row] + BOX_HEIGHT
    path = f"M{x:.0f} {y:.0f}"
    for next_x, row in (*((slot.x, slot.row) for slot in passages), (entry, end.row)):
        middle = (y + tops[row]) / 2
        path += f"C{x:.0f} {middle:.0f} {next_x:.0f} {middle:.0f} {next_x:.0f} {tops[row]:.0f}"
        x, y = next_x, tops[row] + BOX_HEIGHT
        if row < end.row:
            path += f"V{y:.0f}"
    return path
