"""The hits in one stretch of a log, in bounded memory, and which of them is decisive."""

import re
from collections import defaultdict

from orchestrator.diagnosis.rule import Hit, Rank, Rule
from orchestrator.diagnosis.scan import Line

_MOST_CAPTURES = 500
_KEPT_PER_RANK = 3
_TAIL_LINES = 12

# Distances in bytes. Weak lines are common in healthy output, so they count only close to the failure.
_SAME_MESSAGE = 400
_NEAR = 4000
_FAR = 20_000
_STALE = 100_000  # a program that prints this much after an error, and no failed exit, has tolerated it

_SAYS_NOTHING = re.compile(
    r"""g?make(?:\[\d+\])?:\ (?:Leaving|Entering|\*\*\*) | \(at\ \S+\ in\ \S+\)$ | Output\ \(std | \W*$
      | ==\  | >>\  | \++\  | Callstack: | easybuild/\S+\ in\ | Warnings\ and\ errors\ \( | RPM\ build\s
      | [Uu]sage:\  | Try\ .*--help | (?:[Pp]lease\ )?[Ss]ee\ .*(?:details|information|\.log|output|--help)
      | A\ full\ log\ can | \*\ removing\  | \S+:\ recipe\ for\ target | (?:note|hint):\s
      | error:\ subprocess-exited | \u00d7\  | │\ exit\ code | (?:real|user|sys)\s+\d+m""",
    re.VERBOSE,
)
_UNMATCHED = Rule("unmatched", ())


def unmatched(line: Line, rank: Rank = Rank.VAGUE, focus: int = 0) -> Hit:
    """A line that stands out only by where it is."""
    return Hit(_UNMATCHED, rank, 0, line.offset, (line.quote(focus),), ())


class Evidence:
    def __init__(self, start: int) -> None:
        self._start = start
        self._hits: dict[Rank, list[Hit]] = {}
        self._latest_offset: dict[Rank, int] = {}
        self._collected: defaultdict[str | None, set[str]] = defaultdict(set)
        self._last_words: Hit | None = None
        self._job_failed = False  # make or its like said so, where one tool's exit may be only a probe
        self._first_failure: int | None = None  # where a command was first said to have failed

    @property
    def saw_exit(self) -> bool:
        return Rank.EXIT in self._hits

    @property
    def shows_failure(self) -> bool:
        return any(rank > Rank.VAGUE for rank in self._hits)

    def holds(self, rank: Rank) -> bool:
        """Whether a line names a failure at least this firmly."""
        return any(held >= rank for held in self._hits)

    def add(self, hit: Hit, line: Line) -> None:
        if hit.rank is Rank.RECOVERY:
            self._recover()
            return
        if hit.rank is Rank.EXIT:
            self.end_output(line)
            self._job_failed |= hit.rule.category is None
        if self._first_failure is None and (hit.rank is Rank.EXIT or hit.rule.name == "job-failed"):
            self._first_failure = hit.offset
        if hit.rank is Rank.CAUSE and self._is_tolerated(hit.offset):
            del self._hits[Rank.CAUSE]
        collected = self._collected[hit.rule.category]
        if hit.rule.collect and len(collected) < _MOST_CAPTURES:
            collected.update(hit.captures)
        kept = self._hits.setdefault(hit.rank, [])
        if hit.rank in (Rank.SYMPTOM, Rank.GENERIC, Rank.VAGUE) and kept and self._supersedes(hit, kept[0]):
            kept.clear()
        self._latest_offset[hit.rank] = hit.offset
        kept.append(hit)
        kept.sort(key=lambda each: (each.precedence >= 0, each.offset, each.precedence))
        del kept[_KEPT_PER_RANK:]

    def end_output(self, line: Line) -> None:
        """Remembers what was printed last before `line`, which is often the cause when no rule knows it."""
        if self._last_words or self.saw_exit:
            return
        for earlier in line.before(_TAIL_LINES):
            if earlier.offset > self._start and not _SAYS_NOTHING.match(earlier.text):
                self._last_words = unmatched(earlier)
                return

    def decisive(self) -> Hit | None:
        for rank in (Rank.OVERRIDING, Rank.ROOT, Rank.TEST, Rank.CAUSE):
            if (hit := self._first(rank)) and not (rank is Rank.CAUSE and self._ends_otherwise()):
                return hit
        best = None
        for hit in map(self._first, (Rank.SYMPTOM, Rank.GENERIC, Rank.VAGUE)):
            if hit and (not best or self._is_much_closer(hit, best)):
                best = hit
        notice, last_words = self._first(Rank.NOTICE), self._last_words
        if last_words and notice and last_words.offset in (hit.offset for hit in self._hits[Rank.NOTICE]):
            last_words = None
        if best and best.rank is Rank.VAGUE and notice and not last_words:
            best = None
        if best and last_words:
            reach = _SAME_MESSAGE if best.rank is Rank.VAGUE else _FAR
            best = best if last_words.offset - self._latest_offset[best.rank] <= reach else None
        return best or last_words or notice or self._first(Rank.EXIT)

    def support(self, decisive: Hit) -> list[str]:
        """Further lines worth showing, the most telling first."""
        ranks = [
            rank for rank in sorted(self._hits, reverse=True) if rank >= Rank.EXIT or rank is Rank.NOTICE
        ]
        return [
            hit.lines[0]
            for rank in ranks
            for hit in self._hits[rank][: None if rank is decisive.rank else 1]
            if rank is not Rank.SYMPTOM or abs(hit.offset - decisive.offset) < _NEAR
        ]

    def collected(self, category: str | None) -> set[str]:
        return self._collected[category]

    def _first(self, rank: Rank) -> Hit | None:
        return self._hits[rank][0] if rank in self._hits else None

    def _recover(self) -> None:
        """The program went on, so its earlier errors were harmless; unless a parallel job has failed."""
        if not self._job_failed:
            self._last_words = self._first_failure = None
            self._hits = {rank: hits for rank, hits in self._hits.items() if rank >= Rank.TEST}
            self._collected = defaultdict(set, {"test": self._collected["test"]})

    def _is_tolerated(self, offset: int) -> bool:
        """Whether the program went far beyond its causes before this place, and before any command failed."""
        if self._first_failure is not None:
            offset = min(offset, self._first_failure)
        return Rank.CAUSE in self._hits and offset - self._latest_offset[Rank.CAUSE] > _STALE

    def _ends_otherwise(self) -> bool:
        symptom = self._first(Rank.SYMPTOM)
        if not symptom or self._first_failure is None:
            return False
        return abs(self._first_failure - symptom.offset) < _NEAR and self._is_tolerated(symptom.offset)

    def _supersedes(self, hit: Hit, earlier: Hit) -> bool:
        """Of weak lines, the best is the start of the last message before the first failed exit."""
        if self.saw_exit:
            return False
        is_same_message = hit.offset - self._latest_offset[hit.rank] <= _SAME_MESSAGE
        return not is_same_message or (hit.rank is Rank.SYMPTOM and hit.rule is not earlier.rule)

    def _is_much_closer(self, weaker: Hit, stronger: Hit) -> bool:
        exit_hit = self._first(Rank.EXIT)
        if exit_hit and weaker.offset > exit_hit.offset:
            return False
        if exit_hit and stronger.offset > exit_hit.offset + _NEAR:
            return True
        return weaker.rank is not Rank.VAGUE and weaker.offset - stronger.offset > _NEAR
