"""What a grant asks of sbatch, within what the partitions allow."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from orchestrator.model.errors import InputError
from orchestrator.model.resources import Capacity, Gpu, Grant, HostFacts
from orchestrator.model.units import GIB, MIB, counted, duration_text, size_text, some

from . import output
from .client import Client

# Options that would break the one job, one node, one supervisor that everything else relies on.
_OURS = (
    *("array", "error", "export", "export-file", "input", "job-name", "open-mode", "output", "parsable"),
    *("quiet", "requeue", "test-only", "wait", "wrap"),
)
_MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
_GPU_OPTIONS = ("gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket")
_USUAL_LIMITS = (2880, 1440, 720, 480, 360, 240, 180, 120, 60, 30, 15)
_UNDECLARED = 256 * MIB  # a node whose RealMemory was never set has 1 MiB, and refuses any request


class Request(NamedTuple):
    cores: int
    memory: int  # 0 asks for none
    gpus: int
    minutes: int
    options: tuple[tuple[str, str], ...]  # the user's, which win over the sizes above
    avoid: tuple[str, ...] = ()

    def words(self) -> list[str]:
        given = dict(self.options)
        ours = {"nodes": "1", "ntasks": "1", "cpus-per-task": str(self.cores), "time": str(self.minutes)}
        if self.memory and not any(option in given for option in _MEMORY_OPTIONS):
            ours["mem"] = f"{math.ceil(self.memory / MIB)}M"
        if "cpus-per-gpu" in given:
            del ours["cpus-per-task"]
        names_gpus = any(option in given for option in _GPU_OPTIONS) or "gpu" in given.get("gres", "")
        if self.gpus and not names_gpus:
            given["gres"] = ",".join(filter(None, (given.get("gres"), f"gpu:{self.gpus}")))
        if self.avoid:
            given["exclude"] = ",".join(filter(None, (given.get("exclude"), *self.avoid)))
        return [f"--{name}={value}" if value else f"--{name}" for name, value in (ours | given).items()]

    def suits(self, wanted: "Request") -> bool:
        """Whether a job of this size may run `wanted`, without sitting on far more than that needs."""
        return (
            (self.options, self.gpus) == (wanted.options, wanted.gpus)
            and wanted.cores <= self.cores <= max(4, 2 * wanted.cores)
            and wanted.memory <= self.memory <= max(16 * GIB, 4 * wanted.memory)
        )


def seconds_for(timeout: float) -> float:
    """The supervisor must reach the user's timeout first: it knows how to stop a build and tidy up."""
    return timeout + max(600, timeout / 20)


def shorter(request: Request, grant: Grant, refusal: str) -> int:
    """The next time limit to try, or 0. A QOS or an account can have a limit that no partition shows."""
    floor = math.ceil((grant.timeout or 0) / 60)
    steps = [step for step in (*_USUAL_LIMITS, floor) if floor <= step < request.minutes]
    too_long = re.search("MaxWall|time limit is invalid", refusal)
    return max(steps, default=0) if too_long and "time" not in dict(request.options) else 0


