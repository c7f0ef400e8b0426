"""Real buildroots without a distribution: see scripts/rpm-base-repo."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.lab import program

ROOT = Path(__file__).parents[2]


def make_base_repo(fallback):
    """Kept in .cache between test runs, or in `fallback` when the checkout is someone else's."""
    for name in ("rpmbuild", "dnf", "createrepo_c", "bwrap", "gcc"):
        program(name)
    cache = ROOT / ".cache"
    ours = os.access(cache if cache.exists() else ROOT, os.W_OK)
    folder = (cache if ours else Path(fallback)) / f"rpm-base-{os.getuid()}"
    subprocess.run([ROOT / "scripts" / "rpm-base-repo", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def base_repo(tmp_path_factory):
    return make_base_repo(tmp_path_factory.getbasetemp().parent)
