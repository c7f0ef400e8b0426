import shlex
import subprocess

import pytest

from orchestrator.model.errors import RefusedError
from orchestrator.transports.process import ProcessStream
from tests.support.sshd import make_key, public_key

LAX = ["StrictHostKeyChecking no"]


def refusal(host):
    with pytest.raises(RefusedError) as caught:
        host.facts()
    return caught.value


def test_an_unknown_key_is_refused_even_where_ssh_would_take_it(pool, reach, kind):
    server = pool.add("gpu", client=LAX)
    known = pool.known_hosts.read_text()
    pool.known_hosts.write_text("")
    host = reach("gpu", kind)
    error = refusal(host)
    assert error.message == f"the host key of {server.known_as} is unknown"
    assert f"ssh -F {pool.config} gpu" in error.fix
    assert pool.known_hosts.read_text() == ""
    assert "Accepted" not in server.log()

    pool.known_hosts.write_text(known)
    assert host.facts().cores


def test_a_changed_key_is_refused_with_the_command_that_forgets_the_old_one(pool, reach, kind, tmp_path):
    server = pool.add("gpu", client=LAX)
    pool.known_hosts.write_text(f"{server.known_as} {public_key(make_key(tmp_path / 'old'))}\n")
    error = refusal(reach("gpu", kind))
    assert "has changed" in error.message
    assert "Accepted" not in server.log()
    subprocess.run(shlex.split(error.fix.split("`")[1]), check=True, capture_output=True)
    assert pool.known_hosts.read_text() == ""


def test_a_revoked_key_is_refused_although_it_is_also_known(pool, reach, kind):
    server = pool.add("gpu", client=LAX)
    with pool.known_hosts.open("a") as known:
        known.write(f"@revoked * {public_key(server.host_key)}\n")
    assert "is revoked" in refusal(reach("gpu", kind)).message
    assert "Accepted" not in server.log()


def test_a_jump_hosts_unknown_key_is_refused_and_named(pool, reach, kind):
    gate = pool.add("gate", client=LAX)
    pool.known_hosts.write_text("")
    pool.add("gpu", client=["ProxyJump gate", "ControlPersist 10m"])
    error = refusal(reach("gpu", kind))
    assert gate.known_as in error.message
    assert f"ssh -F {pool.config} gate" in error.fix
    assert gate.known_as not in pool.known_hosts.read_text()


def test_hashed_names_in_a_second_file_with_a_space_in_its_path(pool, reach, kind, tmp_path):
    other = tmp_path / "my hosts é"
    pool.add("gpu", client=[f'UserKnownHostsFile /nonexistent "{other}"'])
    pool.known_hosts.rename(other)
    subprocess.run(["ssh-keygen", "-H", "-f", other], check=True, capture_output=True)
    assert reach("gpu", kind).facts().cores


def test_a_wildcard_and_an_alias_beside_lines_for_other_hosts(pool, reach, kind, tmp_path):
    server = pool.add("gpu", client=["HostKeyAlias gpu7.site"])
    stranger = public_key(make_key(tmp_path / "stranger"))
    lines = [f"@cert-authority *.elsewhere {stranger}", f"@revoked * {stranger}", "damaged line"]
    pool.known_hosts.write_text("\r\n".join([*lines, f"gpu?.site {public_key(server.host_key)} a note", ""]))
    assert reach("gpu", kind).facts().cores


def test_the_known_one_of_several_host_keys_is_asked_for(pool, reach, kind, tmp_path):
    key = make_key(tmp_path / "second", "ecdsa")
    server = pool.add("gpu", f"HostKey {key}")
    pool.known_hosts.write_text(f"{server.known_as} {public_key(key)}\n")
    assert reach("gpu", kind).facts().cores


def test_a_host_certificate_brings_in_the_systems_ssh(pool, reach, tmp_path):
    server = pool.add("gpu")
    authority = make_key(tmp_path / "authority")
    sign = ["ssh-keygen", "-q", "-s", authority, "-h", "-I", "gpu", "-n", "127.0.0.1"]
    subprocess.run([*sign, f"{server.host_key}.pub"], check=True)
    server.options.append(f"HostCertificate {server.host_key}-cert.pub")
    server.restart()
    pool.known_hosts.write_text(f"@cert-authority * {public_key(authority)}\n")
    host = reach("gpu", "auto")
    assert host.facts().cores
    assert isinstance(host.opened.spy_return, ProcessStream)
    assert 'transport = "paramiko"' in refusal(reach("gpu", "paramiko")).fix
