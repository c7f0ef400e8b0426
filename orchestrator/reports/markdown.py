"""Markdown that fits one comment on a pull request."""

import re
from collections.abc import Iterable, Sequence

from orchestrator.model.units import counted, duration_text, some
from orchestrator.reports.summary import TRIAGE_MEANINGS, Failure, Summary, diagnosis_of, where
from orchestrator.reports.templating import printable

LIMIT = 60_000  # bytes; GitHub takes 65,536 characters

_MARKS = {"succeeded": "✅", "failed": "❌", "canceled": "🚫"}
_SHORT_LIST = 10
_PLAIN_WORD = re.compile(r"""(?!www\.)[("']?[^\W_]+(?:['._/-][^\W_]+)*[)"'.,:;?]*""", re.IGNORECASE)


def write(summary: Summary) -> str:
    """Each section takes what room the more important ones have left."""
    blocks = _heading(summary)

    def room(share: float = 1) -> float:
        return share * LIMIT - sum(map(_size, blocks))

    detailed = _fitting((_failure(summary, failure) for failure in summary.failures), room(0.6))
    blocks += detailed
    if rest := [number for failure in summary.failures[len(detailed) :] for number in failure.builds]:
        blocks.append(_table(summary, counted(len(rest), "more failed build"), rest, room(0.8)))
    for state in ("running", "canceled", "blocked", "waiting", "succeeded"):
        if numbers := [number for number, build in enumerate(summary.builds) if build.state == state]:
            space = room(0.98) if state == "succeeded" else room(0.98) / 2
            blocks.append(_table(summary, f"{len(numbers):,} {state}", numbers, space))
    return printable("\n\n".join(blocks)) + "\n"


def _heading(summary: Summary) -> list[str]:
    run = summary.run
    counts = ", ".join(f"**{count:,}** {state}" for state, count in summary.counts.items())
    facts = [
        counts,
        f"Run {_code(run.run)}, started {summary.started}, {duration_text(summary.elapsed)} in all",
        f"Recipes: {_list(summary.recipes)}" if run.recipes else "",
        f"Targets: {_list(list(summary.targets))}" if summary.targets else "",
    ]
    if len(path := summary.longest_path) > 1:
        slowest = sorted(path, key=lambda number: -summary.seconds[number])[:3]
        times = [f"{_name(summary, number)} ({duration_text(summary.seconds[number])})" for number in slowest]
        total = f"{duration_text(summary.total_seconds(path))} over {len(path):,} builds"
        facts.append(f"Critical path: {total}; the slowest are {', '.join(times)}")
    if summary.recovered:
        names = [_name(summary, number) for number in summary.recovered]
        facts.append(f"Succeeded on a later attempt: {some(names)}")
    troubles = [f"Host {_code(host)}: {_prose(trouble)}" for host, trouble in run.hosts.items()]
    listed = "\n".join(f"- {fact}" for fact in (*facts, *troubles[:_SHORT_LIST]) if fact)
    return [f"## {_MARKS.get(run.state, '⏳')} {summary.headline}", listed]


def _failure(summary: Summary, failure: Failure) -> str:
    found = failure.diagnosis
    members = []
    for number in failure.builds[:_SHORT_LIST]:
        build = summary.builds[number]
        facts = [f"**{build.triage or 'FAILED'}**"]
        if build.triage and build.triage != "FAILED":
            facts[0] += f" ({TRIAGE_MEANINGS[build.triage].lower()})"
        if build.attempts:
            facts.append(f"attempt {build.attempts[-1].number} on {_code(where(build.attempts[-1]))}")
        members.append(f"- {_name(summary, number)}: {'; '.join(filter(None, [*facts, _prose(build.note)]))}")
    if len(failure.builds) > _SHORT_LIST:
        members.append(f"- and {len(failure.builds) - _SHORT_LIST:,} more with the same cause")
    step = f", in step {_code(found.step)}" if found.step else ""
    blocks = f" It blocks {counted(failure.blocks, 'build')}." if failure.blocks else ""
    parts = [
        f"### {_prose(found.summary)}",
        "\n".join(members),
        _fenced("\n".join(found.failure_lines)) if found.failure_lines else "",
        f"Category {_code(found.category)}{step}.{blocks} {_prose(found.advice)}".rstrip(),
    ]
    attempts = summary.builds[failure.builds[0]].attempts
    if attempts and (excerpt := summary.excerpt(attempts[-1])):
        source = f"{_name(summary, failure.builds[0])}, {_code(excerpt.file)}, from line {excerpt.first:,}:"
        parts.append(_folded("Log excerpt", f"{source}\n\n{_fenced(excerpt.text)}"))
    return "\n\n".join(filter(None, parts))


def _table(summary: Summary, title: str, numbers: list[int], room: float) -> str:
    rows = _fitting((_row(summary, number) for number in numbers), room - 300)
    table = "\n".join(["| Build | Time | Note |", "| --- | ---: | --- |", *rows]) if rows else ""
    rest = len(numbers) - len(rows)
    left_out = f"{rest:,} not listed here. The HTML report has every build." if rest else ""
    return _folded(title, "\n\n".join(filter(None, (table, left_out))))


def _row(summary: Summary, number: int) -> str:
    build = summary.builds[number]
    took = duration_text(summary.seconds[number]) if build.attempts else ""
    note = diagnosis_of(build).summary if build.state == "failed" else build.note
    cells = _name(summary, number), took, _prose(note)
    # Inside a table even code ends at a bar, and a backslash before the bar would undo its escape.
    return "| " + " | ".join(re.sub(r"\\*\|", r"\\|", cell) for cell in cells) + " |"


def _size(block: str) -> int:
    return len(printable(block).encode()) + 2


def _fitting(blocks: Iterable[str], room: float) -> list[str]:
    taken = []
    for block in blocks:
        if (room := room - _size(block)) < 0:
            break
        taken.append(block)
    return taken


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _name(summary: Summary, number: int) -> str:
    build = summary.builds[number]
    return _code(build.name) + (f" for {_code(build.target)}" if len(summary.targets) > 1 else "")


def _list(names: Sequence[str]) -> str:
    return some([_code(name) for name in names])


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _fenced(text: str) -> str:
    fence = _backticks(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def _code(text: str) -> str:
    text = " ".join(text.split())[:500]
    ticks, padding = _backticks(text, 1), " " * ("`" in text or not text)
    return f"{ticks}{padding}{text}{padding}{ticks}"


def _prose(text: str) -> str:
    """Any word that is not plain becomes code: a backslash would not stop a forge's @mentions and links."""
    words = re.findall(r"(?:`([^`]+)`|(\S+?))([.,:;]?)(?!\S)", text[:600])
    return " ".join(
        (word if _PLAIN_WORD.fullmatch(word) else _code(code or word)) + stop for code, word, stop in words
    )
