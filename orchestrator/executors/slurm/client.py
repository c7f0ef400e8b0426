"""Slurm's commands on the login node, unaffected by the user's defaults for them."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from orchestrator.model.errors import HostError, InputError
from orchestrator.model.protocols import Host

from . import output

PATIENCE = 60  # sbatch can sleep through two minutes of its own retries
_REPEATED = 96
# Defaults would change requests and filter listings, and an enclosing job's variables would leak into ours.
_FOREIGN = re.compile(
    r"(?:SBATCH|SRUN|SALLOC|SQUEUE|SINFO|SCANCEL|SCONTROL|SACCT|SLURMD?)_\w+|(?:CUDA|ROCR)_VISIBLE_DEVICES"
)
# These say where the cluster is, who we are and who pays.
_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SBATCH_ACCOUNT", "SLURM_ACCOUNT")
_PASSING = re.compile(
    r"unable to contact|connect(?:ion)? (?:failure|refused|reset)|timed out|zero bytes|temporar|try again"
    r"|standby mode|communication|unexpected (?:missing socket|message)|rate limit|queue full"
    r"|MaxSubmit|GrpSubmit|inactive or drain|submissions? (?:is |are )?disabled",
    re.IGNORECASE,
)


class Reply(NamedTuple):
    status: int | None
    out: str
    err: str

    @property
    def complaint(self) -> str:
        return output.complaint(self.err or self.out) or f"exit status {self.status}"

    @property
    def refused(self) -> bool:
        """Whether the request itself is at fault, rather than the moment."""
        return (self.status or 0) > 0 and self.status != _REPEATED and not _PASSING.search(self.err)


class Client:
    def __init__(self, host: Host, cluster: str = "") -> None:
        self._host = host
        self._cluster = cluster

    @cached_property
    def prefix(self) -> list[str]:
        """What every command starts with."""
        names = self._host.call("commands.variables", prefix="")
        foreign = [name for name in names if _FOREIGN.fullmatch(name) and name not in _KEPT]
        chosen = [f"SLURM_CLUSTERS={self._cluster}"] if self._cluster else []
        return ["env", *(word for name in foreign for word in ("-u", name)), *chosen]

    def run(self, *argv: str, script: str = "") -> Reply:
        command = [*self.prefix, *argv]
        result = self._host.call("commands.run", argv=command, data=script.encode(), timeout=PATIENCE)
        return Reply(**result)

    def read(self, *argv: str) -> str:
        reply = self.run(*argv)
        if reply.status == 127:
            raise InputError(
                f"{self._host.name} has a slurm table, and {argv[0]} was not found there",
                "Name a login node, or put Slurm's commands on the PATH with the host's `setup`.",
            )
        if reply.status != 0:
            raise HostError(
                f"Slurm does not answer on {self._host.name}: {reply.complaint}",
                "Try again when `sinfo` works there.",
            )
        return reply.out

    def submit(self, options: Sequence[str], script: str, receipt: str) -> Reply:
        """A call is repeated after a lost connection. The file `receipt` keeps it from submitting twice."""
        once = f'set -C; true > "$0" || exit {_REPEATED}; exec "$@"'
        return self.run("sh", "-c", once, receipt, "sbatch", "--parsable", *options, script=script)

    def rehearse(self, options: Sequence[str]) -> Reply:
        return self.run("sbatch", "--test-only", *options, script="#!/bin/sh\n")

    def jobs(self) -> dict[str, output.JobRecord]:
        return output.jobs(self.read("squeue", "--me", "--all", "--states=all", "-ho", output.JOB_FORMAT))

    def accounted(self, job: str, name: str) -> output.JobRecord | None:
        """Nothing where there is no accounting, or it lags."""
        reply = self.run("sacct", "-XnP", f"--jobs={job}", f"--format={output.ACCOUNTING_FORMAT}")
        record = output.accounted(reply.out).get(job)
        return record if record and record.name == name else None

    def node_responds(self, node: str) -> bool | None:
        """None when Slurm does not say."""
        reply = self.run("sinfo", "--all", f"--nodes={node}", "-ho", output.NODE_STATE_FORMAT)
        states = [state for state in output.node_states(reply.out) if state != "n/a"]
        return not any("*" in state for state in states) if states else None
