"""A private, real Slurm on loopback, run by whoever runs the tests.

Each node has a PID namespace of its own. So, as on a cluster, the login node cannot see a job's
processes, and a node can crash with all that runs on it.
"""

import contextlib
import getpass
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from .lab import FOREIGN, program, wait_for

NODES = ("n1", "n2", "g1")
QUICK = "batch_sched_delay=0,sched_min_interval=0,sched_interval=1"
# Slurm samples each job's memory, and kills the job that passes its request.
LIMITS_MEMORY = {
    "SelectTypeParameters": "CR_CPU_Memory",
    "JobAcctGatherType": "jobacct_gather/linux",
    "JobAcctGatherParams": "OverMemoryKill",
    "JobAcctGatherFrequency": "task=1",
}

_CONFIGURATION = """\
ClusterName=lab
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={root}/munge.sock
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool-%n
SlurmctldPidFile={root}/controller.pid
SlurmdPidFile={root}/%n.pid
SlurmctldLogFile={root}/controller.log
SlurmdLogFile={root}/%n.log
JobCompType=jobcomp/filetxt
JobCompLoc={root}/completed
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=2
GresTypes=gpu
{settings}
NodeName=DEFAULT CPUs={cores} RealMemory={memory}
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]}
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]}
NodeName=g1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[3]} Gres=gpu:2
{partitions}
"""
_PARTITIONS = """\
PartitionName=cpu Nodes=n1,n2 Default=YES MaxTime=INFINITE
PartitionName=short Nodes=n1,n2 MaxTime=30 MaxMemPerNode=1000 MaxCPUsPerNode=1
PartitionName=gpu Nodes=g1 MaxTime=INFINITE"""


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class Cluster:
    """Nodes n1 and n2 in partitions `cpu` and `short`, and g1 with two stand-in GPUs in `gpu`.

    `settings` are lines of slurm.conf. Use it as a context manager.
    """

    def __init__(self, cores=2, memory=4000, partitions=_PARTITIONS, **settings):
        # Not under pytest's folder: the path of a socket may have about a hundred characters.
        self.root = Path(tempfile.mkdtemp(prefix="slurm-", dir="/tmp"))
        self.conf = self.root / "slurm.conf"
        self.env = {"SLURM_CONF": str(self.conf)}
        self._env = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
        self._env |= self.env
        self._daemons = {}
        self._node_inits = {}
        self._earlier_jobs = set()
        settings = {"SchedulerParameters": QUICK, "SelectTypeParameters": "CR_CPU"} | settings
        self._layout = {"cores": cores, "memory": memory, "partitions": partitions}
        self._layout["settings"] = "\n".join(f"{key}={value}" for key, value in settings.items() if value)

    @property
    def setup(self):
        """A host's `setup` line that gives it this cluster, and the stand-ins of `intercept`."""
        return f"export SLURM_CONF='{self.conf}' PATH='{self.root}/bin':$PATH"

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def _start(self):
        for folder in ("bin", "state", *(f"spool-{node}" for node in NODES)):
            (self.root / folder).mkdir()
        (self.root / "munge.key").touch(0o600)
        (self.root / "munge.key").write_bytes(os.urandom(128))
        (self.root / "gres.conf").write_text("NodeName=g1 Name=gpu File=/dev/null,/dev/zero\n")
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={self.root}/munge.{ending}" for option, ending in files.items()]
        self._spawn("munge", [program("munged"), "--foreground", "--force", *options])
        wait_for((self.root / "munge.sock").exists, "munged")
        self._ports = _free_ports(1 + len(NODES))
        host = socket.gethostname().partition(".")[0]
        self.conf.write_text(
            _CONFIGURATION.format(
                root=self.root, host=host, user=getpass.getuser(), ports=self._ports, **self._layout
            )
        )
        self.start_controller()
        for node in NODES:
            self.start_node(node)
        wait_for(lambda: set(self.node_states().values()) == {"idle"}, "idle nodes")

    def _spawn(self, name, command, **options):
        with (self.root / f"{name}.out").open("ab") as output:
            self._daemons[name] = subprocess.Popen(
                command,
                env=self._env,
                cwd=self.root,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            )

    def _await_port(self, name, port):
        def listens():
            assert self._daemons[name].poll() is None, (self.root / f"{name}.out").read_text()
            return f"0100007F:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()

        wait_for(listens, name)

    def start_controller(self):
        self._spawn("controller", [program("slurmctld"), "-D"])
        self._await_port("controller", self._ports[0])

    def stop_controller(self, how=signal.SIGTERM):
        controller = self._daemons.pop("controller")
        controller.send_signal(how)
        controller.wait()

    def start_node(self, node, rebooted=False):
        """A node that says it has `rebooted` makes Slurm give up the jobs that ran there."""
        with (self.root / f"{node}.json").open("w+") as info:
            sandbox = [program("bwrap"), "--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc"]
            slurmd = [program("slurmd"), "-D", "-N", node, *(["-b", "-c"] if rebooted else [])]
            self._spawn(node, [*sandbox, "--info-fd", str(info.fileno()), *slurmd], pass_fds=[info.fileno()])
            self._await_port(node, self._ports[1 + NODES.index(node)])
            info.seek(0)
            self._node_inits[node] = json.load(info)["child-pid"]

    def crash_node(self, node):
        """Every process of the node dies at once, and Slurm is not told."""
        if node in self._node_inits:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._node_inits.pop(node), signal.SIGKILL)
            self._daemons.pop(node).wait()

    def fail_node(self, node):
        """It crashes, and Slurm gives it up at once rather than after five minutes."""
        self.crash_node(node)
        self.run("scontrol", "update", f"NodeName={node}", "State=NoResp")
        self.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")

    def run(self, name, *words):
        done = subprocess.run([program(name), *words], env=self._env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def node_states(self):
        return dict(line.split() for line in self.run("sinfo", "-hN", "-o", "%N %T").splitlines())

    def jobs(self, field="%T", states="PENDING,RUNNING,SUSPENDED,COMPLETING"):
        """One of squeue's fields, by job id, for the jobs since the last `reset`."""
        lines = self.run("squeue", "-h", f"--states={states}", "-o", f"%i {field}").splitlines()
        found = dict(line.partition(" ")[::2] for line in lines)
        return {job: value for job, value in found.items() if job not in self._earlier_jobs}

    def block(self):
        """Fill the `cpu` nodes, so that jobs stay pending until `scancel` of the id returned."""
        job = self.run(
            "sbatch", "--parsable", "-N2", "--exclusive", "-o/dev/null", "--wrap=sleep 600"
        ).strip()
        wait_for(lambda: self.jobs()[job] == "RUNNING", "the blocking job")
        return job

    def intercept(self, name, script=""):
        """Put shell lines before a Slurm command of hosts that use `setup`; `$real` is the command."""
        wrapper = self.root / "bin" / name
        record = f'echo "$*" >> {shlex.quote(str(wrapper))}.calls'
        wrapper.write_text(f'#!/bin/bash\nreal={program(name)}\n{record}\n{script}\nexec "$real" "$@"\n')
        wrapper.chmod(0o755)

    def calls(self, name):
        """The arguments of each intercepted call."""
        record = self.root / "bin" / f"{name}.calls"
        return record.read_text().splitlines() if record.exists() else []

    def reset(self):
        """Back to idle for the next test. A new cluster would take three seconds to start its first job."""
        for path in (self.root / "bin").iterdir():
            path.unlink()
        if "controller" not in self._daemons:
            self.start_controller()
        for node in set(NODES) - set(self._daemons):
            self.start_node(node, rebooted=True)
        if jobs := self.jobs():
            self.run("scancel", *jobs)
        wait_for(lambda: not self.jobs(), "an empty queue")
        for node, state in self.node_states().items():
            if state.startswith("down"):
                self.run("scontrol", "update", f"NodeName={node}", "State=RESUME")
        self._earlier_jobs |= set(self.jobs(states="all"))

    def close(self):
        for node in list(self._node_inits):
            self.crash_node(node)
        for daemon in self._daemons.values():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(daemon.pid, signal.SIGKILL)
            daemon.wait()
        shutil.rmtree(self.root, ignore_errors=True)
