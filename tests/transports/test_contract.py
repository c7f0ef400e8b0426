"""What a host does is the same through every transport."""

import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from orchestrator.model.errors import HostError, RefusedError, SilentError
from orchestrator.transports import host as host_module
from orchestrator.transports.host import CHUNK, AgentHost
from orchestrator.transports.process import LocalTransport
from orchestrator.transports.ssh import ssh_transport
from tests.support.lab import wait_for
from tests.support.sshd import SshPool

AWKWARD = 'it\'s "a" $(touch no) `x` !! \\\\n é 日本\n*'


@pytest.fixture(scope="module", params=["local", "paramiko", "openssh"])
def connect(request, tmp_path_factory):
    root, hosts = tmp_path_factory.mktemp("contract"), []
    local = request.param == "local"

    def connect(**options):
        transport = LocalTransport() if local else ssh_transport("gpu", str(pool.config), request.param)
        options = {"setup": "true"} | options
        hosts.append(AgentHost("gpu", transport, is_local=local, workdir=str(root), **options))
        return hosts[-1]

    with SshPool(root) as pool:
        pool.add("gpu", "MaxSessions 1")
        yield connect
        for host in hosts:
            host.close()


@pytest.fixture(scope="module")
def host(connect):
    return connect()


def shell(host, script, **arguments):
    return host.call("commands.run", argv=["sh", "-c", script], **arguments)


def agent_pid(host):
    return int(shell(host, "echo $PPID")["out"])


def test_text_reaches_a_command_as_it_is(host):
    answer = host.call("commands.run", argv=["printf", "%s", AWKWARD])
    assert answer == {"status": 0, "out": AWKWARD, "err": ""}


def test_a_failed_call_names_its_cause_and_leaves_the_connection(host, tmp_path):
    before = agent_pid(host)
    with pytest.raises(HostError, match="Is a directory"):
        host.call("files.read", path=str(tmp_path), offset=0, size=1)
    assert agent_pid(host) == before


def test_a_slow_call_holds_up_no_other(host, tmp_path):
    with ThreadPoolExecutor(9) as threads:
        slow = threads.submit(shell, host, f"until [ -e {tmp_path}/go ]; do sleep .1; done; echo late")
        answers = list(threads.map(lambda number: shell(host, f"echo {number}")["out"], range(40)))
        assert not slow.done()
        (tmp_path / "go").touch()
    assert answers == [f"{number}\n" for number in range(40)]
    assert slow.result()["out"] == "late\n"


@pytest.mark.parametrize("size", [0, 1, CHUNK, 4 * CHUNK + 1])
def test_a_file_goes_there_and_back(host, tmp_path, size):
    data = random.Random(size).randbytes(size)
    (tmp_path / "here").write_bytes(data)
    there = str(tmp_path / "new folder" / AWKWARD)
    host.upload(tmp_path / "here", there)
    assert host.download(there, tmp_path / "back") == size
    assert (tmp_path / "back").read_bytes() == data
    assert os.listdir(tmp_path / "new folder") == [AWKWARD]


def test_a_folder_keeps_its_contents_and_programs(host, tmp_path):
    contents = {"a/b/é.patch": b"x\r\n", "empty": b"", "big": bytes(CHUNK + 1), "run": b"#!/bin/sh\n"}
    for name, data in contents.items():
        (tmp_path / "here" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "here" / name).write_bytes(data)
    (tmp_path / "here/run").chmod(0o755)
    for _ in range(2):
        host.upload(tmp_path / "here", str(tmp_path / "there"))
    assert {name: (tmp_path / "there" / name).read_bytes() for name in contents} == contents
    assert os.access(tmp_path / "there/run", os.X_OK)
    assert sorted(os.listdir(tmp_path)) == ["here", "there"]


def test_a_download_brings_only_what_is_new(host, tmp_path):
    log, copy = tmp_path / "log", tmp_path / "copy"
    log.write_text("one\n")
    host.download(str(log), copy)
    log.write_text("ONE\ntwo\n")
    assert host.download(str(log), copy) == 4
    assert copy.read_text() == "one\ntwo\n"


def test_a_download_goes_on_from_the_last_byte_after_a_drop(host, tmp_path, mocker):
    data = random.Random(1).randbytes(100_000)
    (tmp_path / "log").write_bytes(data)
    mocker.patch.object(host_module, "CHUNK", 1000)
    victim, result, answers = agent_pid(host), host_module.Connection.result, iter(range(1000))

    def dropping(*arguments):
        if next(answers) == 30:
            os.kill(victim, signal.SIGKILL)
        return result(*arguments)

    mocker.patch.object(host_module.Connection, "result", dropping)
    assert host.download(str(tmp_path / "log"), tmp_path / "copy") == len(data)
    assert (tmp_path / "copy").read_bytes() == data
    assert agent_pid(host) != victim


def test_much_standard_error_does_not_block_the_stream(connect):
    host = connect(setup="head -c 20000000 /dev/zero")
    assert shell(host, "echo through")["out"] == "through\n"


def test_setup_lines_apply_with_any_line_ends(connect):
    host = connect(setup="read -r nothing\r\necho a banner\r\nexport SITE='é  !x'\r\n")
    assert shell(host, 'printf %s "$SITE"')["out"] == "é  !x"


def test_a_failed_setup_is_refused_with_its_own_words_and_tried_once(connect, tmp_path):
    host = connect(setup=f"echo >> {tmp_path}/tries; no-such-command EasyBuild")
    for _ in range(2):
        with pytest.raises(RefusedError, match="no-such-command: command not found") as refusal:
            host.facts()
    assert "`setup`" in refusal.value.fix
    assert (tmp_path / "tries").read_text() == "\n"


def test_a_setup_that_has_worked_is_tried_again(connect, tmp_path):
    (tmp_path / "mounted").touch()
    host = connect(setup=f"ls {tmp_path}/mounted")
    host.facts()
    host.disconnect()
    (tmp_path / "mounted").unlink()
    with pytest.raises(RefusedError, match="mounted"):
        host.facts()
    (tmp_path / "mounted").touch()
    assert host.facts().cores


def test_a_frozen_agent_is_noticed_and_replaced(connect):
    host = connect(silence=2)
    frozen = agent_pid(host)
    os.kill(frozen, signal.SIGSTOP)
    try:
        with pytest.raises(SilentError, match="silent"):
            host.facts()
        assert agent_pid(host) != frozen
    finally:
        if os.path.exists(f"/proc/{frozen}"):
            os.kill(frozen, signal.SIGKILL)


def test_a_call_has_a_deadline(host):
    with pytest.raises(SilentError, match="no answer"):
        shell(host, "exec sleep 100", deadline=0.2)


def test_closing_frees_a_waiting_caller_and_ends_its_command(connect, tmp_path):
    host, errors, record = connect(), [], tmp_path / "pid"

    def wait():
        try:
            shell(host, f"echo $$ > {record}; exec sleep 100")
        except RefusedError as error:
            errors.append(error)

    caller = threading.Thread(target=wait)
    caller.start()
    pid = wait_for(lambda: record.exists() and record.read_text().strip(), "the command")
    host.close()
    caller.join()
    assert len(errors) == 1

    def ended():
        try:
            return not Path(f"/proc/{pid}/cmdline").read_text()
        except OSError:
            return True

    wait_for(ended, "the command's end")
