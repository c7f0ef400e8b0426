"""The agent runs here as it does on the oldest hosts: under a real Python 3.6."""

import json
import os
import shlex
from pathlib import Path

import pytest

from orchestrator.transports import connection
from orchestrator.transports.host import AgentHost
from orchestrator.transports.process import SHELL, ProcessStream, shell_failure
from tests.support.lab import wait_for
from tests.support.machine import Machine

HERE = Path(__file__).parent


@pytest.fixture
def python36():
    path = os.environ.get("ORCHESTRATOR_TEST_PYTHON36") or HERE.parents[1] / ".cache/tools/py36/bin/python"
    assert os.path.exists(path), "Python 3.6 is not installed: run scripts/test, which installs it"
    return Path(path)


class Shell:
    def __init__(self, argv):
        self.open = lambda: ProcessStream(argv, shell_failure)
        self.login_renewed = lambda: True


@pytest.fixture
def start_agent(python36, tmp_path, mocker):
    sources = connection.agent_sources() | {"script_task.py": (HERE / "script_task.py").read_text()}
    mocker.patch.object(connection, "agent_sources", return_value=sources)
    hosts = []

    def start_agent(setup="true", machine=None):
        setup = f"PATH={shlex.quote(str(python36.parent))}:$PATH\n{setup}"
        shell = Shell(machine.command(*SHELL) if machine else SHELL)
        hosts.append(AgentHost("old", shell, is_local=False, workdir=str(tmp_path / "work"), setup=setup))
        return hosts[-1]

    yield start_agent
    for host in hosts:
        host.close()


@pytest.fixture
def machine(tmp_path):
    made = Machine(tmp_path / "machine", "node1", [tmp_path / "small"])
    yield made
    made.power_off()


@pytest.fixture
def agent(start_agent, machine):
    """On a machine of its own, so that nothing that a test starts can outlive it."""
    return start_agent(machine=machine)


class Attempt:
    def __init__(self, agent, directory, cwd, script, timeout):
        self.agent, self.path, self.directory = agent, directory, str(directory)
        self.job = {"task": "script_task", "spec": {"script": script, "cwd": str(cwd)}, "timeout": timeout}
        self.job |= {"token": os.urandom(4).hex(), "run": "r", "log": "live.log", "batch": False}
        self.job["environment"] = {"CUDA_VISIBLE_DEVICES": "3"}
        self.stamp = self.call("stage", job=self.job)

    def call(self, function, **arguments):
        return self.agent.call(f"attempts.{function}", directory=self.directory, **arguments)

    def start(self):
        self.call("start", stamp=self.stamp)
        return self

    def look(self):
        return self.agent.call("attempts.watch", known={self.directory: None}, wait=0)[self.directory]

    def ending(self):
        return wait_for(lambda: self.look().get("ending"), "the attempt's end")

    def read(self, name):
        return self.agent.call("files.read", path=f"{self.directory}/{name}", offset=0, size=-1).decode()

    def wait_for_line(self, line):
        wait_for(lambda: f"\n{line}\n" in self.read("live.log"), f"{line} in the log")
        return self

    @property
    def supervisor(self):
        return json.loads(self.read("claim"))["pid"]


@pytest.fixture
def attempt(agent, tmp_path):
    """Stages an attempt that runs a script in `tmp_path`."""

    def stage(script, timeout=None, folder="work"):
        return Attempt(agent, tmp_path / folder / "run é" / os.urandom(4).hex(), tmp_path, script, timeout)

    return stage
