"""`logs`."""

import gzip
import shutil
import sys
import time
from argparse import Namespace

from orchestrator.agent import files
from orchestrator.engine.ledger import Ledger
from orchestrator.journal.store import Store
from orchestrator.model.errors import InputError, UnreachableError
from orchestrator.model.units import counted, some
from orchestrator.workflow import reading


def logs(given: Namespace) -> int:
    ledger = reading.ledger_of(Store().run(given.run))
    builds = reading.builds_named(ledger.state, given.build, given.target)
    build = builds[0]
    if len(builds) > 1:
        targets = [each.build.target for each in builds]
        raise InputError(
            f"{build.build.name} is built for {some(targets)}", f"Choose, as in --target {targets[0]}"
        )
    count = len(build.attempts)
    if (given.attempt or 1) > count and (build.finished or not given.follow):
        why = f"it is {build.status}" + (f" ({build.note})" if build.note else "")
        raise InputError(
            f"{build.build.name} has had {counted(count, 'attempt')}: {why}",
            f"Give --attempt a number up to {count}."
            if count
            else ""
            if build.finished
            else "Add --follow to wait.",
        )
    if given.follow and given.file:
        raise InputError("Only the live log can be followed", "Leave out --file or --follow.")
    if given.file:
        directory = ledger.folder.attempt(build.build, given.attempt or count)
        _print_file(f"{directory}/{_log_named(given.file, directory)}", 0)
    elif given.follow:
        _follow(ledger, build.build.key, given.attempt or max(1, count), onward=not given.attempt)
    else:
        _print(ledger, build.build.key, given.attempt or count, 0)
    return 0


def _print(ledger: Ledger, key: str, number: int, offset: int) -> int:
    build = ledger.state.builds[key].build
    name = ledger.state.targets[build.target].plan.log_name
    return _print_file(f"{ledger.folder.attempt(build, number)}/{name}", offset)


def _log_named(word: str, directory: str) -> str:
    plain = {name.removesuffix(".gz") for name in files.names(directory)}
    names = sorted(name for name in plain if name.endswith((".log", ".info")))
    for name in names:
        if word.removesuffix(".gz") in (name, name.removesuffix(".log")):
            return name
    raise InputError(f'This attempt has no log "{word}"', f"It has: {some(names, 20) or 'none yet'}.")


def _print_file(path: str, offset: int) -> int:
    """From `offset` on; returns the new one. The plain log is removed only after the gzipped one is whole."""
    for opener, name in ((open, path), (gzip.open, f"{path}.gz")):
        try:
            with opener(name, "rb") as log:
                log.seek(offset)
                shutil.copyfileobj(log, sys.stdout.buffer, 1 << 20)
                sys.stdout.buffer.flush()
                return int(log.tell())
        except FileNotFoundError:
            continue
    return offset


def _follow(ledger: Ledger, key: str, number: int, *, onward: bool) -> None:
    offset = 0
    while True:
        driven = ledger.folder.controller()
        if (build := ledger.catch_up().builds.get(key)) is None:
            return
        if number <= len(build.attempts):
            over = build.attempts[number - 1].ending
            offset = _print(ledger, key, number, offset)
            if over and not onward:
                return
            if over:
                number, offset = number + 1, 0
                continue
        elif build.finished:
            return
        if not driven:
            run = ledger.state.run
            raise UnreachableError(
                f"Run {run} has no controller, so its logs are not being fetched",
                f"Start one with: orchestrator resume {run} --detach",
            )
        time.sleep(0.2)
