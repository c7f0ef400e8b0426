"""What a report takes from an attempt's logs. They may be gzipped and huge, so all is read in blocks."""

import contextlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick

from orchestrator.diagnosis.stream import blocks
from orchestrator.model.views import AttemptView
from orchestrator.reports.redaction import secret_values
from orchestrator.reports.secrets import CLUES, PHRASES, is_secret_name

_BEFORE, _AFTER, _TAIL = 14, 10, 25  # lines
_LINE_BYTES = 4000  # well over what is shown, so that a secret is whole when it is looked for
_NOT_LOGS = (".rpm", ".new")
_WHOLE_QUOTE = 300  # bytes; a diagnosis may have clipped a longer line
_NAME_START = re.compile(rb"[\w-]*")
_NAME_END = re.compile(rb"""[\w-]{0,100}+(?=[=:'"\\ \t])""")
_URL_WITH_SECRET = re.compile(rb"://\S{0,500}?[@?]")


class Excerpt(NamedTuple):
    file: str
    first: int  # the number of its first line
    text: str
    decisive: int | None = None  # the number of the line that the diagnosis quotes


def excerpt(attempt: AttemptView) -> Excerpt | None:
    """The lines around the decisive one, from whichever log has it; failing that, the live log's end."""
    quoted = attempt.diagnosis.failure_lines if attempt.diagnosis else ()
    wanted = _pattern(quoted[0]) if quoted else None
    live = Path(attempt.log).name
    tail = None
    for path in sorted(_logs(attempt.directory), key=lambda path: path.name not in (live, f"{live}.gz")):
        found = _read(path, wanted)
        if found and (found.decisive or not wanted):
            return found
        tail = tail or found
    return tail


def secrets_in_logs(directory: str) -> Iterator[set[str]]:
    """The secrets that each block of each log gives away."""
    for path in _logs(directory):
        for block in _blocks(path):
            lines = set(_suspect_lines(block))
            yield {value for line in lines for value in secret_values(line.decode(errors="replace"))}


def _logs(directory: str) -> list[Path]:
    """All that was collected, the fullest first."""
    paths = Path(directory).rglob("*")
    return sorted(
        (path for path in paths if path.suffix not in _NOT_LOGS), key=lambda path: (-_size(path), path)
    )


def _size(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.stat().st_size
    return 0


def _blocks(path: Path) -> Iterator[bytes]:
    """A running controller may gzip the log after it was listed."""
    for candidate in (path, Path(f"{path}.gz")):
        with contextlib.suppress(OSError), candidate.open("rb") as stream:
            yield from blocks(stream)
            return


def _pattern(quoted: str) -> re.Pattern[bytes]:
    """The words must end their line, or a command that mentions them would be taken for the error."""
    line = quoted.strip().encode(errors="replace")
    ending = rb"[ \t]*$" if len(line) <= _WHOLE_QUOTE else b""
    return re.compile(re.escape(line[:_WHOLE_QUOTE]) + ending, re.MULTILINE)


def _read(path: Path, wanted: re.Pattern[bytes] | None) -> Excerpt | None:
    name = path.name.removesuffix(".gz")
    kept, newlines = b"", 0
    rest = _blocks(path)
    for block in rest:
        if wanted and (match := wanted.search(block)):
            at = match.start()
            number = newlines + block.count(b"\n", 0, at) + 1
            *before, start = _last_lines(kept + block[:at], _BEFORE + 1)
            following = (block[at:] + next(rest, b"")).removesuffix(b"\n")
            end, *after = following.split(b"\n", _AFTER + 1)[: _AFTER + 1]
            return Excerpt(name, number - len(before), _text([*before, start + end, *after]), number)
        newlines += block.count(b"\n")
        kept = b"\n".join(_last_lines(kept + block, _TAIL + 1))
    lines = kept.removesuffix(b"\n").split(b"\n")
    first = newlines - kept.count(b"\n") + 1
    return Excerpt(name, first, _text(lines)) if kept.strip() else None


def _last_lines(text: bytes, count: int) -> list[bytes]:
    return [line[:_LINE_BYTES] for line in text.rsplit(b"\n", count)[-count:]]


def _text(lines: list[bytes]) -> str:
    return b"\n".join(line[:_LINE_BYTES] for line in lines).decode(errors="replace")


@cache
def _clues() -> BytesAhoCorasick:
    return BytesAhoCorasick([clue.encode() for clue in CLUES])


def _suspect_lines(block: bytes) -> Iterator[bytes]:
    """A quick sieve, since the patterns that find secrets are far too slow for every line."""
    line_end = 0
    for index, start, _ in _clues().find_matches_as_indexes(block.lower(), overlapping=True):
        if start >= line_end and _is_suspect(block, start, CLUES[index]):
            line_end = block.find(b"\n", start) + 1 or len(block)
            yield block[block.rfind(b"\n", 0, start) + 1 : line_end]


def _is_suspect(block: bytes, start: int, clue: str) -> bool:
    if clue == "://":
        return bool(_URL_WITH_SECRET.match(block, start))
    if clue in PHRASES:
        return True
    end = _NAME_END.match(block, start)
    beginning = end and _NAME_START.match(block[max(0, start - 100) : start][::-1])
    return bool(end and beginning and is_secret_name((beginning[0][::-1] + end[0]).decode()))
