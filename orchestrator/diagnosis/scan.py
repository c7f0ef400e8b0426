"""Finds the lines that hold a keyword, with bounded work however many there are."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

WINDOW_BYTES = 2000  # of a longer line, only this much around a keyword is read
_LEAD_BYTES = 600
_NEIGHBOUR_BYTES = 8000
_QUOTE_CHARACTERS = 500
_QUOTE_LEAD = 200

# Reading a line costs one credit, and more if it is long. Without credit, a block is sampled.
_FIRST_CREDIT = 25_000
_BLOCK_CREDIT = 30
_LAST_BLOCKS = 4
_LAST_BLOCK_CREDIT = 6000
_BYTES_PER_CREDIT = 100

_PREFIX = re.compile(
    r"""(?:\s*(?:
        \[\s*\d+s\]                                                # Open Build Service
      | \[?\d{4}-\d\d-\d\d[T\ ]\d\d:\d\d:\d\d(?:[.,]\d+)?Z?\]?(?=\s|$)  # CI services
      | (?:[A-Z][a-z]{2}\ [\ \d]\d\ |\[)?\d\d:\d\d:\d\d\]?(?=\s|$)    # ts, Jenkins
      | (?:DEBUG|INFO)\ \w+\.py:\d+: | DEBUG:(?=\ )                # mock
      | \[(?:rank|default)\d+\]: | \d+:(?=\ )                      # torchrun, srun --label, ctest -V
      | \#\d+\ \d+\.\d+(?=\ )                                      # docker build
      | std(?:err|out):(?=\ )
    ))*\s*""",
    re.VERBOSE,
)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


class Line:
    """A line, or a window on a long one, that can still see its neighbours."""

    __slots__ = ("_buffer", "_end", "_start", "offset", "raw", "text")

    def __init__(self, buffer: bytes, buffer_offset: int, start: int, end: int) -> None:
        self._buffer, self._start, self._end = buffer, start, end
        self.offset = buffer_offset + start
        self.raw = buffer[start:end].decode(errors="replace").rstrip()
        self.text = _PREFIX.sub("", self.raw, count=1)  # what the program itself printed

    def quote(self, focus: int = 0) -> str:
        """The line as it stands, clipped around a position in `text`."""
        focus += len(self.raw) - len(self.text)
        start = max(0, min(focus - _QUOTE_LEAD, len(self.raw) - _QUOTE_CHARACTERS))
        return _CONTROL.sub("", self.raw[start : start + _QUOTE_CHARACTERS]).strip()

    def before(self, count: int) -> list["Line"]:
        """Lines that are not blank, the nearest first."""
        return list(islice((line for line in self._backwards() if line.text), count))

    def after(self, count: int) -> list["Line"]:
        return list(islice((line for line in self._forwards() if line.text), count))

    def _backwards(self) -> Iterator["Line"]:
        limit = max(0, self._start - _NEIGHBOUR_BYTES)
        end = self._buffer.rfind(b"\n", limit, self._start)
        while end > limit:
            start = max(limit, self._buffer.rfind(b"\n", limit, end))
            yield self._neighbour(start + 1, end)
            end = start

    def _forwards(self) -> Iterator["Line"]:
        limit = self._end + _NEIGHBOUR_BYTES
        start = self._buffer.find(b"\n", self._end, limit)
        while start >= 0 and (end := self._buffer.find(b"\n", start + 1, limit)) >= 0:
            yield self._neighbour(start + 1, end)
            start = end

    def _neighbour(self, start: int, end: int) -> "Line":
        return Line(self._buffer, self.offset - self._start, start, min(end, start + WINDOW_BYTES))


class Scanner:
    def __init__(self, keywords: Sequence[bytes], decoys: Sequence[bytes]) -> None:
        """A keyword does not count where it is part of a decoy."""
        self._count = len(keywords)
        search = partial(BytesAhoCorasick, [*keywords, *decoys], MatchKind.LeftmostLongest)
        self._dfa = cache(partial(search, Implementation.DFA))
        self._nfa = search(Implementation.ContiguousNFA)

    def lines(self, blocks: Iterable[bytes]) -> Iterator[Line]:
        """The lines with a keyword, in order, and then an empty one that marks the end."""
        credit = _FIRST_CREDIT
        lead, offset = b"\n", 0
        for block, upcoming, is_near_end in _with_lookahead(blocks):
            credit = max(credit, _LAST_BLOCK_CREDIT) if is_near_end else credit + _BLOCK_CREDIT
            # The faster automaton takes longer to build than a short log takes to search.
            search = self._dfa() if offset else self._nfa
            found = search.find_matches_as_indexes(block.lower())
            buffer = b"".join((lead, block, upcoming[:_NEIGHBOUR_BYTES], b"\n")) if found else b""
            read_to = 0
            for position in _affordable(found, self._count, credit):
                position += len(lead)
                if position >= read_to:
                    start, end, read_to = _window(buffer, position)
                    credit -= 1 + (end - start) // _BYTES_PER_CREDIT
                    yield Line(buffer, offset - len(lead), start, end)
            offset += len(block)
            lead = (lead + block[-_NEIGHBOUR_BYTES:])[-_NEIGHBOUR_BYTES:]
        yield Line(lead + b"\n", offset - len(lead), len(lead) + 1, len(lead) + 1)


def _with_lookahead(blocks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes, bool]]:
    queue: deque[bytes] = deque()
    for block in blocks:
        queue.append(block)
        if len(queue) > _LAST_BLOCKS:
            yield queue.popleft(), queue[0], False
    while queue:
        yield queue.popleft(), queue[0] if queue else b"", True


def _affordable(found: list[tuple[int, int, int]], keywords: int, credit: int) -> list[int]:
    """Every position if credit allows; else all of a rare keyword, and the first and last of a common one."""
    if len(found) <= credit:
        return [start for keyword, start, _ in found if keyword < keywords]
    by_keyword: defaultdict[int, list[int]] = defaultdict(list)
    for keyword, start, _ in found:
        if keyword < keywords:
            by_keyword[keyword].append(start)
    kept: list[list[int]] = []
    for index, positions in enumerate(sorted(by_keyword.values(), key=len)):
        half = max(1, credit // (len(by_keyword) - index) // 2)
        kept.append(positions if len(positions) <= 2 * half else positions[:half] + positions[-half:])
        credit -= len(kept[-1])
    return sorted(chain.from_iterable(kept))


def _window(buffer: bytes, position: int) -> tuple[int, int, int]:
    """The start and end of what to read for a keyword, and from where a keyword needs a window of its own."""
    earliest = max(0, position - _LEAD_BYTES)
    start = buffer.rfind(b"\n", earliest, position) + 1 or earliest
    end = buffer.find(b"\n", position, start + WINDOW_BYTES)
    if end >= 0:
        return start, end, end
    return start, start + WINDOW_BYTES, start + WINDOW_BYTES - _LEAD_BYTES
