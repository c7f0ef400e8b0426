"""The ways that ssh_config and a destination lead to a host, and what the host's login shell makes of us."""

import getpass
import subprocess
import sys

import pytest

from orchestrator.model.errors import RefusedError, SilentError, UnreachableError
from tests.support.lab import program


def says(host, script):
    return host.call("commands.run", argv=["bash", "-c", script])["out"].strip()


def test_include_and_match(pool, reach, kind, tmp_path):
    server = pool.add("real")
    pool.config.rename(tmp_path / "included")
    (tmp_path / "included").write_text((tmp_path / "included").read_text().replace("Host real", "Host *"))
    pool.config.write_text(
        f"Match exec false\n  User nobody\nMatch host gpu\n  Include {tmp_path}/included\n"
    )
    assert says(reach("gpu", kind), "echo $HOME") == str(server.home)


def test_options_in_the_destination(pool, reach, kind):
    pool.add("gpu")
    other = pool.add("other")
    host = reach(f"-tt {getpass.getuser()}@gpu -p {other.port} -oStrictHostKeyChecking=no -v", kind)
    assert says(host, "echo $HOME $SSH_TTY") == str(other.home)


def test_settings_for_interactive_use_are_left_out(pool, reach, tmp_path):
    interactive = ["RequestTTY force", "RemoteCommand tmux attach", "ExitOnForwardFailure yes"]
    interactive += ["LocalForward /nonexistent/a /nonexistent/b"]
    interactive += ["PermitLocalCommand yes", f"LocalCommand touch {tmp_path}/ran"]
    pool.add("gpu", client=interactive)
    assert says(reach("gpu", "openssh"), "echo tty$SSH_TTY") == "tty"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("written", ["as a list", "host by host"])
def test_two_jump_hosts(pool, reach, kind, written):
    listed = written == "as a list"
    first = pool.add("first")
    second = pool.add("second", client=["Port 1"] if listed else ["ProxyJump first"])
    server = pool.add("gpu", client=[] if listed else ["ProxyJump second"])
    destination = f"-J first,{getpass.getuser()}@second:{second.port} gpu" if listed else "gpu"
    assert says(reach(destination, kind), "echo $HOME") == str(server.home)
    assert (first.connections(), second.connections()) == (1, 1)


def test_a_proxy_command(pool, reach, kind):
    gate = pool.add("gate")
    pool.add("gpu", client=[f"ProxyCommand ssh -F {pool.config} -W %h:%p gate"])
    assert reach("gpu", kind).facts().cores
    assert gate.connections() == 1


def test_a_host_behind_a_jump_host_comes_back(pool, reach, kind):
    gate, server = pool.add("gate"), pool.add("gpu", client=["ProxyJump gate"])
    host = reach("gpu", kind)
    host.facts()
    gate.cut()
    assert says(host, "echo $HOME") == str(server.home)


def test_a_stopped_server_is_out_of_reach_until_it_is_back(pool, reach, kind):
    server = pool.add("gpu")
    server.stop()
    host = reach("gpu", kind)
    with pytest.raises(UnreachableError, match="Connection refused") as failure:
        host.facts()
    assert not isinstance(failure.value, RefusedError)
    assert host.opened.call_count > 1
    server.start()
    assert host.facts().cores


def test_a_server_that_never_greets_is_given_one_timeout(pool, reach, kind):
    pool.add("gpu", client=["ConnectTimeout 1"]).freeze()
    host = reach("gpu", kind)
    with pytest.raises(SilentError, match="timed out"):
        host.facts()
    assert host.opened.call_count == 1


@pytest.mark.parametrize(
    ("destination", "complaint"),
    [
        ("ssh gpu", "exactly one host"),
        ("", "exactly one host"),
        ("gpu -p", "requires argument"),
        ("'gpu", "No closing quotation"),
        ("gpu -p many", "Bad port"),
        ("gpu -o Colour=red", "Bad configuration option"),
        ("gpu -F /nonexistent", "/nonexistent"),
        ("loop1", "circle"),
    ],
)
def test_a_bad_destination_is_explained(pool, reach, destination, complaint):
    pool.config.write_text("Host loop1\n  ProxyJump loop2\nHost loop2\n  ProxyJump loop1\n")
    with pytest.raises(RefusedError, match=complaint) as refusal:
        reach(destination, "auto").facts()
    assert refusal.value.fix


@pytest.mark.parametrize(
    ("shell", "startup"), [("bash", ".bashrc"), ("tcsh", ".tcshrc"), ("fish", ".config/fish/config.fish")]
)
def test_a_login_shell_with_banners(pool, reach, kind, tmp_path, shell, startup):
    (tmp_path / "banner").write_text("Permission denied (to strangers)\n")
    forced = f'ForceCommand exec {program(shell)} -c "$SSH_ORIGINAL_COMMAND"'
    server = pool.add("gpu", f"Banner {tmp_path}/banner", *([forced] if shell != "bash" else []))
    (server.home / startup).parent.mkdir(parents=True, exist_ok=True)
    # With this folder in place, fish does not start reading every manual page in the background.
    (server.home / ".local/share/fish/generated_completions").mkdir(parents=True)
    (server.home / startup).write_text("printf 'Welcome\\norc1 \\377'\ntouch ~/read\n")
    text = "a!b \\\\ 'c'\nd"
    host = reach("gpu", kind, setup="TEXT=$(cat <<'END'\n" + text + "\nEND\n); export TEXT")
    assert says(host, 'printf %s "$TEXT"') == text
    assert (server.home / "read").exists()


@pytest.mark.parametrize(
    ("python", "complaint"), [(None, "python3 was not found"), ("echo too old >&2; exit 1", "too old")]
)
def test_a_host_without_a_working_python(pool, reach, kind, tmp_path, python, complaint):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/head").symlink_to(program("head"))
    if python:
        (tmp_path / "bin/python3").write_text(f"#!/bin/sh\n{python}\n")
        (tmp_path / "bin/python3").chmod(0o755)
    pool.add("gpu")
    with pytest.raises(RefusedError, match=complaint) as refusal:
        reach("gpu", kind, setup=f"PATH={tmp_path}/bin").facts()
    assert "Python 3.6" in refusal.value.fix


def test_without_setup_lines_the_sites_module_command_is_there(pool, reach):
    pool.add("gpu")
    assert says(reach("gpu", "auto", setup=""), "type -t module") == "function"


def test_a_module_that_does_not_load_is_named(pool, reach):
    pool.add("gpu")
    with pytest.raises(RefusedError, match=r'unknown: +"NoSuchEasyBuild"'):
        reach("gpu", "auto", setup="module load NoSuchEasyBuild").facts()


def test_making_a_transport_imports_nothing_slow():
    script = (
        "import sys; from orchestrator.transports import host, ssh; ssh.ssh_transport('gpu', None, 'auto');"
        "print({'paramiko', 'tenacity'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
