"""The live view: overall progress, and each running build's step and elapsed time."""

import time
from collections import Counter
from collections.abc import Callable
from typing import TextIO

import rich.live
from rich.console import Console, Group
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from orchestrator.journal.run import Live
from orchestrator.model.state import STATUSES, RunState
from orchestrator.model.units import duration_text

from .terminal import COLOURS, clean

REFRESH_SECONDS = 0.95


class LiveView:
    def __init__(self, stream: TextIO) -> None:
        self._console = Console(file=stream, highlight=False)
        self._live = rich.live.Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()
        self._due = 0.0
        self._lines: list[str] = []

    def print(self, line: str) -> None:
        self._lines.append(line)

    def _flush(self) -> None:
        if self._lines:
            self._console.print(Text.from_ansi("\n".join(self._lines)), soft_wrap=True)
            self._lines = []

    def update(self, state: RunState, live: Live, label: Callable[[str], str]) -> None:
        now = time.time()
        if now < self._due and not self._lines:
            return
        self._due = now + REFRESH_SECONDS
        troubles = [Text(clean(f"{host}: {why}"), "yellow", no_wrap=True) for host, why in live.hosts.items()]
        self._live.update(
            Group(Text(), self._overall(state, now), self._running(state, live, label, now), *troubles)
        )
        self._flush()
        self._live.refresh()  # printing alone draws the previous view again

    def _overall(self, state: RunState, now: float) -> Table:
        counts = Counter(build.status for build in state.builds.values())
        tally = [
            Text(f"{counts[status]:,} {status}", COLOURS[status]) for status in STATUSES if counts[status]
        ]
        done = len(state.builds) - counts["running"] - counts["waiting"]
        bar = ProgressBar(len(state.builds), done, min(30, self._console.width // 4), complete_style="green")
        row = Table.grid(padding=(0, 2))
        row.add_row(bar, Text(", ").join(tally), Text(duration_text(now - state.created), "dim"))
        return row

    def _running(self, state: RunState, live: Live, label: Callable[[str], str], now: float) -> Text:
        keys = sorted(
            (key for host in state.hosts.values() for key in host.running),
            key=lambda key: state.builds[key].rank,
        )
        room = max(1, self._console.height - 6 - len(live.hosts))
        attempts = {key: state.builds[key].attempts[-1] for key in keys[:room]}
        names = max((len(label(key)) for key in attempts), default=0)
        hosts = max((len(attempt.attempt.host) for attempt in attempts.values()), default=0)
        lines = [
            Text.assemble(
                (f"  {duration_text(now - attempt.started):>6}  ", "dim"),
                (clean(label(key)).ljust(names), "cyan"),
                (f"  {attempt.attempt.host:<{hosts}}  ", "dim"),
                clean(live.notes.get(key, "")),
            )
            for key, attempt in attempts.items()
        ]
        if len(keys) > room:
            lines.append(Text(f"  and {len(keys) - room:,} more", "dim"))
        return Text("\n", no_wrap=True, overflow="ellipsis").join(lines)

    def close(self) -> None:
        self._flush()
        self._live.stop()
