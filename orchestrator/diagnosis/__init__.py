"""Log in, cause out.

`stream` and `scan` reduce a log to the lines that hold a keyword. `reading` follows its steps and commands
by their `landmarks`, `rulebook` says what each line means, `evidence` picks the decisive one, and `explain`
writes the diagnosis. What the tools' messages mean is data, under `rules/`.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from orchestrator.diagnosis.categories import known
from orchestrator.diagnosis.explain import explain
from orchestrator.diagnosis.reading import read
from orchestrator.diagnosis.rulebook import Rules, load_rules
from orchestrator.model.diagnosis import Diagnosis
from orchestrator.model.errors import InputError

__all__ = ["Rules", "diagnose", "diagnose_files", "known", "load_rules"]


def diagnose(stream: BinaryIO, rules: Rules, *, failed: bool = False) -> Diagnosis:
    """Reads a plain or gzipped log once, in constant memory. With `failed`, the category is never `none`."""
    return explain([read(stream, rules)], failed=failed)


def diagnose_files(paths: Sequence[Path], rules: Rules, *, failed: bool = False) -> Diagnosis:
    """One diagnosis from the logs of one attempt, the fullest first."""
    readings = []
    for path in paths:
        try:
            with path.open("rb") as stream:
                readings.append(read(stream, rules))
        except OSError as error:
            raise InputError(
                f"Cannot read {path}: {error.strerror}", "Give the path of a log file."
            ) from error
    return explain(readings, failed=failed)
