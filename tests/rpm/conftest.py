import pytest

from tests.rpm.shop import Shop
from tests.support.buildroot import base_repo  # noqa: F401


@pytest.fixture
def shop(tmp_path):
    made = Shop(tmp_path / "my café")
    yield made
    made.host.close()


@pytest.fixture
def site(shop, base_repo):  # noqa: F811
    """A shop that can make buildroots."""
    shop.settings["repos"] = (base_repo.as_uri(),)
    return shop
