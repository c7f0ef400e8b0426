import pytest

from tests.support.lab import Lab


@pytest.fixture
def lab(tmp_path):
    site = Lab(tmp_path)
    yield site
    site.close()
