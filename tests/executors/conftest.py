"""An executor on a real host, with shell scripts for builds."""

import contextlib
import os
from pathlib import Path

import pytest

from orchestrator.executors.detached import DetachedExecutor
from orchestrator.executors.slurm import SlurmExecutor, following
from orchestrator.model.attempt import Attempt
from orchestrator.model.plan import Build, TargetPlan
from orchestrator.model.protocols import Job, Work
from orchestrator.model.resources import Grant
from orchestrator.model.settings import HostSettings
from orchestrator.model.units import MIB
from orchestrator.transports import connection
from orchestrator.transports.host import AgentHost
from orchestrator.transports.process import LocalTransport
from orchestrator.transports.ssh import ssh_transport
from tests.support.lab import wait_for
from tests.support.slurm import Cluster
from tests.support.sshd import SshPool

SCRIPT_TASK = Path(__file__).parents[1] / "agent" / "script_task.py"
GATE = "while [ ! -e open ]; do sleep 0.1; done"


class Bench:
    """Plays the engine's part. Scripts run in `root`; a gated one waits there for `open_gate`."""

    def __init__(self, root, cluster, pool, setup, settings):
        self.root, self.cluster, self.pool = root, cluster, pool
        self.folder = root / "work é" / "100%j run"
        self._setup = "\n".join(filter(None, (cluster and cluster.setup, setup))) or "true"
        self._settings = HostSettings("login", **({"slurm": {}} if cluster else {}) | settings)
        self._jobs, self.works, self.host = {}, [], None
        self.restart()

    def restart(self):
        """As after a crash of the controller: all that it knew is gone."""
        if self.host:
            self.host.close()
        transport = (
            ssh_transport("login", str(self.pool.config), "openssh") if self.pool else LocalTransport()
        )
        self.host = AgentHost(
            "login", transport, is_local=not self.pool, workdir=str(self.root), setup=self._setup
        )
        if self.cluster:
            self.executor = SlurmExecutor(self.host, self._settings, self.root / "state")
        else:
            self.executor = DetachedExecutor(self.host, self._settings)

    def grant(self, **sizes):
        return Grant(**{"cores": 1, "memory": 200 * MIB, "time_limit": 3600} | sizes)

    def work(self, script="true", *, gated=False, isolated=False, number=1, **sizes):
        token = os.urandom(6).hex()
        attempt = Attempt(number, token, "login", self.grant(**sizes), "digest")
        build, plan = Build("zlib/1.3", "t", "zlib.eb"), TargetPlan("t", (), "live.log", isolated=isolated)
        work = Work("run", plan, build, attempt, self.root, self.root / "local" / token, str(self.folder))
        lines = [f"echo {token} >> starts", *([GATE] if gated else []), script]
        self._jobs[token] = Job("script_task", ("sh",), {"script": "\n".join(lines), "cwd": str(self.root)})
        self.works.append(work)
        return work

    def launch(self, work):
        self.executor.launch(work, self._jobs[work.attempt.token])
        return work

    def start(self, script="true", **options):
        return self.launch(self.work(script, **options))

    def running(self, script="true", **options):
        """A gated attempt, once its script has begun, and its job's id."""
        work = self.start(script, gated=True, **options)
        wait_for(lambda: self.starts(work), "the script to start")
        return work, self.until(work, lambda seen: seen.state == "running").job

    def open_gate(self):
        (self.root / "open").touch()

    def look(self, work, wait=0):
        return self.executor.observe([work], wait)[work.attempt.token]

    def until(self, work, condition):
        return wait_for(lambda: condition(seen := self.look(work, 0.5)) and seen, "an observation")

    def ending(self, work):
        return self.until(work, lambda seen: seen.state == "ended").ending

    def starts(self, work):
        path = self.root / "starts"
        return path.read_text().split().count(work.attempt.token) if path.exists() else 0

    def log(self, work):
        return Path(work.host_directory, "live.log").read_text()

    def wait_until_idle(self):
        if self.cluster:
            wait_for(lambda: not self.cluster.jobs(), "an empty queue", seconds=15)

    def close(self):
        for work in self.works:
            self.host.call("attempts.cancel", directory=work.host_directory)
        self.host.close()


@pytest.fixture(autouse=True)
def impatient(mocker):
    """Slurm is asked about a running build before its first missed beat."""
    mocker.patch.object(following, "QUIET_SECONDS", 0.2)
    mocker.patch.object(following, "USUAL_PAUSE", 0.3)


@pytest.fixture
def make_bench(tmp_path, mocker, cluster):
    sources = connection.agent_sources() | {"script_task.py": SCRIPT_TASK.read_text()}
    mocker.patch.object(connection, "agent_sources", return_value=sources)
    with contextlib.ExitStack() as stack:

        def make_bench(own=None, *, detached=False, ssh=False, setup="", **settings):
            """`own` holds the arguments of a `Cluster`, where the usual one will not do."""
            made = None if detached else stack.enter_context(Cluster(**own)) if own else cluster
            pool = stack.enter_context(SshPool(tmp_path / "ssh")) if ssh else None
            if pool:
                pool.add("login")
            bench = Bench(tmp_path, made, pool, setup, settings)
            return stack.enter_context(contextlib.closing(bench))

        yield make_bench


@pytest.fixture
def slurm(make_bench):
    return make_bench()
