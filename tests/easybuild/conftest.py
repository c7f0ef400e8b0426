import pytest

from tests.easybuild.support import Downloads
from tests.support.sshd import SshPool


@pytest.fixture
def web(lab):
    lab.env["no_proxy"] = lab.site["no_proxy"] = "127.0.0.1"
    with Downloads() as server:
        yield server
        server.shutdown()


@pytest.fixture
def pool(tmp_path):
    with SshPool(tmp_path / "ssh") as servers:
        yield servers
