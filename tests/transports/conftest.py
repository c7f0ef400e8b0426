import subprocess

import pytest

from orchestrator.transports.host import AgentHost
from orchestrator.transports.ssh import ssh_transport
from tests.support.lab import program, wait_for
from tests.support.sshd import SshPool


@pytest.fixture(autouse=True)
def _without_the_users_agent(monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)


@pytest.fixture(params=["paramiko", "openssh"])
def kind(request):
    return request.param


@pytest.fixture
def pool(tmp_path):
    with SshPool(tmp_path / "ssh") as servers:
        yield servers


@pytest.fixture
def reach(pool, tmp_path, mocker):
    """Makes a host of a destination. Its `opened` spies on the transport."""
    hosts = []

    def reach(destination, kind, **options):
        transport = ssh_transport(destination, str(pool.config), kind)
        # Set-up lines spare each connection the reading of /etc/profile.
        options = {"setup": "true"} | options
        hosts.append(AgentHost("gpu", transport, is_local=False, workdir=str(tmp_path), **options))
        hosts[-1].opened = mocker.spy(transport, "open")
        return hosts[-1]

    yield reach
    for host in hosts:
        host.close()


@pytest.fixture
def ssh_agent(monkeypatch, short_folder):
    """A private agent, and a function that loads a key into it."""
    address = short_folder / "agent"
    process = subprocess.Popen([program("ssh-agent"), "-D", "-a", address], stdout=subprocess.DEVNULL)
    wait_for(address.exists, "the agent")
    monkeypatch.setenv("SSH_AUTH_SOCK", str(address))
    yield lambda key: subprocess.run(["ssh-add", "-q", key], check=True)
    process.terminate()
    process.wait()
