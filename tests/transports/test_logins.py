import getpass
import os
import signal
import subprocess

import pytest

from orchestrator.model.errors import RefusedError, SilentError
from orchestrator.transports.paramiko_stream import ParamikoStream
from orchestrator.transports.process import ProcessStream
from tests.support.sshd import make_key


def client_of(host):
    assert host.facts().cores
    return type(host.opened.spy_return)


def certify(key, authority):
    command = ["ssh-keygen", "-q", "-s", authority, "-I", "me", "-n", getpass.getuser(), f"{key}.pub"]
    subprocess.run(command, check=True)
    return f"{key}-cert.pub"


@pytest.mark.parametrize("algorithm", ["ed25519", "ecdsa", "rsa"])
def test_a_plain_host_is_reached_through_paramiko(pool, reach, tmp_path, algorithm):
    key = make_key(tmp_path / "my key", algorithm)
    pool.add("gpu").accept_only(key)
    assert client_of(reach(f"-i '{key}' gpu", "auto")) is ParamikoStream


def test_a_key_that_only_the_agent_has(pool, reach, kind, tmp_path, ssh_agent):
    key = make_key(tmp_path / "key")
    pool.add("gpu", client=["IdentitiesOnly no"]).accept_only(key)
    ssh_agent(key)
    key.unlink()
    assert reach("gpu", kind).facts().cores


def test_identities_only_keeps_the_agents_other_keys_back(pool, reach, kind, tmp_path, ssh_agent):
    server = pool.add("gpu", "MaxAuthTries 1")
    ssh_agent(make_key(tmp_path / "other"))
    assert reach("gpu", kind).facts().cores
    assert "Failed publickey" not in server.log()


@pytest.mark.parametrize("beside_the_key", [True, False])
def test_a_user_certificate(pool, reach, tmp_path, beside_the_key):
    authority = make_key(tmp_path / "authority")
    server = pool.add("gpu", f"TrustedUserCAKeys {authority}.pub", client=[f"CertificateFile {tmp_path}/c"])
    server.authorized_keys.write_text("")
    certificate = certify(pool.client_key, authority)
    if not beside_the_key:
        os.rename(certificate, tmp_path / "c")
    assert client_of(reach("gpu", "auto")) is ParamikoStream


def test_a_certificate_in_the_agent_brings_in_the_systems_ssh(pool, reach, tmp_path, ssh_agent):
    authority, key = make_key(tmp_path / "authority"), make_key(tmp_path / "key")
    server = pool.add("gpu", f"TrustedUserCAKeys {authority}.pub", client=["IdentitiesOnly no"])
    server.authorized_keys.write_text("")
    certify(key, authority)
    ssh_agent(key)
    host = reach("gpu", "auto")
    assert client_of(host) is ProcessStream

    host.disconnect()
    before = server.connections()
    assert client_of(host) is ProcessStream
    assert server.connections() == before + 1


@pytest.mark.parametrize(
    ("server", "client"),
    [
        ([], ["IdentityAgent /nonexistent"]),
        ([], ["KnownHostsCommand /bin/true"]),
        ([], ["SetEnv SITE=1"]),
        ([], ["SendEnv PATH"]),
        (["KexAlgorithms sntrup761x25519-sha512@openssh.com"], []),
        ([], ["Ciphers chacha20-poly1305@openssh.com"]),
    ],
    ids=lambda lines: "".join(line.split()[0] for line in lines),
)
def test_what_paramiko_lacks_brings_in_the_systems_ssh(pool, reach, server, client):
    pool.add("gpu", *server, client=client)
    assert client_of(reach("gpu", "auto")) is ProcessStream


def test_a_host_that_offers_only_gssapi_is_left_to_the_systems_ssh(pool, reach):
    pool.add(
        "gpu", "GSSAPIAuthentication yes", "PubkeyAuthentication no", client=["GSSAPIAuthentication yes"]
    )
    host = reach("gpu", "auto")
    with pytest.raises(RefusedError, match="login") as refusal:  # there is no ticket
        host.facts()
    assert "kinit" in refusal.value.fix
    assert isinstance(host.opened.spy_return, ProcessStream)


@pytest.mark.parametrize("tries", [1, 6])
def test_a_refused_login_is_tried_again_only_when_the_user_has_acted(
    pool, reach, kind, tmp_path, ssh_agent, tries
):
    key = make_key(tmp_path / "key")
    server = pool.add("gpu", f"MaxAuthTries {tries}", client=["IdentitiesOnly no"])
    server.accept_only(key)
    host = reach("gpu", kind)
    for _ in range(4):
        with pytest.raises(RefusedError, match=r"the login as .* was refused") as refusal:
            host.facts()
    assert "ssh-add" in refusal.value.fix
    assert server.connections() == 1

    ssh_agent(key)
    assert host.facts().cores


def test_a_key_with_a_passphrase_asks_nothing(pool, reach, tmp_path):
    key = make_key(tmp_path / "key", passphrase="a passphrase")
    pool.add("gpu").accept_only(key)
    with pytest.raises(RefusedError, match="login") as refusal:
        reach(f"gpu -i {key}", "auto").facts()
    assert "ssh-add" in refusal.value.fix


def test_an_open_master_is_used_and_its_expiry_pauses_the_host(pool, reach, tmp_path, short_folder):
    one_time = make_key(tmp_path / "one-time")
    server = pool.add("gpu", client=[f"ControlPath {short_folder}/%r@%h:%p", "ControlMaster auto"])
    server.accept_only(one_time)
    host = reach("gpu", "auto")
    with pool.master("gpu", one_time) as master:
        assert client_of(host) is ProcessStream
        host.disconnect()
        assert client_of(host) is ProcessStream
        assert master.poll() is None
        assert server.connections() == 1
    for _ in range(4):
        with pytest.raises(RefusedError, match="login") as refusal:
            host.call("files.unique")
    assert "-MNf" in refusal.value.fix
    assert server.connections() <= 3  # one more if the master's socket was still there at the first try
    with pool.master("gpu", one_time):
        assert host.call("files.unique")


def test_a_master_for_the_jump_host_alone(pool, reach, kind, tmp_path, short_folder):
    one_time = make_key(tmp_path / "one-time")
    pool.add("gate", client=[f"ControlPath {short_folder}/gate"]).accept_only(one_time)
    pool.add("gpu", client=["ProxyJump gate"])
    host = reach("gpu", kind)
    with pytest.raises(RefusedError, match="login") as refusal:
        host.facts()
    assert "gate -MNf" in refusal.value.fix
    with pool.master("gate", one_time):
        assert host.facts().cores


def test_a_frozen_master_does_not_hang_the_caller(pool, reach, short_folder):
    pool.add("gpu", client=[f"ControlPath {short_folder}/gpu"])
    host = reach("gpu", "auto", silence=2)
    with pool.master("gpu", pool.client_key) as master:
        host.facts()
        master.send_signal(signal.SIGSTOP)
        with pytest.raises(SilentError):
            host.call("files.write", path=str(short_folder / "big"), offset=0, data=bytes(8 << 20))
