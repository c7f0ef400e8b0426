import tempfile
from pathlib import Path

import pytest

from tests.support.lab import Lab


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
