"""Log in, cause out."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from orchestrator.diagnosis.categories import STANDARDS, known
from orchestrator.model.diagnosis import Diagnosis

__all__ = ["Rules", "diagnose", "diagnose_files", "known", "load_rules"]


class Rules:
    """The packaged rules and a site's own."""


def load_rules(site_files: Sequence[Path] = ()) -> Rules:
    return Rules()


def diagnose(stream: BinaryIO, rules: Rules, *, failed: bool = False) -> Diagnosis:
    return known("unknown", STANDARDS["unknown"].summary)


def diagnose_files(paths: Sequence[Path], rules: Rules, *, failed: bool = False) -> Diagnosis:
    return known("unknown", STANDARDS["unknown"].summary)