class Partitions:
    def __init__(self, client: Client, options: Mapping[str, str]) -> None:
        self._kinds = output.node_kinds(client.read("sinfo", "--all", "--exact", "-ho", output.NODE_FORMAT))
        self._limits = output.limits(client.read("scontrol", "--all", "--oneliner", "show", "partition"))
        self._minds_memory = output.minds_memory(client.run("scontrol", "show", "config").out)
        self._options = options

    def chosen(self, options: Mapping[str, str]) -> list[output.NodeKind]:
        """The nodes that a job with these options may get. A site's own routing can leave none."""
        default = [name for name, limits in self._limits.items() if limits.default]
        names = options["partition"].split(",") if "partition" in options else default
        return [kind for kind in self._kinds if kind.partition in names]

    def _limit(self, kind: output.NodeKind) -> output.Limits:
        return self._limits.get(kind.partition, output.Limits())

    def _cores(self, kind: output.NodeKind) -> int:
        return int(min(kind.cores, self._limit(kind).cores))

    def _usable_memory(self, kind: output.NodeKind) -> int:
        """Sites keep part of a node's memory for its system."""
        return int(min(0.9 * kind.memory, self._limit(kind).memory))

    def capacity(self, login: HostFacts, jobs: int | None) -> Capacity:
        usual = [kind for kind in self.chosen(self._options) or self._kinds if kind.memory >= _UNDECLARED]
        largest = max((kind.memory for kind in self._kinds), default=0)
        # Where nodes declare no memory none is asked for, and the login node is the best guess at theirs.
        memory = largest if usual else max(largest, login.memory)
        models = max((kind.gpus for kind in self._kinds), key=len, default=())
        return Capacity(
            cores=max((kind.cores for kind in self._kinds), default=login.cores),
            memory=memory,
            usable_memory=max(map(self._usable_memory, usual), default=memory),
            gpus=tuple(Gpu("", str(index), model, "", "") for index, model in enumerate(models)),
            jobs=jobs,
            queue=True,
        )

    def request(self, grant: Grant) -> Request:
        options = {**self._options, **grant.slurm}
        if grant.timeout and "time" not in grant.slurm:
            options.pop("time", None)  # the host's stands in for our guess, not for a rule's timeout
        if "memory" not in grant.guessed:
            for option in set(_MEMORY_OPTIONS) - set(grant.slurm):
                options.pop(option, None)
        cores, memory = grant.cores, grant.memory
        limit = seconds_for(grant.timeout) if grant.timeout else grant.time_limit
        if kinds := self.chosen(options):
            limit = max(grant.timeout or 0, min(limit, max(self._limit(kind).seconds for kind in kinds)))
            able = [kind for kind in kinds if len(kind.gpus) >= grant.gpus] or kinds
            # One kind of node must have both: the one with the most cores may not have the most memory.
            best = max(able, key=lambda k: (min(memory, self._usable_memory(k)), min(cores, self._cores(k))))
            if "cores" in grant.guessed:
                cores = min(cores, self._cores(best))
            if "memory" in grant.guessed:
                memory = min(memory, self._usable_memory(best))
        minded = self._minds_memory or any(self._limit(kind).memory < math.inf for kind in kinds)
        pointless = "memory" in grant.guessed and not minded
        if pointless or all(kind.memory < _UNDECLARED for kind in kinds or self._kinds):
            memory = 0
        if 0 < (given := output.time_option(options.get("time", ""))) < math.inf:
            limit = given
        minutes = max(1, math.ceil(limit / 60))
        return Request(cores, memory, grant.gpus, minutes, tuple(sorted(options.items())), grant.avoid_nodes)

    def objection(self, request: Request) -> str:
        """What `sbatch --test-only` misses: by default a job over a partition's limits waits for ever."""
        options = dict(request.options)
        if ours := [name for name in options if name in _OURS]:
            return f"the slurm option {some(ours)} is set by the orchestrator itself"
        if options.get("clusters") != self._options.get("clusters"):
            return "the slurm option clusters belongs in the host's table, not in a rule"
        kinds = self.chosen(options)
        if not kinds or "qos" in options:  # a QOS can lift these limits
            return ""
        where = "partition " + some(sorted({kind.partition for kind in kinds}))
        longest = max(self._limit(kind).seconds for kind in kinds)
        most = max(self._limit(kind).memory for kind in kinds)
        if request.minutes * 60 > longest:
            return f"{where} allows {duration_text(longest)}, not {duration_text(request.minutes * 60)}"
        if request.memory > most and not any(option in options for option in _MEMORY_OPTIONS):
            return f"{where} allows {size_text(most)} of memory, not {size_text(request.memory)}"
        return ""

    def hint(self, request: Request) -> str:
        """Slurm's own refusal does not say what is missing."""
        if any(len(kind.gpus) >= request.gpus for kind in self.chosen(dict(request.options))):
            return ""
        able = sorted({kind.partition for kind in self._kinds if len(kind.gpus) >= request.gpus > 0})
        return f"; nodes with {counted(request.gpus, 'GPU')} are in partition {some(able)}" if able else ""


def refusal(request: Request, why: str) -> InputError:
    return InputError(
        f"Slurm refuses {' '.join(request.words())}: {why}.",
        "Change the build's rule, or the host's slurm table.",
    )
