"""What Slurm's commands print, as values. Sites wrap these commands, so any other line is passed over."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.model.units import MIB

# An unknown state counts as unfinished.
FINAL_STATES = frozenset(
    "COMPLETED FAILED CANCELLED TIMEOUT OUT_OF_MEMORY NODE_FAIL BOOT_FAIL DEADLINE PREEMPTED".split()  # noqa: SIM905
)
JOB_FORMAT = "job|%i|%T|%N|%M|%L|%j|%r"
ACCOUNTING_FORMAT = "JobIDRaw,State,NodeList,Elapsed,JobName"
NODE_FORMAT = "nodes|%R|%c|%m|%N|%G"
NODE_STATE_FORMAT = "state|%T"

_NUMBER = "[0-9]{1,18}"
_CLOCK = re.compile(f"(?:(?:({_NUMBER})-)?({_NUMBER}):)?({_NUMBER}):({_NUMBER})")
_JOB_ID = re.compile(rf"^(?:Submitted batch job )?({_NUMBER})(?:;\S+| on cluster \S+)?\s*$", re.MULTILINE)
_GPUS = re.compile(rf"(?:^|,)(?:gres[:/])?gpu:(?:([^:,(]+):)?(?:no_consume:)?({_NUMBER})(?=$|[,(])")
_LAST_WORDS = {
    "OUT_OF_MEMORY": r"Detected \d+ oom[-_]kill event|[Ee]xceeded (?:job |step )?memory limit",
    "TIMEOUT": r"CANCELLED AT \S+ DUE TO TIME LIMIT",
    "PREEMPTED": r"CANCELLED AT \S+ DUE TO PREEMPTION",
    "REQUEUED": r"CANCELLED AT \S+ DUE TO JOB REQUEUE",
    "NODE_FAIL": r"CANCELLED AT \S+ DUE TO NODE FAILURE",
    "CANCELLED": r"\*\*\* JOB \S+ ON \S+ CANCELLED AT",
}


class JobRecord(NamedTuple):
    id: str
    state: str
    node: str = ""
    elapsed: float = 0
    left: float = 0
    name: str = ""
    reason: str = ""

    @property
    def final(self) -> bool:
        return self.state in FINAL_STATES


class NodeKind(NamedTuple):
    partition: str
    cores: int
    memory: int
    names: str
    gpus: tuple[str, ...]  # the model of each, where Slurm knows it


class Limits(NamedTuple):
    """Of one partition, for one node."""

    default: bool = False
    seconds: float = math.inf
    cores: float = math.inf
    memory: float = math.inf


def seconds(text: str) -> float:
    """From `[[days-]hours:]minutes:seconds`. What Slurm does not know is 0."""
    if text.upper() in ("UNLIMITED", "INFINITE"):
        return math.inf
    parts = clock.groups() if (clock := _CLOCK.fullmatch(text)) else ()
    return sum(int(part or 0) * unit for part, unit in zip(parts, (86400, 3600, 60, 1), strict=False))


def time_option(text: str) -> float:
    """sbatch's `--time` also takes bare minutes, `days-hours` and `days-hours:minutes`."""
    if "-" in text:
        return seconds(text + ":0" * (2 - text.count(":")))
    return seconds(text if ":" in text or text.isalpha() else f"{text}:0")


def job_id(text: str) -> str:
    """From `sbatch --parsable`. A banner may hold a bare number too, so two of them tell nothing."""
    found = _JOB_ID.findall(text)
    return found[0] if len(found) == 1 else ""


def _rows(text: str, first: str, count: int) -> Iterator[list[str]]:
    """Lines of `count` fields whose first matches. The last field may hold anything."""
    rows = ([field.strip() for field in line.split("|", count - 1)] for line in text.split("\n"))
    return (row for row in rows if len(row) == count and re.fullmatch(first, row[0]))


def jobs(text: str) -> dict[str, JobRecord]:
    return {
        number: JobRecord(number, state, node, seconds(elapsed), seconds(left), name, reason)
        for _, number, state, node, elapsed, left, name, reason in _rows(text, "job", 8)
    }


def accounted(text: str) -> dict[str, JobRecord]:
    """From sacct, where a state can read `CANCELLED by 1000`."""
    return {
        number: JobRecord(
            number, state.partition(" ")[0], node.removeprefix("None assigned"), seconds(elapsed), name=name
        )
        for number, state, node, elapsed, name in _rows(text, _NUMBER, 5)
    }


def _count(text: str) -> int:
    """sinfo adds a `+` where nodes differ."""
    return int(match[0]) if (match := re.match(_NUMBER, text)) else 0


def gpus(gres: str) -> tuple[str, ...]:
    return tuple(model or "GPU" for model, count in _GPUS.findall(gres) for _ in range(min(int(count), 1024)))


def node_kinds(text: str) -> list[NodeKind]:
    return [
        NodeKind(partition, _count(cores), _count(memory) * MIB, names, gpus(gres))
        for _, partition, cores, memory, names, gres in _rows(text, "nodes", 6)
        if _count(cores)
    ]


def node_states(text: str) -> list[str]:
    return [state for _, state in _rows(text, "state", 2)]


def fields(line: str) -> dict[str, str]:
    """One line of `scontrol --oneliner show`."""
    return dict(word.partition("=")[::2] for word in line.split())


def limits(text: str) -> dict[str, Limits]:
    tables = (fields(line) for line in text.split("\n") if line.startswith("PartitionName="))
    return {
        table["PartitionName"]: Limits(
            default=table.get("Default") == "YES",
            seconds=seconds(table.get("MaxTime", "")) or math.inf,
            cores=_count(table.get("MaxCPUsPerNode", "")) or math.inf,
            memory=_count(table.get("MaxMemPerNode", "")) * MIB or math.inf,
        )
        for table in tables
    }


def minds_memory(configuration: str) -> bool:
    """From `scontrol show config`: whether Slurm either shares out memory or holds jobs to it."""
    signs = (
        r"^(?:SelectTypeParameters\s*=.*MEMORY|TaskPlugin\s*=.*cgroup|JobAcctGatherParams\s*=.*OverMemory)"
    )
    return "SelectTypeParameters" not in configuration or bool(re.search(signs, configuration, re.I | re.M))


def last_words(text: str) -> str:
    """The state that slurmstepd's lines in a job's output stand for. They outlive the job's record."""
    return next((state for state, pattern in _LAST_WORDS.items() if re.search(pattern, text)), "")


def complaint(text: str) -> str:
    """The last few lines, without the program's name and its advice to read the help."""
    lines = (re.sub(r"^(?:s[a-z]+: )?(?:error: |fatal: )?", "", line.strip()) for line in text.split("\n"))
    return "; ".join([line for line in lines if line and not line.startswith("Try ")][-3:])[:600]
