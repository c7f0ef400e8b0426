"""`diagnose`."""

import sys
from argparse import Namespace
from pathlib import Path

from orchestrator import config, diagnosis
from orchestrator.model.errors import InputError
from orchestrator.model.units import some

from . import terminal
from .summary import show_diagnosis
from .terminal import Page


def _present(path: Path) -> Path:
    """An attempt's `log` is gzipped once the attempt has ended."""
    packed = Path(f"{path}.gz")
    return packed if not path.exists() and packed.exists() else path


def diagnose(given: Namespace) -> int:
    rules = diagnosis.load_rules([Path(path) for path in config.load(given.config).diagnosis_rules])
    if given.log != "-":
        found = diagnosis.diagnose_files([_present(Path(given.log).expanduser())], rules)
    elif sys.stdin.isatty():
        raise InputError("Name a log", "Give its path, or pipe it in.")
    else:
        found = diagnosis.diagnose(sys.stdin.buffer, rules)
    if given.json:
        terminal.print_json(found)
        return 0
    page = Page()
    show_diagnosis(page, found)
    if found.category != "none":
        page.line("Another attempt could help." if found.transient else "Another attempt would not help.")
    if len(found.failure_captures) > 1:
        page.prose(some(found.failure_captures, 50), label="Captures: ")
    if found.failure_context:
        page.line("\nThe commands that led there:", "dim")
        for command in found.failure_context:
            page.line(f"  $ {command}", "dim")
    return 0
