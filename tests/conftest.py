import tempfile
from pathlib import Path

import pytest

from tests.support.lab import Lab
from tests.support.slurm import Cluster


@pytest.fixture
def lab(tmp_path):
    site = Lab(tmp_path)
    yield site
    site.close()


@pytest.fixture
def short_folder():
    """For sockets, whose paths may have only about a hundred bytes."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def _shared_cluster():
    with Cluster() as shared:
        yield shared


@pytest.fixture
def cluster(_shared_cluster):
    """An idle Slurm."""
    yield _shared_cluster
    _shared_cluster.reset()
