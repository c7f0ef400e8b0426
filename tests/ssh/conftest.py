import pytest

from tests.ssh.site import Site
from tests.support.sshd import SshPool


@pytest.fixture(params=["paramiko", "openssh"])
def kind(request):
    return request.param


@pytest.fixture
def site(lab):
    with SshPool(lab.root / "ssh") as pool:
        yield Site(lab, pool)
